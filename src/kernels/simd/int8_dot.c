/* The int8 product with instructions that only some CPUs of an instruction set have. It alone is compiled
 * with them: see cmake/kernels.cmake. */
#if defined(__aarch64__)
#include "kernels/simd/int8_sdot.h"
#else
#include "kernels/simd/int8_vnni.h"
#endif

const ls_int8_dot LS_INT8_DOT = {has_dot_product, int8_product};
