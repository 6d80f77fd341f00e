/* The files that hold a vocabulary. Each reader adds to empty lists, and leaves the vocabulary unindexed. */
#ifndef LS_TEXT_VOCABULARY_FILES_H
#define LS_TEXT_VOCABULARY_FILES_H

#include "text/vocabulary.h"

#include <jansson.h>

/* The long lists of a tokenizer's model. Set the first two fields, and zero the rest. */
typedef struct ls_model_lists {
    ls_vocabulary *vocabulary;
    /* Scores are read as `tokenizers` reads them, which can be a bit off, and not as Python does. That bit
     * decides between ways to split a word that would otherwise tie. */
    bool rounds_scores_twice;
    ls_vocabulary merges; /* the left half of each, then its right */
    double *scores;       /* by id, if the vocabulary is a list */
    size_t score_count, score_capacity;
} ls_model_lists;

/* Reads folder/tokenizer.json. model.vocab and model.merges go into `lists`, and *rest receives the other
 * fields. Release *rest with json_decref(), even after a failure. */
LS_NODISCARD ls_status ls_read_tokenizer_json(const char *folder, ls_model_lists *lists, json_t **rest);

/* The same lists from a tokenizer.json that has been parsed whole. */
LS_NODISCARD ls_status ls_add_parsed_lists(ls_model_lists *lists, const json_t *model);

/* Reads folder/vocab.txt: a token a line, numbered from 0. */
LS_NODISCARD ls_status ls_read_vocab_txt(const char *folder, ls_model_lists *lists);

/* Reads folder/vocab.json and folder/merges.txt. */
LS_NODISCARD ls_status ls_read_vocab_json(const char *folder, ls_model_lists *lists);

/* Empties all but the vocabulary. */
void ls_model_lists_release(ls_model_lists *lists);

#endif
