#include "optim/adamw.h"

#include "graph/ops.h"
#include "kernels/scalar.h"

#include <math.h>

ls_status ls_adamw_create(ls_adamw *adamw, ls_device *device, const ls_weights *weights, bool fuse) {
    *adamw = (ls_adamw){.device = device, .weights = weights, .fuse = fuse};
    adamw->entries = ls_alloc(weights->count, sizeof *adamw->entries);
    adamw->steps = ls_alloc(weights->count, sizeof *adamw->steps);
    if (!adamw->entries || !adamw->steps)
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
        LS_TRY(ls_heap_take(&adamw->heap, device, bytes, !weight->sparse, &adamw->entries[i].mean));
        LS_TRY(ls_heap_take(&adamw->heap, device, bytes, !weight->sparse, &adamw->entries[i].variance));
    }
    return ls_heap_take(&adamw->heap, device, weights->count * sizeof *adamw->steps, true,
                        &adamw->device_steps);
}

void ls_adamw_release(ls_adamw *adamw) {
    ls_heap_release(&adamw->heap);
    ls_free(adamw->entries);
    ls_free(adamw->steps);
    *adamw = (ls_adamw){0};
}

static ls_status update_weight(const ls_adamw *adamw, size_t index, ls_operand clip) {
    const ls_weight *weight = &adamw->weights->list[index];
    const ls_operand *views = weight->views, none = {0};
    ls_stage stage = {
        .out = views[LS_VIEW_VALUE],
        .in = {adamw->fuse ? views[LS_VIEW_PACKED] : none,
               adamw->fuse ? views[LS_VIEW_PACKED_TRANSPOSED] : none, adamw->entries[index].mean,
               adamw->entries[index].variance, views[LS_VIEW_GRADIENT], views[LS_VIEW_SLOTS],
               ls_operand_at(adamw->device_steps, index * sizeof *adamw->steps), clip},
    };
    LS_TRY(ls_launch_on_weight(adamw->device, NULL, &ls_op_adamw, weight,
                               ls_parameter_height(weight->parameter), stage));
    return adamw->fuse ? LS_OK : ls_weight_pack(adamw->device, weight, views[LS_VIEW_VALUE]);
}

ls_status ls_adamw_update(ls_adamw *adamw, double schedule, ls_operand clip) {
    adamw->updates++;
    double mean_correction = 1 - ls_integer_power(LS_ADAM_BETA1, adamw->updates);
    double variance_scale = 1 / sqrt(1 - ls_integer_power(LS_ADAM_BETA2, adamw->updates));
    size_t count = adamw->weights->count;
    for (size_t i = 0; i < count; i++) {
        double rate = adamw->entries[i].learning_rate * schedule;
        adamw->steps[i] = (ls_adamw_step){
            .beta2 = (float)LS_ADAM_BETA2,
            .one_minus_beta1 = (float)(1 - LS_ADAM_BETA1),
            .one_minus_beta2 = (float)(1 - LS_ADAM_BETA2),
            .epsilon = (float)LS_ADAM_EPSILON,
            .step_size = (float)(rate / mean_correction),
            .variance_scale = (float)variance_scale,
            .decay = (float)(1 - rate * adamw->entries[i].weight_decay),
        };
    }
    LS_TRY(adamw->device->upload(adamw->device, adamw->device_steps, adamw->steps,
                                 count * sizeof *adamw->steps));
    /* Last first: the next step starts with the weights that are then still in the cache. */
    for (size_t i = count; i-- > 0;)
        if (adamw->weights->list[i].contributors)
            LS_TRY(update_weight(adamw, i, clip));
    return LS_OK;
}
