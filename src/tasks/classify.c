/* One label for each text or pair. */
#include "tasks/task.h"

static ls_status check_labelled(const ls_dataset *dataset) {
    for (size_t i = 0; i < dataset->count; i++)
        if (dataset->records[i].label_count != 1)
            return ls_dataset_refuse(
                dataset, i,
                "the sample has %zu labels, but the task classify takes one; see multi-label and regress",
                dataset->records[i].label_count);
    return LS_OK;
}

static ls_status open_classify(ls_task *task, const ls_dataset *dataset) {
    static const char *const names[] = {"loss", "accuracy", "f1", NULL};
    task->metric_names = names;
    LS_TRY(check_labelled(dataset));
    return task->recipe ? ls_labels_merge(&task->labels, dataset, task->warnings) : LS_OK;
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    LS_TRY(check_labelled(dataset));
    LS_TRY(ls_task_encode_inputs(task, samples, dataset));
    return ls_labels_assign(&task->labels, dataset, known_from, samples->labels);
}

static ls_status tally(void *user, const ls_batch *chunk, size_t first, const float *probabilities) {
    (void)first;
    ls_metrics *metrics = user;
    for (size_t s = 0; s < chunk->samples; s++, probabilities += metrics->class_count) {
        int32_t best = ls_likeliest(probabilities, metrics->class_count), truth = chunk->labels[s];
        metrics->classes[truth].figures.support++;
        metrics->classes[best].figures.predicted++;
        metrics->classes[truth].correct += best == truth;
    }
    return LS_OK;
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    LS_TRY(
        ls_metrics_extend(out, task->metric_names, samples->count, task->labels.names, task->labels.count));
    double *values = (*out)->values;
    LS_TRY(ls_score_chunks(scoring, samples, tally, *out, *out));
    ls_class_summary summary = ls_metrics_summarise_classes(*out);
    values[1] = summary.pooled.recall;
    values[2] = summary.macro_f1;
    return LS_OK;
}

const ls_task_kind ls_task_classify = {"classify",
                                       LS_HEAD_SINGLE_LABEL,
                                       open_classify,
                                       encode,
                                       ls_task_build_head,
                                       score,
                                       .describe = ls_task_describe_head,
                                       .takes = LS_TAKES_CLASS_WEIGHTS | LS_TAKES_SMOOTHING};
