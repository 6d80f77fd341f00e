#include "buffer.h"

#include "decimal.h"
#include "process.h"
#include "progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static _Noreturn void fail_out_of_memory(void) {
    progress_clear();
    fputs("lockstep: error: out of memory\n", stderr);
    process_exit(EXIT_TROUBLE);
}

void *must_have(void *memory) {
    if (!memory)
        fail_out_of_memory();
    return memory;
}

void *allocate(size_t count, size_t item_size) {
    return must_have(calloc(count ? count : 1, item_size));
}

void json_push(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) != 0)
        fail_out_of_memory();
}

void json_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        fail_out_of_memory();
}

void buffer_free(buffer *out) {
    free(out->data);
    *out = (buffer){0};
}

/* Makes room for `size` more bytes and a NUL, and says where they go. */
static char *make_room(buffer *out, size_t size) {
    if (size >= out->capacity - out->size) {
        out->capacity = 2 * out->capacity + size + 1;
        out->data = must_have(realloc(out->data, out->capacity));
    }
    return out->data + out->size;
}

void buffer_add(buffer *out, const void *bytes, size_t size) {
    char *end = make_room(out, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
    out->size += size;
}

void buffer_add_string(buffer *out, const char *string) {
    buffer_add(out, string, strlen(string));
}

void buffer_vprintf(buffer *out, const char *format, va_list arguments) {
    char *text;
    int size = vasprintf(&text, format, arguments);
    if (size < 0)
        fail_out_of_memory();
    buffer_add(out, text, (size_t)size);
    free(text);
}

void buffer_printf(buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(out, format, arguments);
    va_end(arguments);
}

static bool reorders_text(int32_t character) {
    return (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

void buffer_add_printable(buffer *out, const char *string) {
    buffer_add(out, "", 0);
    for (const uint8_t *next = (const uint8_t *)string; *next;) {
        int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate(next, -1, &character);
        if (size < 0) {
            buffer_printf(out, "\\x%02x", *next++);
            continue;
        }
        if (utf8proc_category(character) == UTF8PROC_CATEGORY_CC || reorders_text(character))
            buffer_printf(out, character < 0x80 ? "\\x%02x" : "\\u%04x", (unsigned)character);
        else
            buffer_add(out, next, (size_t)size);
        next += size;
    }
}

static int add_json_piece(const char *bytes, size_t size, void *out) {
    buffer_add(out, bytes, size);
    return 0;
}

void buffer_add_json(buffer *out, json_t *value) {
    if (json_dump_callback(must_have(value), add_json_piece, out, JSON_ENCODE_ANY) != 0)
        fail_out_of_memory();
    json_decref(value);
}

void buffer_add_float(buffer *out, float value) {
    if (isfinite(value))
        out->size += decimal_from_float(make_room(out, DECIMAL_SIZE), value);
    else
        buffer_add_string(out, "null");
}

void buffer_add_floats(buffer *out, const float *values, size_t count) {
    buffer_add_string(out, "[");
    for (size_t i = 0; i < count; i++) {
        if (i)
            buffer_add_string(out, ", ");
        buffer_add_float(out, values[i]);
    }
    buffer_add_string(out, "]");
}
