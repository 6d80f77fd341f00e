#include "graph/ops/filters.h"

#include "graph/ops/sweep.h"
#include "kernels/product.h"

/* One panel's worth of filters. */
static void pack_task(void *argument, size_t task, size_t thread) {
    const ls_call *call = argument;
    const ls_kernels *kernels = call->host->kernels;
    ls_window window = call->node->attr.sweep.window;
    size_t filters = call->node->type.height, taps = call->node->type.width,
           area = window.height * window.width;
    size_t first = task * LS_LANES, count = LS_MIN(filters - first, (size_t)LS_LANES);
    const float *values = (const float *)call->out + first * taps;
    if (area > 1) {
        float *scratch = ls_host_scratch(call->host, thread);
        for (size_t i = 0; i < count; i++)
            kernels->transpose(scratch + i * taps, taps / area, values + i * taps, area, taps / area, area);
        values = scratch;
    }
    ls_packing how = {.cold = true, .precision = call->node->attr.precision};
    if (call->in[0]) {
        size_t start = first - first % LS_BLOCK, depth = LS_MIN(filters - start, (size_t)LS_BLOCK);
        kernels->pack((float *)call->in[0] + ls_packed_size(start, taps) + (first - start) * LS_LANES,
                      depth * LS_LANES, values, taps, count, taps, how);
    }
    for (size_t start = 0; call->in[1] && start < taps; start += LS_BLOCK) {
        size_t depth = LS_MIN(taps - start, (size_t)LS_BLOCK);
        kernels->pack_transposed((float *)call->in[1] + ls_packed_size(start, filters) + first * depth,
                                 depth * LS_LANES, values + start, taps, depth, count, how);
    }
}

static ls_status pack_run(const ls_call *call) {
    ls_type type = call->node->type;
    LS_TRY(ls_host_reserve(call->host, 0, LS_LANES * type.width * sizeof(float)));
    ls_pool_run(call->host->pool, ls_ceil_div(type.height, LS_LANES), pack_task, (void *)call);
    return LS_OK;
}

/* out: the values, which are only read.  in: the two views of filters; either may be absent */
const ls_op ls_op_pack_filters = {.name = "pack_filters", .kind = LS_OP_STATE, .run = pack_run};

/* The gradient: for each group, dy^T times the unfolded images, whose depth is all the group's pixels. That
 * is too much to unfold at once, so a round of groups builds its products up block by block, and then sums
 * them. */

enum {
    DY,
    X,
    SUMS,
    LARGEST
};

enum {
    /* Each task packs both its operands, 256 pixels at a time, so the larger its block the less is repeated.
     */
    BLOCK_FILTERS = 512,
    BLOCK_TAPS = 768,
    BAND_FILTERS = 96, /* of dy, turned at a time, which stay in L2 while the panels stream past */
    BAND_UNIT = 48,    /* whole tiles and whole vectors */
    UNFOLD_PIXELS = 8, /* that wait in L1 to be packed */
    DY_ROW = LS_BLOCK + LS_LANES,
    TASKS_PER_THREAD = 4
};

typedef struct sum_job {
    const ls_call *call;
    const ls_sweep *sweep;
    size_t filters, taps;
    size_t down, across; /* the blocks of a product */
    ls_range round;      /* of groups */
    float *products;     /* [round, filters, taps] */
    size_t sum_tasks;
} sum_job;

static void pack_pixels(const sum_job *job, float *panels, float *scratch, ls_range pixels, ls_range taps) {
    const ls_kernels *kernels = job->call->host->kernels;
    const float *x = job->call->in[X];
    size_t n = taps.end - taps.begin, panel_size = (pixels.end - pixels.begin) * LS_LANES;
    for (size_t first = pixels.begin; first < pixels.end; first += UNFOLD_PIXELS) {
        ls_unfolded block = {scratch, n, {first, LS_MIN(first + UNFOLD_PIXELS, pixels.end)}, taps};
        bool in_place = ls_sweep_is_pointwise(job->sweep);
        if (!in_place)
            ls_unfold(kernels, job->sweep, block, x);
        kernels->pack(panels + (first - pixels.begin) * LS_LANES, panel_size,
                      in_place ? x + first * job->taps + taps.begin : scratch, in_place ? job->taps : n,
                      block.pixels.end - first, n, (ls_packing){0});
    }
}

/* Adds the terms of up to 256 pixels to a block of a group's product. */
static void multiply_pixels(const sum_job *job, float *product, float *scratch, ls_range pixels, bool first,
                            ls_range filters, ls_range taps) {
    const ls_kernels *kernels = job->call->host->kernels;
    const float *dy = (const float *)job->call->in[DY] + pixels.begin * job->filters;
    float *panels = scratch, *turned = scratch + LS_BLOCK * BLOCK_TAPS;
    pack_pixels(job, panels, turned, pixels, taps);
    size_t count = filters.end - filters.begin, bands = ls_ceil_div(count, BAND_FILTERS);
    for (size_t i = 0; i < bands; i++) {
        ls_range band = ls_piece(count, BAND_UNIT, bands, i);
        size_t filter = filters.begin + band.begin;
        ls_product_block block = {
            .m = band.end - band.begin,
            .n = taps.end - taps.begin,
            .k = pixels.end - pixels.begin,
            .a = turned,
            .a_row = DY_ROW,
            .a_step = 1,
            .b = panels,
            .b_next = panels,
            .c = product + filter * job->taps + taps.begin,
            .c_row = job->taps,
            .accumulate = !first,
        };
        kernels->transpose(turned, DY_ROW, dy + filter, job->filters, block.k, block.m);
        kernels->product_block(&block);
    }
}

