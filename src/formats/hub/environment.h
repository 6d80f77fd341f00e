/* The environment variables of huggingface_hub. An empty one counts as unset. */
#ifndef LS_FORMATS_HUB_ENVIRONMENT_H
#define LS_FORMATS_HUB_ENVIRONMENT_H

#include "core/files.h"

/* The first of two variables that is set, or NULL. `older_name` may be NULL. */
const char *ls_hub_variable(const char *name, const char *older_name);

bool ls_hub_flag(const char *name, const char *older_name);

/* A time-out in seconds. */
double ls_hub_timeout(const char *name);

LS_NODISCARD ls_status ls_hub_cache_root(ls_path *root);

/* *token is NULL if there is none; otherwise release it with ls_free(). */
LS_NODISCARD ls_status ls_hub_token(char **token);

#endif
