/* A command line under construction. */
#ifndef CLI_VERIFY_WORDS_H
#define CLI_VERIFY_WORDS_H

#include "buffer.h"

/* Starts zeroed, and owns its words. Once it has any, NULL follows them. */
typedef struct words {
    char **items;
    size_t count;
} words;

PRINTF_LIKE(2) void words_add(words *list, const char *format, ...);
void words_add_all(words *list, const words *more);

/* Cuts `text` at its spaces. */
words words_split(const char *text);

/* Whether a word is the flag `name`, with or without "=value". */
bool word_is_flag(const char *word, const char *name);

void words_free(words *list);

#endif
