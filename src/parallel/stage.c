#include "parallel/stage.h"

#include "data/shares.h"
#include "graph/ops.h"
#include "graph/ops/move_sums.h"
#include "graph/ops/round.h"

enum {
    LINE_BYTES = 64
};

ls_row_counts ls_flow_extent(const ls_flow *flow, ls_range chunks) {
    const ls_samples *samples = flow->job.samples;
    size_t begin = flow->bounds[chunks.begin], end = flow->bounds[chunks.end];
    ls_row_counts extent = {{[LS_ROWS_SAMPLE] = end - begin}};
    extent.rows[LS_ROWS_TOKEN] = flow->sample_tokens ? (end - begin) * flow->sample_tokens
                                                     : samples->offsets[end] - samples->offsets[begin];
    if (samples->sources.count)
        extent.rows[LS_ROWS_SOURCE] = samples->source_offsets[end] - samples->source_offsets[begin];
    return extent;
}

static size_t bytes_of(ls_type type, ls_row_counts extent) {
    return (type.rows == LS_ROWS_FIXED ? type.height : extent.rows[type.rows]) * type.width *
           ls_element_bytes(type);
}

static size_t crossing_bytes(const ls_partition *partition, ls_row_counts chunk) {
    size_t bytes = 0;
    for (size_t i = 0; i < partition->crossing_count; i++)
        bytes += bytes_of(partition->crossings[i].type, chunk);
    return bytes;
}

size_t ls_flow_room_bytes(const ls_flow *flow, ls_row_counts chunk) {
    return LS_MAX(crossing_bytes(&flow->usual, chunk), crossing_bytes(&flow->last, chunk));
}

/* Sums that stages share. */

/* The parameter whose sums are a node's input number `i`, or SIZE_MAX. */
static size_t summed_into(const ls_graph *graph, const ls_node *node, size_t i) {
    const ls_node *input = &graph->nodes[node->in[i]];
    return node->op->views[i] == LS_VIEW_SUMS && input->op == &ls_op_parameter ? input->attr.parameter
                                                                               : SIZE_MAX;
}

/* Adds, for each parameter, the stage's nodes that add to its sums. */
static void count_contributors(const ls_stage_plan *plans, size_t *counts) {
    const ls_graph *graphs[] = {&plans->chunk.graph, &plans->deferred.graph};
    for (size_t g = 0; g < LS_COUNT(graphs); g++)
        for (size_t v = 1; v < graphs[g]->node_count; v++)
            for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
                size_t parameter = summed_into(graphs[g], &graphs[g]->nodes[v], i);
                if (parameter != SIZE_MAX)
                    counts[parameter]++;
            }
}

/* Another stage can run a launch at any time if nothing else here adds to the same sums. */
static void find_movable(ls_pipeline_stage *stage, const ls_plan *deferred, const size_t *contributors) {
    for (size_t launch = 0; launch < deferred->launch_count; launch++) {
        const ls_node *node = &deferred->graph.nodes[deferred->launches[launch].stages[0]];
        bool alone = true;
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            size_t parameter = summed_into(&deferred->graph, node, i);
            alone &= parameter == SIZE_MAX || contributors[parameter] == 1;
        }
        stage->tallies[launch].movable = alone;
    }
}

static size_t sums_bytes(const ls_weight *weight) {
    return ls_parameter_size(weight->parameter) * sizeof(int64_t);
}

/* The last stage that adds to a parameter's sums uses the home's. With a tied table that is the head, which
 * touches every row; the lookup's own sums cost only the rows that it meets. */
static ls_status separate_sums(ls_pipeline_stage *stage, const ls_flow *flow) {
    const ls_partition *partition = &flow->usual;
    ls_weights *weights = &stage->weights;
    size_t *here = ls_alloc(2 * weights->count, sizeof *here);
    if (!here)
        return ls_fail_nomem();
    size_t *later = here + weights->count;
    for (size_t s = stage->index; s < partition->stages; s++)
        count_contributors(&partition->plans[s], s == stage->index ? here : later);
    if (flow->helping)
        find_movable(stage, &partition->plans[stage->index].deferred, here);
    ls_status status = LS_OK;
    for (size_t i = 0; i < weights->count && status == LS_OK; i++)
        if (here[i] && later[i])
            status = ls_heap_take(&weights->heap, stage->device, sums_bytes(&weights->list[i]), false,
                                  &weights->list[i].views[LS_VIEW_SUMS]);
    ls_free(here);
    return status;
}

