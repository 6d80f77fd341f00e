/* Runs of this very command, one at a time, in a folder of their own. */
#ifndef CLI_VERIFY_WORKSHOP_H
#define CLI_VERIFY_WORKSHOP_H

#include "children.h"
#include "verify/words.h"

/* Unless the user has named it, the folder is removed however the command ends. Signals are held in between.
 */
void workshop_open(const char *kept_folder);
void workshop_close(void);

/* A path in that folder. Release it with free(). */
PRINTF_LIKE(1) char *workshop_path(const char *format, ...);

/* Removes a file or a tree there, unless the folder is to be kept. */
void workshop_discard(const char *path);

/* `path` itself if it can be read again and again, or else a copy of all that it yields. Release it with
 * free().
 */
char *workshop_lasting_input(const char *path);

typedef struct attempt {
    bool succeeded;
    bool refused; /* as bad usage or input, or it could not start */
    ending end;
    char *why; /* it did not succeed: its own error, or else how it ended */
} attempt;

/* What goes before the command: a launcher's words and settings of the environment. Either may be empty. */
typedef struct prelude {
    words launcher, environment;
} prelude;

/* Runs lockstep with `arguments`. `before` may be NULL. The caller frees `why`. */
attempt workshop_run(const prelude *before, const words *arguments, double time_limit);

/* Ends the command for an attempt that failed, saying `lead` and then why. */
_Noreturn void workshop_give_up(const char *lead, attempt failed);

#endif
