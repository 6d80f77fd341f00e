/* Any number of labels for each text or pair. A label is given if its probability is above one half. */
#include "tasks/task.h"

enum {
    MAX_TARGETS = 1 << 30 /* a float for each label of each sample */
};

/* Or it would pass for a sample with no label. */
static ls_status check_unscored(const ls_dataset *dataset) {
    for (size_t i = 0; i < dataset->count; i++)
        if (dataset->records[i].has_score)
            return ls_dataset_refuse(
                dataset, i, "the sample has a score, but the task multi-label takes labels; see regress");
    return LS_OK;
}

static bool has_one_label(const ls_dataset *dataset) {
    for (size_t i = 1; i < dataset->label_count; i++)
        if (strcmp(ls_dataset_label(dataset, i), ls_dataset_label(dataset, 0)) != 0)
            return false;
    return true;
}

static ls_status open_multi_label(ls_task *task, const ls_dataset *dataset) {
    static const char *const names[] = {"loss", "accuracy", "f1", "micro_f1", NULL};
    task->metric_names = names;
    if (!task->recipe)
        return LS_OK;
    LS_TRY(check_unscored(dataset));
    if (dataset->label_count == 0)
        return ls_fail(LS_ERR_FORMAT, "no sample of %s has a label", dataset->name);
    if (task->labels.count == 0 && has_one_label(dataset))
        return ls_fail(LS_ERR_FORMAT,
                       "the only label in %s is \"%.200s\"; give the other samples one too, and use classify",
                       dataset->name, ls_dataset_label(dataset, 0));
    return ls_labels_merge(&task->labels, dataset, task->warnings);
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    size_t width = samples->targets.width = task->labels.count;
    if (width > MAX_TARGETS / dataset->count)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "%s has %zu samples and there are %zu labels, but samples times labels may be at most %d; "
            "drop rare labels, or use fewer samples",
            dataset->name, dataset->count, width, MAX_TARGETS);
    LS_TRY(check_unscored(dataset));
    LS_TRY(ls_task_encode_inputs(task, samples, dataset));
    int32_t *ids = ls_alloc(dataset->label_count, sizeof *ids);
    ls_status status = ids ? ls_labels_assign(&task->labels, dataset, known_from, ids) : ls_fail_nomem();
    memset(samples->targets.values, 0, dataset->count * width * sizeof(float));
    for (size_t i = 0; i < dataset->count && status == LS_OK; i++) {
        const ls_record *record = &dataset->records[i];
        for (size_t label = record->first_label; label < record->first_label + record->label_count; label++)
            samples->targets.values[i * width + (size_t)ids[label]] = 1;
    }
    ls_free(ids);
    return status;
}

static ls_status tally(void *user, const ls_batch *chunk, size_t first, const float *probabilities) {
    (void)first;
    ls_metrics *metrics = user;
    const float *targets = chunk->targets;
    for (size_t s = 0; s < chunk->samples; s++) {
        bool exact = true;
        for (size_t id = 0; id < metrics->class_count; id++) {
            bool given = *probabilities++ > 0.5F, wanted = *targets++ > 0;
            metrics->classes[id].figures.predicted += given;
            metrics->classes[id].figures.support += wanted;
            metrics->classes[id].correct += given && wanted;
            exact &= given == wanted;
        }
        metrics->right_samples += exact;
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
    values[1] = ls_ratio((*out)->right_samples, (*out)->samples);
    values[2] = summary.macro_f1;
    values[3] = summary.pooled.f1;
    return LS_OK;
}

const ls_task_kind ls_task_multi_label = {"multi-label",
                                          LS_HEAD_MULTI_LABEL,
                                          open_multi_label,
                                          encode,
                                          ls_task_build_head,
                                          score,
                                          .describe = ls_task_describe_head};
