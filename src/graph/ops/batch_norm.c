/* BatchNorm. One op finds each group's moments and hands them to all its samples, so that the norm itself
 * works by row and fuses with what follows. The backward pass is split in the same way. */
#include "core/split.h"
#include "graph/ops.h"

#include <math.h>

/* The vectors, each with a value for every channel, in a row of moments and in a row of sums. */
enum {
    MEAN,
    INVERSE_DEVIATION,
    UNBIASED_VARIANCE,
    MOMENT_VECTORS
};

enum {
    SUM_OF_DY,
    SUM_OF_DY_Z,
    SUM_VECTORS
};

/* These are the chunk's groups, except that a last one of one sample joins the one before. */
static size_t group_count(const ls_pass *pass) {
    bool lone = pass->samples % pass->group_size == 1 && pass->samples > 1;
    return ls_ceil_div(pass->samples - lone, pass->group_size);
}

static ls_range group_at(const ls_pass *pass, size_t group) {
    size_t begin = group * pass->group_size;
    return (ls_range){begin, group + 1 < group_count(pass) ? begin + pass->group_size : pass->samples};
}

/* Some of the channels of one group. */
typedef struct strip {
    size_t sample;      /* the group's first */
    size_t terms;       /* in each channel's sums */
    size_t channels;    /* in all */
    size_t first, size; /* of the strip's channels */
    size_t offset;      /* of its first element in the images */
} strip;

typedef struct strips_job {
    const ls_call *call;
    /* Writes the strip of each vector, from `out`, in the row of the group's first sample. */
    void (*reduce)(const ls_call *call, const strip *s, float *out);
    size_t channels, strips;
} strips_job;

static void strip_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const strips_job *job = argument;
    const ls_call *call = job->call;
    ls_range samples = group_at(call->host->pass, task / job->strips);
    ls_range channels = ls_piece(job->channels, LS_LANES, job->strips, task % job->strips);
    size_t image_size = call->node->in_type[0].width, width = call->node->type.width;
    strip s = {.sample = samples.begin,
               .terms = (samples.end - samples.begin) * image_size / job->channels,
               .channels = job->channels,
               .first = channels.begin,
               .size = channels.end - channels.begin,
               .offset = samples.begin * image_size + channels.begin};
    float *out = (float *)call->out + samples.begin * width + s.first;
    job->reduce(call, &s, out);
    for (size_t other = 1; other < samples.end - samples.begin; other++)
        for (size_t vector = 0; vector < width; vector += s.channels)
            memcpy(out + other * width + vector, out + vector, s.size * sizeof *out);
}

static ls_status reduce_groups(strips_job job) {
    const ls_host *host = job.call->host;
    size_t groups = group_count(host->pass), threads = ls_pool_threads(host->pool);
    job.strips = groups % threads == 0 || groups > 4 * threads ? 1 : threads;
    job.strips = LS_MIN(job.strips, ls_ceil_div(job.channels, LS_LANES));
    ls_pool_run(host->pool, groups * job.strips, strip_task, &job);
    return LS_OK;
}

static void find_moments(const ls_call *call, const strip *s, float *out) {
    const ls_kernels *kernels = call->host->kernels;
    const float *x = (const float *)call->in[0] + s->offset;
    float *mean = out + MEAN * s->channels, *inverse = out + INVERSE_DEVIATION * s->channels;
    float *squares = out + UNBIASED_VARIANCE * s->channels;
    float terms = (float)s->terms, freedom = (float)LS_MAX(s->terms - 1, 1),
          epsilon = call->node->attr.epsilon;
    kernels->column_sum(mean, x, NULL, s->terms, s->channels, s->size);
    for (size_t c = 0; c < s->size; c++)
        mean[c] /= terms;
    kernels->centred_sums(squares, NULL, NULL, x, mean, s->terms, s->channels, s->size);
    for (size_t c = 0; c < s->size; c++) {
        inverse[c] = 1 / sqrtf(squares[c] / terms + epsilon);
        squares[c] /= freedom;
    }
}

static void use_running_moments(const ls_call *call, size_t channels) {
    const float *mean = call->in[1], *variance = call->in[2];
    float *out = call->out;
    memcpy(out + MEAN * channels, mean, channels * sizeof *out);
    memcpy(out + UNBIASED_VARIANCE * channels, variance, channels * sizeof *out);
    for (size_t c = 0; c < channels; c++)
        out[INVERSE_DEVIATION * channels + c] = 1 / sqrtf(variance[c] + call->node->attr.epsilon);
    for (size_t sample = 1, width = call->node->type.width; sample < call->host->pass->samples; sample++)
        memcpy(out + sample * width, out, width * sizeof *out);
}

static ls_status moments_run(const ls_call *call) {
    const ls_pass *pass = call->host->pass;
    size_t channels = call->node->type.width / MOMENT_VECTORS;
    if (!call->node->attr.training) {
        use_running_moments(call, channels);
        return LS_OK;
    }
    if (pass->group_size == 1 && call->node->in_type[0].width == channels)
        return ls_fail(LS_ERR_ARGUMENT, "BatchNorm over plain features needs a group size of 2 or more");
    if (pass->group_size != 1 && pass->samples == 1 && pass->first_sample > 0)
        return ls_fail(LS_ERR_INTERNAL,
                       "BatchNorm needs a lone last sample in the chunk of the group before it");
    return reduce_groups((strips_job){.call = call, .reduce = find_moments, .channels = channels});
}

