/* The CUDA device's products and exact sums have the bits of the CPU's, which test_products holds against
 * their definitions. The shapes reach every kernel and every edge of its tiles. */
#include "device/cuda/state.h"
#include "graph/ops.h"
#include "graph/ops/pack.h"
#include "graph/ops/quantize.h"
#include "kernels/compact.h"
#include "kernels/product.h"
#include "runtime/heap.h"
#include "support/cuda.h"
#include "support/numbers.h"

typedef struct bench {
    ls_device *device;
    ls_heap heap;
    ls_pass pass;
    ls_operand offsets;
} bench;

static bench cpu, gpu;

static int set_up(void **state) {
    (void)state;
    assert_ok(ls_cpu_device_create(&cpu.device, ls_kernels_available(0), 1));
    assert_ok(ls_cuda_device_create(&gpu.device, 0, 1));
    return 0;
}

static int tear_down(void **state) {
    for (bench *b = &cpu; b; b = b == &cpu ? &gpu : NULL) {
        ls_heap_release(&b->heap);
        ls_device_free(b->device);
        *b = (bench){0};
    }
    return release_guarded(state);
}

/* A buffer of its own, so that a sanitizer sees any access past its end. */
static ls_operand place(bench *b, const void *data, size_t bytes) {
    ls_operand at;
    assert_ok(ls_heap_take(&b->heap, b->device, bytes, false, &at));
    if (data)
        assert_ok(b->device->upload(b->device, at, data, bytes));
    return at;
}

static void *fetch(const bench *b, ls_operand from, size_t bytes) {
    void *data = guarded(bytes);
    assert_ok(b->device->download(b->device, data, from, bytes));
    return data;
}

static void launch(const bench *b, ls_node node, ls_stage stage) {
    stage.node = &node;
    ls_launch one = {.stages = &stage,
                     .count = 1,
                     .tile_stages = node.op->kind == LS_OP_PRODUCT,
                     .pass = &b->pass,
                     .offsets = b->offsets};
    assert_ok(b->device->launch(b->device, &one));
}

/* Some ops are reached only through their builders. */
static ls_node last_node(ls_graph *graph) {
    assert_ok(graph->status);
    ls_node node = graph->nodes[graph->node_count - 1];
    ls_graph_release(graph);
    return node;
}

static ls_value tokens_of_width(ls_graph *graph, size_t width) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_input, .type = {LS_ROWS_TOKEN, LS_F32, 0, width}});
}

typedef struct product_case {
    size_t m, n, k;
    size_t processors; /* which decides the tiles, and whether the blocks of terms are split */
    ls_float_type type;
    bool transposed, biased;
} product_case;

static float *multiply(bench *b, product_case c, const float *a, const float *weight, const float *bias) {
    ls_type stored = {LS_ROWS_FIXED, LS_F32, c.transposed ? c.n : c.k, c.transposed ? c.k : c.n};
    ls_stage packing = {.out = place(b, weight, c.k * c.n * sizeof *weight)};
    ls_operand packed = packing.in[c.transposed] =
        place(b, NULL,
              c.type == LS_FLOAT32 ? ls_packed_size(c.k, c.n) * sizeof(float)
                                   : ls_compact_bytes((ls_compact){NULL, c.k, c.n, c.type}));
    launch(b,
           (ls_node){.op = c.type == LS_FLOAT32 ? &ls_op_pack : &ls_op_pack_compact,
                     .attr.weight_type = c.type,
                     .type = stored},
           packing);

    b->pass = (ls_pass){.samples = 1, .tokens = c.m, .longest = c.m, .group_size = 1};
    b->offsets = place(b, (int32_t[]){0, (int32_t)c.m}, 2 * sizeof(int32_t));
    ls_operand rows = place(b, a, c.m * c.k * sizeof *a);
    ls_type row_type = {LS_ROWS_TOKEN, LS_F32, 0, c.k};
    if (c.type == LS_INT8) {
        ls_graph graph = {0};
        ls_quantize(&graph, tokens_of_width(&graph, c.k));
        ls_node node = last_node(&graph);
        ls_stage stage = {.in = {rows}, .out = place(b, NULL, c.m * node.type.width * sizeof(float))};
        launch(b, node, stage);
        rows = stage.out;
        row_type = node.type;
    }
    ls_stage stage = {.in = {rows, packed}, .out = place(b, NULL, c.m * c.n * sizeof(float))};
    if (c.biased)
        stage.in[2] = place(b, bias, c.n * sizeof *bias);
    launch(b,
           (ls_node){.op = c.transposed ? &ls_op_linear : &ls_op_multiply,
                     .attr.weight_type = c.type,
                     .in_type = {row_type, stored},
                     .type = {LS_ROWS_TOKEN, LS_F32, 0, c.n}},
           stage);
    return fetch(b, stage.out, c.m * c.n * sizeof(float));
}

static void assert_same_product(product_case c, const float *a, const float *weight) {
    const float *bias = random_floats(c.n, 3, 1);
    ((ls_cuda_device *)gpu.device)->processors = c.processors;
    assert_same_bits(multiply(&gpu, c, a, weight, bias), multiply(&cpu, c, a, weight, bias), c.m * c.n,
                     "%zu x %zu x %zu, type %d, on %zu processors\n", c.m, c.n, c.k, c.type, c.processors);
}