static bool has_own_sums(const ls_pipeline_stage *stage, const ls_flow *flow, size_t parameter) {
    return stage->weights.list[parameter].views[LS_VIEW_SUMS].buffer !=
           flow->home->weights->list[parameter].views[LS_VIEW_SUMS].buffer;
}

size_t ls_pipeline_stage_own_sums(const ls_pipeline_stage *stage, const ls_flow *flow) {
    size_t bytes = 0;
    for (size_t i = 0; i < stage->weights.count; i++)
        bytes += has_own_sums(stage, flow, i) ? sums_bytes(&stage->weights.list[i]) : 0;
    return bytes;
}

static ls_mirror_job mirror_job(const ls_flow *flow) {
    return (ls_mirror_job){flow->job.range, flow->job.backward, flow->job.whole_batch};
}

ls_status ls_pipeline_stage_merge(ls_pipeline_stage *stage, const ls_flow *flow) {
    bool fetched = stage->fetched;
    stage->fetched = false;
    LS_TRY(ls_device_finish(stage->device));
    if (stage->mirror.device)
        return fetched ? ls_mirror_hand_over(&stage->mirror, mirror_job(flow)) : LS_OK;
    for (size_t i = 0; i < stage->weights.count && flow->job.backward; i++) {
        const ls_weight *own = &stage->weights.list[i];
        ls_stage operands = {.in = {own->views[LS_VIEW_SUMS]},
                             .out = flow->home->weights->list[i].views[LS_VIEW_SUMS]};
        if (has_own_sums(stage, flow, i))
            LS_TRY(ls_launch_on_weight(flow->home->device, NULL, &ls_op_move_sums, own,
                                       ls_parameter_height(own->parameter), operands));
    }
    return LS_OK;
}

/* Memory. */

ls_status ls_pipeline_stage_prepare(ls_pipeline_stage *stage, const ls_flow *flow, size_t in_flight) {
    const ls_weights *home = flow->home->weights;
    const ls_stage_plan *plans = &flow->usual.plans[stage->index];
    stage->weights = (ls_weights){.list = ls_alloc(home->count, sizeof *home->list), .count = home->count};
    stage->frames = ls_alloc(in_flight, sizeof *stage->frames);
    size_t most_values = 0;
    for (size_t s = 0; s < flow->usual.stages; s++)
        most_values = LS_MAX(most_values, flow->usual.plans[s].chunk.graph.node_count);
    stage->places = ls_alloc(most_values, sizeof *stage->places);
    stage->tallies = ls_alloc(plans->deferred.launch_count, sizeof *stage->tallies);
    if (!stage->weights.list || !stage->frames || !stage->places || !stage->tallies)
        return ls_fail_nomem();
    memcpy(stage->weights.list, home->list, home->count * sizeof *home->list);
    stage->deferring =
        (ls_frame){.device = stage->device, .weights = &stage->weights, .cancelled = flow->home->cancelled};
    for (; stage->in_flight < in_flight; stage->in_flight++)
        stage->frames[stage->in_flight] = stage->deferring;
    stage->deferring.elsewhere = stage->places;
    if (stage->device->gpu == flow->home->device->gpu)
        return separate_sums(stage, flow);
    stage->mirror = (ls_mirror){.home = flow->home, .device = stage->device, .weights = &stage->weights};
    LS_TRY(ls_mirror_add(&stage->mirror, &plans->chunk.graph));
    if (flow->last.stages)
        LS_TRY(ls_mirror_add(&stage->mirror, &flow->last.plans[stage->index].chunk.graph));
    return ls_mirror_add(&stage->mirror, &plans->deferred.graph);
}

void ls_pipeline_stage_clear(ls_pipeline_stage *stage) {
    for (size_t i = 0; i < stage->in_flight; i++)
        ls_frame_release(&stage->frames[i]);
    ls_frame_release(&stage->deferring);
    ls_mirror_release(&stage->mirror);
    ls_weights_release(&stage->weights);
    ls_buffer_free(stage->stash);
    ls_free(stage->frames);
    ls_free(stage->places);
    ls_free(stage->tallies);
    *stage = (ls_pipeline_stage){.index = stage->index, .device = stage->device};
}

