#include "runtime/frame.h"

#include "graph/ops.h"
#include "graph/ops/similarity.h"

static size_t token_rows(const ls_plan *plan, size_t samples, size_t tokens) {
    size_t each = ls_graph_sample_tokens(&plan->graph);
    return each ? samples * each : tokens;
}

/* Returns the arena's size. Row counts are rounded up so that every value starts on a cache line. */
static size_t lay_out(ls_frame *frame, const ls_plan *plan, size_t samples, size_t tokens,
                      size_t source_tokens) {
    frame->region_rows[LS_ROWS_FIXED] = 1;
    frame->region_rows[LS_ROWS_SAMPLE] = ls_round_up(samples, LS_LANES);
    frame->region_rows[LS_ROWS_TOKEN] = ls_round_up(tokens, LS_LANES);
    frame->region_rows[LS_ROWS_SOURCE] = ls_round_up(source_tokens, LS_LANES);
    size_t bytes = ls_round_up(2 * (samples + 1), LS_LANES) * sizeof(int32_t);
    for (size_t rows = 0; rows < LS_ROWS_KINDS; rows++) {
        frame->region_start[rows] = bytes;
        bytes += frame->region_rows[rows] * plan->region_width[rows] * sizeof(float);
    }
    return bytes;
}

size_t ls_frame_bytes(const ls_plan *plan, size_t samples, size_t tokens) {
    return lay_out(&(ls_frame){0}, plan, samples, token_rows(plan, samples, tokens), tokens);
}

static ls_status reserve(ls_frame *frame, const ls_plan *plan, size_t samples, size_t tokens,
                         size_t source_tokens) {
    size_t most = LS_MAX(tokens, source_tokens);
    if (most > INT32_MAX)
        return ls_fail(LS_ERR_ARGUMENT, "%zu tokens are too many for one pass; use a smaller micro-batch",
                       most);
    LS_TRY(LS_RESERVE(frame->staging, frame->staging_capacity, LS_MAX(most, 2 * (samples + 1))));
    size_t bytes = lay_out(frame, plan, samples, tokens, source_tokens);
    if (bytes <= frame->arena_bytes)
        return LS_OK;
    bytes = LS_MAX(bytes, frame->arena_bytes + frame->arena_bytes / 2);
    ls_buffer_free(frame->arena);
    frame->arena_bytes = 0;
    LS_TRY(frame->device->allocate(frame->device, &frame->arena, bytes, true));
    frame->arena_bytes = bytes;
    return LS_OK;
}

ls_status ls_frame_reserve(ls_frame *frame, const ls_plan *plan, size_t samples, size_t tokens) {
    return reserve(frame, plan, samples, token_rows(plan, samples, tokens), tokens);
}

ls_operand ls_frame_place(const ls_frame *frame, ls_value value) {
    const ls_placement *placement = &frame->plan->placements[value];
    ls_rows rows = frame->plan->graph.nodes[value].type.rows;
    if (!placement->stored)
        return (ls_operand){0};
    if (frame->elsewhere && frame->elsewhere[value].buffer)
        return frame->elsewhere[value];
    return (ls_operand){frame->arena, frame->region_start[rows] +
                                          placement->offset * frame->region_rows[rows] * sizeof(float)};
}

static void count_positions(int32_t *next, const size_t *offsets, size_t samples, const int32_t *firsts) {
    for (size_t s = 0; s < samples; s++)
        for (size_t position = 0; position < offsets[s + 1] - offsets[s]; position++)
            *next++ = (int32_t)position + (firsts ? firsts[s] : 0);
}

static const void *input_values(const ls_frame *frame, const ls_batch *chunk, ls_input input) {
    int32_t *next = frame->staging;
    switch (input) {
    case LS_INPUT_TOKEN_IDS:
        return chunk->ids + chunk->offsets[0];
    case LS_INPUT_TAGS:
        return chunk->tags + chunk->offsets[0];
    case LS_INPUT_LABELS:
        return chunk->labels;
    case LS_INPUT_FEATURES:
        return chunk->maker ? (const void *)frame->staging : chunk->features;
    case LS_INPUT_TARGETS:
        return chunk->targets;
    case LS_INPUT_CLASS_WEIGHTS:
        return chunk->class_weights;
    case LS_INPUT_POSITIONS:
        count_positions(next, chunk->offsets, chunk->samples, chunk->first_positions);
        break;
    case LS_INPUT_SOURCE_IDS:
        return chunk->source_ids + chunk->source_offsets[0];
    case LS_INPUT_SOURCE_POSITIONS:
        count_positions(next, chunk->source_offsets, chunk->samples, NULL);
        break;
    case LS_INPUT_SEGMENTS:
        if (chunk->segments)
            return chunk->segments + chunk->offsets[0];
        memset(next, 0, frame->pass.tokens * sizeof *next);
        break;
    case LS_INPUT_POOLING_START:
        if (chunk->pooling_starts)
            return chunk->pooling_starts;
        for (size_t s = 0; s < chunk->samples; s++)
            next[s] = (int32_t)chunk->pooling_start;
        break;
    }
    return frame->staging;
}

static ls_status upload_input(ls_frame *frame, const ls_batch *chunk, ls_value value) {
    const ls_plan *plan = frame->plan;
    const ls_node *node = &plan->graph.nodes[value];
    size_t words = ls_row_count(&frame->pass, node->type) * node->type.width;
    if (words == 0)
        return LS_OK;
    if (node->attr.input == LS_INPUT_FEATURES && chunk->maker) {
        LS_TRY(LS_RESERVE(frame->staging, frame->staging_capacity, words));
        LS_TRY(chunk->maker->make(chunk->maker->user, chunk->ids + chunk->offsets[0], &frame->pass,
                                  node->attr.training, frame->device->pool, (void *)frame->staging));
    }
    return frame->device->upload(frame->device, ls_frame_place(frame, value),
                                 input_values(frame, chunk, node->attr.input), words * sizeof(int32_t));
}

