/* Attention, in the order of graph/ops/attention_head.c. Scores live only in registers and shared memory.
 * Softmax finds its maximum before its sum, so a block of queries goes over its keys once for each. The
 * backward pass is two kernels, so that each gradient's chains stay with one thread. */
#include "device/cuda/ops/attention_tile.h"
#include "graph/ops/cached_attention.h"

/* One sample, as one head sees it. */
typedef struct text {
    int sample, head, key_head;
    size_t query_row, key_row, result_row; /* the first of each */
    int first_query, end_query;            /* positions */
    int rows, length;                      /* in the queries' operand, and of the keys */
    const int32_t *pages;
} text;

LS_DEVICE ls_cached_text cached_text(const ls_cuda_attention *a, int sample) {
    const ls_cache_entry *entry = (const ls_cache_entry *)a->index + sample;
    return a->of_source ? entry->source : entry->tokens;
}

LS_DEVICE text text_of(const ls_cuda_attention *a, int sample, int head) {
    text t;
    t.sample = sample;
    t.head = head;
    t.key_head = head / (a->heads / a->key_heads);
    t.rows = a->query_offsets[sample + 1] - a->query_offsets[sample];
    t.query_row = (size_t)(a->last_row_only ? a->query_offsets[sample + 1] - 1 : a->query_offsets[sample]);
    t.key_row = (size_t)a->key_offsets[sample];
    bool one = a->first_row_only || a->last_row_only;
    t.result_row = one ? (size_t)sample : t.query_row;
    int queries = one ? LS_MIN(t.rows, 1) : t.rows;
    t.end_query = a->pages ? ((const ls_cache_entry *)a->index)[sample].tokens.length : queries;
    t.first_query = t.end_query - queries;
    t.length = a->pages ? cached_text(a, sample).length : a->key_offsets[sample + 1] - a->key_offsets[sample];
    t.pages = a->pages ? a->index + cached_text(a, sample).pages : NULL;
    return t;
}

LS_DEVICE float *cached_row(const ls_cuda_attention *a, const int32_t *pages, int key_head, bool value,
                            int key) {
    size_t row = (size_t)(2 * key_head + value) * LS_PAGE_POSITIONS + key % LS_PAGE_POSITIONS;
    return a->pages + (size_t)pages[key / LS_PAGE_POSITIONS] * a->page_size + row * a->depth;
}

/* In these four, `count` rows from a position on. */
LS_DEVICE strip keys_or_values(const ls_cuda_attention *a, const text *t, bool values, int key, int count) {
    strip rows = {NULL, a->pages ? (size_t)a->depth : a->kv_row, count};
    rows.first = a->pages ? cached_row(a, t->pages, t->key_head, values, key)
                          : (values ? a->v : a->k) + (t->key_row + key) * a->kv_row + t->key_head * a->depth;
    return rows;
}

LS_DEVICE strip queries_at(const ls_cuda_attention *a, const text *t, int query, int count) {
    strip rows = {a->q + (t->query_row + (query - t->first_query)) * a->q_row + t->head * a->depth, a->q_row,
                  count};
    return rows;
}

LS_DEVICE strip dy_at(const ls_cuda_attention *a, const text *t, int query, int count) {
    strip rows = {a->dy + (t->result_row + query) * a->dy_row + t->head * a->depth, a->dy_row, count};
    return rows;
}

LS_DEVICE bool sees(const ls_cuda_attention *a, const text *t, int query, int key) {
    return query < t->end_query && key < t->length && query - key < a->window &&
           key - query < (a->causal ? 1 : a->window);
}

/* With a bias the scores are scaled first; without one, softmax does it. */
LS_DEVICE float score_of(const ls_cuda_attention *a, const text *t, int query, int key, float dot) {
    if (!sees(a, t, query, key))
        return -INFINITY;
    if (!a->bias.line)
        return dot;
    int reach = a->bias.reach, distance = LS_MAX(-reach, LS_MIN(key - query, reach));
    return fmaf(dot, a->scale, a->bias.line[(size_t)t->head * (2 * reach + 1) + (reach + distance)]);
}

