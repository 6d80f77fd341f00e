/* Input that every rank reads whole. */
#ifndef CLI_TEAM_INPUT_H
#define CLI_TEAM_INPUT_H

#include "digest.h"

/* Every rank calls it before it opens `path`. Standard input, which a launcher gives only to the first rank,
 * is copied to all. Any other pipe is refused. */
void team_input_share(const char *path);

/* Of the bytes of a file, or of the images under `path` and their names within it. */
digest_text team_input_fingerprint(const char *path, bool holds_images);

#endif
