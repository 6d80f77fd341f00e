#include "graph/ops/cached_attention.h"

#include "graph/ops.h"
#include "graph/ops/attention_head.h"

enum {
    Q = LS_ATTENTION_Q,
    BIAS = LS_ATTENTION_BIAS,
    KV = LS_ATTENTION_KV,
    PAGES,
    INDEX
};

typedef struct cached_job {
    const ls_call *call;
    size_t depth;
    size_t kv, first_key; /* the input that holds the new keys, and the column where they start */
    ls_buckets buckets;
    size_t tasks;
} cached_job;

/* One head's keys and values for one sample. */
typedef struct cached_head {
    ls_paging by_columns, by_rows;
    ls_packed keys_transposed, values;
    size_t length;
} cached_head;

/* A head's floats in a page: its keys, then its values. */
static size_t head_size(size_t depth) {
    return ls_packed_size(depth, LS_PAGE_POSITIONS) + ls_packed_size(LS_PAGE_POSITIONS, depth);
}

static ls_cached_text text_of(const ls_call *call, size_t sample) {
    const ls_cache_entry *entry = (const ls_cache_entry *)call->in[INDEX] + sample;
    return call->in[KV] ? entry->source : entry->tokens;
}

static ls_range rows_of(const ls_call *call, size_t input, size_t sample) {
    const int32_t *offsets = ls_host_offsets(call->host, call->node->in_type[input].rows);
    return (ls_range){(size_t)offsets[sample], (size_t)offsets[sample + 1]};
}

static void find_head(cached_head *head, const cached_job *job, size_t sample, size_t key_head) {
    const ls_call *call = job->call;
    const ls_attributes *attr = &call->node->attr;
    ls_cached_text text = text_of(call, sample);
    const int32_t *pages = (const int32_t *)call->in[INDEX] + text.pages;
    float *keys = (float *)call->in[PAGES] + attr->page_offset + key_head * head_size(job->depth);
    float *values = keys + ls_packed_size(job->depth, LS_PAGE_POSITIONS);
    size_t room = ls_round_up((size_t)text.length, LS_PAGE_POSITIONS);
    *head = (cached_head){.by_columns = {pages, attr->page_size, true},
                          .by_rows = {pages, attr->page_size, false},
                          .keys_transposed = {keys, job->depth, room, {.paging = &head->by_columns}},
                          .values = {values, room, job->depth, {.paging = &head->by_rows}},
                          .length = (size_t)text.length};
}

static void append_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const cached_job *job = argument;
    const ls_call *call = job->call;
    size_t key_heads = call->node->attr.key_heads, stride = call->node->in_type[job->kv].width;
    ls_range pairs = ls_piece(call->host->pass->samples * key_heads, 1, job->tasks, task);
    for (size_t pair = pairs.begin; pair < pairs.end; pair++) {
        ls_range rows = rows_of(call, job->kv, pair / key_heads);
        size_t count = rows.end - rows.begin;
        if (count == 0)
            continue;
        cached_head head;
        find_head(&head, job, pair / key_heads, pair % key_heads);
        const float *keys = (const float *)call->in[job->kv] + rows.begin * stride + job->first_key +
                            pair % key_heads * job->depth;
        ls_append_columns(call->host->kernels, head.keys_transposed, head.length - count, keys, stride,
                          count);
        ls_append_rows(call->host->kernels, head.values, head.length - count, keys + key_heads * job->depth,
                       stride, count);
    }
}

static void attend(const cached_job *job, size_t sample, size_t index, float *scratch) {
    const ls_call *call = job->call;
    const ls_attributes *attr = &call->node->attr;
    cached_head cached;
    find_head(&cached, job, sample, index / (attr->heads / attr->key_heads));
    ls_range rows = rows_of(call, Q, sample);
    if (attr->last_row_only)
        rows.begin = rows.end - 1;
    size_t end = (size_t)((const ls_cache_entry *)call->in[INDEX])[sample].tokens.length;

    ls_head head = ls_head_of(call->host->kernels, attr, job->depth);
    head.q_row = call->node->in_type[Q].width;
    head.q = (const float *)call->in[Q] + rows.begin * head.q_row + index * job->depth;
    head.queries = (ls_range){end - (rows.end - rows.begin), end};
    head.length = cached.length;
    head.keys_transposed = cached.keys_transposed;
    head.values = cached.values;
    if (call->in[BIAS]) { /* it is causal, so nothing lies past the centre */
        float *centre = scratch + head.length - 1;
        ls_buckets_spread(job->buckets, centre, head.length, (const float *)call->in[BIAS] + index,
                          attr->heads);
        head.bias = centre;
        scratch += ls_round_up(head.length, LS_LANES);
    }
    size_t width = call->node->type.width, row = attr->last_row_only ? sample : rows.begin;
    ls_head_forward(&head, (float *)call->out + row * width + index * job->depth, width, scratch);
}

