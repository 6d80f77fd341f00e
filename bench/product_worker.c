/* A resident worker of products.py. A request's piece is a shape, MxKxN, and gets the median time of
 * c[m, n] = a[m, k] b[k, n]. A peer is called directly in its shared library, so that no Python is timed. */
#include "device/device.h"
#include "graph/ops.h"
#include "kernels/product.h"
#include "support.h"

#include <dlfcn.h>
#include <math.h>

enum { /* of CBLAS */
    ROW_MAJOR = 101,
    PLAIN = 111,
    PACKED = 151,
    B_MATRIX = 162
};

static const double PIECE_OPERATIONS = 1e9;

typedef struct product {
    size_t m, k, n;
    float *a, *b, *c, *packed;
    size_t packed_bytes;
    const ls_kernels *kernels;
    ls_device *device;
    ls_buffer *buffers[3]; /* over a, packed and c */
    void *library;
    void *multiply; /* the library's function */
} product;

typedef struct side {
    const char *name, *symbol;
    void (*pack)(product *p); /* untimed; or NULL */
    void (*multiply)(void *product);
} side;

static void *symbol(const product *p, const char *name) {
    void *address = dlsym(p->library, name);
    check(address ? LS_OK : ls_fail(LS_ERR_UNSUPPORTED, "%s", dlerror()));
    return address;
}

static void lockstep_pack(product *p) {
    p->packed_bytes = ls_packed_size(p->k, p->n) * sizeof(float);
    p->packed = needed(ls_alloc_pages(p->packed_bytes, true));
    ls_pack(p->kernels, (ls_packed){p->packed, p->k, p->n, {0}}, p->b, p->n, 0, p->k);
    check(p->device->adopt(p->device, &p->buffers[0], p->a, p->m * p->k * sizeof(float)));
    check(p->device->adopt(p->device, &p->buffers[1], p->packed, p->packed_bytes));
    check(p->device->adopt(p->device, &p->buffers[2], p->c, p->m * p->n * sizeof(float)));
}

static void lockstep_multiply(void *user) {
    const product *p = user;
    ls_node node = {.op = &ls_op_multiply,
                    .type = {LS_ROWS_SAMPLE, LS_F32, 1, p->n},
                    .in_type = {{LS_ROWS_SAMPLE, LS_F32, 1, p->k}, {LS_ROWS_FIXED, LS_F32, p->k, p->n}}};
    ls_stage stage = {
        .node = &node, .in = {{p->buffers[0], 0}, {p->buffers[1], 0}}, .out = {p->buffers[2], 0}};
    ls_launch launch = {.stages = &stage, .count = 1, .tile_stages = 1, .pass = &(ls_pass){.samples = p->m}};
    check(p->device->launch(p->device, &launch));
}

/* PyTorch exports only the Fortran form, whose matrices are the transposes. */
static void mkl_multiply(void *user) {
    const product *p = user;
    void (*sgemm)(const char *, const char *, const int *, const int *, const int *, const float *,
                  const float *, const int *, const float *, const int *, const float *, float *,
                  const int *) = p->multiply;
    int m = (int)p->m, k = (int)p->k, n = (int)p->n;
    sgemm("N", "N", &n, &m, &k, &(float){1}, p->b, &n, p->a, &k, &(float){0}, p->c, &n);
}

static void mkl_pack(product *p) {
    size_t (*size)(int, int, int, int) = symbol(p, "cblas_sgemm_pack_get_size");
    void (*pack)(int, int, int, int, int, int, float, const float *, int, float *) =
        symbol(p, "cblas_sgemm_pack");
    int m = (int)p->m, k = (int)p->k, n = (int)p->n;
    p->packed_bytes = size(B_MATRIX, m, n, k);
    p->packed = needed(ls_alloc_pages(p->packed_bytes, true));
    pack(ROW_MAJOR, B_MATRIX, PLAIN, m, n, k, 1, p->b, n, p->packed);
}

static void mkl_multiply_packed(void *user) {
    const product *p = user;
    void (*compute)(int, int, int, int, int, int, const float *, int, const float *, int, float, float *,
                    int) = p->multiply;
    int m = (int)p->m, k = (int)p->k, n = (int)p->n;
    compute(ROW_MAJOR, PLAIN, PACKED, m, n, k, p->a, k, p->packed, n, 0, p->c, n);
}

