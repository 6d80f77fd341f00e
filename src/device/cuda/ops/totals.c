#include "device/cuda/ops/totals.h"

#include "device/cuda/ops/launchers.h"

ls_status ls_cuda_make_total(const ls_cuda_call *call, ls_total *total, const float *terms, size_t count) {
    ls_total_sum sum = {total, terms, count};
    ls_cuda_shape shape = ls_cuda_thread_each(count);
    shape.shared_bytes = sizeof *total;
    LS_TRY(ls_cuda_clear(call->device, total, sizeof *total));
    return LS_CUDA_RUN(call, "add_terms_to_total", shape, sum);
}

ls_status ls_cuda_total(ls_cuda_call *call) {
    ls_type type = call->node->in_type[0];
    return ls_cuda_make_total(call, call->out, call->in[0], ls_row_count(call->pass, type) * type.width);
}

ls_status ls_cuda_move_sums(ls_cuda_call *call) {
    ls_sums_move move = {call->out, call->in[0], ls_type_size(call->node->type)};
    return LS_CUDA_RUN(call, "move_sums", ls_cuda_thread_each(move.count), move);
}

/* in: dy, indices, sums, largest, slots or none */
ls_status ls_cuda_lookup_sum(ls_cuda_call *call) {
    ls_type type = call->node->in_type[0];
    ls_lookup_sum sum = {.dy = call->in[0],
                         .indices = call->in[1],
                         .sums = call->in[2],
                         .largest = call->in[3],
                         .slots = call->in[4],
                         .offsets = ls_cuda_offsets(call, type.rows),
                         .rows = ls_row_count(call->pass, type),
                         .width = type.width,
                         .samples = call->pass->samples,
                         .group_size = call->pass->group_size,
                         .padding_row = call->node->attr.padding_row,
                         .grid = call->pass->grid};
    LS_TRY(ls_cuda_scratch(call->device, &sum.links, sum.rows * sizeof *sum.links));
    LS_TRY(LS_CUDA_RUN(call, "link_equal_indices", ls_cuda_thread_each(sum.rows), sum));
    return LS_CUDA_RUN(call, "sum_equal_rows", ls_cuda_thread_each(sum.rows * sum.width), sum);
}
