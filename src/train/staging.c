/* Choosing a pipeline's chunks, order and recomputation, so that a step is quick and fits its memory. */
#include "graph/ops/language.h"
#include "runtime/layout.h"
#include "train/trainer.h"

enum {
    RESERVED_LENGTHS = 4 /* times the mean; a longer batch is too rare to set memory aside for */
};

/* A rank's part of the largest batch. Each of a sample's texts counts as one here. */
typedef struct share {
    size_t unit, groups, samples;
    size_t mean, longest; /* in tokens */
} share;

static ls_row_counts extent_of(const ls_trainer *trainer, share own, size_t groups, size_t length) {
    size_t samples = LS_MIN(own.samples, groups * own.unit + trainer->batch.join_lone_sample);
    size_t each = ls_graph_sample_tokens(&trainer->plan.graph);
    return (ls_row_counts){
        {[LS_ROWS_SAMPLE] = samples,
         [LS_ROWS_TOKEN] = samples * (each ? each : length),
         [LS_ROWS_SOURCE] = trainer->subject.samples.sources.count ? samples * length : 0}};
}

static ls_row_counts chunk_extent(const ls_trainer *trainer, share own, size_t length) {
    return extent_of(trainer, own, ls_pipeline_largest_chunk(trainer->pipeline, own.groups), length);
}

static size_t activation_bytes(const ls_trainer *trainer, share own, size_t length) {
    const ls_pipeline *pipeline = trainer->pipeline;
    return ls_pipeline_bytes(pipeline, chunk_extent(trainer, own, length),
                             extent_of(trainer, own, own.groups, length));
}

/* A bound on the process's peak. Validation's activations are the home's, so they are not reused. */
static size_t peak_bytes(const ls_trainer *trainer, share own, size_t beside_step) {
    const ls_pipeline *pipeline = trainer->pipeline;
    size_t tokens = chunk_extent(trainer, own, own.longest).rows[LS_ROWS_TOKEN];
    size_t summed = pipeline->table.order == LS_ORDER_DEFERRED
                        ? extent_of(trainer, own, own.groups, own.longest).rows[LS_ROWS_TOKEN]
                        : tokens;
    size_t bytes = beside_step + activation_bytes(trainer, own, own.longest) +
                   ls_language_scratch_bytes(&pipeline->plan->graph, tokens, own.unit * own.longest);
    for (size_t stage = 0; stage < pipeline->table.stages; stage++) {
        const ls_plan *packs_for =
            pipeline->flow.helping ? pipeline->plan : &pipeline->flow.usual.plans[stage].chunk;
        bytes += ls_pipeline_stage_own_sums(&pipeline->stages[stage], &pipeline->flow) +
                 ls_packing_bytes(packs_for, summed);
    }
    return bytes;
}

static ls_status count_chunks(const ls_trainer *trainer, share own, size_t *chunks) {
    const ls_layout *layout = &trainer->layout;
    const char *whose = layout->ranks ? "a rank's share of a batch" : "a batch";
    int32_t group_size = trainer->course.recipe.group_size;
    if ((size_t)layout->chunks > own.groups)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "%d chunks are too many, since each needs a group of %d and %s has %zu; use at most %zu, "
            "or a larger batch",
            layout->chunks, group_size, whose, own.groups, own.groups);
    if (!layout->chunks && own.groups == 1)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "%s is one group, so the stages would only take turns; use one stage, or a batch of at "
            "least %zu",
            whose, 2 * (size_t)group_size * ls_ranks_count(layout->ranks));
    ls_chunk_limits limits = trainer->gradients.limits;
    size_t wanted = ls_layout_chunks(layout);
    if (layout->micro_batch)
        wanted = ls_ceil_div(own.groups, LS_MAX(limits.samples / own.unit, (size_t)1));
    else if (!layout->chunks && limits.tokens < own.samples * own.mean)
        wanted *= ls_ceil_div(own.samples * own.mean, LS_MAX(limits.tokens, (size_t)1));
    *chunks = LS_MIN(wanted, own.groups);
    return LS_OK;
}

/* Moves to the next shape that needs less memory, among what the caller left open. Returns false at the end.
 */
