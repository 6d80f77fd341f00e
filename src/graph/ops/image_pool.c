/* Max and average pooling. The average works by row, and fuses with the norm and the activation before it. */
#include "graph/ops/sweep.h"

static bool pool_infer(ls_node *node) {
    const ls_sweep *sweep = &node->attr.sweep;
    node->type.width = ls_sweep_pixels(sweep) * sweep->channels;
    return ls_sweep_fits(node) &&
           2 * sweep->window.padding <= LS_MIN(sweep->window.height, sweep->window.width);
}

/* Lines of the results, counted through the chunk, are shared out, so that one image keeps all threads busy.
 */
static void maximum_task(void *argument, size_t line, size_t thread) {
    (void)thread;
    const ls_call *call = argument;
    const ls_sweep *sweep = &call->node->attr.sweep;
    const float *image =
        (const float *)call->in[0] + line / sweep->result_height * ls_sweep_image_size(sweep);
    float *out = (float *)call->out + line * sweep->result_width * sweep->channels;
    for (size_t x = 0; x < sweep->result_width; x++, out += sweep->channels) {
        ls_stop stop = ls_sweep_stop(sweep, line % sweep->result_height, x);
        call->host->kernels->patch_maximum(out, image + stop.offset, &stop.patch);
    }
}

static ls_status maximum_run(const ls_call *call) {
    size_t lines = call->host->pass->samples * call->node->attr.sweep.result_height;
    ls_pool_run(call->host->pool, lines, maximum_task, (void *)call);
    return LS_OK;
}

static void maximum_backward_task(void *argument, size_t sample, size_t thread) {
    (void)thread;
    const ls_call *call = argument;
    const ls_sweep *sweep = &call->node->attr.sweep;
    size_t size = ls_sweep_image_size(sweep);
    const float *dy = (const float *)call->in[0] + sample * call->node->in_type[0].width;
    const float *image = (const float *)call->in[1] + sample * size;
    float *dx = (float *)call->out + sample * size;
    memset(dx, 0, size * sizeof *dx);
    for (size_t y = 0; y < sweep->result_height; y++) {
        for (size_t x = 0; x < sweep->result_width; x++, dy += sweep->channels) {
            ls_stop stop = ls_sweep_stop(sweep, y, x);
            call->host->kernels->patch_maximum_grad(dx + stop.offset, dy, image + stop.offset, &stop.patch);
        }
    }
}

static ls_status maximum_backward_run(const ls_call *call) {
    ls_pool_run(call->host->pool, call->host->pass->samples, maximum_backward_task, (void *)call);
    return LS_OK;
}

/* in: dy, x */
static const ls_op maximum_backward = {.name = "max_pool_grad",
                                       .kind = LS_OP_SAMPLEWISE,
                                       .infer = ls_infer_swept_images,
                                       .run = maximum_backward_run};

static void maximum_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph,
                             (ls_node){.op = &maximum_backward, .in = {dy, node->in[0]}, .attr = node->attr});
}

const ls_op ls_op_max_pool = {.name = "max_pool",
                              .kind = LS_OP_SAMPLEWISE,
                              .infer = pool_infer,
                              .grad = maximum_grad,
                              .run = maximum_run};

ls_image ls_max_pool(ls_graph *graph, ls_image x, ls_window window) {
    return ls_add_sweep(graph, (ls_node){.op = &ls_op_max_pool, .in = {x.value}}, x, window);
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
    din[0] = ls_graph_append(graph, (ls_node){.op = &average_backward, .in = {dy}, .attr = node->attr});
}

const ls_op ls_op_average_pool = {.name = "average_pool",
                                  .kind = LS_OP_ROWWISE,
                                  .infer = pool_infer,
                                  .grad = average_grad,
                                  .row = average_row};

ls_image ls_average_pool(ls_graph *graph, ls_image x, ls_window window) {
    return ls_add_sweep(graph, (ls_node){.op = &ls_op_average_pool, .in = {x.value}}, x, window);
}
