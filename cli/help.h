/* --help, on standard output. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "flags.h"

/* `commands` ends with NULL. */
void print_overview(const command *const *commands);
void print_help(const command *chosen);

#endif
