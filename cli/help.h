/* --help, on standard output. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "buffer.h"
#include "flags.h"

/* `commands` ends with NULL. */
void print_overview(const command *const *commands);
void print_help(const command *chosen);

/* Parts that the manual page shares: how a command is called, and a flag's help with its default. */
void help_add_usage(buffer *text, const command *chosen);
void help_add_meaning(buffer *text, const flag *which, const struct settings *defaults);

#endif
