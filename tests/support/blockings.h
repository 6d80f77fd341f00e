/* All combinations of the settings that the tuner may choose. The first is the defaults. */
#ifndef LS_TEST_BLOCKINGS_H
#define LS_TEST_BLOCKINGS_H

#include "device/cpu/choices.h"

size_t blocking_count(void);
ls_blocking blocking_at(size_t index);

#endif
