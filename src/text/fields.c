#include "text/fields.h"

#include "text/unicode.h"

#include <string.h>

json_t *ls_field(const json_t *object, const char *name) {
    json_t *field = json_object_get(object, name);
    return json_is_null(field) ? NULL : field;
}

ls_status ls_field_flag(const json_t *object, const char *name, bool *value) {
    const json_t *field = ls_field(object, name);
    if (!field)
        return LS_OK;
    if (!json_is_boolean(field))
        return ls_fail(LS_ERR_FORMAT, "%s must be true or false", name);
    *value = json_is_true(field);
    return LS_OK;
}

ls_status ls_field_size(const json_t *object, const char *name, size_t *value) {
    const json_t *field = ls_field(object, name);
    if (!field)
        return LS_OK;
    double number = json_is_number(field) ? json_number_value(field) : -1;
    if (number < 0 || (number <= INT32_MAX && number != (int32_t)number))
        return ls_fail(LS_ERR_FORMAT, "%s must be a whole number, 0 or more", name);
    *value = number > INT32_MAX ? SIZE_MAX : (size_t)number;
    return LS_OK;
}

ls_status ls_field_text(const json_t *object, const char *name, ls_text *value) {
    const json_t *field = ls_field(object, name);
    if (!field)
        return LS_OK;
    if (!json_is_string(field))
        return ls_fail(LS_ERR_FORMAT, "%s must be a string", name);
    *value = ls_json_text(field);
    return LS_OK;
}

ls_status ls_field_type(const json_t *stage, const char *stage_name, const char **type) {
    *type = json_string_value(json_object_get(stage, "type"));
    return *type ? LS_OK : ls_fail(LS_ERR_FORMAT, "the %s has no type", stage_name);
}

bool ls_json_token_id(const json_t *number, int32_t *id) {
    double value = json_is_number(number) ? json_number_value(number) : -1;
    if (value < 0 || value >= INT32_MAX)
        return false;
    *id = (int32_t)value;
    return *id == value;
}

ls_status ls_field_character(const json_t *object, const char *name, char value[5]) {
    ls_text text = ls_json_text(ls_field(object, name));
    if (!text.size || !text.data[0] || text.size != ls_utf8_size(text.data[0]))
        return ls_fail(LS_ERR_FORMAT, "%s must be one character", name);
    memcpy(value, text.data, text.size + 1);
    return LS_OK;
}

ls_status ls_field_members(const json_t *stage, const char *name, const json_t **members) {
    *members = ls_field(stage, name);
    return json_is_array(*members) ? LS_OK : ls_fail(LS_ERR_FORMAT, "a Sequence has no list of %s", name);
}

ls_status ls_in_file(ls_status status, const char *folder, const char *name) {
    if (status == LS_OK || status == LS_ERR_NOMEM)
        return status;
    return ls_fail(status, "%s/%s: %s", folder, name, ls_last_error());
}
