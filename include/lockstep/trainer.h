/* Fine-tuning a model, a step at a time. fit.h has the loop around these calls. */
#ifndef LOCKSTEP_TRAINER_H
#define LOCKSTEP_TRAINER_H

#include <lockstep/layout.h>
#include <lockstep/metrics.h>
#include <lockstep/model.h>
#include <lockstep/recipe.h>

LS_BEGIN_DECLS

/* Where a run stands. Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_progress {
    int64_t step; /* steps done */
    int64_t total_steps;
    int64_t steps_per_epoch;
    uint64_t samples, tokens; /* trained on so far */
    double seconds;           /* spent on those steps */
    float loss;               /* this and the next three are the latest batch's */
    float learning_rate;
    float grad_norm;  /* before clipping; infinite if it overflowed under f16, and its step is skipped */
    float loss_scale; /* 1, except under f16 */
    uint64_t train_size, eval_size; /* in samples, after any subset and holding out */
    uint64_t validated;             /* samples so far, of the validation that is running */
    uint64_t activation_bytes;      /* the most that one pass has needed in this process */
    int64_t checkpoint_step;        /* of the checkpoint last written or resumed from; -1 for none */
    int64_t best_step;              /* of the best validation by the recipe's monitor; 0 for none */
    bool stopped;                   /* early, by ls_trainer_stop() or by the recipe's patience */
    bool finished;                  /* by ls_trainer_finish() */
    uint64_t bytes_sent;            /* to other ranks, by this one, in the steps of this process */
    double seconds_waiting;         /* in MPI, likewise; they are part of `seconds` */
    const double *stages_busy;      /* each stage's working share of the pipeline's time; or NULL */
} ls_progress;

/* Owns a copy of the weights, the optimizer's state and threads. It serves one caller at a time. If its
 * layout has ranks, each has a trainer, and all make every call that can fail, except add_callback and
 * predict. */
typedef struct ls_trainer ls_trainer;

/* Checks and tokenizes the data, and prepares the first step. `eval`, `recipe` and `layout` may be NULL.
 * Only `model`, a custom sampler, and the layout's ranks and profile are kept after the call.
 * On success the caller releases *out with ls_trainer_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_trainer_create(ls_trainer **out, const ls_model *model,
                                                const ls_dataset *train, const ls_dataset *eval,
                                                const ls_recipe *recipe, const ls_layout *layout);

/* Accepts NULL. */
LS_API void ls_trainer_free(ls_trainer *trainer);

/* What the user should know about the data, the model or the folder, from index 0; NULL past the last. */
LS_API const char *ls_trainer_warning(const ls_trainer *trainer, size_t index);

/* The name of class `id` in the model being trained, owned by the trainer; NULL past the last. */
LS_API const char *ls_trainer_label(const ls_trainer *trainer, size_t id);

/* These three are owned by the trainer, and keep their addresses. The recipe has every LS_AUTO that has a
 * value filled in, and its lists emptied. The layout has what max_memory chose, and a pipeline's chunks,
 * order and balance. Their `size` is the library's, so set that of a copy to the copy's sizeof. */
LS_API const ls_recipe *ls_trainer_recipe(const ls_trainer *trainer);
LS_API const ls_layout *ls_trainer_layout(const ls_trainer *trainer);
LS_API const ls_progress *ls_trainer_progress(const ls_trainer *trainer);

/* Finds the loss and the gradient of the next batch. It changes no weight, and can be run again. */
LS_API LS_NODISCARD ls_status ls_trainer_backward(ls_trainer *trainer);

/* Clips that gradient, applies it, and counts the step. */
LS_API LS_NODISCARD ls_status ls_trainer_update(ls_trainer *trainer);

/* Both of those. Call it until step reaches total_steps. */
LS_API LS_NODISCARD ls_status ls_trainer_step(ls_trainer *trainer);

/* Scores the current weights on the validation data, and applies the recipe's patience and keep_best.
 * Only the first validation after a step is logged and counts for those. */
LS_API LS_NODISCARD ls_status ls_trainer_validate(ls_trainer *trainer);

/* The result of validating the current weights, owned by the trainer until they change; else NULL. */
LS_API const ls_metrics *ls_trainer_metrics(const ls_trainer *trainer);

/* Scores the current weights on other data, which has no effect on the run.
 * On success the caller releases *out with ls_metrics_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_trainer_evaluate(ls_metrics **out, ls_trainer *trainer,
                                                  const ls_dataset *dataset);

/* As ls_predict(), or with `seconds` ls_predict_pairs(), by the current weights. It is for the tasks
 * "classify", "multi-label" and "regress". */
LS_API LS_NODISCARD ls_status ls_trainer_predict(ls_trainer *trainer, const ls_text *texts,
                                                 const ls_text *seconds, size_t count, float *outputs);

/* Makes the running call that computes, or else the next one, return LS_ERR_CANCELLED soon, having lost no
 * finished step. Safe from any thread and from a signal handler. */
LS_API void ls_trainer_cancel(ls_trainer *trainer);

/* Ends the run early: ls_trainer_fit() completes the step that it is in, and finishes. */
LS_API void ls_trainer_stop(ls_trainer *trainer);

/* A run's folder holds its logs, its checkpoints and, in the end, its model. */
typedef struct ls_folder_options {
    size_t size;              /* set by ls_folder_options_init() */
    int32_t keep_checkpoints; /* how many of the newest stay in the end. Until then at least two do */
    bool resume;              /* continue the folder's run, if it holds one */
    bool overwrite; /* replace a model once the new one is whole; without resume, discard checkpoints */
} ls_folder_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_folder_options_init(ls_folder_options *options, size_t size);

/* Gives a run its folder, before the first step, and locks that until the trainer is freed. Resuming sets the
 * progress to the checkpoint's, or to the finished run's. `options` may be NULL.
 * After a failure the trainer can only be freed. These ones leave the folder as it was:
 *   LS_ERR_EXISTS    it holds a model or a checkpoint that the options do not allow for
 *   LS_ERR_BUSY      a live run has it
 *   LS_ERR_ARGUMENT  its run has another model, recipe or data */
LS_API LS_NODISCARD ls_status ls_trainer_open(ls_trainer *trainer, const char *folder,
                                              const ls_folder_options *options);

/* Writes a checkpoint in that folder. If it fails, the earlier ones are untouched. From a callback it only
 * asks for one, which is written before the next step. */
LS_API LS_NODISCARD ls_status ls_trainer_checkpoint(ls_trainer *trainer);

/* Ends the run where it stands. It goes back to the best weights if the recipe keeps them and, given a
 * folder, saves the model there and removes the checkpoints. If it fails it can be called again. */
LS_API LS_NODISCARD ls_status ls_trainer_finish(ls_trainer *trainer);

/* Writes the current weights, run.json and the logs as a Hugging Face folder other than the run's own.
 * If it fails, `folder` is as it was. */
LS_API LS_NODISCARD ls_status ls_trainer_save(ls_trainer *trainer, const char *folder, bool overwrite);

/* The XXH3-128 of the model.safetensors last saved or finished, in hex, owned by the trainer; "" before that.
 */
LS_API const char *ls_trainer_weights_hash(const ls_trainer *trainer);

LS_END_DECLS

#endif
