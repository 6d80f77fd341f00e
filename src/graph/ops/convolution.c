/* Convolution is the product of the unfolded images, [pixels, taps], with the filters. Only a block of the
 * unfolded matrix ever exists, in a thread's scratch. */
#include "graph/ops/convolution.h"

#include "graph/ops/batch_norm.h"
#include "graph/ops/filters.h"
#include "graph/ops/sweep.h"
#include "kernels/product.h"

enum {
    BLOCK_PIXELS = 96,
    BLOCK_FILTERS = 768,
    BLOCK_TAPS = 384,                    /* of the backward pass */
    SCRATCH_ROW = BLOCK_TAPS + LS_LANES, /* the padding spreads rows over cache sets */
    SCRATCH_BYTES = BLOCK_PIXELS * SCRATCH_ROW * sizeof(float)
};

static bool convolution_infer(ls_node *node) {
    size_t filters = node->in_type[1].height;
    node->type.width = ls_sweep_pixels(&node->attr.sweep) * filters;
    return ls_sweep_fits(node) && node->in_type[1].width == ls_sweep_taps(&node->attr.sweep) &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == filters);
}

typedef struct forward_job {
    const ls_call *call;
    size_t pixels, down, across; /* the result's rows, and its blocks */
} forward_job;

/* The shared workspace holds the norm's inverse deviations. */
static void finish_block(const ls_call *call, ls_range pixels, ls_range columns) {
    size_t filters = call->node->in_type[1].height, first = columns.begin,
           at = pixels.begin * filters + first;
    const float *mean = call->in[LS_CONVOLUTION_MEAN], *gamma = call->in[LS_CONVOLUTION_GAMMA];
    const float *beta = call->in[LS_CONVOLUTION_BETA], *residual = call->in[LS_CONVOLUTION_RESIDUAL];
    ls_epilogue epilogue = {
        .pixels = pixels.end - pixels.begin,
        .stride = filters,
        .norm = {columns.end - first, mean + first, (const float *)call->host->workspace + first,
                 gamma + first},
        .beta = beta + first,
        .residual = residual ? residual + at : NULL,
        .rectify = call->node->attr.activation == LS_RELU,
    };
    call->host->kernels->finish_convolution((float *)call->out + at, &epilogue);
}

static void forward_task(void *argument, size_t task, size_t thread) {
    const forward_job *job = argument;
    const ls_call *call = job->call;
    const ls_sweep *sweep = &call->node->attr.sweep;
    const float *x = call->in[0], *bias = call->in[2];
    size_t filters = call->node->in_type[1].height, taps = ls_sweep_taps(sweep);
    ls_range pixels = ls_piece(job->pixels, LS_TILE_ROWS, job->down, task / job->across);
    ls_range columns = ls_piece(filters, LS_LANES, job->across, task % job->across);
    float *scratch = ls_host_scratch(call->host, thread);
    bool in_place = ls_sweep_is_pointwise(sweep);
    ls_product_block block = {
        .m = pixels.end - pixels.begin,
        .n = columns.end - columns.begin,
        .a = in_place ? x + pixels.begin * taps : scratch,
        .a_row = in_place ? taps : SCRATCH_ROW,
        .a_step = 1,
        .c = (float *)call->out + pixels.begin * filters + columns.begin,
        .c_row = filters,
    };
    for (ls_range depth = {0}; depth.end < taps; block.accumulate = true) {
        depth = (ls_range){depth.end, in_place ? taps : LS_MIN(depth.end + LS_BLOCK, taps)};
        if (!in_place)
            ls_unfold(call->host->kernels, sweep, (ls_unfolded){scratch, SCRATCH_ROW, pixels, depth}, x);
        block.bias = bias && depth.end == taps ? bias + columns.begin : NULL;
        float *panels = (float *)call->in[1] + ls_packed_size(depth.begin, filters);
        ls_multiply(call->host->kernels, block, (ls_packed){panels, depth.end - depth.begin, filters, {0}},
                    columns.begin);
    }
    if (call->in[LS_CONVOLUTION_GAMMA])
        finish_block(call, pixels, columns);
}

static ls_status convolution_run(const ls_call *call) {
    ls_host *host = call->host;
    size_t filters = call->node->in_type[1].height, threads = ls_pool_threads(host->pool);
    size_t pixels = host->pass->samples * ls_sweep_pixels(&call->node->attr.sweep);
    forward_job job = {call, pixels, ls_ceil_div(pixels, BLOCK_PIXELS), ls_ceil_div(filters, BLOCK_FILTERS)};
    if (job.down < 2 * threads && threads > 1) /* too few pixels to share out: cut across as well */
        job.across = LS_MIN(ls_round_up(job.across, threads), ls_ceil_div(filters, LS_LANES));
    LS_TRY(ls_host_reserve(host, filters * sizeof(float), SCRATCH_BYTES));
    const float *variance = call->in[LS_CONVOLUTION_VARIANCE];
    for (size_t c = 0; variance && c < filters; c++)
        ((float *)host->workspace)[c] = ls_inverse_deviation(variance[c], call->node->attr.epsilon);
    ls_pool_run(host->pool, job.down * job.across, forward_task, &job);
    return LS_OK;
}

