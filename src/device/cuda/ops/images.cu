/* Windows that sweep over images. A gradient's element gathers from the windows that cover it, in the order
 * that they were swept, so no two threads add to one float. */
#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/images.h"
#include "graph/ops/batch_norm.h"

/* An element of images, or of the results. */
typedef struct spot {
    size_t image;
    int y, x, channel;
} spot;

LS_DEVICE spot spot_at(size_t index, size_t height, size_t width, size_t channels) {
    size_t image = index / (height * width * channels);
    unsigned within = (unsigned)(index - image * height * width * channels),
             pixel = within / (unsigned)channels;
    spot found = {image, (int)(pixel / (unsigned)width), (int)(pixel % (unsigned)width),
                  (int)(within % (unsigned)channels)};
    return found;
}

LS_DEVICE spot own_image_spot(const ls_sweep *s) {
    return spot_at(ls_grid_thread(), s->height, s->width, s->channels);
}

LS_DEVICE spot own_result_spot(const ls_sweep *s) {
    return spot_at(ls_grid_thread(), s->result_height, s->result_width, s->channels);
}

LS_DEVICE size_t image_index(const ls_sweep *s, spot at, int y, int x) {
    return ((at.image * s->height + y) * s->width + x) * s->channels + at.channel;
}

LS_DEVICE size_t result_pixel(const ls_sweep *s, size_t image, int y, int x) {
    return (image * s->result_height + y) * s->result_width + x;
}

typedef struct box {
    int top, left, bottom, right; /* the last two are past it */
} box;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the counter
#define EACH_OF_BOX(y, x, b)                                                                                 \
    for (int y = (b).top; (y) < (b).bottom; (y)++)                                                           \
        for (int x = (b).left; (x) < (b).right; (x)++)
// NOLINTEND(bugprone-macro-parentheses)

/* The image's row or column where the window starts at a stop. It is negative in the padding. */
LS_DEVICE int window_start(const ls_sweep *s, int stop) {
    return stop * (int)s->window.stride - (int)s->window.padding;
}

/* The image's pixels under the window. */
LS_DEVICE box under_window(const ls_sweep *s, int y, int x) {
    int top = window_start(s, y), left = window_start(s, x);
    box inside = {LS_MAX(top, 0), LS_MAX(left, 0), LS_MIN(top + (int)s->window.height, (int)s->height),
                  LS_MIN(left + (int)s->window.width, (int)s->width)};
    return inside;
}

/* The stops whose windows cover a pixel of the image. */
LS_DEVICE box covering_stops(const ls_sweep *s, spot at) {
    int stride = (int)s->window.stride, y = at.y + (int)s->window.padding + stride,
        x = at.x + (int)s->window.padding + stride;
    box stops = {LS_MAX(y - (int)s->window.height, 0) / stride, LS_MAX(x - (int)s->window.width, 0) / stride,
                 LS_MIN(y / stride, (int)s->result_height), LS_MIN(x / stride, (int)s->result_width)};
    return stops;
}

LS_DEVICE size_t window_area(const ls_sweep *s) {
    return s->window.height * s->window.width;
}

/* out: [result pixels, taps] */
LS_KERNEL(unfold_images, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    int area = (int)window_area(s), channels = (int)s->channels;
    spot at = spot_at(ls_grid_thread(), s->result_height, s->result_width, (size_t)area * channels);
    int place = a->as_saved ? at.channel % area : at.channel / channels;
    at.channel = a->as_saved ? at.channel / area : at.channel % channels;
    int y = window_start(s, at.y) + place / (int)s->window.width,
        x = window_start(s, at.x) + place % (int)s->window.width;
    bool inside = y >= 0 && y < (int)s->height && x >= 0 && x < (int)s->width;
    a->out[ls_grid_thread()] = inside ? a->x[image_index(s, at, y, x)] : 0;
}

