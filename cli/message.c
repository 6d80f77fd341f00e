#include "message.h"

#include "progress.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool quiet, silent;

void be_quiet(void) {
    quiet = true;
    progress_disable();
}

void be_silent(void) {
    be_quiet();
    silent = true;
    process_say_nothing();
}

static buffer format_line(const char *format, va_list arguments) {
    buffer raw = {0}, line = {0};
    buffer_vprintf(&raw, format, arguments);
    buffer_add_printable(&line, raw.data);
    buffer_free(&raw);
    return line;
}

static void print_line(const char *prefix, const char *format, va_list arguments) {
    buffer line = format_line(format, arguments);
    progress_clear();
    fprintf(stderr, "%s%s\n", prefix, line.data);
    buffer_free(&line);
}

void note(const char *format, ...) {
    if (quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void warning(const char *format, ...) {
    if (silent)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line("lockstep: warning: ", format, arguments);
    va_end(arguments);
}

void fail(int exit_status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer line = format_line(format, arguments);
    va_end(arguments);
    process_fail(exit_status, line.data);
}

void fail_with_errno(const char *verb, const char *path) {
    int cause = errno;
    bool bad_path = cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == EACCES ||
                    cause == EPERM || cause == EROFS || cause == ENAMETOOLONG || cause == ELOOP;
    fail(bad_path ? EXIT_BAD_INPUT : EXIT_TROUBLE, "cannot %s %s: %s", verb, path, strerror(cause));
}

static int exit_status_of(ls_status status) {
    switch (status) {
    case LS_ERR_ARGUMENT:
    case LS_ERR_NOT_FOUND:
    case LS_ERR_FORMAT:
    case LS_ERR_UNSUPPORTED:
    case LS_ERR_BAD_ROW:
    case LS_ERR_EXISTS:
    case LS_ERR_BUSY:
        return EXIT_BAD_INPUT;
    default:
        return EXIT_TROUBLE;
    }
}

void check_with_hint(ls_status status, const char *hint) {
    if (status == LS_OK)
        return;
    if (status == LS_ERR_CANCELLED)
        process_release_signals();
    if (hint)
        fail(exit_status_of(status), "%s (%s)", ls_last_error(), hint);
    fail(exit_status_of(status), "%s", ls_last_error());
}

void check(ls_status status) {
    check_with_hint(status, NULL);
}
