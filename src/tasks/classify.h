/* Running and scoring a classifier, for contexts and trainers alike. */
#ifndef LS_TASKS_CLASSIFY_H
#define LS_TASKS_CLASSIFY_H

#include "data/samples.h"
#include "tasks/labels.h"

#include <lockstep/layout.h>
#include <lockstep/metrics.h>

/* How a forward-only job is cut. */
ls_chunk_limits ls_inference_limits(const ls_layout *layout);

/* Tokenizes a data set and sets its samples' label ids. `known_from` is as for ls_labels_assign(). */
LS_NODISCARD ls_status ls_classify_prepare(ls_samples *samples, const ls_tokenizer *tokenizer,
                                           const ls_dataset *dataset, size_t max_length,
                                           const ls_labels *labels, const char *known_from);

/* Compiles the plan that ls_classify_evaluate() takes. */
LS_NODISCARD ls_status ls_classify_compile(ls_plan *plan, const ls_graph *graph, const ls_head *head,
                                           const ls_layout *layout);

/* Told after each chunk how many samples are done. A failure ends the evaluation. All zeros is none. */
typedef struct ls_chunk_observer {
    ls_status (*call)(void *user, size_t done);
    void *user;
} ls_chunk_observer;

/* What a history keeps of the metrics: "loss" first, then NULL. Checkpoints store them in this order. */
extern const char *const ls_classify_metric_names[];

LS_NODISCARD ls_status ls_classify_evaluate(ls_metrics **out, ls_frame *frame, const ls_plan *plan,
                                            const ls_samples *samples, const ls_labels *labels, const ls_layout *layout, ls_chunk_observer observer);

#endif
