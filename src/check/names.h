/* Names for a plan's values that no layout changes, so that two runs' values can be paired. */
#ifndef LS_CHECK_NAMES_H
#define LS_CHECK_NAMES_H

#include "compile/plan.h"

enum {
    LS_VALUE_NAME_SIZE = LS_MAX_NAME + 64
};

typedef struct ls_value_name {
    ls_value original; /* itself, unless it only repeats or repacks an earlier value */
    ls_value anchor;   /* the parameter that it reads, or else the latest that led to it; 0 for none */
    bool is_module;    /* it is what PyTorch's module of that parameter returns */
    size_t number;     /* from 1, among those that would have its name */
} ls_value_name;

/* `names` has room for every node. */
void ls_name_values(ls_value_name *names, const ls_plan *plan);

/* The value whose name `value` goes by; 0 if it has none, as when the backward pass makes it again. */
ls_value ls_value_named(const ls_value_name *names, const ls_plan *plan, ls_value value);

/* The parameter of a value's anchor; NULL if it has none. */
const ls_parameter *ls_value_anchor(const ls_value_name *names, const ls_plan *plan, ls_value value);

/* "MODULE" or "MODULE/OP", and "#2" for the second of that name. `part` is of the anchor. */
void ls_spell_value(char text[LS_VALUE_NAME_SIZE], const ls_value_name *names, const ls_plan *plan,
                    ls_value value, size_t part);

#endif
