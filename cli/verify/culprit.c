#include "verify/culprit.h"

#include "commands/commands.h"
#include "diff/comparison.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct search {
    const user_job *job;
    const layout *ways[2];
    double time_limit;
    char *outs[2], *dumps[2];
} search;

const json_t *first_different_tensor(const json_t *comparison) {
    const json_t *entries = json_object_get(comparison, "tensors");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!has_status(json_array_get(entries, i), "identical"))
            return json_array_get(entries, i);
    return NULL;
}

static bool run_both(const search *s, const char *more) {
    bool succeeded = true;
    for (size_t i = 0; succeeded && i < COUNT(s->ways); i++) {
        remove(s->dumps[i]); /* a run that has finished writes none */
        attempt result = layout_run(s->job, s->ways[i], s->outs[i], more, s->dumps[i], s->time_limit);
        succeeded = result.succeeded && access(s->dumps[i], F_OK) == 0;
        free(result.why);
    }
    return succeeded;
}

/* If one side fused several ops into the value, any of them may be at fault. */
static json_t *blame_value(const search *s) {
    json_t *comparison = compare_paths(s->dumps[0], s->dumps[1], NULL), *culprit = NULL;
    json_t *entry = json_object_get(comparison, "first_divergence");
    const char *a = json_string_value(json_object_get(json_object_get(entry, "a"), "ops"));
    const char *b = json_string_value(json_object_get(json_object_get(entry, "b"), "ops"));
    if (a && b)
        culprit = json_pack("{ss sO}", "op", strlen(a) > strlen(b) ? a : b, "value",
                            json_object_get(entry, "name"));
    json_decref(comparison);
    return culprit;
}

/* With equal gradients, only the optimizer is left. */
static json_t *blame_update(const search *s) {
    json_t *comparison = compare_paths(s->outs[0], s->outs[1], NULL);
    const json_t *entry = first_different_tensor(comparison);
    json_t *culprit =
        entry ? json_pack("{ss sO}", "op", "update", "value", json_object_get(entry, "name")) : NULL;
    json_decref(comparison);
    return culprit;
}

static json_t *search_steps(const search *s, int32_t steps, const char *fusion) {
    for (int32_t step = 1; step <= steps; step++) {
        char more[96];
        snprintf(more, sizeof more, "--resume --stop-after %d %s", step, fusion);
        if (!run_both(s, more))
            return NULL;
        json_t *culprit = blame_value(s);
        if (culprit || (culprit = blame_update(s))) {
            json_put(culprit, "step", json_integer(step));
            return culprit;
        }
    }
    return NULL;
}

static json_t *search_once(search *s, int32_t extent, const char *fusion) {
    static size_t searches;
    bool trains = s->job->kind == &train_command;
    searches++;
    for (size_t i = 0; i < COUNT(s->ways); i++) {
        s->outs[i] = workshop_path("search-%zu-%c%s", searches, "ab"[i], trains ? "" : ".npy");
        s->dumps[i] = workshop_path("search-%zu-%c.safetensors", searches, "ab"[i]);
    }
    char more[96];
    snprintf(more, sizeof more, "--max-rows %d %s", extent, fusion);
    json_t *culprit = trains ? search_steps(s, extent, fusion) : run_both(s, more) ? blame_value(s) : NULL;
    for (size_t i = 0; i < COUNT(s->ways); i++) {
        workshop_discard(s->outs[i]);
        workshop_discard(s->dumps[i]);
        free(s->outs[i]);
        free(s->dumps[i]);
    }
    return culprit;
}

json_t *find_culprit(const user_job *job, const layout *first, const layout *other, int32_t extent,
                     double time_limit) {
    search s = {job, {other, first}, .time_limit = time_limit};
    json_t *culprit = search_once(&s, extent, "");
    if (!culprit)
        return json_null();
    if (!strchr(json_string_value(json_object_get(culprit, "op")), ','))
        return culprit;

    /* Without fusion the op stands alone, unless the fault is in fusion itself. */
    const json_t *step = json_object_get(culprit, "step");
    json_t *alone = search_once(&s, step ? (int32_t)json_integer_value(step) : extent, "--no-fuse");
    if (!alone)
        return culprit;
    json_decref(culprit);
    return alone;
}
