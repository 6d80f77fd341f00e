/* An input file, with its columns chosen, read a record at a time. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "buffer.h"
#include "data/contents.h"
#include "data/folders.h"
#include "settings.h"
#include "task.h"

#define INPUT_HELP                                                                                           \
    "FILE is CSV, TSV, JSON Lines, a JSON array, CoNLL or plain text with one sample on each line. It may "  \
    "be gzipped, and - is standard input. For an image model it is a folder of JPEG and PNG files, or one."

/* For a command's `operand`. */
#define FILE_OPERAND                                                                                         \
    { "FILE", NULL, FLAG_NAME, SETTING(file), .required = true, .help = INPUT_HELP }

/* What a column is for. A sentence to tag has its words as the text and its tags as the label, and a score is
 * a label too. */
typedef enum role {
    ROLE_TEXT,
    ROLE_PAIR,
    ROLE_NEGATIVE,
    ROLE_LABEL,
    ROLE_WEIGHT,
    ROLE_COUNT
} role;

typedef struct column_list {
    size_t *items;
    size_t count;
} column_list;

/* What a command wants of a file. All zero asks for single texts. */
typedef struct input_request {
    /* NULL, or the columns that were used before, in the form of input_columns(). Those that the file has are
     * used, wherever they stand, unless a flag names others. */
    json_t *earlier;
    bool takes_pairs;
    bool labelled; /* as `kind` needs. Only a file that is not may be empty, and then has no columns */
    task kind;
    bool may_classify; /* a column called "label" makes the task classify instead */
    bool validates;    /* `earlier` comes before the flags, and no weights are read */
} input_request;

typedef struct input {
    const char *name; /* for messages */
    ls_table *table;  /* NULL for images */
    task kind;        /* the request's, unless the columns changed it */
    column_list columns[ROLE_COUNT];
    column_content *survey; /* for each column; all zero for a pipe, which cannot be read twice */
    bool label_is_leftover; /* it was chosen only because no other column was left */
    bool is_one_document;   /* if it is plain text */
    bool skip_bad_rows;
    uint64_t skipped;
    uint64_t latest_line, blank_lines, first_blank_line; /* of plain text */

    /* An image is a record of two fields: the file's name, and its bytes, which stand for the text. */
    image_folder folder;
    size_t next_image;
    buffer image_name, image_bytes;
    ls_text image_fields[2];
} input;

/* Nothing in `request` is kept. */
void input_open(input *in, const char *path, const settings *given, const input_request *request);

/* Goes back to the first record of a regular file, and says nothing. False if it now has other columns. */
bool input_reopen(input *in, const char *path, const settings *given, const input_request *request);

/* What does not exist is left for the reader to report. */
bool can_be_read_twice(const char *path);

void input_close(input *in);

/* "text", "pair" and so on, as in flags and in run.json. */
const char *role_name(role which);

/* The names of the columns that have a role, as a new array. */
json_t *input_column_names(const input *in, role which);

/* Those of every role that has any, as a new object: {"text": [...], "label": [...]}. */
json_t *input_columns(const input *in);

static inline bool input_has(const input *in, role which) {
    return in->columns[which].count > 0;
}

/* The name of the first column of a role that has one. */
const char *input_column_name(const input *in, role which);

bool input_has_format(const input *in, const char *name);

/* The next record's fields, valid until the next call; NULL at the end. */
const ls_text *input_next(input *in);

/* The same after input_reopen(), when the bad rows have been reported already. */
const ls_text *input_reread(input *in);

/* Sums up what was skipped. input_next() does so at the end. */
void input_report_left_out(const input *in);

/* Adds a record's text or its pair: the role's fields, joined by spaces. */
void input_add_text(const input *in, role which, const ls_text *fields, buffer *out);

/* The latest record is a bad row, for this cause. Ends the command unless such rows are skipped. */
PRINTF_LIKE(2) void input_refuse_row(input *in, const char *format, ...);

/* The same if the library says so. Any other failure ends the command. */
bool input_row_is_good(input *in, ls_status status);

/* Nothing but white space. */
bool is_blank(ls_text text);

#endif
