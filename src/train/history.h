/* What a run has recorded so far. Every log is a function of it. */
#ifndef LS_TRAIN_HISTORY_H
#define LS_TRAIN_HISTORY_H

#include "tasks/scoring.h"

/* Times are in seconds since 1970. */
typedef struct ls_step_record {
    double time;
    float loss, learning_rate;
    float grad_norm;  /* not finite if the step overflowed and was skipped */
    float loss_scale; /* 1 unless the precision is f16 */
} ls_step_record;

typedef struct ls_validation_record {
    double time;
    int64_t step; /* steps done before it, from 1; at most one record a step, in order */
    double values[LS_MAX_METRICS];
} ls_validation_record;

typedef struct ls_history {
    ls_step_record *steps;
    size_t step_count, step_capacity;
    ls_validation_record *validations;
    size_t validation_count, validation_capacity;

    int64_t steps_per_epoch, total_steps;
    const char *const *metric_names; /* static, "loss" first, then NULL; NULL if the run does not validate */
    int64_t kept_step;               /* whose weights were kept as the best; 0 for none */
    bool scales_loss;                /* whether the logs show loss_scale */
} ls_history;

#endif
