/* Running a model: embeddings, predictions and evaluation. */
#ifndef LOCKSTEP_CONTEXT_H
#define LOCKSTEP_CONTEXT_H

#include <lockstep/dataset.h>
#include <lockstep/layout.h>
#include <lockstep/metrics.h>
#include <lockstep/model.h>

LS_BEGIN_DECLS

/* Threads, plans and scratch memory for one model. It serves one caller at a time. */
typedef struct ls_context ls_context;

/* How inputs are read and run. Prompts are for embeddings alone, and images take only the precision. */
typedef struct ls_inference_options {
    size_t size;             /* set by ls_inference_options_init() */
    const char *prompt;      /* a prefix for every text; NULL: the named prompt */
    const char *prompt_name; /* one of the model's prompts; NULL: its default prompt, if it has one */
    int32_t max_length;      /* in tokens; 0: ls_model_max_length() */
    const char *precision;   /* "f32", "bf16", "f16" or "int8"; NULL: "f32" */
    const char *pair_prompt, *pair_prompt_name; /* in ls_evaluate(), for the texts after a sample's first */
} ls_inference_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_inference_options_init(ls_inference_options *options, size_t size);

/* `layout` may be NULL.
 * On success the caller releases *out with ls_context_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_context_create(ls_context **out, const ls_model *model,
                                                const ls_layout *layout);

/* Accepts NULL. */
LS_API void ls_context_free(ls_context *context);

/* Makes the running call, or else the next one, return LS_ERR_CANCELLED soon; a call with no texts
 * uses up a request that came too late. Safe from any thread and from a signal handler. */
LS_API void ls_context_cancel(ls_context *context);

/* How many texts this context has cut at the maximum length so far. */
LS_API uint64_t ls_context_truncated_count(const ls_context *context);

/* In the calls below, `options` may be NULL, and a text's result does not depend on the other texts.
 * The first call in each precision prepares the weights for it, which the model keeps for all its contexts.
 * With a `count` of 0 they only do that, and check the model and the options. */

/* embeddings: [count, ls_model_embedding_size()] */
LS_API LS_NODISCARD ls_status ls_embed(ls_context *context, const ls_text *texts, size_t count,
                                       const ls_inference_options *options, float *embeddings);

/* outputs: [count, ls_model_label_count()]: probabilities or, for the task "regress", values */
LS_API LS_NODISCARD ls_status ls_predict(ls_context *context, const ls_text *texts, size_t count,
                                         const ls_inference_options *options, float *outputs);

/* The same for firsts[i] beside seconds[i]. */
LS_API LS_NODISCARD ls_status ls_predict_pairs(ls_context *context, const ls_text *firsts,
                                               const ls_text *seconds, size_t count,
                                               const ls_inference_options *options, float *outputs);

/* logits: [count]; how well each passage answers the query, by a cross-encoder with one output */
LS_API LS_NODISCARD ls_status ls_rerank(ls_context *context, ls_text query, const ls_text *passages,
                                        size_t count, const ls_inference_options *options, float *logits);

/* Scores the model at ls_model_task(). The data set's labels are the model's label names or, if none of those
 * is a number, their ids. On success the caller releases *out with ls_metrics_free(); on failure *out is
 * NULL. */
LS_API LS_NODISCARD ls_status ls_evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                                          const ls_inference_options *options);

/* Adds the next samples to `part`: as many as it likes, and none once they have run out. A failure ends the
 * evaluation with that status. It must not use the context, except to cancel. */
typedef ls_status ls_part_reader(void *user, ls_dataset *part);

/* As ls_evaluate(), with the same bits, but it holds only two parts of the data at a time; the task "embed"
 * needs them all. `name` is what messages call the data. Ranks must all read the same parts. A check that
 * compares samples, such as that of a tagging scheme, sees one part. */
LS_API LS_NODISCARD ls_status ls_evaluate_parts(ls_metrics **out, ls_context *context, const char *name,
                                                ls_part_reader *read, void *user,
                                                const ls_inference_options *options);

LS_END_DECLS

#endif
