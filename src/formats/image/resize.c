/* Two passes, one for each axis, each rounded to bytes. The weights are fixed-point, so a sum's order does
 * not matter: a picture is resized as it is stored, with the taps of a reversed axis mirrored, and is turned
 * upright last. Only the pixels that the crop keeps are computed. */
#include "formats/image/resize.h"

#include "core/memory.h"

#include <math.h>

enum {
    WEIGHT_BITS = 22,
    HALF = 1 << (WEIGHT_BITS - 1),
    STRIP_BYTES = 256
};

typedef struct run {
    size_t first, count;
} run;

/* How one axis is resampled. */
typedef struct taps {
    size_t outputs, most;
    run *inputs;      /* [outputs], in stored positions */
    int32_t *weights; /* [outputs, most] */
    run span;         /* of all the inputs */
} taps;

/* Rows of pixels, whose first is at stored position (top, left). */
typedef struct plane {
    uint8_t *bytes;
    size_t stride, top, left;
} plane;

static double filter_at(ls_filter filter, double x) {
    const double a = -0.5;
    x = fabs(x);
    if (filter == LS_FILTER_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static void weigh(int32_t *weights, ls_filter filter, run inputs, double centre, double narrowing,
                  bool reversed) {
    double total = 0;
    for (size_t i = 0; i < inputs.count; i++)
        total += filter_at(filter, ((double)(inputs.first + i) - centre + 0.5) * narrowing);
    for (size_t i = 0; i < inputs.count; i++) {
        double share = filter_at(filter, ((double)(inputs.first + i) - centre + 0.5) * narrowing) / total;
        weights[reversed ? inputs.count - 1 - i : i] =
            (int32_t)((share < 0 ? -0.5 : 0.5) + share * (1 << WEIGHT_BITS));
    }
}

/* `size` is the whole axis's. */
static ls_status make_taps(taps *t, ls_filter filter, ls_extent extent, size_t kept, size_t size,
                           bool reversed) {
    double scale = (double)extent.length / (double)extent.resized, widening = LS_MAX(scale, 1.0);
    double reach = (filter == LS_FILTER_BILINEAR ? 1 : 2) * widening;
    t->outputs = kept;
    t->most = 2 * (size_t)reach + 3;
    t->inputs = ls_alloc(kept, sizeof *t->inputs);
    t->weights = ls_alloc(kept * t->most, sizeof *t->weights);
    if (!t->inputs || !t->weights)
        return ls_fail_nomem();
    size_t margin = (extent.resized - kept) / 2, lowest = size, highest = 0;
    for (size_t i = 0; i < kept; i++) {
        double centre = ((double)(margin + i) + 0.5) * scale;
        size_t first = (size_t)LS_MAX(centre - reach + 0.5, 0.0);
        size_t end = LS_MIN((size_t)(centre + reach + 0.5), extent.length);
        weigh(t->weights + i * t->most, filter, (run){first, end - first}, centre, 1 / widening, reversed);
        t->inputs[i] = (run){reversed ? size - extent.start - end : extent.start + first, end - first};
        lowest = LS_MIN(lowest, t->inputs[i].first);
        highest = LS_MAX(highest, t->inputs[i].first + t->inputs[i].count);
    }
    t->span = (run){lowest, highest - lowest};
    return LS_OK;
}

static inline uint8_t to_byte(int32_t sum) {
    return sum < 0 ? 0 : (uint8_t)LS_MIN(sum >> WEIGHT_BITS, UINT8_MAX);
}

static const uint8_t *pixel_at(plane from, size_t row, size_t column) {
    return from.bytes + (row - from.top) * from.stride + (column - from.left) * LS_IMAGE_CHANNELS;
}

/* Makes each of `rows` t->outputs pixels long. */
static plane resample_rows(uint8_t *to, plane from, run rows, const taps *t) {
    plane result = {to, t->outputs * LS_IMAGE_CHANNELS, rows.first, 0};
    for (size_t row = rows.first; row < rows.first + rows.count; row++)
        for (size_t i = 0; i < t->outputs; i++) {
            const uint8_t *pixel = pixel_at(from, row, t->inputs[i].first);
            const int32_t *weights = t->weights + i * t->most;
            int32_t red = HALF, green = HALF, blue = HALF;
            for (size_t k = 0; k < t->inputs[i].count; k++, pixel += LS_IMAGE_CHANNELS) {
                red += pixel[0] * weights[k];
                green += pixel[1] * weights[k];
                blue += pixel[2] * weights[k];
            }
            *to++ = to_byte(red);
            *to++ = to_byte(green);
            *to++ = to_byte(blue);
        }
    return result;
}

static void blend_strip(uint8_t *to, const uint8_t *from, size_t stride, size_t bytes, const int32_t *weights,
                        size_t count) {
    int32_t sums[STRIP_BYTES];
    for (size_t b = 0; b < bytes; b++)
        sums[b] = HALF;
    for (size_t k = 0; k < count; k++, from += stride)
        for (size_t b = 0; b < bytes; b++)
            sums[b] += from[b] * weights[k];
    for (size_t b = 0; b < bytes; b++)
        to[b] = to_byte(sums[b]);
}

/* Makes each of `columns` t->outputs pixels long. */
static plane resample_columns(uint8_t *to, plane from, run columns, const taps *t) {
    size_t stride = columns.count * LS_IMAGE_CHANNELS;
    for (size_t i = 0; i < t->outputs; i++)
        for (size_t b = 0; b < stride; b += STRIP_BYTES)
            blend_strip(to + i * stride + b, pixel_at(from, t->inputs[i].first, columns.first) + b,
                        from.stride, LS_MIN(stride - b, STRIP_BYTES), t->weights + i * t->most,
                        t->inputs[i].count);
    return (plane){to, stride, 0, columns.first};
}

/* Pillow 13 goes across first, unless the image loses over twice as many rows as columns. */
static bool goes_down_first(ls_framing framing) {
    int64_t rows = (int64_t)framing.down.length - (int64_t)framing.down.resized;
    int64_t columns = (int64_t)framing.across.length - (int64_t)framing.across.resized;
    return rows > 0 && rows > 2 * columns;
}

/* The roundings are those of transformers' NumPy code. */
static void normalise(float *values, const ls_preprocessor *p, plane from, bool transposed, bool mirrored) {
    float meanings[LS_IMAGE_CHANNELS][UINT8_MAX + 1];
    for (size_t c = 0; c < LS_IMAGE_CHANNELS; c++)
        for (int byte = 0; byte <= UINT8_MAX; byte++)
            meanings[c][byte] = ((float)(byte * p->scale) - (float)p->mean[c]) / (float)p->deviation[c];
    for (size_t y = 0; y < p->height; y++)
        for (size_t i = 0; i < p->width; i++) {
            size_t x = mirrored ? p->width - 1 - i : i;
            const uint8_t *pixel = transposed ? pixel_at(from, x, y) : pixel_at(from, y, x);
            for (size_t c = 0; c < LS_IMAGE_CHANNELS; c++)
                *values++ = meanings[c][pixel[c]];
        }
}

static ls_status resize(float *values, const ls_preprocessor *p, const ls_picture *picture,
                        ls_framing framing, const taps *down, const taps *across) {
    bool transposed = picture->orientation.transposed, rows_first = goes_down_first(framing) == transposed;
    const taps *in_rows = transposed ? down : across, *in_columns = transposed ? across : down;
    size_t halfway =
        rows_first ? in_columns->span.count * in_rows->outputs : in_rows->span.count * in_columns->outputs;
    uint8_t *first = ls_alloc(halfway + p->height * p->width, LS_IMAGE_CHANNELS);
    if (!first)
        return ls_fail_nomem();
    uint8_t *second = first + halfway * LS_IMAGE_CHANNELS;
    plane image = {picture->pixels, picture->columns * LS_IMAGE_CHANNELS, 0, 0};
    if (rows_first) {
        image = resample_rows(first, image, in_columns->span, in_rows);
        image = resample_columns(second, image, (run){0, in_rows->outputs}, in_columns);
    } else {
        image = resample_columns(first, image, in_rows->span, in_columns);
        image = resample_rows(second, image, (run){0, in_columns->outputs}, in_rows);
    }
    normalise(values, p, image, transposed, framing.mirrored);
    ls_free(first);
    return LS_OK;
}

ls_status ls_preprocess(float *values, const ls_preprocessor *p, const ls_picture *picture,
                        ls_framing framing) {
    taps down = {0}, across = {0};
    ls_status status = make_taps(&down, p->filter, framing.down, p->height, ls_picture_height(picture),
                                 picture->orientation.bottom_to_top);
    if (status == LS_OK)
        status = make_taps(&across, p->filter, framing.across, p->width, ls_picture_width(picture),
                           picture->orientation.right_to_left);
    if (status == LS_OK)
        status = resize(values, p, picture, framing, &down, &across);
    ls_free(down.inputs);
    ls_free(down.weights);
    ls_free(across.inputs);
    ls_free(across.weights);
    return status;
}

size_t ls_preprocess_bytes(const ls_preprocessor *p, size_t longest_side) {
    size_t seen = LS_MAX(p->height, p->width),
           each_axis = (4 * longest_side + 7 * seen) * sizeof(int32_t) + seen * sizeof(run);
    return 2 * each_axis + (longest_side + seen) * seen * LS_IMAGE_CHANNELS;
}

ls_framing ls_usual_framing(const ls_preprocessor *p, const ls_picture *picture) {
    size_t height = ls_picture_height(picture), width = ls_picture_width(picture),
           shorter = LS_MIN(height, width);
    return (ls_framing){
        .down = {0, height, p->shortest_edge ? p->shortest_edge * height / shorter : p->resized_height},
        .across = {0, width, p->shortest_edge ? p->shortest_edge * width / shorter : p->resized_width}};
}
