/* Convolution and its two gradients equal their definitions bit for bit, at sizes that span every kind of
 * block. */
#include "graph/ops.h"
#include "kernels/product.h"
#include "support/numbers.h"

#include <math.h>

enum {
    SAMPLES = 5,
    GROUP_SIZE = 2
};

typedef struct shape {
    const char *name;
    size_t height, width, channels, filters;
    ls_window window;
} shape;

static const shape shapes[] = {
    {"many pixels", 13, 23, 3, 7, {3, 3, 1, 1}},  {"many taps", 9, 7, 47, 18, {3, 3, 1, 1}},
    {"many filters", 3, 4, 4, 790, {2, 3, 1, 0}}, {"a stem", 17, 14, 3, 33, {7, 7, 2, 3}},
    {"pointwise", 5, 5, 400, 40, {1, 1, 1, 0}},   {"a shortcut", 6, 7, 20, 17, {1, 1, 2, 0}},
    {"one channel", 6, 6, 1, 2, {5, 5, 1, 2}},
};

/* A product's sum: chains of 256 fused multiply-adds, added in order. */
typedef struct blocked_sum {
    float total, chain;
    size_t terms;
} blocked_sum;

static float sum_value(blocked_sum sum) {
    return sum.total + sum.chain;
}

static void add_term(blocked_sum *sum, float a, float b) {
    if (sum->terms++ % LS_BLOCK == 0)
        *sum = (blocked_sum){sum_value(*sum), 0, sum->terms};
    sum->chain = fmaf(a, b, sum->chain);
}

typedef struct tensors {
    const shape *shape;
    size_t down, across, taps, pixels, inputs; /* the last two over all samples */
    float *x, *weight, *bias, *dy;
    float *y, *dx;
    int64_t *sums;
} tensors;

/* The index in x of a result pixel's tap, which counts channels fastest; SIZE_MAX in the padding. */
static size_t input_index(const tensors *t, size_t pixel, size_t tap) {
    const shape *s = t->shape;
    size_t place = tap / s->channels, sample = pixel / (t->down * t->across);
    size_t y = pixel / t->across % t->down * s->window.stride + place / s->window.width - s->window.padding;
    size_t x = pixel % t->across * s->window.stride + place % s->window.width - s->window.padding;
    bool inside = y < s->height && x < s->width;
    return inside ? ((sample * s->height + y) * s->width + x) * s->channels + tap % s->channels : SIZE_MAX;
}

static size_t saved_index(const tensors *t, size_t tap) {
    return tap % t->shape->channels * (t->taps / t->shape->channels) + tap / t->shape->channels;
}

static void define_results(tensors *t) {
    size_t filters = t->shape->filters, group_pixels = GROUP_SIZE * t->down * t->across;
    blocked_sum *outputs = guarded(t->pixels * filters * sizeof *outputs),
                *group = guarded(filters * sizeof *group);
    for (size_t tap = 0; tap < t->taps; tap++) {
        size_t saved = saved_index(t, tap);
        for (size_t pixel = 0; pixel < t->pixels; pixel++) {
            size_t at = input_index(t, pixel, tap);
            float x = at == SIZE_MAX ? 0 : t->x[at];
            for (size_t f = 0; f < filters; f++) {
                add_term(&outputs[pixel * filters + f], x, t->weight[f * t->taps + saved]);
                add_term(&group[f], t->dy[pixel * filters + f], x);
                if ((pixel + 1) % group_pixels == 0 || pixel + 1 == t->pixels) {
                    t->sums[f * t->taps + saved] += llrint(ldexp(sum_value(group[f]), -LS_FINEST_GRID));
                    group[f] = (blocked_sum){0};
                }
            }
        }
    }
    for (size_t i = 0; i < t->pixels * filters; i++)
        t->y[i] = sum_value(outputs[i]) + t->bias[i % filters];
    for (size_t pixel = 0; pixel < t->pixels; pixel++) {
        for (size_t tap = 0; tap < t->taps; tap++) {
            size_t at = input_index(t, pixel, tap), saved = saved_index(t, tap);
            blocked_sum sum = {0};
            for (size_t f = 0; f < filters && at != SIZE_MAX; f++)
                add_term(&sum, t->dy[pixel * filters + f], t->weight[f * t->taps + saved]);
            if (at != SIZE_MAX)
                t->dx[at] += sum_value(sum);
        }
    }
}

