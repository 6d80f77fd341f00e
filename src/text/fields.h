/* Typed reads from the JSON that describes a tokenizer. A message names the field; callers add the file. */
#ifndef LS_TEXT_FIELDS_H
#define LS_TEXT_FIELDS_H

#include "core/status.h"

#include <jansson.h>

/* NULL if the field is absent or null, or if `object` is not an object. */
json_t *ls_field(const json_t *object, const char *name);

/* These three leave *value alone if ls_field() finds nothing. A size that is too large becomes SIZE_MAX. */
LS_NODISCARD ls_status ls_field_flag(const json_t *object, const char *name, bool *value);
LS_NODISCARD ls_status ls_field_size(const json_t *object, const char *name, size_t *value);
LS_NODISCARD ls_status ls_field_text(const json_t *object, const char *name, ls_text *value);

/* The "type" of a stage such as the "normalizer". */
LS_NODISCARD ls_status ls_field_type(const json_t *stage, const char *stage_name, const char **type);

bool ls_json_token_id(const json_t *number, int32_t *id);

/* A string that must be there and hold one character, which is copied with a NUL after it. */
LS_NODISCARD ls_status ls_field_character(const json_t *object, const char *name, char value[5]);

/* The list `name` of a stage of the type Sequence. */
LS_NODISCARD ls_status ls_field_members(const json_t *stage, const char *name, const json_t **members);

static inline ls_text ls_json_text(const json_t *string) {
    return (ls_text){json_string_value(string), json_string_length(string)};
}

/* Puts the file's path before the message of a failure. */
LS_NODISCARD ls_status ls_in_file(ls_status status, const char *folder, const char *name);

#endif
