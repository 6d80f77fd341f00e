/* Where results go: standard output, a device or pipe, or a file that appears only once it is complete. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "buffer.h"
#include "digest.h"

#include <sys/types.h>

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
    mode_t mode;                   /* that the destination has, or will get */
    digest *written;               /* of what has been flushed; NULL until output_continue() */
    bool is_relayed;               /* another rank writes it, so all stays pending and there is no `fd` */
} output;

/* Opens `path`, or standard output for NULL or "-". Refuses the file `input_path` ("-": standard input). */
void output_open(output *out, const char *path, const char *input_path);

/* As output_open(), but a regular file only gets its `destination`: output_open_lasting() must follow. */
void output_locate(output *out, const char *path, const char *input_path);

/* The destination's name with a short `suffix`. Release it with free(). */
char *output_name_beside(const output *out, const char *suffix);

/* Takes over `temporary`, and opens or creates it. It keeps what it holds, and outlives the process. */
void output_open_lasting(output *out, char *temporary, const char *input_path);

/* Writes what is pending over the temporary file's start, and goes on from byte `size`, dropping the rest.
 * Takes over `written`. */
void output_continue(output *out, uint64_t size, digest *written);

/* Both are for the temporary file. Its name needs syncing once. */
uint64_t output_size(const output *out);
void output_sync(output *out, bool with_name);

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
