#include "parallel/pipeline.h"

#include "core/clock.h"
#include "core/ranks.h"
#include "device/cpu/instruments.h"
#include "runtime/layout.h"

enum {
    TRIAL_TOKENS = 256 /* or one group */
};

static const char *const order_names[LS_ORDERS] = {
    [LS_ORDER_FILL_DRAIN] = "fill-drain", [LS_ORDER_1F1B] = "1f1b", [LS_ORDER_DEFERRED] = "deferred"};

static ls_status read_order(ls_pipeline *pipeline) {
    const char *given = pipeline->layout->pipeline;
    for (size_t order = 0; given && order < LS_ORDERS; order++)
        if (strcmp(given, order_names[order]) == 0) {
            pipeline->table.order = (ls_order)order;
            pipeline->layout->pipeline = order_names[order];
            return LS_OK;
        }
    return given ? ls_fail(LS_ERR_ARGUMENT,
                           "there is no pipeline \"%.60s\"; use fill-drain, 1f1b or deferred", given)
                 : LS_OK;
}

/* The stages share the layout's threads, but each has at least one. */
static ls_status open_device(ls_device **device, const ls_pipeline *pipeline, size_t stage) {
    ls_range own = ls_piece((size_t)pipeline->layout->threads, 1, pipeline->table.stages, stage);
    size_t threads = LS_MAX(own.end - own.begin, (size_t)1);
    const ls_device *home = pipeline->flow.home->device;
    if (ls_device_is_gpu(home)) { /* the stages take the GPUs in turn, unless the layout names one */
        int step = ls_layout_gpu_number(pipeline->layout) < 0 ? (int)stage : 0;
        return ls_cuda_device_create(device, (home->gpu + step) % home->gpus, threads);
    }
    ls_layout resolved,
        given = {.size = sizeof given, .isa = pipeline->layout->isa, .threads = (int32_t)threads};
    return ls_layout_open_device(device, &resolved, &given);
}

ls_status ls_pipeline_create(ls_pipeline **out, ls_layout *layout, const ls_frame *home) {
    *out = NULL;
    if (!ls_layout_is_piped(layout))
        return LS_OK;
    ls_pipeline *pipeline = *out = ls_alloc(1, sizeof *pipeline);
    if (!pipeline)
        return ls_fail_nomem();
    pthread_mutex_init(&pipeline->lock, NULL);
    pthread_cond_init(&pipeline->changed, NULL);
    layout->stages = LS_MAX(layout->stages, 1);
    pipeline->layout = layout;
    pipeline->flow.home = home;
    size_t stages = pipeline->table.stages = (size_t)layout->stages;
    LS_TRY(read_order(pipeline));
    LS_TRY(ls_balance_read(&pipeline->balance, layout->balance, stages));
    layout->balance = pipeline->balance.text;
    if (layout->trace && ls_is_first_rank(layout->ranks))
        LS_TRY(ls_trace_open(&pipeline->trace, layout->trace, stages));
    layout->trace = pipeline->trace.path;
    for (size_t stage = 0; stage < stages; stage++) {
        pipeline->stages[stage].index = stage;
        LS_TRY(open_device(&pipeline->stages[stage].device, pipeline, stage));
        ls_device_lend_instruments(home->device, pipeline->stages[stage].device, stage);
    }
    return ls_pool_create(&pipeline->drivers, stages);
}

static void uncut(ls_pipeline *pipeline) {
    ls_flow *flow = &pipeline->flow;
    for (size_t stage = 0; stage < pipeline->table.stages; stage++)
        ls_pipeline_stage_clear(&pipeline->stages[stage]);
    for (size_t i = 0; flow->rooms && i < pipeline->most_chunks; i++)
        ls_free(flow->rooms[i].bytes);
    ls_free(flow->rooms);
    ls_free(flow->bounds);
    ls_partition_release(&flow->usual);
    ls_partition_release(&flow->last);
    flow->rooms = NULL;
    flow->bounds = NULL;
    pipeline->plan = NULL;
}

void ls_pipeline_free(ls_pipeline *pipeline) {
    if (!pipeline)
        return;
    uncut(pipeline);
    ls_pool_free(pipeline->drivers);
    for (size_t stage = 0; stage < pipeline->table.stages; stage++)
        ls_device_free(pipeline->stages[stage].device);
    ls_trace_close(&pipeline->trace);
    ls_balance_release(&pipeline->balance);
    pthread_cond_destroy(&pipeline->changed);
    pthread_mutex_destroy(&pipeline->lock);
    ls_free(pipeline);
}

