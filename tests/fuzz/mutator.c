/* Mutates an input's body. Changing bytes nearly always breaks JSON, which tests jansson and nothing of ours,
 * so most changes to JSON, or to a safetensors header, are made to its tree. */
#include "fuzz/fuzz.h"

#include <xxhash.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum {
    LONGEST_STRING = 1024,
    MISSED_KEYS = 128
};

static const char *const awkward_values[] = {"null",
                                             "true",
                                             "false",
                                             "\"\"",
                                             "\"\\u0000\"",
                                             "\" \"",
                                             "[]",
                                             "{}",
                                             "[[]]",
                                             "[null]",
                                             "[\"\"]",
                                             "0",
                                             "1",
                                             "2",
                                             "3",
                                             "-1",
                                             "-2",
                                             "0.5",
                                             "255",
                                             "256",
                                             "65536",
                                             "1e-320",
                                             "1e308",
                                             "-1e308",
                                             "2147483647",
                                             "2147483648",
                                             "4294967296",
                                             "9223372036854775807",
                                             "-9223372036854775808"};

static unsigned state;

static size_t below(size_t bound) {
    return (size_t)rand_r(&state) % bound;
}

/* Keys that a parser lately looked for in vain. Adding one reaches a setting that no seed has. */
static char missed[MISSED_KEYS][48];

json_t *__real_json_object_get(const json_t *object, const char *key);
json_t *__wrap_json_object_get(const json_t *object, const char *key);
json_t *__wrap_json_object_get(const json_t *object, const char *key) {
    json_t *value = __real_json_object_get(object, key);
    size_t size = !value && key && json_is_object(object) ? strlen(key) + 1 : SIZE_MAX;
    if (size <= sizeof *missed)
        memcpy(missed[XXH3_64bits(key, size) % MISSED_KEYS], key, size);
    return value;
}

static const char *missed_key(void) {
    size_t slot = below(MISSED_KEYS);
    for (size_t tries = 0; tries < MISSED_KEYS && !*missed[slot]; tries++)
        slot = (slot + 1) % MISSED_KEYS;
    return missed[slot];
}

/* A value in the tree. `at` is its iterator in an object, and `index` its place in an array. */
typedef struct place {
    json_t *parent, *value;
    void *at;
    size_t index;
} place;

/* Walking down from the root keeps a vocabulary from taking all the changes. */
static place pick(json_t *root) {
    place found = {.value = root};
    for (size_t count; (count = json_array_size(found.value) + json_object_size(found.value)) &&
                       (!found.parent || below(6));) {
        found = (place){.parent = found.value, .at = json_object_iter(found.value), .index = below(count)};
        for (size_t i = 0; found.at && i < found.index; i++)
            found.at = json_object_iter_next(found.parent, found.at);
        found.value = found.at ? json_object_iter_value(found.at) : json_array_get(found.parent, found.index);
    }
    return found;
}

static json_t *mutate_string(const char *text, size_t size) {
    uint8_t bytes[LONGEST_STRING] = {0};
    size = LS_MIN(size, sizeof bytes);
    memcpy(bytes, text, size);
    size = LLVMFuzzerMutate(bytes, LS_MAX(size, (size_t)1), LS_MIN(size + 32, sizeof bytes));
    return json_stringn((const char *)bytes, size);
}

static json_t *replacement(json_t *root, const json_t *old) {
    if (below(5) == 0)
        return json_deep_copy(pick(root).value);
    if (json_is_string(old) && below(3))
        return mutate_string(json_string_value(old), json_string_length(old));
    if (json_is_boolean(old) && below(3))
        return json_boolean(json_is_false(old));
    if (json_is_integer(old) && below(2))
        return json_integer((json_int_t)((uint64_t)json_integer_value(old) + below(9) - 4));
    return json_loads(awkward_values[below(LS_COUNT(awkward_values))], JSON_DECODE_ANY | JSON_ALLOW_NUL,
                      NULL);
}

static void add_beside(json_t *root, place old) {
    if (!old.at) {
        json_array_insert_new(old.parent, old.index, json_deep_copy(old.value));
        return;
    }
    const char *name = json_object_iter_key(old.at);
    json_t *key = below(4) ? json_string(missed_key()) : mutate_string(name, strlen(name));
    json_object_set_new(old.parent, json_string_value(key), replacement(root, old.value));
    json_decref(key);
}

static void mutate_tree(json_t *root) {
    place old = pick(root);
    size_t choice = below(8);
    if (!old.parent)
        return;
    if (choice == 0 || choice == 2)
        add_beside(root, old);
    else if (choice == 1 && old.at)
        json_object_del(old.parent, json_object_iter_key(old.at));
    else if (choice == 1)
        json_array_remove(old.parent, old.index);
    else if (old.at)
        json_object_set_new(old.parent, json_object_iter_key(old.at), replacement(root, old.value));
    else
        json_array_set_new(old.parent, old.index, replacement(root, old.value));
}

/* The new size; 0 if the body holds no JSON, or would not fit. */
static size_t mutate_json(uint8_t *body, size_t size, size_t max_size) {
    uint64_t length = UINT64_MAX;
    if (size > sizeof length)
        memcpy(&length, body, sizeof length);
    size_t start = length < size && length <= size - sizeof length ? sizeof length : 0;
    length = start ? length : size;
    json_t *root = json_loadb((const char *)body + start, length, JSON_ALLOW_NUL, NULL);
    if (root)
        mutate_tree(root);
    char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    uint64_t new_length = text ? strlen(text) : 0;
    bool fits = text && size - length + new_length <= max_size;
    if (fits) {
        memmove(body + start + new_length, body + start + length, size - start - length);
        memcpy(body + start, text, new_length);
        memcpy(body, &new_length, start);
    }
    free(text);
    return fits ? size - length + new_length : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    const uint8_t *end = memchr(data, '\n', size);
    size_t heading = end ? (size_t)(end + 1 - data) : size;
    if (!end || heading == max_size)
        return size;
    state = seed;
    size_t changed = below(8) ? mutate_json(data + heading, size - heading, max_size - heading) : 0;
    return heading +
           (changed ? changed : LLVMFuzzerMutate(data + heading, size - heading, max_size - heading));
}
