#include "optim/adamw.h"

#include "graph/ops.h"
#include "kernels/scalar.h"

#include <math.h>

ls_status ls_adamw_create(ls_adamw *adamw, ls_device *device, const ls_weights *weights, bool fuse) {
    *adamw = (ls_adamw){.device = device, .weights = weights, .fuse = fuse};
    adamw->moments = ls_alloc(weights->count, sizeof *adamw->moments);
    if (!adamw->moments)
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
        LS_TRY(ls_heap_take(&adamw->heap, device, bytes, !weight->sparse, &adamw->moments[i].mean));
        LS_TRY(ls_heap_take(&adamw->heap, device, bytes, !weight->sparse, &adamw->moments[i].variance));
    }
    return ls_heap_take(&adamw->heap, device, 2 * sizeof(ls_adamw_step), true, &adamw->steps);
}

void ls_adamw_release(ls_adamw *adamw) {
    ls_heap_release(&adamw->heap);
    ls_free(adamw->moments);
    *adamw = (ls_adamw){0};
}

static ls_status update_weight(const ls_adamw *adamw, size_t index, ls_operand clip) {
    const ls_weight *weight = &adamw->weights->list[index];
    const ls_operand *views = weight->views, none = {0};
    bool decays = weight->parameter->role == LS_ROLE_MATRIX;
    ls_stage stage = {
        .out = views[LS_VIEW_VALUE],
        .in = {adamw->fuse ? views[LS_VIEW_PACKED] : none,
               adamw->fuse ? views[LS_VIEW_PACKED_TRANSPOSED] : none, adamw->moments[index].mean,
               adamw->moments[index].variance, views[LS_VIEW_GRADIENT], views[LS_VIEW_SLOTS],
               ls_operand_at(adamw->steps, decays ? sizeof(ls_adamw_step) : 0), clip},
    };
    LS_TRY(ls_launch_on_weight(adamw->device, NULL, &ls_op_adamw, weight,
                               ls_parameter_height(weight->parameter), stage));
    return adamw->fuse ? LS_OK : ls_weight_pack(adamw->device, weight, views[LS_VIEW_VALUE]);
}

ls_status ls_adamw_update(ls_adamw *adamw, double learning_rate, double weight_decay, ls_operand clip) {
    adamw->updates++;
    ls_adamw_step steps[2] = {{
        .beta2 = (float)LS_ADAM_BETA2,
        .one_minus_beta1 = (float)(1 - LS_ADAM_BETA1),
        .one_minus_beta2 = (float)(1 - LS_ADAM_BETA2),
        .epsilon = (float)LS_ADAM_EPSILON,
        .step_size = (float)(learning_rate / (1 - ls_integer_power(LS_ADAM_BETA1, adamw->updates))),
        .variance_scale = (float)(1 / sqrt(1 - ls_integer_power(LS_ADAM_BETA2, adamw->updates))),
        .decay = 1,
    }};
    steps[1] = steps[0];
    steps[1].decay = (float)(1 - learning_rate * weight_decay);
    LS_TRY(adamw->device->upload(adamw->device, adamw->steps, steps, sizeof steps));
    /* Last first: the next step starts with the weights that are then still in the cache. */
    for (size_t i = adamw->weights->count; i-- > 0;)
        if (adamw->weights->list[i].contributors)
            LS_TRY(update_weight(adamw, i, clip));
    return LS_OK;
}