/* dy: [result pixels, taps] */
LS_KERNEL(fold_images, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    spot at = own_image_spot(s);
    box stops = covering_stops(s, at);
    float sum = 0;
    EACH_OF_BOX(y, x, stops) {
        size_t place = (at.y - window_start(s, y)) * s->window.width + (at.x - window_start(s, x));
        sum += a->dy[(result_pixel(s, at.image, y, x) * window_area(s) + place) * s->channels + at.channel];
    }
    a->out[ls_grid_thread()] = sum;
}

/* Puts each filter's channels last. */
LS_KERNEL(turn_filters, ls_cuda_sweep, 256) {
    size_t area = window_area(&a->sweep), channels = a->sweep.channels;
    spot at = spot_at(ls_grid_thread(), 1, area, channels);
    if (ls_grid_thread() < a->count)
        a->out[ls_grid_thread()] = a->x[(at.image * channels + at.channel) * area + at.x];
}

LS_KERNEL(finish_convolution, ls_cuda_epilogue, 256) {
    size_t i = ls_grid_thread(), c = i % a->channels;
    if (i >= a->count)
        return;
    float z = (a->y[i] - a->mean[c]) * ls_inverse_deviation(a->variance[c], a->epsilon);
    float value = fmaf(z, a->gamma[c], a->beta[c]);
    if (a->residual)
        value += a->residual[i];
    a->y[i] = a->rectify ? relu_value(value) : value;
}

LS_KERNEL(pool_maxima, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    spot at = own_result_spot(s);
    box pixels = under_window(s, at.y, at.x);
    float best = -INFINITY;
    EACH_OF_BOX(y, x, pixels) {
        float value = a->x[image_index(s, at, y, x)];
        best = value < INFINITY ? ls_vf_max(value, best) : value; /* lets a NaN in, and keeps it */
    }
    a->out[ls_grid_thread()] = best;
}

/* Whether a pixel is the first under a window to hold its maximum. */
LS_DEVICE bool is_first_maximum(const ls_cuda_sweep *a, spot at, box pixels) {
    float own = a->x[ls_grid_thread()];
    bool first = true;
    EACH_OF_BOX(y, x, pixels) {
        float other = a->x[image_index(&a->sweep, at, y, x)];
        first = first && (y < at.y || (y == at.y && x < at.x) ? !(other >= own) : !(other > own));
    }
    return first;
}

LS_KERNEL(unpool_maxima, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    spot at = own_image_spot(s);
    box stops = covering_stops(s, at);
    float sum = 0;
    EACH_OF_BOX(y, x, stops)
        if (is_first_maximum(a, at, under_window(s, y, x)))
            sum += a->dy[result_pixel(s, at.image, y, x) * s->channels + at.channel];
    a->out[ls_grid_thread()] = sum;
}

LS_KERNEL(pool_averages, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    spot at = own_result_spot(s);
    box pixels = under_window(s, at.y, at.x);
    float lanes[LS_LANES] = {0};
    for (int y = pixels.top, x = pixels.left; y < pixels.bottom;) {
        LS_UNROLLED
        for (int lane = 0; lane < LS_LANES; lane++) {
            if (y < pixels.bottom)
                lanes[lane] += a->x[image_index(s, at, y, x)];
            if (++x == pixels.right)
                y++, x = pixels.left;
        }
    }
    a->out[ls_grid_thread()] = fold_lanes(lanes) / (float)window_area(s);
}

LS_KERNEL(unpool_averages, ls_cuda_sweep, 256) {
    const ls_sweep *s = &a->sweep;
    if (ls_grid_thread() >= a->count)
        return;
    spot at = own_image_spot(s);
    box stops = covering_stops(s, at);
    float sum = 0;
    EACH_OF_BOX(y, x, stops)
        sum += a->dy[result_pixel(s, at.image, y, x) * s->channels + at.channel] / (float)window_area(s);
    a->out[ls_grid_thread()] = sum;
}
