/* What a finished file remembers of the job that made it. It is an extended attribute, so it adds no file and
 * no byte; where there are none, the file simply does not remember. */
#ifndef CLI_STAMP_H
#define CLI_STAMP_H

#include "digest.h"

typedef struct stamp {
    digest_text recipe, input, output;
} stamp;

void stamp_write(int fd, const stamp *made);

/* Returns false if the file has none. */
bool stamp_read(int fd, stamp *made);

#endif
