/* How likely a causal language model finds texts. */
#ifndef LOCKSTEP_LANGUAGE_H
#define LOCKSTEP_LANGUAGE_H

#include <lockstep/context.h>

LS_BEGIN_DECLS

/* Scores each text on its own, from the start of a document, and cut at the maximum length. The model's task
 * must be "lm". `options` and `count` are as for ls_predict().
 *
 * losses: [count]: the mean cross-entropy of a text's tokens, in nats; 0 if it has none
 * token_counts: [count]: how many were scored */
LS_API LS_NODISCARD ls_status ls_score_texts(ls_context *context, const ls_text *texts, size_t count,
                                             const ls_inference_options *options, float *losses,
                                             size_t *token_counts);

LS_END_DECLS

#endif
