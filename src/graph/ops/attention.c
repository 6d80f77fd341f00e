/* Attention within each sample, and from a sample's tokens to its source. This file finds each head's
 * operands and deals the heads to threads; attention_head.c has the arithmetic. */
#include "graph/ops.h"
#include "graph/ops/attention_head.h"

enum {
    Q = LS_ATTENTION_Q,
    BIAS = LS_ATTENTION_BIAS,
    KV = LS_ATTENTION_KV,
    DY
};

typedef struct attention_job {
    const ls_call *call;
    size_t depth, key_heads, sharing; /* `sharing` heads in a row have the same keys and values */
    size_t kv, first_key;             /* the input that holds the keys, and the column where they start */
    ls_buckets buckets;
    size_t tasks;
} attention_job;

/* A sample's rows in the two operands. */
typedef struct sample_rows {
    size_t index;
    ls_range queries, keys;
} sample_rows;

static ls_range rows_of(const ls_call *call, size_t input, size_t sample) {
    const int32_t *offsets = ls_host_offsets(call->host, call->node->in_type[input].rows);
    return (ls_range){(size_t)offsets[sample], (size_t)offsets[sample + 1]};
}

static float *take(float **scratch, size_t floats) {
    float *taken = *scratch;
    *scratch += floats;
    return taken;
}

/* The values' heads are numbered after the keys'. */
static const float *head_at(const attention_job *job, ls_range rows, size_t head) {
    size_t stride = job->call->node->in_type[job->kv].width;
    return (const float *)job->call->in[job->kv] + rows.begin * stride + job->first_key + head * job->depth;
}

/* The keys or values of one head, [length, depth]: as a matrix to multiply by, or as its transpose. */
static ls_packed pack_head(const attention_job *job, ls_range rows, size_t head, bool transposed,
                           float **scratch) {
    const ls_call *call = job->call;
    size_t length = rows.end - rows.begin, stride = call->node->in_type[job->kv].width;
    const float *x = head_at(job, rows, head);
    size_t k = transposed ? job->depth : length, n = transposed ? length : job->depth;
    ls_packed packed = {take(scratch, ls_packed_size(k, n)), k, n, {0}};
    (transposed ? ls_pack_transposed : ls_pack)(call->host->kernels, packed, x, stride, 0, length);
    return packed;
}

/* Those of the head that comes after `index`, which may be the next sample's first. */
static ls_head_operands next_operands(const attention_job *job, size_t sample, size_t index) {
    const ls_call *call = job->call;
    if (++index == call->node->attr.heads) {
        index = 0;
        if (++sample == call->host->pass->samples)
            return (ls_head_operands){0};
    }
    ls_range queries = rows_of(call, Q, sample), keys = rows_of(call, job->kv, sample);
    const float *k = head_at(job, keys, index / job->sharing);
    return (ls_head_operands){.q = (const float *)call->in[Q] + queries.begin * call->node->in_type[Q].width +
                                   index * job->depth,
                              .k = k,
                              .v = k + job->key_heads * job->depth,
                              .queries = queries.end - queries.begin,
                              .keys = index % job->sharing ? 0 : keys.end - keys.begin,
                              .kv_row = call->node->in_type[job->kv].width};
}

static ls_head shared_by_heads(const attention_job *job, const sample_rows *rows, size_t key_head,
                               float **scratch) {
    const ls_node *node = job->call->node;
    ls_head h = ls_head_of(job->call->host->kernels, &node->attr, job->depth);
    h.q_row = node->in_type[Q].width;
    h.queries.end = node->attr.first_row_only ? 1 : rows->queries.end - rows->queries.begin;
    h.length = rows->keys.end - rows->keys.begin;
    h.keys_transposed = pack_head(job, rows->keys, key_head, true, scratch);
    return h;
}

/* Returns the scratch that is left. */
static float *choose_head(const attention_job *job, const sample_rows *rows, size_t index, ls_head *h,
                          float *scratch) {
    const ls_call *call = job->call;
    h->q = (const float *)call->in[Q] + rows->queries.begin * h->q_row + index * job->depth;
    h->next = next_operands(job, rows->index, index);
    h->mask = ls_host_mask(call->host, call->node, rows->index, index);
    if (call->in[BIAS]) {
        float *centre = take(&scratch, 2 * ls_round_up(h->length, LS_LANES)) + h->length;
        ls_buckets_spread(job->buckets, centre, h->length, (const float *)call->in[BIAS] + index,
                          call->node->attr.heads);
        h->bias = centre;
    }
    return scratch;
}

/* Where a head starts in the forward result, and in its gradient. */
static size_t result_at(const attention_job *job, const sample_rows *rows, size_t index) {
    const ls_attributes *attr = &job->call->node->attr;
    return ((attr->first_row_only ? rows->index : rows->queries.begin) * attr->heads + index) * job->depth;
}

