/* A file's records on their way to one result each, a bounded block at a time. */
#ifndef CLI_STREAM_H
#define CLI_STREAM_H

#include "data/lists.h"
#include "kept.h"
#include "output.h"
#include "progress.h"

enum {
    BLOCK_ROWS = 512,
    IMAGE_BLOCK_BYTES = 64 << 20,
    BLOCK_BYTES = 1 << 20 /* A block ends with the record that reaches this. */
};

typedef struct stream {
    const settings *given;
    input_request request;
    input in;
    output out;
    kept_columns kept; /* chosen by the command, before the first block */

    size_t count;              /* records in this block */
    ls_text texts[BLOCK_ROWS]; /* [count] */
    ls_text pairs[BLOCK_ROWS]; /* [count]; empty if the input has none */
    ls_text *kept_fields;      /* [count, kept.columns.count] */
    buffer bytes;              /* behind all three */

    /* For tagging, where a record's text may be a list of words. */
    size_t word_counts[BLOCK_ROWS]; /* [count]; 0 for a plain text */
    text_list words; /* of the whole block. They lie in `texts`, with one space between each two */
    text_list field; /* scratch */

    /* Optional. LS_ERR_BAD_ROW makes the record a bad row, with ls_last_error() as its cause. */
    ls_status (*check_text)(void *user, ls_text text);
    void *check_user;
    buffer checked; /* scratch */

    size_t block_bytes, most_bytes; /* equal, unless the first is lowered */
    size_t least_rows;              /* that a block takes, whatever their bytes */
    digest *read; /* NULL, or the hash of the texts and kept fields so far, which the stream frees */

    uint64_t rows;  /* in earlier blocks, or skipped */
    uint64_t limit; /* of rows; UINT64_MAX unless the stream is narrowed */
    bool ended;
    bool rereading;   /* the faults of the input have been reported already */
    uint64_t skipped; /* the rows before the first block */
    uint64_t empty_texts, first_empty_line;
    progress meter;
} stream;

/* Opens the command's FILE and --out. Takes over `earlier`, which is as in an input_request. */
void stream_open(stream *flow, const settings *given, json_t *earlier);

/* The same, for a caller that has opened `out` in an otherwise zeroed stream. */
void stream_open_input(stream *flow, const settings *given, input_request request);

/* These three come before the first block. */

/* Reads on, without making blocks, until `rows` are behind or the input ends. */
void stream_skip_to(stream *flow, uint64_t rows);

/* Goes back to the first row of input that has been read to its end. Only a regular file can. */
bool stream_can_rewind(const settings *given);
void stream_rewind(stream *flow);

/* From here on the stream is `count` rows of the input, after its `first`. */
void stream_narrow(stream *flow, uint64_t first, uint64_t count);

/* Writes what is pending and reads the next block. Returns false at the end. */
bool stream_next(stream *flow);

/* For a block that comes from elsewhere: clear it, fill in `count`, `bytes` and every size, then point. */
void stream_clear_block(stream *flow);
void stream_point_at_bytes(stream *flow);

/* The kept fields of the block's record `row`. */
const ls_text *stream_kept_fields(const stream *flow, size_t row);

void stream_close(stream *flow);

#endif
