#include "kernels/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cmake/kernels.cmake builds those of the target's architecture. */
extern const ls_kernels ls_kernels_portable, ls_kernels_portable_fma, ls_kernels_avx2, ls_kernels_avx512,
    ls_kernels_neon;

enum {
    MOST_TABLES = 6
};

#if defined(__x86_64__)

#if defined(LS_EMULATED_AVX512)
#define HAS_AVX512(subset) true
#else
#define HAS_AVX512(subset) __builtin_cpu_supports("avx512" subset)
#endif

/* The builtin also checks that the operating system saves the registers that a feature needs. */
static size_t list_tables(const ls_kernels **tables) {
    size_t count = 0;
    if (!__builtin_cpu_supports("fma"))
        return 0;
    if (__builtin_cpu_supports("avx2")) { /* every such CPU has F16C too */
        if (HAS_AVX512("f") && HAS_AVX512("bw") && HAS_AVX512("dq") && HAS_AVX512("vl"))
            tables[count++] = &ls_kernels_avx512;
        tables[count++] = &ls_kernels_avx2;
    }
    tables[count++] = &ls_kernels_portable_fma;
    return count;
}

#elif defined(__aarch64__)

/* Linux's ABI requires NEON. */
static size_t list_tables(const ls_kernels **tables) {
    size_t count = 0;
    tables[count++] = &ls_kernels_neon;
    return count;
}

#else

static size_t list_tables(const ls_kernels **tables) {
    (void)tables;
    return 0;
}

#endif

const ls_kernels *ls_kernels_available(size_t index) {
    const ls_kernels *tables[MOST_TABLES];
    size_t count = list_tables(tables);
    tables[count++] = &ls_kernels_portable;
    return index < count ? tables[index] : NULL;
}

ls_status ls_kernels_choose(const ls_kernels **out, const char *name) {
    const char *setting = name ? "the instruction set" : "LOCKSTEP_ISA", *previous = "";
    if (!name)
        name = getenv("LOCKSTEP_ISA");
    char known[16 * MOST_TABLES] = "";
    size_t length = 0;
    for (size_t i = 0; (*out = ls_kernels_available(i)); i++) {
        if (!name || !*name || strcmp(name, (*out)->name) == 0)
            return LS_OK;
        if (strcmp(previous, (*out)->name) != 0) /* variants share a name */
            length +=
                (size_t)snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "", (*out)->name);
        previous = (*out)->name;
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "%s is \"%s\", but on this CPU lockstep has only these kernels: %s",
                   setting, name, known);
}
