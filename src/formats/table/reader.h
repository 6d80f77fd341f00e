/* What the reader of each format provides. */
#ifndef LS_TABLE_READER_H
#define LS_TABLE_READER_H

#include "formats/table/row.h"
#include "formats/table/source.h"

#include <lockstep/table.h>

typedef enum ls_table_format {
    LS_TABLE_UNKNOWN,
    LS_TABLE_CSV,
    LS_TABLE_TSV,
    LS_TABLE_JSON_LINES,
    LS_TABLE_JSON,
    LS_TABLE_CONLL,
    LS_TABLE_TEXT
} ls_table_format;

typedef struct ls_reader ls_reader;
struct ls_reader {
    ls_source source;
    ls_table_format format;
    bool guessed; /* the format was judged by the content */
    bool allow_empty, expects_words;

    ls_row names;      /* distinct, and none is empty */
    bool *shared_name; /* for each column: the header gave its name to a later one too. May be NULL */
    bool numbered;     /* there is no header */

    /* Fills `row` with a field for each name, or with none at the end, and sets its line even if it is bad.
     * Where it resumes depends on the source's position alone, so that callers can look ahead. */
    ls_status (*next)(ls_reader *reader, ls_row *row);
    void (*free_state)(void *state);
    void *state;
};

/* Sets the format from the options, the path or the content. Refuses binary files.
 * It stays unknown if the input is empty. */
LS_NODISCARD ls_status ls_choose_format(ls_reader *reader, const char *path, const ls_table_options *options);

/* Judges by the coming lines, without taking them. */
LS_NODISCARD ls_status ls_looks_like_conll(ls_source *source, bool *verdict);

/* Each sets the names and the functions. If it fails, what it has set is still the reader's to free. */
LS_NODISCARD ls_status ls_open_delimited(ls_reader *reader, const ls_table_options *options);
LS_NODISCARD ls_status ls_open_json(ls_reader *reader);
LS_NODISCARD ls_status ls_open_conll(ls_reader *reader);
LS_NODISCARD ls_status ls_open_text(ls_reader *reader, bool whole);
LS_NODISCARD ls_status ls_open_empty(ls_reader *reader); /* fails unless that is allowed */

const char *ls_format_name(ls_table_format format);

/* ls_table_find_column() and ls_table_infer_columns(). */
LS_NODISCARD ls_status ls_find_column(ls_reader *reader, const char *name, size_t *column);
LS_NODISCARD ls_status ls_infer_columns(ls_reader *reader, size_t *text, size_t *label);

#endif