static void attend_task(void *argument, size_t task, size_t thread) {
    const cached_job *job = argument;
    const ls_host *host = job->call->host;
    size_t heads = job->call->node->attr.heads;
    ls_range pairs = ls_piece(host->pass->samples * heads, 1, job->tasks, task);
    for (size_t pair = pairs.begin; pair < pairs.end; pair++)
        attend(job, pair / heads, pair % heads, ls_host_scratch(host, thread));
}

static ls_status cached_run(const ls_call *call) {
    ls_host *host = call->host;
    const ls_node *node = call->node;
    size_t samples = host->pass->samples, threads = ls_pool_threads(host->pool),
           depth = ls_attention_depth(node);
    cached_job job = {call, depth, call->in[KV] ? KV : Q, call->in[KV] ? 0 : node->attr.heads * depth,
                      .buckets = ls_buckets_of(node->in_type[BIAS].height, true)};
    size_t longest = host->pass->longest, all_keys = 0;
    for (size_t s = 0; s < samples; s++) {
        size_t length = (size_t)text_of(call, s).length;
        longest = LS_MAX(longest, length);
        all_keys += length;
    }
    /* By whole pages, so that scratch grows only when the cache does. */
    size_t room = ls_round_up(longest, LS_PAGE_POSITIONS);
    LS_TRY(ls_host_reserve(host, (job.buckets.per_side + 1) * sizeof(size_t),
                           (room + ls_head_forward_scratch(room, node->attr.window)) * sizeof(float)));
    job.buckets.starts = (void *)host->workspace;
    ls_buckets_find(job.buckets, node->attr.max_distance, longest);

    size_t new_keys = ls_row_count(host->pass, node->in_type[job.kv]), key_heads = node->attr.key_heads;
    job.tasks = ls_task_count(samples * key_heads, new_keys * 2 * key_heads * depth, threads);
    ls_pool_run(host->pool, job.tasks, append_task, &job);
    job.tasks = ls_task_count(samples * node->attr.heads, all_keys * 2 * node->type.width, threads);
    ls_pool_run(host->pool, job.tasks, attend_task, &job);
    return LS_OK;
}

static bool cached_infer(ls_node *node) {
    node->type.rows = node->attr.last_row_only ? LS_ROWS_SAMPLE : LS_ROWS_TOKEN;
    node->type.width = node->attr.heads * ls_attention_depth(node);
    return true;
}

static const ls_op cached_attention = {.name = "cached_attention",
                                       .kind = LS_OP_SAMPLEWISE,
                                       .can_narrow_to_last = true,
                                       .infer = cached_infer,
                                       .run = cached_run};

/* The pass. */

typedef struct page_plan {
    ls_value state[LS_STATES];
    size_t tokens, source; /* the floats of either kind of page that are taken so far */
} page_plan;

static ls_value use_cache(const ls_rewrite *rewrite, ls_value old) {
    page_plan *plan = rewrite->state;
    ls_node node = ls_rewrite_node(rewrite, old);
    bool own_tokens = node.op == &ls_op_attention && node.type.rows == LS_ROWS_TOKEN;
    if (!own_tokens && node.op != &ls_op_cross_attention)
        return ls_graph_append(rewrite->graph, node);
    if (own_tokens && !node.attr.causal) {
        rewrite->graph->status = ls_fail(LS_ERR_UNSUPPORTED, "attention that sees later tokens has no cache");
        return 0;
    }
    for (ls_state state = 0; state < LS_STATES; state++) {
        ls_node declaration = {.op = &ls_op_state, .attr.state = state, .type.dtype = LS_OPAQUE};
        if (!plan->state[state])
            plan->state[state] = ls_graph_append(rewrite->graph, declaration);
    }
    size_t *taken = own_tokens ? &plan->tokens : &plan->source;
    node.op = &cached_attention;
    node.in[PAGES] = plan->state[LS_STATE_CACHE_PAGES];
    node.in[INDEX] = plan->state[LS_STATE_CACHE_INDEX];
    node.attr.page_offset = *taken;
    *taken += node.attr.key_heads * head_size(ls_attention_depth(&node));
    return ls_graph_append(rewrite->graph, node);
}

ls_status ls_cache_attention(ls_program *program, size_t *page_size) {
    page_plan plan = {0};
    LS_TRY(ls_program_rewrite(program, use_cache, &plan));
    *page_size = LS_MAX(plan.tokens, plan.source);
    for (size_t v = 1; v < program->graph->node_count; v++)
        if (program->graph->nodes[v].op == &cached_attention)
            program->graph->nodes[v].attr.page_size = *page_size;
    return LS_OK;
}
