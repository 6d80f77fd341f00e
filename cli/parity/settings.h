/* What the parity command's flags say. */
#ifndef CLI_PARITY_SETTINGS_H
#define CLI_PARITY_SETTINGS_H

#include "flags.h"

typedef struct parity_settings {
    const char *a, *b;
} parity_settings;

#define PARITY_DEFAULTS ((parity_settings){0})

#endif
