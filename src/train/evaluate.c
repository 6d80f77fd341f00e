/* Running a trainer's current weights forward: validation, testing and prediction. */
#include "core/clock.h"
#include "core/float_env.h"
#include "train/trainer.h"

#include <math.h>

static ls_status score(ls_metrics **out, ls_trainer *trainer, const ls_samples *samples, ls_chunk_observer observer) {
    ls_classifier *classifier = &trainer->classifier;
    return ls_classify_evaluate(out, &trainer->frame, &classifier->eval_plan, samples, &classifier->labels,
                                &trainer->layout, observer);
}

ls_status ls_sanity_check(ls_trainer *trainer, size_t samples) {
    ls_samples first = trainer->classifier.eval;
    first.count = LS_MIN(first.count, samples);
    ls_metrics *metrics = NULL;
    fenv_t callers = ls_float_env_enter();
    ls_status status = score(&metrics, trainer, &first, (ls_chunk_observer){0});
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
    LS_TRY(score(&metrics, trainer, &trainer->classifier.eval, (ls_chunk_observer){on_chunk, w}));
    ls_metrics_free(trainer->metrics);
    trainer->metrics = metrics;
    if (trainer->progress.step == 0 || trainer->progress.finished || ls_step_is_validated(trainer))
        return LS_OK;

    ls_validation_record *record = &history->validations[history->validation_count++];
    *record = (ls_validation_record){.time = ls_seconds(CLOCK_REALTIME), .step = trainer->progress.step};
    for (size_t i = 0; history->metric_names[i]; i++)
        record->values[i] = ls_metrics_value(metrics, history->metric_names[i]);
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

ls_status ls_trainer_test(ls_metrics **out, ls_trainer *trainer, const ls_dataset *dataset) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(trainer && !trainer->broken && dataset);
    const ls_classifier *classifier = &trainer->classifier;
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_classify_prepare(&samples, classifier->model->tokenizer, dataset,
                                           (size_t)trainer->course.recipe.max_length, &classifier->labels, "the training data");
    if (status == LS_OK)
        status = score(out, trainer, &samples, (ls_chunk_observer){0});
    ls_samples_release(&samples);
    return ls_trainer_leave(trainer, &callers, status);
}

/* The plan also finds a loss, which is of no interest here, so every label is 0. */
static ls_status predict(ls_trainer *trainer, ls_samples *samples, const ls_text *texts, size_t count,
                         float *probabilities) {
    const ls_classifier *classifier = &trainer->classifier;
    for (size_t i = 0; i < count; i++) {
        LS_REQUIRE(texts[i].data || !texts[i].size);
        ls_status status = ls_samples_add_text(samples, classifier->model->tokenizer, texts[i],
                                               (size_t)trainer->course.recipe.max_length);
        if (status != LS_OK)
            return ls_fail(status, "texts[%zu]: %s", i, ls_last_error());
        samples->labels[i] = 0;
    }
    for (size_t first = 0; first < count;) {
        ls_batch chunk = ls_samples_chunk(samples, first, ls_inference_limits(&trainer->layout));
        LS_TRY(ls_frame_forward(&trainer->frame, &classifier->eval_plan, &chunk, (ls_pass){0}));
        LS_TRY(ls_frame_output(&trainer->frame, 0, probabilities + first * classifier->labels.count));
        first += chunk.samples;
    }
    for (size_t i = 0; i < count * classifier->labels.count; i++)
        if (!isfinite(probabilities[i]))
            return ls_fail(LS_ERR_NUMERIC, "the model's output is not finite; its weights may be damaged");
    return LS_OK;
}

ls_status ls_trainer_predict(ls_trainer *trainer, const ls_text *texts, size_t count, float *probabilities) {
    LS_REQUIRE(trainer && !trainer->broken && ((texts && probabilities) || !count));
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = predict(trainer, &samples, texts, count, probabilities);
    ls_samples_release(&samples);
    return ls_trainer_leave(trainer, &callers, status);
}
