/* Parameters fill buckets in the order of the backward pass, and each bucket is cut evenly among the ranks.
 * So every rank receives its share of the sums all through that pass, and small parameters stay whole. */
#include "optim/shards.h"

enum {
    MIN_BUCKET_PARCELS = 8
};

typedef struct bucket {
    ls_range parameters;
    size_t size, filled; /* in elements */
} bucket;

static size_t sharded_size(const ls_ranks *ranks, const ls_weight *weight) {
    return ls_is_sharded(ranks, weight) ? ls_parameter_size(weight->parameter) : 0;
}

static ls_status add_parcels(ls_shards *shards, size_t parameter, size_t owner, ls_range elements) {
    size_t size = elements.end - elements.begin, pieces = ls_ceil_div(size, shards->parcel_size);
    LS_TRY(LS_RESERVE(shards->parcels, shards->parcel_capacity, shards->parcel_count + pieces));
    for (size_t i = 0; i < pieces; i++) {
        ls_range piece = ls_piece(size, 1, pieces, i);
        shards->parcels[shards->parcel_count++] =
            (ls_parcel){parameter, owner, elements.begin + piece.begin, piece.end - piece.begin};
    }
    return LS_OK;
}

/* The first row that begins at or after the start of a rank's cut, moved to the nearest band of 16. */
static size_t first_row_of(size_t rank, size_t ranks, const bucket *b, const ls_parameter *parameter) {
    size_t cut = b->size * rank / ranks, height = ls_parameter_height(parameter);
    if (cut <= b->filled)
        return 0;
    size_t row = (cut - b->filled) / parameter->width;
    return row >= height ? height : LS_MIN((row + LS_LANES / 2) / LS_LANES * LS_LANES, height);
}

static ls_status cut_bucket(ls_shards *shards, const ls_ranks *ranks, const ls_weights *weights, bucket b) {
    size_t count = ls_ranks_count(ranks);
    for (size_t i = b.parameters.end; i-- > b.parameters.begin;) {
        const ls_parameter *parameter = weights->list[i].parameter;
        if (!ls_is_sharded(ranks, &weights->list[i]))
            continue;
        for (size_t owner = 0; owner < count; owner++) {
            ls_range rows = {first_row_of(owner, count, &b, parameter),
                             first_row_of(owner + 1, count, &b, parameter)};
            if (owner == ls_ranks_index(ranks))
                shards->rows[i] = rows;
            LS_TRY(add_parcels(shards, i, owner,
                               (ls_range){rows.begin * parameter->width, rows.end * parameter->width}));
        }
        b.filled += ls_parameter_size(parameter);
    }
    return LS_OK;
}

ls_status ls_shards_assign(ls_shards *shards, const ls_ranks *ranks, const ls_weights *weights) {
    *shards = (ls_shards){.rows = ls_alloc(weights->count, sizeof *shards->rows)};
    if (!shards->rows)
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++)
        shards->rows[i].end = ls_parameter_height(weights->list[i].parameter);
    if (!ranks)
        return LS_OK;
    shards->parcel_size = ranks->transport->message_bytes / sizeof(int64_t);
    size_t full = shards->parcel_size * LS_MAX(ls_ranks_count(ranks) / 2, (size_t)MIN_BUCKET_PARCELS);
    for (size_t end = weights->count; end > 0;) {
        bucket b = {.parameters = {end, end}};
        while (b.parameters.begin > 0 && b.size < full)
            b.size += sharded_size(ranks, &weights->list[--b.parameters.begin]);
        LS_TRY(cut_bucket(shards, ranks, weights, b));
        end = b.parameters.begin;
    }
    return LS_OK;
}

void ls_shards_release(ls_shards *shards) {
    ls_free(shards->rows);
    ls_free(shards->parcels);
    *shards = (ls_shards){0};
}
