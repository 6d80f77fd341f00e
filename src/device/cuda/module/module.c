/* liblockstep-cuda.so: the compiled kernels, and the way to NVIDIA's driver. */
#include <cuda.h>

#include "device/cuda/driver.h"
#include "device/cuda/module/images.h"

#include <dlfcn.h>
#include <lockstep/base.h>
#include <string.h>

#define CHECK_CONSTANT(name, value) _Static_assert((name) == (value), #name);
LS_CU_CONSTANTS(CHECK_CONSTANT)

#define CHECK_CALL(name, symbol, ...)                                                                        \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), ls_cu_result(__VA_ARGS__)), #symbol);
LS_CU_CALLS(CHECK_CALL)

#define SAME_PLACE(field)                                                                                    \
    (offsetof(CUDA_KERNEL_NODE_PARAMS, field) == offsetof(struct ls_cu_declared_kernel_node, field))
_Static_assert(sizeof(CUDA_KERNEL_NODE_PARAMS) == sizeof(struct ls_cu_declared_kernel_node) &&
                   SAME_PLACE(gridDimX) && SAME_PLACE(blockDimX) && SAME_PLACE(sharedMemBytes) &&
                   SAME_PLACE(kernelParams) && SAME_PLACE(ctx),
               "CUDA_KERNEL_NODE_PARAMS");

/* cuda.h's macros give a name its version, as in cuMemAlloc_v2, so it is expanded before it is quoted. */
#define QUOTE(symbol) #symbol
#define FIND(name, symbol, ...)                                                                              \
    driver->name = (__typeof__(driver->name))dlsym(library, QUOTE(symbol));                                  \
    if (!driver->name)                                                                                       \
        return "NVIDIA's driver is too old: it lacks " QUOTE(symbol);

static const void *image_of(const char *kernel) {
    const ls_cuda_image *image = ls_cuda_images;
    while (image->kernel && strcmp(image->kernel, kernel) != 0)
        image++;
    return image->code;
}

LS_API ls_cuda_open_function ls_cuda_open;

const char *ls_cuda_open(ls_cuda_driver *driver, const char *version) {
    if (strcmp(version, LS_VERSION) != 0)
        return "the CUDA module belongs to lockstep " LS_VERSION;
    void *library = dlopen("libcuda.so.1", RTLD_NOW); /* for good: the driver cannot be unloaded */
    if (!library)
        return "NVIDIA's driver is not installed (libcuda.so.1 cannot be loaded)";
    LS_CU_CALLS(FIND)
    driver->oldest_version = CUDA_VERSION / 1000 * 1000;
    driver->image_of = image_of;
    return NULL;
}
