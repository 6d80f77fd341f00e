#include <float.h>
#include <lockstep/base.h>

/* cmake/flags.cmake drops the flags known to change results. This catches what it cannot see. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16)
#error "lockstep needs IEEE arithmetic in each type's own precision: compile without fast math or x87"
#endif
_Static_assert(sizeof 1.0 == sizeof(double), "compile lockstep without -fsingle-precision-constant");
_Static_assert(sizeof(ls_status) == sizeof(int), "compile lockstep without -fshort-enums");

const char *ls_version(void) {
    return LS_VERSION;
}

int ls_numerics_version(void) {
    return 1;
}
