/* From a run.json back to the flags of train. */
#ifndef CLI_VERIFY_RECORDED_FLAGS_H
#define CLI_VERIFY_RECORDED_FLAGS_H

#include "verify/words.h"

/* Adds the recipe and the columns, but no path. What has no flag is left out, and shows when the new run's
 * record is compared. */
void add_recorded_flags(words *line, json_t *record);

#endif
