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

bool ls_knob_allows(ls_knob knob, size_t value) {
    for (size_t i = 0; i <= LS_MAX_SETTINGS; i++)
        if (knobs[knob].settings[i] == value)
            return true;
    return false;
}
