#include "optim/gradients.h"

#include "data/shares.h"
#include "graph/ops/reduce.h"
#include "graph/ops/similarity.h"

#include <math.h>

static ls_status prepare_sharing(ls_gradients *gradients) {
    LS_TRY(ls_shards_assign(&gradients->shards, gradients->ranks, gradients->frame->weights));
    if (!(gradients->cuts = ls_alloc(ls_ranks_count(gradients->ranks) + 1, sizeof *gradients->cuts)))
        return ls_fail_nomem();
    if (!gradients->ranks)
        return LS_OK;
    if (!(gradients->exchange = ls_alloc(1, sizeof *gradients->exchange)))
        return ls_fail_nomem();
    *gradients->exchange =
        (ls_exchange){.ranks = gradients->ranks, .frame = gradients->frame, .shards = &gradients->shards};
    return ls_exchange_prepare(gradients->exchange);
}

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
    LS_TRY(prepare_sharing(gradients));
    LS_TRY(ls_tensor_table_of_weights(&gradients->table, &gradients->heap, device, weights,
                                      gradients->shards.rows));
    gradients->table.exchange = gradients->exchange;
    LS_TRY(ls_heap_take(&gradients->heap, device, gradients->table.tensors * sizeof(ls_total), false,
                        &gradients->squares));
    LS_TRY(ls_heap_take(&gradients->heap, device, sizeof(ls_total), false, &gradients->losses));
    return ls_heap_take(&gradients->heap, device, 2 * sizeof(float), false, &gradients->clip);
}