/* The images' gradient is dy times the filters, folded back. Later pixels reach an element through earlier
 * taps, so going down the taps gives each element its terms in the pixels' order, wherever the blocks are
 * cut. */
static void backward_block(const ls_call *call, ls_range pixels, float *scratch) {
    const ls_sweep *sweep = &call->node->attr.sweep;
    size_t filters = call->node->in_type[1].height, taps = ls_sweep_taps(sweep);
    size_t pieces = ls_ceil_div(taps, BLOCK_TAPS);
    bool in_place = ls_sweep_is_pointwise(sweep);
    for (size_t piece = pieces; piece-- > 0;) {
        ls_range columns = ls_piece(taps, LS_LANES, pieces, piece);
        ls_product_block block = {
            .m = pixels.end - pixels.begin,
            .n = columns.end - columns.begin,
            .a = (const float *)call->in[0] + pixels.begin * filters,
            .a_row = filters,
            .a_step = 1,
            .c = in_place ? (float *)call->out + pixels.begin * taps + columns.begin : scratch,
            .c_row = in_place ? taps : SCRATCH_ROW,
        };
        ls_multiply(call->host->kernels, block, (ls_packed){call->in[1], filters, taps, {0}}, columns.begin);
        if (!in_place)
            ls_fold(call->host->kernels, sweep, (ls_unfolded){scratch, SCRATCH_ROW, pixels, columns},
                    call->out);
    }
}

typedef struct backward_job {
    const ls_call *call;
    size_t tasks;
} backward_job;

static void backward_task(void *argument, size_t task, size_t thread) {
    const backward_job *job = argument;
    const ls_call *call = job->call;
    const ls_sweep *sweep = &call->node->attr.sweep;
    ls_range samples = ls_piece(call->host->pass->samples, 1, job->tasks, task);
    size_t count = samples.end - samples.begin, size = ls_sweep_image_size(sweep);
    if (!ls_sweep_is_pointwise(sweep))
        memset((float *)call->out + samples.begin * size, 0, count * size * sizeof(float));
    size_t first = samples.begin * ls_sweep_pixels(sweep), pixels = count * ls_sweep_pixels(sweep);
    size_t blocks = ls_ceil_div(pixels, BLOCK_PIXELS);
    for (size_t i = 0; i < blocks; i++) {
        ls_range block = ls_piece(pixels, LS_TILE_ROWS, blocks, i);
        backward_block(call, (ls_range){first + block.begin, first + block.end},
                       ls_host_scratch(call->host, thread));
    }
}

static ls_status backward_run(const ls_call *call) {
    ls_host *host = call->host;
    LS_TRY(ls_host_reserve(host, 0, SCRATCH_BYTES));
    /* A task has whole images, and enough of them to fill its blocks unless that would leave threads idle. */
    size_t samples = host->pass->samples, threads = ls_pool_threads(host->pool);
    size_t filled = samples * ls_sweep_pixels(&call->node->attr.sweep) / (2 * BLOCK_PIXELS);
    backward_job job = {call, LS_MIN(samples, ls_round_up(LS_MAX(filled, 1), threads))};
    ls_pool_run(host->pool, job.tasks, backward_task, &job);
    return LS_OK;
}

/* in: dy, filters */
static const ls_op backward = {.name = "convolution_grad",
                               .kind = LS_OP_SAMPLEWISE,
                               .views = {[1] = LS_VIEW_FILTERS},
                               .infer = ls_infer_swept_images,
                               .run = backward_run};

static void convolution_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                             ls_value *din) {
    (void)result;
    if (node->in[2])
        ls_sum_columns(graph, dy, 0, node->in[2]);
    ls_sum_filters(graph, node, dy);
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, node->in[1]}, .attr = node->attr});
}

const ls_op ls_op_convolution = {.name = "convolution",
                                 .kind = LS_OP_SAMPLEWISE,
                                 .views = {[1] = LS_VIEW_FILTERS_TRANSPOSED},
                                 .infer = convolution_infer,
                                 .grad = convolution_grad,
                                 .run = convolution_run};

ls_image ls_convolve(ls_graph *graph, ls_image x, ls_value filters, ls_value bias, size_t stride,
                     size_t padding) {
    if (graph->status != LS_OK)
        return (ls_image){0};
    const ls_parameter *parameter = &graph->parameters[graph->nodes[filters].attr.parameter];
    ls_window window = {parameter->filter_height, parameter->filter_width, stride, padding};
    return ls_add_sweep(graph, (ls_node){.op = &ls_op_convolution, .in = {x.value, filters, bias}}, x,
                        window);
}
