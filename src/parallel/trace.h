/* A pipeline's stints as a timeline, in Chrome's JSON array format. */
#ifndef LS_PARALLEL_TRACE_H
#define LS_PARALLEL_TRACE_H

#include "parallel/timetable.h"

#include <stdio.h>

/* Zero it to start. Until it is opened, the other calls do nothing. It serves one thread at a time. */
typedef struct ls_trace {
    FILE *file;
    char *path;
    double origin; /* on the monotonic clock, as are all times here */
    size_t stages, stints;
    bool holds_earlier, begun; /* the file had a trace when it was opened; this one has been started */
    int error;                 /* the errno of a write that failed, on whichever thread */
} ls_trace;

/* Refuses a file that holds anything but a trace, and leaves that until ls_trace_begin(). */
LS_NODISCARD ls_status ls_trace_open(ls_trace *trace, const char *path, size_t stages);
void ls_trace_close(ls_trace *trace);

/* It comes before any stint. Calling it again does nothing. */
LS_NODISCARD ls_status ls_trace_begin(ls_trace *trace);

/* `cpu_seconds` are those of the stage's first thread. */
void ls_trace_stint(ls_trace *trace, size_t stage, ls_stint stint, double began, double ended,
                    double cpu_seconds);

LS_NODISCARD ls_status ls_trace_flush(ls_trace *trace);

#endif
