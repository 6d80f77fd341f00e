/* The bytes of a file or pipe, unzipped and converted to UTF-8. */
#ifndef LS_TABLE_STREAM_H
#define LS_TABLE_STREAM_H

#include "core/status.h"

typedef struct ls_stream ls_stream;

/* `path` is "-" for standard input. `name` is for messages, and is borrowed. `encoding` may be NULL. */
LS_NODISCARD ls_status ls_stream_open(ls_stream **out, const char *path, const char *name,
                                      const char *encoding);
void ls_stream_close(ls_stream *stream);

/* Reads what has arrived, waiting only if nothing has. *size is 0 at the end.
 * `line` is where the caller has got to, for messages. */
LS_NODISCARD ls_status ls_stream_read(ls_stream *stream, char *buffer, size_t capacity, size_t *size,
                                      uint64_t line);

/* From now on, a read that is still waiting after this long gives LS_ERR_CANCELLED, and can be tried again.
 * A negative time lifts the deadline. */
void ls_stream_set_deadline(ls_stream *stream, int milliseconds);

/* False for a pipe or a terminal, where reading ahead can mean waiting. */
bool ls_stream_is_file(const ls_stream *stream);

#endif
