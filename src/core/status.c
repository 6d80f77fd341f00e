#include "core/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[LS_MESSAGE_SIZE];

const char *ls_last_error(void) {
    return message;
}

void ls_set_error(const char *format, ...) {
    char next[LS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    memcpy(message, next, strlen(next) + 1);
}

void ls_clear_error(void) {
    message[0] = '\0';
}

ls_status ls_fail_errno(const char *verb, const char *path) {
    int error = errno;
    char text[128];
    ls_set_error("cannot %s %s: %s", verb, path, strerror_r(error, text, sizeof text));
    switch (error) {
    case ENOENT:
    case ENOTDIR:
    case EACCES:
        return LS_ERR_NOT_FOUND;
    case EISDIR:
    case ENAMETOOLONG:
    case EROFS:
        return LS_ERR_ARGUMENT;
    case ENOMEM:
        return LS_ERR_NOMEM;
    default:
        return LS_ERR_IO;
    }
}
