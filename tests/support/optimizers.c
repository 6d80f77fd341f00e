#include "support/optimizers.h"

#include <float.h>
#include <math.h>

optimizer_case optimizer_case_at(size_t index) {
    static const struct {
        const char *name;
        double momentum, max_grad_value;
        bool nesterov, mxnet_momentum;
    } cases[OPTIMIZER_CASES] = {
        {.name = "sgd"},
        {"sgd", .momentum = 0.9, .max_grad_value = 0.02},
        {"sgd", .momentum = 0.8, .nesterov = true},
        {"sgd", .momentum = 0.9, .mxnet_momentum = true},
        {"sgd", .momentum = 0.7, .nesterov = true, .mxnet_momentum = true},
        {.name = "adam"},
        {"adamw", .max_grad_value = 0.02},
        {.name = "lars"},
        {"lars", .momentum = 0.9, .max_grad_value = 0.02},
        {.name = "lamb"},
        {"lamb", .max_grad_value = 0.02},
    };
    optimizer_case chosen = {.name = cases[index].name};
    ls_optimizer_options_init(&chosen.options, sizeof chosen.options);
    chosen.options.momentum = cases[index].momentum;
    chosen.options.max_grad_value = cases[index].max_grad_value;
    chosen.options.nesterov = cases[index].nesterov;
    chosen.options.mxnet_momentum = cases[index].mxnet_momentum;
    if (strcmp(chosen.name, "lars") == 0)
        chosen.options.trust_coefficient = 0.25;
    return chosen;
}

oracle_tensor oracle_tensor_of(const float *weights, size_t count) {
    double *all = guarded(4 * count * sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = weights[i];
    return (oracle_tensor){count, 0, all, all + count, all + 2 * count, all + 3 * count};
}

static double norm(const double *x, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += x[i] * x[i];
    return sqrt(squares);
}

static void momentum_step(oracle_tensor *t, const ls_optimizer_options *o, bool mxnet, double rate,
                          double decay) {
    for (size_t i = 0; i < t->count; i++) {
        double g = t->direction[i] + decay * t->weights[i];
        t->first[i] = o->momentum * t->first[i] + (mxnet ? -rate * g : g);
        if (mxnet)
            t->weights[i] += o->nesterov ? o->momentum * t->first[i] - rate * g : t->first[i];
        else
            t->weights[i] -= rate * (o->nesterov ? g + o->momentum * t->first[i] : t->first[i]);
    }
}

static void moments_step(oracle_tensor *t, const optimizer_case *optimizer, double rate, double decay) {
    const ls_optimizer_options *o = &optimizer->options;
    bool adam = strcmp(optimizer->name, "adam") == 0, lamb = strcmp(optimizer->name, "lamb") == 0;
    double epsilon = lamb ? 1e-6 : 1e-8;
    double first_bias = 1 - pow(o->beta1, t->steps), second_bias = 1 - pow(o->beta2, t->steps);
    for (size_t i = 0; i < t->count; i++) {
        double g = t->direction[i] + (adam ? decay * t->weights[i] : 0);
        t->first[i] = o->beta1 * t->first[i] + (1 - o->beta1) * g;
        t->second[i] = o->beta2 * t->second[i] + (1 - o->beta2) * g * g;
        t->direction[i] = t->first[i] / first_bias / (sqrt(t->second[i] / second_bias) + epsilon) +
                          (adam ? 0 : decay * t->weights[i]);
    }
    double weights = norm(t->weights, t->count), direction = norm(t->direction, t->count);
    if (lamb && weights > 0 && direction > 0)
        rate *= weights / direction;
    for (size_t i = 0; i < t->count; i++)
        t->weights[i] -= rate * t->direction[i];
}

void oracle_step(oracle_tensor *tensor, const optimizer_case *optimizer, const float *gradient,
                 double rescale, double rate, double decay) {
    const ls_optimizer_options *o = &optimizer->options;
    bool lars = strcmp(optimizer->name, "lars") == 0;
    tensor->steps++;
    for (size_t i = 0; i < tensor->count; i++)
        tensor->direction[i] = rescale * gradient[i];
    double weights = norm(tensor->weights, tensor->count), slope = norm(tensor->direction, tensor->count);
    if (lars && weights > 0 && slope > 0)
        rate *= o->trust_coefficient * weights / (slope + decay * weights + 1e-8);
    for (size_t i = 0; i < tensor->count && o->max_grad_value > 0; i++)
        tensor->direction[i] = fmax(fmin(tensor->direction[i], o->max_grad_value), -o->max_grad_value);
    if (lars || strcmp(optimizer->name, "sgd") == 0)
        momentum_step(tensor, o, lars || o->mxnet_momentum, rate, decay);
    else
        moments_step(tensor, optimizer, rate, decay);
}

void assert_follows_oracle(const float *weights, const oracle_tensor *tensor, const char *what) {
    double largest = 0;
    for (size_t i = 0; i < tensor->count; i++)
        largest = fmax(largest, fabs(tensor->weights[i]));
    for (size_t i = 0; i < tensor->count; i++)
        assert_close(weights[i], tensor->weights[i], tensor->steps * FLT_EPSILON * largest, what);
}
