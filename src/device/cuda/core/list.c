#include "device/cuda/core/launchers.h"
#include "device/cuda/core/transfer.h"

static ls_status launch_address(ls_cuda_call *call) {
    ls_address_arguments arguments = {call->out, call->in[0]};
    return LS_CUDA_RUN(call, "write_address", ((ls_cuda_shape){.x = 1, .threads = 1}), arguments);
}

const ls_cuda_op ls_cuda_core_ops[] = {
    {"add_sums", ls_cuda_launch_add_sums},
    {"address", launch_address},
    {"clip_factor", ls_cuda_launch_clip_factor},
    {"column_sum", ls_cuda_launch_column_sum},
    {"finish_indirect_sums", ls_cuda_launch_finish_sums},
    {"finish_sums", ls_cuda_launch_finish_sums},
    {"largest", ls_cuda_launch_largest},
    {"linear", ls_cuda_launch_product},
    {"linear_grad", ls_cuda_launch_product},
    {"multiply", ls_cuda_launch_product},
    {"pack", ls_cuda_launch_pack},
    {"pack_compact", ls_cuda_launch_pack_compact},
    {"packed", ls_cuda_launch_packed},
    {"packed_transposed", ls_cuda_launch_packed_transposed},
    {"quantize", ls_cuda_launch_quantize},
    {"sum_squares", ls_cuda_launch_sum_squares},
    {"trust_ratios", ls_cuda_launch_trust_ratios},
    {"trust_totals", ls_cuda_launch_trust_totals},
    {"update", ls_cuda_launch_update},
    {"weight_sum", ls_cuda_launch_weight_sum},
    {0},
};
