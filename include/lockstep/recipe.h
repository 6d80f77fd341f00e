/* Settings that define a training run's result. With the model and the data, they fix every bit of it. */
#ifndef LOCKSTEP_RECIPE_H
#define LOCKSTEP_RECIPE_H

#include <lockstep/dataset.h>
#include <lockstep/optimizer.h>

LS_BEGIN_DECLS

/* Rates of their own for some tensors. A pattern is a shell glob that matches whole dotted parts of a
 * tensor's name: "embeddings", "layer.[0-3]", "attention.*.bias". It is an error if it matches none. */
typedef struct ls_parameter_group {
    size_t size; /* set by ls_parameter_group_init() */
    const char *pattern;
    double learning_rate; /* LS_AUTO: unchanged */
    double weight_decay;  /* LS_AUTO: unchanged */
} ls_parameter_group;

/* Fills in the defaults. Pass sizeof *group. */
LS_API void ls_parameter_group_init(ls_parameter_group *group, size_t size);

typedef struct ls_class_weight {
    const char *label;
    double weight;
} ls_class_weight;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields go by topic. */
typedef struct ls_recipe {
    size_t size;      /* set by ls_recipe_init() */
    const char *task; /* "classify", "multi-label", "regress", "tag", "embed", "lm", "seq2seq" or "image" */
    const char *optimizer; /* "adamw", "adam", "sgd", "lars" or "lamb" */
    const char *schedule;  /* "linear", "cosine", "constant", "step" or "inverse_sqrt" */
    const char *sampler;   /* "random", "sequential", "subset", "weighted", "balanced", "bucketed" or
                              "no-duplicates"; NULL: custom_sampler, or else the task's usual one */
    const char *precision; /* "f32", "bf16" or "f16" */
    uint64_t seed;
    int64_t max_steps;         /* overrides epochs; LS_AUTO: no limit */
    double epochs;             /* may be fractional; LS_AUTO: by the size of the data */
    double learning_rate;      /* the peak; LS_AUTO: by the optimizer and the width of the model */
    double head_learning_rate; /* the last layer's; LS_AUTO: learning_rate, or more if both are chosen for a
                                  new one */
    double warmup_steps;       /* below 1, a fraction of all steps */
    double weight_decay;       /* biases and norms are decayed only by a group */
    double max_grad_norm;      /* 0: no clipping */
    double dropout;            /* overrides every dropout; LS_AUTO: the model's own rates */
    int32_t batch_size;
    /* So many samples' gradients are summed in floating point; beyond that sums are exact. */
    int32_t group_size; /* LS_AUTO: 4, or 1 for "lm" and 16 for "image" */
    int32_t max_length; /* in tokens; 0: ls_model_max_length() */
    bool new_head;      /* forget the model's labels, even if the data uses them */

    /* The order of samples. */
    ls_sampler_function *custom_sampler;
    void *custom_sampler_user;
    bool no_sharding;     /* custom_sampler gives each rank an order of its own, as docs/ranks.md describes */
    const size_t *subset; /* the indices of the only samples to use; NULL: all */
    size_t subset_count;
    int64_t epoch_size;   /* samples drawn in an epoch; LS_AUTO: as many as there are */
    double eval_fraction; /* of the training data, held out to validate on */

    /* The training loss. Validation reports the plain one. */
    double label_smoothing;
    const ls_class_weight *class_weights; /* other classes weigh 1 */
    size_t class_weight_count;
    bool balance_classes; /* weigh each class by the inverse of its frequency, times any weight above */

    /* The update. */
    const ls_optimizer_options *optimizer_options; /* may be NULL */
    int64_t decay_every;              /* steps between the "step" schedule's drops; LS_AUTO: an epoch */
    double decay_factor;              /* of each drop */
    double layer_decay;               /* each layer learns at this times the rate of the one above */
    const ls_parameter_group *groups; /* a later one overrides an earlier one */
    size_t group_count;
    const char *const *frozen; /* patterns, as for groups, of tensors that are not trained */
    size_t frozen_count;

    /* Validation in ls_trainer_fit(), and what it decides. */
    int64_t eval_every;  /* steps; LS_AUTO: an epoch. The last step is always validated */
    const char *monitor; /* "loss", which should fall, or another of the task's metrics, which should rise */
    double min_delta;    /* the least change that renews patience */
    int32_t patience;    /* stop after this many validations without one; 0: never */
    bool keep_best;      /* end with the weights of the best validation */

    /* For embeddings. Scored pairs learn their cosine; other samples learn against the batch's negatives. */
    const char *prompt, *prompt_name;           /* as in ls_inference_options, for each sample's first text */
    const char *pair_prompt, *pair_prompt_name; /* and for its others */
    double similarity_scale; /* of the cosines, before the softmax over negatives; LS_AUTO: 20 */
    double max_score;        /* the score that means a cosine of 1; LS_AUTO: by the data */

    /* For "seq2seq", where max_length and the prompt are the source's. */
    int32_t max_target_length; /* in tokens; 0: as max_length */

    /* For "image". */
    int32_t image_size; /* the side of what the model sees; 0: its preprocessor's. The new model keeps it */
    bool no_crops, no_flips; /* leave out that part of the augmentation */

    /* LoRA: the model is frozen, and some of its matrices get a trained term of low rank. It is saved
     * merged, and as a PEFT adapter in the subfolder adapter. */
    int32_t lora_rank;               /* 0: no LoRA */
    double lora_alpha;               /* the term is scaled by this over the rank; LS_AUTO: the rank */
    double lora_dropout;             /* of the term's input */
    const char *const *lora_targets; /* patterns, as for groups; none: every linear layer but the head's */
    size_t lora_target_count;
} ls_recipe;

/* Fills in the defaults. Pass sizeof *recipe. */
LS_API void ls_recipe_init(ls_recipe *recipe, size_t size);

LS_END_DECLS

#endif
