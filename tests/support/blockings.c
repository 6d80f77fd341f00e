#include "support/blockings.h"

/* With the default. */
static size_t value_count(ls_knob knob) {
    size_t count = 0;
    while (ls_knob_setting(knob, count))
        count++;
    return count + 1;
}

size_t blocking_count(void) {
    size_t count = 1;
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
        count *= value_count(knob);
    return count;
}

ls_blocking blocking_at(size_t index) {
    ls_blocking blocking = {0};
    for (ls_knob knob = 0; knob < LS_KNOBS; index /= value_count(knob++)) {
        size_t digit = index % value_count(knob);
        *ls_knob_in(&blocking, knob) = digit ? ls_knob_setting(knob, digit - 1) : 0;
    }
    return blocking;
}
