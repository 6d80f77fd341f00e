#ifndef LS_DEVICE_CUDA_CORE_TRANSFER_H
#define LS_DEVICE_CUDA_CORE_TRANSFER_H

#include <stddef.h>

typedef struct ls_transfer_arguments {
    void *to;
    const void *from; /* NULL is zeros */
    size_t bytes;
} ls_transfer_arguments;

typedef struct ls_address_arguments {
    const void **to, *address;
} ls_address_arguments;

#endif
