/* The compiled kernels. cmake/cuda_images.cmake writes the list. */
#ifndef LS_DEVICE_CUDA_MODULE_IMAGES_H
#define LS_DEVICE_CUDA_MODULE_IMAGES_H

typedef struct ls_cuda_image {
    const char *kernel;
    const unsigned char *code; /* of the file that it is in */
} ls_cuda_image;

/* It ends with a NULL kernel. */
extern const ls_cuda_image ls_cuda_images[];

#endif
