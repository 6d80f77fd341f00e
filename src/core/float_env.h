/* Results must not depend on the caller's rounding or flush-to-zero mode. */
#ifndef LS_CORE_FLOAT_ENV_H
#define LS_CORE_FLOAT_ENV_H

#include <fenv.h>
#include <lockstep/base.h>

/* Switches to IEEE's defaults, and returns the environment to go back to. */
static inline fenv_t ls_float_env_enter(void) {
    fenv_t callers;
    fegetenv(&callers);
#if defined(__aarch64__)
    /* glibc's default would keep FPCR's switches for a default NaN and for Arm's own format of f16. */
    fesetenv(&(const fenv_t){0});
#else
    fesetenv(FE_DFL_ENV);
#endif
    return callers;
}

/* Restores the caller's environment and passes `status` on. */
static inline ls_status ls_float_env_leave(const fenv_t *callers, ls_status status) {
    fesetenv(callers);
    return status;
}

#endif
