/* The scores never leave scratch: the backward pass makes them again, and their dropout mask too. An unseen
 * key's weight is +0, which changes no sum, so skipping any of them keeps the bits. */
#include "graph/ops/attention_head.h"

#include <math.h>

/* The most queries at a time. The backward pass sums over queries, so it holds a block of 256 of them. */
enum {
    FORWARD_QUERIES = 48,
    CAUSAL_QUERIES = 32 /* fewer, since each strip computes half a square of scores that are then masked */
};

/* A head whose keys have at most this many floats keeps them, and its values, in the L2 cache. */
enum {
    SMALL_HEAD = 512 * 64,
    SHORT_TEXT = 32 /* so few scores that all of them fit L1, and each call costs as much as its work */
};

/* The scores that are held at once: some queries, by the keys that any of them sees. The first key is a
 * multiple of 16, so that a key's lane follows from its position. */
typedef struct tile {
    size_t first, count;
    ls_range keys;
    size_t width, stride;
} tile;

ls_head ls_head_of(const ls_kernels *kernels, const ls_attributes *attr, size_t depth) {
    return (ls_head){.kernels = kernels,
                     .depth = depth,
                     .window = attr->window,
                     .causal = attr->causal,
                     .scale = attr->scale > 0 ? attr->scale : 1 / sqrtf((float)depth),
                     .mask.scale = 1};
}

static size_t tile_size(size_t longest, size_t window, size_t queries) {
    size_t length = ls_round_up(longest, LS_LANES);
    size_t keys = window && window < length ? LS_MIN(length, queries + 2 * (window + LS_LANES)) : length;
    return LS_MIN(queries, length) * keys;
}

size_t ls_head_forward_scratch(size_t longest, size_t window) {
    return tile_size(longest, window, FORWARD_QUERIES);
}

size_t ls_head_backward_scratch(size_t longest, size_t window, size_t depth) {
    return 3 * tile_size(longest, window, LS_BLOCK) +
           ls_packed_size(LS_MIN(longest, (size_t)LS_BLOCK), depth);
}

static bool has_window(const ls_head *h) {
    return h->window && h->window < h->length;
}

static ls_range keys_seen(const ls_head *h, size_t query) {
    ls_range seen = {0, h->causal ? query + 1 : h->length};
    if (has_window(h))
        seen = (ls_range){query < h->window ? 0 : query + 1 - h->window, LS_MIN(query + h->window, seen.end)};
    return seen;
}

static tile tile_at(const ls_head *h, size_t first, size_t most) {
    size_t count = LS_MIN(h->queries.end - first, most);
    ls_range keys = {keys_seen(h, first).begin / LS_LANES * LS_LANES, keys_seen(h, first + count - 1).end};
    size_t width = keys.end - keys.begin;
    return (tile){first, count, keys, width, ls_round_up(width, LS_LANES)};
}

static const float *query_at(const ls_head *h, size_t position) {
    return h->q + (position - h->queries.begin) * h->q_row;
}

/* scores = a[queries, depth] b[depth, keys] */
static void score(const ls_head *h, const tile *t, float *scores, const float *a, size_t a_row, ls_packed b) {
    ls_product_block block = {.m = t->count,
                              .n = ls_round_up(t->width, LS_LANES),
                              .a = a,
                              .a_row = a_row,
                              .a_step = 1,
                              .c = scores,
                              .c_row = t->stride};
    ls_multiply(h->kernels, block, b, t->keys.begin);
}

/* c[queries, depth] = scores b[keys, depth] */
static void sum_over_keys(const ls_head *h, const tile *t, float *c, size_t c_row, const float *scores,
                          ls_packed b) {
    ls_product_block block = {
        .m = t->count, .n = h->depth, .a = scores, .a_row = t->stride, .a_step = 1, .c = c, .c_row = c_row};
    ls_multiply_rows(h->kernels, block, b, t->keys.begin, t->keys.end);
}

static void scale_and_add_bias(const ls_head *h, const tile *t, float *scores) {
    for (size_t query = t->first; query < t->first + t->count; query++, scores += t->stride) {
        ls_range seen = keys_seen(h, query);
        float *own = scores + (seen.begin - t->keys.begin);
        h->kernels->scale_add(own, own, h->scale, h->bias - (query - seen.begin), seen.end - seen.begin);
    }
}

