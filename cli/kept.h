/* --keep-columns: input fields that are copied to the output, under names that collide with nothing. */
#ifndef CLI_KEPT_H
#define CLI_KEPT_H

#include "input.h"

typedef struct kept_columns {
    column_list columns;
    json_t *names; /* an array, with a string for each column */
} kept_columns;

/* `results` is an array of the names that the command's own fields have, or NULL. It is released. */
void kept_columns_choose(kept_columns *kept, const input *in, const string_list *wanted, json_t *results);
void kept_columns_free(kept_columns *kept);

/* Adds `"name": "value", ` for each of a row's kept `fields`. */
void kept_columns_add_json(const kept_columns *kept, const ls_text *fields, buffer *out);

#define KEEP_COLUMNS_FLAG                                                                                    \
    {                                                                                                        \
        "--keep-columns", "A,B", FLAG_LIST, SETTING(kept_columns),                                           \
            .help = "copy these columns, or \"all\", from each row to its result"                            \
    }

#endif
