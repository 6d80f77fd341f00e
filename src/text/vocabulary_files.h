/* The two files that hold a vocabulary. Each reader adds tokens to an empty one, and leaves it unindexed. */
#ifndef LS_TEXT_VOCABULARY_FILES_H
#define LS_TEXT_VOCABULARY_FILES_H

#include "text/vocabulary.h"

#include <jansson.h>

/* Reads folder/tokenizer.json. model.vocab goes into `vocabulary` if it is an object, and *rest receives the
 * other fields. Release *rest with json_decref(), even after a failure. */
LS_NODISCARD ls_status ls_read_tokenizer_json(const char *folder, ls_vocabulary *vocabulary, json_t **rest);

/* Reads folder/vocab.txt: a token a line, numbered from 0. */
LS_NODISCARD ls_status ls_read_vocab_txt(const char *folder, ls_vocabulary *vocabulary);

#endif
