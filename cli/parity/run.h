/* One run of one side: its preparation, its figures and its record. */
#ifndef CLI_PARITY_RUN_H
#define CLI_PARITY_RUN_H

#include "buffer.h"
#include "parity/settings.h"

typedef enum side {
    SIDE_A,
    SIDE_B,
    SIDES
} side;

typedef enum quantity {
    TIME,   /* seconds */
    MEMORY, /* bytes */
    QUANTITIES
} quantity;

/* Fills in `figures`, which are positive, and *record, which is NULL if the command wrote none and is the
 * caller's to release. Returns false if time ran out first. A run that fails ends this command. */
bool run_side(const parity_settings *given, side which, double limit_seconds, double figures[QUANTITIES],
              json_t **record);

#endif
