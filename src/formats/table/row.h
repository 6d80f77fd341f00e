/* A record's fields, and the first records of a table. */
#ifndef LS_TABLE_ROW_H
#define LS_TABLE_ROW_H

#include "core/status.h"

enum {
    LS_MAX_COLUMNS = 16384,
    LS_SAMPLE_ROWS = 100,
    LS_SAMPLE_BYTES = 4 << 20
};

typedef struct ls_span {
    size_t start, size;
    bool nested; /* the field spells a JSON array or object */
} ls_span;

/* Starts zeroed, and keeps its memory from one record to the next. A NUL follows each field. */
typedef struct ls_row {
    uint64_t line;
    size_t count;
    ls_span *spans; /* of `bytes` */
    char *bytes;
    size_t size, span_capacity, byte_capacity;
} ls_row;

void ls_row_clear(ls_row *row);
void ls_row_free(ls_row *row);

/* Adds empty fields until there are `count`. */
LS_NODISCARD ls_status ls_row_widen(ls_row *row, size_t count);

/* Copies `text` into a field, widening the row if need be. */
LS_NODISCARD ls_status ls_row_set(ls_row *row, size_t column, ls_text text);

/* Empty beyond the row's end. */
ls_text ls_row_field(const ls_row *row, size_t column);

/* How many fields hold more than white space, and how many there are up to the last of those. */
size_t ls_row_filled(const ls_row *row);
size_t ls_row_extent(const ls_row *row);

/* Equal but for letter case, padding and empty fields at the end. */
bool ls_rows_match(const ls_row *a, const ls_row *b);

typedef struct ls_table_sample {
    size_t count;
    ls_row rows[LS_SAMPLE_ROWS];
} ls_table_sample;

void ls_sample_free(ls_table_sample *sample);

/* What one column holds in some rows. Empty fields are not counted. */
typedef struct ls_profile {
    size_t values;
    size_t distinct;
    size_t figures;
    size_t phrases; /* of two words or more, and not figures */
} ls_profile;

ls_profile ls_profile_column(const ls_row *rows, size_t count, size_t column);

#endif
