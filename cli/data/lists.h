/* Fields that hold several texts: labels, words, tags or negatives. */
#ifndef CLI_DATA_LISTS_H
#define CLI_DATA_LISTS_H

#include "input.h"

/* Starts zeroed, and can be filled again. */
typedef struct text_list {
    ls_text *items;
    size_t count, capacity;
    json_t *parsed; /* owns the items' bytes, if they are not the record's */
} text_list;

typedef enum list_outcome {
    LIST_READ,
    LIST_ABSENT,   /* the field is a single value, and the list is empty */
    LIST_MALFORMED /* an object, or an array with something other than strings and numbers */
} list_outcome;

/* Reads a field of the latest record: a JSON array, or a CSV cell that spells one as JSON or Python does.
 * Unless a list is `expected`, a cell of bare numbers, such as [0, 5], is a single value. */
list_outcome list_read(text_list *list, const input *in, const ls_text *fields, size_t column, bool expected);

/* Appends an item, whose bytes are not copied. */
void list_add(text_list *list, ls_text item);

/* Appends the parts of `field` that are not blank. */
void list_add_split(text_list *list, ls_text field, const char *separator);

void list_free(text_list *list);

#endif