LS_DEVICE float term_of(const ls_cuda_attention *a, float score, float largest) {
    return vector_exp((score - largest) * (a->bias.line ? 1 : a->scale));
}

/* Bit 4 i + j is set if dropout takes that element of the patch. The own rows start at `own`. Elements that
 * share a counter are visited together: adjacent keys, or keys 32 apart. */
LS_DEVICE uint32_t dropped_in_patch(const ls_cuda_attention *a, const text *t, bool own_keys, int own,
                                    int other) {
    uint32_t dropped = 0;
    size_t row = ls_round_up((size_t)t->length, LS_LANES);
    mask_bits bits = {false, 0, {{0}}};
    LS_ROLLED
    for (int n = 0; n < SIDE * SIDE && a->mask.threshold; n++) {
        int i = own_keys ? n % SIDE : n / SIDE, j = own_keys ? n / SIDE : n % 2 * 2 + n / 2 % 2;
        int query = own_keys ? other + other_row(j) : own + own_row(i);
        int key = own_keys ? own + own_row(i) : other + other_row(j);
        if (sees(a, t, query, key) && is_dropped(&a->mask, t->sample, t->head, query * row + key, &bits))
            dropped |= 1U << (SIDE * i + j);
    }
    return dropped;
}

LS_DEVICE float kept_of(const ls_cuda_attention *a, uint32_t dropped, int i, int j, float weight) {
    return dropped >> (SIDE * i + j) & 1 ? 0 : weight * a->mask.scale;
}

/* A block that owns queries. */

typedef struct query_block {
    text t;
    int first, count;
    int first_key, end_key; /* that any of them sees, from a multiple of LS_TILE */
    float largest[SIDE], inverse_sum[SIDE];
} query_block;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the counter
#define EACH_KEY_TILE(key, b) for (int key = (b)->first_key; (key) < (b)->end_key; (key) += LS_TILE)
// NOLINTEND(bugprone-macro-parentheses)

/* x: samples, heads, tiles */
LS_DEVICE query_block query_block_of(const ls_cuda_attention *a) {
    int pair = (int)(ls_block_x() / (unsigned)a->tiles);
    query_block b;
    b.t = text_of(a, pair / a->heads, pair % a->heads);
    b.first = b.t.first_query + (int)(ls_block_x() % (unsigned)a->tiles) * LS_OWN_ROWS;
    b.count = LS_MIN(b.t.end_query - b.first, (int)LS_OWN_ROWS);
    b.first_key = LS_MAX(b.first + 1 - a->window, 0) / LS_TILE * LS_TILE;
    b.end_key = LS_MIN(b.first + b.count - 1 + (a->causal ? 1 : a->window), b.t.length);
    return b;
}

LS_DEVICE strip key_tile(const ls_cuda_attention *a, const query_block *b, bool values, int key) {
    return keys_or_values(a, &b->t, values, key, LS_MIN(b->end_key - key, (int)LS_TILE));
}

LS_DEVICE bool has_queries(const query_block *b) {
    return own_row(0) < b->count;
}

LS_DEVICE patch scores_at(const ls_cuda_attention *a, const query_block *b, int key, bool again) {
    int tile = (key - b->first_key) / LS_TILE;
    bool is_held = tile < a->held_tiles;
    float *held =
        (float *)ls_shared() + LS_TILES_FLOATS + (is_held ? tile : 0) * LS_OWN_ROWS * LS_TILE + ls_thread();
    patch scores;
    if (again && is_held) {
        EACH_OF_PATCH(i, j)
            scores.at[i][j] = held[(SIDE * i + j) * LS_ATTENTION_THREADS];
        return scores;
    }
    scores = dot_rows(queries_at(a, &b->t, b->first, b->count), key_tile(a, b, false, key), a->depth);
    EACH_OF_PATCH(i, j) {
        scores.at[i][j] = score_of(a, &b->t, b->first + own_row(i), key + other_row(j), scores.at[i][j]);
        if (is_held)
            held[(SIDE * i + j) * LS_ATTENTION_THREADS] = scores.at[i][j];
    }
    return scores;
}

/* Whether a column of the patch has anything to compute. */
LS_DEVICE bool is_live(const query_block *b, int key, int j) {
    return has_queries(b) && key + j * LS_LANES < b->end_key;
}

