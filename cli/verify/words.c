#include "verify/words.h"

#include <stdlib.h>
#include <string.h>

void words_add(words *list, const char *format, ...) {
    buffer word = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&word, format, arguments);
    va_end(arguments);
    list->items = must_have(realloc(list->items, (list->count + 2) * sizeof *list->items));
    list->items[list->count++] = word.data;
    list->items[list->count] = NULL;
}

void words_add_all(words *list, const words *more) {
    for (size_t i = 0; i < more->count; i++)
        words_add(list, "%s", more->items[i]);
}

words words_split(const char *text) {
    words list = {0};
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        size_t length = strcspn(text, " ");
        words_add(&list, "%.*s", (int)length, text);
        text += length;
    }
    return list;
}

bool word_is_flag(const char *word, const char *name) {
    return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

void words_free(words *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (words){0};
}
