/* Finding the module, the driver and the GPU. Each that is missing has a message of its own. */
#include "device/cuda/gpus.h"
#include "device/cuda/state.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
    OLDEST_ARCHITECTURE = 8
};

static const char *describe(const ls_cuda_driver *driver, ls_cu_result result) {
    const char *text = NULL;
    return driver->describe(result, &text) == LS_CUDA_SUCCESS && text ? text : "unknown error";
}

ls_status ls_cuda_check(const ls_cuda_device *device, ls_cu_result result) {
    if (result == LS_CUDA_SUCCESS)
        return LS_OK;
    return ls_fail(result == LS_CUDA_ERROR_OUT_OF_MEMORY ? LS_ERR_NOMEM : LS_ERR_INTERNAL,
                   "GPU %d failed: %s (CUDA error %u)", device->base.gpu, describe(&device->driver, result),
                   result);
}

/* For good, as the driver is. $ORIGIN is the folder of the library or the command that holds this code. */
static void *load_module(void) {
    const char *chosen = secure_getenv("LOCKSTEP_CUDA_MODULE");
    if (chosen && *chosen)
        return dlopen(chosen, RTLD_NOW);
    void *beside = dlopen("$ORIGIN/" LS_CUDA_MODULE, RTLD_NOW);
    return beside ? beside : dlopen(LS_CUDA_MODULE, RTLD_NOW);
}

static ls_status load_driver(ls_cuda_driver *driver, int *gpus) {
    void *module = load_module();
    ls_cuda_open_function *open = module ? (ls_cuda_open_function *)dlsym(module, "ls_cuda_open") : NULL;
    if (!open)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "lockstep has no CUDA support here (%s); `make cuda` builds it, if nvcc is installed",
                       dlerror());
    const char *failure = open(driver, ls_version());
    if (failure)
        return ls_fail(LS_ERR_UNSUPPORTED, "cannot use a GPU: %s", failure);
    int version = 0;
    if (driver->version(&version) == LS_CUDA_SUCCESS && version < driver->oldest_version)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "cannot use a GPU: NVIDIA's driver supports CUDA %d.%d, but lockstep was built for CUDA %d",
            version / 1000, version % 1000 / 10, driver->oldest_version / 1000);
    ls_cu_result result = driver->init(0);
    if (result == LS_CUDA_SUCCESS)
        result = driver->device_count(gpus);
    if (result == LS_CUDA_ERROR_NO_DEVICE || (result == LS_CUDA_SUCCESS && *gpus == 0))
        return ls_fail(LS_ERR_UNSUPPORTED, "cannot use a GPU: NVIDIA's driver finds none");
    if (result != LS_CUDA_SUCCESS)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "cannot use a GPU: NVIDIA's driver does not start: %s (CUDA error %u)",
                       describe(driver, result), result);
    return LS_OK;
}

ls_status ls_cuda_count_gpus(int *count) {
    ls_cuda_driver driver;
    return load_driver(&driver, count);
}

ls_status ls_cuda_connect(ls_cuda_device *device) {
    LS_TRY(load_driver(&device->driver, &device->base.gpus));
    int gpu = device->base.gpu, architecture, processors;
    if (gpu >= device->base.gpus)
        return ls_fail(LS_ERR_UNSUPPORTED, "cannot use GPU %d: NVIDIA's driver finds %d, numbered from 0",
                       gpu, device->base.gpus);
    LS_CU_TRY(device, device_get(&device->handle, gpu));
    LS_CU_TRY(device, device_name(device->name, sizeof device->name, device->handle));
    LS_CU_TRY(device, device_attribute(&architecture, LS_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                       device->handle));
    if (architecture < OLDEST_ARCHITECTURE)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "cannot use GPU %d (%s): lockstep needs compute capability %d.0 or later", gpu,
                       device->name, OLDEST_ARCHITECTURE);
    LS_CU_TRY(device,
              device_attribute(&processors, LS_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device->handle));
    device->processors = (size_t)processors;
    return ls_cuda_check(device, device->driver.context_retain(&device->context, device->handle));
}

size_t ls_cuda_processors(const ls_cuda_device *device) {
    return device->processors;
}
