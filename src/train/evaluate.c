/* Running a trainer's current weights forward: validation, testing and prediction. */
#include "core/clock.h"
#include "core/float_env.h"
#include "train/trainer.h"

static ls_scoring scoring_of(ls_trainer *trainer) {
    return (ls_scoring){&trainer->frame, &trainer->tuning.eval_plan,
                        .limits = ls_inference_limits(&trainer->layout), .ranks = trainer->layout.ranks};
}

static ls_status score(ls_metrics **out, const ls_trainer *trainer, const ls_samples *samples,
                       ls_scoring scoring) {
    *out = NULL;
    ls_status status = trainer->tuning.task.kind->score(out, &trainer->tuning.task, &scoring, samples);
    return ls_metrics_keep_if(ls_ranks_agree(scoring.ranks, status), out);
}

ls_status ls_sanity_check(ls_trainer *trainer, size_t samples) {
    ls_samples first = trainer->tuning.eval;
    first.count = LS_MIN(first.count, samples * ls_samples_texts_each(&first));
    ls_metrics *metrics = NULL;
    fenv_t callers = ls_float_env_enter();
    ls_status status = score(&metrics, trainer, &first, scoring_of(trainer));
    ls_metrics_free(metrics);
    return ls_trainer_leave(trainer, &callers, status);
}

typedef struct watch {
    ls_trainer *trainer;
    ls_status (*after_chunk)(ls_trainer *trainer);
    const fenv_t *callers;
} watch;

static ls_status on_chunk(void *user, size_t done) {
    const watch *w = user;
    w->trainer->progress.validated = done;
    if (!w->after_chunk)
        return LS_OK;
    fesetenv(w->callers);
    ls_status status = w->after_chunk(w->trainer);
    ls_float_env_enter();
    return status;
}

static ls_status validate(ls_trainer *trainer, watch *w) {
    ls_history *history = &trainer->history;
    LS_TRY(LS_RESERVE(history->validations, history->validation_capacity, history->validation_count + 1));
    ls_metrics *metrics;
    ls_scoring scoring = scoring_of(trainer);
    scoring.after_chunk = on_chunk;
    scoring.user = w;
    LS_TRY(score(&metrics, trainer, &trainer->tuning.eval, scoring));
    ls_metrics_free(trainer->metrics);
    trainer->metrics = metrics;
    if (trainer->progress.step == 0 || trainer->progress.finished || ls_step_is_validated(trainer))
        return LS_OK;

    ls_validation_record *record = &history->validations[history->validation_count++];
    *record = (ls_validation_record){.time = ls_seconds(CLOCK_REALTIME), .step = trainer->progress.step};
    memcpy(record->values, metrics->values, sizeof record->values);
    ls_monitor_review(trainer);
    return trainer->progress.best_step == record->step ? ls_monitor_keep_weights(trainer) : LS_OK;
}

ls_status ls_validate(ls_trainer *trainer, ls_status (*after_chunk)(ls_trainer *trainer)) {
    if (trainer->progress.eval_size == 0)
        return ls_fail(LS_ERR_ARGUMENT, "the trainer was given no evaluation data");
    fenv_t callers = ls_float_env_enter();
    ls_status status = validate(trainer, &(watch){trainer, after_chunk, &callers});
    trainer->progress.validated = 0;
    return ls_trainer_leave(trainer, &callers, status);
}

ls_status ls_trainer_validate(ls_trainer *trainer) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    return ls_validate(trainer, NULL);
}

ls_status ls_trainer_evaluate(ls_metrics **out, ls_trainer *trainer, const ls_dataset *dataset) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(trainer && !trainer->broken && dataset);
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_task_encode(&trainer->tuning.task, &samples, dataset, "the training data");
    if (status == LS_OK)
        status = score(out, trainer, &samples, scoring_of(trainer));
    ls_samples_release(&samples);
    return ls_trainer_leave(trainer, &callers, status);
}

/* The plan also finds a loss, which is of no interest here, so every label and target is 0. */
static ls_status predict(ls_trainer *trainer, ls_samples *samples, const ls_text *texts,
                         const ls_text *seconds, size_t count, float *outputs) {
    const ls_task *task = &trainer->tuning.task;
    if (!task->labels.count || task->kind->head == LS_HEAD_TOKEN || task->kind->reads != LS_SAMPLES_OF_TEXTS)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "a trainer cannot predict for the task %s; save the model and load that",
                       task->kind->name);
    size_t width = samples->targets.width = trainer->subject.samples.targets.width;
    for (size_t i = 0; i < count; i++) {
        LS_REQUIRE((texts[i].data || !texts[i].size) && (!seconds || seconds[i].data || !seconds[i].size));
        ls_status status =
            ls_add_input(samples, task->model, texts[i], seconds ? &seconds[i] : NULL, task->max_length);
        if (status != LS_OK)
            return ls_fail(status, "texts[%zu]: %s", i, ls_last_error());
        if (width)
            memset(samples->targets.values + i * width, 0, width * sizeof(float));
        else
            samples->labels[i] = 0;
    }
    ls_scoring scoring = scoring_of(trainer);
    scoring.ranks = NULL; /* each has all the weights */
    return ls_score_rows(&scoring, samples, outputs, NULL);
}

ls_status ls_trainer_predict(ls_trainer *trainer, const ls_text *texts, const ls_text *seconds, size_t count,
                             float *outputs) {
    LS_REQUIRE(trainer && !trainer->broken && ((texts && outputs) || !count));
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = predict(trainer, &samples, texts, seconds, count, outputs);
    ls_samples_release(&samples);
    trainer->frame.device->rest(trainer->frame.device);
    return ls_float_env_leave(&callers, status);
}
