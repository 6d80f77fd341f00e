/* Scoring a loaded model at its own task, on a data set or on one part of it after another. */
#include "core/float_env.h"
#include "core/options.h"
#include "tasks/context.h"

typedef struct evaluation {
    ls_context *context;
    const ls_dataset *whole; /* NULL if it comes from `read` */
    const char *name;
    ls_part_reader *read;
    void *user;

    fenv_t callers;
    ls_dataset *part, *ahead; /* the second shows whether the first is the last */
    ls_task task;
    ls_scoring scoring;
    ls_samples samples;
    ls_metrics *metrics;
} evaluation;

static ls_status open_task(evaluation *e, const ls_dataset *first) {
    LS_TRY(ls_task_open(&e->task, first));
    LS_TRY(ls_context_scoring(e->context, &e->task, &e->scoring));
    e->scoring.ranks = e->context->layout.ranks;
    return LS_OK;
}

static ls_status score(evaluation *e, const ls_dataset *dataset) {
    ls_samples_clear(&e->samples);
    e->samples.truncated = 0;
    LS_TRY(ls_task_encode(&e->task, &e->samples, dataset, "the model"));
    e->context->samples.truncated += e->samples.truncated;
    bool same;
    LS_TRY(ls_ranks_compare(e->scoring.ranks, 2 * e->samples.count + e->task.more_to_come, &same));
    if (!same)
        return ls_fail_unequal_data();
    return e->samples.count ? e->task.kind->score(&e->metrics, &e->task, &e->scoring, &e->samples) : LS_OK;
}

static ls_status score_whole(evaluation *e, const ls_dataset *dataset) {
    LS_TRY(open_task(e, dataset));
    return score(e, dataset);
}

static ls_status read_into(evaluation *e, ls_dataset *dataset) {
    fesetenv(&e->callers);
    ls_status status = e->read(e->user, dataset);
    ls_float_env_enter();
    return status;
}

static ls_status gather_and_score(evaluation *e) {
    for (size_t before = 0; e->part->count > before;) {
        before = e->part->count;
        LS_TRY(read_into(e, e->part));
    }
    return score_whole(e, e->part);
}

static ls_status score_parts(evaluation *e) {
    LS_TRY(ls_dataset_create(&e->part, e->name));
    LS_TRY(read_into(e, e->part));
    if (e->task.kind->scores_all_at_once)
        return gather_and_score(e);
    LS_TRY(open_task(e, e->part));
    do {
        LS_TRY(ls_dataset_create(&e->ahead, e->name));
        LS_TRY(read_into(e, e->ahead));
        e->task.more_to_come = e->ahead->count > 0;
        LS_TRY(score(e, e->part));
        ls_dataset_free(e->part);
        e->part = e->ahead;
        e->ahead = NULL;
    } while (e->task.more_to_come);
    return LS_OK;
}

static ls_status score_all(evaluation *e, const ls_inference_options *options) {
    e->task.model = e->context->model;
    LS_TRY(ls_options_read(&e->task.options, sizeof e->task.options, options, "ls_inference_options"));
    LS_TRY(ls_task_kind_find(&e->task.kind, ls_model_task(e->task.model)));
    return e->whole ? score_whole(e, e->whole) : score_parts(e);
}

static ls_status evaluate(ls_metrics **out, evaluation e, const ls_inference_options *options) {
    e.callers = ls_float_env_enter();
    ls_status status = ls_ranks_conclude(e.context->layout.ranks, score_all(&e, options));
    *out = e.metrics;
    ls_samples_release(&e.samples);
    ls_task_release(&e.task);
    ls_dataset_free(e.part);
    ls_dataset_free(e.ahead);
    return ls_context_leave(e.context, &e.callers, ls_metrics_keep_if(status, out));
}

ls_status ls_evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                      const ls_inference_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && dataset);
    return evaluate(out, (evaluation){context, .whole = dataset}, options);
}

ls_status ls_evaluate_parts(ls_metrics **out, ls_context *context, const char *name, ls_part_reader *read,
                            void *user, const ls_inference_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && read);
    return evaluate(out, (evaluation){context, .name = name, .read = read, .user = user}, options);
}
