/* Streams the rows of CSV, TSV, JSON Lines, JSON array, CoNLL and plain text files, gzipped or not. */
#ifndef LOCKSTEP_TABLE_H
#define LOCKSTEP_TABLE_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* A column index that has not been chosen. */
#define LS_NO_COLUMN SIZE_MAX

typedef struct ls_table ls_table;

typedef struct ls_table_options {
    size_t size;          /* set by ls_table_options_init() */
    const char *format;   /* "csv", "tsv", "jsonl", "json", "conll" or "text"; NULL: by name, else content */
    const char *encoding; /* an iconv name; NULL means UTF-8 */
    char delimiter;       /* of a CSV file; 0: inferred */
    bool no_header;       /* the first row of a CSV or TSV file is data */
    bool needs_columns;   /* input with no telling extension is never taken for plain text */
    bool allow_empty;     /* empty input is a table with no columns, and not an error */

    /* Names that help to find the header. Each list ends with NULL, or is NULL; numbers in it are ignored. */
    const char *const *given_names;  /* a row with one of these is the header, whatever stands above it */
    const char *const *likely_names; /* the same, if only titles stand above it */

    /* The records are sentences of words: a .txt, .tsv or unknown file is CoNLL if its content is, and
     * ls_table_infer_columns() looks for names such as "tokens" and "ner_tags". */
    bool expects_words;

    /* Plain text is one record, of up to 1 GiB, with its blank lines; every line break in it is a line feed.
     */
    bool whole_text;
} ls_table_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_table_options_init(ls_table_options *options, size_t size);

/* Opens `path`, or standard input for "-". `options` may be NULL.
 * On success the caller releases *out with ls_table_close(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_table_open(ls_table **out, const char *path,
                                            const ls_table_options *options);

/* Accepts NULL. */
LS_API void ls_table_close(ls_table *table);

/* One of the names that ls_table_options.format takes. */
LS_API const char *ls_table_format_name(const ls_table *table);

/* The format was judged by the content: neither the options nor the extension gave it. */
LS_API bool ls_table_format_is_guessed(const ls_table *table);

/* Plain text has one column, "text". CoNLL has "tokens" and, unless its lines hold only words, "tags"; a
 * record is a sentence, and each field a JSON array. Without a header, the columns are named "1", "2" and so
 * on. */
LS_API size_t ls_table_column_count(const ls_table *table);
LS_API const char *ls_table_column_name(const ls_table *table, size_t column);

/* Finds a column by name, or by its number from 1. A failure's message lists the columns. */
LS_API LS_NODISCARD ls_status ls_table_find_column(const ls_table *table, const char *name, size_t *column);

/* Chooses whichever of *text and *label is LS_NO_COLUMN, or fails if the choice is ambiguous.
 * `label` is NULL when no label is wanted. */
LS_API LS_NODISCARD ls_status ls_table_infer_columns(const ls_table *table, size_t *text, size_t *label);

/* Points *fields at the next record: one field of valid UTF-8 for each column, valid until the next call.
 * At the end *fields is NULL. After LS_ERR_BAD_ROW, the next call goes on with the row that follows. */
LS_API LS_NODISCARD ls_status ls_table_next(ls_table *table, const ls_text **fields);

/* In the latest record, this field is the text of a JSON array or object. */
LS_API bool ls_table_field_is_nested(const ls_table *table, size_t column);

/* The items of a field of the latest record that is a JSON array of strings or numbers, as CoNLL's are.
 * Numbers come as they are spelled. An item's line is its own in CoNLL, and otherwise the record's. An empty
 * or null field has no items; any other is LS_ERR_BAD_ROW. Both arrays are valid until ls_table_next(), or
 * this call for the same column. `lines` may be NULL. */
LS_API LS_NODISCARD ls_status ls_table_field_items(ls_table *table, size_t column, const ls_text **items,
                                                   const uint64_t **lines, size_t *count);

/* The line, from 1, on which the latest record or bad row starts. */
LS_API uint64_t ls_table_line(const ls_table *table);

LS_END_DECLS

#endif
