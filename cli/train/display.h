/* What train says while it runs: a callback like any other. */
#ifndef CLI_TRAIN_DISPLAY_H
#define CLI_TRAIN_DISPLAY_H

#include "progress.h"

#include <lockstep/fit.h>

typedef struct display {
    progress meter;
    double loss; /* a moving average */
    int64_t steps_seen;
    size_t warnings_shown;
} display;

/* Also prints the warnings so far. `screen` must outlive the trainer. */
void display_attach(display *screen, ls_trainer *trainer);

/* Prints those that are new. */
void display_warnings(display *screen, const ls_trainer *trainer);

/* Prints the latest validation's figures, on one line. */
void display_validation(const ls_trainer *trainer);

#endif
