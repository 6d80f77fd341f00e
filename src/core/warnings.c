#include "core/warnings.h"

#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>

ls_status ls_warn(ls_warnings *warnings, const char *format, ...) {
    LS_TRY(LS_RESERVE(warnings->messages, warnings->capacity, warnings->count + 1));
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&warnings->messages[warnings->count], format, arguments);
    va_end(arguments);
    if (length < 0)
        return ls_fail_nomem();
    warnings->count++;
    return LS_OK;
}

void ls_warnings_release(ls_warnings *warnings) {
    for (size_t i = 0; i < warnings->count; i++)
        ls_free(warnings->messages[i]);
    ls_free(warnings->messages);
    *warnings = (ls_warnings){0};
}
