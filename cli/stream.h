/* A file's records on their way to one result each, a bounded block at a time. */
#ifndef CLI_STREAM_H
#define CLI_STREAM_H

#include "kept.h"
#include "output.h"
#include "progress.h"

enum {
    BLOCK_ROWS = 512,
    BLOCK_BYTES = 1 << 20 /* A block ends with the record that reaches this. */
};

typedef struct stream {
    input in;
    output out;
    kept_columns kept; /* chosen by the command, before the first block */

    size_t count;              /* records in this block */
    ls_text texts[BLOCK_ROWS]; /* [count] */
    ls_text *kept_fields;      /* [count, kept.columns.count] */
    buffer bytes;              /* behind both */

    uint64_t rows; /* in earlier blocks */
    bool ended;
    progress meter;
} stream;

/* Opens the command's FILE and --out. `earlier` is as for input_open(). */
void stream_open(stream *flow, const settings *given, json_t *earlier);

/* Writes what is pending and reads the next block. Returns false at the end. */
bool stream_next(stream *flow);

/* The kept fields of the block's record `row`. */
const ls_text *stream_kept_fields(const stream *flow, size_t row);

void stream_close(stream *flow);

#endif
