/* Scoring a loaded model at its own task. */
#include "core/float_env.h"
#include "core/options.h"
#include "tasks/context.h"

static ls_status evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                          const ls_inference_options *options, ls_task *task, ls_samples *samples) {
    LS_TRY(ls_options_read(&task->options, sizeof task->options, options, "ls_inference_options"));
    LS_TRY(ls_task_kind_find(&task->kind, ls_model_task(context->model)));
    LS_TRY(ls_task_open(task, dataset));
    ls_scoring scoring;
    LS_TRY(ls_context_scoring(context, task, &scoring));
    LS_TRY(ls_task_encode(task, samples, dataset, "the model"));
    context->samples.truncated += samples->truncated;
    scoring.ranks = context->layout.ranks;
    return task->kind->score(out, task, &scoring, samples);
}

ls_status ls_evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                      const ls_inference_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && dataset);
    ls_task task = {.model = context->model};
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = evaluate(out, context, dataset, options, &task, &samples);
    status = ls_metrics_keep_if(ls_ranks_conclude(context->layout.ranks, status), out);
    ls_samples_release(&samples);
    ls_task_release(&task);
    return ls_context_leave(context, &callers, status);
}
