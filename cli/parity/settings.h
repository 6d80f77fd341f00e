/* What the parity command's flags say. */
#ifndef CLI_PARITY_SETTINGS_H
#define CLI_PARITY_SETTINGS_H

#include "flags.h"

typedef struct parity_settings {
    const char *a, *b, *prepare;
    const char *margin, *memory_margin, *confidence; /* "5%" or "0.05" */
    double max_seconds;                              /* 0 unless it is given */
    int32_t warmup, pairs, max_pairs;
    string_list varied;
    bool recorded_time, recorded_memory;
} parity_settings;

#define PARITY_DEFAULTS ((parity_settings){.margin = "5%", .confidence = "95%", .warmup = 1})

#endif
