/* --profile. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "settings.h"

/* Puts a profile in the layout, if one was asked for. */
void profile_start(settings *given);

/* Prints the first rank's, and releases it. */
void profile_finish(settings *given);

#endif
