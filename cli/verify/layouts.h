/* The ways to run a job that are compared. */
#ifndef CLI_VERIFY_LAYOUTS_H
#define CLI_VERIFY_LAYOUTS_H

#include "verify/user_job.h"
#include "verify/workshop.h"

typedef struct layout {
    prelude before;
    words flags;
    bool resumes; /* it stops halfway, and a second process goes on */
    char *text;   /* as a user would type it */
} layout;

/* Reads "[NAME=VALUE]... [mpirun -n N] [FLAG]...", which is laid over the job's own layout. */
layout layout_read(const user_job *job, const char *text);
void layout_free(layout *way);

/* The texts of those that suit this machine. `record` is the run.json of a train job's first run. */
words layouts_suggest(const user_job *job, const json_t *record);

/* Runs the job into `out`, with `more` flags, cut at their spaces, and `dump`, a file for hashes or NULL. */
attempt layout_run(const user_job *job, const layout *way, const char *out, const char *more,
                   const char *dump, double time_limit);

#endif
