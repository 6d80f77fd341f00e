#include "kernels/kernels.h"

#include <stdlib.h>
#include <string.h>

extern const ls_kernels ls_kernels_portable, ls_kernels_portable_fma, ls_kernels_avx2;

const ls_kernels *ls_kernels_available(size_t index) {
    const ls_kernels *tables[3];
    size_t count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx2")) /* every such CPU has F16C too */
            tables[count++] = &ls_kernels_avx2;
        tables[count++] = &ls_kernels_portable_fma;
    }
#endif
    tables[count++] = &ls_kernels_portable;
    return index < count ? tables[index] : NULL;
}

ls_status ls_kernels_choose(const ls_kernels **out, const char *name) {
    const char *setting = name ? "the instruction set" : "LOCKSTEP_ISA";
    if (!name)
        name = getenv("LOCKSTEP_ISA");
    for (size_t i = 0; (*out = ls_kernels_available(i)); i++)
        if (!name || !*name || strcmp(name, (*out)->name) == 0)
            return LS_OK;
    const char *best = ls_kernels_available(0)->name;
    bool plain = strcmp(best, "portable") == 0;
    return ls_fail(LS_ERR_UNSUPPORTED, "%s is \"%s\", but on this CPU lockstep has only portable%s%s kernels",
                   setting, name, plain ? "" : " and ", plain ? "" : best);
}