static bool economise(const ls_layout *given, share own, ls_pipeline_shape *shape) {
    if (!given->pipeline && shape->order == LS_ORDER_DEFERRED)
        shape->order = LS_ORDER_1F1B;
    else if (!given->chunks && !given->micro_batch && shape->chunks < own.groups)
        shape->chunks = LS_MIN(2 * shape->chunks, own.groups);
    else
        return false;
    return true;
}

static const char *way_to_save(share own, ls_pipeline_shape shape) {
    return shape.order != LS_ORDER_1F1B || shape.chunks < own.groups
               ? "leave the order, the chunks and the micro-batch to be chosen, or use no pipeline"
               : "use fewer stages, lower the group size or freeze layers";
}

/* Deferring keeps a whole batch's activations, so unless it is asked for it is dropped where those are large.
 */
static ls_status cut_to_fit(ls_trainer *trainer, const ls_layout *given, share own, size_t beside_step,
                            ls_pipeline_shape shape) {
    size_t budget = ls_activation_budget(trainer);
    for (;;) {
        LS_TRY(ls_pipeline_cut(trainer->pipeline, shape));
        size_t bytes = peak_bytes(trainer, own, beside_step);
        bool lavish = !given->pipeline && shape.order == LS_ORDER_DEFERRED &&
                      activation_bytes(trainer, own, own.mean) > budget;
        if (!lavish && (!given->max_memory || bytes <= given->max_memory))
            return LS_OK;
        if (economise(given, own, &shape))
            continue;
        if (trainer->layout.recompute)
            return ls_fail(
                LS_ERR_ARGUMENT,
                "the memory limit is %zu MiB, but this pipeline needs %zu MiB even with recomputation; "
                "to need less, %s",
                (size_t)(given->max_memory >> 20), ls_ceil_div(bytes, 1 << 20), way_to_save(own, shape));
        trainer->layout.recompute = true;
        LS_TRY(ls_compile_step(trainer, &trainer->frugal_plan, true));
        shape.plan = trainer->gradients.plan = &trainer->frugal_plan;
    }
}

static share share_of(const ls_trainer *trainer, size_t batch, size_t longest) {
    const ls_samples *samples = &trainer->subject.samples;
    size_t unit = trainer->gradients.limits.unit;
    size_t groups = ls_ceil_div(batch, unit) -
                    (trainer->batch.join_lone_sample && unit > 1 && batch > 1 && batch % unit == 1);
    groups = ls_ceil_div(groups, ls_ranks_count(trainer->layout.ranks));
    size_t tokens = LS_MAX(samples->offsets[samples->count], samples->sources.count);
    return (share){unit, groups, LS_MIN(batch, groups * unit + 1), ls_ceil_div(tokens, samples->count),
                   longest};
}

ls_status ls_stage_steps(ls_trainer *trainer, size_t batch, size_t longest, size_t beside_step) {
    ls_pipeline *pipeline = trainer->pipeline;
    const ls_layout given = trainer->layout;
    share own = share_of(trainer, batch, longest);
    ls_pipeline_shape shape = {&trainer->plan, .order = given.pipeline    ? pipeline->table.order
                                                        : given.recompute ? LS_ORDER_1F1B
                                                                          : LS_ORDER_DEFERRED};
    LS_TRY(count_chunks(trainer, own, &shape.chunks));
    if (given.recompute_except_last) {
        LS_TRY(ls_compile_step(trainer, &trainer->last_plan, false));
        shape.last_plan = &trainer->last_plan;
    }
    LS_TRY(ls_pipeline_weigh(pipeline, shape.plan, &trainer->subject.samples, own.unit,
                             ls_ceil_div(own.groups, shape.chunks) * own.unit));
    LS_TRY(cut_to_fit(trainer, &given, own, beside_step, shape));
    trainer->layout.chunks = (int32_t)pipeline->most_chunks;
    trainer->gradients.pipeline = pipeline;
    trainer->progress.stages_busy = pipeline->shares;
    size_t length = LS_MIN(longest, RESERVED_LENGTHS * own.mean);
    return ls_pipeline_reserve(pipeline, chunk_extent(trainer, own, length),
                               extent_of(trainer, own, own.groups, length));
}
