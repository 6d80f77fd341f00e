/* What every test program includes. */
#ifndef LS_TEST_H
#define LS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/files.h"
#include "core/memory.h"

#include <string.h>

#define LS_FIXTURES LS_SOURCE_DIR "/tests/fixtures"

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != LS_OK)                                                                                 \
            fail_msg("%s: %s", #call, ls_last_error());                                                      \
    } while (0)

/* The call fails with `status`, and its message contains `words`. */
#define assert_fails(call, status, words)                                                                    \
    do {                                                                                                     \
        ls_status got_status = (call);                                                                       \
        if (got_status != (status) || !strstr(ls_last_error(), words))                                       \
            fail_msg("%s: wanted status %d and \"%s\", got %d and \"%s\"", #call, status, words, got_status, \
                     got_status ? ls_last_error() : "");                                                     \
    } while (0)

static inline ls_text text_of(const char *string) {
    return (ls_text){string, strlen(string)};
}

/* A path in this program's own temporary folder, which is removed at exit. */
ls_path scratch_path(const char *name);

/* Writes scratch_path(name), making its folders. */
ls_path scratch_file(const char *name, const void *data, size_t size);

/* A path under $LOCKSTEP_DATA, by default ../shared/data. Skips the test if it is absent. */
ls_path real_data_path(const char *name);

#endif
