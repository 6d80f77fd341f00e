#include "relay.h"

#include "team.h"

#include <string.h>

enum {
    /* A record's cost is its bytes, within these: a long text is cut, and an image is scaled. */
    LEAST_COST = 16,
    MOST_COST = 2048
};

static void add_number(buffer *out, uint64_t number) {
    buffer_add(out, &number, sizeof number);
}

static ls_text take_bytes(ls_text *rest, size_t size) {
    ls_text taken = {rest->data, size};
    *rest = (ls_text){rest->data + size, rest->size - size};
    return taken;
}

static uint64_t take_number(ls_text *rest) {
    uint64_t number;
    memcpy(&number, take_bytes(rest, sizeof number).data, sizeof number);
    return number;
}

void relay_start(stream *flow) {
    json_t *shape = team_take_from_first(
        team_is_first() ? must_have(json_pack("{sbsO?}", "pairs", input_has(&flow->in, ROLE_PAIR), "kept",
                                              flow->kept.names))
                        : NULL);
    if (!team_is_first()) {
        flow->in.columns[ROLE_PAIR].count = json_is_true(json_object_get(shape, "pairs"));
        flow->kept.names = json_incref(json_object_get(shape, "kept"));
        flow->kept.columns.count = json_array_size(flow->kept.names);
        flow->out.pending.size = 0; /* a header is the first rank's to write */
    }
    json_decref(shape);
}

/* Handing out */

static size_t cost_of(const stream *flow, size_t row) {
    size_t cost = LEAST_COST + flow->texts[row].size + flow->pairs[row].size;
    return cost < MOST_COST ? cost : MOST_COST;
}

/* Where the share of `rank` starts, if all are to cost about the same. Only the first's starts at 0. */
static size_t first_row_of(const stream *flow, size_t rank) {
    size_t total = 0, row = 0;
    for (size_t each = 0; each < flow->count; each++)
        total += cost_of(flow, each);
    for (size_t cost = 0; cost * ls_ranks_count(team_ranks()) < total * rank; row++)
        cost += cost_of(flow, row);
    return row;
}

/* The number of rows; each row's sizes; then their bytes, which lie end to end in the block. */
static void pack_share(buffer *out, const stream *flow, size_t first, size_t end) {
    const ls_text *word = flow->words.items;
    for (size_t row = 0; row < first; row++)
        if (flow->word_counts[row])
            word += flow->word_counts[row];
    add_number(out, end - first);
    for (size_t row = first; row < end; row++) {
        add_number(out, flow->texts[row].size);
        add_number(out, flow->pairs[row].size);
        for (size_t i = 0; i < flow->kept.columns.count; i++)
            add_number(out, stream_kept_fields(flow, row)[i].size);
        add_number(out, flow->word_counts[row]);
        for (size_t i = 0; i < flow->word_counts[row]; i++)
            add_number(out, word++->size);
    }
    if (first == end)
        return;
    const char *last = end < flow->count ? flow->texts[end].data : flow->bytes.data + flow->bytes.size;
    buffer_add(out, flow->texts[first].data, (size_t)(last - flow->texts[first].data));
}

static void unpack_share(stream *flow, ls_text share) {
    stream_clear_block(flow);
    flow->count = take_number(&share);
    ls_text *field = flow->kept_fields;
    for (size_t row = 0; row < flow->count; row++) {
        flow->texts[row].size = take_number(&share);
        flow->pairs[row].size = take_number(&share);
        for (size_t i = 0; i < flow->kept.columns.count; i++)
            field++->size = take_number(&share);
        flow->word_counts[row] = take_number(&share);
        for (size_t i = 0; i < flow->word_counts[row]; i++)
            list_add(&flow->words, (ls_text){NULL, take_number(&share)});
    }
    buffer_add(&flow->bytes, share.data, share.size);
    stream_point_at_bytes(flow);
}

/* The other ranks' shares, each after its size. */
static void pack_block(buffer *out, const stream *flow) {
    for (size_t rank = 1; rank < ls_ranks_count(team_ranks()); rank++) {
        size_t start = out->size;
        add_number(out, 0);
        pack_share(out, flow, first_row_of(flow, rank), first_row_of(flow, rank + 1));
        memcpy(out->data + start, &(uint64_t){out->size - start - sizeof(uint64_t)}, sizeof(uint64_t));
    }
}

bool relay_hand_out(relay *link, stream *flow) {
    link->message.size = 0;
    if (team_is_first() && flow->count)
        pack_block(&link->message, flow);
    ls_text block = team_gather((ls_text){link->message.data, link->message.size});
    link->is_out = block.size > 0;
    if (!link->is_out) {
        buffer_free(&link->message);
    } else if (team_is_first()) {
        link->block_rows = flow->count;
        flow->count = first_row_of(flow, 1);
    } else {
        for (size_t rank = 1; rank < ls_ranks_index(team_ranks()); rank++)
            take_bytes(&block, take_number(&block));
        unpack_share(flow, take_bytes(&block, take_number(&block)));
    }
    return link->is_out;
}

/* Collecting */

uint64_t relay_collect(relay *link, stream *flow, uint64_t cut) {
    if (!link->is_out)
        return 0;
    link->is_out = false;
    buffer *pending = &flow->out.pending;
    if (!team_is_first()) {
        add_number(pending, cut - link->cut_told);
        team_gather((ls_text){pending->data, pending->size});
        link->cut_told = cut;
        pending->size = 0;
        return 0;
    }
    team_gather((ls_text){0});
    uint64_t cut_elsewhere = 0;
    for (size_t rank = 1; rank < ls_ranks_count(team_ranks()); rank++) {
        ls_text rest = team_gathered(rank), results = take_bytes(&rest, rest.size - sizeof(uint64_t));
        buffer_add(pending, results.data, results.size);
        output_flush_if_full(&flow->out);
        cut_elsewhere += take_number(&rest);
    }
    flow->count = link->block_rows;
    return cut_elsewhere;
}
