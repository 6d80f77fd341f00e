/* Completion for bash, zsh and fish, from the tables that the parser reads. */
#ifndef CLI_COMPLETION_H
#define CLI_COMPLETION_H

#include "flags.h"

/* Prints the script, or ends the command if `shell` is NULL or another. `commands` ends with NULL. */
void print_completion(const command *const *commands, const char *shell);

#endif
