/* A convolution is the product of the unfolded images with the filters. They are unfolded some at a time. */
#include "device/cuda/ops/images.h"

#include "device/cuda/ops/launchers.h"
#include "device/cuda/product.h"
#include "graph/ops/convolution.h"
#include "graph/ops/sweep.h"

static ls_status sweep_with(const ls_cuda_call *call, const char *kernel, ls_cuda_sweep arguments) {
    arguments.sweep = call->node->attr.sweep;
    return LS_CUDA_RUN(call, kernel, ls_cuda_thread_each(arguments.count), arguments);
}

static size_t unfolded_size(const ls_sweep *sweep) {
    return ls_sweep_pixels(sweep) * ls_sweep_taps(sweep);
}

/* Room for *images unfolded ones, which is a multiple of `unit` or all. A pointwise sweep needs none. */
static ls_status room_to_unfold(const ls_cuda_call *call, size_t unit, size_t *images, float **room) {
    const ls_sweep *sweep = &call->node->attr.sweep;
    *images = call->pass->samples;
    *room = NULL;
    if (ls_sweep_is_pointwise(sweep))
        return LS_OK;
    *images = ls_cuda_span(call, *images, unfolded_size(sweep), unit);
    return ls_cuda_scratch(call->device, room, *images * unfolded_size(sweep) * sizeof(float));
}

/* *images starts as the images, and ends as their unfolded form. */
static ls_status unfold(const ls_cuda_call *call, const float **images, size_t count, float *room,
                        bool as_saved) {
    ls_cuda_sweep unfolding = {.x = *images,
                               .out = room,
                               .count = count * unfolded_size(&call->node->attr.sweep),
                               .as_saved = as_saved};
    if (!room)
        return LS_OK;
    *images = room;
    return sweep_with(call, "unfold_images", unfolding);
}

static ls_status finish_convolution(const ls_cuda_call *call) {
    ls_cuda_epilogue epilogue = {.y = call->out,
                                 .mean = call->in[LS_CONVOLUTION_MEAN],
                                 .variance = call->in[LS_CONVOLUTION_VARIANCE],
                                 .gamma = call->in[LS_CONVOLUTION_GAMMA],
                                 .beta = call->in[LS_CONVOLUTION_BETA],
                                 .residual = call->in[LS_CONVOLUTION_RESIDUAL],
                                 .count = call->pass->samples * call->node->type.width,
                                 .channels = call->node->in_type[LS_CONVOLUTION_FILTERS].height,
                                 .epsilon = call->node->attr.epsilon,
                                 .rectify = call->node->attr.activation == LS_RELU};
    return LS_CUDA_RUN(call, "finish_convolution", ls_cuda_thread_each(epilogue.count), epilogue);
}

ls_status ls_cuda_convolution(ls_cuda_call *call) {
    const ls_sweep *sweep = &call->node->attr.sweep;
    size_t filters = call->node->in_type[LS_CONVOLUTION_FILTERS].height, taps = ls_sweep_taps(sweep), span;
    float *room;
    LS_TRY(room_to_unfold(call, 1, &span, &room));
    for (size_t first = 0; first < call->pass->samples; first += span) {
        size_t count = LS_MIN(call->pass->samples - first, span);
        ls_cuda_product product = {.m = count * ls_sweep_pixels(sweep),
                                   .n = filters,
                                   .k = taps,
                                   .a = (const float *)call->in[LS_CONVOLUTION_X] +
                                        first * ls_sweep_image_size(sweep),
                                   .a_row = taps,
                                   .b = call->in[LS_CONVOLUTION_FILTERS],
                                   .bias = call->in[LS_CONVOLUTION_BIAS],
                                   .c = (float *)call->out + first * call->node->type.width,
                                   .c_row = filters};
        LS_TRY(unfold(call, &product.a, count, room, false));
        LS_TRY(ls_cuda_multiply(call->device, &product));
    }
    return call->in[LS_CONVOLUTION_GAMMA] ? finish_convolution(call) : LS_OK;
}

