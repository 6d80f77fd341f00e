/* The CUDA device in tests. A program that uses it has "cuda" in its name, so that the emulator is built. */
#ifndef TESTS_SUPPORT_CUDA_H
#define TESTS_SUPPORT_CUDA_H

#include <stdbool.h>
#include <stdlib.h>

static inline bool on_real_gpu(void) {
    return getenv("LOCKSTEP_TEST_GPU") != NULL;
}

/* Makes "cuda" mean the emulator or, if LOCKSTEP_TEST_GPU is set, a real GPU. Call it first in main(). */
static inline void use_cuda(void) {
    setenv("LOCKSTEP_CUDA_MODULE",
           on_real_gpu() ? LS_BINARY_DIR "/liblockstep-cuda.so"
                         : LS_BINARY_DIR "/liblockstep-cuda-emulator.so",
           1);
}

#endif