static void product_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_host *host = job->call->host;
    size_t place = task / job->across / job->down, group = job->round.begin + place;
    size_t begin = ls_host_group_start(host, LS_ROWS_SAMPLE, group) * ls_sweep_pixels(job->sweep);
    size_t end = ls_host_group_start(host, LS_ROWS_SAMPLE, group + 1) * ls_sweep_pixels(job->sweep);
    ls_range filters = ls_piece(job->filters, LS_LANES, job->down, task / job->across % job->down);
    ls_range taps = ls_piece(job->taps, LS_LANES, job->across, task % job->across);
    for (size_t first = begin; first < end; first += LS_BLOCK)
        multiply_pixels(job, job->products + place * job->filters * job->taps, ls_host_scratch(host, thread),
                        (ls_range){first, LS_MIN(first + LS_BLOCK, end)}, first == begin, filters, taps);
}

/* Cuts the blocks' longer side further, until the tasks can be dealt evenly. */
static void choose_blocks(sum_job *job, size_t groups, size_t threads) {
    job->down = ls_ceil_div(job->filters, BLOCK_FILTERS);
    job->across = ls_ceil_div(job->taps, BLOCK_TAPS);
    for (;;) {
        size_t tasks = groups * job->down * job->across;
        size_t filters = job->filters / job->down, taps = job->taps / job->across;
        if (tasks % threads == 0 || tasks >= TASKS_PER_THREAD * threads ||
            LS_MAX(filters, taps) < 2 * LS_LANES)
            return;
        ++*(filters > taps ? &job->down : &job->across);
    }
}

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_host *host = job->call->host;
    ls_range filters = ls_piece(job->filters, 1, job->sum_tasks, task);
    size_t channels = job->sweep->channels, area = job->taps / channels;
    float *as_saved = ls_host_scratch(host, thread);
    uint32_t largest = 0;
    for (size_t filter = filters.begin; filter < filters.end; filter++) {
        int64_t *sums = (int64_t *)job->call->in[SUMS] + filter * job->taps;
        for (size_t place = 0; place < job->round.end - job->round.begin; place++) {
            const float *gradient = job->products + (place * job->filters + filter) * job->taps;
            if (area > 1)
                host->kernels->transpose(as_saved, area, gradient, channels, area, channels);
            uint32_t bits =
                host->kernels->exact_add(sums, area > 1 ? as_saved : gradient, job->taps, host->pass->grid);
            largest = LS_MAX(largest, bits);
        }
    }
    ls_host_note_largest(job->call->in[LARGEST], largest);
}

static ls_status sum_run(const ls_call *call) {
    ls_host *host = call->host;
    ls_type weight = call->node->in_type[SUMS];
    sum_job job = {
        .call = call, .sweep = &call->node->attr.sweep, .filters = weight.height, .taps = weight.width};
    size_t groups = ls_host_groups(host), threads = ls_pool_threads(host->pool);
    choose_blocks(&job, groups, threads);
    size_t blocks = job.down * job.across;
    size_t round = LS_MIN(groups, ls_ceil_div(TASKS_PER_THREAD * threads, blocks));
    size_t scratch = LS_BLOCK * BLOCK_TAPS + LS_MAX(UNFOLD_PIXELS * BLOCK_TAPS, BAND_FILTERS * DY_ROW);
    LS_TRY(ls_host_reserve(host, round * ls_type_size(weight) * sizeof(float),
                           LS_MAX(scratch, job.taps) * sizeof(float)));
    job.products = (void *)host->workspace;
    job.sum_tasks = ls_task_count(job.filters, round * ls_type_size(weight), threads);
    for (size_t group = 0; group < groups; group += round) {
        job.round = (ls_range){group, LS_MIN(group + round, groups)};
        ls_pool_run(host->pool, (job.round.end - group) * blocks, product_task, &job);
        ls_pool_run(host->pool, job.sum_tasks, sum_task, &job);
    }
    return LS_OK;
}

static const ls_op filter_sum = {.name = "filter_sum",
                                 .kind = LS_OP_EXACT_SUM,
                                 .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST},
                                 .infer = ls_infer_no_result,
                                 .run = sum_run};

void ls_sum_filters(ls_graph *graph, const ls_node *convolution, ls_value dy) {
    ls_value x = convolution->in[0], filters = convolution->in[1];
    ls_graph_append(graph,
                    (ls_node){.op = &filter_sum, .in = {dy, x, filters, filters}, .attr = convolution->attr});
}
