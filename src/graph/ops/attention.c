/* softmax(Q K^T / sqrt(depth) + bias) V, for one head of one sample at a time. The scores never leave a
 * thread's scratch: the backward pass makes them again, and their dropout mask too. */
#include "graph/ops.h"
#include "graph/ops/buckets.h"
#include "kernels/product.h"

#include <math.h>

enum {
    QKV,
    BIAS,
    DY
};

enum {
    FORWARD_QUERIES = 48 /* at a time; the backward pass sums over queries, so it takes a block of 256 */
};

typedef struct head {
    const ls_kernels *kernels;
    const float *q, *k, *v;
    size_t qkv_row, hidden, depth;
    size_t start, index; /* the sample's first token, and which head this is */
    size_t length, padded_length, queries;
    size_t window;    /* the length, if there is none */
    size_t result_at; /* where this head starts in the result */
    float scale;
    ls_buckets buckets;
    const float *bias; /* indexed by key - query; or NULL */
    ls_dropout_mask mask;
    float *scratch;
} head;

/* The scores that are held at once: some queries, by the keys that any of them sees. The first key is a
 * multiple of 16, so that a key's lane follows from its position. */
typedef struct tile {
    size_t first, count;
    ls_range keys;
    size_t width, stride;
} tile;

typedef struct attention_job {
    const ls_call *call;
    void (*attend)(const ls_call *call, head *h);
    size_t tasks;
    ls_buckets buckets;
} attention_job;

static ls_range keys_seen(const head *h, size_t query) {
    return (ls_range){query < h->window ? 0 : query + 1 - h->window, LS_MIN(query + h->window, h->length)};
}

static tile tile_at(const head *h, size_t first, size_t most) {
    size_t count = LS_MIN(h->queries - first, most);
    ls_range keys = {keys_seen(h, first).begin / LS_LANES * LS_LANES, keys_seen(h, first + count - 1).end};
    size_t width = keys.end - keys.begin;
    return (tile){first, count, keys, width, ls_round_up(width, LS_LANES)};
}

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

/* scores = a[queries, depth] b[depth, keys] */
static void score(const head *h, const tile *t, float *scores, const float *a, size_t a_row, ls_packed b) {
    ls_product_block block = {
        .m = t->count, .n = t->stride, .a = a, .a_row = a_row, .a_step = 1, .c = scores, .c_row = t->stride};
    ls_multiply(h->kernels, block, b, t->keys.begin);
}

/* c[queries, depth] = scores b[keys, depth] */
static void sum_over_keys(const head *h, const tile *t, float *c, size_t c_row, const float *scores,
                          ls_packed b) {
    ls_product_block block = {
        .m = t->count, .n = h->depth, .a = scores, .a_row = t->stride, .a_step = 1, .c = c, .c_row = c_row};
    ls_multiply_rows(h->kernels, block, b, t->keys.begin, t->keys.end);
}

/* c[keys, depth] (+)= scores^T b[queries, depth] */
static void sum_over_queries(const head *h, const tile *t, float *c, size_t c_row, const float *scores,
                             ls_packed b) {
    ls_product_block block = {.m = t->width,
                              .n = h->depth,
                              .a = scores,
                              .a_row = 1,
                              .a_step = t->stride,
                              .c = c + t->keys.begin * c_row,
                              .c_row = c_row,
                              .accumulate = t->first > 0};
    ls_multiply(h->kernels, block, b, 0);
}

static void scale_and_add_bias(const head *h, const tile *t, float *scores) {
    for (size_t query = t->first; query < t->first + t->count; query++, scores += t->stride)
        h->kernels->scale_add(scores, scores, h->scale, h->bias + t->keys.begin - query, t->width);
}

static void mask_unseen_keys(const head *h, const tile *t, float *scores) {
    for (size_t query = t->first; query < t->first + t->count; query++, scores += t->stride) {
        ls_range seen = keys_seen(h, query);
        h->kernels->fill(scores, -INFINITY, seen.begin - t->keys.begin);
        h->kernels->fill(scores + (seen.end - t->keys.begin), -INFINITY, t->keys.end - seen.end);
    }
}

/* A score's place in the dropout mask is its place among all of the head's, whichever are computed. */
static void drop(const head *h, const tile *t, float *kept, const float *p) {
    size_t rows = t->stride == h->padded_length ? t->count : 1;
    for (size_t row = 0; row < t->count; row += rows)
        h->kernels->dropout(kept + row * t->stride, p + row * t->stride, rows * t->stride, &h->mask,
                            (t->first + row) * h->padded_length + t->keys.begin);
}

/* With a bias the scores are scaled first; without one, softmax does it. */
static float softmax_scale(const head *h) {
    return h->bias ? 1 : h->scale;
}