static void products_have_the_cpus_bits(void **state) {
    (void)state;
    static const size_t shapes[][4] = {
        {1, 1, 1, 1},       {1, 77, 600, 1},
        {9, 130, 256, 1},   {16, 16, 33, 1}, /* a few rows */
        {17, 3, 5, 1},      {65, 68, 530, 1},
        {70, 130, 15, 4},   {130, 67, 777, 64}, /* small tiles, at last split */
        {128, 128, 16, 1},  {250, 125, 521, 1},
        {120, 252, 260, 1}, {128, 120, 1536, 3}, /* large ones, likewise */
    };
    static const ls_float_type types[] = {LS_FLOAT32, LS_BFLOAT16, LS_FLOAT16, LS_INT8};
    for (size_t i = 0; i < LS_COUNT(shapes) * LS_COUNT(types); i++) {
        const size_t *s = shapes[i / LS_COUNT(types)], variant = i + i / LS_COUNT(types);
        product_case c = {s[0], s[1], s[2], s[3], types[i % LS_COUNT(types)], variant % 2, variant % 3 > 0};
        if (c.type == LS_FLOAT32 || c.type == LS_INT8 || c.m < 100)
            assert_same_product(c, random_floats(c.m * c.k, i, 1), random_floats(c.k * c.n, 100 + i, 1));
    }
}

static void subnormals_and_negative_zeros_survive(void **state) {
    (void)state;
    for (size_t m = 3; m < 100; m += 40) {
        product_case c = {m, 20, 19, 1, LS_FLOAT32, false, false};
        assert_same_product(c, random_floats(m * c.k, 1, 1e-20), random_floats(c.k * c.n, 2, 1e-21));
        assert_same_product(c, random_floats(m * c.k, 1, 1e-30), random_floats(c.k * c.n, 2, 1e-30));
    }
}

typedef struct sum_case {
    size_t m, n, group_size, processors;
    int32_t lengths[8];
} sum_case;

typedef enum sum_kind {
    TO_SUMS,
    TO_GRADIENT,
    OF_COLUMNS,
    SUM_KINDS
} sum_kind;

/* Returns the result, and then the largest contribution. */
static float *sum(bench *b, const sum_case *c, sum_kind kind, size_t *words) {
    int32_t offsets[LS_COUNT(c->lengths) + 1] = {0};
    b->pass = (ls_pass){.group_size = c->group_size, .grid = {ls_grid_of(-44).unit, ls_grid_of(-36).magic}};
    for (size_t s = 0; s < LS_COUNT(c->lengths) && c->lengths[s]; s++) {
        offsets[s + 1] = offsets[s] + c->lengths[s];
        b->pass.longest = LS_MAX(b->pass.longest, (size_t)c->lengths[s]);
        b->pass.tokens = (size_t)offsets[++b->pass.samples];
    }
    b->offsets = place(b, offsets, sizeof offsets);
    size_t rows = b->pass.tokens, n = kind == OF_COLUMNS ? c->m : c->n,
           height = kind == OF_COLUMNS ? 1 : c->m;
    ls_graph graph = {0};
    ls_value dy = tokens_of_width(&graph, c->m), x = tokens_of_width(&graph, n);
    ls_value parameter =
        ls_graph_declare(&graph, &(ls_parameter){{"p"}, 1, height, n, .role = LS_ROLE_MATRIX});
    (kind == OF_COLUMNS ? ls_sum_columns : ls_sum_products)(&graph, dy, x, parameter);
    *words = height * n * (kind == TO_GRADIENT ? 1 : 2) + 1;
    ls_operand result = place(b, NULL, *words * sizeof(float));
    ls_stage stage = {.in = {place(b, random_floats(rows * c->m, 1, 1e-3), rows * c->m * sizeof(float)),
                             place(b, random_floats(rows * n, 2, 1e-2), rows * n * sizeof(float)),
                             [3] = ls_operand_at(result, (*words - 1) * sizeof(float))}};
    stage.in[kind == TO_GRADIENT ? 4 : 2] = result;
    launch(b, last_node(&graph), stage);
    return fetch(b, result, *words * sizeof(float));
}

static void exact_sums_have_the_cpus_bits(void **state) {
    (void)state;
    static const sum_case cases[] = {
        {1, 1, 1, 1, {1}},
        {64, 64, 2, 1, {16, 16, 5, 1, 40, 8, 3}},
        {70, 131, 1, 1, {17, 1, 32, 9}},
        {132, 68, 3, 64, {7, 20, 11, 2, 2, 30, 1}},   /* the groups are shared among blocks */
        {37, 8, 2, 1, {200, 56, 256, 1, 600, 13, 4}}, /* groups of several blocks of terms */
        {5, 4, 1, 1, {2100, 3}},
    };
    for (size_t i = 0; i < LS_COUNT(cases) * SUM_KINDS; i++) {
        const sum_case *c = &cases[i / SUM_KINDS];
        size_t words;
        ((ls_cuda_device *)gpu.device)->processors = c->processors;
        const float *got = sum(&gpu, c, i % SUM_KINDS, &words), *wanted = sum(&cpu, c, i % SUM_KINDS, &words);
        assert_true(wanted[words - 1] > 0);
        if (memcmp((const void *)got, (const void *)wanted, words * sizeof *got) != 0)
            fail_msg("case %zu, kind %zu", i / SUM_KINDS, i % SUM_KINDS);
    }
}

int main(void) {
    use_cuda();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(products_have_the_cpus_bits, set_up, tear_down),
        cmocka_unit_test_setup_teardown(subnormals_and_negative_zeros_survive, set_up, tear_down),
        cmocka_unit_test_setup_teardown(exact_sums_have_the_cpus_bits, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
