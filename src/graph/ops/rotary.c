/* Rotary position embeddings. The cosines and sines are a value of their own, a row for each token, which is
 * made once a pass and read by every layer. So the rotation works by row, and needs no position. */
#include "core/split.h"
#include "graph/ops.h"
#include "kernels/scalar.h"

enum {
    ANGLE_COST = 64 /* as much as touching this many floats */
};

typedef struct table_job {
    const float *frequencies;
    size_t half, length, tasks;
    float *rows; /* [length, 2 half]: cosines, then sines */
} table_job;

static void table_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const table_job *job = argument;
    ls_range positions = ls_piece(job->length, 1, job->tasks, task);
    for (size_t position = positions.begin; position < positions.end; position++) {
        float *row = job->rows + position * 2 * job->half;
        for (size_t i = 0; i < job->half; i++) {
            ls_turn turn = ls_cos_sin((float)position * job->frequencies[i]);
            row[i] = (float)turn.cos;
            row[job->half + i] = (float)turn.sin;
        }
    }
}

/* Each step is rounded to f32 where transformers rounds it: at position 8,000 one ULP is 0.0005 radians. */
static float frequency(float base, size_t pair, size_t depth) {
    float exponent = (float)(2 * pair) / (float)depth;
    return 1 / (float)ls_exp(exponent * ls_log(base));
}

/* The longest sample's rows are computed, and the others' copied from them. */
static ls_status table_run(const ls_call *call) {
    ls_host *host = call->host;
    size_t depth = call->node->type.width, half = depth / 2, length = host->pass->longest;
    LS_TRY(ls_host_reserve(host, half * sizeof(float), 0));
    float *frequencies = (void *)host->workspace, *table = call->out;
    for (size_t i = 0; i < half; i++)
        frequencies[i] = frequency(call->node->attr.rotary_base, i, depth);

    const int32_t *offsets = host->offsets;
    size_t longest = 0;
    while ((size_t)(offsets[longest + 1] - offsets[longest]) < length)
        longest++;
    table_job job = {frequencies, half, length,
                     ls_task_count(length, length * half * ANGLE_COST, ls_pool_threads(host->pool)),
                     table + (size_t)offsets[longest] * depth};
    ls_pool_run(host->pool, job.tasks, table_task, &job);
    for (size_t s = 0; s < host->pass->samples; s++)
        if (s != longest)
            memcpy(table + (size_t)offsets[s] * depth, job.rows,
                   (size_t)(offsets[s + 1] - offsets[s]) * depth * sizeof *table);
    return LS_OK;
}

/* Opaque, so that no precision rounds it. */
static bool table_infer(ls_node *node) {
    node->type.dtype = LS_OPAQUE;
    node->type.width = node->attr.columns;
    return node->type.width > 0 && node->type.width % 2 == 0 && node->attr.rotary_base >= 1;
}

/* in: any token rows, for their count */
static const ls_op table_op = {
    .name = "rotary_table", .kind = LS_OP_SAMPLEWISE, .infer = table_infer, .run = table_run};

static ls_value shared_table(ls_graph *graph, size_t depth, float base) {
    for (ls_value v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        if (node->op == &table_op && node->attr.columns == depth && node->attr.rotary_base == base)
            return v;
    }
    ls_value tokens = ls_batch_input(graph, LS_INPUT_POSITIONS);
    return ls_graph_add(
        graph, (ls_node){.op = &table_op, .in = {tokens}, .attr = {.columns = depth, .rotary_base = base}});
}

static bool rotate_infer(ls_node *node) {
    return node->type.width == 3 * node->attr.heads * node->in_type[1].width;
}

static void turn_row(const ls_row *row, float direction) {
    size_t hidden = row->width / 3;
    const float *x = row->in[0];
    row->host->kernels->rotate(row->out, x, row->in[1], 2 * row->node->attr.heads,
                               row->node->in_type[1].width / 2, direction);
    memcpy(row->out + 2 * hidden, x + 2 * hidden, hidden * sizeof *x);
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
    din[0] = ls_graph_add(graph, (ls_node){.op = &backward, .in = {dy, node->in[1]}, .attr = node->attr});
}

const ls_op ls_op_rotate = {
    .name = "rotate", .kind = LS_OP_ROWWISE, .infer = rotate_infer, .grad = rotate_grad, .row = rotate_row};

ls_value ls_rotate(ls_graph *graph, ls_value qkv, size_t heads, float base) {
    if (graph->status != LS_OK)
        return 0;
    ls_value table = shared_table(graph, heads ? graph->nodes[qkv].type.width / 3 / heads : 0, base);
    ls_attributes attr = {.heads = heads, .rotary_base = base};
    return ls_graph_add(graph, (ls_node){.op = &ls_op_rotate, .in = {qkv, table}, .attr = attr});
}
