/* Token strings and their ids. */
#ifndef LS_TEXT_VOCABULARY_H
#define LS_TEXT_VOCABULARY_H

#include "core/status.h"

enum {
    LS_NO_TOKEN = -1,
    LS_MAX_TOKEN_BYTES = 1024,
    LS_MAX_TOKENS = 4000000
};

typedef struct ls_vocabulary_entry {
    uint32_t offset, size; /* in `bytes` */
    int32_t id;
} ls_vocabulary_entry;

/* Zero it, add every token, then index it. */
typedef struct ls_vocabulary {
    char *bytes;
    size_t byte_count, byte_capacity;
    ls_vocabulary_entry *entries;
    size_t entry_count, entry_capacity;
    size_t longest; /* in bytes */

    uint32_t *slots; /* open addressing: a few bits of the hash above an entry's number from 1; 0 if free */
    size_t slot_mask;
    size_t distinct_count, id_limit;
} ls_vocabulary;

/* A token that is added twice gets the later id. */
LS_NODISCARD ls_status ls_vocabulary_add(ls_vocabulary *vocabulary, ls_text token, int32_t id);
LS_NODISCARD ls_status ls_vocabulary_index(ls_vocabulary *vocabulary);

/* The id, or LS_NO_TOKEN. */
int32_t ls_vocabulary_find(const ls_vocabulary *vocabulary, ls_text token);

/* Leaves it zeroed. */
void ls_vocabulary_release(ls_vocabulary *vocabulary);

#endif
