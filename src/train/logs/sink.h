/* Buffered writing that allocates nothing. The first failure is kept for ls_sink_flush() to return. */
#ifndef LS_TRAIN_LOGS_SINK_H
#define LS_TRAIN_LOGS_SINK_H

#include "core/status.h"

typedef struct ls_sink {
    int fd;
    const char *path; /* for messages */
    ls_status status;
    size_t size;
    char bytes[16 << 10];
} ls_sink;

enum {
    LS_SINK_PIECE = 1024 /* the most that one call may add */
};

void ls_sink_start(ls_sink *sink, int fd, const char *path);
void ls_sink_put(ls_sink *sink, const void *data, size_t size);
LS_PRINTF(2) void ls_sink_print(ls_sink *sink, const char *format, ...);
LS_NODISCARD ls_status ls_sink_flush(ls_sink *sink);

#endif
