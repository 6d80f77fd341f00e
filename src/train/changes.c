/* Naming what differs between a run on disk and the one that would continue it, or between two ranks. */
#include "train/record.h"

#include <stdlib.h>

enum {
    SHOWN_VALUE = 120,
    SHOWN_CHANGES = 1500
};

typedef struct changes {
    char text[SHOWN_CHANGES];
    size_t used;
    bool of_ranks;
} changes;

typedef struct shown {
    char text[SHOWN_VALUE + sizeof "..."];
} shown;

static shown show(const json_t *value) {
    shown out = {"not set"};
    char *text = value && !json_is_null(value)
                     ? json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))
                     : NULL;
    if (text)
        snprintf(out.text, sizeof out.text, "%.*s%s", SHOWN_VALUE, text,
                 strlen(text) > SHOWN_VALUE ? "..." : "");
    free(text);
    return out;
}

static void add(changes *list, const char *what, const char *was, const char *now) {
    int length = snprintf(list->text + list->used, sizeof list->text - list->used,
                          list->of_ranks ? "%s%s is %s there and %s here" : "%s%s was %s and is now %s",
                          list->used ? "; " : "", what, was, now);
    list->used = LS_MIN(list->used + (size_t)length, sizeof list->text - 1);
}

static bool same(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a ? a : json_null(), b ? b : json_null());
}

static void compare_recipes(changes *list, json_t *was, json_t *now) {
    const char *key;
    const json_t *value;
    json_object_foreach(now, key, value) if (!same(json_object_get(was, key), value))
        add(list, key, show(json_object_get(was, key)).text, show(value).text);
    json_object_foreach(was, key, value) if (!json_object_get(now, key) && !json_is_null(value))
        add(list, key, show(value).text, show(NULL).text);
}

/* A model or a data set. Its fingerprint is what counts, and the rest helps to tell which it was. */
static shown show_source(const json_t *source, const char *name_key) {
    shown out = {"none"};
    const char *fingerprint = json_string_value(json_object_get(source, "fingerprint"));
    const char *name = json_string_value(json_object_get(source, name_key));
    json_int_t samples = json_integer_value(json_object_get(source, "samples"));
    char size[48] = "";
    if (samples)
        snprintf(size, sizeof size, "%lld samples, ", samples);
    if (name && strlen(name) > SHOWN_VALUE / 2)
        name += strlen(name) - SHOWN_VALUE / 2;
    if (fingerprint)
        snprintf(out.text, sizeof out.text, "%.60s (%.30sfingerprint %.8s)", name ? name : "one", size,
                 fingerprint);
    return out;
}

static void compare_sources(changes *list, const char *what, const char *name_key, const json_t *was,
                            const json_t *now) {
    if (!same(json_object_get(was, "fingerprint"), json_object_get(now, "fingerprint")))
        add(list, what, show_source(was, name_key).text, show_source(now, name_key).text);
}

static changes compare(const json_t *record, const json_t *now, bool of_ranks) {
    const json_t *model = json_object_get(record, "model");
    const json_t *data_was = json_object_get(record, "data"), *data_now = json_object_get(now, "data");
    bool revised = json_is_string(json_object_get(model, "revision")) &&
                   json_is_string(json_object_get(json_object_get(now, "model"), "revision"));
    changes list = {.of_ranks = of_ranks};
    compare_sources(&list, "the model", revised ? "revision" : "folder", model,
                    json_object_get(now, "model"));
    compare_sources(&list, "the training data", "name", json_object_get(data_was, "train"),
                    json_object_get(data_now, "train"));
    compare_sources(&list, "the evaluation data", "name", json_object_get(data_was, "eval"),
                    json_object_get(data_now, "eval"));
    compare_recipes(&list, json_object_get(record, "recipe"), json_object_get(now, "recipe"));
    return list;
}

ls_status ls_record_compare(const ls_trainer *trainer, const json_t *record, const char *folder) {
    json_int_t format = json_integer_value(json_object_get(json_object_get(record, "versions"), "format"));
    if (format > LS_RECORD_FORMAT)
        return ls_fail(LS_ERR_UNSUPPORTED, "the run in %s is in format %lld, from a newer lockstep than %s",
                       folder, format, ls_version());
    changes list = compare(record, trainer->definition, false);
    return list.used ? ls_fail(LS_ERR_ARGUMENT, "cannot resume the run in %s: %s", folder, list.text) : LS_OK;
}

ls_status ls_record_compare_ranks(const json_t *first, const json_t *own) {
    changes list = compare(first, own, true);
    return list.used ? ls_fail(LS_ERR_ARGUMENT, "its run is not that of rank 0: %s", list.text) : LS_OK;
}
