#include "data/lists.h"

#include "message.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void list_add(text_list *list, ls_text item) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        list->items = must_have(realloc(list->items, list->capacity * sizeof *list->items));
    }
    list->items[list->count++] = item;
}

void list_add_split(text_list *list, ls_text field, const char *separator) {
    size_t width = strlen(separator);
    for (size_t at = 0; at < field.size;) {
        const char *start = field.data + at, *end = memmem(start, field.size - at, separator, width);
        ls_text part = {start, end ? (size_t)(end - start) : field.size - at};
        if (!is_blank(part))
            list_add(list, part);
        at += part.size + width;
    }
}

/* Adds the string that starts at `at` in JSON's quotes, and returns where it ends. */
static size_t add_python_string(buffer *out, ls_text cell, size_t at) {
    char quote = cell.data[at];
    buffer_add_string(out, "\"");
    for (at++; at < cell.size && cell.data[at] != quote; at++) {
        bool is_escape = cell.data[at] == '\\' && at + 1 < cell.size;
        at += is_escape;
        if (is_escape ? cell.data[at] != '\'' : cell.data[at] == '"')
            buffer_add_string(out, "\\");
        buffer_add(out, cell.data + at, 1);
    }
    buffer_add_string(out, "\"");
    return at + 1;
}

static size_t add_python_number(buffer *out, ls_text cell, size_t at) {
    buffer_add_string(out, "\"");
    for (; at < cell.size && (isdigit((unsigned char)cell.data[at]) || cell.data[at] == '.'); at++)
        buffer_add(out, cell.data + at, 1);
    buffer_add_string(out, "\"");
    return at;
}

/* pandas writes a list into a cell as ['a', "it's"], and an array as ['a' 'b'] or [3 7]. This makes either a
 * JSON array of strings. */
static void add_as_json(buffer *out, ls_text cell) {
    bool after_item = false;
    for (size_t at = 0; at < cell.size;) {
        char c = cell.data[at];
        if (c == '\'' || c == '"' || isdigit((unsigned char)c)) {
            buffer_add_string(out, after_item ? "," : "");
            at = (isdigit((unsigned char)c) ? add_python_number : add_python_string)(out, cell, at);
            after_item = true;
        } else {
            buffer_add(out, cell.data + at++, 1);
            after_item &= c != ',';
        }
    }
}

static bool read_python_list(text_list *list, ls_text cell) {
    buffer json = {0};
    add_as_json(&json, cell);
    list->parsed = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
    buffer_free(&json);
    for (size_t i = 0; i < json_array_size(list->parsed); i++) {
        const json_t *item = json_array_get(list->parsed, i);
        if (!json_is_string(item))
            return false;
        list_add(list, (ls_text){json_string_value(item), json_string_length(item)});
    }
    return list->parsed != NULL;
}

static bool read_json_list(text_list *list, const input *in, size_t column) {
    const ls_text *items;
    size_t count;
    ls_status status = ls_table_field_items(in->table, column, &items, NULL, &count);
    if (status == LS_ERR_BAD_ROW)
        return false;
    check(status);
    for (size_t i = 0; i < count; i++)
        list_add(list, items[i]);
    return true;
}

/* The first byte from *at on that is not a space, which is taken; NUL at the end. */
static char next_mark(ls_text cell, size_t *at) {
    while (*at < cell.size && cell.data[*at] == ' ')
        ++*at;
    return (char)(*at < cell.size ? cell.data[(*at)++] : '\0');
}

list_outcome list_read(text_list *list, const input *in, const ls_text *fields, size_t column,
                       bool expected) {
    list->count = 0;
    json_decref(list->parsed);
    list->parsed = NULL;
    if (ls_table_field_is_nested(in->table, column))
        return read_json_list(list, in, column) ? LIST_READ : LIST_MALFORMED;

    size_t at = 0;
    ls_text cell = fields[column];
    if (!(expected || input_has_format(in, "csv") || input_has_format(in, "tsv")) ||
        next_mark(cell, &at) != '[')
        return LIST_ABSENT;
    char first = next_mark(cell, &at);
    bool is_quoted = first == '"' || first == '\'';
    if (!expected && !is_quoted && first != ']')
        return LIST_ABSENT;
    if (read_json_list(list, in, column) || read_python_list(list, cell))
        return LIST_READ;
    list->count = 0;
    return is_quoted && (expected || cell.data[cell.size - 1] == ']') ? LIST_MALFORMED : LIST_ABSENT;
}

void list_free(text_list *list) {
    free(list->items);
    json_decref(list->parsed);
}
