#include "graph/ops/sweep.h"

static size_t stops_along(ls_window window, size_t extent, size_t size) {
    size_t padded = size + 2 * window.padding;
    return window.stride && extent && extent <= padded ? (padded - extent) / window.stride + 1 : 0;
}

ls_image ls_add_sweep(ls_graph *graph, ls_node node, ls_image x, ls_window window) {
    if (graph->status != LS_OK)
        return (ls_image){0};
    node.attr.sweep = (ls_sweep){
        .window = window,
        .height = x.height,
        .width = x.width,
        .channels = graph->nodes[x.value].type.width / LS_MAX(x.height * x.width, 1),
        .result_height = stops_along(window, window.height, x.height),
        .result_width = stops_along(window, window.width, x.width),
    };
    return (ls_image){ls_graph_append(graph, node), node.attr.sweep.result_height,
                      node.attr.sweep.result_width};
}

bool ls_sweep_fits(const ls_node *node) {
    const ls_sweep *sweep = &node->attr.sweep;
    return node->in_type[0].rows == LS_ROWS_SAMPLE && node->in_type[0].width == ls_sweep_image_size(sweep) &&
           ls_sweep_pixels(sweep) > 0;
}

/* Adjacent pixels of one row of the result, whose windows the image's edges cut alike. */
typedef struct span {
    size_t pixels;
    ls_stop stop; /* of the first, with an offset that counts through all the images */
} span;

static inline span span_at(const ls_sweep *sweep, size_t pixel, size_t end) {
    size_t within = pixel % ls_sweep_pixels(sweep), x = within % sweep->result_width;
    span found = {1, ls_sweep_stop(sweep, within / sweep->result_width, x)};
    found.stop.offset += pixel / ls_sweep_pixels(sweep) * ls_sweep_image_size(sweep);
    ls_window window = sweep->window;
    if (found.stop.patch.columns == window.width) {
        size_t last_whole = (sweep->width + window.padding - window.width) / window.stride;
        found.pixels = LS_MIN(last_whole + 1 - x, end - pixel);
    }
    return found;
}

/* What a row of a patch has in common with a range of taps: adjacent elements, on both sides. */
typedef struct run {
    size_t in_block, in_image, count;
} run;

static inline run run_of(const ls_sweep *sweep, const ls_stop *stop, size_t row, ls_range taps) {
    size_t first = stop->first_tap + row * sweep->window.width * sweep->channels;
    size_t begin = LS_MAX(first, taps.begin),
           end = LS_MIN(first + stop->patch.columns * sweep->channels, taps.end);
    return (run){begin - taps.begin, stop->offset + row * stop->patch.row_stride + begin - first,
                 end - LS_MIN(begin, end)};
}

void ls_unfold(const ls_kernels *kernels, const ls_sweep *sweep, ls_unfolded block, const float *images) {
    size_t step = sweep->window.stride * sweep->channels;
    for (size_t pixel = block.pixels.begin; pixel < block.pixels.end;) {
        span s = span_at(sweep, pixel, block.pixels.end);
        float *values = block.values + (pixel - block.pixels.begin) * block.stride;
        if (s.stop.patch.rows < sweep->window.height || s.stop.patch.columns < sweep->window.width)
            for (size_t i = 0; i < s.pixels; i++)
                kernels->fill(values + i * block.stride, 0, block.taps.end - block.taps.begin);
        for (size_t row = 0; row < s.stop.patch.rows; row++) {
            run shared = run_of(sweep, &s.stop, row, block.taps);
            if (shared.count)
                kernels->copy_runs(values + shared.in_block, block.stride, images + shared.in_image, step,
                                   s.pixels, shared.count);
        }
        pixel += s.pixels;
    }
}

void ls_fold(const ls_kernels *kernels, const ls_sweep *sweep, ls_unfolded block, float *images) {
    size_t step = sweep->window.stride * sweep->channels;
    for (size_t pixel = block.pixels.begin; pixel < block.pixels.end;) {
        span s = span_at(sweep, pixel, block.pixels.end);
        const float *values = block.values + (pixel - block.pixels.begin) * block.stride;
        for (size_t row = 0; row < s.stop.patch.rows; row++) {
            run shared = run_of(sweep, &s.stop, row, block.taps);
            if (shared.count)
                kernels->add_runs(images + shared.in_image, step, values + shared.in_block, block.stride,
                                  s.pixels, shared.count);
        }
        pixel += s.pixels;
    }
}