static void forward_heads(const attention_job *job, const sample_rows *rows, ls_range heads, float *scratch) {
    size_t key_head = heads.begin / job->sharing;
    ls_head h = shared_by_heads(job, rows, key_head, &scratch);
    h.values = pack_head(job, rows->keys, job->key_heads + key_head, false, &scratch);
    for (size_t index = heads.begin; index < heads.end; index++) {
        float *result = (float *)job->call->out + result_at(job, rows, index);
        ls_head_forward(&h, result, job->call->node->type.width, choose_head(job, rows, index, &h, scratch));
    }
}

/* Where only the first row was a query. */
static void clear_other_queries(const ls_head *h, const ls_head_gradients *d, size_t buckets) {
    for (size_t token = 1; token < h->length; token++) {
        memset(d->q + token * d->row, 0, h->depth * sizeof(float));
        for (size_t bucket = 0; bucket < buckets; bucket++)
            d->bias[token * d->row + bucket * d->bias_step] = 0;
    }
}

/* The result holds the gradient of whichever operands have its kind of row. The heads that share keys add to
 * their gradient in ascending order. */
static void backward_heads(const attention_job *job, const sample_rows *rows, ls_range heads,
                           float *scratch) {
    const ls_call *call = job->call;
    const ls_node *node = call->node;
    size_t key_head = heads.begin / job->sharing;
    bool of_queries = node->type.rows == node->in_type[Q].rows;
    ls_head h = shared_by_heads(job, rows, key_head, &scratch);
    ls_head_gradients d = {.dy_row = node->in_type[DY].width,
                           .row = node->type.width,
                           .bias_step = node->attr.heads,
                           .buckets = job->buckets};
    float *out = (float *)call->out + (of_queries ? rows->queries : rows->keys).begin * d.row;
    d.values_transposed = pack_head(job, rows->keys, job->key_heads + key_head, true, &scratch);
    if (of_queries)
        d.keys = pack_head(job, rows->keys, key_head, false, &scratch);
    if (node->type.rows == node->in_type[job->kv].rows) {
        d.k = out + job->first_key + key_head * job->depth;
        d.v = d.k + job->key_heads * job->depth;
    }
    for (size_t index = heads.begin; index < heads.end; index++) {
        d.dy = (const float *)call->in[DY] + result_at(job, rows, index);
        d.q = of_queries ? out + index * job->depth : NULL;
        d.bias = call->in[BIAS] ? out + h.q_row + index : out;
        d.accumulate = index > heads.begin;
        if (node->attr.first_row_only && d.q)
            clear_other_queries(&h, &d, node->in_type[BIAS].height);
        ls_head_backward(&h, &d, choose_head(job, rows, index, &h, scratch));
    }
}

/* A backward task takes all the heads that share keys, or none of them. */
static size_t heads_together(const attention_job *job) {
    return job->call->in[DY] ? job->sharing : 1;
}

static void attention_task(void *argument, size_t task, size_t thread) {
    const attention_job *job = argument;
    const ls_call *call = job->call;
    size_t heads = call->node->attr.heads;
    ls_range pairs = ls_piece(call->host->pass->samples * heads, heads_together(job), job->tasks, task);
    for (size_t pair = pairs.begin, count; pair < pairs.end; pair += count) {
        size_t sample = pair / heads, index = pair % heads;
        sample_rows rows = {sample, rows_of(call, Q, sample), rows_of(call, job->kv, sample)};
        count = LS_MIN(job->sharing - index % job->sharing, pairs.end - pair);
        if (rows.queries.begin == rows.queries.end) /* a source that generation has read already */
            continue;
        (call->in[DY] ? backward_heads : forward_heads)(job, &rows, (ls_range){index, index + count},
                                                        ls_host_scratch(call->host, thread));
    }
}

/* Packed keys and values, a line of biases, and the head's own. */
static size_t scratch_floats(const attention_job *job) {
    size_t longest = job->call->host->pass->longest, window = job->call->node->attr.window;
    size_t length = ls_round_up(longest, LS_LANES), packed = ls_packed_size(length, job->depth);
    return 2 * length + (job->call->in[DY]
                             ? 3 * packed + ls_head_backward_scratch(longest, window, job->depth)
                             : 2 * packed + ls_head_forward_scratch(longest, window));
}

static ls_status attention_run(const ls_call *call) {
    ls_host *host = call->host;
    const ls_node *node = call->node;
    attention_job job = {call, ls_attention_depth(node), node->attr.key_heads, .kv = node->in[KV] ? KV : Q,
                         .buckets = ls_buckets_of(node->in_type[BIAS].height, node->attr.causal)};
    job.sharing = node->attr.heads / job.key_heads;
    job.first_key = node->in[KV] ? 0 : node->attr.heads * job.depth;
    LS_TRY(ls_host_reserve(host, (job.buckets.per_side + 1) * sizeof(size_t),
                           scratch_floats(&job) * sizeof(float)));
    job.buckets.starts = (void *)host->workspace;
    ls_buckets_find(job.buckets, node->attr.max_distance, host->pass->longest);
    size_t floats = ls_row_count(host->pass, node->in_type[Q]) * node->in_type[Q].width +
                    ls_row_count(host->pass, node->in_type[KV]) * node->in_type[KV].width;
    job.tasks = ls_task_count(host->pass->samples * node->attr.heads / heads_together(&job), floats,
                              ls_pool_threads(host->pool));
    ls_pool_run(host->pool, job.tasks, attention_task, &job);
    return LS_OK;
}

