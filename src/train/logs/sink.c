#include "train/logs/sink.h"

#include "core/files.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ls_sink_start(ls_sink *sink, int fd, const char *path) {
    sink->fd = fd;
    sink->path = path;
    sink->status = LS_OK;
    sink->size = 0;
}

static void drain(ls_sink *sink) {
    if (sink->status == LS_OK)
        sink->status = ls_write_all(sink->fd, sink->bytes, sink->size, sink->path);
    sink->size = 0;
}

static char *room_for_a_piece(ls_sink *sink) {
    if (sink->size + LS_SINK_PIECE >= sizeof sink->bytes)
        drain(sink);
    return sink->bytes + sink->size;
}

void ls_sink_put(ls_sink *sink, const void *data, size_t size) {
    memcpy(room_for_a_piece(sink), data, size);
    sink->size += size;
}

void ls_sink_print(ls_sink *sink, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(room_for_a_piece(sink), LS_SINK_PIECE + 1, format, arguments);
    va_end(arguments);
    if (length >= 0 && length <= LS_SINK_PIECE)
        sink->size += (size_t)length;
    else if (sink->status == LS_OK)
        sink->status = ls_fail(LS_ERR_ARGUMENT, "cannot write %s: a name is too long", sink->path);
}

ls_status ls_sink_flush(ls_sink *sink) {
    drain(sink);
    return sink->status;
}
