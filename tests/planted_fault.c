/* Linked into faulty_lockstep, around the choice of kernels. If PLANTED_FAULT names one, the process gets a
 * table in which that kernel's first result is one ULP off; "portable" puts the fault in that table's GELU
 * alone. */
#include "core/status.h"
#include "kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap sets these names
ls_status __real_ls_kernels_choose(const ls_kernels **out, const char *name);
ls_status __wrap_ls_kernels_choose(const ls_kernels **out, const char *name);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const ls_kernels *sound;
static ls_kernels faulty;

static void gelu(float *y, const float *x, size_t n) {
    sound->activate[LS_GELU](y, x, n);
    y[0] = nextafterf(y[0], INFINITY);
}

static void gelu_grad(float *dx, const float *dy, const float *x, size_t n) {
    sound->activate_grad[LS_GELU](dx, dy, x, n);
    dx[0] = nextafterf(dx[0], INFINITY);
}

static void column_sum(float *y, const float *a, const float *b, size_t rows, size_t stride, size_t n) {
    sound->column_sum(y, a, b, rows, stride, n);
    y[0] = nextafterf(y[0], INFINITY);
}

static void adam(const ls_update_span *span, const ls_update_step *step) {
    sound->update.adam(span, step);
    span->weights[0] = nextafterf(span->weights[0], INFINITY);
}

/* Stands for a process that cannot use what an earlier one left: it refuses if `mark` is there. */
static ls_status refuse_the_second_time(const char *mark) {
    static bool has_marked;
    if (!has_marked && mkdir(mark, 0777) != 0)
        return ls_fail(LS_ERR_FORMAT, "planted refusal");
    has_marked = true;
    return LS_OK;
}

ls_status __wrap_ls_kernels_choose(const ls_kernels **out, const char *name) {
    const char *fault = getenv("PLANTED_FAULT");
    ls_status status = __real_ls_kernels_choose(out, name);
    if (status != LS_OK || !fault)
        return status;
    sound = *out;
    faulty = *sound;
    if (strcmp(fault, "gelu") == 0 || strcmp(fault, sound->name) == 0)
        faulty.activate[LS_GELU] = gelu;
    else if (strcmp(fault, "gelu_grad") == 0)
        faulty.activate_grad[LS_GELU] = gelu_grad;
    else if (strcmp(fault, "column_sum") == 0)
        faulty.column_sum = column_sum;
    else if (strcmp(fault, "adam") == 0)
        faulty.update.adam = adam;
    else if (strcmp(fault, "refusal") == 0)
        LS_TRY(refuse_the_second_time("refusal"));
    else if (strcmp(fault, "crash") == 0)
        abort();
    *out = &faulty;
    return LS_OK;
}
