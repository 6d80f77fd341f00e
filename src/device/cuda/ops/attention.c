#include "device/cuda/ops/attention.h"

#include "device/cuda/ops/launchers.h"
#include "graph/ops/attention_head.h"

enum {
    Q = LS_ATTENTION_Q,
    BIAS = LS_ATTENTION_BIAS,
    KV = LS_ATTENTION_KV,
    DY,
    PAGES = DY,
    INDEX
};

enum {
    MOST_HELD_TILES = 8, /* 512 keys */
    MAX_REACH = 1 << 20  /* of a bias, whose values are laid out for each distance */
};

/* For texts of up to `longest` tokens. */
static ls_status spread_bias(const ls_cuda_call *call, ls_cuda_bias *bias, size_t longest) {
    const ls_attributes *attr = &call->node->attr;
    size_t starts[LS_MAX_BUCKETS + 1];
    ls_buckets buckets = ls_buckets_of(call->node->in_type[BIAS].height, attr->causal);
    if (buckets.per_side > LS_MAX_BUCKETS)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the position bias has %zu buckets a side, and the CUDA device takes at most %d",
                       buckets.per_side, LS_MAX_BUCKETS);
    if (LS_MIN(attr->max_distance, longest) > MAX_REACH)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the position bias spans %zu tokens, and the CUDA device takes at most %d",
                       attr->max_distance, MAX_REACH);
    buckets.starts = starts;
    ls_buckets_find(buckets, attr->max_distance, longest);
    *bias = (ls_cuda_bias){.reach = (int)LS_MAX(starts[buckets.per_side - 1], 1),
                           .per_side = (int)buckets.per_side};
    size_t floats = attr->heads * (2 * (size_t)bias->reach + 1);
    LS_TRY(ls_cuda_scratch(call->device, &bias->line, floats * sizeof(float)));
    LS_TRY(ls_cuda_scratch(call->device, &bias->starts, (buckets.per_side + 1) * sizeof(int32_t)));
    ls_bias_spread spread = {*bias, call->in[BIAS], (int)attr->heads, .causal = attr->causal};
    for (size_t b = 0; b <= buckets.per_side; b++)
        spread.starts[b] = b < buckets.per_side ? (int32_t)starts[b] : LS_FAR;
    return LS_CUDA_RUN(call, "spread_bias", ls_cuda_thread_each(floats + buckets.per_side), spread);
}

/* `longest` bounds the keys. */
static ls_status describe(ls_cuda_attention *a, const ls_cuda_call *call, size_t longest) {
    const ls_node *node = call->node;
    const ls_attributes *attr = &node->attr;
    size_t depth = ls_attention_depth(node), kv = node->in[KV] ? KV : Q;
    size_t seen = attr->window ? LS_MIN(longest, 2 * attr->window + LS_OWN_ROWS + LS_TILE) : longest;
    const float *keys = (const float *)call->in[kv] + (node->in[KV] ? 0 : attr->heads * depth);
    *a = (ls_cuda_attention){.q = call->in[Q],
                             .k = keys,
                             .v = keys + attr->key_heads * depth,
                             .out = call->out,
                             .q_row = node->in_type[Q].width,
                             .kv_row = node->in_type[kv].width,
                             .out_row = node->type.width,
                             .query_offsets = ls_cuda_offsets(call, node->in_type[Q].rows),
                             .key_offsets = ls_cuda_offsets(call, node->in_type[kv].rows),
                             .samples = (int)call->pass->samples,
                             .heads = (int)attr->heads,
                             .key_heads = (int)attr->key_heads,
                             .depth = (int)depth,
                             .window = attr->window && attr->window < LS_FAR ? (int)attr->window : LS_FAR,
                             .causal = attr->causal,
                             .first_row_only = attr->first_row_only,
                             .last_row_only = attr->last_row_only,
                             .scale = ls_head_of(NULL, attr, depth).scale,
                             .mask = ls_cuda_mask(call),
                             .tiles = (int)ls_ceil_div(call->pass->longest, LS_OWN_ROWS),
                             .held_tiles = (int)LS_MIN(ls_ceil_div(seen, LS_TILE), (size_t)MOST_HELD_TILES),
                             .new_keys = ls_row_count(call->pass, node->in_type[kv]),
                             .of_source = node->in[KV] != 0};
    if (depth > LS_BLOCK)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "attention's heads are %zu wide, and the CUDA device takes at most %d", depth,
                       LS_BLOCK);
    return call->in[BIAS] ? spread_bias(call, &a->bias, longest) : LS_OK;
}

static ls_cuda_shape shape_of(const ls_cuda_attention *a, int heads, int held_tiles) {
    return (ls_cuda_shape){.x = (size_t)a->samples * heads * a->tiles,
                           .y = ls_ceil_div(a->depth, LS_TILE),
                           .threads = LS_ATTENTION_THREADS,
                           .shared_bytes = (LS_TILES_FLOATS + (size_t)held_tiles * LS_OWN_ROWS * LS_TILE) *
                                           sizeof(float)};
}

static ls_status attend(const ls_cuda_call *call, ls_cuda_attention *a) {
    if (a->first_row_only || a->last_row_only)
        a->tiles = 1;
    return LS_CUDA_RUN(call, "attend", shape_of(a, a->heads, a->held_tiles), *a);
}

ls_status ls_cuda_attention_forward(ls_cuda_call *call) {
    ls_cuda_attention a;
    LS_TRY(describe(&a, call, call->pass->longest));
    return attend(call, &a);
}

/* The result holds the gradient of whichever operands have its kind of row. */
ls_status ls_cuda_attention_backward(ls_cuda_call *call) {
    const ls_node *node = call->node;
    ls_cuda_attention a;
    LS_TRY(describe(&a, call, call->pass->longest));
    a.dy = call->in[DY];
    a.dy_row = node->in_type[DY].width;
    a.dq = node->type.rows == node->in_type[Q].rows ? a.out : NULL;
    a.dbias = call->in[BIAS] ? a.out + a.q_row : NULL;
    LS_TRY(ls_cuda_scratch(call->device, &a.statistics,
                           ls_row_count(call->pass, node->in_type[Q]) * a.heads * sizeof *a.statistics));
    ls_cuda_shape by_queries = shape_of(&a, a.heads, a.held_tiles);
    by_queries.y = a.dq ? by_queries.y : 1;
    LS_TRY(LS_CUDA_RUN(call, "attend_back_to_queries", by_queries, a));
    if (a.of_source && a.dq)
        return LS_OK;
    a.dk = a.out + (a.of_source ? 0 : (size_t)a.heads * a.depth);
    a.dv = a.dk + (size_t)a.key_heads * a.depth;
    return LS_CUDA_RUN(call, "attend_back_to_keys", shape_of(&a, a.key_heads, 0), a);
}

/* Only the device knows how long the cached texts are. */
ls_status ls_cuda_cached_attention(ls_cuda_call *call) {
    ls_cuda_attention a;
    LS_TRY(describe(&a, call, LS_FAR));
    a.pages = (float *)call->in[PAGES] + call->node->attr.page_offset;
    a.index = call->in[INDEX];
    a.page_size = call->node->attr.page_size;
    LS_TRY(LS_CUDA_RUN(call, "append_to_cache", ls_cuda_thread_each(a.new_keys * a.key_heads * a.depth), a));
    return attend(call, &a);
}