static void openblas_multiply(void *user) {
    const product *p = user;
    void (*sgemm)(int, int, int, size_t, size_t, size_t, float, const float *, size_t, const float *, size_t,
                  float, float *, size_t) = p->multiply;
    sgemm(ROW_MAJOR, PLAIN, PLAIN, p->m, p->n, p->k, 1, p->a, p->k, p->b, p->n, 0, p->c, p->n);
}

static const side sides[] = {
    {"lockstep", NULL, lockstep_pack, lockstep_multiply},
    {"mkl", "SGEMM", NULL, mkl_multiply},
    {"mkl-packed", "cblas_sgemm_compute", mkl_pack, mkl_multiply_packed},
    {"openblas", "scipy_cblas_sgemm64_", NULL, openblas_multiply},
};

static float *new_matrix(size_t size) {
    float *values = needed(ls_alloc_pages(size * sizeof *values, true));
    for (size_t i = 0; i < size; i++)
        values[i] = (float)((uint32_t)i * 2654435761U >> 16) * 0x1p-16F - 0.5F;
    return values;
}

static void release_operands(product *p) {
    for (size_t i = 0; i < LS_COUNT(p->buffers); i++)
        ls_buffer_free(p->buffers[i]);
    ls_free_pages(p->a, p->m * p->k * sizeof(float));
    ls_free_pages(p->b, p->k * p->n * sizeof(float));
    ls_free_pages(p->c, p->m * p->n * sizeof(float));
    ls_free_pages(p->packed, p->packed_bytes);
}

/* One element of each row, against double precision. */
static void check_result(const product *p) {
    for (size_t row = 0; row < p->m; row++) {
        size_t column = row * 37 % p->n;
        double sum = 0;
        for (size_t i = 0; i < p->k; i++)
            sum += (double)p->a[row * p->k + i] * p->b[i * p->n + column];
        if (!(fabs(sum - p->c[row * p->n + column]) <= 1e-6 * (double)p->k))
            check(ls_fail(LS_ERR_NUMERIC, "the product is wrong in row %zu", row));
    }
}

/* Keeps the operands if the shape is the last request's. */
static void prepare(product *p, const side *own, const char *shape) {
    char copy[sizeof(request)], *rest = copy;
    snprintf(copy, sizeof copy, "%s", shape);
    size_t sizes[3];
    for (size_t i = 0; i < LS_COUNT(sizes); i++)
        sizes[i] = positive(rest ? strsep(&rest, "x") : "");
    if (sizes[0] == p->m && sizes[1] == p->k && sizes[2] == p->n)
        return;
    release_operands(p);
    p->m = sizes[0];
    p->k = sizes[1];
    p->n = sizes[2];
    p->a = new_matrix(p->m * p->k);
    p->b = new_matrix(p->k * p->n);
    p->c = new_matrix(p->m * p->n);
    if (own->pack)
        own->pack(p);
    own->multiply(p);
    check_result(p);
}

int main(int argc, char **argv) {
    const side *own = NULL;
    for (size_t i = 0; argc > 1 && i < LS_COUNT(sides); i++)
        if (strcmp(argv[1], sides[i].name) == 0)
            own = &sides[i];
    if (!own || argc != 3) {
        fputs("usage: product_worker lockstep THREADS | product_worker mkl|mkl-packed|openblas LIBRARY\n",
              stderr);
        return 2;
    }
    product p = {0};
    if (own->symbol) {
        p.library = dlopen(argv[2], RTLD_LAZY);
        check(p.library ? LS_OK : ls_fail(LS_ERR_IO, "%s", dlerror()));
        p.multiply = symbol(&p, own->symbol);
    } else {
        check(ls_kernels_choose(&p.kernels, NULL));
        check(ls_cpu_device_create(&p.device, p.kernels, positive(argv[2])));
    }
    for (request asked; next_request(&asked);) {
        prepare(&p, own, asked.piece);
        size_t calls = 1 + (size_t)LS_MIN(PIECE_OPERATIONS / (2 * (double)(p.m * p.k * p.n)), 1000);
        double seconds = median_seconds(own->multiply, &p, calls);
        reply(&asked, seconds, resident_peak_bytes(), "\"recipe\": {\"m\": %zu, \"k\": %zu, \"n\": %zu}", p.m,
              p.k, p.n);
    }
    release_operands(&p);
    ls_device_free(p.device);
    return 0;
}
