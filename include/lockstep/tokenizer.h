/* Text to token ids and back, as the model's Hugging Face tokenizer does it. */
#ifndef LOCKSTEP_TOKENIZER_H
#define LOCKSTEP_TOKENIZER_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* Immutable: threads may share one. */
typedef struct ls_tokenizer ls_tokenizer;

/* Loads the tokenizer of a model folder, from tokenizer.json, or else vocab.txt, or else vocab.json and
 * merges.txt. On success the caller releases *out with ls_tokenizer_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_tokenizer_load(ls_tokenizer **out, const char *folder);

/* Accepts NULL. */
LS_API void ls_tokenizer_free(ls_tokenizer *tokenizer);

/* Encodes all of `text`, with special tokens. *count receives the number of ids; the first `capacity` of
 * them are written, so call again with more room if *count exceeds it. Invalid UTF-8 is LS_ERR_FORMAT. */
LS_API LS_NODISCARD ls_status ls_tokenizer_encode(const ls_tokenizer *tokenizer, ls_text text, int32_t *ids,
                                                  size_t capacity, size_t *count);

/* Turns ids into UTF-8, with no terminator. *size receives its length; the first `capacity` bytes are
 * written, so call again with more room if *size exceeds it. An id that has no token gives nothing, and
 * tokens that hold only part of a character give U+FFFD. */
LS_API LS_NODISCARD ls_status ls_tokenizer_decode(const ls_tokenizer *tokenizer, const int32_t *ids,
                                                  size_t count, bool skip_special_tokens, char *text,
                                                  size_t capacity, size_t *size);

/* The tokens of one input, and where each came from. It is for one thread at a time, and can be reused. */
typedef struct ls_encoding ls_encoding;

typedef struct ls_encoding_options {
    size_t size;            /* set by ls_encoding_options_init() */
    size_t max_length;      /* in tokens, special ones included; the longer of a pair is cut first. 0: none */
    bool no_special_tokens; /* adds none around the texts */
    bool add_prefix_space;  /* a byte-level tokenizer starts each text or word as if a space came before it */
} ls_encoding_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_encoding_options_init(ls_encoding_options *options, size_t size);

/* Makes an empty encoding. Keeps `tokenizer`; `options` may be NULL.
 * On success the caller releases *out with ls_encoding_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_encoding_create(ls_encoding **out, const ls_tokenizer *tokenizer,
                                                 const ls_encoding_options *options);

/* Accepts NULL. */
LS_API void ls_encoding_free(ls_encoding *encoding);

/* These replace the tokens with those of a text, of a pair of texts, or of one text that is already split
 * into words. No text is kept. A failure leaves the encoding empty. */
LS_API LS_NODISCARD ls_status ls_encoding_set_text(ls_encoding *encoding, ls_text text);
LS_API LS_NODISCARD ls_status ls_encoding_set_pair(ls_encoding *encoding, ls_text first, ls_text second);
LS_API LS_NODISCARD ls_status ls_encoding_set_words(ls_encoding *encoding, const ls_text *words,
                                                    size_t count);

/* The number of tokens. */
LS_API size_t ls_encoding_length(const ls_encoding *encoding);

/* Whether max_length dropped any. */
LS_API bool ls_encoding_truncated(const ls_encoding *encoding);

/* From `start` up to, but not including, `end`. */
typedef struct ls_text_span {
    size_t start, end;
} ls_text_span;

/* The rest give an array with an item for each token, valid until the encoding is next set or is freed. */

LS_API const int32_t *ls_encoding_ids(const ls_encoding *encoding);
LS_API const int32_t *ls_encoding_type_ids(const ls_encoding *encoding);

/* 0 in the first text, 1 in the second of a pair, and -1 for a special token that was added. */
LS_API const int32_t *ls_encoding_text_indices(const ls_encoding *encoding);

/* Which word of its text, from 0; -1 for a special token that was added. */
LS_API const int32_t *ls_encoding_word_indices(const ls_encoding *encoding);

/* The place in the text or word as it was given, in bytes or in code points; 0 to 0 for a special token that
 * was added. Tokens that share a character each span all of it. */
LS_API const ls_text_span *ls_encoding_byte_offsets(const ls_encoding *encoding);
LS_API const ls_text_span *ls_encoding_char_offsets(const ls_encoding *encoding);

LS_END_DECLS

#endif
