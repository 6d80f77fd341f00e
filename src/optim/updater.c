#include "optim/updater.h"

#include "core/options.h"
#include "graph/ops/update.h"
#include "kernels/scalar.h"

#include <math.h>

static const ls_optimizer_options defaults = {
    .beta1 = 0.9, .beta2 = 0.999, .epsilon = LS_AUTO, .trust_coefficient = 0.001};

void ls_optimizer_options_init(ls_optimizer_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

ls_status ls_update_rule_choose(ls_update_rule *rule, const char *name, const ls_optimizer_options *options) {
    *rule = (ls_update_rule){"adamw", defaults};
    LS_TRY(ls_options_read(&rule->options, sizeof rule->options, options, "ls_optimizer_options"));
    if (rule->options.epsilon == LS_AUTO)
        rule->options.epsilon = 1e-8;
    if (strcmp(name, rule->name) != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the optimizer \"%s\" is not supported; only adamw is", name);
    return LS_OK;
}

json_t *ls_update_rule_describe(const ls_update_rule *rule) {
    const ls_optimizer_options *o = &rule->options;
    return json_pack("{s:s, s:[f, f], s:f}", "optimizer", rule->name, "betas", o->beta1, o->beta2, "epsilon",
                     o->epsilon);
}

ls_status ls_updater_prepare(ls_updater *updater) {
    ls_device *device = updater->gradients->frame->device;
    const ls_weights *weights = updater->gradients->frame->weights;
    updater->state_names[0] = "exp_avg";
    updater->state_names[1] = "exp_avg_sq";
    updater->states = ls_alloc(weights->count, sizeof *updater->states);
    updater->steps = ls_alloc(weights->count, sizeof *updater->steps);
    if (!updater->states || !updater->steps)
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
        for (size_t state = 0; state < LS_MAX_STATES && weight->contributors; state++)
            LS_TRY(ls_heap_take(&updater->heap, device, bytes, !weight->sparse, &updater->states[i][state]));
    }
    return ls_heap_take(&updater->heap, device, weights->count * sizeof *updater->steps, true,
                        &updater->device_steps);
}

void ls_updater_release(ls_updater *updater) {
    ls_heap_release(&updater->heap);
    ls_free(updater->states);
    ls_free(updater->steps);
    *updater = (ls_updater){0};
}

static ls_status update_weight(const ls_updater *updater, size_t index) {
    const ls_frame *frame = updater->gradients->frame;
    const ls_weight *weight = &frame->weights->list[index];
    const ls_operand *views = weight->views, none = {0};
    ls_stage stage = {
        .out = views[LS_VIEW_VALUE],
        .in = {updater->fuse ? views[LS_VIEW_PACKED] : none,
               updater->fuse ? views[LS_VIEW_PACKED_TRANSPOSED] : none, updater->states[index][0],
               updater->states[index][1], views[LS_VIEW_GRADIENT], views[LS_VIEW_SLOTS],
               ls_operand_at(updater->device_steps, index * sizeof *updater->steps),
               updater->gradients->clip},
    };
    LS_TRY(ls_launch_on_weight(frame->device, NULL, &ls_op_adamw, weight,
                               ls_parameter_height(weight->parameter), stage));
    return updater->fuse ? LS_OK : ls_weight_pack(frame->device, weight, views[LS_VIEW_VALUE]);
}

ls_status ls_updater_step(ls_updater *updater, double schedule) {
    const ls_frame *frame = updater->gradients->frame;
    const ls_optimizer_options *o = &updater->rule.options;
    uint64_t updates = (uint64_t)++updater->updates;
    double mean_correction = 1 - ls_integer_power(o->beta1, updates);
    double variance_scale = 1 / sqrt(1 - ls_integer_power(o->beta2, updates));
    size_t count = frame->weights->count;
    for (size_t i = 0; i < count; i++) {
        double rate = updater->rates[i].learning_rate[0] * schedule;
        updater->steps[i] = (ls_adamw_step){
            .beta2 = (float)o->beta2,
            .one_minus_beta1 = (float)(1 - o->beta1),
            .one_minus_beta2 = (float)(1 - o->beta2),
            .epsilon = (float)o->epsilon,
            .step_size = (float)(rate / mean_correction),
            .variance_scale = (float)variance_scale,
            .decay = (float)(1 - rate * updater->rates[i].weight_decay[0]),
        };
    }
    LS_TRY(frame->device->upload(frame->device, updater->device_steps, updater->steps,
                                 count * sizeof *updater->steps));
    /* Last first: the next step starts with the weights that are then still in the cache. */
    for (size_t i = count; i-- > 0;)
        if (frame->weights->list[i].contributors)
            LS_TRY(update_weight(updater, i));
    return LS_OK;
}
