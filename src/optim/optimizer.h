/* The inside of an optimizer on the caller's arrays, which lie in the device's own address space. */
#ifndef LS_OPTIM_OPTIMIZER_H
#define LS_OPTIM_OPTIMIZER_H

#include "optim/descent.h"

enum {
    LS_MASTER = LS_MAX_STATES,
    LS_KEPT_ARRAYS
};

/* The bytes of one tensor's weights. */
typedef struct ls_extent {
    uintptr_t begin, end;
    size_t tensor;
} ls_extent;

struct ls_optimizer {
    ls_update_rule rule;
    int64_t updates;
    ls_operand (*kept)[LS_KEPT_ARRAYS]; /* each tensor's states, then its master weights; f32 or absent */

    ls_tensor_table table;
    ls_table_entry *entries; /* the host's copy */
    ls_extent *extents;      /* in order of address, without the empty ones */
    size_t extent_count;
    ls_descent descent;
    ls_heap heap;
    ls_operand rescale;
    ls_operand measures; /* room for an ls_total for each tensor, */
    void *measured;      /* and the same on the host */
};

#endif
