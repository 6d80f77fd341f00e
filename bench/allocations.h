/* Counts every byte that the program holds from malloc and from the library's page allocator. */
#ifndef LS_BENCH_ALLOCATIONS_H
#define LS_BENCH_ALLOCATIONS_H

#include <stddef.h>

/* The most that was held at once since the last call. */
size_t take_peak_bytes(void);

#endif
