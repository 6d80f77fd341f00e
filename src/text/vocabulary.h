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

/* Zero it, add every token, then index it. Until then it is only a list of strings. */
typedef struct ls_vocabulary {
    char *bytes;
    size_t byte_count, byte_capacity;
    ls_vocabulary_entry *entries;
    size_t entry_count, entry_capacity;
    size_t longest; /* in bytes */

    uint32_t *slots; /* open addressing: a few bits of the hash above an entry's number from 1; 0 if free */
    size_t slot_mask;
    size_t distinct_count, id_limit;
    ls_vocabulary_entry *by_id; /* the entries in order of id; NULL if each is at its id already */
} ls_vocabulary;

/* A token that is added twice gets the later id. */
LS_NODISCARD ls_status ls_vocabulary_add(ls_vocabulary *vocabulary, ls_text token, int32_t id);
LS_NODISCARD ls_status ls_vocabulary_index(ls_vocabulary *vocabulary);

/* The id, or LS_NO_TOKEN. */
int32_t ls_vocabulary_find(const ls_vocabulary *vocabulary, ls_text token);

static inline ls_text ls_vocabulary_at(const ls_vocabulary *vocabulary, size_t index) {
    const ls_vocabulary_entry *entry = &vocabulary->entries[index];
    return (ls_text){vocabulary->bytes + entry->offset, entry->size};
}

/* The token that has `id`. Its data is NULL if there is none. */
ls_text ls_vocabulary_token(const ls_vocabulary *vocabulary, int32_t id);

/* Leaves it zeroed. */
void ls_vocabulary_release(ls_vocabulary *vocabulary);

#endif
