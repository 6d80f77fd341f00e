/* From a launch to its ops' launchers. */
#include "device/cuda/state.h"

static const ls_cuda_op *search(const ls_cuda_op *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->name ? list : NULL;
}

static const ls_cuda_op *launcher_of(ls_cuda_device *device, const ls_op *op) {
    size_t slot = (uintptr_t)op / sizeof(void *) % LS_CUDA_KERNEL_SLOTS;
    while (device->ops[slot].op && device->ops[slot].op != op)
        slot = (slot + 1) % LS_CUDA_KERNEL_SLOTS;
    if (!device->ops[slot].op) {
        const ls_cuda_op *core = search(ls_cuda_core_ops, op->name);
        device->ops[slot] = (ls_cuda_known_op){op, core ? core : search(ls_cuda_ops, op->name)};
    }
    return device->ops[slot].launcher;
}

static ls_status bind(ls_cuda_device *device, const ls_launch *launch, size_t index, ls_cuda_call *calls) {
    const ls_stage *stage = &launch->stages[index];
    const ls_node *node = stage->node;
    ls_cuda_call *call = &calls[index];
    *call = (ls_cuda_call){.device = device,
                           .node = node,
                           .pass = launch->pass,
                           .offsets = ls_cuda_address(launch->offsets),
                           .out = ls_cuda_address(stage->out),
                           .following = launch->count - 1 - index,
                           .last_reader = stage->out.buffer ? SIZE_MAX : 0};
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        ls_cuda_call *maker = stage->local_in[i] ? &calls[stage->local_in[i] - 1] : NULL;
        call->in[i] = maker ? maker->out : ls_cuda_address(stage->in[i]);
        if (maker && maker->last_reader != SIZE_MAX)
            maker->last_reader = (size_t)(call - maker);
    }
    if (call->out || !(ls_op_works_by_row(node->op) || node->op->kind == LS_OP_PRODUCT))
        return LS_OK;
    return ls_cuda_scratch(device, &call->out,
                           ls_row_count(launch->pass, node->type) * node->type.width * sizeof(float));
}

ls_status ls_cuda_launch(ls_cuda_device *device, const ls_launch *launch) {
    ls_cuda_call calls[LS_MAX_STAGES];
    LS_TRY(ls_cuda_empty_scratch(device));
    for (size_t s = 0; s < launch->count; s++)
        LS_TRY(bind(device, launch, s, calls));
    size_t locals = ls_cuda_scratch_mark(device);
    for (size_t s = 0; s < launch->count; s += 1 + calls[s].absorbed) {
        const ls_op *op = calls[s].node->op;
        const ls_cuda_op *launcher = launcher_of(device, op);
        if (!launcher)
            return ls_fail(LS_ERR_UNSUPPORTED, "the CUDA device cannot run the op %s; use the CPU", op->name);
        ls_cuda_rewind_scratch(device, locals);
        LS_TRY(launcher->launch(&calls[s]));
    }
    return LS_OK;
}
