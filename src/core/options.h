/* Option structs start with the size that their caller was compiled with, so that they can grow. A new
 * field starts at or after the old sizeof, never in its padding, so that the size tells who knows of it. */
#ifndef LS_CORE_OPTIONS_H
#define LS_CORE_OPTIONS_H

#include "core/status.h"

/* Copies as much of `defaults` as fits the caller's struct, and records the caller's size. */
void ls_options_init(void *options, size_t size, const void *defaults, size_t known_size);

/* Lays the caller's options, if not NULL, over `known`, which holds the defaults. */
LS_NODISCARD ls_status ls_options_read(void *known, size_t known_size, const void *options,
                                       const char *type_name);

#endif