static bool moments_infer(ls_node *node) {
    size_t channels = ls_type_size(node->in_type[1]);
    node->type.dtype = LS_OPAQUE;
    node->type.width = MOMENT_VECTORS * channels;
    return node->type.rows == LS_ROWS_SAMPLE && channels > 0 && node->in_type[0].width % channels == 0 &&
           ls_type_size(node->in_type[2]) == channels;
}

/* in: x, running mean, running variance */
static const ls_op batch_moments = {
    .name = "batch_moments", .kind = LS_OP_GROUPWISE, .infer = moments_infer, .run = moments_run};

/* The norm's inputs, of which its gradient has the first three. */
enum {
    X,
    MOMENTS,
    GAMMA,
    BETA,
    RUNNING_MEAN,
    RUNNING_VARIANCE,
    DY = GAMMA + 1,
    SUMS
};

static ls_channel_norm norm_of(const ls_row *row) {
    size_t channels = ls_type_size(row->node->in_type[GAMMA]);
    const float *moments = row->in[MOMENTS];
    return (ls_channel_norm){channels, moments + MEAN * channels, moments + INVERSE_DEVIATION * channels,
                             row->in[GAMMA]};
}

static bool batch_norm_infer(ls_node *node) {
    size_t channels = node->in_type[MOMENTS].width / MOMENT_VECTORS;
    return ls_type_size(node->in_type[GAMMA]) == channels && ls_type_size(node->in_type[BETA]) == channels;
}

static void batch_norm_row(const ls_row *row) {
    ls_channel_norm norm = norm_of(row);
    row->host->kernels->batch_norm(row->out, row->in[X], row->width / norm.count, &norm, row->in[BETA]);
}

static void find_sums(const ls_call *call, const strip *s, float *out) {
    const float *moments = (const float *)call->in[2] + s->sample * MOMENT_VECTORS * s->channels + s->first;
    float *along = out + SUM_OF_DY_Z * s->channels;
    call->host->kernels->centred_sums(
        along, out + SUM_OF_DY * s->channels, (const float *)call->in[0] + s->offset,
        (const float *)call->in[1] + s->offset, moments + MEAN * s->channels, s->terms, s->channels, s->size);
    for (size_t c = 0; c < s->size; c++)
        along[c] *= moments[INVERSE_DEVIATION * s->channels + c];
}

static ls_status sums_run(const ls_call *call) {
    return reduce_groups(
        (strips_job){.call = call, .reduce = find_sums, .channels = call->node->type.width / SUM_VECTORS});
}

static bool sums_infer(ls_node *node) {
    node->type.dtype = LS_OPAQUE;
    node->type.width = node->in_type[2].width / MOMENT_VECTORS * SUM_VECTORS;
    return true;
}

/* in: dy, x, moments */
static const ls_op batch_sums = {
    .name = "batch_norm_sums", .kind = LS_OP_GROUPWISE, .infer = sums_infer, .run = sums_run};

static void backward_row(const ls_row *row) {
    const ls_pass *pass = row->host->pass;
    ls_range samples = group_at(pass, LS_MIN(row->sample / pass->group_size, group_count(pass) - 1));
    ls_channel_norm norm = norm_of(row);
    size_t pixels = row->width / norm.count;
    row->host->kernels->batch_norm_grad(row->out, row->in[DY], row->in[X], pixels, &norm, row->in[SUMS],
                                        1 / (float)((samples.end - samples.begin) * pixels));
}

static const ls_op backward = {.name = "batch_norm_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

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

/* The statistics are noted here because only a training step has a backward pass, and runs it once. */
static void batch_norm_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                            ls_value *din) {
    (void)result;
    ls_value x = node->in[X], moments = node->in[MOMENTS], gamma = node->in[GAMMA], beta = node->in[BETA];
    ls_attributes attr = node->attr;
    attr.pixels = node->type.width / ls_type_size(node->in_type[GAMMA]);
    attr.vector = MEAN;
    ls_graph_add(graph, (ls_node){.op = &note, .in = {moments, node->in[RUNNING_MEAN]}, .attr = attr});
    attr.vector = UNBIASED_VARIANCE;
    ls_graph_add(graph, (ls_node){.op = &note, .in = {moments, node->in[RUNNING_VARIANCE]}, .attr = attr});

    ls_value sums =
        ls_graph_add(graph, (ls_node){.op = &batch_sums, .in = {dy, x, moments}, .attr = node->attr});
    ls_graph_add(graph, (ls_node){.op = &contribute, .in = {sums, gamma, gamma}, .attr.vector = SUM_OF_DY_Z});
    ls_graph_add(graph, (ls_node){.op = &contribute, .in = {sums, beta, beta}, .attr.vector = SUM_OF_DY});
    din[X] = ls_graph_add(graph, (ls_node){.op = &backward, .in = {x, moments, gamma, dy, sums}});
}

const ls_op ls_op_batch_norm = {.name = "batch_norm",
                                .kind = LS_OP_ROWWISE,
                                .infer = batch_norm_infer,
                                .grad = batch_norm_grad,
                                .row = batch_norm_row};

ls_value ls_batch_norm(ls_graph *graph, ls_value x, ls_batch_norm_parameters parameters, float epsilon,
                       float momentum) {
    ls_value mean = parameters.running_mean, variance = parameters.running_variance;
    ls_attributes attr = {.epsilon = epsilon, .momentum = momentum};
    ls_value moments =
        ls_graph_add(graph, (ls_node){.op = &batch_moments, .in = {x, mean, variance}, .attr = attr});
    return ls_graph_add(graph,
                        (ls_node){.op = &ls_op_batch_norm,
                                  .in = {x, moments, parameters.gamma, parameters.beta, mean, variance},
                                  .attr = attr});
}