static ls_status upload_chunk(ls_frame *frame, const ls_batch *chunk) {
    const size_t *const offsets[] = {chunk->offsets, chunk->source_offsets};
    size_t count = 0, each = ls_graph_sample_tokens(&frame->plan->graph);
    for (size_t i = 0; i < LS_COUNT(offsets) && offsets[i]; i++)
        for (size_t s = 0; s <= chunk->samples; s++) {
            frame->staging[count++] = (int32_t)(each ? s * each : offsets[i][s] - offsets[i][0]);
            frame->pass.longest = LS_MAX(frame->pass.longest, s ? offsets[i][s] - offsets[i][s - 1] : each);
        }
    LS_TRY(frame->device->upload(frame->device, (ls_operand){frame->arena, 0}, frame->staging,
                                 count * sizeof(int32_t)));
    for (ls_value v = 1; v < frame->plan->graph.node_count; v++)
        if (frame->plan->graph.nodes[v].op == &ls_op_input)
            LS_TRY(upload_input(frame, chunk, v));
    return LS_OK;
}

static ls_stage bind(const ls_frame *frame, ls_value value, bool whole_batch) {
    const ls_node *nodes = frame->plan->graph.nodes, *node = &nodes[value];
    ls_stage stage = {.node = node, .out = ls_frame_place(frame, value)};
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        ls_value input = node->in[i];
        if (nodes[input].op == &ls_op_parameter) {
            const ls_weight *weight = &frame->weights->list[nodes[input].attr.parameter];
            if (node->op->views[i] != LS_VIEW_SUMS || !weight->direct || !whole_batch)
                stage.in[i] = weight->views[node->op->views[i]];
        } else if (nodes[input].op == &ls_op_state) {
            stage.in[i] = frame->state[nodes[input].attr.state];
        } else if (frame->plan->placements[input].stored) {
            stage.in[i] = ls_frame_place(frame, input);
        } else if (input) {
            stage.local_in[i] = (uint8_t)(frame->plan->placements[input].stage + 1);
        }
    }
    if (node->op == &ls_op_gather_rows || node->op == &ls_op_own_rows)
        stage.in[1] = node->op == &ls_op_gather_rows ? frame->batch_rows : frame->batch_gradient;
    return stage;
}

ls_status ls_frame_check_cancelled(const ls_frame *frame) {
    bool cancelled = frame->cancelled && atomic_exchange(frame->cancelled, false);
    return cancelled ? ls_fail(LS_ERR_CANCELLED, "cancelled") : LS_OK;
}

static ls_status observe(const ls_frame *frame, size_t done) {
    return frame->observer ? frame->observer->look(frame->observer, frame, done) : LS_OK;
}

ls_status ls_frame_run(ls_frame *frame, size_t begin, size_t end, bool whole_batch) {
    for (size_t i = begin; i < end; i++) {
        LS_TRY(ls_frame_check_cancelled(frame));
        const ls_plan_launch *planned = &frame->plan->launches[i];
        ls_rows rows = frame->plan->graph.nodes[planned->stages[0]].type.rows;
        if (rows == LS_ROWS_SOURCE && frame->pass.source_tokens == 0) /* every source is in the cache */
            continue;
        ls_stage stages[LS_MAX_STAGES];
        for (size_t s = 0; s < planned->count; s++)
            stages[s] = bind(frame, planned->stages[s], whole_batch);
        ls_launch launch = {stages, planned->count, planned->tile_stages, &frame->pass, {frame->arena, 0}};
        LS_TRY(frame->device->launch(frame->device, &launch));
        LS_TRY(observe(frame, i + 1));
    }
    return LS_OK;
}

ls_status ls_frame_load(ls_frame *frame, const ls_plan *plan, const ls_batch *chunk, ls_pass pass) {
    pass.samples = chunk->samples;
    pass.tokens = token_rows(plan, chunk->samples, ls_batch_tokens(chunk));
    pass.longest = 0;
    pass.source_tokens = ls_batch_source_tokens(chunk);
    frame->plan = plan;
    frame->pass = pass;
    LS_TRY(reserve(frame, plan, pass.samples, pass.tokens, pass.source_tokens));
    LS_TRY(upload_chunk(frame, chunk));
    return observe(frame, 0);
}

ls_status ls_frame_forward(ls_frame *frame, const ls_plan *plan, const ls_batch *chunk, ls_pass pass) {
    LS_TRY(ls_frame_load(frame, plan, chunk, pass));
    return ls_frame_run(frame, 0, plan->forward_launches, false);
}

ls_status ls_frame_backward(ls_frame *frame, bool whole_batch) {
    return ls_frame_run(frame, frame->plan->forward_launches, frame->plan->launch_count, whole_batch);
}

ls_status ls_frame_output(const ls_frame *frame, size_t index, void *to) {
    ls_value value = frame->plan->outputs[index];
    ls_type type = frame->plan->graph.nodes[value].type;
    return frame->device->download(frame->device, to, ls_frame_place(frame, value),
                                   ls_row_count(&frame->pass, type) * type.width * sizeof(float));
}

void ls_frame_release(ls_frame *frame) {
    if (frame->observer)
        frame->observer->release(frame->observer);
    ls_buffer_free(frame->arena);
    ls_free(frame->staging);
    *frame = (ls_frame){0};
}
