/* softmax(Q K^T / sqrt(depth)) V, for one head of one sample at a time. The scores never leave a thread's
 * scratch: the backward pass makes them again, and their dropout mask too. */
#include "core/split.h"
#include "graph/ops.h"
#include "kernels/product.h"

#include <math.h>

enum {
    FORWARD_QUERIES = 48 /* at a time; the backward pass sums over queries, so it takes a block of 256 */
};

typedef struct head {
    const ls_kernels *kernels;
    const float *q, *k, *v;
    size_t qkv_row, hidden, depth;
    size_t length, padded_length, queries;
    size_t qkv_at, result_at; /* where this head starts in qkv and in the result */
    float scale;
    ls_dropout_mask mask;
    float *scratch;
} head;

typedef struct attention_job {
    const ls_call *call;
    void (*attend)(const ls_call *call, head *h);
    size_t tasks;
} attention_job;

static float *take_scratch(head *h, size_t floats) {
    float *taken = h->scratch;
    h->scratch += floats;
    return taken;
}

/* From rows [count, depth]: a matrix to multiply by, and its transpose. */
static ls_packed pack_rows(head *h, const float *rows, size_t stride, size_t count) {
    ls_packed packed = {take_scratch(h, ls_packed_size(count, h->depth)), count, h->depth, {0}};
    ls_pack(h->kernels, packed, rows, stride, 0, count);
    return packed;
}

static ls_packed pack_rows_transposed(head *h, const float *rows) {
    ls_packed packed = {take_scratch(h, ls_packed_size(h->depth, h->length)), h->depth, h->length, {0}};
    ls_pack_transposed(h->kernels, packed, rows, h->qkv_row, 0, h->length);
    return packed;
}

static void multiply(const head *h, float *c, size_t c_row, const float *a, size_t a_row, size_t m,
                     ls_packed b, size_t n) {
    ls_multiply(
        h->kernels,
        (ls_product_block){.m = m, .n = n, .a = a, .a_row = a_row, .a_step = 1, .c = c, .c_row = c_row}, b,
        0);
}

/* c[length, depth] (+)= scores^T b */
static void multiply_transposed(const head *h, float *c, const float *scores, ls_packed b, bool accumulate) {
    ls_product_block block = {.m = h->length,
                              .n = h->depth,
                              .a = scores,
                              .a_row = 1,
                              .a_step = h->padded_length,
                              .c = c,
                              .c_row = h->qkv_row,
                              .accumulate = accumulate};
    ls_multiply(h->kernels, block, b, 0);
}

/* p[count, padded_length] for the queries from `first`. Returns p after dropout, in `kept` if any applies. */
static const float *probabilities(const head *h, float *p, float *kept, ls_packed keys, size_t first,
                                  size_t count) {
    size_t stride = h->padded_length;
    multiply(h, p, stride, h->q + first * h->qkv_row, h->qkv_row, count, keys, stride);
    h->kernels->softmax(p, p, count, stride, h->length, h->scale);
    if (h->mask.scale == 1)
        return p;
    h->kernels->dropout(kept, p, count * stride, &h->mask, first * stride);
    return kept;
}

static void forward_head(const ls_call *call, head *h) {
    ls_packed keys = pack_rows_transposed(h, h->k), values = pack_rows(h, h->v, h->qkv_row, h->length);
    float *result = (float *)call->out + h->result_at;
    for (size_t first = 0; first < h->queries; first += FORWARD_QUERIES) {
        size_t count = LS_MIN(h->queries - first, (size_t)FORWARD_QUERIES);
        const float *kept = probabilities(h, h->scratch, h->scratch, keys, first, count);
        multiply(h, result + first * h->hidden, h->hidden, kept, h->padded_length, count, values, h->depth);
    }
}

static void backward_head(const ls_call *call, head *h) {
    ls_packed keys_transposed = pack_rows_transposed(h, h->k),
              values_transposed = pack_rows_transposed(h, h->v);
    ls_packed keys = pack_rows(h, h->k, h->qkv_row, h->length);
    size_t stride = h->padded_length, scores_size = LS_MIN(h->queries, (size_t)LS_BLOCK) * stride;
    float *p = take_scratch(h, scores_size), *dropped = take_scratch(h, scores_size);
    float *ds = take_scratch(h, scores_size), *block_scratch = h->scratch;
    float *dq = (float *)call->out + h->qkv_at, *dk = dq + h->hidden, *dv = dk + h->hidden;

    for (size_t first = 0; first < h->queries; first += LS_BLOCK) {
        size_t count = LS_MIN(h->queries - first, (size_t)LS_BLOCK);
        const float *dy = (const float *)call->in[1] + h->result_at + first * h->hidden;
        const float *kept = probabilities(h, p, dropped, keys_transposed, first, count);
        h->scratch = block_scratch;
        multiply_transposed(h, dv, kept, pack_rows(h, dy, h->hidden, count), first > 0);
        multiply(h, ds, stride, dy, h->hidden, count, values_transposed, stride);
        h->kernels->softmax_grad(ds, ds, p, kept, count, stride, h->length, h->scale);
        multiply(h, dq + first * h->qkv_row, h->qkv_row, ds, stride, count, keys, h->depth);
        multiply_transposed(h, dk, ds, pack_rows(h, h->q + first * h->qkv_row, h->qkv_row, count), first > 0);
    }
    for (size_t row = h->queries; row < h->length; row++)
        memset(dq + row * h->qkv_row, 0, h->depth * sizeof *dq);
}

