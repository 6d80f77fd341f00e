/* The launchers that core/list.c names. Each op in graph/ops says what its operands are. */
#ifndef LS_DEVICE_CUDA_CORE_LAUNCHERS_H
#define LS_DEVICE_CUDA_CORE_LAUNCHERS_H

#include "device/cuda/launch.h"

ls_status ls_cuda_launch_product(ls_cuda_call *call);
ls_status ls_cuda_launch_quantize(ls_cuda_call *call);
ls_status ls_cuda_launch_pack_compact(ls_cuda_call *call);
ls_status ls_cuda_launch_weight_sum(ls_cuda_call *call);
ls_status ls_cuda_launch_column_sum(ls_cuda_call *call);
ls_status ls_cuda_launch_add_sums(ls_cuda_call *call);

ls_status ls_cuda_launch_pack(ls_cuda_call *call);
ls_status ls_cuda_launch_packed(ls_cuda_call *call);
ls_status ls_cuda_launch_packed_transposed(ls_cuda_call *call);

ls_status ls_cuda_launch_finish_sums(ls_cuda_call *call);
ls_status ls_cuda_launch_sum_squares(ls_cuda_call *call);
ls_status ls_cuda_launch_largest(ls_cuda_call *call);
ls_status ls_cuda_launch_clip_factor(ls_cuda_call *call);
ls_status ls_cuda_launch_trust_totals(ls_cuda_call *call);
ls_status ls_cuda_launch_trust_ratios(ls_cuda_call *call);
ls_status ls_cuda_launch_update(ls_cuda_call *call);

#endif
