/* A window on a stream: it counts lines, and lets a reader look ahead and come back. */
#ifndef LS_TABLE_SOURCE_H
#define LS_TABLE_SOURCE_H

#include "formats/table/stream.h"

enum {
    LS_MAX_RECORD_MIB = 16,
    LS_MAX_RECORD_BYTES = LS_MAX_RECORD_MIB << 20,
    LS_FIRST_LINE_BYTES = 64 << 10 /* how much of the first line a format is judged by */
};

typedef struct ls_position {
    uint64_t offset; /* in the UTF-8 text */
    uint64_t line;   /* from 1 */
} ls_position;

typedef struct ls_source {
    char *name; /* the path, or "standard input" */
    ls_stream *stream;
    ls_position at;
    char *window; /* holds the text from offset `origin` */
    size_t size, capacity;
    uint64_t origin;
    uint64_t kept; /* the text from this offset on must stay in the window */
    unsigned holds;
    bool ended, after_return;
} ls_source;

/* `source` starts zeroed. Close it even if this fails. */
LS_NODISCARD ls_status ls_source_open(ls_source *source, const char *path, const char *encoding);
void ls_source_close(ls_source *source);

/* Text that these three return is valid until the next of them is called. */

/* Takes a line, without its LF, CRLF or CR, or a leading byte-order mark. line->data is NULL at the end. */
LS_NODISCARD ls_status ls_source_read_line(ls_source *source, ls_text *line);

/* Shows the rest of the current line, or its first `limit` bytes. */
LS_NODISCARD ls_status ls_source_peek_line(ls_source *source, size_t limit, ls_text *line);

/* Shows all that has arrived, which is at least `wanted` bytes unless the text ends first. */
LS_NODISCARD ls_status ls_source_peek(ls_source *source, size_t wanted, ls_text *bytes);

/* Takes `size` bytes that have been shown. */
void ls_source_skip(ls_source *source, size_t size);

/* Takes spaces, tabs and line ends. *next is the byte that follows, or -1 at the end. */
LS_NODISCARD ls_status ls_source_skip_space(ls_source *source, int *next);

/* Lets the window drop what has been taken. Until then, any position since can be returned to. */
void ls_source_release(ls_source *source);
void ls_source_seek(ls_source *source, ls_position position);

/* Between these two nothing is released. The second goes back to where the first was called. */
ls_position ls_source_hold(ls_source *source);
void ls_source_rewind(ls_source *source, ls_position held);

/* "<name>, line <line>: <message>" */
#define ls_fail_at(status, source, line, ...)                                                                \
    (ls_set_error(__VA_ARGS__), ls_source_place_error(source, line), (ls_status)(status))
void ls_source_place_error(const ls_source *source, uint64_t line);

/* LS_ERR_BAD_ROW unless `text`, from the record that starts on `line`, is valid UTF-8. */
LS_NODISCARD ls_status ls_source_check_utf8(const ls_source *source, ls_text text, uint64_t line);

#endif
