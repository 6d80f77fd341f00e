/* Other programs, run side by side. Each has a time limit and a session of its own, and leaves nothing
 * running.
 */
#ifndef CLI_CHILDREN_H
#define CLI_CHILDREN_H

#include "buffer.h"

typedef struct child_request {
    const char *const *arguments;   /* the program first, found by PATH; then NULL */
    const char *const *environment; /* NAME=VALUE to set and NAME to unset; then NULL */
    const char *log;                /* the file for its output and errors. Its input is empty */
    double time_limit;              /* in seconds; 0: none */
    size_t tag;                     /* the caller's */
} child_request;

typedef enum ending_kind {
    ENDING_EXITED,
    ENDING_KILLED, /* by a signal that was not ours */
    ENDING_TIMED_OUT
} ending_kind;

typedef struct ending {
    size_t tag;
    ending_kind kind;
    int code; /* the exit status or the signal */
    double seconds;
    double peak_bytes; /* resident, of its largest process */
} ending;

/* Between these two, signals are held. If the command ends early, the children are killed, and then
 * `clean_up` is called. */
void children_begin(void (*clean_up)(void));
void children_end(void);

/* Ends the command if a signal has come. */
void children_heed_signals(void);

/* Returns 0, or the errno for which the program cannot start. */
int child_start(const child_request *request);

size_t children_running(void);

/* Waits for any one of them, of which there must be one. */
ending child_await(void);

static inline bool ending_is_success(ending end) {
    return end.kind == ENDING_EXITED && end.code == 0;
}

/* Adds "exited with status 1", "was killed by signal 9 (Killed)" or "was still running after 5 s". */
void add_ending(buffer *out, ending end);

/* Makes a folder of the user's choice, or else a new one called `stem`-XXXXXX under $TMPDIR. Returns its
 * absolute path, to be released with free(). */
char *make_work_folder(const char *chosen, const char *stem);

/* Adds `word` so that a POSIX shell reads it back as one. */
void add_shell_word(buffer *out, const char *word);

#endif
