/* Tells a header from a title and from a record. */
#ifndef LS_TABLE_HEADER_H
#define LS_TABLE_HEADER_H

#include "formats/table/row.h"

#include <lockstep/table.h>

enum {
    LS_MAX_TITLE_ROWS = 20
};

typedef enum ls_verdict {
    LS_IS_HEADER,
    LS_MAY_BE_HEADER, /* nothing speaks against it */
    LS_IS_RECORD,
    LS_IS_MISPLACED_HEADER /* what is above it may be records */
} ls_verdict;

size_t ls_count_known_names(const ls_row *row);

/* `names` is a list as in ls_table_options. */
bool ls_is_listed_name(ls_text cell, const char *const *names);
size_t ls_count_names(const ls_row *row, const char *const *names);

/* The row is a header whatever follows it: all names, one of them well known, and not a sentence with commas.
 */
bool ls_is_plain_header(const ls_row *row);

/* Sets *index to the row that is the header, or failing that to the first, and says which it is.
 * The sample is not empty. */
ls_verdict ls_find_header(const ls_table_sample *sample, size_t usual_width, const ls_table_options *options,
                          size_t *index);

#endif
