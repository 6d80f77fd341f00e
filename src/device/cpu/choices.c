#include "device/cpu/choices.h"

static const struct {
    const char *name;
    size_t field;
    size_t settings[LS_MAX_SETTINGS + 1];
} knobs[LS_KNOBS] = {
    [LS_KNOB_SHARERS] = {"sharers", offsetof(ls_blocking, sharers), {1, 2, 4, 8, 16, 32, 64, 128, 256}},
    [LS_KNOB_BLOCK_COLUMNS] = {"block_columns",
                               offsetof(ls_blocking, block_columns),
                               {64, 128, 192, 384, 768, 1536}},
    [LS_KNOB_BLOCK_ROWS] = {"block_rows", offsetof(ls_blocking, block_rows), {24, 48, 96, 144, 192, 288}},
    [LS_KNOB_SPAN_ROWS] = {"span_rows", offsetof(ls_blocking, span_rows), {80, 160, 320, 640}},
};

const char *ls_knob_name(ls_knob knob) {
    return knobs[knob].name;
}

size_t *ls_knob_in(ls_blocking *blocking, ls_knob knob) {
    return (void *)((char *)blocking + knobs[knob].field);
}

size_t ls_knob_setting(ls_knob knob, size_t index) {
    return knobs[knob].settings[index];
}

/* With the default. */
static size_t value_count(ls_knob knob) {
    size_t count = 0;
    while (knobs[knob].settings[count])
        count++;
    return count + 1;
}

bool ls_knob_allows(ls_knob knob, size_t value) {
    for (size_t i = 0; i < value_count(knob); i++)
        if (knobs[knob].settings[i] == value)
            return true;
    return false;
}

size_t ls_blocking_count(void) {
    size_t count = 1;
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
        count *= value_count(knob);
    return count;
}

ls_blocking ls_blocking_at(size_t index) {
    ls_blocking blocking = {0};
    for (ls_knob knob = 0; knob < LS_KNOBS; index /= value_count(knob++)) {
        size_t digit = index % value_count(knob);
        *ls_knob_in(&blocking, knob) = digit ? knobs[knob].settings[digit - 1] : 0;
    }
    return blocking;
}
