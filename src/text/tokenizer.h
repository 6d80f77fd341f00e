/* What the rest of the library needs from a tokenizer, beyond the public calls. */
#ifndef LS_TEXT_TOKENIZER_H
#define LS_TEXT_TOKENIZER_H

#include "text/post_processor.h"
#include "text/traced.h"

#include <lockstep/tokenizer.h>

/* As ls_tokenizer_load(). `lowers_first` is sentence-transformers' do_lower_case. */
LS_NODISCARD ls_status ls_tokenizer_open(ls_tokenizer **out, const char *folder, bool lowers_first);

bool ls_folder_has_tokenizer(const char *folder);

enum {
    LS_BYTE_TOKENS = 256
};

#define LS_PLAIN_TOKENIZER_CLASS "PreTrainedTokenizerFast"

/* The files, by name, of a tokenizer whose ids are the bytes, then an end of text if `has_end`. NULL if
 * memory runs out. The second loads them. */
json_t *ls_byte_tokenizer_files(bool has_end);
LS_NODISCARD ls_status ls_tokenizer_from_files(ls_tokenizer **out, const json_t *files);

/* A new string with the class that makes transformers build the same tokenizer; NULL if memory runs out. */
json_t *ls_tokenizer_class_name(const ls_tokenizer *tokenizer);

/* The ids of bos_token and eos_token; -1 for none. */
int32_t ls_tokenizer_start_id(const ls_tokenizer *tokenizer);
int32_t ls_tokenizer_end_id(const ls_tokenizer *tokenizer);

/* The eos_token of a tokenizer that has no pad_token; otherwise its data is NULL. */
ls_text ls_tokenizer_spare_padding(const ls_tokenizer *tokenizer);

/* A growing list of ids. Zero it to start; release `ids` with ls_free(). */
typedef struct ls_token_list {
    int32_t *ids;
    size_t count, capacity;
} ls_token_list;

LS_NODISCARD ls_status ls_token_list_add(ls_token_list *list, const int32_t *ids, size_t count);

/* Appends the ids of `text`, with special tokens, cut so that there are at most `max_length`, which is at
 * least ls_tokenizer_special_count(). *cut says whether any were dropped. A failure appends nothing. */
LS_NODISCARD ls_status ls_tokenizer_append(const ls_tokenizer *tokenizer, ls_text text, size_t max_length,
                                           ls_token_list *list, bool *cut);

/* The same for a pair, of which the longer is cut first; `max_length` is at least
 * ls_tokenizer_pair_special_count(). Each token's type id is appended to `types`. */
LS_NODISCARD ls_status ls_tokenizer_append_pair(const ls_tokenizer *tokenizer, ls_text first, ls_text second,
                                                size_t max_length, ls_token_list *list, ls_token_list *types,
                                                bool *cut);

/* Appends one token's bytes, which need not be whole characters; a special token has none. *started says
 * whether the text has had a token yet. */
LS_NODISCARD ls_status ls_tokenizer_decode_token(const ls_tokenizer *tokenizer, int32_t id, bool *started,
                                                 ls_text_buffer *out);

/* Of the bytes that `rest` starts with, which are no character, how many one U+FFFD stands for: the longest
 * start of a character, or else one. */
size_t ls_utf8_broken_size(ls_text rest);

/* A model needs a token to work on. If the list has none from `start` on, this appends the end of text, or
 * else the start, or else id 0. */
LS_NODISCARD ls_status ls_tokenizer_fill_empty(const ls_tokenizer *tokenizer, ls_token_list *list,
                                               size_t start);

/* Whether a special token comes after each text. */
bool ls_tokenizer_closes(const ls_tokenizer *tokenizer);

/* The number of special tokens around one text, and around a pair. */
size_t ls_tokenizer_special_count(const ls_tokenizer *tokenizer);
size_t ls_tokenizer_pair_special_count(const ls_tokenizer *tokenizer);

/* For callers that cut a text's tokens into windows, and put the special tokens around each. */
const ls_template *ls_tokenizer_single_template(const ls_tokenizer *tokenizer);

/* One more than the largest id that the tokenizer can give. */
size_t ls_tokenizer_id_limit(const ls_tokenizer *tokenizer);

/* model_max_length of tokenizer_config.json; SIZE_MAX if it sets none. */
size_t ls_tokenizer_max_length(const ls_tokenizer *tokenizer);

#endif
