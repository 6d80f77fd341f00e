/* The table through which one launch reaches any number of tensors. It lies in device memory and holds device
 * addresses, so an op takes it as one operand, in[0]. The node's height is the number of its entries. */
#ifndef LS_GRAPH_OPS_TENSORS_H
#define LS_GRAPH_OPS_TENSORS_H

#include "core/split.h"
#include "graph/op.h"

enum {
    LS_FLAT_WIDTH = 1024 /* of the rows that a flat array is cut into; no row of a 16-bit type is wider */
};

/* One tensor or, stacked, several of one shape. Absent arrays are NULL. */
typedef struct ls_table_entry {
    float *values; /* the master weights, if there is a narrow copy too */
    uint16_t *narrow;
    void *gradient;
    float *states[LS_MAX_STATES];
    int64_t *sums;
    const int32_t *slots; /* if the sums and gradient are sparse: see LS_VIEW_SLOTS */
    float *packed, *transposed;

    size_t size, width;             /* the last row may be short */
    size_t part_height, extra_rows; /* as in ls_parameter */
    size_t skipped_rows,
        skipped_tail;    /* other ranks' share, which no op visits: the first rows, and the last elements */
    size_t start;        /* the visited elements of all entries before it */
    size_t first_tensor; /* its first part's place in arrays that have an item for each tensor */
    ls_float_type narrow_type, gradient_type, packed_type;
    bool frozen[LS_MAX_PARTS];
    bool direct; /* given a whole batch, the backward pass writes the gradient instead of the sums */
} ls_table_entry;

static inline size_t ls_entry_visited(const ls_table_entry *entry) {
    return entry->size - entry->skipped_rows * entry->width - entry->skipped_tail;
}

/* out: a pointer in a table, which becomes the device address of in[0] */
extern const ls_op ls_op_address;

/* Shares the table's rows among the threads. `rows` begins at a multiple of 16. In a pass that goes
 * `backwards`, each thread starts with what the pass before it left in that thread's cache. */
typedef void ls_rows_visitor(const ls_call *call, const ls_table_entry *entry, ls_range rows);
void ls_visit_table(const ls_call *call, ls_rows_visitor *visit, bool backwards);

/* Visits the share of `rows` that lies in each tensor that is not frozen. */
typedef void ls_tensor_visitor(const ls_call *call, const ls_table_entry *entry, size_t tensor,
                               ls_range rows);
void ls_visit_parts(const ls_call *call, const ls_table_entry *entry, ls_range rows,
                    ls_tensor_visitor *visit);

static inline size_t ls_entry_elements(const ls_table_entry *entry, ls_range rows) {
    return LS_MIN(rows.end * entry->width, entry->size) - rows.begin * entry->width;
}

/* Whether a kernel can take many rows at once: all are f32, and lie end to end. */
static inline bool ls_entry_is_plain(const ls_table_entry *entry) {
    return !entry->slots && !entry->narrow && entry->gradient_type == LS_FLOAT32;
}

/* The gradient of one row, or of many if the entry is plain; NULL if the row has none. A narrow one is
 * widened into `staging`, which has LS_FLAT_WIDTH floats. */
const float *ls_entry_gradient(const ls_kernels *kernels, const ls_table_entry *entry, ls_range rows,
                               float *staging);

/* As ls_total_merge(), from any thread. */
void ls_total_merge_shared(ls_total *total, const ls_total *other);

#endif