/* Returns the stash's size. `places`, unless it is NULL, gets where the rows that follow `before` are. */
static size_t lay_out_stash(const ls_pipeline_stage *stage, const ls_flow *flow, ls_row_counts job,
                            ls_row_counts before, ls_operand *places) {
    const ls_stage_plan *plans = &flow->usual.plans[stage->index];
    size_t bytes = 0;
    for (size_t v = 1; v < plans->chunk.graph.node_count; v++) {
        ls_type type = plans->chunk.graph.nodes[v].type;
        if (places)
            places[v] = (ls_operand){plans->stashed[v] ? stage->stash : NULL, bytes + bytes_of(type, before)};
        if (!plans->stashed[v])
            continue;
        bytes += ls_round_up(bytes_of(type, job), LINE_BYTES) +
                 LINE_BYTES; /* and out of each other's cache sets */
    }
    return bytes;
}

static size_t most_tokens(ls_row_counts extent) {
    return LS_MAX(extent.rows[LS_ROWS_TOKEN], extent.rows[LS_ROWS_SOURCE]);
}

static size_t frame_bytes(const ls_partition *partition, size_t stage, ls_row_counts chunk) {
    if (!partition->stages)
        return 0;
    return ls_frame_bytes(&partition->plans[stage].chunk, chunk.rows[LS_ROWS_SAMPLE], most_tokens(chunk));
}

size_t ls_pipeline_stage_bytes(const ls_pipeline_stage *stage, const ls_flow *flow, ls_row_counts chunk,
                               ls_row_counts job) {
    size_t usual = frame_bytes(&flow->usual, stage->index, chunk),
           last = frame_bytes(&flow->last, stage->index, chunk);
    return (stage->in_flight - 1) * usual + LS_MAX(usual, last) + lay_out_stash(stage, flow, job, job, NULL);
}

static ls_status reserve_frame(ls_frame *frame, const ls_plan *plan, ls_row_counts extent) {
    return ls_frame_reserve(frame, plan, extent.rows[LS_ROWS_SAMPLE], most_tokens(extent));
}

ls_status ls_pipeline_stage_reserve(ls_pipeline_stage *stage, const ls_flow *flow, ls_row_counts chunk,
                                    ls_row_counts job) {
    const ls_stage_plan *plans = &flow->usual.plans[stage->index];
    for (ls_frame *frame = stage->frames; frame < stage->frames + stage->in_flight; frame++) {
        if (flow->last.stages)
            LS_TRY(reserve_frame(frame, &flow->last.plans[stage->index].chunk, chunk));
        LS_TRY(reserve_frame(frame, &plans->chunk, chunk));
    }
    if (flow->helping || plans->deferred.launch_count)
        LS_TRY(reserve_frame(&stage->deferring, &plans->deferred, job));
    size_t bytes = lay_out_stash(stage, flow, job, job, NULL);
    if (bytes <= stage->stash_bytes)
        return LS_OK;
    ls_buffer_free(stage->stash);
    stage->stash_bytes = 0;
    LS_TRY(stage->device->allocate(stage->device, &stage->stash, bytes, true));
    stage->stash_bytes = bytes;
    return LS_OK;
}

/* Stints. */

static ls_status load(const ls_pipeline_stage *stage, ls_frame *frame, const ls_plan *plan,
                      const ls_flow *flow, ls_range chunks) {
    ls_pass pass = flow->job.pass;
    pass.first_sample = flow->bounds[chunks.begin];
    ls_samples up_to_end = ls_samples_up_to(flow->job.samples, flow->bounds[chunks.end]);
    ls_batch chunk =
        ls_samples_chunk(&up_to_end, pass.first_sample, (ls_chunk_limits){.unit = up_to_end.count});
    chunk.pooling_start = flow->job.pooling_start;
    frame->batch_rows = stage->mirror.device ? stage->mirror.batch_rows : flow->home->batch_rows;
    frame->batch_gradient = stage->mirror.device ? stage->mirror.batch_gradient : flow->home->batch_gradient;
    return ls_frame_load(frame, plan, &chunk, pass);
}

static ls_status run_launches(ls_frame *frame, const ls_flow *flow, ls_range launches) {
    for (size_t i = launches.begin; i < launches.end; i++) {
        if (atomic_load(&flow->stopping))
            return ls_fail(LS_ERR_CANCELLED, "another stage has failed");
        LS_TRY(ls_frame_run(frame, i, i + 1, flow->job.whole_batch));
    }
    return LS_OK;
}

