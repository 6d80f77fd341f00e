#include "optim/gradients.h"

#include "graph/ops/reduce.h"
#include "graph/ops/similarity.h"

#include <math.h>

ls_status ls_gradients_prepare(ls_gradients *gradients) {
    const ls_weights *weights = gradients->frame->weights;
    for (size_t i = 0; i < weights->count; i++)
        if (weights->list[i].sparse)
            gradients->vocabulary =
                LS_MAX(gradients->vocabulary, ls_parameter_height(weights->list[i].parameter));
    gradients->grid_exponent = LS_FINEST_GRID;
    gradients->scale = (ls_loss_scale){ls_gradients_are_scaled(gradients) ? LS_FIRST_SCALE_EXPONENT : 0, 0};
    gradients->largest = ls_alloc(weights->count, sizeof *gradients->largest);
    gradients->slots = ls_alloc(gradients->vocabulary, sizeof *gradients->slots);
    if (!gradients->largest || !gradients->slots)
        return ls_fail_nomem();
    for (size_t id = 0; id < gradients->vocabulary; id++)
        gradients->slots[id] = LS_SLOT_UNUSED;
    ls_device *device = gradients->frame->device;
    LS_TRY(ls_tensor_table_of_weights(&gradients->table, &gradients->heap, device, weights));
    LS_TRY(ls_heap_take(&gradients->heap, device, gradients->table.tensors * sizeof(ls_total), false,
                        &gradients->squares));
    return ls_heap_take(&gradients->heap, device, 2 * sizeof(float), false, &gradients->clip);
}

