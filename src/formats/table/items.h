/* The items of a field that is a list. */
#ifndef LS_TABLE_ITEMS_H
#define LS_TABLE_ITEMS_H

#include "formats/table/row.h"

/* Starts zeroed, and keeps its memory from one list to the next. */
typedef struct ls_items {
    ls_row decoded; /* a field for each item */
    ls_text *texts;
    uint64_t *lines;
    size_t text_capacity, line_capacity;
} ls_items;

/* Takes apart a JSON array of strings and numbers; an empty field has no items. Item i is on line
 * `line + i * line_step`. Anything else is LS_ERR_BAD_ROW, with a message that continues "the field ...". */
LS_NODISCARD ls_status ls_items_split(ls_items *items, ls_text field, uint64_t line, uint64_t line_step);
void ls_items_free(ls_items *items);

#endif
