/* A plan as text, for people. */
#ifndef LS_RUNTIME_LISTING_H
#define LS_RUNTIME_LISTING_H

#include "compile/plan.h"

#include <lockstep/profile.h>

/* Under `title`: a line for each op, and then the plan's memory. */
void ls_list_plan(const ls_plan *plan, const char *title, ls_line_writer *write, void *user);

#endif