void ls_gradients_release(ls_gradients *gradients) {
    ls_heap_release(&gradients->heap);
    ls_buffer_free(gradients->gathered);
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

/* The node that gathers the whole batch's rows; NULL if each chunk finds its own loss. */
static const ls_node *find_gather(const ls_plan *plan) {
    for (size_t v = 1; v < plan->graph.node_count; v++)
        if (plan->graph.nodes[v].op == &ls_op_gather_rows)
            return &plan->graph.nodes[v];
    return NULL;
}

static ls_status reserve_gathered(ls_gradients *gradients, size_t bytes) {
    ls_device *device = gradients->frame->device;
    if (bytes <= gradients->gathered_bytes)
        return LS_OK;
    ls_buffer_free(gradients->gathered);
    gradients->gathered_bytes = 0;
    LS_TRY(device->allocate(device, &gradients->gathered, bytes, false));
    gradients->gathered_bytes = bytes;
    return LS_OK;
}

/* Embeds every chunk, and finds the loss and the gradient of all their rows. The frame is left with the last
 * chunk's activations, so that one goes backward at once; *end becomes where it starts. */
static ls_status couple(ls_gradients *gradients, const ls_samples *batch, const ls_node *gather, ls_pass pass,
                        ls_total *loss, size_t *end) {
    ls_frame *frame = gradients->frame;
    ls_node node = {.op = &ls_op_ranking_loss,
                    .attr = {.columns = batch->texts_each, .limit = gather->attr.limit},
                    .type = {LS_ROWS_FIXED, LS_F32, batch->count, gather->in_type[0].width}};
    size_t bytes = ls_round_up(ls_type_size(node.type), LS_LANES) * sizeof(float);
    LS_TRY(reserve_gathered(gradients, 2 * bytes + sizeof *loss));
    frame->batch_rows = (ls_operand){gradients->gathered, 0};
    frame->batch_gradient = (ls_operand){gradients->gathered, bytes};
    while (pass.first_sample < batch->count) {
        ls_batch chunk = ls_samples_chunk(batch, pass.first_sample, gradients->limits);
        LS_TRY(ls_frame_forward(frame, gradients->plan, &chunk, pass));
        *end = pass.first_sample;
        pass.first_sample += chunk.samples;
    }
    ls_operand total = {gradients->gathered, 2 * bytes};
    ls_stage stage = {.node = &node, .in = {frame->batch_rows, total}, .out = frame->batch_gradient};
    LS_TRY(frame->device->launch(frame->device, &(ls_launch){.stages = &stage, .count = 1, .pass = &pass}));
    LS_TRY(ls_frame_backward(frame, *end == 0));
    return frame->device->download(frame->device, loss, total, sizeof *loss);
}

static ls_status accumulate(ls_gradients *gradients, const ls_samples *batch, ls_pass pass,
                            bool whole_batch) {
    ls_total loss = {0};
    size_t end = batch->count;
    const ls_node *gather = find_gather(gradients->plan);
    if (gather)
        LS_TRY(couple(gradients, batch, gather, pass, &loss, &end));
    while (pass.first_sample < end) {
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
    const ls_tensor_table *table = &gradients->table;
    LS_TRY(ls_tensor_table_launch(table, whole_batch ? &ls_op_finish_indirect_sums : &ls_op_finish_sums, pass,
                                  (ls_stage){0}));
    LS_TRY(device->clear(device, gradients->squares, table->tensors * sizeof(ls_total)));
    LS_TRY(ls_tensor_table_launch(table, &ls_op_sum_squares, pass, (ls_stage){.out = gradients->squares}));
    ls_node clip = {.op = &ls_op_clip_factor, .attr.limit = gradients->max_norm};
    LS_TRY(ls_tensor_table_summarise(table, clip,
                                     (ls_stage){.in = {gradients->squares}, .out = gradients->clip}));
    return device->download(device, &gradients->norm, ls_operand_at(gradients->clip, sizeof(float)),
                            sizeof(float));
}

/* Skips the step if a lower loss scale could mend it. */
static ls_status meet_overflow(ls_gradients *gradients, const char *tensor) {
    if (!ls_gradients_are_scaled(gradients))
        return ls_fail(LS_ERR_NUMERIC, "the gradient of %s is not finite", tensor);
    if (!isfinite(gradients->loss))
        return ls_fail(LS_ERR_NUMERIC,
                       "the loss is not finite (f16 holds no activation above 65504, but bf16 does)");
    if (gradients->scale.exponent <= LS_MIN_SCALE_EXPONENT)
        return ls_fail(
            LS_ERR_NUMERIC,
            "the gradient of %s is not finite in f16, even at a loss scale of 1 (bf16 has more range)",
            tensor);
    gradients->overflowed = true;
    gradients->norm = 0; /* what was summed means nothing */
    return LS_OK;
}

/* The grid that this step's unscaled contributions call for, which no layout can change. */
static ls_status required_grid(ls_gradients *gradients, size_t groups, int *exponent) {
    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    LS_TRY(device->download(device, gradients->largest, weights->largest, weights->count * sizeof(uint32_t)));
    uint32_t largest = 0;
    size_t contributors = 0;
    for (size_t i = weights->count; i-- > 0;) { /* the order in which the backward pass met them */
        if (gradients->largest[i] >= LS_INFINITY_BITS)
            return meet_overflow(gradients, weights->list[i].parameter->names[0]);
        largest = LS_MAX(largest, gradients->largest[i]);
        contributors = LS_MAX(contributors, weights->list[i].contributors);
    }
    double unscaled = ls_float_from_bits(largest) * ls_power_of_two(-(int)gradients->scale.exponent);
    *exponent = ls_grid_exponent_for(ls_float_bits((float)unscaled), groups * contributors);
    return LS_OK;
}

/* A contribution is counted in units that are larger by the loss scale, and the sums are read in true ones.
 */
static ls_grid unscaling_grid(int exponent, int scale_exponent) {
    return (ls_grid){.unit = ls_grid_of(exponent).unit, .magic = ls_grid_of(exponent + scale_exponent).magic};
}

ls_status ls_gradients_compute(ls_gradients *gradients, const ls_samples *batch, ls_random_key dropout_key) {
    ls_device *device = gradients->frame->device;
    const ls_weights *weights = gradients->frame->weights;
    if (gradients->scale.exponent < LS_MIN_SCALE_EXPONENT ||
        gradients->scale.exponent > LS_MAX_SCALE_EXPONENT)
        return ls_fail(LS_ERR_ARGUMENT, "the loss scale must be from 2^%d to 2^%d", LS_MIN_SCALE_EXPONENT,
                       LS_MAX_SCALE_EXPONENT);
    int scale_exponent = (int)gradients->scale.exponent;
    gradients->overflowed = false;
    bool whole_batch = ls_samples_chunk(batch, 0, gradients->limits).samples == batch->count;
    ls_pass pass = {.group_size = gradients->limits.unit,
                    .dropout_key = dropout_key,
                    .loss_scale =
                        (float)ls_power_of_two(scale_exponent) / (float)ls_samples_target_weight(batch)};
    LS_TRY(assign_slots(gradients, &batch->tokens));

    /* The contributions do not depend on the grid, so a second attempt is always the last. */
    for (int tried = INT32_MIN; tried != gradients->grid_exponent;) {
        tried = gradients->grid_exponent;
        pass.grid = unscaling_grid(tried, scale_exponent);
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
