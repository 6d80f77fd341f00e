/* The inside of a trainer. */
#ifndef LS_TRAIN_TRAINER_H
#define LS_TRAIN_TRAINER_H

#include "data/sampler.h"
#include "tasks/task.h"
#include "train/folder.h"
#include "train/recipe.h"

#include <fenv.h>
#include <lockstep/fit.h>

/* What is trained: any graph with a loss, its samples, and its first weights. */
typedef struct ls_subject {
    ls_graph graph;
    ls_value losses;
    ls_samples samples;
    size_t classes;         /* 0 if the samples have no labels */
    size_t head_parameters; /* so many of the last learn at the head's rate */
    ls_weight_source first_weights;
} ls_subject;

/* What fine-tuning a model adds to its subject. */
typedef struct ls_tuning {
    ls_task task;
    size_t encoder_parameters; /* the rest are the task's */
    float *class_weights;
    ls_plan eval_plan;
    ls_samples eval;
    json_t *files; /* config.json and the tokenizer files to save: their text by name */
} ls_tuning;

/* What the validations so far have decided. All but the weights follows from the history. */
typedef struct ls_monitor {
    size_t metric, reviewed;
    double best, to_beat; /* negated if the metric should fall */
    int32_t waited;
    float *best_weights; /* of the parameters that change, end to end */
    size_t best_bytes;
} ls_monitor;

struct ls_trainer {
    ls_course course;
    ls_layout layout;
    ls_warnings warnings;
    ls_subject subject;
    ls_tuning tuning;   /* all zero for another kind of subject */
    json_t *definition; /* run.json's model, recipe and data */

    ls_sampler sampler;
    int64_t drawn_epoch; /* -1 for none */
    ls_samples batch;

    ls_plan plan, frugal_plan; /* the second recomputes, and exists if the memory limit called for it */
    ls_plan last_plan;         /* does not recompute, and exists if a pipeline's last chunk is not to */
    ls_weights weights;
    ls_frame frame;
    ls_pipeline *pipeline; /* NULL for none */
    ls_gradients gradients;
    bool has_gradient;
    double gradient_seconds;
    ls_parameter_rates *rates;
    ls_updater updater;
    atomic_bool cancelled;

    ls_progress progress;
    double first_step_seconds; /* which include faulting the memory in */
    ls_history history;
    ls_metrics *metrics;
    ls_monitor monitor;

    ls_callback *callbacks;
    size_t callback_count, callback_capacity;
    bool in_callback, wants_checkpoint;
    int64_t open_epoch; /* from 1: callbacks have heard of its start, and not of its end; 0 for none */

    ls_run_folder folder;
    bool broken; /* by a failure while its state was being replaced */
    char weights_hash[LS_HASH_TEXT_SIZE];
};

/* trainer.c. A trainer for any subject, which it takes over. The recipe must give the learning rate. */
LS_NODISCARD ls_status ls_trainer_create_for(ls_trainer **out, ls_subject *subject, const ls_recipe *recipe,
                                             const ls_layout *layout);

/* Ends a public call that computed, on every rank. */
ls_status ls_trainer_leave(ls_trainer *trainer, const fenv_t *callers, ls_status status);

/* Fails if `call` would disturb a run that is in a callback, or if the trainer is broken. */
LS_NODISCARD ls_status ls_trainer_check_free(const ls_trainer *trainer, const char *call);

/* tuning.c. The first builds the subject; the second needs the sampler. */
LS_NODISCARD ls_status ls_tuning_build(ls_trainer *trainer, const ls_model *model, const ls_dataset *train,
                                       const ls_dataset *eval);
LS_NODISCARD ls_status ls_tuning_complete(ls_trainer *trainer, const ls_dataset *train);
void ls_tuning_release(ls_tuning *tuning);

/* initialise.c. A model's first weights: the checkpoint's, and fresh ones for a new head. */
LS_NODISCARD ls_status ls_read_initial_weight(const void *trainer, size_t parameter, float *values);

/* parameters.c. Freezes the subject's tensors and fills `rates`. */
LS_NODISCARD ls_status ls_assign_rates(ls_trainer *trainer);

/* budget.c. Sets the gradients' plan and limits, and reserves the memory for any step. */
LS_NODISCARD ls_status ls_compile_step(ls_trainer *trainer, ls_plan *plan, bool recompute);
LS_NODISCARD ls_status ls_budget_memory(ls_trainer *trainer);

/* Larger chunks are no faster, so unless a micro-batch is given, a batch is cut to stay within this. */
#define LS_ACTIVATION_BUDGET ((size_t)768 << 20)
size_t ls_activation_budget(const ls_trainer *trainer);

/* The packed copy of a product's input that a weight's gradient makes. */
size_t ls_packing_bytes(const ls_plan *plan, size_t tokens);

/* staging.c. The budget's part if there is a pipeline, for batches of so many texts of at most `longest`
 * tokens. */
LS_NODISCARD ls_status ls_stage_steps(ls_trainer *trainer, size_t batch, size_t longest, size_t beside_step);

/* step.c. Makes the sampler's order that of `epoch`, from 0. */
LS_NODISCARD ls_status ls_draw_epoch(ls_trainer *trainer, int64_t epoch);

/* team.c. The first compares the ranks' definitions. The second gives them all what the first rank found in
 * its folder. */
LS_NODISCARD ls_status ls_team_check(ls_trainer *trainer);
LS_NODISCARD ls_status ls_team_catch_up(ls_trainer *trainer);

/* evaluate.c. The second is ls_trainer_validate() with a call after each chunk, which may be NULL. */
LS_NODISCARD ls_status ls_sanity_check(ls_trainer *trainer, size_t samples);
LS_NODISCARD ls_status ls_validate(ls_trainer *trainer, ls_status (*after_chunk)(ls_trainer *trainer));

static inline bool ls_step_is_validated(const ls_trainer *trainer) {
    size_t count = trainer->history.validation_count;
    return count && trainer->history.validations[count - 1].step == trainer->progress.step;
}

/* monitor.c. Reviewing takes in the validations that are new to the monitor. */
LS_NODISCARD ls_status ls_monitor_prepare(ls_trainer *trainer);
void ls_monitor_review(ls_trainer *trainer);
LS_NODISCARD ls_status ls_monitor_keep_weights(ls_trainer *trainer);
LS_NODISCARD ls_status ls_monitor_restore_weights(ls_trainer *trainer);
void ls_monitor_release(ls_monitor *monitor);

/* callbacks.c */
LS_NODISCARD ls_status ls_announce(ls_trainer *trainer, ls_event event);

/* model_files.c. Fills `files`, so that saving needs nothing more from the model's folder. */
LS_NODISCARD ls_status ls_prepare_model_files(ls_tuning *tuning);

#endif
