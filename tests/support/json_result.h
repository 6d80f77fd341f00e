/* The object that a command prints for --json. */
#ifndef LS_TEST_JSON_RESULT_H
#define LS_TEST_JSON_RESULT_H

#include "support/command.h"

/* The command must have ended with `status`. The result is valid until the next one. */
static inline json_t *result_of(const outcome *ended, int status) {
    static json_t *latest;
    if (ended->status != status)
        fail_msg("status %d: %s%s", ended->status, ended->out, ended->err);
    json_decref(latest);
    latest = json_loads(ended->out, 0, NULL);
    assert_non_null(latest);
    return latest;
}

static inline json_t *item_at(const json_t *object, const char *key, size_t index) {
    assert_true(index < json_array_size(json_object_get(object, key)));
    return json_array_get(json_object_get(object, key), index);
}

#endif
