/* Messages on standard error. Each is one line, in which no text can drive the terminal. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include "buffer.h"
#include "process.h"

#define ERROR_PREFIX "lockstep: error: "

/* Leaves only warnings and errors. */
void be_quiet(void);

/* Leaves only errors. */
void be_silent(void);

PRINTF_LIKE(1) void note(const char *format, ...);
PRINTF_LIKE(1) void warning(const char *format, ...);

/* These end the command. */
PRINTF_LIKE(2) _Noreturn void fail(int exit_status, const char *format, ...);
_Noreturn void fail_with_errno(const char *verb, const char *path);

/* Ends the command with the library's message if a call failed. `hint` names the way out. */
void check(ls_status status);
void check_with_hint(ls_status status, const char *hint);

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

#endif
