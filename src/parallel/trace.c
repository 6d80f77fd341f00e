#include "parallel/trace.h"

#include "core/clock.h"

enum {
    MAX_STINTS = 1000 * 1000 /* about 130 MB, which viewers still open */
};

ls_status ls_trace_open(ls_trace *trace, const char *path, size_t stages) {
    if (!(trace->path = ls_format("%s", path)))
        return ls_fail_nomem();
    if (!(trace->file = fopen(path, "we")))
        return ls_fail_errno("write", path);
    trace->origin = ls_seconds(CLOCK_MONOTONIC);
    fputs("[{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"lockstep\"}}",
          trace->file);
    for (size_t stage = 1; stage <= stages; stage++)
        fprintf(trace->file,
                ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%zu,\"name\":\"thread_name\",\"args\":{\"name\":\"stage "
                "%zu\"}}",
                stage + 1, stage);
    return ls_trace_flush(trace);
}

/* The format lets the bracket be missing, so the file of a run that was killed opens too. */
void ls_trace_close(ls_trace *trace) {
    if (trace->file) {
        fputs("]\n", trace->file);
        fclose(trace->file);
    }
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
            "\"args\":{\"chunk\":%zu,\"chunks\":%zu,\"cpu_us\":%lld}}",
            stage + 2, names[stint.duty], start, microseconds(ended - trace->origin) - start,
            stint.chunks.begin + 1, stint.chunks.end - stint.chunks.begin, microseconds(cpu_seconds));
}

ls_status ls_trace_flush(ls_trace *trace) {
    return trace->file && fflush(trace->file) != 0 ? ls_fail_errno("write", trace->path) : LS_OK;
}
