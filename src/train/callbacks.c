#include "core/options.h"
#include "core/utf8.h"
#include "train/trainer.h"

enum {
    MAX_STATE_BYTES = 1 << 30
};

void ls_callback_init(ls_callback *callback, size_t size) {
    ls_options_init(callback, size, &(ls_callback){0}, sizeof(ls_callback));
}

static ls_status check_state(const ls_trainer *trainer, const ls_callback *callback) {
    const char *name = callback->name;
    if (!callback->state || !name || ls_utf8_valid_size((ls_text){name, strlen(name)}) < strlen(name))
        return ls_fail(LS_ERR_ARGUMENT, "a callback with a state size needs its state, and a name in UTF-8");
    if (callback->state_size > MAX_STATE_BYTES)
        return ls_fail(LS_ERR_ARGUMENT, "the state of the callback \"%s\" is over the limit of 1 GiB", name);
    if (trainer->folder.path)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the callback \"%s\" has state, so it must be added before ls_trainer_open()", name);
    for (size_t i = 0; i < trainer->callback_count; i++)
        if (trainer->callbacks[i].name && strcmp(trainer->callbacks[i].name, name) == 0)
            return ls_fail(LS_ERR_ARGUMENT, "two callbacks with state are called \"%s\"", name);
    return LS_OK;
}

ls_status ls_trainer_add_callback(ls_trainer *trainer, const ls_callback *callback) {
    LS_REQUIRE(trainer && callback);
    ls_callback copy = {0};
    LS_TRY(ls_options_read(&copy, sizeof copy, callback, "ls_callback"));
    LS_REQUIRE(copy.on_event);
    if (copy.state_size)
        LS_TRY(check_state(trainer, &copy));
    LS_TRY(LS_RESERVE(trainer->callbacks, trainer->callback_capacity, trainer->callback_count + 1));
    copy.name = copy.state_size ? ls_format("%s", copy.name) : NULL;
    if (copy.state_size && !copy.name)
        return ls_fail_nomem();
    trainer->callbacks[trainer->callback_count++] = copy;
    return LS_OK;
}

/* A cancellation waits for the next computation, so that every callback hears of every event. */
static ls_status call_each(ls_trainer *trainer, ls_event event) {
    for (size_t i = 0; i < trainer->callback_count; i++) {
        ls_clear_error();
        trainer->in_callback = true;
        ls_status status = trainer->callbacks[i].on_event(trainer->callbacks[i].user, trainer, event);
        trainer->in_callback = false;
        if (status == LS_ERR_CANCELLED)
            ls_trainer_cancel(trainer);
        else if (status != LS_OK) /* it may be passing on a failure of the library's */
            return *ls_last_error() ? status : ls_fail(status, "a callback failed");
    }
    return LS_OK;
}

/* If a callback stops the run on one rank, it stops on all. Within a validation that can wait for its end. */
ls_status ls_announce(ls_trainer *trainer, ls_event event) {
    ls_status status = call_each(trainer, event);
    if (!trainer->layout.ranks || event == LS_EVENT_VALIDATION_BATCH_END)
        return status;
    ls_ballot stopped = {{trainer->progress.stopped}};
    status = ls_ranks_vote(trainer->layout.ranks, status, &stopped);
    trainer->progress.stopped = stopped.words[0];
    return status;
}
