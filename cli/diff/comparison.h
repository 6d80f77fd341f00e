/* Two files or folders, compared. The result is the object that `diff --json` prints. */
#ifndef CLI_DIFF_COMPARISON_H
#define CLI_DIFF_COMPARISON_H

#include "buffer.h"

#include <lockstep/closeness.h>
#include <string.h>

/* `options` may be NULL, for bitwise. Release the result with json_decref(). */
json_t *compare_paths(const char *a, const char *b, const ls_closeness_options *options);

static inline bool has_status(const json_t *entry, const char *status) {
    const char *own = json_string_value(json_object_get(entry, "status"));
    return own && strcmp(own, status) == 0;
}

static inline bool is_same(const json_t *comparison) {
    return json_is_true(json_object_get(comparison, "same"));
}

/* With `all`, also the tensors that pass, and every histogram. */
void print_diff(const json_t *comparison, bool all);

#endif
