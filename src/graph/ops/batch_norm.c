/* BatchNorm. One op finds each group's moments and hands them to all its samples, so that the norm itself
 * is elementwise and fuses with what follows. The backward pass is split in the same way. */
#include "graph/ops/batch_norm.h"

#include "core/split.h"

static size_t group_count(const ls_pass *pass) {
    return ls_norm_groups(pass->samples, pass->group_size);
}

static ls_range group_at(const ls_pass *pass, size_t group) {
    return ls_norm_group(pass->samples, pass->group_size, group);
}

/* A group's sums are made in one trip through memory: first each block of pixels has its own, on any thread,
 * and then the blocks' are combined in order. A block has up to three vectors of results. */
enum {
    STRIP = 256, /* channels; a block of them stays in the L2 cache */
    BLOCK_VECTORS = 3
};

typedef struct reduction reduction;
struct reduction {
    const ls_call *call;
    size_t channels;
    /* `pixels` counts through the chunk. `out` is the block's first vector, at the strip. */
    void (*sum_block)(const reduction *r, size_t sample, ls_range pixels, ls_range strip, float *out);
    /* Writes the row of the group's first sample. */
    void (*combine)(const reduction *r, size_t sample, size_t terms, const float *blocks, float *out);
    size_t pixels, groups, blocks, strips, tasks; /* pixels of an image; blocks of the largest group */
};

static float *block_results(const reduction *r, size_t group, size_t block) {
    return (float *)r->call->host->workspace + (group * r->blocks + block) * BLOCK_VECTORS * r->channels;
}

static void blocks_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const reduction *r = argument;
    ls_range items = ls_piece(r->groups * r->blocks * r->strips, 1, r->tasks, task);
    for (size_t item = items.begin; item < items.end; item++) {
        size_t group = item / r->strips / r->blocks, block = item / r->strips % r->blocks;
        ls_range samples = group_at(r->call->host->pass, group);
        ls_range strip = ls_piece(r->channels, LS_LANES, r->strips, item % r->strips);
        size_t first = samples.begin * r->pixels + block * LS_BLOCK, end = samples.end * r->pixels;
        if (first < end)
            r->sum_block(r, samples.begin, (ls_range){first, LS_MIN(first + LS_BLOCK, end)}, strip,
                         block_results(r, group, block) + strip.begin);
    }
}

static void combine_task(void *argument, size_t group, size_t thread) {
    (void)thread;
    const reduction *r = argument;
    ls_range samples = group_at(r->call->host->pass, group);
    size_t count = samples.end - samples.begin, width = r->call->node->type.width;
    float *out = (float *)r->call->out + samples.begin * width;
    r->combine(r, samples.begin, count * r->pixels, block_results(r, group, 0), out);
    for (size_t other = 1; other < count; other++)
        memcpy(out + other * width, out, width * sizeof *out);
}

static ls_status reduce_groups(reduction r) {
    ls_host *host = r.call->host;
    const ls_pass *pass = host->pass;
    r.pixels = r.call->node->in_type[0].width / r.channels;
    r.groups = group_count(pass);
    r.blocks = ls_ceil_div(LS_MIN(pass->group_size + 1, pass->samples) * r.pixels, LS_BLOCK);
    r.strips = ls_ceil_div(r.channels, STRIP);
    r.tasks = ls_task_count(r.groups * r.blocks * r.strips, pass->samples * r.pixels * r.channels,
                            ls_pool_threads(host->pool));
    LS_TRY(ls_host_reserve(host, r.groups * r.blocks * BLOCK_VECTORS * r.channels * sizeof(float), 0));
    ls_pool_run(host->pool, r.tasks, blocks_task, &r);
    ls_pool_run(host->pool, r.groups, combine_task, &r);
    return LS_OK;
}

/* The sum of one of the blocks' vectors. */
static void add_blocks(const reduction *r, float *sums, const float *vector, size_t terms) {
    size_t stride = BLOCK_VECTORS * r->channels;
    memcpy(sums, vector, r->channels * sizeof *sums);
    if (terms > LS_BLOCK)
        r->call->host->kernels->add_runs(sums, 0, vector + stride, stride, (terms - 1) / LS_BLOCK,
                                         r->channels);
}

static void block_moments(const reduction *r, size_t sample, ls_range pixels, ls_range strip, float *out) {
    (void)sample;
    const float *x = (const float *)r->call->in[0] + pixels.begin * r->channels + strip.begin;
    r->call->host->kernels->channel_moments(out, out + r->channels, out + 2 * r->channels, x,
                                            pixels.end - pixels.begin, r->channels, strip.end - strip.begin);
}

