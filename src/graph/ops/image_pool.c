/* Max and average pooling. An image is one row, so they fuse with the norm and the activation before them. */
#include "graph/ops/sweep.h"

static bool pool_infer(ls_node *node) {
    const ls_sweep *sweep = &node->attr.sweep;
    node->type.width = ls_sweep_pixels(sweep) * sweep->channels;
    return ls_sweep_fits(node) &&
           2 * sweep->window.padding <= LS_MIN(sweep->window.height, sweep->window.width);
}

/* Visits the window's stops in reading order. `pixel` is the offset of each one's channels in the result. */
static inline void visit_stops(const ls_row *row,
                               void (*visit)(const ls_row *, const ls_stop *, size_t pixel)) {
    const ls_sweep *sweep = &row->node->attr.sweep;
    for (size_t y = 0, pixel = 0; y < sweep->result_height; y++) {
        for (size_t x = 0; x < sweep->result_width; x++, pixel += sweep->channels) {
            ls_stop stop = ls_sweep_stop(sweep, y, x);
            visit(row, &stop, pixel);
        }
    }
}

static void maximum_at(const ls_row *row, const ls_stop *stop, size_t pixel) {
    row->host->kernels->patch_maximum(row->out + pixel, (const float *)row->in[0] + stop->offset,
                                      &stop->patch);
}

static void maximum_row(const ls_row *row) {
    visit_stops(row, maximum_at);
}

static void maximum_backward_at(const ls_row *row, const ls_stop *stop, size_t pixel) {
    const float *dy = row->in[0], *x = row->in[1];
    row->host->kernels->patch_maximum_grad(row->out + stop->offset, dy + pixel, x + stop->offset,
                                           &stop->patch);
}

static void maximum_backward_row(const ls_row *row) {
    memset(row->out, 0, row->width * sizeof *row->out);
    visit_stops(row, maximum_backward_at);
}

/* in: dy, x */
static const ls_op maximum_backward = {.name = "max_pool_grad",
                                       .kind = LS_OP_ROWWISE,
                                       .infer = ls_infer_swept_images,
                                       .row = maximum_backward_row};

static void maximum_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] =
        ls_graph_add(graph, (ls_node){.op = &maximum_backward, .in = {dy, node->in[0]}, .attr = node->attr});
}

const ls_op ls_op_max_pool = {
    .name = "max_pool", .kind = LS_OP_ROWWISE, .infer = pool_infer, .grad = maximum_grad, .row = maximum_row};

ls_image ls_max_pool(ls_graph *graph, ls_image x, ls_window window) {
    return ls_add_sweep(graph, (ls_node){.op = &ls_op_max_pool, .in = {x.value}}, x, window);
}

static float area_of(const ls_row *row) {
    const ls_window *window = &row->node->attr.sweep.window;
    return (float)(window->height * window->width);
}

static void average_at(const ls_row *row, const ls_stop *stop, size_t pixel) {
    row->host->kernels->patch_average(row->out + pixel, (const float *)row->in[0] + stop->offset,
                                      &stop->patch, area_of(row));
}

static void average_row(const ls_row *row) {
    visit_stops(row, average_at);
}

static void average_backward_at(const ls_row *row, const ls_stop *stop, size_t pixel) {
    row->host->kernels->patch_average_grad(row->out + stop->offset, (const float *)row->in[0] + pixel,
                                           &stop->patch, area_of(row));
}

static void average_backward_row(const ls_row *row) {
    memset(row->out, 0, row->width * sizeof *row->out);
    visit_stops(row, average_backward_at);
}

/* in: dy */
static const ls_op average_backward = {.name = "average_pool_grad",
                                       .kind = LS_OP_ROWWISE,
                                       .infer = ls_infer_swept_images,
                                       .row = average_backward_row};

static void average_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_add(graph, (ls_node){.op = &average_backward, .in = {dy}, .attr = node->attr});
}

const ls_op ls_op_average_pool = {.name = "average_pool",
                                  .kind = LS_OP_ROWWISE,
                                  .infer = pool_infer,
                                  .grad = average_grad,
                                  .row = average_row};

ls_image ls_average_pool(ls_graph *graph, ls_image x, ls_window window) {
    return ls_add_sweep(graph, (ls_node){.op = &ls_op_average_pool, .in = {x.value}}, x, window);
}
