/* The library never prints: it keeps its warnings for the caller. */
#ifndef LS_CORE_WARNINGS_H
#define LS_CORE_WARNINGS_H

#include "core/status.h"

/* Zero it to start. */
typedef struct ls_warnings {
    char **messages;
    size_t count, capacity;
} ls_warnings;

LS_NODISCARD LS_PRINTF(2) ls_status ls_warn(ls_warnings *warnings, const char *format, ...);
void ls_warnings_release(ls_warnings *warnings);

static inline const char *ls_warning_at(const ls_warnings *warnings, size_t index) {
    return index < warnings->count ? warnings->messages[index] : NULL;
}

#endif
