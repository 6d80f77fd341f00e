#include "diff/pair.h"

#include "diff/histogram.h"
#include "job_recipe.h"
#include "message.h"
#include "report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK = 1 << 14 /* elements */
};

typedef struct stream_of_blocks {
    tensor_reader reader;
    uint64_t bytes[BLOCK];
    double values[BLOCK];
} blocks;

static bool same_dtype(const tensor *a, const tensor *b) {
    return strcmp(a->dtype, b->dtype) == 0;
}

static bool same_shape(const tensor *a, const tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

static blocks *open_blocks(const tensor *a, const tensor *b) {
    blocks *both = must_have(malloc(2 * sizeof *both));
    tensor_open(&both[0].reader, a);
    tensor_open(&both[1].reader, b);
    return both;
}

/* Returns the elements read on each side; 0 at the end. */
static size_t next_blocks(blocks *both) {
    uint64_t left = both->reader.stored->count - both->reader.done;
    size_t count = left < BLOCK ? (size_t)left : BLOCK;
    tensor_read(&both[0].reader, both[0].bytes, count);
    tensor_read(&both[1].reader, both[1].bytes, count);
    return count;
}

static void close_blocks(blocks *both) {
    tensor_close(&both[0].reader);
    tensor_close(&both[1].reader);
    free(both);
}

static bool same_bits(const tensor *a, const tensor *b) {
    if (!same_dtype(a, b))
        return false;
    blocks *both = open_blocks(a, b);
    bool same = true;
    for (size_t count; same && (count = next_blocks(both));)
        same = memcmp(both[0].bytes, both[1].bytes, count * a->type->size) == 0;
    close_blocks(both);
    return same;
}

static bool is_long_integer(const tensor *stored) {
    return stored->type->size == sizeof(int64_t) && !stored->type->is_library_type;
}

/* Long integers, and NaNs, can differ and yet widen to one double. */
static void keep_apart(blocks *both, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++) {
        uint64_t a, b;
        memcpy(&a, &both[0].values[i], sizeof a);
        memcpy(&b, &both[1].values[i], sizeof b);
        a ^= a == b && memcmp((char *)both[0].bytes + i * size, (char *)both[1].bytes + i * size, size) != 0;
        memcpy(&both[0].values[i], &a, sizeof a);
    }
}

static ls_float_type compared_as(const element_type *type) {
    return type->is_library_type ? type->library_type : LS_FLOAT64;
}

static const void *compared(const blocks *one) {
    return one->reader.stored->type->is_library_type ? (const void *)one->bytes : one->values;
}

/* Between dtypes bits mean nothing, so the values are reported. Only the library's types have ULPs. */
static ls_closeness_options options_for(const tensor *a, const tensor *b, ls_closeness_options options) {
    if (a->is_opaque || (options.mode == LS_CLOSE_ULPS && !a->type->is_library_type))
        options.mode = LS_CLOSE_BITWISE;
    if (!same_dtype(a, b) && options.mode != LS_CLOSE_TOLERANCE) {
        options.mode = LS_CLOSE_TOLERANCE;
        options.atol = options.rtol = 0;
        options.equal_nan = true;
    }
    return options;
}

static json_t *position_of(const tensor *stored, uint64_t index) {
    json_t *position = must_have(json_array());
    for (size_t axis = stored->rank; axis-- > 0 && !stored->is_opaque; index /= stored->shape[axis])
        json_array_insert_new(position, 0,
                              must_have(json_integer((json_int_t)(index % stored->shape[axis]))));
    return position;
}

