/* Rotary position embeddings. The cosines and sines are a value of their own, a row for each token, which is
 * made once a pass and read by every layer. So the rotation works by row, and needs no position. */
#include "graph/ops/rotary.h"

#include "core/split.h"
#include "graph/ops.h"
#include "kernels/scalar.h"

#include <math.h>

enum {
    ANGLE_COST = 64 /* as much as touching this many floats */
};

typedef struct table_job {
    const float *frequencies;
    const int32_t *positions;
    float *table; /* [tokens, 2 half]: cosines, then sines */
    size_t half, tasks;
    ls_range rows; /* to fill */
    ls_range done; /* rows that are filled already, to copy from */
} table_job;

static void fill_row(const table_job *job, size_t token) {
    int32_t position = job->positions[token];
    float *row = job->table + token * 2 * job->half;
    size_t twin = job->done.begin + (size_t)(position - job->positions[job->done.begin]);
    if (twin >= job->done.begin && twin < job->done.end && job->positions[twin] == position) {
        memcpy(row, job->table + twin * 2 * job->half, 2 * job->half * sizeof *row);
        return;
    }
    for (size_t i = 0; i < job->half; i++) {
        ls_turn turn = ls_cos_sin((float)position * job->frequencies[i]);
        row[i] = (float)turn.cos;
        row[job->half + i] = (float)turn.sin;
    }
}

static void table_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const table_job *job = argument;
    ls_range piece = ls_piece(job->rows.end - job->rows.begin, 1, job->tasks, task);
    for (size_t token = job->rows.begin + piece.begin; token < job->rows.begin + piece.end; token++)
        if (token < job->done.begin || token >= job->done.end)
            fill_row(job, token);
}

static void fill_rows(const ls_host *host, table_job *job, ls_range rows, size_t cost) {
    size_t count = rows.end - rows.begin;
    job->rows = rows;
    job->tasks = ls_task_count(count, count * job->half * cost, ls_pool_threads(host->pool));
    ls_pool_run(host->pool, job->tasks, table_task, job);
    job->done = rows;
}

/* Llama 3 slows the rotations whose period is long beside its original context, and blends those between.
 * PyTorch divides a number by a tensor through the tensor's reciprocal. */
static float stretched(float frequency, ls_rotary_scaling by) {
    float period = 1 / frequency * (float)(2 * M_PI);
    if (period < by.original_positions / by.high_frequency_factor)
        return frequency;
    if (period > by.original_positions / by.low_frequency_factor)
        return frequency / by.factor;
    float share = (1 / period * by.original_positions - by.low_frequency_factor) /
                  (by.high_frequency_factor - by.low_frequency_factor);
    return (1 - share) * frequency / by.factor + share * frequency;
}

/* Each step is rounded to f32 where transformers rounds it: at position 8,000 one ULP is 0.0005 radians. */
float ls_rotary_frequency(const ls_attributes *attr, size_t pair, size_t depth) {
    float exponent = (float)(2 * pair) / (float)depth;
    float plain = 1 / (float)ls_exp(exponent * ls_log(attr->rotary_base));
    return attr->rotary_scaling.factor > 0 ? stretched(plain, attr->rotary_scaling) : plain;
}

static ls_range longest_sample(const ls_host *host) {
    const int32_t *offsets = host->offsets, *best = offsets;
    for (size_t s = 1; s < host->pass->samples; s++)
        if (offsets[s + 1] - offsets[s] > best[1] - best[0])
            best = offsets + s;
    return (ls_range){(size_t)best[0], (size_t)best[1]};
}

/* The longest sample's rows are computed first, since the others' are mostly among them. */
static ls_status table_run(const ls_call *call) {
    ls_host *host = call->host;
    size_t depth = call->node->type.width, half = depth / 2;
    LS_TRY(ls_host_reserve(host, half * sizeof(float), 0));
    float *frequencies = (void *)host->workspace;
    for (size_t i = 0; i < half; i++)
        frequencies[i] = ls_rotary_frequency(&call->node->attr, i, depth);
    table_job job = {frequencies, call->in[0], call->out, .half = half};
    fill_rows(host, &job, longest_sample(host), ANGLE_COST);
    fill_rows(host, &job, (ls_range){0, host->pass->tokens}, 2);
    return LS_OK;
}

/* Opaque, so that no precision rounds it. */
static bool table_infer(ls_node *node) {
    node->type.dtype = LS_OPAQUE;
    node->type.width = node->attr.columns;
    return node->type.width > 0 && node->type.width % 2 == 0 && node->attr.rotary_base >= 1;
}

/* in: the positions */
static const ls_op table_op = {
    .name = "rotary_table", .kind = LS_OP_SAMPLEWISE, .infer = table_infer, .run = table_run};

static bool same_angles(const ls_attributes *a, const ls_attributes *b) {
    ls_rotary_scaling x = a->rotary_scaling, y = b->rotary_scaling;
    return a->columns == b->columns && a->rotary_base == b->rotary_base && x.factor == y.factor &&
           x.low_frequency_factor == y.low_frequency_factor &&
           x.high_frequency_factor == y.high_frequency_factor && x.original_positions == y.original_positions;
}

static ls_value shared_table(ls_graph *graph, const ls_attributes *attr) {
    for (ls_value v = 1; v < graph->node_count; v++)
        if (graph->nodes[v].op == &table_op && same_angles(&graph->nodes[v].attr, attr))
            return v;
    ls_value positions = ls_batch_input(graph, LS_INPUT_POSITIONS);
    return ls_graph_append(graph, (ls_node){.op = &table_op, .in = {positions}, .attr = *attr});
}

static bool rotate_infer(ls_node *node) {
    return node->type.width == (node->attr.heads + 2 * node->attr.key_heads) * node->in_type[1].width;
}

static void turn_row(const ls_row *row, float direction) {
    size_t heads = row->node->attr.heads + row->node->attr.key_heads, depth = row->node->in_type[1].width;
    const float *x = row->in[0];
    row->host->kernels->rotate(row->out, x, row->in[1], heads, depth / 2, direction);
    memcpy(row->out + heads * depth, x + heads * depth, (row->width - heads * depth) * sizeof *x);
}

static void rotate_row(const ls_row *row) {
    turn_row(row, 1);
}

static void backward_row(const ls_row *row) {
    turn_row(row, -1);
}

/* in: dy, the table */
static const ls_op backward = {.name = "rotate_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void rotate_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, node->in[1]}, .attr = node->attr});
}

const ls_op ls_op_rotate = {
    .name = "rotate", .kind = LS_OP_ROWWISE, .infer = rotate_infer, .grad = rotate_grad, .row = rotate_row};

ls_value ls_rotate_with(ls_graph *graph, ls_value qkv, ls_rotary_options options) {
    if (graph->status != LS_OK)
        return 0;
    ls_attributes attr = {.heads = options.heads,
                          .key_heads = options.key_heads ? options.key_heads : options.heads,
                          .rotary_base = options.base,
                          .rotary_scaling = options.scaling};
    attr.columns = attr.heads ? graph->nodes[qkv].type.width / (attr.heads + 2 * attr.key_heads) : 0;
    ls_value table = shared_table(graph, &attr);
    return ls_graph_append(graph, (ls_node){.op = &ls_op_rotate, .in = {qkv, table}, .attr = attr});
}

ls_value ls_rotate(ls_graph *graph, ls_value qkv, size_t heads, float base) {
    return ls_rotate_with(graph, qkv, (ls_rotary_options){.heads = heads, .base = base});
}
