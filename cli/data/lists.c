#include "data/lists.h"

#include "input.h"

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

static json_t *parse_array(ls_text field) {
    size_t start = 0;
    while (start < field.size && field.data[start] == ' ')
        start++;
    if (start == field.size || field.data[start] != '[')
        return NULL;
    buffer json = {0};
    add_requoted(&json, field);
    json_t *array = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
    buffer_free(&json);
    return array;
}

list_outcome list_read(text_list *list, const ls_table *table, const ls_text *fields, size_t column) {
    list->count = 0;
    json_decref(list->parsed);
    list->parsed = parse_array(fields[column]);
    if (!list->parsed)
        return ls_table_field_is_nested(table, column) ? LIST_MALFORMED : LIST_ABSENT;
    for (size_t i = 0; i < json_array_size(list->parsed); i++) {
        json_t *item = json_array_get(list->parsed, i);
        if (json_is_integer(item)) {
            item = must_have(json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(item)));
            json_array_set_new(list->parsed, i, item);
        }
        if (!json_is_string(item))
            return LIST_MALFORMED;
        list_add(list, (ls_text){json_string_value(item), json_string_length(item)});
    }
    return LIST_READ;
}

void list_free(text_list *list) {
    free(list->items);
    json_decref(list->parsed);
}