/* Fills p. Returns p after dropout, in `kept` if any applies. */
static const float *probabilities(const head *h, const tile *t, float *p, float *kept, ls_packed keys) {
    score(h, t, p, h->q + t->first * h->qkv_row, h->qkv_row, keys);
    if (h->bias)
        scale_and_add_bias(h, t, p);
    if (h->window < h->length)
        mask_unseen_keys(h, t, p);
    h->kernels->softmax(p, p, t->count, t->stride, t->width, softmax_scale(h));
    if (h->mask.scale == 1)
        return p;
    drop(h, t, kept, p);
    return kept;
}

static void forward_head(const ls_call *call, head *h) {
    ls_packed keys = pack_rows_transposed(h, h->k), values = pack_rows(h, h->v, h->qkv_row, h->length);
    float *result = (float *)call->out + h->result_at;
    for (size_t first = 0; first < h->queries; first += FORWARD_QUERIES) {
        tile t = tile_at(h, first, FORWARD_QUERIES);
        const float *kept = probabilities(h, &t, h->scratch, h->scratch, keys);
        sum_over_keys(h, &t, result + first * h->hidden, h->hidden, kept, values);
    }
}

/* A head's part of the backward pass's result. */
typedef struct gradients {
    float *q, *k, *v;
    float *bias; /* a token's row holds a whole table; this is the head's column */
    size_t row, heads;
} gradients;

static void bias_backward(const head *h, const tile *t, const gradients *d, float *ds) {
    for (size_t query = t->first; query < t->first + t->count; query++, ds += t->stride) {
        ls_buckets_gather(h->buckets, h->kernels, d->bias + query * d->row, d->heads, ds, t->keys, query);
        h->kernels->scale(ds, ds, h->scale, t->width);
    }
}

/* Zeroes what no tile writes, and what a tile adds to although the first did not write it. */
static void clear_gradients(const head *h, const gradients *d) {
    for (size_t token = tile_at(h, 0, LS_BLOCK).keys.end; token < h->length; token++) {
        memset(d->k + token * d->row, 0, h->depth * sizeof(float));
        memset(d->v + token * d->row, 0, h->depth * sizeof(float));
    }
    for (size_t token = h->queries; token < h->length; token++) {
        memset(d->q + token * d->row, 0, h->depth * sizeof(float));
        for (size_t bucket = 0; bucket < 2 * h->buckets.per_side; bucket++)
            d->bias[token * d->row + bucket * d->heads] = 0;
    }
}

static void backward_head(const ls_call *call, head *h) {
    ls_packed keys_transposed = pack_rows_transposed(h, h->k),
              values_transposed = pack_rows_transposed(h, h->v);
    ls_packed keys = pack_rows(h, h->k, h->qkv_row, h->length);
    size_t row = call->node->type.width;
    float *first_row = (float *)call->out + h->start * row, *dq = first_row + h->index * h->depth;
    gradients d = {
        dq,  dq + h->hidden,        dq + 2 * h->hidden, h->bias ? first_row + h->qkv_row + h->index : dq,
        row, call->node->attr.heads};
    clear_gradients(h, &d);

    float *tile_scratch = h->scratch;
    for (size_t first = 0; first < h->queries; first += LS_BLOCK) {
        tile t = tile_at(h, first, LS_BLOCK);
        h->scratch = tile_scratch;
        size_t size = t.count * t.stride;
        float *p = take_scratch(h, size), *dropped = take_scratch(h, size), *ds = take_scratch(h, size);
        const float *dy = (const float *)call->in[DY] + h->result_at + first * h->hidden;
        const float *kept = probabilities(h, &t, p, dropped, keys_transposed);
        sum_over_queries(h, &t, d.v, row, kept, pack_rows(h, dy, h->hidden, t.count));
        score(h, &t, ds, dy, h->hidden, values_transposed);
        h->kernels->softmax_grad(ds, ds, p, kept, t.count, t.stride, t.width, softmax_scale(h));
        if (h->bias)
            bias_backward(h, &t, &d, ds);
        sum_over_keys(h, &t, d.q + first * row, row, ds, keys);
        sum_over_queries(h, &t, d.k, row, ds, pack_rows(h, h->q + first * h->qkv_row, h->qkv_row, t.count));
    }
}

static void attention_task(void *argument, size_t task, size_t thread) {
    const attention_job *job = argument;
    const ls_call *call = job->call;
    const ls_host *host = call->host;
    const ls_attributes *attr = &call->node->attr;
    size_t qkv_row = call->node->in_type[QKV].width, hidden = qkv_row / 3, depth = hidden / attr->heads;
    ls_range pairs = ls_piece(host->pass->samples * attr->heads, 1, job->tasks, task);
    for (size_t pair = pairs.begin; pair < pairs.end; pair++) {
        size_t sample = pair / attr->heads, index = pair % attr->heads;
        size_t start = (size_t)host->offsets[sample], length = (size_t)host->offsets[sample + 1] - start;
        const float *q = (const float *)call->in[QKV] + start * qkv_row + index * depth;
        head h = {
            .kernels = host->kernels,
            .q = q,
            .k = q + hidden,
            .v = q + 2 * hidden,
            .qkv_row = qkv_row,
            .hidden = hidden,
            .depth = depth,
            .start = start,
            .index = index,
            .length = length,
            .padded_length = ls_round_up(length, LS_LANES),
            .queries = attr->first_row_only ? 1 : length,
            .window = attr->window ? LS_MIN(attr->window, length) : length,
            .result_at = (attr->first_row_only ? sample : start) * hidden + index * depth,
            .scale = 1 / sqrtf((float)depth),
            .buckets = job->buckets,
            .mask = ls_host_mask(host, call->node, sample, index),
            .scratch = ls_host_scratch(host, thread),
        };
        if (call->in[BIAS]) {
            float *centre = take_scratch(&h, 2 * h.padded_length) + length;
            ls_buckets_spread(h.buckets, centre, length, (const float *)call->in[BIAS] + index, attr->heads);
            h.bias = centre;
        }
        job->attend(call, &h);
    }
}

