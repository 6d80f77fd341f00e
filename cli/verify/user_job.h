/* The user's train or embed command line, made brief and pointed away from the user's own files. */
#ifndef CLI_VERIFY_USER_JOB_H
#define CLI_VERIFY_USER_JOB_H

#include "settings.h"
#include "verify/words.h"

typedef struct user_job {
    const command *kind;
    words recipe; /* the command's name, and all that defines its result */
    words layout; /* flags that the user gave */
    int32_t threads;
    bool on_gpu, tunes;
    const char *isa;
} user_job;

/* `arguments` are those of `kind`, which checks them. The workshop must be open. */
user_job user_job_read(const command *kind, const char *const *arguments, size_t count);

/* The user's layout flags, less those that `changes` replace or rule out, and then `changes`. */
words user_job_layout(const user_job *job, const words *changes);

void user_job_free(user_job *job);

#endif
