/* Reporting failures. */
#ifndef LS_CORE_STATUS_H
#define LS_CORE_STATUS_H

#include <lockstep/base.h>

enum {
    LS_MESSAGE_SIZE = 2048
};

#define LS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the calling function if `call` fails. */
#define LS_TRY(call)                                                                                         \
    do {                                                                                                     \
        ls_status try_status = (call);                                                                       \
        if (try_status != LS_OK)                                                                             \
            return try_status;                                                                               \
    } while (0)

/* For a public call's arguments. */
#define LS_REQUIRE(condition)                                                                                \
    LS_TRY((condition) ? LS_OK : ls_fail(LS_ERR_ARGUMENT, "%s() needs: %s", __func__, #condition))

/* Sets this thread's message and yields `status`. The arguments may include ls_last_error(). */
#define ls_fail(status, ...) (ls_set_error(__VA_ARGS__), (ls_status)(status))
#define ls_fail_nomem() ls_fail(LS_ERR_NOMEM, "out of memory")

LS_PRINTF(1) void ls_set_error(const char *format, ...);

void ls_clear_error(void);

/* "cannot <verb> <path>: <errno's text>", with the status that errno implies. */
ls_status ls_fail_errno(const char *verb, const char *path);

#endif