static void attention_task(void *argument, size_t task, size_t thread) {
    const attention_job *job = argument;
    const ls_call *call = job->call;
    const ls_host *host = call->host;
    const ls_attributes *attr = &call->node->attr;
    size_t qkv_row = call->node->in_type[0].width, hidden = qkv_row / 3, depth = hidden / attr->heads;
    ls_range pairs = ls_piece(host->pass->samples * attr->heads, 1, job->tasks, task);
    for (size_t pair = pairs.begin; pair < pairs.end; pair++) {
        size_t sample = pair / attr->heads, index = pair % attr->heads;
        size_t start = (size_t)host->offsets[sample], length = (size_t)host->offsets[sample + 1] - start;
        size_t qkv_at = start * qkv_row + index * depth;
        const float *q = (const float *)call->in[0] + qkv_at;
        head h = {
            .kernels = host->kernels,
            .q = q,
            .k = q + hidden,
            .v = q + 2 * hidden,
            .qkv_row = qkv_row,
            .hidden = hidden,
            .depth = depth,
            .length = length,
            .padded_length = ls_round_up(length, LS_LANES),
            .queries = attr->first_row_only ? 1 : length,
            .qkv_at = qkv_at,
            .result_at = (attr->first_row_only ? sample : start) * hidden + index * depth,
            .scale = 1 / sqrtf((float)depth),
            .mask = ls_host_mask(host, call->node, sample, index),
            .scratch = ls_host_scratch(host, thread),
        };
        job->attend(call, &h);
    }
}

/* A head needs `packings` packed copies of rows, and `score_rows` rows of scores. */
static ls_status run_heads(attention_job job, size_t packings, size_t score_rows) {
    ls_host *host = job.call->host;
    const ls_node *node = job.call->node;
    size_t depth = ls_round_up(node->in_type[0].width / 3 / node->attr.heads, LS_LANES);
    size_t length = ls_round_up(host->pass->longest, LS_LANES);
    LS_TRY(ls_host_reserve(host, 0, (packings * depth + score_rows) * length * sizeof(float)));
    job.tasks = ls_task_count(host->pass->samples * node->attr.heads,
                              host->pass->tokens * node->in_type[0].width, ls_pool_threads(host->pool));
    ls_pool_run(host->pool, job.tasks, attention_task, &job);
    return LS_OK;
}

static ls_status attention_run(const ls_call *call) {
    return run_heads((attention_job){.call = call, .attend = forward_head}, 2, FORWARD_QUERIES);
}

static ls_status backward_run(const ls_call *call) {
    return run_heads((attention_job){.call = call, .attend = backward_head}, 5,
                     3 * LS_MIN(call->host->pass->longest, (size_t)LS_BLOCK));
}

/* in: qkv, dy */
static const ls_op backward = {.name = "attention_grad", .kind = LS_OP_SAMPLEWISE, .run = backward_run};

static bool attention_infer(ls_node *node) {
    node->type.rows = node->attr.first_row_only ? LS_ROWS_SAMPLE : LS_ROWS_TOKEN;
    node->type.width /= 3;
    return node->in_type[0].rows == LS_ROWS_TOKEN && node->attr.heads > 0 &&
           node->in_type[0].width % (3 * node->attr.heads) == 0;
}

static void attention_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                           ls_value *din) {
    (void)result;
    din[0] = ls_graph_add(graph, (ls_node){.op = &backward, .in = {node->in[0], dy}, .attr = node->attr});
}

const ls_op ls_op_attention = {.name = "attention",
                               .kind = LS_OP_SAMPLEWISE,
                               .can_narrow = true,
                               .infer = attention_infer,
                               .grad = attention_grad,
                               .run = attention_run};

ls_value ls_attention(ls_graph *graph, ls_value qkv, size_t heads, float dropout_rate) {
    ls_attributes attr = {
        .heads = heads, .dropout_rate = dropout_rate, .dropout_site = graph->dropout_sites++};
    return ls_graph_add(graph, (ls_node){.op = &ls_op_attention, .in = {qkv}, .attr = attr});
}