static void run_op(const ls_graph *graph, const char *name, ls_call call) {
    for (size_t v = 1; v < graph->node_count && !call.node; v++)
        if (strcmp(graph->nodes[v].op->name, name) == 0)
            call.node = &graph->nodes[v];
    assert_ok(call.node ? call.node->op->run(&call) : LS_ERR_INTERNAL);
}

static void check_layout(const ls_graph *graph, const tensors *t, const ls_kernels *kernels, size_t threads) {
    size_t filters = t->shape->filters, outputs = t->pixels * filters;
    ls_pass pass = {.samples = SAMPLES, .group_size = GROUP_SIZE, .grid = ls_grid_of(LS_FINEST_GRID)};
    ls_host host = {.kernels = kernels, .pass = &pass};
    assert_ok(ls_pool_create(&host.pool, threads));
    float *packed = guarded(ls_packed_size(filters, t->taps) * sizeof(float));
    float *transposed = guarded(ls_packed_size(t->taps, filters) * sizeof(float));
    ls_node pack = {.attr.sweep.window = t->shape->window, .type = {.height = filters, .width = t->taps}};
    assert_ok(ls_op_pack_filters.run(&(ls_call){&host, &pack, {packed, transposed}, t->weight}));

    float *y = random_floats(outputs, 5, 1), *dx = random_floats(t->inputs, 6, 1);
    int64_t *sums = guarded(filters * t->taps * sizeof *sums);
    uint32_t largest = 0;
    run_op(graph, "convolution", (ls_call){&host, .in = {t->x, transposed, t->bias}, y});
    run_op(graph, "convolution_grad", (ls_call){&host, .in = {t->dy, packed}, dx});
    run_op(graph, "filter_sum", (ls_call){&host, .in = {t->dy, t->x, sums, &largest}});
    assert_same_bits(y, t->y, outputs, "y, %s, %zu threads\n", kernels->name, threads);
    assert_same_bits(dx, t->dx, t->inputs, "dx, %s, %zu threads\n", kernels->name, threads);
    assert_memory_equal(sums, t->sums, filters * t->taps * sizeof *sums);
    assert_true(largest > 0);
    ls_host_release(&host);
    ls_pool_free(host.pool);
}

static void results_equal_their_definitions(void **state) {
    const shape *s = *state;
    size_t image_size = s->height * s->width * s->channels,
           taps = s->window.height * s->window.width * s->channels;
    ls_graph g = {0};
    ls_image x = {ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, image_size), s->height, s->width};
    ls_value filters = ls_graph_declare(&g, &(ls_parameter){{"filters"},
                                                            1,
                                                            s->filters,
                                                            taps,
                                                            .filter_height = s->window.height,
                                                            .filter_width = s->window.width});
    ls_image y = ls_convolve(&g, x, filters, 0, s->window.stride, s->window.padding);
    assert_ok(ls_graph_differentiate(&g, y.value));

    tensors t = {s, y.height, y.width, taps, SAMPLES * y.height * y.width, .inputs = SAMPLES * image_size};
    t.x = random_floats(t.inputs, 1, 1);
    t.weight = random_floats(s->filters * taps, 2, 1);
    t.bias = random_floats(s->filters, 3, 1);
    t.dy = random_floats(t.pixels * s->filters, 4, 0.01);
    t.y = guarded(t.pixels * s->filters * sizeof *t.y);
    t.dx = guarded(t.inputs * sizeof *t.dx);
    t.sums = guarded(s->filters * taps * sizeof *t.sums);
    define_results(&t);
    for (size_t isa = 0; ls_kernels_available(isa); isa++)
        check_layout(&g, &t, ls_kernels_available(isa), 1 + isa);
    check_layout(&g, &t, ls_kernels_available(0), 7);
    ls_graph_release(&g);
}

static void a_window_larger_than_its_image_is_refused(void **state) {
    (void)state;
    ls_graph g = {0};
    ls_image x = {ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, 12), 2, 2};
    assert_int_equal(ls_max_pool(&g, x, (ls_window){3, 3, 1, 0}).value, 0);
    assert_fails(g.status, LS_ERR_INTERNAL, "max_pool");
    ls_graph_release(&g);
}

int main(void) {
    struct CMUnitTest tests[1 + LS_COUNT(shapes)] = {
        cmocka_unit_test(a_window_larger_than_its_image_is_refused)};
    for (size_t i = 0; i < LS_COUNT(shapes); i++)
        tests[1 + i] = (struct CMUnitTest){shapes[i].name, results_equal_their_definitions, NULL,
                                           release_guarded, (void *)&shapes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
