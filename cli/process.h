/* How the process ends: exit statuses, signals, and what must not be left behind. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <lockstep/trainer.h>

enum {
    EXIT_BAD_INPUT = 2, /* bad usage or input */
    EXIT_TROUBLE = 3    /* anything else */
};

/* Call it first. From here on SIGINT, SIGTERM, SIGHUP and SIGUSR1 clean up before they end the process. */
void process_start(void);

/* Names the file to remove, or the line to print after a signal, if the process ends early.
 * The strings must last until they are replaced; NULL means none. */
void process_set_unfinished_file(const char *path);
void process_set_last_words(const char *line);

/* Brackets work that has to clean up after itself. A signal in between cancels `trainer`, which may be NULL,
 * and ends the process only on release. */
void process_hold_signals(ls_trainer *trainer);
void process_end_if_signalled(void);
void process_release_signals(void);

/* Both clean up first. A signal that is being held takes precedence over `status`. */
_Noreturn void process_exit(int status);
_Noreturn void process_end_by_signal(int number);

#endif
