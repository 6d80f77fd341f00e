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
    LS_TRY(ls_metrics_create(out, task->metric_names, samples->count, NULL, 0));
    double *values = (*out)->values;
    float *predicted = ls_alloc(samples->count, sizeof *predicted);
    ls_status status = predicted ? ls_score_rows(scoring, samples, predicted, &values[0]) : ls_fail_nomem();
    if (status == LS_OK)
        status = ls_correlate(predicted, samples->targets.values, samples->count, &values[1], &values[2]);
    ls_free(predicted);
    return ls_metrics_keep_if(status, out);
}

const ls_task_kind ls_task_regress = {"regress",
                                      LS_HEAD_REGRESSION,
                                      open_regress,
                                      encode,
                                      ls_task_build_head,
                                      score,
                                      .describe = ls_task_describe_head};
