/* Where results go: standard output, a device or pipe, or a file that appears only once it is complete. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "buffer.h"

/* The values are bits, so that a command can say which it writes. */
typedef enum output_format {
    FORMAT_JSONL = 1,
    FORMAT_CSV = 2,
    FORMAT_NPY = 4
} output_format;

/* The format that the name `path`, which may be NULL, asks for. Refuses one that is not in `offered`. */
output_format output_format_of(const char *path, unsigned offered);

typedef struct output {
    buffer pending;   /* what has yet to be written: add to it freely */
    const char *name; /* for messages */
    int fd;
    char *temporary, *destination; /* NULL when writing directly */
} output;

/* Opens `path`, or standard output for NULL or "-". Refuses the file `input_path` ("-": standard input). */
void output_open(output *out, const char *path, const char *input_path);

/* A failed write ends the command. If the reader has gone, that happens quietly, by SIGPIPE. */
void output_flush(output *out);
void output_flush_if_full(output *out);

/* Only a file that we create can have its first bytes replaced. */
bool output_can_rewrite(const output *out);
void output_rewrite_start(output *out, const buffer *bytes);

/* Writes the rest, and puts the file in its place. */
void output_close(output *out);

/* Writes `text` to standard output. */
void print_and_free(buffer *text);

#endif
