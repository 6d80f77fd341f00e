#include "graph/ops/buckets.h"

#include "core/memory.h"
#include "kernels/scalar.h"

bool ls_buckets_are_valid(size_t count, size_t max_distance) {
    return count >= 4 && count % 2 == 0 && max_distance > count / 4;
}

bool ls_causal_buckets_are_valid(size_t count, size_t max_distance) {
    return count >= 2 && max_distance > count / 2;
}

/* Rounded to f32 at each step, as in transformers: that decides the distances that lie on a boundary. */
static size_t bucket_of(size_t distance, size_t per_side, size_t max_distance) {
    size_t exact = per_side / 2;
    if (distance < exact)
        return distance;
    float share =
        (float)ls_log((float)distance / (float)exact) / (float)ls_log((double)max_distance / (double)exact);
    return exact + (size_t)(share * (float)(per_side - exact));
}

void ls_buckets_find(ls_buckets buckets, size_t max_distance, size_t longest) {
    size_t distance = 0;
    for (size_t b = 0; b < buckets.per_side; b++) {
        while (distance < longest && bucket_of(distance, buckets.per_side, max_distance) < b)
            distance++;
        buckets.starts[b] = distance;
    }
    buckets.starts[buckets.per_side] = longest;
}

/* A bucket's distances from `least` up to, but without, `limit`. */
static ls_range distances(ls_buckets buckets, size_t bucket, size_t least, size_t limit) {
    return (ls_range){LS_MIN(LS_MAX(buckets.starts[bucket], least), limit),
                      LS_MIN(LS_MAX(buckets.starts[bucket + 1], least), limit)};
}

void ls_buckets_spread(ls_buckets buckets, float *centre, size_t length, const float *column, size_t stride) {
    for (size_t b = 0; b < buckets.per_side; b++) {
        ls_range run = distances(buckets, b, 0, length);
        for (size_t distance = run.begin; distance < run.end; distance++) {
            if (!buckets.causal)
                centre[distance] = column[(buckets.per_side + b) * stride];
            *(centre - distance) = column[b * stride]; /* second, so that distance 0 gets this one */
        }
    }
}

static float sum_of(const ls_kernels *kernels, const float *x, size_t n) {
    return n > 1 ? kernels->sum(x, n) : n ? *x : 0;
}

void ls_buckets_gather(ls_buckets buckets, const ls_kernels *kernels, float *column, size_t stride,
                       const float *values, ls_range keys, size_t query) {
    const float *own = values + (query - keys.begin);
    for (size_t b = 0; b < buckets.per_side; b++) {
        ls_range back = distances(buckets, b, 0, query - keys.begin + 1);
        ls_range ahead = distances(buckets, b, 1, keys.end - query);
        column[b * stride] = sum_of(kernels, own + 1 - back.end, back.end - back.begin);
        if (!buckets.causal)
            column[(buckets.per_side + b) * stride] =
                sum_of(kernels, own + ahead.begin, ahead.end - ahead.begin);
    }
}
