/* Every departure from the default blocking that the tuner may try, or take from its cache. */
#ifndef LS_DEVICE_CPU_CHOICES_H
#define LS_DEVICE_CPU_CHOICES_H

#include "core/split.h"

#include <stdbool.h>

typedef enum ls_knob {
    LS_KNOB_SHARERS,
    LS_KNOB_BLOCK_COLUMNS,
    LS_KNOB_BLOCK_ROWS,
    LS_KNOB_SPAN_ROWS,
    LS_KNOBS
} ls_knob;

enum {
    LS_MAX_SETTINGS = 9 /* of a knob */
};

const char *ls_knob_name(ls_knob knob);

/* The knob's field in `blocking`. */
size_t *ls_knob_in(ls_blocking *blocking, ls_knob knob);

/* They ascend, and are 0 past the last. */
size_t ls_knob_setting(ls_knob knob, size_t index);

/* Whether `value` is one of the knob's settings, or 0. */
bool ls_knob_allows(ls_knob knob, size_t value);

#endif
