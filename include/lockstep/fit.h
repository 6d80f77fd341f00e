/* The training loop: validation, callbacks, logs, checkpoints and pauses around the calls of trainer.h. */
#ifndef LOCKSTEP_FIT_H
#define LOCKSTEP_FIT_H

#include <lockstep/trainer.h>

LS_BEGIN_DECLS

/* In the order in which they come; docs/library.md shows how they nest. Later releases may add values, so
 * ignore those that you do not know. */
typedef enum ls_event {
    LS_EVENT_FIT_START = 1,
    LS_EVENT_SANITY_CHECK_START = 2,
    LS_EVENT_SANITY_CHECK_END = 3,
    LS_EVENT_TRAIN_START = 4,
    LS_EVENT_EPOCH_START = 5,
    LS_EVENT_BATCH_START = 6,
    LS_EVENT_BEFORE_UPDATE = 7, /* the progress has the batch's loss and norm */
    LS_EVENT_BATCH_END = 8,
    LS_EVENT_VALIDATION_START = 9,
    LS_EVENT_VALIDATION_BATCH_END = 10, /* how many there are depends on the layout */
    LS_EVENT_VALIDATION_END = 11,       /* ls_trainer_metrics() has the result */
    LS_EVENT_EPOCH_END = 12,
    LS_EVENT_CHECKPOINT = 13, /* one has been written */
    LS_EVENT_TRAIN_END = 14,
    LS_EVENT_FIT_END = 15
} ls_event;

typedef struct ls_callback {
    size_t size; /* set by ls_callback_init() */
    /* It may call anything on the trainer but backward, watch_backward, update, step, validate, fit, open,
     * finish and free. A failure ends ls_trainer_fit() with that status; LS_ERR_CANCELLED acts as
     * ls_trainer_cancel(). */
    ls_status (*on_event)(void *user, ls_trainer *trainer, ls_event event);
    void *user;
    /* Optional: bytes, with no pointers among them, that checkpoints keep under `name` and resuming restores.
     */
    void *state;
    size_t state_size;
    const char *name;
} ls_callback;

/* Fills in the defaults. Pass sizeof *callback. */
LS_API void ls_callback_init(ls_callback *callback, size_t size);

/* Callbacks hear of an event in the order in which they were added. Add any that has state before
 * ls_trainer_open(). What `user` and `state` point to must outlive the trainer. */
LS_API LS_NODISCARD ls_status ls_trainer_add_callback(ls_trainer *trainer, const ls_callback *callback);

/* None of these changes the result. Among ranks, those of rank 0 count. */
typedef struct ls_fit_options {
    size_t size;               /* set by ls_fit_options_init() */
    int64_t stop_after;        /* pause once the run has this many steps; 0: never */
    double max_seconds;        /* pause after the step in which this call has taken so long; 0: never */
    int64_t checkpoint_every;  /* steps; 0: by time alone */
    double checkpoint_seconds; /* 600; 0: by steps alone */
    int32_t sanity_batches;    /* of validation data, scored before the first step; 2 */
} ls_fit_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_fit_options_init(ls_fit_options *options, size_t size);

/* Trains until the run ends, and calls ls_trainer_finish(); or until it pauses, and writes a checkpoint if
 * there is a folder. The progress says which. A pause that ls_trainer_cancel() caused returns
 * LS_ERR_CANCELLED. Call it again to continue. On a finished run it does nothing. `options` may be NULL. */
LS_API LS_NODISCARD ls_status ls_trainer_fit(ls_trainer *trainer, const ls_fit_options *options);

LS_END_DECLS

#endif