static void combine_moments(const reduction *r, size_t sample, size_t terms, const float *blocks,
                            float *out) {
    (void)sample;
    size_t channels = r->channels;
    float *mean = out + LS_MOMENT_MEAN * channels, *squares = out + LS_MOMENT_UNBIASED_VARIANCE * channels;
    add_blocks(r, mean, blocks, terms);
    for (size_t c = 0; c < channels; c++) {
        mean[c] /= (float)terms;
        squares[c] = 0;
    }
    for (size_t first = 0; first < terms; first += LS_BLOCK, blocks += BLOCK_VECTORS * channels) {
        const float *own_squares = blocks + channels, *own_mean = blocks + 2 * channels;
        float count = (float)LS_MIN(terms - first, (size_t)LS_BLOCK);
        for (size_t c = 0; c < channels; c++)
            squares[c] += own_squares[c] + count * ((own_mean[c] - mean[c]) * (own_mean[c] - mean[c]));
    }
    for (size_t c = 0; c < channels; c++) {
        out[LS_MOMENT_INVERSE_DEVIATION * channels + c] =
            ls_inverse_deviation(squares[c] / (float)terms, r->call->node->attr.epsilon);
        squares[c] /= (float)LS_MAX(terms - 1, 1);
    }
}

static void use_running_moments(const ls_call *call, size_t channels) {
    const float *mean = call->in[1], *variance = call->in[2];
    float *out = call->out;
    memcpy(out + LS_MOMENT_MEAN * channels, mean, channels * sizeof *out);
    memcpy(out + LS_MOMENT_UNBIASED_VARIANCE * channels, variance, channels * sizeof *out);
    for (size_t c = 0; c < channels; c++)
        out[LS_MOMENT_INVERSE_DEVIATION * channels + c] =
            ls_inverse_deviation(variance[c], call->node->attr.epsilon);
    for (size_t sample = 1, width = call->node->type.width; sample < call->host->pass->samples; sample++)
        memcpy(out + sample * width, out, width * sizeof *out);
}

ls_status ls_check_norm_groups(const ls_node *moments, const ls_pass *pass) {
    if (pass->group_size == 1 && moments->in_type[0].width == ls_type_size(moments->in_type[1]))
        return ls_fail(LS_ERR_ARGUMENT, "BatchNorm over plain features, or over images that have shrunk to "
                                        "one pixel, needs a group size of 2 or more");
    if (pass->group_size != 1 && pass->samples == 1 && pass->first_sample > 0)
        return ls_fail(LS_ERR_INTERNAL,
                       "BatchNorm needs a lone last sample in the chunk of the group before it");
    return LS_OK;
}

static ls_status moments_run(const ls_call *call) {
    size_t channels = call->node->type.width / LS_MOMENT_VECTORS;
    if (!call->node->attr.training || ls_has_frozen_statistics(call->node)) {
        use_running_moments(call, channels);
        return LS_OK;
    }
    LS_TRY(ls_check_norm_groups(call->node, call->host->pass));
    return reduce_groups((reduction){call, channels, block_moments, .combine = combine_moments});
}

static bool moments_infer(ls_node *node) {
    size_t channels = ls_type_size(node->in_type[1]);
    node->type.dtype = LS_OPAQUE;
    node->type.width = LS_MOMENT_VECTORS * channels;
    return node->type.rows == LS_ROWS_SAMPLE && channels > 0 && node->in_type[0].width % channels == 0 &&
           ls_type_size(node->in_type[2]) == channels;
}

/* in: x, running mean, running variance */
static const ls_op batch_moments = {
    .name = "batch_moments", .kind = LS_OP_GROUPWISE, .infer = moments_infer, .run = moments_run};

/* The norm's inputs, of which its gradient has the first three. */
enum {
    X = LS_BATCH_NORM_X,
    MOMENTS = LS_BATCH_NORM_MOMENTS,
    GAMMA = LS_BATCH_NORM_GAMMA,
    BETA = LS_BATCH_NORM_BETA,
    DY = LS_BATCH_NORM_DY,
    SUMS = LS_BATCH_NORM_SUMS
};

/* A piece of a row may start and end inside a pixel. It is taken as runs of whole pixels, or of part of one.
 */
typedef struct pixel_run {
    size_t pixels, first_channel;
    ls_channel_norm norm;
} pixel_run;

static pixel_run run_at(const ls_row *row, size_t at) {
    size_t channels = ls_type_size(row->node->in_type[GAMMA]), left = row->width - at;
    size_t first = (row->column + at) % channels, count = LS_MIN(channels - first, left);
    const float *moments = (const float *)row->in[MOMENTS] + first;
    return (pixel_run){count == channels ? left / channels : 1,
                       first,
                       {count, moments + LS_MOMENT_MEAN * channels,
                        moments + LS_MOMENT_INVERSE_DEVIATION * channels,
                        (const float *)row->in[GAMMA] + first}};
}

