/* One measured run of a shell command, with empty input and nothing of it left running afterwards. */
#ifndef CLI_PARITY_SHELL_H
#define CLI_PARITY_SHELL_H

#include <stdbool.h>
#include <stddef.h>

typedef struct shell_run {
    bool stopped; /* by the time limit, or by a signal to this process */
    int status;   /* as from wait() */
    double seconds;
    double peak_bytes; /* resident, of its largest process */
    char tail[2048];   /* the end of its output and errors, with a NUL after it */
    size_t tail_size;
} shell_run;

/* The script finds `record_path` in LOCKSTEP_RECORD, or nothing if that is NULL. Signals must be held with
 * shell_cancel(). Returns false, with errno set, if no process can be started. */
bool shell_measure(shell_run *run, const char *script, const char *record_path, double limit_seconds);

/* For process_hold_signals(). */
void shell_cancel(void *unused);

/* Ends this command if `run` failed, showing the end of its output. `name` is the flag that gave `script`. */
void shell_check(const shell_run *run, const char *name, const char *script);

#endif
