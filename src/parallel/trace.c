#include "parallel/trace.h"

#include "core/clock.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_STINTS = 1000 * 1000 /* about 130 MB, which viewers still open */
};

static const char opening[] =
    "[{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"lockstep\"}}";

/* A slip of the hand could name the run's own data or weights. */
static ls_status check_is_trace(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return ls_fail_errno("read", path);
    char start[sizeof opening - 1];
    bool is_trace = fread(start, sizeof start, 1, file) == 1 && memcmp(start, opening, sizeof start) == 0;
    fclose(file);
    return is_trace ? LS_OK
                    : ls_fail(LS_ERR_ARGUMENT,
                              "%s holds something other than a trace; write the trace somewhere else", path);
}

ls_status ls_trace_open(ls_trace *trace, const char *path, size_t stages) {
    if (!(trace->path = ls_format("%s", path)))
        return ls_fail_nomem();
    struct stat info;
    if (!(trace->file = fopen(path, "ae")) || fstat(fileno(trace->file), &info) != 0)
        return ls_fail_errno("write", path);
    trace->stages = stages;
    trace->holds_earlier = S_ISREG(info.st_mode) && info.st_size > 0;
    return trace->holds_earlier ? check_is_trace(path) : ls_trace_begin(trace);
}

ls_status ls_trace_begin(ls_trace *trace) {
    if (!trace->file || trace->begun)
        return LS_OK;
    if (trace->holds_earlier && ftruncate(fileno(trace->file), 0) != 0)
        return ls_fail_errno("write", trace->path);
    trace->begun = true;
    trace->origin = ls_seconds(CLOCK_MONOTONIC);
    fputs(opening, trace->file);
    for (size_t stage = 1; stage <= trace->stages; stage++)
        fprintf(trace->file,
                ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%zu,\"name\":\"thread_name\",\"args\":{\"name\":\"stage "
                "%zu\"}}",
                stage + 1, stage);
    return ls_trace_flush(trace);
}

/* The format lets the bracket be missing, so the file of a run that was killed opens too. */
void ls_trace_close(ls_trace *trace) {
    if (trace->begun)
        fputs("]\n", trace->file);
    if (trace->file)
        fclose(trace->file);
    ls_free(trace->path);
    *trace = (ls_trace){0};
}

static long long microseconds(double seconds) {
    return (long long)(seconds * 1e6);
}

void ls_trace_stint(ls_trace *trace, size_t stage, ls_stint stint, double began, double ended,
                    double cpu_seconds) {
    static const char *const names[LS_DUTY_WAIT] = {
        [LS_DUTY_FORWARD] = "forward", [LS_DUTY_BACKWARD] = "backward", [LS_DUTY_WEIGHTS] = "weights"};
    if (!trace->file || trace->stints++ >= MAX_STINTS)
        return;
    long long start = microseconds(began - trace->origin);
    fprintf(trace->file,
            ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%zu,\"name\":\"%s\",\"ts\":%lld,\"dur\":%lld,"
            "\"args\":{\"stage\":%zu,\"chunk\":%zu,\"chunks\":%zu,\"cpu_us\":%lld}}",
            stage + 2, names[stint.duty], start, microseconds(ended - trace->origin) - start, stint.owner + 1,
            stint.chunks.begin + 1, stint.chunks.end - stint.chunks.begin, microseconds(cpu_seconds));
    if (fflush(trace->file) != 0) /* now, so that a killed run leaves whole events */
        trace->error = errno;
}

ls_status ls_trace_flush(ls_trace *trace) {
    if (trace->file && fflush(trace->file) != 0)
        trace->error = errno;
    errno = trace->error;
    return errno ? ls_fail_errno("write", trace->path) : LS_OK;
}