/* The trial has a device of its own, so that no stage is left with the scratch of another's blocks. */
ls_status ls_pipeline_weigh(ls_pipeline *pipeline, const ls_plan *plan, const ls_samples *samples,
                            size_t unit, size_t chunk_samples) {
    const ls_frame *home = pipeline->flow.home;
    ls_frame frame = {.weights = home->weights, .cancelled = home->cancelled};
    size_t tokens = pipeline->balance.kind == LS_BALANCE_TIME ? TRIAL_TOKENS : SIZE_MAX;
    ls_trial trial = {&frame, plan,
                      ls_samples_chunk(samples, 0, (ls_chunk_limits){unit, chunk_samples, tokens}), unit};
    home->device->rest(home->device);
    LS_TRY(open_device(&frame.device, pipeline, 0));
    ls_status status = ls_balance_weigh(&pipeline->balance, &trial);
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    return status;
}

static ls_status partition(ls_pipeline *pipeline, ls_pipeline_shape shape) {
    ls_partition_options options = {pipeline->balance.cuts, !pipeline->layout->no_fuse,
                                    shape.order == LS_ORDER_DEFERRED};
    LS_TRY(ls_partition_plan(&pipeline->flow.usual, shape.plan, &options));
    options.defer = false;
    return shape.last_plan ? ls_partition_plan(&pipeline->flow.last, shape.last_plan, &options) : LS_OK;
}

ls_status ls_pipeline_cut(ls_pipeline *pipeline, ls_pipeline_shape shape) {
    ls_flow *flow = &pipeline->flow;
    ls_timetable *table = &pipeline->table;
    uncut(pipeline);
    table->order = shape.order;
    table->chunks = pipeline->most_chunks = shape.chunks;
    table->backward = shape.plan->launch_count > shape.plan->forward_launches;
    table->weights_last = true;
    flow->window = ls_timetable_window(table);
    flow->sample_tokens = ls_graph_sample_tokens(&shape.plan->graph);
    flow->bounds = ls_alloc(shape.chunks + 1, sizeof *flow->bounds);
    flow->rooms = ls_alloc(shape.chunks, sizeof *flow->rooms);
    if (!flow->bounds || !flow->rooms)
        return ls_fail_nomem();
    LS_TRY(ls_balance_choose(&pipeline->balance, table));
    LS_TRY(partition(pipeline, shape));
    flow->helping =
        shape.order == LS_ORDER_DEFERRED && !shape.last_plan && !ls_device_is_gpu(flow->home->device);
    for (size_t s = 0; s < table->stages; s++) {
        LS_TRY(ls_pipeline_stage_prepare(&pipeline->stages[s], flow, ls_timetable_in_flight(table, s)));
        table->tallies[s] = (ls_stage_tally){.launches = flow->usual.plans[s].deferred.launch_count,
                                             .deferred = pipeline->stages[s].tallies};
    }
    pipeline->plan = shape.plan;
    pipeline->layout->pipeline = order_names[shape.order];
    return LS_OK;
}

size_t ls_pipeline_bytes(const ls_pipeline *pipeline, ls_row_counts chunk, ls_row_counts job) {
    size_t bytes = pipeline->flow.window * ls_flow_room_bytes(&pipeline->flow, chunk);
    for (size_t stage = 0; stage < pipeline->table.stages; stage++)
        bytes += ls_pipeline_stage_bytes(&pipeline->stages[stage], &pipeline->flow, chunk, job);
    return bytes;
}

ls_status ls_pipeline_reserve(ls_pipeline *pipeline, ls_row_counts chunk, ls_row_counts job) {
    ls_flow *flow = &pipeline->flow;
    for (ls_room *room = flow->rooms; room < flow->rooms + flow->window; room++)
        LS_TRY(LS_RESERVE(room->bytes, room->capacity, ls_flow_room_bytes(flow, chunk)));
    for (size_t stage = 0; stage < pipeline->table.stages; stage++)
        LS_TRY(ls_pipeline_stage_reserve(&pipeline->stages[stage], flow, chunk, job));
    return LS_OK;
}

