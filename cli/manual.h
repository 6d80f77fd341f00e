/* The manual page, lockstep(1), from the tables that the parser reads. */
#ifndef CLI_MANUAL_H
#define CLI_MANUAL_H

#include "flags.h"

/* Prints it in man(7)'s language. `commands` ends with NULL. */
void print_manual(const command *const *commands);

#endif