static bool batch_norm_infer(ls_node *node) {
    size_t channels = node->in_type[MOMENTS].width / LS_MOMENT_VECTORS;
    return ls_type_size(node->in_type[GAMMA]) == channels && ls_type_size(node->in_type[BETA]) == channels;
}

static void batch_norm_row(const ls_row *row) {
    for (size_t at = 0; at < row->width;) {
        pixel_run run = run_at(row, at);
        row->host->kernels->batch_norm(row->out + at, (const float *)row->in[X] + at, run.pixels, &run.norm,
                                       (const float *)row->in[BETA] + run.first_channel);
        at += run.pixels * run.norm.count;
    }
}

static const float *moment_of(const reduction *r, size_t sample, size_t vector) {
    return (const float *)r->call->in[2] + (sample * LS_MOMENT_VECTORS + vector) * r->channels;
}

static void block_sums(const reduction *r, size_t sample, ls_range pixels, ls_range strip, float *out) {
    size_t at = pixels.begin * r->channels + strip.begin;
    r->call->host->kernels->centred_sums(out + LS_SUM_OF_DY_Z * r->channels, out + LS_SUM_OF_DY * r->channels,
                                         (const float *)r->call->in[0] + at,
                                         (const float *)r->call->in[1] + at,
                                         moment_of(r, sample, LS_MOMENT_MEAN) + strip.begin,
                                         pixels.end - pixels.begin, r->channels, strip.end - strip.begin);
}

static void combine_sums(const reduction *r, size_t sample, size_t terms, const float *blocks, float *out) {
    for (size_t vector = 0; vector < LS_SUM_VECTORS; vector++)
        add_blocks(r, out + vector * r->channels, blocks + vector * r->channels, terms);
    float *along = out + LS_SUM_OF_DY_Z * r->channels;
    r->call->host->kernels->multiply(along, along, moment_of(r, sample, LS_MOMENT_INVERSE_DEVIATION),
                                     r->channels);
}

static ls_status sums_run(const ls_call *call) {
    return reduce_groups(
        (reduction){call, call->node->type.width / LS_SUM_VECTORS, block_sums, .combine = combine_sums});
}

static bool sums_infer(ls_node *node) {
    node->type.dtype = LS_OPAQUE;
    node->type.width = node->in_type[2].width / LS_MOMENT_VECTORS * LS_SUM_VECTORS;
    return true;
}

/* in: dy, x, moments */
static const ls_op batch_sums = {
    .name = "batch_norm_sums", .kind = LS_OP_GROUPWISE, .infer = sums_infer, .run = sums_run};

static void backward_row(const ls_row *row) {
    const ls_pass *pass = row->host->pass;
    ls_range samples = group_at(pass, LS_MIN(row->sample / pass->group_size, group_count(pass) - 1));
    size_t channels = ls_type_size(row->node->in_type[GAMMA]);
    size_t terms = (samples.end - samples.begin) * (row->node->type.width / channels);
    float share = ls_has_frozen_statistics(row->node) ? 0 : 1 / (float)terms;
    for (size_t at = 0; at < row->width;) {
        pixel_run run = run_at(row, at);
        const float *sums = (const float *)row->in[SUMS] + run.first_channel;
        row->host->kernels->batch_norm_grad(
            row->out + at, (const float *)row->in[DY] + at, (const float *)row->in[X] + at, run.pixels,
            &run.norm, sums + LS_SUM_OF_DY * channels, sums + LS_SUM_OF_DY_Z * channels, share);
        at += run.pixels * run.norm.count;
    }
}

static const ls_op backward = {.name = "batch_norm_grad", .kind = LS_OP_ELEMENTWISE, .row = backward_row};

/* A group's copy of vector number attr.vector of in[0], which is as wide as the parameter in[1]. */
static const float *group_vector(const ls_call *call, ls_range samples) {
    return (const float *)call->in[0] + samples.begin * call->node->in_type[0].width +
           call->node->attr.vector * ls_type_size(call->node->in_type[1]);
}

static ls_status contribute_run(const ls_call *call) {
    const ls_pass *pass = call->host->pass;
    size_t channels = ls_type_size(call->node->in_type[1]);
    for (size_t group = 0; group < group_count(pass); group++) {
        const float *gradient = group_vector(call, group_at(pass, group));
        ls_host_note_largest(call->in[2],
                             call->host->kernels->exact_add(call->in[1], gradient, channels, pass->grid));
    }
    return LS_OK;
}

/* in: sums, and gamma or beta twice */
static const ls_op contribute = {.name = "batch_norm_parameter_sum",
                                 .kind = LS_OP_EXACT_SUM,
                                 .views = {[1] = LS_VIEW_SUMS, [2] = LS_VIEW_LARGEST},
                                 .infer = ls_infer_no_result,
                                 .run = contribute_run};

