/* Tagging: the entities that a model for the task "tag" finds in texts. */
#ifndef LOCKSTEP_ENTITIES_H
#define LOCKSTEP_ENTITIES_H

#include <lockstep/context.h>
#include <lockstep/tokenizer.h>

LS_BEGIN_DECLS

/* What one call found in all its texts. Its strings are the model's or its own: free it before the model. */
typedef struct ls_entities ls_entities;

/* Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_entity {
    const char *type;   /* "PER" for B-PER and I-PER. With plain tags, each word not tagged O is an entity */
    ls_text_span words; /* counted from 0 */
    ls_text_span bytes; /* in the text, or in the words joined by single spaces */
    ls_text_span chars; /* the same in code points */
    float score;        /* the mean, over its words, of the probability of the word's tag */
} ls_entity;

/* In both calls a word's tag is that of its first token. A text that exceeds the maximum length is read in
 * overlapping windows, and none of it is cut. A text's result does not depend on the other texts. `options`
 * may be NULL. With a `count` of 0 they only check the model and the options.
 * On success the caller releases *out with ls_entities_free(); on failure *out is NULL. */

/* The model's tokenizer decides what a word is. */
LS_API LS_NODISCARD ls_status ls_tag_texts(ls_entities **out, ls_context *context, const ls_text *texts,
                                           size_t count, const ls_inference_options *options);

/* `words` are those of `count` sentences, end to end, and lengths[i] of them make sentence i. */
LS_API LS_NODISCARD ls_status ls_tag_words(ls_entities **out, ls_context *context, const ls_text *words,
                                           const size_t *lengths, size_t count,
                                           const ls_inference_options *options);

/* Accepts NULL. */
LS_API void ls_entities_free(ls_entities *entities);

/* Entity `index` of text or sentence `text`, in reading order; NULL past the last. */
LS_API const ls_entity *ls_entities_get(const ls_entities *entities, size_t text, size_t index);

/* The tag of one word, such as "B-PER" or "O"; NULL past the last word. */
LS_API const char *ls_entities_word_tag(const ls_entities *entities, size_t text, size_t word);

LS_END_DECLS

#endif
