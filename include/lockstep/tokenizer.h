/* Text to token ids, as the model's Hugging Face tokenizer gives them. */
#ifndef LOCKSTEP_TOKENIZER_H
#define LOCKSTEP_TOKENIZER_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* Immutable: threads may share one. */
typedef struct ls_tokenizer ls_tokenizer;

/* Loads the tokenizer of a model folder, from tokenizer.json or else vocab.txt.
 * On success the caller releases *out with ls_tokenizer_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_tokenizer_load(ls_tokenizer **out, const char *folder);

/* Accepts NULL. */
LS_API void ls_tokenizer_free(ls_tokenizer *tokenizer);

/* Encodes all of `text`, with special tokens. *count receives the number of ids; the first `capacity` of
 * them are written, so call again with more room if *count exceeds it. Invalid UTF-8 is LS_ERR_FORMAT. */
LS_API LS_NODISCARD ls_status ls_tokenizer_encode(const ls_tokenizer *tokenizer, ls_text text, int32_t *ids,
                                                  size_t capacity, size_t *count);

LS_END_DECLS

#endif
