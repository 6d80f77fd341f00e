/* Fine-tuning a model as a text classifier. */
#ifndef LOCKSTEP_TRAINER_H
#define LOCKSTEP_TRAINER_H

#include <lockstep/dataset.h>
#include <lockstep/layout.h>
#include <lockstep/metrics.h>
#include <lockstep/model.h>

LS_BEGIN_DECLS

/* Settings that define the result. With the model and the data, they fix every bit of the weights. */
typedef struct ls_recipe {
    size_t size;           /* set by ls_recipe_init() */
    const char *task;      /* "classify" */
    const char *optimizer; /* "adamw" */
    const char *schedule;  /* "linear", "cosine" or "constant" */
    const char *sampler;   /* "random" or "sequential" */
    const char *precision; /* "f32" */
    uint64_t seed;
    int64_t max_steps;         /* overrides epochs; LS_AUTO: no limit */
    double epochs;             /* may be fractional; LS_AUTO: by the size of the data */
    double learning_rate;      /* the peak; LS_AUTO: by the width of the model */
    double head_learning_rate; /* the last layer's; LS_AUTO: learning_rate, or more if both are chosen for a
                                  new one */
    double warmup_steps;       /* below 1, a fraction of all steps */
    double weight_decay;       /* biases and norms are never decayed */
    double max_grad_norm;      /* 0: no clipping */
    double dropout;            /* overrides every dropout; LS_AUTO: the model's own rates */
    int32_t batch_size;
    int32_t group_size; /* samples whose gradients are summed in floating point; beyond that sums are exact */
    int32_t max_length; /* in tokens; 0: ls_model_max_length() */
    bool new_head;      /* forget the model's labels, even if the data uses them */
} ls_recipe;

/* Fills in the defaults. Pass sizeof *recipe. */
LS_API void ls_recipe_init(ls_recipe *recipe, size_t size);

/* Where a run stands. Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_progress {
    int64_t step; /* steps done */
    int64_t total_steps;
    int64_t steps_per_epoch;
    uint64_t samples, tokens; /* trained on so far */
    double seconds;           /* spent in ls_trainer_step() */
    float loss;               /* this and the next two are the latest step's */
    float learning_rate;
    float grad_norm; /* before clipping */
} ls_progress;

/* Owns a copy of the weights, the optimizer's state and threads. It serves one caller at a time. */
typedef struct ls_trainer ls_trainer;

/* Checks and tokenizes the data, and prepares the first step. `eval`, `recipe` and `layout` may be NULL.
 * Only `model` is kept after the call.
 * On success the caller releases *out with ls_trainer_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_trainer_create(ls_trainer **out, const ls_model *model,
                                                const ls_dataset *train, const ls_dataset *eval,
                                                const ls_recipe *recipe, const ls_layout *layout);

/* Accepts NULL. */
LS_API void ls_trainer_free(ls_trainer *trainer);

/* What the user should know about the data or the model, from index 0; NULL past the last. */
LS_API const char *ls_trainer_warning(const ls_trainer *trainer, size_t index);

/* The name of class `id` in the model being trained, owned by the trainer; NULL past the last. */
LS_API const char *ls_trainer_label(const ls_trainer *trainer, size_t id);

/* These two are owned by the trainer. The recipe has every LS_AUTO that has a value filled in. */
LS_API const ls_recipe *ls_trainer_recipe(const ls_trainer *trainer);
LS_API const ls_progress *ls_trainer_progress(const ls_trainer *trainer);

/* Trains on the next batch; call it until step reaches total_steps. A failed step changes nothing. */
LS_API LS_NODISCARD ls_status ls_trainer_step(ls_trainer *trainer);

/* Makes the running step or evaluation, or else the next one, return LS_ERR_CANCELLED soon.
 * Safe from any thread and from a signal handler. */
LS_API void ls_trainer_cancel(ls_trainer *trainer);

/* Evaluates the current weights on the `eval` data.
 * On success the caller releases *out with ls_metrics_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_trainer_evaluate(ls_metrics **out, ls_trainer *trainer);

/* Fails as ls_trainer_save() would now: if `folder` holds a model and `overwrite` is false, cannot be
 * written, or lacks the space. Call it before training. It leaves nothing behind. */
LS_API LS_NODISCARD ls_status ls_trainer_check_output(const ls_trainer *trainer, const char *folder,
                                                      bool overwrite);

/* Writes a Hugging Face folder, with run.json and metrics.csv. If it fails, `folder` is as it was. */
LS_API LS_NODISCARD ls_status ls_trainer_save(ls_trainer *trainer, const char *folder, bool overwrite);

/* The XXH3-128 of the model.safetensors last saved, in hex, owned by the trainer; "" before that. */
LS_API const char *ls_trainer_weights_hash(const ls_trainer *trainer);

LS_END_DECLS

#endif
