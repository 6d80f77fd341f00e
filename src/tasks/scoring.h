/* Running samples forward chunk by chunk, and the metrics that come of it. */
#ifndef LS_TASKS_SCORING_H
#define LS_TASKS_SCORING_H

#include "core/ranks.h"
#include "data/samples.h"
#include "parallel/pipeline.h"
#include "tasks/labels.h"

#include <lockstep/layout.h>
#include <lockstep/metrics.h>

enum {
    LS_MAX_METRICS = 6
};

/* How a forward-only job is cut. */
ls_chunk_limits ls_inference_limits(const ls_layout *layout);

typedef struct ls_scoring {
    ls_frame *frame;
    const ls_plan *plan; /* its outputs are rows and, optionally, the total of their losses */
    ls_chunk_limits limits;
    /* Optional: told after each chunk how many samples are done. A failure ends the scoring. */
    ls_status (*after_chunk)(void *user, size_t done);
    void *user;
    /* Optional. Each runs its share of the chunks, and all visit every row, so all get the same metrics. The
     * public call must end with ls_ranks_conclude(). */
    ls_ranks *ranks;
    ls_pipeline
        *pipeline; /* optional: it cuts each chunk further, and runs the pieces instead of the frame */
} ls_scoring;

/* Runs the chunk that starts with sample `first`. Its first output goes to `rows`, and any second to *loss,
 * which is NULL or zeroed. */
LS_NODISCARD ls_status ls_score_chunk(const ls_scoring *scoring, const ls_samples *samples, size_t first,
                                      const ls_batch *chunk, float *rows, ls_total *loss);

/* `rows` are the chunk's, all finite, and `first` is its place among the samples. */
typedef ls_status ls_row_visitor(void *user, const ls_batch *chunk, size_t first, const float *rows);

/* The losses go into `metrics`, which may be NULL, and its first value becomes their mean over the targets.
 */
LS_NODISCARD ls_status ls_score_chunks(const ls_scoring *scoring, const ls_samples *samples,
                                       ls_row_visitor *visit, void *user, ls_metrics *metrics);

/* Puts every row in `rows`, end to end. */
LS_NODISCARD ls_status ls_score_rows(const ls_scoring *scoring, const ls_samples *samples, float *rows,
                                     ls_metrics *metrics);

/* The failure for a forward pass that gave a NaN or an infinity. */
ls_status ls_fail_not_finite(const ls_plan *plan);

/* The failure for ranks that have different samples to score. */
ls_status ls_fail_unequal_data(void);

/* The first of equals. */
static inline int32_t ls_likeliest(const float *probabilities, size_t count) {
    size_t best = 0;
    for (size_t id = 1; id < count; id++)
        if (probabilities[id] > probabilities[best])
            best = id;
    return (int32_t)best;
}

static inline double ls_ratio(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

typedef struct ls_class_tally {
    ls_class_metrics figures;
    uint64_t correct;
} ls_class_tally;

struct ls_metrics {
    uint64_t samples;
    const char *const *names;
    double values[LS_MAX_METRICS]; /* in the order of the names */

    /* What the values come from, over all the parts of the data so far. Items are words, tokens or rows. */
    ls_total loss;
    double loss_weight;
    uint64_t items, right_items, right_samples;
    ls_float_rows predicted, wanted; /* for correlations, which need them all */
    size_t class_count;
    ls_class_tally classes[];
};

/* Counts so many more samples. If *metrics is NULL it makes them first, and copies the classes' names, of
 * which there may be none. */
LS_NODISCARD ls_status ls_metrics_extend(ls_metrics **metrics, const char *const *names, size_t samples,
                                         char *const *classes, size_t class_count);

/* Returns `status`, having freed and cleared *metrics if it is a failure. */
ls_status ls_metrics_keep_if(ls_status status, ls_metrics **metrics);

typedef struct ls_class_summary {
    ls_class_metrics pooled; /* the micro averages */
    double macro_f1;         /* over the classes that occur or are predicted */
} ls_class_summary;

/* Fills in each class's precision, recall and F1 from its counts. */
ls_class_summary ls_metrics_summarise_classes(ls_metrics *metrics);

/* Both are NaN if either list is constant. Spearman's gives ties their mean rank. */
LS_NODISCARD ls_status ls_correlate(const float *a, const float *b, size_t count, double *spearman,
                                    double *pearson);

#endif