static void mask_unseen_keys(const ls_head *h, const tile *t, float *scores) {
    for (size_t query = t->first; query < t->first + t->count; query++, scores += t->stride) {
        ls_range seen = keys_seen(h, query);
        h->kernels->fill(scores, -INFINITY, seen.begin - t->keys.begin);
        h->kernels->fill(scores + (seen.end - t->keys.begin), -INFINITY, t->keys.end - seen.end);
    }
}

/* A score's place in the dropout mask is its place among all of the head's, whichever are computed. */
static void drop(const ls_head *h, const tile *t, float *kept, const float *p) {
    size_t length = ls_round_up(h->length, LS_LANES), width = ls_round_up(t->width, LS_LANES);
    size_t rows = width == length ? t->count : 1;
    for (size_t row = 0; row < t->count; row += rows)
        h->kernels->dropout(kept + row * t->stride, p + row * t->stride, rows * width, &h->mask,
                            (t->first + row) * length + t->keys.begin);
}

/* With a bias the scores are scaled first; without one, softmax does it. */
static float softmax_scale(const ls_head *h) {
    return h->bias ? 1 : h->scale;
}

static bool drops(const ls_head *h) {
    return h->mask.scale != 1;
}

/* A head's rows lie too far apart for the hardware to foresee. A tile asks for as many as it has queries,
 * from `first` on, of the `rows` that x has. Inlined, since gcc may drop a call that only prefetches. */
static inline __attribute__((always_inline)) void prefetch(const ls_head *h, const tile *t, const float *x,
                                                           size_t stride, size_t first, size_t rows) {
    for (size_t row = first; row < LS_MIN(first + t->count, rows); row++)
        for (size_t i = 0; i < h->depth; i += LS_LANES)
            __builtin_prefetch(x + row * stride + i, 0, 2);
}

/* Fills p and, if any dropout applies, `kept` with p after it. The prefetches lie between the steps, because
 * a longer burst of them stalls. */
static void probabilities(const ls_head *h, const tile *t, float *p, float *kept) {
    size_t row = t->first - h->queries.begin, rows = h->queries.end - h->queries.begin;
    prefetch(h, t, h->next.k, h->next.kv_row, row, h->next.keys);
    score(h, t, p, query_at(h, t->first), h->q_row, h->keys_transposed);
    prefetch(h, t, h->next.v, h->next.kv_row, row, h->next.keys);
    if (h->bias)
        scale_and_add_bias(h, t, p);
    if (has_window(h))
        mask_unseen_keys(h, t, p);
    size_t seen = h->causal ? t->first + 1 - t->keys.begin : t->width;
    h->kernels->softmax_scores(p, t->count, t->stride, t->width, seen, softmax_scale(h));
    if (row + t->count < rows)
        prefetch(h, t, h->q, h->q_row, row + t->count, rows);
    else
        prefetch(h, t, h->next.q, h->q_row, 0, h->next.queries);
    if (drops(h))
        drop(h, t, kept, p);
}

/* How many of the queries that are `left` to take at once. A small head takes one row of a product's tiles,
 * so that the scores stay in L1, and deals the last rows evenly. A large one shares each key among `most`. */
static size_t queries_at_once(const ls_head *h, size_t left, size_t most) {
    if (h->length <= SHORT_TEXT || h->length * h->depth > SMALL_HEAD)
        return LS_MIN(left, most);
    if (left <= LS_TILE_ROWS)
        return left;
    return LS_MIN((left + 1) / 2, (size_t)LS_TILE_ROWS);
}

void ls_head_forward(const ls_head *h, float *result, size_t result_row, float *scratch) {
    size_t most = h->causal ? CAUSAL_QUERIES : FORWARD_QUERIES, rows = h->queries.end - h->queries.begin;
    for (size_t row = 0; row < rows;) {
        tile t = tile_at(h, h->queries.begin + row, queries_at_once(h, rows - row, most));
        prefetch(h, &t, result, result_row, row, rows);
        probabilities(h, &t, scratch, scratch);
        sum_over_keys(h, &t, result + row * result_row, result_row, scratch, h->values);
        row += t.count;
    }
}

