/* A flaky test of the kind that `lockstep flaky` is for: one f16 SGD step, with and without momentum,
 * computed with the rates in f32 and with them rounded to f16, on the inputs of MXNet's
 * test_preloaded_multi_sgd.
 *
 *     f16_sgd ATOL RTOL [FACTOR]    FACTOR multiplies the first side's learning rate */
#include "kernels/narrow.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct check {
    double atol, rtol;
    float factor;
    FILE *errors; /* NULL for none */
    uint64_t state;
    bool failed;
} check;

/* SplitMix64 */
static float uniform(check *c, double low, double high) {
    uint64_t bits = c->state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return (float)(low + (high - low) * (double)((bits ^ bits >> 31) >> 40) * 0x1p-24);
}

static float half(float value) {
    return ls_from_f16(ls_to_f16(value));
}

static void compare(check *c, double actual, double expected) {
    c->failed |= fabs(actual - expected) > c->atol + c->rtol * fabs(expected);
    if (c->errors)
        fprintf(c->errors, "%a %a\n", actual, expected);
}

static void step_tensor(check *c, float momentum, float rescale) {
    size_t size = 1;
    for (int axis = 0; axis < 4; axis++)
        size *= (size_t)uniform(c, 1, 7);
    float lr = uniform(c, 0.001, 0.011), decay = uniform(c, 0.0001, 0.0011);
    for (size_t i = 0; i < size; i++) {
        float w = half(uniform(c, 0, 100)), g = half(uniform(c, 0, 100)), m = half(uniform(c, 0, 1));
        float step = momentum * m - c->factor * lr * (decay * w + rescale * g);
        float rounded_step = momentum * m - half(lr) * (half(decay) * w + rescale * g);
        compare(c, half(w + step), half(w + rounded_step));
    }
}

int main(int argc, char **argv) {
    const char *seed = getenv("LOCKSTEP_SEED"), *path = getenv("LOCKSTEP_ERRORS");
    if (argc < 3 || !seed)
        return 2;
    check c = {strtod(argv[1], NULL), strtod(argv[2], NULL), argc > 3 ? strtof(argv[3], NULL) : 1,
               path ? fopen(path, "we") : NULL, .state = strtoull(seed, NULL, 10)};
    for (int with_momentum = 0; with_momentum < 2; with_momentum++) {
        float rescale = with_momentum ? 0.95f : uniform(&c, 1, 2);
        for (int tensors = (int)uniform(&c, 6, 11); tensors > 0; tensors--)
            step_tensor(&c, with_momentum ? 0.9f : 0, rescale);
    }
    return (c.errors && fclose(c.errors) != 0) || c.failed;
}
