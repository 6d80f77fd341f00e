#include "parity/differences.h"

#include "message.h"

#include <string.h>

static const struct {
    const char *name;
    bool describes_files;
} sections[] = {{"versions", false}, {"recipe", false}, {"layout", false}, {"data", true}, {"model", true}};

bool has_settings(const json_t *record) {
    for (size_t i = 0; i < COUNT(sections); i++)
        if (json_object_get(record, sections[i].name))
            return true;
    return false;
}

/* Two copies of a file are the same data. */
static bool locates_a_file(const char *key) {
    return strcmp(key, "name") == 0 || strcmp(key, "folder") == 0 || strcmp(key, "path") == 0;
}

/* Either may be NULL. 1 is 1.0. */
static bool same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return a == b || json_equal(a, b);
}

/* jansson limits the depth of what it reads, and so of this recursion. */
static void compare(json_t *differences, buffer *path, json_t *a, json_t *b, bool describes_files) {
    if (!(json_is_object(a) || !a) || !(json_is_object(b) || !b)) {
        if (!same_value(a, b))
            json_put(differences, path->data, json_pack("{s:O*, s:O*}", "a", a, "b", b));
        return;
    }
    size_t parent_size = path->size;
    json_t *objects[] = {a, b};
    for (size_t i = 0; i < COUNT(objects); i++)
        for (void *at = json_object_iter(objects[i]); at; at = json_object_iter_next(objects[i], at)) {
            const char *key = json_object_iter_key(at);
            if ((i > 0 && json_object_get(a, key)) || (describes_files && locates_a_file(key)))
                continue;
            buffer_printf(path, ".%s", key);
            compare(differences, path, json_object_get(a, key), json_object_get(b, key), describes_files);
            path->size = parent_size;
        }
}

void find_differences(json_t *differences, json_t *a, json_t *b) {
    for (size_t i = 0; i < COUNT(sections); i++) {
        const char *name = sections[i].name;
        buffer path = {0};
        buffer_add_string(&path, name);
        compare(differences, &path, json_object_get(a, name), json_object_get(b, name),
                sections[i].describes_files);
        buffer_free(&path);
    }
}

static void add_value(buffer *out, json_t *value) {
    if (value)
        buffer_add_json(out, json_incref(value));
    else
        buffer_add_string(out, "absent");
}

void describe_difference(buffer *out, const char *path, json_t *values) {
    buffer raw = {0};
    buffer_printf(&raw, "%s: ", path);
    add_value(&raw, json_object_get(values, "a"));
    buffer_add_string(&raw, " in A, ");
    add_value(&raw, json_object_get(values, "b"));
    buffer_add_string(&raw, " in B");
    buffer_add_printable(out, raw.data);
    buffer_free(&raw);
}

/* As in a flag's name, - may stand for _. */
static bool starts_with_parts(const char *path, const char *name) {
    while (*name && (*name == *path || (*name == '-' && *path == '_'))) {
        name++;
        path++;
    }
    return !*name && (*path == '.' || !*path);
}

/* Whether `name` is one or more whole, consecutive parts of `path`. */
static bool covers(const char *name, const char *path) {
    while (!starts_with_parts(path, name)) {
        path = strchr(path, '.');
        if (!path)
            return false;
        path++;
    }
    return true;
}

static bool is_declared(const char *path, const string_list *varied) {
    for (size_t i = 0; i < varied->count; i++)
        if (covers(varied->items[i], path))
            return true;
    return false;
}

void refuse_undeclared(json_t *differences, const string_list *varied) {
    buffer flags = {0};
    for (void *at = json_object_iter(differences); at; at = json_object_iter_next(differences, at)) {
        const char *path = json_object_iter_key(at);
        if (is_declared(path, varied))
            continue;
        buffer line = {0};
        describe_difference(&line, path, json_object_iter_value(at));
        warning("the sides differ in %s", line.data);
        buffer_free(&line);
        buffer_printf(&flags, " --vary %s", path);
    }
    if (flags.data)
        fail(EXIT_BAD_INPUT,
             "no verdict, since the sides' settings differ; make them equal or, if that is what you are "
             "testing, add%s",
             flags.data);
}

void warn_of_unused(json_t *differences, const string_list *varied) {
    for (size_t i = 0; i < varied->count; i++) {
        void *at = json_object_iter(differences);
        while (at && !covers(varied->items[i], json_object_iter_key(at)))
            at = json_object_iter_next(differences, at);
        if (!at)
            warning("--vary %s: the records show no difference in such a setting", varied->items[i]);
    }
}
