#ifndef LS_CORE_UTF8_H
#define LS_CORE_UTF8_H

#include <lockstep/base.h>

/* The offset of the first byte that is not valid UTF-8, or text.size. */
size_t ls_utf8_valid_size(ls_text text);

#endif
