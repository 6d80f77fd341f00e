/* A finished run, trained again from its run.json. */
#ifndef CLI_VERIFY_REPLAY_H
#define CLI_VERIFY_REPLAY_H

#include "buffer.h"
#include "check_settings.h"

/* The job is the run's folder or its run.json, and then flags of train. Returns the object that `verify
 * --json` prints, or ends the command with the reason why there can be no replay. The workshop must be open.
 */
json_t *replay_run(const verify_settings *given);

/* The same, for people. */
void print_replay(const json_t *result);

#endif