/* in: dy, filters */
ls_status ls_cuda_convolution_grad(ls_cuda_call *call) {
    const ls_sweep *sweep = &call->node->attr.sweep;
    size_t filters = call->node->in_type[1].height, size = ls_sweep_image_size(sweep), span;
    float *room;
    LS_TRY(room_to_unfold(call, 1, &span, &room));
    for (size_t first = 0; first < call->pass->samples; first += span) {
        size_t count = LS_MIN(call->pass->samples - first, span);
        float *dx = (float *)call->out + first * size;
        ls_cuda_product product = {.m = count * ls_sweep_pixels(sweep),
                                   .n = ls_sweep_taps(sweep),
                                   .k = filters,
                                   .a = (const float *)call->in[0] + first * call->node->in_type[0].width,
                                   .a_row = filters,
                                   .b = call->in[1],
                                   .c = room ? room : dx,
                                   .c_row = ls_sweep_taps(sweep)};
        LS_TRY(ls_cuda_multiply(call->device, &product));
        if (room)
            LS_TRY(sweep_with(call, "fold_images",
                              (ls_cuda_sweep){.dy = room, .out = dx, .count = count * size}));
    }
    return LS_OK;
}

/* in: dy, x, sums, largest */
ls_status ls_cuda_filter_sum(ls_cuda_call *call) {
    const ls_sweep *sweep = &call->node->attr.sweep;
    ls_type filters = call->node->in_type[2];
    size_t group_size = call->pass->group_size, span;
    float *room;
    LS_TRY(room_to_unfold(call, group_size, &span, &room));
    for (size_t first = 0; first < call->pass->samples; first += span) {
        size_t count = LS_MIN(call->pass->samples - first, span);
        ls_cuda_weight_sum sum = {.first_group = first / group_size,
                                  .end_group = ls_ceil_div(first + count, group_size),
                                  .rows = LS_ROWS_SAMPLE,
                                  .pixels = ls_sweep_pixels(sweep),
                                  .m = filters.height,
                                  .n = filters.width,
                                  .dy = (const float *)call->in[0] + first * call->node->in_type[0].width,
                                  .x = (const float *)call->in[1] + first * ls_sweep_image_size(sweep),
                                  .dy_row = filters.height,
                                  .x_row = filters.width,
                                  .sums = call->in[2],
                                  .largest = call->in[3]};
        LS_TRY(unfold(call, &sum.x, count, room, true));
        LS_TRY(ls_cuda_sum_products(call, &sum));
    }
    return LS_OK;
}

/* out: the values, which are only read.  in: the two views of filters; either may be absent */
ls_status ls_cuda_pack_filters(ls_cuda_call *call) {
    size_t filters = call->node->type.height, taps = call->node->type.width;
    ls_window window = call->node->attr.sweep.window;
    ls_float_type precision = call->node->attr.precision;
    ls_cuda_sweep turn = {.sweep = {.window = window, .channels = taps / (window.height * window.width)},
                          .x = call->out,
                          .count = filters * taps};
    LS_TRY(ls_cuda_scratch(call->device, &turn.out, turn.count * sizeof(float)));
    LS_TRY(LS_CUDA_RUN(call, "turn_filters", ls_cuda_thread_each(turn.count), turn));
    if (call->in[0])
        LS_TRY(ls_cuda_pack(call->device, call->in[0], turn.out, taps, filters, taps, false, precision));
    return call->in[1]
               ? ls_cuda_pack(call->device, call->in[1], turn.out, taps, taps, filters, true, precision)
               : LS_OK;
}

static ls_status pool_with(const ls_cuda_call *call, const char *kernel, const float *x, const float *dy) {
    size_t count = call->pass->samples * call->node->type.width;
    return sweep_with(call, kernel, (ls_cuda_sweep){.x = x, .dy = dy, .out = call->out, .count = count});
}

ls_status ls_cuda_max_pool(ls_cuda_call *call) {
    return pool_with(call, "pool_maxima", call->in[0], NULL);
}

ls_status ls_cuda_max_pool_grad(ls_cuda_call *call) {
    return pool_with(call, "unpool_maxima", call->in[1], call->in[0]);
}

ls_status ls_cuda_average_pool(ls_cuda_call *call) {
    return pool_with(call, "pool_averages", call->in[0], NULL);
}

ls_status ls_cuda_average_pool_grad(ls_cuda_call *call) {
    return pool_with(call, "unpool_averages", NULL, call->in[0]);
}