/* One program of one chunk, in a stage. */
typedef struct visit {
    const ls_flow *flow;
    const ls_partition *partition;
    size_t stage, chunk;
    bool backward;
    ls_frame *frame;
} visit;

/* Copies the values that the stage makes out to the chunk's room, or else those that it reads in from there.
 */
static ls_status copy_crossings(const visit *v, bool sends) {
    ls_device *device = v->frame->device;
    ls_row_counts extent = ls_flow_extent(v->flow, (ls_range){v->chunk, v->chunk + 1});
    char *room = v->flow->rooms[v->chunk % v->flow->window].bytes;
    for (size_t i = 0; i < v->partition->crossing_count; i++) {
        const ls_crossing *crossing = &v->partition->crossings[i];
        size_t bytes = bytes_of(crossing->type, extent);
        if (crossing->local[v->stage] && crossing->backward == v->backward &&
            (crossing->maker == v->stage) == sends) {
            ls_operand place = ls_frame_place(v->frame, crossing->local[v->stage]);
            LS_TRY(sends ? device->download(device, room, place, bytes)
                         : device->upload(device, place, room, bytes));
        }
        room += bytes;
    }
    return LS_OK;
}

static ls_status deliver_outputs(const visit *v) {
    ls_device *device = v->frame->device;
    const ls_pipeline_job *job = &v->flow->job;
    for (size_t i = 0; i < v->partition->output_count; i++) {
        const ls_crossing *output = &v->partition->outputs[i];
        if (output->maker != v->stage || output->backward != v->backward)
            continue;
        ls_operand place = ls_frame_place(v->frame, output->local[v->stage]);
        if (output->type.rows == LS_ROWS_FIXED && job->total) {
            ls_total total;
            LS_TRY(device->download(device, &total, place, sizeof total));
            ls_total_merge(job->total, &total);
        } else if (i == 0 && job->rows) {
            size_t before = bytes_of(output->type, ls_flow_extent(v->flow, (ls_range){0, v->chunk}));
            size_t own = bytes_of(output->type, ls_flow_extent(v->flow, (ls_range){v->chunk, v->chunk + 1}));
            LS_TRY(device->download(device, (char *)job->rows + before, place, own));
        }
    }
    return LS_OK;
}

static ls_status run_chunk(ls_pipeline_stage *stage, const ls_flow *flow, ls_stint stint) {
    size_t chunk = stint.chunks.begin;
    bool last = flow->last.stages && stint.chunks.end == flow->chunks;
    visit v = {flow,
               last ? &flow->last : &flow->usual,
               stage->index,
               chunk,
               stint.duty == LS_DUTY_BACKWARD,
               &stage->frames[flow->job.backward ? chunk % stage->in_flight : 0]};
    const ls_plan *plan = &v.partition->plans[stage->index].chunk;
    v.frame->elsewhere = last ? NULL : stage->places;
    if (!v.backward)
        LS_TRY(load(stage, v.frame, plan, flow, stint.chunks));
    LS_TRY(copy_crossings(&v, false));
    LS_TRY(run_launches(v.frame, flow,
                        v.backward ? (ls_range){plan->forward_launches, plan->launch_count}
                                   : (ls_range){0, plan->forward_launches}));
    LS_TRY(copy_crossings(&v, true));
    return deliver_outputs(&v);
}

ls_status ls_pipeline_stage_run(ls_pipeline_stage *stage, const ls_pipeline_stage *owner, const ls_flow *flow,
                                ls_stint stint) {
    if (stage->mirror.device && !stage->fetched)
        LS_TRY(ls_mirror_fetch(&stage->mirror, mirror_job(flow)));
    stage->fetched = true;
    lay_out_stash(owner, flow, ls_flow_extent(flow, (ls_range){0, flow->chunks}),
                  ls_flow_extent(flow, (ls_range){0, stint.chunks.begin}), stage->places);
    if (stint.duty != LS_DUTY_WEIGHTS)
        return run_chunk(stage, flow, stint);
    stage->deferring.weights = &owner->weights;
    LS_TRY(load(stage, &stage->deferring, &flow->usual.plans[owner->index].deferred, flow, stint.chunks));
    return run_launches(&stage->deferring, flow, (ls_range){stint.launch, stint.launch + 1});
}
