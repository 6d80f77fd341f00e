#include "kept.h"

#include "message.h"

#include <stdlib.h>
#include <string.h>

/* `taken` has a mark for each of the table's columns, so that none is kept twice. */
static void keep(column_list *columns, bool *taken, size_t column) {
    if (!taken[column])
        columns->items[columns->count++] = column;
    taken[column] = true;
}

static void keep_listed(column_list *columns, bool *taken, const ls_table *table, const char *list) {
    size_t column;
    if (strcmp(list, "all") == 0) {
        for (column = 0; column < ls_table_column_count(table); column++)
            keep(columns, taken, column);
    } else if (ls_table_find_column(table, list, &column) == LS_OK) { /* A name may contain a comma. */
        keep(columns, taken, column);
    } else {
        char *copy = must_have(strdup(list));
        for (char *rest = copy; rest;) {
            const char *name = strsep(&rest, ",");
            check(ls_table_find_column(table, name + strspn(name, " "), &column));
            keep(columns, taken, column);
        }
        free(copy);
    }
}

/* Adds `name` to the set `used`, or returns false if it is there already. */
static bool claim(json_t *used, const char *name) {
    if (json_object_get(used, name))
        return false;
    json_put(used, name, json_true());
    return true;
}

/* "input_label"; failing that, "input_label_3" for the third column, and so on upwards. */
static json_t *claim_other_name(json_t *used, const char *name, size_t column) {
    buffer other = {0};
    buffer_printf(&other, "input_%s", name);
    for (size_t number = column + 1, stem = other.size; !claim(used, other.data); number++) {
        other.size = stem;
        buffer_printf(&other, "_%zu", number);
    }
    note("Column \"%s\" is kept as \"%s\"", name, other.data);
    json_t *claimed = must_have(json_string(other.data));
    buffer_free(&other);
    return claimed;
}

static json_t *choose_names(const column_list *columns, const ls_table *table, const json_t *results) {
    json_t *used = must_have(json_object()), *names = must_have(json_array());
    for (size_t i = 0; i < json_array_size(results); i++)
        claim(used, json_string_value(json_array_get(results, i)));

    /* Every column that can keep its own name does, before any other is renamed. */
    bool *unchanged = allocate(columns->count, sizeof *unchanged);
    for (size_t i = 0; i < columns->count; i++)
        unchanged[i] = claim(used, ls_table_column_name(table, columns->items[i]));
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = ls_table_column_name(table, columns->items[i]);
        json_push(names, unchanged[i] ? json_string(name) : claim_other_name(used, name, columns->items[i]));
    }
    free(unchanged);
    json_decref(used);
    return names;
}

void kept_columns_choose(kept_columns *kept, const input *in, const string_list *wanted, json_t *results) {
    if (!in->table) { /* an image's result always names its file, which is field 0 */
        *kept = (kept_columns){{allocate(1, sizeof(size_t)), 1}, must_have(json_pack("[s]", "file"))};
        json_decref(results);
        return;
    }
    size_t width = ls_table_column_count(in->table);
    bool *taken = allocate(width, sizeof *taken);
    kept->columns = (column_list){allocate(width, sizeof(size_t)), 0};
    for (size_t i = 0; width && i < wanted->count; i++)
        keep_listed(&kept->columns, taken, in->table, wanted->items[i]);
    kept->names = choose_names(&kept->columns, in->table, results);
    free(taken);
    json_decref(results);
}

void kept_columns_free(kept_columns *kept) {
    free(kept->columns.items);
    json_decref(kept->names);
}

void kept_columns_add_json(const kept_columns *kept, const ls_text *fields, buffer *out) {
    for (size_t i = 0; i < kept->columns.count; i++) {
        buffer_add_json(out, json_incref(json_array_get(kept->names, i)));
        buffer_add_string(out, ": ");
        buffer_add_json(out, json_stringn_nocheck(fields[i].data, fields[i].size));
        buffer_add_string(out, ", ");
    }
}
