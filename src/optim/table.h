/* A table of tensors on a device, and launches over it. */
#ifndef LS_OPTIM_TABLE_H
#define LS_OPTIM_TABLE_H

#include "graph/ops/tensors.h"
#include "optim/exchange.h"

typedef struct ls_tensor_table {
    ls_device *device;
    ls_operand entries; /* ls_table_entry [count] */
    size_t count;
    size_t tensors;        /* the length of arrays that have an item for each tensor */
    bool no_fuse;          /* launch for one entry at a time */
    ls_exchange *exchange; /* with the ranks that visit the other rows; NULL if there are none */
} ls_tensor_table;

/* An entry for each parameter, with LS_MAX_PARTS tensors. One that gets no gradient is empty. Launches visit
 * only each parameter's `rows`. */
LS_NODISCARD ls_status ls_tensor_table_of_weights(ls_tensor_table *table, ls_heap *heap, ls_device *device,
                                                  const ls_weights *weights, const ls_range *rows);

/* Points a field of an entry at `operand`. `field` is its offset in ls_table_entry. */
LS_NODISCARD ls_status ls_tensor_table_bind(const ls_tensor_table *table, size_t entry, size_t field,
                                            ls_operand operand);

/* Launches `op` over every entry. The table becomes stage.in[0]. */
LS_NODISCARD ls_status ls_tensor_table_launch(const ls_tensor_table *table, const ls_op *op,
                                              const ls_pass *pass, ls_stage stage);

/* Launches an op that adds to `bytes_each` of totals for each tensor, in stage.out, which it clears first.
 * They end up as the totals over all ranks. */
LS_NODISCARD ls_status ls_tensor_table_total(const ls_tensor_table *table, const ls_op *op, size_t bytes_each,
                                             ls_stage stage);

/* Launches `node` once, with an item for each tensor as its rows. */
LS_NODISCARD ls_status ls_tensor_table_summarise(const ls_tensor_table *table, ls_node node, ls_stage stage);

#endif
