#include "process.h"

#include "progress.h"
#include "team.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* Shared with the signal handler, which may run on any thread. */
static _Atomic(const char *) unfinished_file, lock_file;
static _Atomic(const char *) last_words, advice;
static _Atomic(void (*)(void *)) cancel_work;
static _Atomic(void (*)(void)) more_to_clean;
static _Atomic(void *) held_work;
static atomic_bool holding, pausing, silent;
static atomic_int received;

static void remove_file(const char *path) {
    if (path)
        unlink(path);
}

void process_clean_up(void) {
    progress_clear();
    void (*clean_up)(void) = atomic_exchange(&more_to_clean, NULL);
    if (clean_up)
        clean_up();
    remove_file(atomic_exchange(&unfinished_file, NULL));
    remove_file(atomic_exchange(&lock_file, NULL));
}

static void say(const char *line) {
    if (line && !silent)
        (void)!write(STDERR_FILENO, line, strlen(line));
}

void process_give_advice(void) {
    say(atomic_exchange(&advice, NULL));
}

void process_end_by_signal(int number) {
    process_clean_up();
    say(atomic_exchange(&last_words, NULL));
    if (pausing)
        _exit(EXIT_PAUSED);

    /* Dying by the signal itself is what makes a calling shell stop its loop too. */
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &just_this, NULL);
    raise(number);
    _exit(128 + number); /* A container's first process cannot be killed this way. */
}

void process_fail(int status, const char *error) {
    process_clean_up();
    status = team_leave(status, error);
    process_release_signals();
    if (status != 0)
        process_give_advice();
    _exit(status);
}

void process_exit(int status) {
    process_fail(status, NULL);
}

static void on_signal(int number) {
    received = number;
    if (!holding)
        process_end_by_signal(number);
    void (*cancel)(void *) = cancel_work;
    if (cancel)
        cancel(held_work);
}

void process_start(void) {
    /* If a standard stream is closed, the next file opened would take its place. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(EXIT_TROUBLE);

    /* These two become errors of the write that caused them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, inherited;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof stopping / sizeof *stopping; i++)
        if (sigaction(stopping[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) /* nohup */
            sigaction(stopping[i], &action, NULL);
}

void process_set_unfinished_file(const char *path) {
    unfinished_file = path;
}

void process_set_last_words(const char *line) {
    last_words = line;
}

void process_set_lock_file(const char *path) {
    lock_file = path;
}

void process_set_clean_up(void (*clean_up)(void)) {
    more_to_clean = clean_up;
}

void process_set_advice(const char *line) {
    advice = line;
}

void process_say_nothing(void) {
    silent = true;
}

void process_pause_on_signals(bool on) {
    pausing = on;
}

void process_hold_signals(void (*cancel)(void *work), void *work) {
    held_work = work;
    cancel_work = cancel;
    holding = true;
}

void process_release_signals(void) {
    holding = false;
    cancel_work = NULL;
    if (received)
        process_end_by_signal(received);
}

bool process_take_signal(void) {
    return atomic_exchange(&received, 0) != 0;
}
