/* The inside of a context. */
#ifndef LS_TASKS_CONTEXT_H
#define LS_TASKS_CONTEXT_H

#include "tasks/generate.h"
#include "tasks/task.h"

#include <fenv.h>

/* The model, ready to run in one precision. */
typedef struct ls_compiled {
    ls_plan embed, predict, evaluate; /* the last is compiled by the first evaluation */
    const ls_weights *weights;        /* NULL until a call asks for this precision */
} ls_compiled;

struct ls_context {
    const ls_model *model;
    ls_layout layout;
    ls_frame frame;
    ls_pipeline *pipeline; /* NULL for none */
    ls_compiled precisions[LS_PRECISIONS];
    atomic_bool cancelled;
    ls_samples samples; /* one chunk's */
    char *text;         /* a text with its prompt */
    size_t text_capacity;
    float *rows; /* one chunk's results */
    size_t row_capacity;
    ls_generator *generator; /* NULL until the first ls_generate() */
};

/* Fails unless the model takes this kind of input. */
LS_NODISCARD ls_status ls_check_reads(const ls_model *model, ls_sample_kind given);

/* Gives the frame the weights of the named precision, and *out its plans. */
LS_NODISCARD ls_status ls_context_use_precision(ls_context *context, const char *name, ls_compiled **out);

/* Reads the options of a call that needs a head, and gives the frame the weights of their precision. */
LS_NODISCARD ls_status ls_context_use_head(ls_context *context, const ls_inference_options *given,
                                           size_t *max_length, ls_compiled **plans);

/* How the context runs a plan that goes with the frame's weights. */
ls_scoring ls_context_scoring_of(ls_context *context, const ls_plan *plan);

/* Gets ready to run the outputs of the model's own task, in the precision of the task's options. */
LS_NODISCARD ls_status ls_context_scoring(ls_context *context, const ls_task *task, ls_scoring *scoring);

/* Ends a public call that computed. */
ls_status ls_context_leave(ls_context *context, const fenv_t *callers, ls_status status);

#endif
