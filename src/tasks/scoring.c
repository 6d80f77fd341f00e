#include "tasks/scoring.h"

#include "core/hash.h"
#include "runtime/layout.h"

#include <math.h>

enum {
    /* Enough rows to repay reading the weights, and few enough for the activations to stay in the cache. */
    CHUNK_TOKENS_PER_THREAD = 512,
    MIN_CHUNK_TOKENS = 1024,
    MAX_CHUNK_TOKENS = 16384
};

ls_chunk_limits ls_inference_limits(const ls_layout *layout) {
    size_t tokens = LS_MAX((size_t)layout->threads * CHUNK_TOKENS_PER_THREAD, (size_t)MIN_CHUNK_TOKENS);
    if (ls_layout_on_gpu(layout))
        tokens = MAX_CHUNK_TOKENS;
    return (ls_chunk_limits){1, layout->micro_batch ? (size_t)layout->micro_batch : SIZE_MAX,
                             LS_MIN(tokens, (size_t)MAX_CHUNK_TOKENS)};
}

ls_status ls_fail_not_finite(const ls_plan *plan) {
    return ls_fail(LS_ERR_NUMERIC, "the model's output is not finite; %s",
                   plan->graph.precision == LS_FLOAT16
                       ? "a value may be too large for f16, so try bf16 or f32"
                       : "its weights may be damaged");
}

ls_status ls_fail_unequal_data(void) {
    return ls_fail(LS_ERR_ARGUMENT, "the ranks were given different data to evaluate; each needs all of it");
}

typedef struct walk {
    ls_row_visitor *visit;
    void *user;
    ls_chunk_limits limits;
    float *rows;
    size_t capacity;
    ls_total loss;
} walk;

static size_t floats_of(const ls_plan *plan, const ls_batch *chunk) {
    ls_type type = plan->graph.nodes[plan->outputs[0]].type;
    return (type.rows == LS_ROWS_TOKEN ? ls_batch_tokens(chunk) : chunk->samples) * type.width;
}

ls_status ls_score_chunk(const ls_scoring *scoring, const ls_samples *samples, size_t first,
                         const ls_batch *chunk, float *rows, ls_total *loss) {
    if (scoring->pipeline)
        return ls_pipeline_infer(scoring->pipeline, scoring->plan,
                                 (ls_pipeline_job){samples,
                                                   {first, first + chunk->samples},
                                                   .pooling_start = chunk->pooling_start,
                                                   .rows = rows,
                                                   .total = loss});
    LS_TRY(ls_frame_forward(scoring->frame, scoring->plan, chunk, (ls_pass){0}));
    LS_TRY(ls_frame_output(scoring->frame, 0, rows));
    return loss && scoring->plan->output_count > 1 ? ls_frame_output(scoring->frame, 1, loss) : LS_OK;
}

static ls_status run_chunk(walk *w, const ls_scoring *scoring, const ls_samples *samples, size_t first,
                           const ls_batch *chunk) {
    const ls_plan *plan = scoring->plan;
    size_t floats = floats_of(plan, chunk);
    ls_total loss = {0};
    LS_TRY(LS_RESERVE(w->rows, w->capacity, floats));
    LS_TRY(ls_score_chunk(scoring, samples, first, chunk, w->rows, &loss));
    ls_total_merge(&w->loss, &loss);
    for (size_t i = 0; i < floats; i++)
        if (!isfinite(w->rows[i]) || loss.not_finite)
            return ls_fail_not_finite(plan);
    return LS_OK;
}

/* Each rank runs one of the chunks from `first` on, if there are enough. *rows becomes all of theirs, end to
 * end. */
static ls_status run_round(walk *w, const ls_scoring *scoring, const ls_samples *samples, size_t first,
                           const float **rows) {
    for (size_t rank = 0; rank < ls_ranks_index(scoring->ranks) && first < samples->count; rank++)
        first += ls_samples_chunk(samples, first, w->limits).samples;
    size_t floats = 0;
    if (first < samples->count) {
        ls_batch chunk = ls_samples_chunk(samples, first, w->limits);
        LS_TRY(run_chunk(w, scoring, samples, first, &chunk));
        floats = floats_of(scoring->plan, &chunk);
    }
    if (scoring->ranks)
        LS_TRY(ls_ranks_collect(scoring->ranks, LS_OK, w->rows, floats * sizeof *w->rows));
    *rows = scoring->ranks ? (const void *)scoring->ranks->gathered : w->rows;
    return LS_OK;
}