/* The backward pass takes a causal tile in strips, which stop at their last query's key. */
static size_t strip_height(const ls_head *h) {
    return h->causal ? CAUSAL_QUERIES : LS_BLOCK;
}

static tile strip_at(const ls_head *h, const tile *t, size_t row) {
    tile strip = tile_at(h, t->first + row, strip_height(h));
    strip.keys.begin = t->keys.begin;
    strip.width = strip.keys.end - strip.keys.begin;
    strip.stride = t->stride;
    return strip;
}

/* c[keys, depth] (+)= scores^T rows[queries, depth]. The keys that a strip is the first to see take their
 * terms from that strip on. */
static void sum_over_queries(const ls_head *h, const tile *t, const ls_head_gradients *d, float *c,
                             const float *scores, const float *rows, size_t stride, float *scratch) {
    ls_packed b = {scratch, t->count, h->depth, {0}};
    ls_pack(h->kernels, b, rows, stride, 0, t->count);
    for (size_t row = 0, key = t->keys.begin; row < t->count; row += strip_height(h)) {
        size_t end = strip_at(h, t, row).keys.end;
        ls_product_block block = {.m = end - key,
                                  .n = h->depth,
                                  .a = scores + row * t->stride + (key - t->keys.begin),
                                  .a_row = 1,
                                  .a_step = t->stride,
                                  .c = c + key * d->row,
                                  .c_row = d->row,
                                  .accumulate = d->accumulate || t->first > 0};
        ls_multiply_rows(h->kernels, block, b, row, t->count);
        key = end;
    }
}

static void bias_backward(const ls_head *h, const tile *t, const ls_head_gradients *d, float *ds) {
    for (size_t query = t->first; query < t->first + t->count; query++, ds += t->stride) {
        ls_buckets_gather(d->buckets, h->kernels, d->bias + query * d->row, d->bias_step, ds, t->keys, query);
        h->kernels->scale(ds, ds, h->scale, t->width);
    }
}

/* Fills p, `kept` and the scores' gradient ds, and from that the queries' and the bias's. */
static void strip_backward(const ls_head *h, const tile *t, const ls_head_gradients *d, float *p, float *kept,
                           float *ds) {
    prefetch(h, t, d->dy, d->dy_row, t->first, h->queries.end);
    probabilities(h, t, p, kept);
    if (d->q)
        prefetch(h, t, d->q, d->row, t->first, h->queries.end);
    score(h, t, ds, d->dy + t->first * d->dy_row, d->dy_row, d->values_transposed);
    h->kernels->softmax_grad(ds, ds, p, kept, t->count, t->stride, t->width, softmax_scale(h));
    if (h->bias)
        bias_backward(h, t, d, ds);
    if (d->q)
        sum_over_keys(h, t, d->q + t->first * d->row, d->row, ds, d->keys);
}

/* Zeroes what no tile writes, and what a tile adds to although the first did not write it. */
static void clear_later_keys(const ls_head *h, const ls_head_gradients *d) {
    for (size_t key = tile_at(h, 0, LS_BLOCK).keys.end; key < h->length; key++) {
        memset(d->k + key * d->row, 0, h->depth * sizeof(float));
        memset(d->v + key * d->row, 0, h->depth * sizeof(float));
    }
}

void ls_head_backward(const ls_head *h, const ls_head_gradients *d, float *scratch) {
    if (d->k && !d->accumulate)
        clear_later_keys(h, d);
    for (size_t first = 0; first < h->queries.end; first += LS_BLOCK) {
        tile t = tile_at(h, first, LS_BLOCK);
        size_t size = t.count * t.stride;
        float *p = scratch, *kept = drops(h) ? p + size : p, *ds = p + 2 * size, *spare = ds + size;
        for (size_t row = 0; row < t.count;) {
            tile part = strip_at(h, &t, row);
            for (size_t end = row + part.count; row < end; row += part.count) {
                size_t at = row * t.stride;
                part.first = first + row;
                part.count = queries_at_once(h, end - row, LS_BLOCK);
                strip_backward(h, &part, d, p + at, kept + at, ds + at);
            }
        }
        if (d->k) {
            sum_over_queries(h, &t, d, d->v, kept, d->dy + first * d->dy_row, d->dy_row, spare);
            sum_over_queries(h, &t, d, d->k, ds, query_at(h, first), h->q_row, spare);
        }
    }
}
