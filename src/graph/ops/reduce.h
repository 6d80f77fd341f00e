/* The ops that finish and measure a table's gradients. Those that add to `out` need it cleared first. */
#ifndef LS_GRAPH_OPS_REDUCE_H
#define LS_GRAPH_OPS_REDUCE_H

#include "graph/ops/tensors.h"

/* out: as many sums as the node is wide, which gain in[0]. */
extern const ls_op ls_op_add_sums;

/* Round the sums to gradients, and clear them. The second passes over direct entries.  in: the table */
extern const ls_op ls_op_finish_sums, ls_op_finish_indirect_sums;

/* out: for each tensor, an ls_total, which gains each row's sum of squares.  in: the table */
extern const ls_op ls_op_sum_squares;

/* out: for each tensor, the bits of its largest magnitude, which tell whether all is finite.  in: the table
 */
extern const ls_op ls_op_largest;

/* out: the factor that brings the norm down to attr.limit, then the norm.  in: an ls_total for each row of
 * the node */
extern const ls_op ls_op_clip_factor;

static inline void ls_clip_factor(float *out, const ls_total *squares, float limit) {
    float norm = (float)sqrt(ls_total_value(squares)), factor = limit / (norm + 1e-6F);
    out[0] = limit > 0 && factor < 1 ? factor : 1;
    out[1] = norm;
}

#endif
