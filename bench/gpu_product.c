/* The CUDA device's f32 product against cuBLAS's, which uses no tensor cores unless it is asked to. The two
 * take turns, and each is given its best turn. cuBLAS is loaded if it is there. */
#include "device/cuda/product.h"
#include "device/cuda/state.h"
#include "kernels/product.h"
#include "support.h"

#include <dlfcn.h>
#include <math.h>

enum {
    TURNS = 5,
    MOST_CALLS = 200
};

#define OPERATIONS_PER_TURN 1e12

typedef struct cublas {
    void *handle;
    int (*sgemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k, const float *alpha,
                 const float *a, int a_row, const float *b, int b_row, const float *beta, float *c,
                 int c_row);
} cublas;

static cublas open_cublas(const ls_cuda_device *device) {
    cublas peer = {0};
    void *library = dlopen("libcublas.so.13", RTLD_NOW);
    if (!library && !(library = dlopen("libcublas.so.12", RTLD_NOW)))
        return peer;
    int (*create)(void **) = (int (*)(void **))dlsym(library, "cublasCreate_v2");
    int (*set_stream)(void *, ls_cu_stream) =
        (int (*)(void *, ls_cu_stream))dlsym(library, "cublasSetStream_v2");
    if (create && set_stream && create(&peer.handle) == 0 && set_stream(peer.handle, device->compute) == 0)
        peer.sgemm = (__typeof__(peer.sgemm))dlsym(library, "cublasSgemm_v2");
    return peer;
}

typedef struct trial {
    ls_cuda_device *device;
    cublas peer;
    ls_cuda_product product;
    const float *weight; /* [n, k], as a linear layer's is */
    size_t calls;
} trial;

static float *filled(ls_device *device, ls_buffer **buffer, size_t count) {
    float *values = needed(malloc(count * sizeof *values));
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(i * 2654435761U % 2001) / 1000 - 1;
    check(device->adopt(device, buffer, values, count * sizeof *values));
    free(values);
    return ls_cuda_address((ls_operand){*buffer, 0});
}

/* cuBLAS's matrices lie by columns, so it is asked for the transpose. */
static double seconds_each(const trial *t, bool by_peer) {
    const ls_cuda_product *p = &t->product;
    const float one = 1, zero = 0;
    check(ls_cuda_finish(t->device));
    double started = now();
    for (size_t i = 0; i < t->calls; i++)
        if (!by_peer) {
            check(ls_cuda_multiply(t->device, p));
            check(ls_cuda_submit(t->device));
        } else if (t->peer.sgemm(t->peer.handle, 1, 0, (int)p->n, (int)p->m, (int)p->k, &one, t->weight,
                                 (int)p->k, p->a, (int)p->k, &zero, p->c, (int)p->n) != 0) {
            check(ls_fail(LS_ERR_INTERNAL, "cuBLAS failed"));
        }
    check(ls_cuda_finish(t->device));
    return (now() - started) / (double)t->calls;
}

static float last_output(const trial *t) {
    float value;
    check(ls_cuda_download(t->device, &value, t->product.c + t->product.m * t->product.n - 1, sizeof value));
    return value;
}

static void compare(trial t, size_t m, size_t n, size_t k) {
    ls_device *device = &t.device->base;
    ls_buffer *buffers[4];
    float *packed = filled(device, &buffers[0], ls_packed_size(k, n));
    t.weight = filled(device, &buffers[1], n * k);
    t.product = (ls_cuda_product){m,
                                  n,
                                  k,
                                  filled(device, &buffers[2], m * k),
                                  k,
                                  packed,
                                  .c = filled(device, &buffers[3], m * n),
                                  .c_row = n};
    check(ls_cuda_pack(t.device, packed, t.weight, k, k, n, true, LS_FLOAT32));
    double operations = 2 * (double)(m * n * k), ours = INFINITY, theirs = INFINITY;
    t.calls = (size_t)fmin(MOST_CALLS, ceil(OPERATIONS_PER_TURN / operations));
    for (size_t turn = 0; turn < TURNS; turn++) {
        ours = fmin(ours, seconds_each(&t, false));
        float own = last_output(&t);
        if (t.peer.sgemm)
            theirs = fmin(theirs, seconds_each(&t, true));
        if (!(fabsf(last_output(&t) - own) <= 1e-5F * (float)k))
            check(ls_fail(LS_ERR_NUMERIC, "cuBLAS and lockstep disagree at %zu x %zu x %zu", m, n, k));
    }
    printf("| %zu x %zu x %zu | %.4g |", m, n, k, operations / ours / 1e12);
    if (t.peer.sgemm)
        printf(" %.4g | %.0f%% |\n", operations / theirs / 1e12, 100 * theirs / ours);
    else
        puts(" not available | |");
    for (size_t i = 0; i < LS_COUNT(buffers); i++)
        ls_buffer_free(buffers[i]);
}

int main(int argc, char **argv) {
    if (argc < 4 || argc % 3 != 1) {
        fputs("usage: gpu_product ROWS COLUMNS DEPTH [ROWS COLUMNS DEPTH...]\n", stderr);
        return 2;
    }
    ls_device *device;
    check(ls_cuda_device_create(&device, 0, 1));
    trial t = {.device = (ls_cuda_device *)device};
    check(ls_cuda_check(t.device, t.device->driver.context_push(t.device->context)));
    t.peer = open_cublas(t.device);
    printf("GPU 0: %s\n\n| Product | lockstep, TFLOP/s | cuBLAS f32 | Share |\n|---|---|---|---|\n",
           t.device->name);
    for (int i = 1; i < argc; i += 3)
        compare(t, positive(argv[i]), positive(argv[i + 1]), positive(argv[i + 2]));
    ls_device_free(device);
    return 0;
}
