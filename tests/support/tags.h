/* Sentences written as strings, and entities found by brute force. */
#ifndef LS_TEST_TAGS_H
#define LS_TEST_TAGS_H

#include "support/models.h"

enum {
    MAX_WORDS = 128
};

typedef struct word_list {
    size_t count;
    ls_text items[MAX_WORDS];
} word_list;

static inline word_list words_of(const char *spaced) {
    word_list list = {0};
    for (const char *at = spaced; *at; at += *at == ' ') {
        assert_true(list.count < MAX_WORDS);
        list.items[list.count++] = (ls_text){at, strcspn(at, " ")};
        at += strcspn(at, " ");
    }
    return list;
}

/* Lines are counted as in a CoNLL file, from *line on. */
static inline void add_sentence(ls_dataset *dataset, const word_list *words, const word_list *tags,
                                uint64_t *line) {
    uint64_t lines[MAX_WORDS];
    for (size_t i = 0; i < tags->count; i++)
        lines[i] = (*line)++;
    ++*line;
    assert_ok(ls_dataset_add_words(dataset, words->items, tags->items, lines, tags->count));
}

/* Every tag is O, or a letter, a hyphen and a type. */
static inline bool are_joined(ls_text before, ls_text tag) {
    return strchr("BI", before.data[0]) && strchr("IE", tag.data[0]) && before.size == tag.size &&
           memcmp(before.data + 1, tag.data + 1, tag.size - 1) == 0;
}

static inline bool is_entity(const word_list *tags, size_t start, size_t end) {
    for (size_t i = start + 1; i < end; i++)
        if (!are_joined(tags->items[i - 1], tags->items[i]))
            return false;
    return tags->items[start].data[0] != 'O' &&
           (start == 0 || !are_joined(tags->items[start - 1], tags->items[start])) &&
           (end == tags->count || !are_joined(tags->items[end - 1], tags->items[end]));
}

typedef struct entity_counts {
    double real, found, correct;
} entity_counts;

/* Types differ in their first letter. */
static inline void count_entities(entity_counts *counts, const word_list *truth, const word_list *guess) {
    size_t count = LS_MIN(truth->count, guess->count);
    assert_int_equal(truth->count, guess->count);
    for (size_t start = 0; start < count; start++)
        for (size_t end = start + 1; end <= count; end++) {
            bool real = is_entity(truth, start, end), found = is_entity(guess, start, end);
            counts->real += real;
            counts->found += found;
            counts->correct += real && found && truth->items[start].data[2] == guess->items[start].data[2];
        }
}

static inline double f1_of(entity_counts counts) {
    return 2 * counts.correct / (counts.real + counts.found);
}

#endif
