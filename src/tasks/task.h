/* A task bound to a model: how its data becomes samples, what it adds to the encoder, and how it is scored.
 * Trainers and contexts use the same ones. */
#ifndef LS_TASKS_TASK_H
#define LS_TASKS_TASK_H

#include "data/samples.h"
#include "graph/lora.h"
#include "tasks/labels.h"
#include "tasks/scoring.h"

#include <lockstep/context.h>
#include <lockstep/recipe.h>

typedef struct ls_task_kind ls_task_kind;

/* Set the fields above the gap, zero the rest, and call ls_task_open(). */
typedef struct ls_task {
    const ls_task_kind *kind;
    const ls_model *model;
    const ls_recipe *recipe; /* NULL unless the model is to be trained */
    ls_inference_options
        options;           /* the recipe's, in training. Its strings last only while the task is opened */
    ls_warnings *warnings; /* NULL outside training */
    bool more_to_come;     /* the data being scored comes in parts, and this is not the last */

    size_t max_length;
    ls_labels labels; /* a name for each output of the head */
    const char *const
        *metric_names;   /* static: "loss" first, then NULL. Checkpoints store them in this order */
    ls_value outputs[2]; /* of the scoring plan: rows, and the total of their losses if there is one */
    void *own;           /* the kind's */

    /* For training. */
    ls_value losses;
    size_t head_parameters;     /* so many of the last are the last layer's */
    size_t module_parameters;   /* so many after the encoder's are the loaded model's too, in its order */
    double usual_learning_rate; /* 0: a classifier's */
    int32_t usual_group_size;   /* 0: a classifier's */
    ls_image_size image;        /* what an image model is built for */
    const char *usual_sampler;  /* NULL: random */
    json_t *settings;           /* NULL, or more for the recipe in run.json */
    ls_lora lora;
    bool lean; /* as in ls_plan_options, for all of a trainer's plans */
} ls_task;

/* Settings that only some kinds take. The values are bits. */
typedef enum ls_task_setting {
    LS_TAKES_PROMPT = 1 << 0,
    LS_TAKES_OTHER_PROMPTS = 1 << 1, /* named ones, and those of pairs */
    LS_TAKES_SIMILARITY = 1 << 2,
    LS_TAKES_TARGET_LENGTH = 1 << 3,
    LS_TAKES_AUGMENTATION = 1 << 4,
    LS_TAKES_CLASS_WEIGHTS = 1 << 5,
    LS_TAKES_SMOOTHING = 1 << 6
} ls_task_setting;

struct ls_task_kind {
    const char *name;
    ls_head_kind head;
    /* Sets the metric names, and whatever else the model or `dataset` decide. That is the training data or,
     * outside training, the data to score. The labels of a model with this kind of head are there already. */
    ls_status (*open)(ls_task *task, const ls_dataset *dataset);
    /* Appends a sample for each of the data set's. A label that is unknown "is not in `known_from`". */
    ls_status (*encode)(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from);
    /* Adds to an encoder that is to be trained, and sets the outputs, the losses and head_parameters. */
    ls_status (*build)(ls_task *task, ls_builder *b, const ls_encoder *encoder);
    /* Adds to *out, which is NULL or has the earlier parts. The caller frees it, even after a failure. */
    ls_status (*score)(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples);
    /* Amends the config.json to save, and may add to `files`: text by name. */
    ls_status (*describe)(const ls_task *task, json_t *config, json_t *files);
    void (*release)(ls_task *task); /* optional */
    /* Optional: the names that scoring these samples gives, where they depend on the data. */
    const char *const *(*metric_names_for)(const ls_samples *samples);
    bool scores_all_at_once; /* it cannot take its data in parts */
    ls_sample_kind reads;
    unsigned takes; /* ls_task_setting bits */
};

extern const ls_task_kind ls_task_classify, ls_task_multi_label, ls_task_regress, ls_task_tag, ls_task_embed,
    ls_task_lm, ls_task_seq2seq, ls_task_image, ls_task_graph;

LS_NODISCARD ls_status ls_task_kind_find(const ls_task_kind **out, const char *name);

/* Release *task with ls_task_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_task_open(ls_task *task, const ls_dataset *dataset);
void ls_task_release(ls_task *task);

/* As the kind's encode, but a data set that is empty or of another kind is an error. */
LS_NODISCARD ls_status ls_task_encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                                      const char *known_from);

/* The plan that the kind's score takes. */
LS_NODISCARD ls_status ls_task_compile(const ls_task *task, ls_plan *plan, const ls_graph *graph,
                                       const ls_layout *layout);

/* What the kinds with a head share. */

/* Appends a text, or with `second` a pair. */
LS_NODISCARD ls_status ls_add_input(ls_samples *samples, const ls_model *model, ls_text first,
                                    const ls_text *second, size_t max_length);

/* Appends every sample's text or pair, and leaves the targets to the caller. */
LS_NODISCARD ls_status ls_task_encode_inputs(const ls_task *task, ls_samples *samples,
                                             const ls_dataset *dataset);

/* With the recipe's class weights and label smoothing, where the loss is a cross-entropy. */
LS_NODISCARD ls_status ls_task_build_head(ls_task *task, ls_builder *b, const ls_encoder *encoder);
LS_NODISCARD ls_status ls_task_describe_head(const ls_task *task, json_t *config, json_t *files);

static inline bool ls_recipe_weighs_classes(const ls_recipe *recipe) {
    return recipe->balance_classes || recipe->class_weight_count;
}

#endif
