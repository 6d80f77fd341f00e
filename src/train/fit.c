/* The loop. What it has still to do for a step follows from the trainer's state, so it can pause anywhere. */
#include "core/clock.h"
#include "core/options.h"
#include "train/trainer.h"

static const double LOG_SECONDS = 1, CHART_SECONDS = 15;

static const ls_fit_options defaults = {.checkpoint_seconds = 600, .sanity_batches = 2};

typedef struct session {
    ls_trainer *trainer;
    ls_fit_options options;
    int64_t first_step;
    double started, checkpointed, logged, charted; /* when, in seconds */
} session;

void ls_fit_options_init(ls_fit_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

static bool has_ended(const ls_progress *progress) {
    return progress->stopped || progress->step == progress->total_steps;
}

static ls_status check_cancelled(const ls_trainer *trainer) {
    return ls_ranks_agree(trainer->layout.ranks, ls_frame_check_cancelled(&trainer->frame));
}

static ls_status sanity_check(const session *s) {
    ls_trainer *trainer = s->trainer;
    if (trainer->progress.step > 0 || trainer->progress.eval_size == 0 || s->options.sanity_batches == 0)
        return LS_OK;
    LS_TRY(ls_announce(trainer, LS_EVENT_SANITY_CHECK_START));
    LS_TRY(ls_sanity_check(trainer,
                           (size_t)s->options.sanity_batches * (size_t)trainer->course.recipe.batch_size));
    return ls_announce(trainer, LS_EVENT_SANITY_CHECK_END);
}

static ls_status run_batch(ls_trainer *trainer) {
    LS_TRY(check_cancelled(trainer));
    if (!trainer->open_epoch) {
        trainer->open_epoch = trainer->progress.step / trainer->progress.steps_per_epoch + 1;
        LS_TRY(ls_announce(trainer, LS_EVENT_EPOCH_START));
    }
    LS_TRY(ls_announce(trainer, LS_EVENT_BATCH_START));
    LS_TRY(ls_trainer_backward(trainer));
    LS_TRY(ls_announce(trainer, LS_EVENT_BEFORE_UPDATE));
    LS_TRY(ls_trainer_update(trainer));
    return ls_announce(trainer, LS_EVENT_BATCH_END);
}

static ls_status after_validation_chunk(ls_trainer *trainer) {
    return ls_announce(trainer, LS_EVENT_VALIDATION_BATCH_END);
}

/* The validation and the end of an epoch, if the latest step calls for them and has not had them. */
static ls_status close_step(ls_trainer *trainer) {
    const ls_progress *progress = &trainer->progress;
    bool due = has_ended(progress) || progress->step % trainer->course.recipe.eval_every == 0;
    if (due && progress->eval_size && progress->step > 0 && !ls_step_is_validated(trainer)) {
        LS_TRY(check_cancelled(trainer));
        LS_TRY(ls_announce(trainer, LS_EVENT_VALIDATION_START));
        LS_TRY(ls_validate(trainer, after_validation_chunk));
        LS_TRY(ls_announce(trainer, LS_EVENT_VALIDATION_END));
    }
    if (!trainer->open_epoch ||
        (!has_ended(progress) && progress->step < trainer->open_epoch * progress->steps_per_epoch))
        return LS_OK;
    trainer->open_epoch = 0;
    return ls_announce(trainer, LS_EVENT_EPOCH_END);
}

/* One from earlier in the same step will do, since resuming makes up what that step still owed. */
static ls_status checkpoint(ls_trainer *trainer) {
    trainer->wants_checkpoint = false;
    if (!trainer->folder.path || trainer->progress.checkpoint_step == trainer->progress.step)
        return LS_OK;
    LS_TRY(ls_trainer_checkpoint(trainer));
    return ls_announce(trainer, LS_EVENT_CHECKPOINT);
}

static ls_status keep_logs(session *s, double now) {
    if (now - s->logged < LOG_SECONDS)
        return LS_OK;
    bool chart = now - s->charted >= CHART_SECONDS;
    s->logged = now;
    s->charted = chart ? now : s->charted;
    return ls_run_folder_log(s->trainer, chart);
}

/* What the clock calls for between two steps. The ranks' clocks differ, so any one of them decides. */
static ls_status keep_time(session *s, bool *out_of_time) {
    ls_trainer *trainer = s->trainer;
    const ls_fit_options *o = &s->options;
    double now = ls_seconds(CLOCK_MONOTONIC);
    enum {
        PAUSE,
        CHECKPOINT
    };
    ls_ballot due = {
        {[PAUSE] = o->max_seconds > 0 && now - s->started >= o->max_seconds,
         [CHECKPOINT] = trainer->wants_checkpoint ||
                        (o->checkpoint_every && trainer->progress.step % o->checkpoint_every == 0) ||
                        (o->checkpoint_seconds > 0 && now - s->checkpointed >= o->checkpoint_seconds)}};
    LS_TRY(ls_ranks_vote(trainer->layout.ranks, keep_logs(s, now), &due));
    *out_of_time = due.words[PAUSE];
    if (*out_of_time || !due.words[CHECKPOINT])
        return LS_OK;
    LS_TRY(checkpoint(trainer));
    s->checkpointed = ls_seconds(CLOCK_MONOTONIC);
    return LS_OK;
}

/* Returns when the run has ended or should pause. A limit on time still allows one step. */
static ls_status run_steps(session *s) {
    ls_trainer *trainer = s->trainer;
    const ls_progress *progress = &trainer->progress;
    const ls_fit_options *o = &s->options;
    for (;;) {
        LS_TRY(close_step(trainer));
        if (has_ended(progress) || (o->stop_after && progress->step >= o->stop_after))
            return LS_OK;
        bool out_of_time = false;
        if (progress->step > s->first_step && (trainer->folder.path || o->max_seconds > 0))
            LS_TRY(keep_time(s, &out_of_time));
        if (out_of_time)
            return LS_OK;
        if (!has_ended(progress)) /* by a callback that heard of a checkpoint */
            LS_TRY(run_batch(trainer));
    }
}

static ls_status train(session *s) {
    ls_trainer *trainer = s->trainer;
    LS_TRY(sanity_check(s));
    LS_TRY(ls_announce(trainer, LS_EVENT_TRAIN_START));
    LS_TRY(run_steps(s));
    if (!has_ended(&trainer->progress))
        return checkpoint(trainer);
    LS_TRY(close_step(trainer)); /* the end of an epoch may have stopped the run */
    LS_TRY(ls_announce(trainer, LS_EVENT_TRAIN_END));
    return ls_trainer_finish(trainer);
}

static ls_status fit(session *s) {
    ls_trainer *trainer = s->trainer;
    LS_TRY(ls_announce(trainer, LS_EVENT_FIT_START));
    ls_ranks_broadcast(trainer->layout.ranks, &s->options, sizeof s->options, 0);
    ls_status status = ls_ranks_conclude(trainer->layout.ranks, train(s));
    if (status == LS_ERR_CANCELLED)
        LS_TRY(checkpoint(trainer));
    else if (status != LS_OK)
        return ls_run_folder_log_failure(trainer, status);
    atomic_store(&trainer->cancelled, false); /* a request that came too late */
    LS_TRY(ls_announce(trainer, LS_EVENT_FIT_END));
    return status == LS_OK ? LS_OK : ls_fail(status, "cancelled");
}

static ls_status start_session(ls_trainer *trainer, const ls_fit_options *options) {
    double now = ls_seconds(CLOCK_MONOTONIC);
    session s = {trainer, defaults, trainer->progress.step, now, now, now, now};
    const ls_fit_options *o = &s.options;
    LS_TRY(ls_options_read(&s.options, sizeof s.options, options, "ls_fit_options"));
    if (o->stop_after < 0 || o->checkpoint_every < 0 || o->sanity_batches < 0 || !(o->max_seconds >= 0) ||
        !(o->checkpoint_seconds >= 0))
        return ls_fail(LS_ERR_ARGUMENT, "no field of an ls_fit_options may be negative");
    return trainer->progress.finished ? LS_OK : fit(&s);
}

ls_status ls_trainer_fit(ls_trainer *trainer, const ls_fit_options *options) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    return ls_ranks_conclude(trainer->layout.ranks, start_session(trainer, options));
}