/* The stages wait while the first chunk fills the pipeline and while the last drains it, so where there are
 * chunks enough to take up the rest, those two give up half their groups. */
static size_t groups_given_up(const ls_pipeline *pipeline, size_t groups, size_t chunks) {
    bool tapers = pipeline->table.order == LS_ORDER_DEFERRED && !pipeline->layout->micro_batch &&
                  pipeline->table.stages > 1 && chunks >= 2 * pipeline->table.stages + 2;
    return tapers ? groups / chunks / 2 : 0;
}

/* What does not divide evenly goes to the first chunks or, if the ends are small, to those in the middle. */
static size_t groups_in_chunk(const ls_pipeline *pipeline, size_t groups, size_t chunks, size_t chunk) {
    size_t given_up = groups_given_up(pipeline, groups, chunks), end = groups / chunks - given_up;
    if (!given_up)
        return end + (chunk < groups % chunks);
    if (chunk == 0 || chunk == chunks - 1)
        return end;
    size_t rest = groups - 2 * end, larger = rest % (chunks - 2), first = (chunks - larger) / 2;
    return rest / (chunks - 2) + (chunk >= first && chunk < first + larger);
}

/* A job with a few groups fewer may have smaller ends, and so a larger middle. */
size_t ls_pipeline_largest_chunk(const ls_pipeline *pipeline, size_t most_groups) {
    size_t largest = 0;
    for (size_t fewer = 0; fewer < LS_MIN(most_groups, pipeline->most_chunks); fewer++) {
        size_t groups = most_groups - fewer, chunks = LS_MIN(pipeline->most_chunks, groups);
        largest = LS_MAX(largest, groups_in_chunk(pipeline, groups, chunks, 0));
        largest = LS_MAX(largest, groups_in_chunk(pipeline, groups, chunks, (chunks - 1) / 2));
    }
    return largest;
}

static void cut_chunks(ls_pipeline *pipeline) {
    ls_flow *flow = &pipeline->flow;
    const ls_pipeline_job *job = &flow->job;
    size_t groups = 0;
    for (size_t at = job->range.begin; at < job->range.end; groups++)
        at += ls_samples_chunk(job->samples, at, (ls_chunk_limits){.unit = job->unit}).samples;
    flow->chunks = LS_MIN(pipeline->most_chunks, groups);
    flow->bounds[0] = job->range.begin;
    for (size_t c = 0; c < flow->chunks; c++)
        flow->bounds[c + 1] =
            flow->bounds[c] + groups_in_chunk(pipeline, groups, flow->chunks, c) * job->unit;
    flow->bounds[flow->chunks] = job->range.end;
}

static ls_status begin_job(ls_pipeline *pipeline, const ls_pipeline_job *job) {
    ls_flow *flow = &pipeline->flow;
    ls_timetable *table = &pipeline->table;
    flow->job = *job;
    cut_chunks(pipeline);
    table->chunks = flow->chunks;
    table->deferring = flow->chunks - (flow->last.stages > 0);
    table->backward = job->backward;
    ls_timetable_start(table);
    flow->window = ls_timetable_window(table);
    atomic_store(&flow->stopping, false);
    pipeline->finished = 0;
    pipeline->failure = LS_OK;

    ls_row_counts largest = {0}, all = ls_flow_extent(flow, (ls_range){0, flow->chunks});
    for (size_t c = 0; c < flow->chunks; c++) {
        ls_row_counts own = ls_flow_extent(flow, (ls_range){c, c + 1});
        for (size_t kind = 0; kind < LS_ROWS_KINDS; kind++)
            largest.rows[kind] = LS_MAX(largest.rows[kind], own.rows[kind]);
    }
    size_t bytes = ls_pipeline_bytes(pipeline, largest, all);
    pipeline->activation_bytes = LS_MAX(pipeline->activation_bytes, bytes);
    return ls_pipeline_reserve(pipeline, largest, all);
}

/* It is entered and left with the lock held. Only the first failure is kept, since the others follow from it.
 */
