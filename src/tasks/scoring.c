#include "tasks/scoring.h"

#include <math.h>

enum {
    /* Enough rows to repay reading the weights, and few enough for the activations to stay in the cache. */
    CHUNK_TOKENS_PER_THREAD = 512,
    MIN_CHUNK_TOKENS = 1024,
    MAX_CHUNK_TOKENS = 16384
};

ls_chunk_limits ls_inference_limits(const ls_layout *layout) {
    size_t tokens = LS_MAX((size_t)layout->threads * CHUNK_TOKENS_PER_THREAD, (size_t)MIN_CHUNK_TOKENS);
    return (ls_chunk_limits){1, layout->micro_batch ? (size_t)layout->micro_batch : SIZE_MAX,
                             LS_MIN(tokens, (size_t)MAX_CHUNK_TOKENS)};
}

ls_status ls_fail_not_finite(const ls_plan *plan) {
    return ls_fail(LS_ERR_NUMERIC, "the model's output is not finite; %s",
                   plan->graph.precision == LS_FLOAT16
                       ? "a value may be too large for f16, so try bf16 or f32"
                       : "its weights may be damaged");
}

typedef struct walk {
    ls_row_visitor *visit;
    void *user;
    float *rows;
    size_t capacity;
    ls_total loss;
} walk;

static size_t floats_of(const ls_plan *plan, const ls_batch *chunk) {
    ls_type type = plan->graph.nodes[plan->outputs[0]].type;
    return (type.rows == LS_ROWS_TOKEN ? ls_batch_tokens(chunk) : chunk->samples) * type.width;
}

static ls_status walk_chunks(walk *w, const ls_scoring *scoring, const ls_samples *samples) {
    const ls_plan *plan = scoring->plan;
    for (size_t first = 0; first < samples->count;) {
        ls_batch chunk = ls_samples_chunk(samples, first, scoring->limits);
        size_t floats = floats_of(plan, &chunk);
        ls_total loss = {0};
        LS_TRY(LS_RESERVE(w->rows, w->capacity, floats));
        LS_TRY(ls_frame_forward(scoring->frame, plan, &chunk, (ls_pass){0}));
        LS_TRY(ls_frame_output(scoring->frame, 0, w->rows));
        if (plan->output_count > 1)
            LS_TRY(ls_frame_output(scoring->frame, 1, &loss));
        ls_total_merge(&w->loss, &loss);
        for (size_t i = 0; i < floats; i++)
            if (!isfinite(w->rows[i]) || loss.not_finite)
                return ls_fail_not_finite(plan);
        LS_TRY(w->visit(w->user, &chunk, first, w->rows));
        first += chunk.samples;
        if (scoring->after_chunk)
            LS_TRY(scoring->after_chunk(scoring->user, first / ls_samples_texts_each(samples)));
    }
    return LS_OK;
}

ls_status ls_score_chunks(const ls_scoring *scoring, const ls_samples *samples, ls_row_visitor *visit,
                          void *user, double *loss) {
    walk w = {.visit = visit, .user = user};
    ls_status status = walk_chunks(&w, scoring, samples);
    ls_free(w.rows);
    if (loss)
        *loss = ls_total_value(&w.loss) / ls_samples_target_weight(samples);
    return status;
}

typedef struct collector {
    const ls_plan *plan;
    float *next;
} collector;

static ls_status collect(void *user, const ls_batch *chunk, size_t first, const float *rows) {
    (void)first;
    collector *c = user;
    memcpy(c->next, rows, floats_of(c->plan, chunk) * sizeof *rows);
    c->next += floats_of(c->plan, chunk);
    return LS_OK;
}

ls_status ls_score_rows(const ls_scoring *scoring, const ls_samples *samples, float *rows, double *loss) {
    return ls_score_chunks(scoring, samples, collect, &(collector){scoring->plan, rows}, loss);
}
