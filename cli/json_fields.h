/* An object's fields. One that is absent or of another type gives NULL or 0. */
#ifndef CLI_JSON_FIELDS_H
#define CLI_JSON_FIELDS_H

#include <jansson.h>

static inline const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline json_int_t integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

#endif
