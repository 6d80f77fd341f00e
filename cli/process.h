/* How the process ends: exit statuses, signals, and what must not be left behind. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>

enum {
    EXIT_CHECK_FAILED = 1,
    EXIT_BAD_INPUT = 2, /* bad usage or input */
    EXIT_TROUBLE = 3,   /* anything else */
    EXIT_PAUSED = 75    /* --resume continues */
};

/* Call it first. From here on SIGINT, SIGTERM, SIGHUP and SIGUSR1 clean up before they end the process. */
void process_start(void);

/* Names the file to remove, or the line to print after a signal, if the process ends early.
 * The strings must last until they are replaced; NULL means none. */
void process_set_unfinished_file(const char *path);
void process_set_last_words(const char *line);

/* A second file to remove, after the first; and a line to print if the command fails. */
void process_set_lock_file(const char *path);
void process_set_advice(const char *line);

/* Also calls this, if the process ends early. It need not be safe in a handler, so hold the signals. */
void process_set_clean_up(void (*clean_up)(void));

/* While this is on, a signal ends the process with EXIT_PAUSED: for work that is always safe to resume. */
void process_pause_on_signals(bool on);

/* Brackets work that has to clean up after itself. A signal in between calls `cancel`, which may be NULL, and
 * ends the process only on release. */
void process_hold_signals(void (*cancel)(void *work), void *work);
void process_release_signals(void);

/* Whether a signal is being held. The caller deals with it, and it is forgotten. */
bool process_take_signal(void);

/* Leaves out the last words and the advice, which another rank gives. */
void process_say_nothing(void);

/* Prints the advice now, and not again. */
void process_give_advice(void);

/* Removes the files named above. */
void process_clean_up(void);

/* All three clean up first. A signal that is being held takes precedence over `status`. The first two end
 * every rank. */
_Noreturn void process_exit(int status);
_Noreturn void process_fail(int status, const char *error);
_Noreturn void process_end_by_signal(int number);

#endif