static uint64_t fingerprint(const ls_samples *samples) {
    if (samples->count == 0)
        return 0;
    size_t tokens = samples->tokens.ids ? samples->offsets[samples->count] : 0;
    uint64_t hash = XXH3_64bits(samples->offsets, (samples->count + 1) * sizeof *samples->offsets);
    hash = XXH3_64bits_withSeed(samples->tokens.ids, tokens * sizeof *samples->tokens.ids, hash);
    return XXH3_64bits_withSeed(samples->labels,
                                samples->labels ? samples->count * sizeof *samples->labels : 0, hash);
}

/* The ranks must cut the same chunks, whatever their own layouts. The chunks are kept small enough to go
 * round. */
static ls_status agree_on_limits(ls_ranks *ranks, const ls_samples *samples, ls_chunk_limits *limits) {
    bool same;
    LS_TRY(ls_ranks_compare(ranks, fingerprint(samples), &same));
    if (!same)
        return ls_fail_unequal_data();
    size_t even = ls_ceil_div(samples->count, ls_ranks_count(ranks));
    ls_ballot least = {
        {-(int64_t)LS_MIN(limits->samples, even), -(int64_t)LS_MIN(limits->tokens, (size_t)INT32_MAX)}};
    LS_TRY(ls_ranks_vote(ranks, LS_OK, &least));
    limits->samples = (size_t)-least.words[0];
    limits->tokens = (size_t)-least.words[1];
    return LS_OK;
}

static ls_status walk_chunks(walk *w, const ls_scoring *scoring, const ls_samples *samples) {
    if (scoring->ranks)
        LS_TRY(agree_on_limits(scoring->ranks, samples, &w->limits));
    for (size_t first = 0; first < samples->count;) {
        const float *rows;
        LS_TRY(run_round(w, scoring, samples, first, &rows));
        for (size_t rank = 0; rank < ls_ranks_count(scoring->ranks) && first < samples->count; rank++) {
            ls_batch chunk = ls_samples_chunk(samples, first, w->limits);
            LS_TRY(w->visit(w->user, &chunk, first, rows));
            rows += floats_of(scoring->plan, &chunk);
            first += chunk.samples;
        }
        if (scoring->after_chunk)
            LS_TRY(scoring->after_chunk(scoring->user, first / ls_samples_texts_each(samples)));
    }
    LS_TRY(ls_ranks_agree(scoring->ranks, LS_OK));
    ls_ranks_combine(scoring->ranks, (int64_t *)&w->loss, sizeof w->loss / sizeof(int64_t), LS_COMBINE_SUM);
    return LS_OK;
}

ls_status ls_score_chunks(const ls_scoring *scoring, const ls_samples *samples, ls_row_visitor *visit,
                          void *user, ls_metrics *metrics) {
    walk w = {.visit = visit, .user = user, .limits = scoring->limits};
    ls_status status = walk_chunks(&w, scoring, samples);
    ls_free(w.rows);
    if (metrics) {
        ls_total_merge(&metrics->loss, &w.loss);
        metrics->loss_weight += ls_samples_target_total(samples);
        metrics->values[0] =
            metrics->loss_weight > 0 ? ls_total_value(&metrics->loss) / metrics->loss_weight : 0;
    }
    return status;
}

typedef struct collector {
    const ls_plan *plan;
    float *next;
} collector;

static ls_status collect(void *user, const ls_batch *chunk, size_t first, const float *rows) {
    (void)first;
    collector *c = user;
    if (rows) /* a chunk of no floats has none */
        memcpy(c->next, rows, floats_of(c->plan, chunk) * sizeof *rows);
    c->next += floats_of(c->plan, chunk);
    return LS_OK;
}

ls_status ls_score_rows(const ls_scoring *scoring, const ls_samples *samples, float *rows,
                        ls_metrics *metrics) {
    return ls_score_chunks(scoring, samples, collect, &(collector){scoring->plan, rows}, metrics);
}