LS_DEVICE void normalise(const ls_cuda_attention *a, query_block *b) {
    float sums[SIDE] = {0, 0, 0, 0};
    EACH_SIDE(i)
        b->largest[i] = -INFINITY;
    EACH_KEY_TILE(key, b) {
        patch scores = scores_at(a, b, key, false);
        EACH_OF_PATCH(i, j)
            b->largest[i] = ls_vf_max(b->largest[i], scores.at[i][j]);
    }
    EACH_SIDE(i)
        b->largest[i] = own_row(i) < b->count ? lanes_largest(b->largest[i]) : 0;
    EACH_KEY_TILE(key, b) {
        patch scores = scores_at(a, b, key, true);
        EACH_OF_PATCH(j, i)
            if (is_live(b, key, j))
                sums[i] += term_of(a, scores.at[i][j], b->largest[i]);
    }
    EACH_SIDE(i)
        b->inverse_sum[i] = own_row(i) < b->count ? 1 / lanes_sum(sums[i]) : 0;
}

LS_DEVICE patch weights_at(const ls_cuda_attention *a, const query_block *b, int key) {
    patch p = scores_at(a, b, key, true);
    EACH_OF_PATCH(j, i)
        p.at[i][j] = is_live(b, key, j) ? term_of(a, p.at[i][j], b->largest[i]) * b->inverse_sum[i] : 0;
    return p;
}

/* y: slices of a head */
LS_RESIDENT_KERNEL(attend, ls_cuda_attention, LS_ATTENTION_THREADS, 3) {
    query_block b = query_block_of(a);
    if (b.count <= 0)
        return;
    normalise(a, &b);
    weighted_sum result = {zero_patch(), zero_patch()};
    EACH_KEY_TILE(key, &b) {
        patch p = weights_at(a, &b, key);
        uint32_t dropped = dropped_in_patch(a, &b.t, false, b.first, key);
        EACH_OF_PATCH(i, j)
            p.at[i][j] = kept_of(a, dropped, i, j, p.at[i][j]);
        weigh_rows(&result, &p, b.count, key_tile(a, &b, true, key), key, a->depth);
    }
    end_chain(&result);
    size_t row = b.t.result_row + (b.first - b.t.first_query);
    store_rows(a->out + row * a->out_row + b.t.head * a->depth, a->out_row, b.count, a->depth, &result.total);
}

LS_DEVICE float *bias_gradient(const ls_cuda_attention *a, const text *t, int query, int bucket) {
    return a->dbias + (t->query_row + query) * a->out_row + bucket * a->heads + t->head;
}

LS_DEVICE int bucket_count(const ls_cuda_attention *a) {
    return a->causal ? a->bias.per_side : 2 * a->bias.per_side;
}

/* A bucket's keys are a run, so one sum at a time is `open` from tile to tile. Its lanes follow the keys'
 * positions and not the run's start, which only turns the tree round. */
LS_DEVICE void gather_buckets(const ls_cuda_attention *a, const query_block *b, int query, int key,
                              const float slopes[SIDE], float *open) {
    int per_side = a->bias.per_side;
    float carried = *open;
    LS_ROLLED
    for (int bucket = 0; bucket < bucket_count(a); bucket++) {
        bool back = bucket < per_side;
        const int32_t *starts = a->bias.starts + (back ? bucket : bucket - per_side);
        int begin = LS_MAX(back ? query + 1 - starts[1] : query + LS_MAX(starts[0], 1), b->first_key);
        int end = LS_MIN(back ? query + 1 - starts[0] : query + starts[1], b->end_key);
        if (LS_MAX(begin, key) >= LS_MIN(end, key + LS_TILE))
            continue;
        float sum = begin < key ? carried : 0;
        EACH_SIDE(j)
            if (key + other_row(j) >= begin && key + other_row(j) < end)
                sum += slopes[j];
        if (end > key + LS_TILE) {
            *open = sum;
            continue;
        }
        sum = lanes_sum(sum);
        if (other_row(0) == 0)
            *bias_gradient(a, &b->t, query, bucket) = sum;
    }
}

