/* What an op is: its shape rule, its gradient, and its meaning on the host. Passes ask this descriptor. */
#ifndef LS_GRAPH_OP_H
#define LS_GRAPH_OP_H

#include "graph/graph.h"
#include "graph/host.h"

/* How far an op reaches, which says what may be fused, narrowed and split. */
typedef enum ls_op_kind {
    LS_OP_SOURCE,      /* an input, a parameter or other state */
    LS_OP_ELEMENTWISE, /* any piece of a row on its own */
    LS_OP_ROWWISE,     /* a whole row on its own */
    LS_OP_PRODUCT,     /* in[0] times the packed in[1], plus in[2] if there is one; devices supply it */
    LS_OP_SAMPLEWISE,  /* the rows of one sample */
    LS_OP_GROUPWISE,   /* the rows of one group */
    LS_OP_EXACT_SUM,   /* the only kind that crosses groups */
    LS_OP_UNBATCHED,   /* fixed rows from fixed rows */
    LS_OP_STATE        /* changes parameters or optimizer state; launched directly, never in a graph */
} ls_op_kind;

/* The buffers that belong to a parameter. An op names the one it wants for each such input. */
typedef enum ls_view {
    LS_VIEW_VALUE,
    LS_VIEW_PACKED,            /* cached for x W */
    LS_VIEW_PACKED_TRANSPOSED, /* cached for x W^T */
    LS_VIEW_SUMS,              /* int64 */
    LS_VIEW_LARGEST,           /* the bits of the largest contribution's magnitude */
    LS_VIEW_GRADIENT,          /* given instead of the sums when one launch makes all of them */
    LS_VIEW_SLOTS,             /* of a sparse table: for each row, where its sums are */
    LS_VIEW_FILTERS,           /* as the two packed views, with each filter's channels last */
    LS_VIEW_FILTERS_TRANSPOSED,
    LS_VIEW_TOTALS, /* of a running statistic, over the batch: an ls_total for each element, then their weight
                     */
    LS_VIEW_COUNT
} ls_view;

/* The slot of a row that has no gradient in this step, and of one that has never had any. */
enum {
    LS_SLOT_IDLE = -1,
    LS_SLOT_UNUSED = -2
};

struct ls_op {
    const char *name;
    ls_op_kind kind;
    ls_view views[LS_MAX_INPUTS];
    bool can_narrow, can_narrow_to_last; /* honours attr.first_row_only, and attr.last_row_only */
    bool in_place; /* a rowwise op's result may overwrite an operand of its type, as any elementwise op's may
                    */

    /* Checks the inputs' widths, and amends node->type, which starts as the first input's. Optional. */
    bool (*infer)(ls_node *node);
    /* Builds the gradient of each batched input into `din`, and the sums for each parameter. */
    void (*grad)(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din);

    void (*row)(const ls_row *row);        /* elementwise and rowwise ops */
    ls_status (*run)(const ls_call *call); /* all others but sources and products */
};

/* Stands for the buffer that attr.state names. */
extern const ls_op ls_op_state;

static inline bool ls_op_works_by_row(const ls_op *op) {
    return op->kind == LS_OP_ELEMENTWISE || op->kind == LS_OP_ROWWISE;
}

static inline size_t ls_type_size(ls_type type) {
    return type.height * type.width;
}

/* The shape rule of an op that only adds to a parameter's sums. */
static inline bool ls_infer_no_result(ls_node *node) {
    node->type = (ls_type){.rows = LS_ROWS_FIXED, .dtype = LS_OPAQUE};
    return true;
}

#endif
