#include "device/cuda/core/tables.h"

#include "device/cuda/core/launchers.h"
#include "device/cuda/product.h"
#include "graph/ops/reduce.h"

enum {
    BLOCKS_PER_PROCESSOR = 12 /* several rounds, since shares of equal size are not of equal cost */
};

static ls_status pack(ls_cuda_device *device, ls_pack_arguments arguments) {
    ls_cuda_shape shape = {.x = ls_ceil_div(arguments.height, LS_PACK_TILE) *
                                ls_ceil_div(arguments.width, LS_PACK_TILE),
                           .threads = LS_CUDA_THREADS,
                           .shared_bytes = LS_PACK_SHARED_BYTES};
    return ls_cuda_run(device, "pack_matrix", shape, &arguments, sizeof arguments);
}

ls_status ls_cuda_pack(ls_cuda_device *device, void *packed, const float *b, size_t b_row, size_t k, size_t n,
                       bool transposed, ls_float_type type) {
    return pack(device, transposed ? (ls_pack_arguments){b, b_row, n, k, NULL, packed, type}
                                   : (ls_pack_arguments){b, b_row, k, n, packed, NULL, type});
}

static ls_status pack_parameter(const ls_cuda_call *call, const float *values, float *packed,
                                float *transposed) {
    ls_type type = call->node->type;
    return pack(call->device, (ls_pack_arguments){values, type.width, type.height, type.width, packed,
                                                  transposed, call->node->attr.precision});
}

ls_status ls_cuda_launch_pack(ls_cuda_call *call) {
    return pack_parameter(call, call->out, call->in[0], call->in[1]);
}

ls_status ls_cuda_launch_packed(ls_cuda_call *call) {
    return pack_parameter(call, call->in[0], call->out, NULL);
}

ls_status ls_cuda_launch_packed_transposed(ls_cuda_call *call) {
    return pack_parameter(call, call->in[0], NULL, call->out);
}

static ls_table_arguments table_of(const ls_cuda_call *call) {
    return (ls_table_arguments){.entries = call->in[LS_UPDATE_TABLE],
                                .count = call->node->type.height,
                                .out = call->out,
                                .settings = call->in[LS_UPDATE_SETTINGS],
                                .rescale = call->in[LS_UPDATE_RESCALE],
                                .rates = call->in[LS_UPDATE_RATES],
                                .totals = call->in[LS_UPDATE_TOTALS],
                                .ratios = call->in[LS_UPDATE_RATIOS]};
}

static ls_status visit(const ls_cuda_call *call, const char *kernel, ls_table_arguments arguments) {
    ls_cuda_shape shape = {.x = BLOCKS_PER_PROCESSOR * ls_cuda_processors(call->device),
                           .threads = LS_CUDA_THREADS,
                           .shared_bytes = LS_PACK_SHARED_BYTES};
    return LS_CUDA_RUN(call, kernel, shape, arguments);
}

ls_status ls_cuda_launch_finish_sums(ls_cuda_call *call) {
    ls_table_arguments arguments = table_of(call);
    arguments.unit = (float)call->pass->grid.unit;
    arguments.skips_direct = call->node->op == &ls_op_finish_indirect_sums;
    return visit(call, "finish_sums", arguments);
}

ls_status ls_cuda_launch_sum_squares(ls_cuda_call *call) {
    return visit(call, "sum_squares", table_of(call));
}

ls_status ls_cuda_launch_largest(ls_cuda_call *call) {
    return visit(call, "find_largest", table_of(call));
}

ls_status ls_cuda_launch_clip_factor(ls_cuda_call *call) {
    ls_clip_arguments arguments = {call->in[0], call->node->type.height, call->out, call->node->attr.limit};
    ls_cuda_shape shape = {.x = 1, .threads = LS_CUDA_THREADS, .shared_bytes = sizeof(ls_total)};
    return LS_CUDA_RUN(call, "clip_factor", shape, arguments);
}

ls_status ls_cuda_launch_trust_totals(ls_cuda_call *call) {
    return visit(call, "trust_totals", table_of(call));
}

ls_status ls_cuda_launch_trust_ratios(ls_cuda_call *call) {
    ls_table_arguments arguments = table_of(call);
    return LS_CUDA_RUN(call, "trust_ratios", ls_cuda_thread_each(arguments.count), arguments);
}

ls_status ls_cuda_launch_update(ls_cuda_call *call) {
    LS_TRY(visit(call, "update_tensors", table_of(call)));
    return visit(call, "repack_tensors", table_of(call));
}