static void add_report(json_t *entry, const tensor *b, const ls_closeness_report *report, bool by_tolerance) {
    bool has_ulps = !by_tolerance && b->type->is_library_type;
    const char *advice = has_ulps ? NULL : strstr(report->message, "; ulps = ");
    json_put(
        entry, "message",
        json_stringn(report->message, advice ? (size_t)(advice - report->message) : strlen(report->message)));
    json_put(entry, "failures", json_integer((json_int_t)report->failures));
    json_put(entry, "not_finite", json_integer((json_int_t)report->not_finite));
    json_put(entry, "first", report->failures ? position_of(b, report->first_index) : json_null());
    json_put(entry, "worst",
             json_pack("{so so so}", "at", position_of(b, report->worst_index), "a",
                       json_figure(report->worst_a), "b", json_figure(report->worst_b)));
    if (by_tolerance) {
        json_put(entry, "smallest_atol", json_figure(report->smallest_atol));
        json_put(entry, "smallest_rtol", json_figure(report->smallest_rtol));
    } else if (has_ulps) {
        json_put(entry, "smallest_ulps",
                 report->smallest_ulps > INT64_MAX ? json_null()
                                                   : json_integer((json_int_t)report->smallest_ulps));
    }
}

/* Returns whether every element passes. There must be some. */
static bool measure(json_t *entry, const tensor *a, const tensor *b, const ls_closeness_options *options) {
    ls_closeness *closeness;
    check(ls_closeness_create(&closeness, compared_as(a->type), compared_as(b->type), options));
    histogram *errors = histogram_create();
    blocks *both = open_blocks(a, b);
    bool exact = options->mode == LS_CLOSE_BITWISE || (a->type->kind <= ELEMENT_SIGNED && options->rtol == 0);
    for (size_t count; (count = next_blocks(both));) {
        elements_widen(both[0].values, both[0].bytes, count, a->type);
        elements_widen(both[1].values, both[1].bytes, count, b->type);
        if (exact &&
            (same_dtype(a, b) ? !a->type->is_library_type : is_long_integer(a) && is_long_integer(b)))
            keep_apart(both, count, a->type->size);
        check(ls_closeness_add(closeness, compared(&both[0]), compared(&both[1]), count));
        histogram_add(errors, both[0].values, both[1].values, count);
    }
    const ls_closeness_report *report = ls_closeness_result(closeness);
    add_report(entry, b, report, options->mode == LS_CLOSE_TOLERANCE);
    json_put(entry, "largest_error", json_figure(errors->largest_error));
    json_put(entry, "histogram", histogram_to_json(errors));
    bool passes = report->failures == 0;
    close_blocks(both);
    free(errors);
    ls_closeness_free(closeness);
    return passes;
}

static const char *judge(json_t *entry, const tensor *a, const tensor *b, const ls_closeness_options *given) {
    if (!a || !b)
        return a ? "only_a" : "only_b";
    if (!same_shape(a, b))
        return "shape";
    if (!same_dtype(a, b) && (a->is_opaque || b->is_opaque))
        return "dtype";
    if (a->count != b->count) /* of bytes */
        return "shape";
    json_put(entry, "count", json_integer((json_int_t)a->count));
    ls_closeness_options options = options_for(a, b, *given);
    bool identical = same_bits(a, b);
    /* Unless NaNs are equal, a tensor may not even be close to itself. */
    bool surely_passes = identical && (options.mode == LS_CLOSE_BITWISE || options.equal_nan);
    bool passes = surely_passes || a->count == 0 || measure(entry, a, b, &options);
    if (!same_dtype(a, b) && given->mode != LS_CLOSE_TOLERANCE)
        return "dtype";
    return !passes ? "differs" : identical ? "identical" : "close";
}

static json_t *describe(const tensor *stored) {
    if (!stored)
        return json_null();
    json_t *shape = must_have(json_array());
    for (size_t axis = 0; axis < stored->rank; axis++)
        json_push(shape, json_integer((json_int_t)stored->shape[axis]));
    return json_pack("{ss so ss*}", "dtype", stored->dtype, "shape", shape, "ops", stored->ops);
}

json_t *compare_pair(const tensor *a, const tensor *b, const ls_closeness_options *options) {
    json_t *entry = must_have(json_pack("{so sn so so}", "name", json_for_argument(a ? a->name : b->name),
                                        "status", "a", describe(a), "b", describe(b)));
    json_put(entry, "status", json_string(judge(entry, a, b, options)));
    return entry;
}
