/* "Did you mean ...?" */
#ifndef CLI_SPELLING_H
#define CLI_SPELLING_H

#include <stddef.h>

typedef struct spelling {
    const char *typed;
    const char *nearest; /* NULL until a candidate is near enough */
    size_t distance;
} spelling;

void spelling_consider(spelling *guess, const char *candidate);

#endif
