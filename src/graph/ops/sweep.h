/* The geometry that convolution and pooling share. A result's pixels are numbered through a whole chunk. */
#ifndef LS_GRAPH_OPS_SWEEP_H
#define LS_GRAPH_OPS_SWEEP_H

#include "core/split.h"
#include "graph/ops.h"

/* Adds `node`, whose first input is x, with the sweep of `window` over x. */
ls_image ls_add_sweep(ls_graph *graph, ls_node node, ls_image x, ls_window window);

/* Whether the first input's rows are the sweep's images, and the window fits in them. */
bool ls_sweep_fits(const ls_node *node);

static inline size_t ls_sweep_image_size(const ls_sweep *sweep) {
    return sweep->height * sweep->width * sweep->channels;
}

/* Of one image's result. */
static inline size_t ls_sweep_pixels(const ls_sweep *sweep) {
    return sweep->result_height * sweep->result_width;
}

/* The elements under the window, in the order [height, width, channels]. */
static inline size_t ls_sweep_taps(const ls_sweep *sweep) {
    return sweep->window.height * sweep->window.width * sweep->channels;
}

/* Whether each pixel's taps are just that pixel of the image. */
static inline bool ls_sweep_is_pointwise(const ls_sweep *sweep) {
    ls_window window = sweep->window;
    return window.height * window.width == 1 && window.stride == 1 && window.padding == 0;
}

/* The shape rule of the images' gradient. */
static inline bool ls_infer_swept_images(ls_node *node) {
    node->type.width = ls_sweep_image_size(&node->attr.sweep);
    return true;
}

/* The window at one stop, less what lies in the padding. */
typedef struct ls_stop {
    ls_patch patch;
    size_t offset;    /* of the patch's first element in the image, */
    size_t first_tap; /* and under the window */
} ls_stop;

/* Along one axis of `size` pixels, the part of the window's `extent` that is inside the image. */
static inline ls_range ls_window_inside(ls_window window, size_t extent, size_t size, size_t place) {
    size_t start = place * window.stride, end = size + window.padding; /* counted from the padding's edge */
    size_t begin = window.padding - LS_MIN(window.padding, start);
    return (ls_range){begin, LS_MAX(begin, LS_MIN(extent, end - LS_MIN(end, start)))};
}

static inline ls_stop ls_sweep_stop(const ls_sweep *sweep, size_t y, size_t x) {
    ls_window window = sweep->window;
    ls_range rows = ls_window_inside(window, window.height, sweep->height, y);
    ls_range columns = ls_window_inside(window, window.width, sweep->width, x);
    size_t top = y * window.stride + rows.begin - window.padding;
    size_t left = x * window.stride + columns.begin - window.padding;
    return (ls_stop){
        .patch = {rows.end - rows.begin, columns.end - columns.begin, sweep->channels,
                  sweep->width * sweep->channels},
        .offset = (top * sweep->width + left) * sweep->channels,
        .first_tap = (rows.begin * window.width + columns.begin) * sweep->channels,
    };
}

/* A block of the matrix that has a row for each pixel of the result, and a column for each tap. */
typedef struct ls_unfolded {
    float *values;
    size_t stride;
    ls_range pixels, taps;
} ls_unfolded;

/* Fills the block from the images. The padding is zeros. */
void ls_unfold(const ls_kernels *kernels, const ls_sweep *sweep, ls_unfolded block, const float *images);

/* Adds the block's elements, row by row, to those of the images that they stand for. */
void ls_fold(const ls_kernels *kernels, const ls_sweep *sweep, ls_unfolded block, float *images);

#endif
