/* Memory and growing strings. The command ends, with a message, if memory runs out. */
#ifndef CLI_BUFFER_H
#define CLI_BUFFER_H

#include <lockstep/base.h>

#include <jansson.h>
#include <stdarg.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Ends the command if `memory` is NULL; else returns it. */
__attribute__((returns_nonnull)) void *must_have(void *memory);

/* Zeroed memory, released with free(). */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t item_size);

/* Both take over `value`, and treat NULL as memory having run out. */
void json_push(json_t *array, json_t *value);
void json_put(json_t *object, const char *key, json_t *value);

/* Starts zeroed. Once anything has been added, a NUL follows the bytes. */
typedef struct buffer {
    char *data;
    size_t size, capacity;
} buffer;

void buffer_free(buffer *out);
void buffer_add(buffer *out, const void *bytes, size_t size);
void buffer_add_string(buffer *out, const char *string);
PRINTF_LIKE(2) void buffer_printf(buffer *out, const char *format, ...);
void buffer_vprintf(buffer *out, const char *format, va_list arguments);

/* Adds `string` with control characters and invalid UTF-8 spelt out, so that it cannot drive a terminal. */
void buffer_add_printable(buffer *out, const char *string);

/* Adds `value`, on one line, and releases it. */
void buffer_add_json(buffer *out, json_t *value);

/* Adds a decimal that reads back to the same f32. JSON has no NaN or infinity: they become null. */
void buffer_add_float(buffer *out, float value);

/* A JSON array of those. */
void buffer_add_floats(buffer *out, const float *values, size_t count);

#endif