static ls_value add_backward(ls_graph *graph, const ls_op *op, const ls_node *node, ls_value dy) {
    ls_node backward = *node;
    backward.op = op;
    backward.in[DY] = dy;
    return ls_graph_append(graph, backward);
}

static bool heads_fit(const ls_attributes *attr) {
    return attr->heads > 0 && attr->heads % attr->key_heads == 0;
}

/* Within a sample. */

static bool backward_infer(ls_node *node) {
    node->type.width += ls_type_size(node->in_type[BIAS]);
    return true;
}

/* A token's row of the result is the gradient of its qkv, and then its query's share of the bias's. */
static const ls_op backward = {
    .name = "attention_grad", .kind = LS_OP_SAMPLEWISE, .infer = backward_infer, .run = attention_run};

static bool attention_infer(ls_node *node) {
    const ls_attributes *attr = &node->attr;
    ls_type qkv = node->in_type[Q], bias = node->in_type[BIAS];
    if (!heads_fit(attr) || qkv.width % (attr->heads + 2 * attr->key_heads) != 0)
        return false;
    node->type.rows = attr->first_row_only ? LS_ROWS_SAMPLE : qkv.rows;
    node->type.width = attr->heads * ls_attention_depth(node);
    if (node->in[BIAS] &&
        (bias.width != attr->heads || !(attr->causal ? ls_causal_buckets_are_valid : ls_buckets_are_valid)(
                                          bias.height, attr->max_distance)))
        return false;
    return qkv.rows == LS_ROWS_TOKEN || qkv.rows == LS_ROWS_SOURCE;
}

static void attention_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                           ls_value *din) {
    (void)result;
    ls_value bias = node->in[BIAS], all = add_backward(graph, &backward, node, dy);
    size_t width = node->in_type[Q].width;
    din[Q] = bias ? ls_columns(graph, all, 0, width) : all;
    if (bias)
        ls_sum_columns(graph, ls_columns(graph, all, width, ls_type_size(node->in_type[BIAS])), 0, bias);
}

const ls_op ls_op_attention = {.name = "attention",
                               .kind = LS_OP_SAMPLEWISE,
                               .can_narrow = true,
                               .infer = attention_infer,
                               .grad = attention_grad,
                               .run = attention_run};

/* To the source. The two gradients have different kinds of row, so each is an op, and makes the scores again.
 */

static bool source_backward_infer(ls_node *node) {
    node->type = node->in_type[KV];
    return true;
}

static const ls_op query_backward = {
    .name = "cross_attention_query_grad", .kind = LS_OP_SAMPLEWISE, .run = attention_run};

static const ls_op source_backward = {.name = "cross_attention_source_grad",
                                      .kind = LS_OP_SAMPLEWISE,
                                      .infer = source_backward_infer,
                                      .run = attention_run};

static bool cross_infer(ls_node *node) {
    const ls_attributes *attr = &node->attr;
    ls_type q = node->in_type[Q], kv = node->in_type[KV];
    return q.rows == LS_ROWS_TOKEN && kv.rows == LS_ROWS_SOURCE && heads_fit(attr) &&
           q.width % attr->heads == 0 && kv.width == 2 * attr->key_heads * ls_attention_depth(node) &&
           !attr->causal && !attr->window && !node->in[BIAS];
}

static void cross_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[KV] = add_backward(graph, &source_backward, node, dy);
    din[Q] = add_backward(graph, &query_backward, node, dy);
}

const ls_op ls_op_cross_attention = {.name = "cross_attention",
                                     .kind = LS_OP_SAMPLEWISE,
                                     .infer = cross_infer,
                                     .grad = cross_grad,
                                     .run = attention_run};

static ls_value add_attention(ls_graph *graph, const ls_op *op, ls_value q, ls_value kv,
                              ls_attention_options options) {
    ls_attributes attr = {.heads = options.heads,
                          .key_heads = options.key_heads ? options.key_heads : options.heads,
                          .causal = options.causal,
                          .scale = options.scale,
                          .window = options.window,
                          .max_distance = options.max_distance,
                          .dropout_rate = options.dropout_rate,
                          .dropout_site = graph->dropout_sites++};
    return ls_graph_append(graph, (ls_node){.op = op, .in = {q, options.bias, kv}, .attr = attr});
}

ls_value ls_attend(ls_graph *graph, ls_value qkv, ls_attention_options options) {
    return add_attention(graph, &ls_op_attention, qkv, 0, options);
}

ls_value ls_attend_to_source(ls_graph *graph, ls_value q, ls_value kv, ls_attention_options options) {
    return add_attention(graph, &ls_op_cross_attention, q, kv, options);
}

ls_value ls_attention(ls_graph *graph, ls_value qkv, size_t heads, float dropout_rate) {
    return ls_attend(graph, qkv, (ls_attention_options){.heads = heads, .dropout_rate = dropout_rate});
}
