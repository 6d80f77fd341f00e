/* A model folder's JSON files. */
#ifndef LS_FORMATS_JSON_H
#define LS_FORMATS_JSON_H

#include "core/status.h"

#include <jansson.h>

/* Parses folder/name, whose top level must have the given type. Release *out with json_decref().
 * A file that is absent and not `required` gives LS_OK and a NULL *out. */
LS_NODISCARD ls_status ls_json_load(json_t **out, const char *folder, const char *name, json_type type,
                                    bool required);

/* Indented, with a final line break. NULL if memory runs out; release it with ls_free(). */
char *ls_json_dump(const json_t *value);

/* Puts the text of `content` into `files` under `name`. It takes over `content`: NULL if memory ran out. */
LS_NODISCARD ls_status ls_json_add_file(json_t *files, const char *name, json_t *content);

#endif
