/* The launches of one optimizer step, for a graph's parameters and a caller's arrays alike. */
#ifndef LS_OPTIM_DESCENT_H
#define LS_OPTIM_DESCENT_H

#include "optim/rule.h"
#include "optim/table.h"

typedef struct ls_descent {
    const ls_tensor_table *table;
    ls_tensor_rates *rates; /* for each tensor: fill them in before a step */
    ls_stage stage;         /* the inputs of every launch */
} ls_descent;

/* `rescale` is the float that multiplies the gradients. Release *descent whether or not this succeeds. */
LS_NODISCARD ls_status ls_descent_prepare(ls_descent *descent, const ls_tensor_table *table, ls_heap *heap,
                                          ls_update_kind kind, ls_operand rescale);
void ls_descent_release(ls_descent *descent);

/* It waits for nothing: no value comes back to the host. */
LS_NODISCARD ls_status ls_descent_step(const ls_descent *descent, const ls_update_settings *settings);

#endif
