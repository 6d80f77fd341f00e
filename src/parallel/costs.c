/* What each block of a plan costs, in time or in memory. */
#include "core/clock.h"
#include "graph/ops.h"
#include "graph/ops/round.h"
#include "parallel/balance.h"

#include <math.h>

enum {
    MAX_RUNS = 4,
    TRAINED_COPIES = 8 /* of a trained weight's floats: packed, summed and in the optimizer */
};

#define ENOUGH_SECONDS 0.25

/* The real weights' values, with scratch in place of all that a pass writes. */
typedef struct stand_in {
    ls_weights weights;
    ls_operand sums, zeros, rows;
} stand_in;

static size_t written_bytes(const ls_weight *weight) {
    size_t size = weight->sparse ? weight->parameter->width : ls_parameter_size(weight->parameter);
    if (weight->views[LS_VIEW_TOTALS].buffer)
        return (size + 1) * sizeof(ls_total);
    return weight->contributors ? size * sizeof(int64_t) : 0;
}

static ls_status prepare_stand_in(stand_in *s, const ls_trial *trial) {
    ls_device *device = trial->frame->device;
    const ls_weights *real = trial->frame->weights;
    size_t sums = 0, slots = 0;
    size_t rows = ls_frame_bytes(trial->plan, trial->chunk.samples, ls_batch_tokens(&trial->chunk));
    for (const ls_weight *weight = real->list; weight < real->list + real->count; weight++) {
        sums = LS_MAX(sums, written_bytes(weight));
        slots = LS_MAX(slots, ls_parameter_height(weight->parameter) * sizeof(int32_t));
    }
    ls_weights *weights = &s->weights;
    *weights = (ls_weights){.list = ls_alloc(real->count, sizeof *weights->list), .count = real->count};
    if (!weights->list)
        return ls_fail_nomem();
    LS_TRY(ls_heap_take(&weights->heap, device, sums, true, &s->sums));
    LS_TRY(ls_heap_take(&weights->heap, device, LS_MAX(slots, rows), false, &s->zeros));
    LS_TRY(ls_heap_take(&weights->heap, device, rows, false, &s->rows));
    LS_TRY(ls_heap_take(&weights->heap, device, sizeof(uint32_t), false, &weights->largest));
    for (size_t i = 0; i < real->count; i++) {
        weights->list[i] = real->list[i];
        ls_operand *views = weights->list[i].views;
        views[LS_VIEW_SUMS] = views[LS_VIEW_TOTALS] = s->sums;
        views[LS_VIEW_LARGEST] = weights->largest;
        if (weights->list[i].sparse)
            views[LS_VIEW_SLOTS] = s->zeros;
    }
    return device->clear(device, s->sums, sums); /* so that faulting it in is not timed */
}

/* The calling thread works or spins throughout a launch, and its own clock ignores other processes. A
 * GPU's time passes elsewhere. */
static ls_status time_launches(const ls_trial *trial, double *least) {
    ls_device *device = trial->frame->device;
    clockid_t clock = ls_device_is_gpu(device) ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    const ls_plan *plan = trial->plan;
    ls_pass pass = {.group_size = trial->group_size,
                    .loss_scale = 1 / (float)ls_batch_tokens(&trial->chunk),
                    .grid = ls_grid_of(LS_FINEST_GRID)};
    for (size_t i = 0; i < plan->launch_count; i++)
        least[i] = INFINITY;
    double began = ls_seconds(clock), now = began;
    for (size_t run = 0; run < MAX_RUNS && now - began < ENOUGH_SECONDS; run++) {
        LS_TRY(ls_frame_load(trial->frame, plan, &trial->chunk, pass));
        for (size_t i = 0; i < plan->launch_count; i++) {
            double before = ls_seconds(clock);
            LS_TRY(ls_frame_run(trial->frame, i, i + 1, false));
            LS_TRY(ls_device_finish(device));
            now = ls_seconds(clock);
            least[i] = LS_MIN(least[i], now - before);
        }
    }
    return LS_OK;
}

static ls_duty duty_of(const ls_plan *plan, size_t launch, const ls_node *first) {
    return launch < plan->forward_launches         ? LS_DUTY_FORWARD
           : ls_node_can_wait(&plan->graph, first) ? LS_DUTY_WEIGHTS
                                                   : LS_DUTY_BACKWARD;
}

ls_status ls_time_blocks(const ls_trial *trial, ls_duty_costs *costs) {
    const ls_plan *plan = trial->plan;
    ls_frame *frame = trial->frame;
    const ls_weights *real = frame->weights;
    stand_in s = {0};
    double *seconds = ls_alloc(plan->launch_count, sizeof *seconds);
    ls_status status = seconds ? prepare_stand_in(&s, trial) : ls_fail_nomem();
    frame->weights = &s.weights;
    frame->batch_rows = s.rows;
    frame->batch_gradient = s.zeros;
    if (status == LS_OK)
        status = time_launches(trial, seconds);
    for (size_t i = 0; status == LS_OK && i < plan->launch_count; i++) {
        const ls_node *first = &plan->graph.nodes[plan->launches[i].stages[0]];
        costs[first->block].of[duty_of(plan, i, first)] += seconds[i];
    }
    frame->weights = real;
    ls_weights_release(&s.weights);
    ls_free(seconds);
    return status;
}

static bool read_earlier_in_block(const ls_graph *graph, size_t reader, size_t input) {
    const ls_node *own = &graph->nodes[reader];
    for (size_t v = 1; v <= reader; v++)
        for (size_t i = 0; i < (v < reader ? LS_MAX_INPUTS : input) && graph->nodes[v].block == own->block;
             i++)
            if (graph->nodes[v].in[i] == own->in[input])
                return true;
    return false;
}

/* A block holds the weights that it reads, and the activations that wait for the backward pass. */
void ls_size_blocks(const ls_trial *trial, ls_duty_costs *costs) {
    const ls_plan *plan = trial->plan;
    const ls_graph *graph = &plan->graph;
    size_t samples = trial->chunk.samples, each = ls_graph_sample_tokens(graph);
    ls_pass pass = {.samples = samples,
                    .tokens = each ? samples * each : ls_batch_tokens(&trial->chunk),
                    .source_tokens = ls_batch_source_tokens(&trial->chunk)};
    for (size_t v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        const ls_placement *at = &plan->placements[v];
        size_t bytes = 0;
        if (at->stored && at->launch < plan->forward_launches && at->last_use >= plan->forward_launches)
            bytes += ls_row_count(&pass, node->type) * node->type.width * ls_element_bytes(node->type);
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            const ls_node *input = &graph->nodes[node->in[i]];
            if (input->op == &ls_op_parameter && !read_earlier_in_block(graph, v, i))
                bytes +=
                    ls_type_size(input->type) * sizeof(float) *
                    (trial->frame->weights->list[input->attr.parameter].contributors ? TRAINED_COPIES : 1);
        }
        costs[node->block].of[LS_DUTY_FORWARD] += (double)bytes;
    }
}
