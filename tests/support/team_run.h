/* The run of `plan` on several ranks. */
#ifndef LS_TEST_TEAM_RUN_H
#define LS_TEST_TEAM_RUN_H

#include "support/ranks.h"
#include "support/runs.h"
#include "train/trainer.h"

/* Each of the functions may be NULL, and runs on every rank's thread. */
typedef struct team_run {
    void (*vary)(size_t rank, run_plan *own);
    ls_status (*create)(ls_trainer **out, const run_plan *own); /* instead of ls_trainer_create() */
    ls_status (*on_event)(void *run, ls_trainer *trainer, ls_event event);
    ls_status (*drive)(ls_trainer *trainer); /* instead of ls_trainer_fit() */
    const char *folder; /* in the scratch folder. It is resumed, and keeps its last checkpoint */
    int64_t stop_after;

    /* What became of it. The hash is of the weights and all that was logged but times; every rank must have
     * the same. */
    uint64_t hash;
    ls_progress progress; /* the first rank's */
    char last_warning[LS_MESSAGE_SIZE];
} team_run;

ls_status run_team(team_run *run, size_t ranks);

/* Asserts that it succeeds. */
uint64_t hash_of_team(team_run run, size_t ranks);

static inline size_t rank_of(const ls_trainer *trainer) {
    return ls_ranks_index(trainer->layout.ranks);
}

#endif
