/* One step: the next batch's gradient, then the update. */
#include "core/clock.h"
#include "core/float_env.h"
#include "data/shares.h"
#include "device/cpu/instruments.h"
#include "train/trainer.h"

#include <inttypes.h>
#include <math.h>

ls_status ls_draw_epoch(ls_trainer *trainer, int64_t epoch) {
    if (epoch == trainer->drawn_epoch)
        return LS_OK;
    trainer->drawn_epoch = -1;
    LS_TRY(ls_ranks_agree(trainer->layout.ranks, ls_sampler_draw(&trainer->sampler, epoch)));
    trainer->drawn_epoch = epoch;
    return LS_OK;
}

static ls_status gather_batch(ls_trainer *trainer) {
    LS_TRY(ls_draw_epoch(trainer, trainer->progress.step / trainer->course.steps_per_epoch));
    size_t size = (size_t)trainer->course.recipe.batch_size;
    size_t first = (size_t)(trainer->progress.step % trainer->course.steps_per_epoch) * size;
    return ls_samples_gather(&trainer->batch, &trainer->subject.samples, trainer->sampler.order + first,
                             LS_MIN(size, trainer->sampler.epoch_size - first));
}

static void note_activations(ls_trainer *trainer) {
    if (trainer->pipeline) {
        trainer->progress.activation_bytes = trainer->pipeline->activation_bytes;
        return;
    }
    ls_range share = ls_gradients_share(&trainer->gradients);
    ls_samples up_to_end = ls_samples_up_to(&trainer->batch, share.end);
    for (size_t first = share.begin; first < share.end;) {
        ls_batch chunk = ls_samples_chunk(&up_to_end, first, trainer->gradients.limits);
        size_t bytes = ls_frame_bytes(trainer->gradients.plan, chunk.samples, ls_batch_tokens(&chunk));
        trainer->progress.activation_bytes = LS_MAX(trainer->progress.activation_bytes, bytes);
        first += chunk.samples;
    }
}

static void note_traffic(ls_trainer *trainer, ls_traffic before) {
    ls_traffic now = ls_ranks_traffic(trainer->layout.ranks);
    trainer->progress.bytes_sent += now.bytes_sent - before.bytes_sent;
    trainer->progress.seconds_waiting += now.seconds_waiting - before.seconds_waiting;
}

static double schedule_factor(const ls_trainer *trainer) {
    return ls_schedule_factor(&trainer->course.schedule, trainer->progress.step);
}

static ls_status backward(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_gradients *gradients = &trainer->gradients;
    ls_progress *progress = &trainer->progress;
    double started = ls_device_clock(trainer->frame.device);
    ls_traffic before = ls_ranks_traffic(trainer->layout.ranks);
    if (progress->step == progress->total_steps)
        return ls_fail(LS_ERR_ARGUMENT, "all %" PRId64 " steps are done", progress->total_steps);
    if (progress->finished)
        return ls_fail(LS_ERR_ARGUMENT, "the run is finished");
    trainer->has_gradient = false;
    LS_TRY(gather_batch(trainer));
    LS_TRY(LS_RESERVE(trainer->history.steps, trainer->history.step_capacity, (size_t)progress->step + 1));

    ls_random_key dropout_key = ls_random_key_for(recipe->seed, LS_RANDOM_DROPOUT, (uint64_t)progress->step);
    ls_status status = ls_gradients_compute(&trainer->gradients, &trainer->batch, dropout_key);
    if (status == LS_ERR_NUMERIC)
        return ls_fail(status, "step %" PRId64 ": %s; %s", progress->step + 1, ls_last_error(),
                       progress->step ? "try a lower learning rate" : "the model's weights may be damaged");
    LS_TRY(status);
    note_activations(trainer);
    note_traffic(trainer, before);
    progress->loss = gradients->loss;
    progress->learning_rate = (float)(recipe->learning_rate * schedule_factor(trainer));
    progress->grad_norm = gradients->overflowed ? INFINITY : gradients->norm;
    progress->loss_scale = (float)ls_power_of_two((int)gradients->scale.exponent);
    trainer->has_gradient = true;
    trainer->gradient_seconds = ls_device_clock(trainer->frame.device) - started;
    return LS_OK;
}

static ls_status update(ls_trainer *trainer) {
    ls_progress *progress = &trainer->progress;
    double started = ls_seconds(CLOCK_MONOTONIC);
    ls_traffic before = ls_ranks_traffic(trainer->layout.ranks);
    if (!trainer->has_gradient)
        return ls_fail(LS_ERR_ARGUMENT, "an update must follow ls_trainer_backward()");
    trainer->has_gradient = false;
    LS_TRY(ls_updater_step(&trainer->updater, schedule_factor(trainer)));
    if (!trainer->gradients.overflowed)
        LS_TRY(ls_weights_finish_update(&trainer->weights, trainer->frame.device));
    LS_TRY(ls_ranks_agree(trainer->layout.ranks, LS_OK)); /* so the step's time is the slowest rank's */
    ls_metrics_free(trainer->metrics);
    trainer->metrics = NULL;

    trainer->history.steps[trainer->history.step_count++] =
        (ls_step_record){ls_seconds(CLOCK_REALTIME), progress->loss, progress->learning_rate,
                         progress->grad_norm, progress->loss_scale};
    note_traffic(trainer, before);
    progress->step++;
    progress->samples += trainer->batch.count / ls_samples_texts_each(&trainer->batch);
    progress->tokens += trainer->batch.offsets[trainer->batch.count];
    progress->seconds += trainer->gradient_seconds + ls_seconds(CLOCK_MONOTONIC) - started;
    if (progress->step == 1)
        trainer->first_step_seconds = progress->seconds;
    return LS_OK;
}

ls_status ls_trainer_backward(ls_trainer *trainer) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    fenv_t callers = ls_float_env_enter();
    return ls_trainer_leave(trainer, &callers, backward(trainer));
}

ls_status ls_trainer_update(ls_trainer *trainer) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    fenv_t callers = ls_float_env_enter();
    return ls_trainer_leave(trainer, &callers, update(trainer));
}

ls_status ls_trainer_step(ls_trainer *trainer) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    fenv_t callers = ls_float_env_enter();
    ls_status status = backward(trainer);
    return ls_trainer_leave(trainer, &callers, status == LS_OK ? update(trainer) : status);
}
