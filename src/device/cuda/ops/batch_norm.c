#include "graph/ops/batch_norm.h"

#include "device/cuda/ops/images.h"
#include "device/cuda/ops/launchers.h"

static ls_cuda_norm norm_of(const ls_cuda_call *call, size_t vectors) {
    size_t channels = call->node->type.width / vectors;
    return (ls_cuda_norm){.in = {call->in[0], call->in[1], call->in[2]},
                          .out = call->out,
                          .count = call->pass->samples * channels,
                          .channels = channels,
                          .pixels = call->node->in_type[0].width / channels,
                          .samples = call->pass->samples,
                          .group_size = call->pass->group_size,
                          .epsilon = call->node->attr.epsilon};
}

static ls_status reduce_groups(const ls_cuda_call *call, ls_cuda_norm norm, const char *find,
                               const char *combine) {
    norm.blocks = ls_ceil_div(LS_MIN(norm.group_size + 1, norm.samples) * norm.pixels, LS_BLOCK);
    norm.count = ls_norm_groups(norm.samples, norm.group_size) * norm.blocks * norm.channels;
    LS_TRY(ls_cuda_scratch(call->device, &norm.block_sums, norm.count * LS_BLOCK_VECTORS * sizeof(float)));
    LS_TRY(LS_CUDA_RUN(call, find, ls_cuda_thread_each(norm.count), norm));
    norm.count /= norm.blocks;
    return LS_CUDA_RUN(call, combine, ls_cuda_thread_each(norm.count), norm);
}

ls_status ls_cuda_batch_moments(ls_cuda_call *call) {
    ls_cuda_norm norm = norm_of(call, LS_MOMENT_VECTORS);
    if (!call->node->attr.training || ls_has_frozen_statistics(call->node))
        return LS_CUDA_RUN(call, "use_running_moments", ls_cuda_thread_each(norm.count), norm);
    LS_TRY(ls_check_norm_groups(call->node, call->pass));
    return reduce_groups(call, norm, "find_block_moments", "combine_block_moments");
}

ls_status ls_cuda_batch_norm_sums(ls_cuda_call *call) {
    return reduce_groups(call, norm_of(call, LS_SUM_VECTORS), "find_block_slopes", "combine_block_slopes");
}

/* Of vector number attr.vector of in[0], which is as wide as the parameter in[1]. */
static ls_status add_group_vectors(const ls_cuda_call *call, ls_group_vectors v) {
    v.channels = ls_type_size(call->node->in_type[1]);
    v.vectors = (const float *)call->in[0] + call->node->attr.vector * v.channels;
    v.stride = call->node->in_type[0].width;
    v.samples = call->pass->samples;
    v.group_size = call->pass->group_size;
    v.count = ls_norm_groups(v.samples, v.group_size) * v.channels;
    return LS_CUDA_RUN(call, "add_group_vectors", ls_cuda_thread_each(v.count), v);
}

ls_status ls_cuda_norm_parameter_sum(ls_cuda_call *call) {
    return add_group_vectors(
        call, (ls_group_vectors){.sums = call->in[1], .largest = call->in[2], .grid = call->pass->grid});
}

/* One value alone has no variance, and is left out. */
ls_status ls_cuda_statistic_sum(ls_cuda_call *call) {
    bool lone = call->pass->samples * call->node->attr.pixels <= 1;
    return lone ? LS_OK : add_group_vectors(call, (ls_group_vectors){.totals = call->in[1]});
}

ls_status ls_cuda_update_statistic(ls_cuda_call *call) {
    ls_statistic_update update = {call->out, call->in[0], ls_type_size(call->node->type),
                                  call->node->attr.momentum};
    return LS_CUDA_RUN(call, "update_statistic", ls_cuda_thread_each(update.count), update);
}