void ls_gradients_release(ls_gradients *gradients) {
    if (gradients->exchange)
        ls_exchange_release(gradients->exchange);
    ls_free(gradients->exchange);
    ls_shards_release(&gradients->shards);
    ls_free(gradients->cuts);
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

/* One try at a batch's exact sums. */
typedef struct attempt {
    ls_gradients *gradients;
    const ls_samples *batch;
    ls_pass pass;
    bool whole_batch; /* is one chunk here, so direct weights need no sums */
    ls_total loss;    /* this rank's part */
} attempt;

/* Runs the first chunk of `samples` forward, and takes it off them. */
static ls_status run_forward(const attempt *a, ls_range *samples) {
    ls_samples up_to_end = ls_samples_up_to(a->batch, samples->end);
    ls_batch chunk = ls_samples_chunk(&up_to_end, samples->begin, a->gradients->limits);
    ls_pass pass = a->pass;
    pass.first_sample = samples->begin;
    samples->begin += chunk.samples;
    return ls_frame_forward(a->gradients->frame, a->gradients->plan, &chunk, pass);
}

static ls_status run_pipeline(attempt *a, ls_range samples, bool backward) {
    ls_pipeline_job job = {a->batch,
                           samples,
                           a->pass.group_size,
                           .pass = a->pass,
                           .backward = backward,
                           .whole_batch = a->whole_batch,
                           .total = backward ? &a->loss : NULL};
    return ls_pipeline_run(a->gradients->pipeline, &job);
}

static ls_status run_backward(const attempt *a, bool last_chunk) {
    ls_gradients *gradients = a->gradients;
    return last_chunk && gradients->exchange ? ls_exchange_backward(gradients->exchange)
                                             : ls_frame_backward(gradients->frame, a->whole_batch);
}

/* Keeps a chunk's loss on the device, so that the host need not wait for it. */
static ls_status put_loss_aside(const ls_gradients *gradients, bool first) {
    const ls_frame *frame = gradients->frame;
    if (first)
        LS_TRY(frame->device->clear(frame->device, gradients->losses, sizeof(ls_total)));
    ls_node add = {.op = &ls_op_add_sums,
                   .type = {LS_ROWS_FIXED, LS_OPAQUE, 1, sizeof(ls_total) / sizeof(int64_t)}};
    ls_stage stage = {
        .node = &add, .in = {ls_frame_place(frame, frame->plan->outputs[0])}, .out = gradients->losses};
    return frame->device->launch(frame->device, &(ls_launch){.stages = &stage, .count = 1});
}

static ls_status fetch_loss(attempt *a, ls_operand place) {
    ls_device *device = a->gradients->frame->device;
    ls_total loss;
    LS_TRY(device->download(device, &loss, place, sizeof loss));
    ls_total_merge(&a->loss, &loss);
    return LS_OK;
}

/* Runs `samples` chunk by chunk, and adds to the sums and the loss. Nothing depends on the chunks or their
 * order. */
static ls_status run_chunks(attempt *a, ls_range samples) {
    if (a->gradients->pipeline)
        return run_pipeline(a, samples, true);
    const ls_frame *frame = a->gradients->frame;
    size_t chunks = 0;
    for (; samples.begin < samples.end; chunks++) {
        LS_TRY(run_forward(a, &samples));
        bool last = samples.begin == samples.end;
        LS_TRY(run_backward(a, last));
        LS_TRY(last ? fetch_loss(a, ls_frame_place(frame, frame->plan->outputs[0]))
                    : put_loss_aside(a->gradients, chunks == 0));
    }
    return chunks > 1 ? fetch_loss(a, a->gradients->losses) : LS_OK;
}

/* Embeds every chunk, and finds the loss and the gradient of the whole batch's rows, as every rank does. The
 * frame is left with the last chunk's activations, so that one goes backward at once, and is taken off
 * `share`. */
static ls_status couple(attempt *a, const ls_node *gather, ls_range *share) {
    ls_gradients *gradients = a->gradients;
    ls_frame *frame = gradients->frame;
    ls_node node = {.op = &ls_op_ranking_loss,
                    .attr = {.columns = a->batch->texts_each, .limit = gather->attr.limit},
                    .type = {LS_ROWS_FIXED, LS_F32, a->batch->count, gather->in_type[0].width}};
    size_t bytes = ls_round_up(ls_type_size(node.type), LS_LANES) * sizeof(float);
    ls_status status = reserve_gathered(gradients, 2 * bytes + sizeof a->loss);
    frame->batch_rows = (ls_operand){gradients->gathered, 0};
    frame->batch_gradient = (ls_operand){gradients->gathered, bytes};
    ls_range rest = *share;
    bool has_chunk = rest.begin < rest.end && !gradients->pipeline;
    if (status == LS_OK && gradients->pipeline)
        status = run_pipeline(a, rest, false);
    while (status == LS_OK && has_chunk && rest.begin < rest.end) {
        share->end = rest.begin;
        status = run_forward(a, &rest);
    }
    LS_TRY(
        ls_ranks_agree(gradients->ranks, status)); /* here, since the sums' exchange comes before the next */
    if (gradients->exchange)
        LS_TRY(ls_exchange_rows(gradients->exchange, frame->batch_rows, node.type.width * sizeof(float),
                                gradients->cuts));
    ls_operand total = {gradients->gathered, 2 * bytes};
    ls_stage stage = {.node = &node, .in = {frame->batch_rows, total}, .out = frame->batch_gradient};
    LS_TRY(
        frame->device->launch(frame->device, &(ls_launch){.stages = &stage, .count = 1, .pass = &a->pass}));
    if (has_chunk)
        LS_TRY(run_backward(a, share->begin == share->end));
    return ls_is_first_rank(gradients->ranks)
               ? frame->device->download(frame->device, &a->loss, total, sizeof a->loss)
               : LS_OK;
}

static ls_status run_share(attempt *a) {
    ls_range share = ls_gradients_share(a->gradients);
    const ls_node *gather = find_gather(a->gradients->plan);
    if (gather)
        LS_TRY(couple(a, gather, &share));
    return run_chunks(a, share);
}

/* Merges the ranks' sums and rounds them to gradients. That clears them, so it is done even after a failure.
 */
static ls_status sum_batch(attempt *a) {
    ls_gradients *gradients = a->gradients;
    LS_TRY(ls_frame_check_cancelled(gradients->frame));
    LS_TRY(ls_weights_begin_attempt(gradients->frame->weights, gradients->frame->device));
    LS_TRY(ls_ranks_agree(gradients->ranks, LS_OK));
    ls_status ran = run_share(a);
    ls_status merged =
        gradients->exchange ? ls_exchange_finish(gradients->exchange, gradients->used_slots) : LS_OK;
    LS_TRY(ls_tensor_table_launch(&gradients->table,
                                  a->whole_batch ? &ls_op_finish_indirect_sums : &ls_op_finish_sums, &a->pass,
                                  (ls_stage){0}));
    LS_TRY(ls_ranks_agree(gradients->ranks, ran == LS_OK ? merged : ran));
    ls_ranks_combine(gradients->ranks, (int64_t *)&a->loss, sizeof a->loss / sizeof(int64_t), LS_COMBINE_SUM);
    gradients->loss = (float)(ls_total_value(&a->loss) / ls_samples_target_weight(a->batch));
    return LS_OK;
}

static ls_status find_norm(ls_gradients *gradients) {
    ls_device *device = gradients->frame->device;
    const ls_tensor_table *table = &gradients->table;
    LS_TRY(ls_tensor_table_total(table, &ls_op_sum_squares, sizeof(ls_total),
                                 (ls_stage){.out = gradients->squares}));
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
    enum {
        LARGEST,
        NOT_FINITE /* 1 + the last such parameter, which the backward pass met first */
    };
    ls_ballot found = {0};
    size_t contributors = 0;
    for (size_t i = 0; i < weights->count; i++) {
        if (gradients->largest[i] >= LS_INFINITY_BITS)
            found.words[NOT_FINITE] = (int64_t)i + 1;
        found.words[LARGEST] = LS_MAX(found.words[LARGEST], gradients->largest[i]);
        contributors = LS_MAX(contributors, weights->list[i].contributors);
    }
    LS_TRY(ls_ranks_vote(gradients->ranks, LS_OK, &found));
    if (found.words[NOT_FINITE])
        return meet_overflow(gradients, weights->list[found.words[NOT_FINITE] - 1].parameter->names[0]);
    double unscaled =
        ls_float_from_bits((uint32_t)found.words[LARGEST]) * ls_power_of_two(-(int)gradients->scale.exponent);
    *exponent = ls_grid_exponent_for(ls_float_bits((float)unscaled), groups * contributors);
    return LS_OK;
}

/* A contribution is counted in units that are larger by the loss scale, and the sums are read in true ones.
 */
static ls_grid unscaling_grid(int exponent, int scale_exponent) {
    return (ls_grid){.unit = ls_grid_of(exponent).unit, .magic = ls_grid_of(exponent + scale_exponent).magic};
}

static bool is_one_chunk(const ls_gradients *gradients, const ls_samples *batch) {
    if (gradients->pipeline)
        return gradients->pipeline->most_chunks == 1;
    return ls_samples_chunk(batch, 0, gradients->limits).samples == batch->count;
}

ls_status ls_gradients_compute(ls_gradients *gradients, const ls_samples *batch, ls_random_key dropout_key) {
    if (gradients->scale.exponent < LS_MIN_SCALE_EXPONENT ||
        gradients->scale.exponent > LS_MAX_SCALE_EXPONENT)
        return ls_fail(LS_ERR_ARGUMENT, "the loss scale must be from 2^%d to 2^%d", LS_MIN_SCALE_EXPONENT,
                       LS_MAX_SCALE_EXPONENT);
    int scale_exponent = (int)gradients->scale.exponent;
    gradients->overflowed = false;
    ls_samples_divide(batch, gradients->limits.unit, ls_ranks_count(gradients->ranks), gradients->cuts);
    bool whole_batch = !gradients->ranks && is_one_chunk(gradients, batch);
    ls_pass pass = {.group_size = gradients->limits.unit,
                    .dropout_key = dropout_key,
                    .loss_scale =
                        (float)ls_power_of_two(scale_exponent) / (float)ls_samples_target_weight(batch)};
    LS_TRY(assign_slots(gradients, &batch->tokens));

    /* The contributions do not depend on the grid, so a second attempt is always the last. */
    for (int tried = INT32_MIN; tried != gradients->grid_exponent;) {
        tried = gradients->grid_exponent;
        pass.grid = unscaling_grid(tried, scale_exponent);
        LS_TRY(sum_batch(&(attempt){gradients, batch, pass, .whole_batch = whole_batch}));
        LS_TRY(find_norm(gradients));
        LS_TRY(
            required_grid(gradients, ls_ceil_div(batch->count, pass.group_size), &gradients->grid_exponent));
    }
    if (!isfinite(gradients->loss) || !isfinite(gradients->norm))
        return ls_fail(LS_ERR_NUMERIC, "the %s is not finite",
                       isfinite(gradients->loss) ? "gradient's norm" : "loss");
    return LS_OK;
}
