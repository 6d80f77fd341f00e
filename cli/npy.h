/* NumPy's .npy format, for an f32 matrix whose number of rows is known only at the end. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "output.h"

/* The rows, as floats in this machine's byte order, go between these two. */
void npy_start(output *out, size_t columns);
void npy_finish(output *out, uint64_t rows, size_t columns);

#endif
