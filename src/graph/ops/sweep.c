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
    return (ls_image){ls_graph_add(graph, node), node.attr.sweep.result_height, node.attr.sweep.result_width};
}

bool ls_sweep_fits(const ls_node *node) {
    const ls_sweep *sweep = &node->attr.sweep;
    return node->in_type[0].rows == LS_ROWS_SAMPLE && node->in_type[0].width == ls_sweep_image_size(sweep) &&
           ls_sweep_pixels(sweep) > 0;
}

typedef struct cursor {
    size_t image; /* the offset of its first element */
    size_t y, x;
} cursor;

static cursor cursor_at(const ls_sweep *sweep, size_t pixel) {
    size_t within = pixel % ls_sweep_pixels(sweep);
    return (cursor){pixel / ls_sweep_pixels(sweep) * ls_sweep_image_size(sweep), within / sweep->result_width,
                    within % sweep->result_width};
}

static inline void advance(const ls_sweep *sweep, cursor *at) {
    if (++at->x < sweep->result_width)
        return;
    at->x = 0;
    if (++at->y == sweep->result_height)
        *at = (cursor){.image = at->image + ls_sweep_image_size(sweep)};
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

void ls_unfold(const ls_sweep *sweep, ls_unfolded block, const float *images) {
    cursor at = cursor_at(sweep, block.pixels.begin);
    for (size_t i = 0; i < block.pixels.end - block.pixels.begin; i++, advance(sweep, &at)) {
        float *values = block.values + i * block.stride;
        ls_stop stop = ls_sweep_stop(sweep, at.y, at.x);
        if (stop.patch.rows < sweep->window.height || stop.patch.columns < sweep->window.width)
            memset(values, 0, (block.taps.end - block.taps.begin) * sizeof *values);
        for (size_t row = 0; row < stop.patch.rows; row++) {
            run shared = run_of(sweep, &stop, row, block.taps);
            if (shared.count)
                memcpy(values + shared.in_block, images + at.image + shared.in_image,
                       shared.count * sizeof *values);
        }
    }
}

void ls_fold(const ls_kernels *kernels, const ls_sweep *sweep, ls_unfolded block, float *images) {
    cursor at = cursor_at(sweep, block.pixels.begin);
    for (size_t i = 0; i < block.pixels.end - block.pixels.begin; i++, advance(sweep, &at)) {
        ls_stop stop = ls_sweep_stop(sweep, at.y, at.x);
        for (size_t row = 0; row < stop.patch.rows; row++) {
            run shared = run_of(sweep, &stop, row, block.taps);
            if (!shared.count)
                continue;
            float *sums = images + at.image + shared.in_image;
            kernels->add(sums, sums, block.values + i * block.stride + shared.in_block, shared.count);
        }
    }
}
