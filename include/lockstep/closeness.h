/* Whether an array `a` is close to a reference `b`, and if not, by how much and what would pass. */
#ifndef LOCKSTEP_CLOSENESS_H
#define LOCKSTEP_CLOSENESS_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* In the first two, an infinity is close only to itself, and 0 equals -0. */
typedef enum ls_closeness_mode {
    LS_CLOSE_TOLERANCE = 0, /* |a - b| <= atol + rtol |b|, in double precision */
    LS_CLOSE_ULPS = 1,      /* at most `ulps` steps apart among the values of their type */
    LS_CLOSE_BITWISE = 2
} ls_closeness_mode;

typedef struct ls_closeness_options {
    size_t size; /* set by ls_closeness_options_init() */
    ls_closeness_mode mode;
    bool equal_nan;    /* a NaN is close to any other; by default to nothing. Bitwise, only bits count */
    double atol, rtol; /* LS_AUTO: PyTorch's default for the less precise of the types */
    uint64_t ulps;
} ls_closeness_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_closeness_options_init(ls_closeness_options *options, size_t size);

/* Compares two arrays of `count` elements. `options` may be NULL. If they are not close it returns
 * LS_ERR_NUMERIC, and ls_last_error() is the report's message. */
LS_API LS_NODISCARD ls_status ls_check_close(const void *a, const void *b, size_t count, ls_float_type type,
                                             const ls_closeness_options *options);

/* Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_closeness_report {
    const char *message; /* all of this in a sentence, with advice. Its tolerances are rounded up */
    uint64_t count, failures;
    uint64_t not_finite;  /* failures with a NaN or an infinity, which no tolerance can pass */
    uint64_t first_index; /* of the first failure */
    uint64_t worst_index; /* of the element with the largest ratio, and of those the largest distance */
    double worst_a, worst_b;
    double worst_ratio; /* its distance over the distance allowed; infinite if none is */

    /* For LS_CLOSE_TOLERANCE. Each of the smallest passes every element, with the other tolerance as it is;
     * it is infinite if no value would. */
    double atol, rtol;  /* as used */
    uint64_t near_zero; /* failures where atol > rtol |b|, or b is 0 */
    double smallest_atol, smallest_rtol;

    uint64_t smallest_ulps; /* the same for the other modes; UINT64_MAX if no value would pass */
} ls_closeness_report;

/* A comparison of arrays that come piece by piece. It serves one caller at a time. */
typedef struct ls_closeness ls_closeness;

/* The types may differ only for LS_CLOSE_TOLERANCE. `options` may be NULL.
 * On success the caller releases *out with ls_closeness_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_closeness_create(ls_closeness **out, ls_float_type a_type,
                                                  ls_float_type b_type, const ls_closeness_options *options);

/* Accepts NULL. */
LS_API void ls_closeness_free(ls_closeness *closeness);

/* Compares the next `count` elements, which need no alignment. It fails only for a bad argument.
 * Where the arrays are cut changes nothing in the report. */
LS_API LS_NODISCARD ls_status ls_closeness_add(ls_closeness *closeness, const void *a, const void *b,
                                               size_t count);

/* The report on the elements so far, owned by `closeness` and valid until its next use. */
LS_API const ls_closeness_report *ls_closeness_result(ls_closeness *closeness);

LS_END_DECLS

#endif
