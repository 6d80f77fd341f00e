/* One number for each text or pair, learnt by its squared error. A reranker is such a model. */
#include "tasks/task.h"

static ls_status open_regress(ls_task *task, const ls_dataset *dataset) {
    (void)dataset;
    static const char *const names[] = {"loss", "spearman", "pearson", NULL};
    task->metric_names = names;
    if (task->labels.count > 1)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model in %s regresses %zu values, and a sample has one score%s",
                       task->model->folder, task->labels.count,
                       task->recipe ? "; --new-head replaces its last layer" : "");
    return task->labels.count ? LS_OK : ls_labels_add(&task->labels, "LABEL_0");
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    (void)known_from;
    samples->targets.width = 1;
    LS_TRY(ls_task_encode_inputs(task, samples, dataset));
    for (size_t i = 0; i < dataset->count; i++) {
        if (!dataset->records[i].has_score)
            return ls_dataset_refuse(dataset, i, "the sample has no score, which the task regress needs");
        samples->targets.values[i] = (float)dataset->records[i].score;
    }
    return LS_OK;
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    LS_TRY(ls_metrics_extend(out, task->metric_names, samples->count, NULL, 0));
    ls_metrics *metrics = *out;
    ls_float_rows *predicted = &metrics->predicted, *wanted = &metrics->wanted;
    size_t count = metrics->samples, first = count - samples->count;
    LS_TRY(LS_RESERVE(predicted->values, predicted->capacity, count));
    LS_TRY(LS_RESERVE(wanted->values, wanted->capacity, count));
    memcpy(wanted->values + first, samples->targets.values, samples->count * sizeof(float));
    LS_TRY(ls_score_rows(scoring, samples, predicted->values + first, metrics));
    if (task->more_to_come)
        return LS_OK;
    return ls_correlate(predicted->values, wanted->values, count, &metrics->values[1], &metrics->values[2]);
}

const ls_task_kind ls_task_regress = {"regress",
                                      LS_HEAD_REGRESSION,
                                      open_regress,
                                      encode,
                                      ls_task_build_head,
                                      score,
                                      .describe = ls_task_describe_head};
