/* The inside of a trainer. */
#ifndef LS_TRAIN_TRAINER_H
#define LS_TRAIN_TRAINER_H

#include "optim/updater.h"
#include "tasks/classify.h"
#include "train/recipe.h"

typedef struct ls_step_record {
    float loss, learning_rate, grad_norm;
} ls_step_record;

struct ls_trainer {
    const ls_model *model;
    ls_course course;
    ls_layout layout;
    ls_warnings warnings;
    json_t *files; /* config.json and the tokenizer files to save: their text by name */
    json_t *data;  /* what run.json says of the data sets */

    ls_labels labels;
    ls_samples train, eval, batch;
    ls_sampler sampler;
    int64_t order_epoch;

    ls_plan step_plan, eval_plan;
    size_t encoder_parameters; /* the rest are the head's */
    ls_weights weights;
    ls_frame frame;
    ls_gradients gradients;
    ls_parameter_rates *rates;
    ls_updater updater;
    atomic_bool cancelled;

    ls_progress progress;
    double first_step_seconds; /* which include faulting the memory in */
    ls_step_record *history;
    size_t history_capacity;
    char weights_hash[LS_HASH_TEXT_SIZE];
};

/* The ls_weight_source for a trainer's first weights: the checkpoint's, and fresh ones for a new head. */
LS_NODISCARD ls_status ls_read_initial_weight(const void *trainer, size_t parameter, float *values);

/* Fills `files`, so that saving needs nothing more from the model's folder. */
LS_NODISCARD ls_status ls_describe_model(ls_trainer *trainer);

/* These return NULL if memory runs out. Release text with ls_free(). */
json_t *ls_describe_dataset(const ls_dataset *dataset);
json_t *ls_describe_run(const ls_trainer *trainer, const char *weights_hash);
char *ls_describe_history(const ls_trainer *trainer);

#endif
