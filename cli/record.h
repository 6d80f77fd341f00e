/* Run records: what a command tells `lockstep parity` of its settings. docs/parity.md has the format. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include "settings.h"

#define RECORD_VARIABLE "LOCKSTEP_RECORD"

enum {
    RECORD_FORMAT = 1 /* that of run.json too */
};

/* Call it once `finished` has succeeded. Does nothing unless the variable is set and the command runs a
 * model. */
void write_record(const command *finished, const settings *given);

#endif