/* A head needs `packings` packed copies of rows, a line of biases, and `tiles` tiles of `queries` rows. */
static ls_status run_heads(attention_job job, size_t packings, size_t tiles, size_t queries) {
    ls_host *host = job.call->host;
    const ls_node *node = job.call->node;
    size_t depth = ls_round_up(node->in_type[QKV].width / 3 / node->attr.heads, LS_LANES);
    size_t length = ls_round_up(host->pass->longest, LS_LANES), window = LS_MIN(node->attr.window, length);
    size_t keys = window ? LS_MIN(length, queries + 2 * (window + LS_LANES)) : length;
    size_t floats = (packings * depth + 2) * length + tiles * LS_MIN(queries, length) * keys;
    job.buckets.per_side = node->in_type[BIAS].height / 2;
    LS_TRY(ls_host_reserve(host, (job.buckets.per_side + 1) * sizeof(size_t), floats * sizeof(float)));
    job.buckets.starts = (void *)host->workspace;
    ls_buckets_find(job.buckets, node->attr.max_distance, host->pass->longest);
    job.tasks = ls_task_count(host->pass->samples * node->attr.heads,
                              host->pass->tokens * node->in_type[QKV].width, ls_pool_threads(host->pool));
    ls_pool_run(host->pool, job.tasks, attention_task, &job);
    return LS_OK;
}

static ls_status attention_run(const ls_call *call) {
    return run_heads((attention_job){.call = call, .attend = forward_head}, 2, 1, FORWARD_QUERIES);
}

static ls_status backward_run(const ls_call *call) {
    return run_heads((attention_job){.call = call, .attend = backward_head}, 5, 3, LS_BLOCK);
}

static bool backward_infer(ls_node *node) {
    node->type.width += ls_type_size(node->in_type[BIAS]);
    return true;
}

/* A token's row of the result is the gradient of its qkv, and then its query's share of the bias's. */
static const ls_op backward = {
    .name = "attention_grad", .kind = LS_OP_SAMPLEWISE, .infer = backward_infer, .run = backward_run};

static bool attention_infer(ls_node *node) {
    ls_type qkv = node->in_type[QKV], bias = node->in_type[BIAS];
    size_t heads = node->attr.heads;
    node->type.rows = node->attr.first_row_only ? LS_ROWS_SAMPLE : LS_ROWS_TOKEN;
    node->type.width /= 3;
    if (node->in[BIAS] &&
        (bias.width != heads || !ls_buckets_are_valid(bias.height, node->attr.max_distance)))
        return false;
    return qkv.rows == LS_ROWS_TOKEN && heads > 0 && qkv.width % (3 * heads) == 0;
}

static void attention_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                           ls_value *din) {
    (void)result;
    ls_value bias = node->in[BIAS];
    ls_value all =
        ls_graph_add(graph, (ls_node){.op = &backward, .in = {node->in[QKV], bias, dy}, .attr = node->attr});
    size_t width = node->in_type[QKV].width;
    din[QKV] = bias ? ls_columns(graph, all, 0, width) : all;
    if (bias)
        ls_sum_columns(graph, ls_columns(graph, all, width, ls_type_size(node->in_type[BIAS])), 0, bias);
}

const ls_op ls_op_attention = {.name = "attention",
                               .kind = LS_OP_SAMPLEWISE,
                               .can_narrow = true,
                               .infer = attention_infer,
                               .grad = attention_grad,
                               .run = attention_run};

ls_value ls_attend(ls_graph *graph, ls_value qkv, ls_attention_options options) {
    ls_attributes attr = {.heads = options.heads,
                          .window = options.window,
                          .max_distance = options.max_distance,
                          .dropout_rate = options.dropout_rate,
                          .dropout_site = graph->dropout_sites++};
    return ls_graph_add(graph, (ls_node){.op = &ls_op_attention, .in = {qkv, options.bias}, .attr = attr});
}

ls_value ls_attention(ls_graph *graph, ls_value qkv, size_t heads, float dropout_rate) {
    return ls_attend(graph, qkv, (ls_attention_options){.heads = heads, .dropout_rate = dropout_rate});
}
