/* An input file, with its text and label columns chosen. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "buffer.h"
#include "settings.h"

#define INPUT_HELP                                                                                           \
    "FILE is CSV, TSV, JSON Lines, a JSON array or plain text with one sample on each line. It may be "      \
    "gzipped, and - is standard input."

/* For a command's `operand`. */
#define FILE_OPERAND                                                                                         \
    { "FILE", NULL, FLAG_NAME, SETTING(file), .required = true, .help = INPUT_HELP }

typedef struct column_list {
    size_t *items;
    size_t count;
} column_list;

typedef struct input {
    const char *name; /* for messages */
    ls_table *table;
    column_list text_columns;
    size_t label_column, weight_column; /* LS_NO_COLUMN if none is wanted */
    bool skip_bad_rows;
    uint64_t skipped;
    uint64_t latest_line, blank_lines, first_blank_line; /* of plain text */
} input;

/* Both take over `earlier`: NULL, or the columns that were used before, as {"text": [...], "label": [...]}.
 * If the file has columns of those names they are used, wherever they stand, unless a flag names others. */

/* Opens the file of texts that the command was given. It may be empty, and then has no columns. */
void input_open(input *in, const settings *given, json_t *earlier);

/* Opens a file of labelled texts. With `overrides_flags`, `earlier` comes before the flags, and no weights
 * are read. */
void input_open_labelled(input *in, const char *path, const settings *given, json_t *earlier,
                         bool overrides_flags);

/* The chosen columns of a labelled file, in the form of `earlier`. */
json_t *input_columns(const input *in);

void input_close(input *in);

/* The next record's fields, valid until the next call; NULL at the end. */
const ls_text *input_next(input *in);

/* Adds a record's text: its text columns, joined by spaces. */
void input_add_text(const input *in, const ls_text *fields, buffer *out);

/* Reads every record of a labelled file. The caller releases the result with ls_dataset_free(). */
ls_dataset *input_read_dataset(input *in);

/* Nothing but white space. */
bool is_blank(ls_text text);

#endif
