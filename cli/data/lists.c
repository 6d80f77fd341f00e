#include "data/lists.h"

#include "message.h"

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

/* pandas writes a list into a cell as ['a', "it's"]. This gives each string JSON's quotes. */
static void add_requoted(buffer *out, ls_text cell) {
    char open = '\0';
    for (size_t i = 0; i < cell.size; i++) {
        const char *c = cell.data + i;
        if (open && *c == '\\' && i + 1 < cell.size) {
            bool is_apostrophe = cell.data[++i] == '\'';
            buffer_add(out, c + is_apostrophe, 2U - is_apostrophe);
        } else if (open ? *c == open : *c == '\'' || *c == '"') {
            open = (char)(open ? '\0' : *c);
            buffer_add_string(out, "\"");
        } else if (*c == '"') {
            buffer_add_string(out, "\\\"");
        } else {
            buffer_add(out, c, 1);
        }
    }
}

static bool read_python_list(text_list *list, ls_text cell) {
    buffer json = {0};
    add_requoted(&json, cell);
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
    return expected && is_quoted ? LIST_MALFORMED : LIST_ABSENT;
}

void list_free(text_list *list) {
    free(list->items);
    json_decref(list->parsed);
}
