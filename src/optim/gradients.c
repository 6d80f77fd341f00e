#include "optim/gradients.h"

#include "graph/ops/update.h"

#include <math.h>

ls_status ls_gradients_prepare(ls_gradients *gradients) {
    const ls_weights *weights = gradients->frame->weights;
    for (size_t i = 0; i < weights->count; i++)
        if (weights->list[i].sparse)
            gradients->vocabulary =
                LS_MAX(gradients->vocabulary, ls_parameter_height(weights->list[i].parameter));
    gradients->grid_exponent = LS_FINEST_GRID;
    gradients->largest = ls_alloc(weights->count, sizeof *gradients->largest);
    gradients->slots = ls_alloc(gradients->vocabulary, sizeof *gradients->slots);
    if (!gradients->largest || !gradients->slots)
        return ls_fail_nomem();
    for (size_t id = 0; id < gradients->vocabulary; id++)
        gradients->slots[id] = LS_SLOT_UNUSED;
    ls_device *device = gradients->frame->device;
    LS_TRY(ls_heap_take(&gradients->heap, device, sizeof(ls_total), false, &gradients->squares));
    return ls_heap_take(&gradients->heap, device, 2 * sizeof(float), false, &gradients->clip);
}

void ls_gradients_release(ls_gradients *gradients) {
    ls_heap_release(&gradients->heap);
    ls_free(gradients->largest);
    ls_free(gradients->slots);
    *gradients = (ls_gradients){0};
}

/* Gives each distinct token of the global batch a row in the sparse tables' sums. */
static ls_status assign_slots(ls_gradients *gradients, const ls_token_list *tokens) {
    if (gradients->vocabulary == 0)
        return LS_OK;
    int32_t *slots = gradients->slots;
    for (size_t id = 0; id < gradients->vocabulary; id++)
        slots[id] = LS_MIN(slots[id], LS_SLOT_IDLE);
    gradients->used_slots = 0;
    for (size_t t = 0; t < tokens->count; t++)
        if (slots[tokens->ids[t]] < 0)
            slots[tokens->ids[t]] = (int32_t)gradients->used_slots++;

    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++)
        if (weight->sparse)
            LS_TRY(device->upload(device, weight->views[LS_VIEW_SLOTS], slots,
                                  ls_parameter_height(weight->parameter) * sizeof *slots));
    return LS_OK;
}

static ls_status accumulate(ls_gradients *gradients, const ls_samples *batch, ls_pass pass,
                            bool whole_batch) {
    ls_total loss = {0};
    while (pass.first_sample < batch->count) {
        ls_batch chunk = ls_samples_chunk(batch, pass.first_sample, gradients->limits);
        ls_total chunk_loss;
        LS_TRY(ls_frame_forward(gradients->frame, gradients->plan, &chunk, pass));
        LS_TRY(ls_frame_backward(gradients->frame, whole_batch));
        LS_TRY(ls_frame_output(gradients->frame, 0, &chunk_loss));
        ls_total_merge(&loss, &chunk_loss);
        pass.first_sample += chunk.samples;
    }
    gradients->loss = (float)(ls_total_value(&loss) / ls_samples_target_weight(batch));
    return LS_OK;
}

/* Rounds the sums to gradients, which also clears them, and finds the norm. */
static ls_status reduce(ls_gradients *gradients, const ls_pass *pass, bool whole_batch) {
    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    LS_TRY(device->clear(device, gradients->squares, sizeof(ls_total)));
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++) {
        if (!weight->contributors)
            continue;
        size_t height = weight->sparse ? gradients->used_slots : ls_parameter_height(weight->parameter);
        ls_operand gradient = weight->views[LS_VIEW_GRADIENT];
        if (!weight->direct || !whole_batch)
            LS_TRY(ls_launch_on_weight(device, pass, &ls_op_finish_sums, weight, height,
                                       (ls_stage){.in = {weight->views[LS_VIEW_SUMS]}, .out = gradient}));
        LS_TRY(ls_launch_on_weight(device, pass, &ls_op_square_total, weight, height,
                                   (ls_stage){.in = {gradient}, .out = gradients->squares}));
    }
    ls_node node = {.op = &ls_op_clip_factor, .attr.limit = gradients->max_norm};
    ls_stage stage = {.node = &node, .in = {gradients->squares}, .out = gradients->clip};
    LS_TRY(device->launch(device, &(ls_launch){.stages = &stage, .count = 1, .pass = pass}));
    return device->download(device, &gradients->norm, ls_operand_at(gradients->clip, sizeof(float)),
                            sizeof(float));
}

/* The grid that this step's contributions call for, which no layout can change. */
static ls_status required_grid(ls_gradients *gradients, size_t groups, int *exponent) {
    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    LS_TRY(device->download(device, gradients->largest, weights->largest, weights->count * sizeof(uint32_t)));
    uint32_t largest = 0;
    size_t contributors = 0;
    for (size_t i = weights->count; i-- > 0;) { /* the order in which the backward pass met them */
        if (gradients->largest[i] >= LS_INFINITY_BITS)
            return ls_fail(LS_ERR_NUMERIC, "the gradient of %s is not finite",
                           weights->list[i].parameter->names[0]);
        largest = LS_MAX(largest, gradients->largest[i]);
        contributors = LS_MAX(contributors, weights->list[i].contributors);
    }
    *exponent = ls_grid_exponent_for(largest, groups * contributors);
    return LS_OK;
}

ls_status ls_gradients_compute(ls_gradients *gradients, const ls_samples *batch, ls_random_key dropout_key) {
    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    bool whole_batch = ls_samples_chunk(batch, 0, gradients->limits).samples == batch->count;
    ls_pass pass = {.group_size = gradients->limits.unit,
                    .dropout_key = dropout_key,
                    .loss_scale = 1 / (float)ls_samples_target_weight(batch)};
    LS_TRY(assign_slots(gradients, &batch->tokens));

    /* The contributions do not depend on the grid, so a second attempt is always the last. */
    for (int tried = INT32_MIN; tried != gradients->grid_exponent;) {
        tried = gradients->grid_exponent;
        pass.grid = ls_grid_of(tried);
        LS_TRY(ls_weights_begin_attempt(weights, device));
        ls_status accumulated = accumulate(gradients, batch, pass, whole_batch);
        LS_TRY(reduce(gradients, &pass, whole_batch)); /* even after a failure, to clear the sums */
        LS_TRY(accumulated);
        LS_TRY(
            required_grid(gradients, ls_ceil_div(batch->count, pass.group_size), &gradients->grid_exponent));
    }
    if (!isfinite(gradients->loss) || !isfinite(gradients->norm))
        return ls_fail(LS_ERR_NUMERIC, "the %s is not finite",
                       isfinite(gradients->loss) ? "gradient's norm" : "loss");
    return LS_OK;
}