LS_DEVICE patch weight_gradients(const ls_cuda_attention *a, const query_block *b, int key) {
    return dot_rows(dy_at(a, &b->t, b->first, b->count), key_tile(a, b, true, key), a->depth);
}

/* Finishes the queries' statistics, and returns `along`. */
LS_DEVICE void note_statistics(const ls_cuda_attention *a, const query_block *b, float along[SIDE]) {
    EACH_SIDE(i)
        along[i] = 0;
    EACH_KEY_TILE(key, b) {
        patch p = weights_at(a, b, key), dp = weight_gradients(a, b, key);
        uint32_t dropped = dropped_in_patch(a, &b->t, false, b->first, key);
        EACH_OF_PATCH(i, j)
            along[i] = fmaf(kept_of(a, dropped, i, j, p.at[i][j]), dp.at[i][j], along[i]);
    }
    EACH_SIDE(i) {
        if (own_row(i) < b->count) {
            along[i] = lanes_sum(along[i]);
            ls_query_statistics found = {b->largest[i], b->inverse_sum[i], along[i]};
            if (other_row(0) == 0 && ls_block_y() == 0)
                a->statistics[(b->t.query_row + b->first + own_row(i)) * a->heads + b->t.head] = found;
        }
    }
}

LS_DEVICE patch query_gradients(const ls_cuda_attention *a, const query_block *b, const float along[SIDE]) {
    weighted_sum dq = {zero_patch(), zero_patch()};
    float open[SIDE] = {0, 0, 0, 0};
    EACH_KEY_TILE(key, b) {
        patch p = weights_at(a, b, key), ds = weight_gradients(a, b, key);
        uint32_t dropped = dropped_in_patch(a, &b->t, false, b->first, key);
        EACH_SIDE(i) {
            EACH_SIDE(j)
                ds.at[i][j] =
                    fmaf(-p.at[i][j], along[i], kept_of(a, dropped, i, j, p.at[i][j]) * ds.at[i][j]);
            if (a->dbias && ls_block_y() == 0 && own_row(i) < b->count)
                gather_buckets(a, b, b->first + own_row(i), key, ds.at[i], &open[i]);
            EACH_SIDE(j)
                ds.at[i][j] *= a->scale;
        }
        weigh_rows(&dq, &ds, b->count, key_tile(a, b, false, key), key, a->depth);
    }
    end_chain(&dq);
    return dq.total;
}

/* The statistics, and the gradients of the queries and the bias. Rows that were no query get zeros. */
LS_RESIDENT_KERNEL(attend_back_to_queries, ls_cuda_attention, LS_ATTENTION_THREADS, 2) {
    query_block b = query_block_of(a);
    int rows = LS_MIN(b.t.rows - b.first, (int)LS_OWN_ROWS), buckets = bucket_count(a);
    if (rows <= 0)
        return;
    if (a->dbias && ls_block_y() == 0)
        LS_EACH_IN_BLOCK(i, (unsigned)(rows * buckets))
            *bias_gradient(a, &b.t, b.first + (int)i / buckets, (int)i % buckets) = 0;
    patch dq = zero_patch();
    if (b.count > 0) {
        float along[SIDE];
        normalise(a, &b);
        note_statistics(a, &b, along);
        if (a->dq)
            dq = query_gradients(a, &b, along);
    }
    EACH_OF_PATCH(i, j)
        dq.at[i][j] = own_row(i) < b.count ? dq.at[i][j] : 0;
    if (a->dq)
        store_rows(a->dq + (b.t.query_row + b.first) * a->out_row + b.t.head * a->depth, a->out_row, rows,
                   a->depth, &dq);
}

/* A block that owns keys. */

/* Turns the products with a tile of queries into the kept weights, and those with dy into the scores'
 * gradient.
 */