static void take_stint(ls_pipeline *pipeline, size_t stage, ls_stint stint) {
    pthread_mutex_unlock(&pipeline->lock);
    double began = ls_seconds(CLOCK_MONOTONIC), cpu = ls_seconds(CLOCK_THREAD_CPUTIME_ID);
    ls_status status = ls_pipeline_stage_run(&pipeline->stages[stage], &pipeline->stages[stint.owner],
                                             &pipeline->flow, stint);
    cpu = ls_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
    double ended = ls_seconds(CLOCK_MONOTONIC);
    pthread_mutex_lock(&pipeline->lock);
    pipeline->busy[stage] += ended - began;
    ls_trace_stint(&pipeline->trace, stage, stint, began, ended, cpu);
    if (status == LS_OK) {
        ls_timetable_finish(&pipeline->table, stint);
    } else if (pipeline->failure == LS_OK) {
        pipeline->failure = status;
        snprintf(pipeline->message, sizeof pipeline->message, "%s", ls_last_error());
        atomic_store(&pipeline->flow.stopping, true);
    }
    pthread_cond_broadcast(&pipeline->changed);
}

/* A stage that has finished sleeps until all have, since the pool's threads would spin. */
static void drive_stage(void *job, size_t stage, size_t thread) {
    (void)thread;
    ls_pipeline *pipeline = job;
    pthread_mutex_lock(&pipeline->lock);
    for (ls_stint stint; pipeline->failure == LS_OK &&
                         (stint = ls_timetable_take(&pipeline->table, stage)).duty != LS_DUTY_NONE;)
        if (stint.duty == LS_DUTY_WAIT)
            pthread_cond_wait(&pipeline->changed, &pipeline->lock);
        else
            take_stint(pipeline, stage, stint);
    pipeline->stages[stage].device->rest(pipeline->stages[stage].device);
    if (++pipeline->finished == pipeline->table.stages) {
        ls_pool_rest(pipeline->drivers);
        pthread_cond_broadcast(&pipeline->changed);
    }
    while (pipeline->finished < pipeline->table.stages)
        pthread_cond_wait(&pipeline->changed, &pipeline->lock);
    pthread_mutex_unlock(&pipeline->lock);
}

/* In a later step a stage may run a launch that it has not yet. With as many threads, this is room for it. */
static ls_status level_scratch(const ls_pipeline *pipeline) {
    for (size_t a = 0; a < pipeline->table.stages; a++)
        for (size_t b = 0; b < pipeline->table.stages; b++)
            LS_TRY(ls_cpu_match_scratch(pipeline->stages[a].device, pipeline->stages[b].device));
    return LS_OK;
}

ls_status ls_pipeline_run(ls_pipeline *pipeline, const ls_pipeline_job *job) {
    if (job->range.begin == job->range.end)
        return LS_OK;
    LS_TRY(begin_job(pipeline, job));
    LS_TRY(ls_trace_begin(&pipeline->trace));
    size_t stages = pipeline->table.stages;
    ls_device *home = pipeline->flow.home->device;
    home->rest(home);
    double began = ls_seconds(CLOCK_MONOTONIC);
    ls_pool_run(pipeline->drivers, stages, drive_stage, pipeline);
    pipeline->seconds += ls_seconds(CLOCK_MONOTONIC) - began;
    for (size_t stage = 0; stage < stages; stage++) {
        pipeline->shares[stage] = pipeline->busy[stage] / pipeline->seconds;
        LS_TRY(ls_pipeline_stage_merge(&pipeline->stages[stage], &pipeline->flow));
    }
    if (pipeline->failure != LS_OK)
        return ls_fail(pipeline->failure, "%s", pipeline->message);

    /* The first step merges all the chunks' deferred launches, so no later merging needs more scratch. */
    pipeline->table.weights_last &= !job->backward;
    if (pipeline->flow.helping)
        LS_TRY(level_scratch(pipeline));
    return ls_trace_flush(&pipeline->trace);
}

ls_status ls_pipeline_infer(ls_pipeline *pipeline, const ls_plan *plan, ls_pipeline_job job) {
    if (pipeline->plan != plan) {
        size_t chunks = ls_layout_chunks(pipeline->layout);
        LS_TRY(ls_pipeline_weigh(pipeline, plan, job.samples, 1,
                                 ls_ceil_div(job.range.end - job.range.begin, chunks)));
        LS_TRY(ls_pipeline_cut(pipeline, (ls_pipeline_shape){plan, NULL, LS_ORDER_FILL_DRAIN, chunks}));
    }
    job.unit = 1;
    return ls_pipeline_run(pipeline, &job);
}
