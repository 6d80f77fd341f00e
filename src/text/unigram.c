/* Unigram covers a word with the pieces whose scores have the highest sum. */
#include "text/token_model.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

#define UNKNOWN_PENALTY 10.0

typedef struct unigram {
    ls_token_model base;
    int32_t unknown;
    double unknown_score;
    /* A Bloom filter of the starts of tokens, which ends a search as a trie would but is far quicker to
     * build. */
    uint8_t *filter;
    size_t filter_mask;
    double scores[]; /* by id; the filter follows them */
} unigram;

/* The best way to cover a word up to some byte. */
typedef struct path {
    double score;
    ls_piece last; /* no size: there is none yet */
} path;

static uint64_t hash_on(uint64_t hash, char byte) {
    return (hash + (unsigned char)byte + 1) * 0x9E3779B97F4A7C15;
}

static size_t filter_bit(const unigram *model, uint64_t hash) {
    return (size_t)(hash >> 32) & model->filter_mask;
}

static void offer(path *from, int32_t id, size_t size, double score) {
    path *to = from + size;
    score += from->score;
    if (!to->last.size || score > to->score)
        *to = (path){score, {id, (uint32_t)size}};
}

/* Extends the path `from` with every token that `rest` starts with. */
static void extend(const unigram *model, ls_text rest, path *from) {
    size_t first_size = ls_utf8_size(rest.data[0]),
           longest = LS_MIN(rest.size, model->base.vocabulary->longest);
    bool knows_first = false;
    uint64_t hash = 0;
    for (size_t size = 1; size <= longest; size++) {
        hash = hash_on(hash, rest.data[size - 1]);
        if (size < rest.size && ls_utf8_continues(rest.data[size]))
            continue;
        size_t bit = filter_bit(model, hash);
        if (!(model->filter[bit / 8] >> bit % 8 & 1))
            break;
        int32_t id = ls_vocabulary_find(model->base.vocabulary, (ls_text){rest.data, size});
        if (id != LS_NO_TOKEN) {
            offer(from, id, size, model->scores[id]);
            knows_first |= size == first_size;
        }
    }
    if (!knows_first)
        offer(from, model->unknown, first_size, model->unknown_score);
}

static ls_status split(const ls_token_model *base, ls_text word, ls_pieces *pieces) {
    const unigram *model = (const unigram *)base;
    LS_TRY(LS_RESERVE(pieces->scratch, pieces->scratch_capacity, (word.size + 1) * sizeof(path)));
    path *paths = memset(pieces->scratch, 0, (word.size + 1) * sizeof(path));
    for (size_t at = 0; at < word.size; at += ls_utf8_size(word.data[at]))
        extend(model, (ls_text){word.data + at, word.size - at}, &paths[at]);

    /* The path is read from its end. A run of unknown pieces is one token, unless together they spell one. */
    ls_piece *end = pieces->items + word.size, *first = end;
    for (size_t at = word.size; at > 0;) {
        ls_piece piece = paths[at].last;
        at -= piece.size;
        if (piece.id == model->unknown) {
            for (; at > 0 && paths[at].last.id == model->unknown; at -= paths[at].last.size)
                piece.size += paths[at].last.size;
            int32_t spelled = ls_vocabulary_find(base->vocabulary, (ls_text){word.data + at, piece.size});
            piece.id = spelled == LS_NO_TOKEN ? model->unknown : spelled;
        }
        *--first = piece;
    }
    pieces->count = (size_t)(end - first);
    memmove(pieces->items, first, pieces->count * sizeof *first);
    return LS_OK;
}

static void fill_filter(unigram *model) {
    for (size_t i = 0; i < model->base.vocabulary->entry_count; i++) {
        ls_text token = ls_vocabulary_at(model->base.vocabulary, i);
        uint64_t hash = 0;
        for (size_t size = 1; size <= token.size; size++) {
            hash = hash_on(hash, token.data[size - 1]);
            size_t bit = filter_bit(model, hash);
            if (size == token.size || !ls_utf8_continues(token.data[size]))
                model->filter[bit / 8] |= (uint8_t)(1 << bit % 8);
        }
    }
}

ls_status ls_unigram_create(ls_token_model **out, const json_t *json, const ls_model_lists *lists) {
    size_t count = lists->score_count, filter_bytes = 1, unknown = SIZE_MAX;
    bool falls_back = false;
    LS_TRY(ls_field_flag(json, "byte_fallback", &falls_back));
    if (falls_back || !ls_field(json, "unk_id"))
        return ls_fail(LS_ERR_UNSUPPORTED, "Unigram %s is not supported",
                       falls_back ? "with byte_fallback" : "without an unk_id");
    LS_TRY(ls_field_size(json, "unk_id", &unknown));
    if (unknown >= count)
        return ls_fail(LS_ERR_FORMAT, "unk_id is not in the vocabulary");

    while (filter_bytes < 4 * count)
        filter_bytes *= 2;
    unigram *model = ls_alloc(1, sizeof *model + count * sizeof(double) + filter_bytes);
    if (!model)
        return ls_fail_nomem();
    *out = &model->base;
    model->base = (ls_token_model){split, lists->vocabulary};
    model->unknown = (int32_t)unknown;
    model->filter = (uint8_t *)(model->scores + count);
    model->filter_mask = 8 * filter_bytes - 1;
    double lowest = lists->scores[0];
    for (size_t id = 0; id < count; id++) {
        model->scores[id] = lists->scores[id];
        lowest = LS_MIN(lowest, lists->scores[id]);
    }
    model->unknown_score = lowest - UNKNOWN_PENALTY;
    fill_filter(model);
    return LS_OK;
}