LS_DEVICE void weigh_keys(const ls_cuda_attention *a, const text *t, int first_key, int first_query,
                          patch *kept, patch *ds) {
    uint32_t dropped = dropped_in_patch(a, t, true, first_key, first_query);
    EACH_SIDE(j) {
        int query = first_query + other_row(j);
        ls_query_statistics row =
            a->statistics[(t->query_row + LS_MIN(query, t->end_query - 1)) * a->heads + t->head];
        EACH_SIDE(i) {
            int key = first_key + own_row(i);
            if (!sees(a, t, query, key)) {
                kept->at[i][j] = ds->at[i][j] = 0;
                continue;
            }
            float p = term_of(a, score_of(a, t, query, key, kept->at[i][j]), row.largest) * row.inverse_sum;
            kept->at[i][j] = kept_of(a, dropped, i, j, p);
            ds->at[i][j] = fmaf(-p, row.along, kept->at[i][j] * ds->at[i][j]) * a->scale;
        }
    }
}

/* x: samples, key heads, tiles; y: slices of a head */
LS_RESIDENT_KERNEL(attend_back_to_keys, ls_cuda_attention, LS_ATTENTION_THREADS, 2) {
    int pair = (int)(ls_block_x() / (unsigned)a->tiles), sharing = a->heads / a->key_heads;
    text t = text_of(a, pair / a->key_heads, pair % a->key_heads * sharing);
    int key = (int)(ls_block_x() % (unsigned)a->tiles) * LS_OWN_ROWS;
    int count = LS_MIN(t.length - key, (int)LS_OWN_ROWS);
    if (count <= 0)
        return;
    int begin = (a->causal ? key : LS_MAX(key + 1 - a->window, 0)) / LS_TILE * LS_TILE;
    int end = LS_MIN(key + count - 1 + a->window, t.end_query);
    weighted_sum dk = {zero_patch(), zero_patch()}, dv = dk;
    for (; t.head < (t.key_head + 1) * sharing; t.head++) {
        for (int query = begin; query < end; query += LS_TILE) {
            int queries = LS_MIN(end - query, (int)LS_TILE);
            strip q = queries_at(a, &t, query, queries), dy = dy_at(a, &t, query, queries);
            patch kept = dot_rows(keys_or_values(a, &t, false, key, count), q, a->depth);
            patch ds = dot_rows(keys_or_values(a, &t, true, key, count), dy, a->depth);
            weigh_keys(a, &t, key, query, &kept, &ds);
            weigh_rows(&dv, &kept, count, dy, query, a->depth);
            weigh_rows(&dk, &ds, count, q, query, a->depth);
        }
        end_chain(&dk);
        end_chain(&dv);
    }
    size_t at = (t.key_row + key) * a->out_row + t.key_head * a->depth;
    store_rows(a->dk + at, a->out_row, count, a->depth, &dk.total);
    store_rows(a->dv + at, a->out_row, count, a->depth, &dv.total);
}

/* A thread for each element of the pass's own keys. */
LS_KERNEL(append_to_cache, ls_cuda_attention, 256) {
    size_t width = (size_t)a->key_heads * a->depth, row = ls_grid_thread() / width;
    int column = (int)(ls_grid_thread() % width);
    if (row >= a->new_keys)
        return;
    int sample = (int)sample_of_token(a->key_offsets, a->samples, row);
    ls_cached_text cached = cached_text(a, sample);
    int key = cached.length - (a->key_offsets[sample + 1] - (int)row);
    const int32_t *pages = a->index + cached.pages;
    cached_row(a, pages, column / a->depth, false, key)[column % a->depth] = a->k[row * a->kv_row + column];
    cached_row(a, pages, column / a->depth, true, key)[column % a->depth] = a->v[row * a->kv_row + column];
}

/* A thread for each element of the line, and for each start. */
LS_KERNEL(spread_bias, ls_bias_spread, 256) {
    size_t at = ls_grid_thread(), length = 2 * (size_t)a->bias.reach + 1;
    if (at <= (size_t)a->bias.per_side)
        a->bias.starts[at] = a->starts[at];
    if (at >= a->heads * length)
        return;
    int ahead = (int)(at % length) - a->bias.reach, bucket = 0;
    while (a->starts[bucket + 1] <= LS_MAX(ahead, -ahead))
        bucket++;
    if (ahead > 0 && !a->causal)
        bucket += a->bias.per_side;
    a->bias.line[at] = a->table[(size_t)bucket * a->heads + at / length];
}
