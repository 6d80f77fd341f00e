/* A model folder's JSON files. */
#ifndef LS_FORMATS_JSON_H
#define LS_FORMATS_JSON_H

#include "core/status.h"

#include <jansson.h>

/* json_loadb(), failing only for lack of memory. *out is NULL if the text is not JSON, and `error` says why.
 */
LS_NODISCARD ls_status ls_json_parse(json_t **out, ls_text text, size_t flags, json_error_t *error);

/* Parses folder/name, whose top level must have the given type. Release *out with json_decref().
 * A file that is absent and not `required` gives LS_OK and a NULL *out. */
LS_NODISCARD ls_status ls_json_load(json_t **out, const char *folder, const char *name, json_type type,
                                    bool required);

/* json_unpack(), failing only for lack of memory. *matched says whether the value has that form. */
LS_NODISCARD ls_status ls_json_unpack(bool *matched, const json_t *value, const char *form, ...);

/* Indented, with a final line break. NULL if memory runs out; release it with ls_free(). */
char *ls_json_dump(const json_t *value);

/* Puts the text of `content` into `files` under `name`. It takes over `content`: NULL if memory ran out. */
LS_NODISCARD ls_status ls_json_add_file(json_t *files, const char *name, json_t *content);

#endif
