/* Progress on standard error: one line redrawn in place on a terminal, plain lines now and then otherwise. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdbool.h>

typedef struct progress {
    double started, next_due; /* seconds */
    double head_start;        /* the fraction that was done before it started */
} progress;

void progress_disable(void);

/* Work that is over quickly shows nothing. */
progress progress_start(void);
double progress_seconds(const progress *meter);
bool progress_is_due(const progress *meter);

/* Shows "title [====>   ] detail, 1:23 left". A negative `fraction` is unknown: no bar and no estimate. */
void progress_show(progress *meter, const char *title, double fraction, const char *detail);

/* Erases the line from a terminal, to make way for other text. Safe in a signal handler. */
void progress_clear(void);

typedef struct duration_text {
    char text[32];
} duration_text;

/* "4:05" or "1:02:03" */
duration_text format_duration(double seconds);

#endif
