/* Paths that a model's own files give, which must not lead out of its folder. */
#ifndef LS_FORMATS_INNER_PATH_H
#define LS_FORMATS_INNER_PATH_H

#include <lockstep/base.h>

/* True if `path` is names joined by single slashes, none of them "." or "..", with no backslash or control
 * character. */
bool ls_is_inner_path(ls_text path);

#endif
