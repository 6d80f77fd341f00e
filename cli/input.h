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
    size_t label_column; /* LS_NO_COLUMN if none is wanted */
    bool skip_bad_rows;
    uint64_t skipped;
} input;

/* Opens the file of texts that the command was given. */
void input_open(input *in, const settings *given);

/* Opens a file of labelled texts. If it has columns with the names that `like`, which may be NULL, was
 * read by, those are used, wherever they stand. */
void input_open_labelled(input *in, const char *path, const settings *given, const input *like);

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
