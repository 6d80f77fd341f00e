/* The header of a NumPy .npy file, in versions 1 to 3: a Python dictionary of descr, fortran_order and shape.
 */
#ifndef CLI_DIFF_NPY_HEADER_H
#define CLI_DIFF_NPY_HEADER_H

#include "diff/tensor.h"

#define NPY_MAGIC "\x93NUMPY"

/* Fills in all but the name, for an open file of `size` bytes, or ends the command. */
tensor npy_describe(int fd, const char *path, uint64_t size);

#endif