/* Groups count by their samples. One value alone has no variance, and is left out. */
static ls_status note_run(const ls_call *call) {
    const ls_pass *pass = call->host->pass;
    size_t channels = ls_type_size(call->node->in_type[1]);
    ls_total *totals = call->in[1];
    for (size_t group = 0; group < group_count(pass) && pass->samples * call->node->attr.pixels > 1;
         group++) {
        ls_range samples = group_at(pass, group);
        const float *statistic = group_vector(call, samples);
        float weight = (float)(samples.end - samples.begin);
        for (size_t c = 0; c < channels; c++)
            ls_total_add(&totals[c], weight * statistic[c]);
        ls_total_add(&totals[channels], weight);
    }
    return LS_OK;
}

/* in: moments, a running statistic */
static const ls_op note = {.name = "statistic_sum",
                           .kind = LS_OP_EXACT_SUM,
                           .views = {[1] = LS_VIEW_TOTALS},
                           .infer = ls_infer_no_result,
                           .run = note_run};

static ls_status update_run(const ls_call *call) {
    size_t channels = ls_type_size(call->node->type);
    const ls_total *totals = call->in[0];
    float *running = call->out;
    double weight = ls_total_value(&totals[channels]), momentum = call->node->attr.momentum;
    for (size_t c = 0; c < channels && weight > 0; c++)
        running[c] = (float)((1 - momentum) * running[c] + momentum * (ls_total_value(&totals[c]) / weight));
    return LS_OK;
}

/* out: a running statistic.  in: its totals */
const ls_op ls_op_update_statistic = {.name = "update_statistic", .kind = LS_OP_STATE, .run = update_run};

static bool is_frozen(const ls_graph *graph, ls_value parameter) {
    return graph->parameters[graph->nodes[parameter].attr.parameter].frozen[0];
}

static void note_statistics(ls_graph *graph, const ls_node *node) {
    ls_value moments = node->in[MOMENTS];
    ls_attributes attr = node->attr;
    attr.pixels = node->type.width / ls_type_size(node->in_type[GAMMA]);
    attr.vector = LS_MOMENT_MEAN;
    ls_graph_append(graph,
                    (ls_node){.op = &note, .in = {moments, node->in[LS_BATCH_NORM_MEAN]}, .attr = attr});
    attr.vector = LS_MOMENT_UNBIASED_VARIANCE;
    ls_graph_append(graph,
                    (ls_node){.op = &note, .in = {moments, node->in[LS_BATCH_NORM_VARIANCE]}, .attr = attr});
}

/* The statistics are settled here because only a training step has a backward pass, and runs it once. */
static void batch_norm_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                            ls_value *din) {
    (void)result;
    ls_value x = node->in[X], moments = node->in[MOMENTS], gamma = node->in[GAMMA], beta = node->in[BETA];
    if (is_frozen(graph, node->in[LS_BATCH_NORM_MEAN]) || is_frozen(graph, node->in[LS_BATCH_NORM_VARIANCE]))
        graph->nodes[moments].attr.momentum = LS_FROZEN_MOMENTUM;
    else
        note_statistics(graph, node);

    ls_value sums =
        ls_graph_append(graph, (ls_node){.op = &batch_sums, .in = {dy, x, moments}, .attr = node->attr});
    ls_graph_append(graph,
                    (ls_node){.op = &contribute, .in = {sums, gamma, gamma}, .attr.vector = LS_SUM_OF_DY_Z});
    ls_graph_append(graph,
                    (ls_node){.op = &contribute, .in = {sums, beta, beta}, .attr.vector = LS_SUM_OF_DY});
    din[X] = ls_graph_append(graph, (ls_node){.op = &backward,
                                              .in = {x, moments, gamma, dy, sums},
                                              .attr.momentum = graph->nodes[moments].attr.momentum});
}

const ls_op ls_op_batch_norm = {.name = "batch_norm",
                                .kind = LS_OP_ELEMENTWISE,
                                .infer = batch_norm_infer,
                                .grad = batch_norm_grad,
                                .row = batch_norm_row};

ls_value ls_batch_norm(ls_graph *graph, ls_value x, ls_batch_norm_parameters parameters, float epsilon,
                       float momentum) {
    ls_value mean = parameters.running_mean, variance = parameters.running_variance;
    ls_attributes attr = {.epsilon = epsilon, .momentum = momentum};
    ls_value moments =
        ls_graph_append(graph, (ls_node){.op = &batch_moments, .in = {x, mean, variance}, .attr = attr});
    return ls_graph_append(graph,
                           (ls_node){.op = &ls_op_batch_norm,
                                     .in = {x, moments, parameters.gamma, parameters.beta, mean, variance},
                                     .attr = attr});
}
