#include "optim/rule.h"

#include "core/options.h"
#include "kernels/scalar.h"

#include <math.h>

/* A variance below 2^-100 becomes zero, which only an epsilon far above its root can hide. */
#define MIN_ADAM_EPSILON 1e-12
#define MAX_SETTING 1e30

static const ls_optimizer_options defaults = {
    .beta1 = 0.9, .beta2 = 0.999, .epsilon = LS_AUTO, .trust_coefficient = 0.001};

static const struct {
    const char *name;
    bool has_moments; /* or else momentum */
    double epsilon;   /* LS_AUTO if it has none */
} kinds[] = {
    [LS_UPDATE_SGD] = {"sgd", false, LS_AUTO}, [LS_UPDATE_ADAM] = {"adam", true, 1e-8},
    [LS_UPDATE_ADAMW] = {"adamw", true, 1e-8}, [LS_UPDATE_LARS] = {"lars", false, 1e-8},
    [LS_UPDATE_LAMB] = {"lamb", true, 1e-6},
};

void ls_optimizer_options_init(ls_optimizer_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

static ls_status check_range(const char *name, double value, double low, double high) {
    if (value >= low && value <= high)
        return LS_OK;
    return ls_fail(LS_ERR_ARGUMENT, "%s is %.10g; it must be from %.10g to %.10g", name, value, low, high);
}

static ls_status check_options(const ls_update_rule *rule) {
    const ls_optimizer_options *o = &rule->options;
    const double nearly_one = 0.9999999; /* and still below it as a float */
    bool moments = kinds[rule->kind].has_moments, lars = rule->kind == LS_UPDATE_LARS;
    const struct {
        const char *name;
        bool read;
        double value, usual, low, high;
    } settings[] = {
        {"the momentum", !moments, o->momentum, defaults.momentum, 0, nearly_one},
        {"Nesterov momentum", !moments, o->nesterov, false, false, true},
        {"MXNet's form of momentum", !moments, o->mxnet_momentum, false, false, true},
        {"beta1", moments, o->beta1, defaults.beta1, 0, nearly_one},
        {"beta2", moments, o->beta2, defaults.beta2, 0, nearly_one},
        {"epsilon", moments || lars, o->epsilon, defaults.epsilon, lars ? 0 : MIN_ADAM_EPSILON, MAX_SETTING},
        {"the trust coefficient", lars, o->trust_coefficient, defaults.trust_coefficient, 1e-30, MAX_SETTING},
        {"the maximum gradient value", true, o->max_grad_value, 0, o->max_grad_value > 0 ? 1e-30 : 0,
         MAX_SETTING},
    };
    for (size_t i = 0; i < LS_COUNT(settings); i++) {
        if (settings[i].read)
            LS_TRY(check_range(settings[i].name, settings[i].value, settings[i].low, settings[i].high));
        else if (settings[i].value != settings[i].usual)
            return ls_fail(LS_ERR_ARGUMENT, "%s is set, but %s has no use for it", settings[i].name,
                           rule->name);
    }
    if (o->nesterov && o->momentum == 0)
        return ls_fail(LS_ERR_ARGUMENT, "Nesterov momentum needs a momentum above 0");
    return LS_OK;
}

ls_status ls_update_rule_choose(ls_update_rule *rule, const char *name, const ls_optimizer_options *options) {
    size_t kind = 0;
    while (kind < LS_COUNT(kinds) && strcmp(name, kinds[kind].name) != 0)
        kind++;
    if (kind == LS_COUNT(kinds))
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the optimizer \"%s\" is not supported; adamw, adam, sgd, lars and lamb are", name);
    ls_update_rule chosen = {kinds[kind].name, defaults, (ls_update_kind)kind};
    LS_TRY(ls_options_read(&chosen.options, sizeof chosen.options, options, "ls_optimizer_options"));
    if (chosen.options.epsilon == LS_AUTO)
        chosen.options.epsilon = kinds[kind].epsilon;
    LS_TRY(check_options(&chosen));
    *rule = chosen;
    return LS_OK;
}

/* LARS's rate differs at every step, and belongs to the gradient that it was found for. */
static bool has_rate_in_buffer(const ls_update_rule *rule) {
    return rule->options.mxnet_momentum || rule->kind == LS_UPDATE_LARS;
}

json_t *ls_update_rule_describe(const ls_update_rule *rule) {
    const ls_optimizer_options *o = &rule->options;
    if (kinds[rule->kind].has_moments)
        return json_pack("{s:s, s:[f, f], s:f, s:f}", "optimizer", rule->name, "betas", o->beta1, o->beta2,
                         "epsilon", o->epsilon, "max_grad_value", o->max_grad_value);
    if (rule->kind == LS_UPDATE_LARS)
        return json_pack("{s:s, s:f, s:b, s:f, s:f, s:f}", "optimizer", rule->name, "momentum", o->momentum,
                         "nesterov", o->nesterov, "trust_coefficient", o->trust_coefficient, "epsilon",
                         o->epsilon, "max_grad_value", o->max_grad_value);
    return json_pack("{s:s, s:f, s:b, s:b, s:f}", "optimizer", rule->name, "momentum", o->momentum,
                     "nesterov", o->nesterov, "mxnet_momentum", o->mxnet_momentum, "max_grad_value",
                     o->max_grad_value);
}

const char *ls_update_rule_state_name(const ls_update_rule *rule, size_t index) {
    if (kinds[rule->kind].has_moments)
        return index == 0 ? "exp_avg" : index == 1 ? "exp_avg_sq" : NULL;
    if (index > 0 || rule->options.momentum == 0)
        return NULL;
    return has_rate_in_buffer(rule) ? "step_buffer" : "momentum_buffer";
}

ls_update_settings ls_update_rule_settings(const ls_update_rule *rule, int64_t update, double schedule) {
    const ls_optimizer_options *o = &rule->options;
    double mean_correction = 1 - ls_integer_power(o->beta1, (uint64_t)update);
    return (ls_update_settings){
        .kind = rule->kind,
        .step = {.limit = (float)o->max_grad_value,
                 .momentum = (float)o->momentum,
                 .nesterov = o->nesterov,
                 .rate_in_buffer = has_rate_in_buffer(rule),
                 .beta2 = (float)o->beta2,
                 .one_minus_beta1 = (float)(1 - o->beta1),
                 .one_minus_beta2 = (float)(1 - o->beta2),
                 .epsilon = (float)o->epsilon,
                 .mean_scale = (float)(1 / mean_correction),
                 .variance_scale = (float)(1 / sqrt(1 - ls_integer_power(o->beta2, (uint64_t)update)))},
        .schedule = schedule,
        .mean_correction = mean_correction,
        .trust_coefficient = o->trust_coefficient,
    };
}

ls_status ls_tensor_rates_check(ls_tensor_rates rates) {
    LS_TRY(check_range("the learning rate", rates.learning_rate, 0, MAX_SETTING));
    return check_range("the weight decay", rates.weight_decay, 0, 1e3);
}
