/* Byte-pair encoding starts from single characters, and joins neighbours in the order of its merges. */
#include "text/token_model.h"

#include "core/memory.h"
#include "text/byte_level.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <stdio.h>
#include <string.h>

#define NO_SYMBOL UINT32_MAX

typedef struct merge {
    int32_t left, right, joined;
    uint32_t rank; /* from 1; 0 marks a free slot */
} merge;

typedef struct bpe {
    ls_token_model base;
    int32_t unknown; /* with none, an unknown character is dropped */
    bool fuses_unknown, takes_whole_words, falls_back;
    int32_t byte_ids[256];                /* if it falls back, they spell an unknown character */
    int32_t alphabet[LS_BYTE_CODE_LIMIT]; /* the ids of the first code points */
    size_t slot_mask;
    merge slots[]; /* open addressing */
} bpe;

typedef struct candidate {
    uint64_t order; /* the merge's rank above the place of its left symbol */
    int32_t joined;
} candidate;

typedef struct neighbours {
    uint32_t previous, next;
} neighbours;

/* A list of symbols, of which those merged away have no size, and a heap of the merges that may apply. */
typedef struct word_state {
    const bpe *model;
    ls_piece *symbols;
    neighbours *links;
    candidate *heap;
    size_t heap_count;
} word_state;

/* Of the pair's merge, or else of the free slot where it belongs. The table's address seeds the hash, so
 * that a file cannot be written to collide. */
static size_t slot_of(const bpe *model, int32_t left, int32_t right) {
    uint64_t hash = (((uint64_t)left << 32 | (uint32_t)right) ^ (uintptr_t)model) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    for (size_t slot = hash >> 32;; slot++) {
        const merge *found = &model->slots[slot & model->slot_mask];
        if (!found->rank || (found->left == left && found->right == right))
            return slot & model->slot_mask;
    }
}

/* The merge of the symbol at `left` with the next, or NULL. */
static const merge *merge_at(const word_state *word, uint32_t left) {
    if (left == NO_SYMBOL || word->links[left].next == NO_SYMBOL)
        return NULL;
    int32_t right_id = word->symbols[word->links[left].next].id;
    const merge *found = &word->model->slots[slot_of(word->model, word->symbols[left].id, right_id)];
    return found->rank ? found : NULL;
}

static void offer(word_state *word, uint32_t left) {
    const merge *found = merge_at(word, left);
    if (!found)
        return;
    candidate item = {(uint64_t)found->rank << 32 | left, found->joined};
    size_t at = word->heap_count++;
    for (; at > 0 && word->heap[(at - 1) / 2].order > item.order; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = item;
}

static candidate take_first(word_state *word) {
    candidate *heap = word->heap, first = heap[0], last = heap[--word->heap_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < word->heap_count; at = child) {
        child += child + 1 < word->heap_count && heap[child + 1].order < heap[child].order;
        if (last.order <= heap[child].order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void merge_all(word_state *word, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        word->links[i] = (neighbours){i ? i - 1 : NO_SYMBOL, i + 1 < count ? i + 1 : NO_SYMBOL};
    for (uint32_t i = 0; i < count; i++)
        offer(word, i);
    while (word->heap_count) {
        candidate first = take_first(word);
        uint32_t left = (uint32_t)first.order, right = word->links[left].next;
        const merge *current = word->symbols[left].size ? merge_at(word, left) : NULL;
        if (!current || current->joined != first.joined) /* one of the two has changed since */
            continue;
        word->symbols[left] = (ls_piece){first.joined, word->symbols[left].size + word->symbols[right].size};
        word->symbols[right].size = 0;
        uint32_t next = word->links[left].next = word->links[right].next;
        if (next != NO_SYMBOL)
            word->links[next].previous = left;
        offer(word, word->links[left].previous);
        offer(word, left);
    }
}

static uint32_t spell(const bpe *model, ls_text word, ls_piece *symbols) {
    uint32_t count = 0;
    bool after_unknown = false;
    for (size_t at = 0, next = 0; at < word.size; at = next) {
        uint32_t code = ls_utf8_next_code(word.data, &next), size = (uint32_t)(next - at);
        int32_t id = code < LS_COUNT(model->alphabet)
                         ? model->alphabet[code]
                         : ls_vocabulary_find(model->base.vocabulary, (ls_text){word.data + at, size});
        if (id != LS_NO_TOKEN)
            symbols[count++] = (ls_piece){id, size};
        else if (model->falls_back)
            while (at < next)
                symbols[count++] = (ls_piece){model->byte_ids[(unsigned char)word.data[at++]], 1};
        else if (model->unknown == LS_NO_TOKEN)
            continue;
        else if (after_unknown && model->fuses_unknown)
            symbols[count - 1].size += size;
        else
            symbols[count++] = (ls_piece){model->unknown, size};
        after_unknown = id == LS_NO_TOKEN;
    }
    return count;
}

static ls_status split(const ls_token_model *base, ls_text text, ls_pieces *pieces) {
    const bpe *model = (const bpe *)base;
    int32_t whole = model->takes_whole_words ? ls_vocabulary_find(base->vocabulary, text) : LS_NO_TOKEN;
    if (whole != LS_NO_TOKEN) {
        pieces->items[pieces->count++] = (ls_piece){whole, (uint32_t)text.size};
        return LS_OK;
    }
    /* A merge takes one candidate and offers at most two, so there are never twice as many as symbols. */
    uint32_t count = spell(model, text, pieces->items);
    if (count == 0)
        return LS_OK;
    LS_TRY(LS_RESERVE(pieces->scratch, pieces->scratch_capacity,
                      count * (sizeof(neighbours) + 2 * sizeof(candidate))));
    neighbours *links = (neighbours *)pieces->scratch;
    word_state word = {model, pieces->items, links, (candidate *)(links + count), 0};
    merge_all(&word, count);
    for (uint32_t i = 0; i != NO_SYMBOL; i = links[i].next)
        pieces->items[pieces->count++] = pieces->items[i];
    return LS_OK;
}

static ls_status find_merged_token(const bpe *model, uint32_t rank, ls_text token, int32_t *id) {
    *id = ls_vocabulary_find(model->base.vocabulary, token);
    if (*id == LS_NO_TOKEN)
        return ls_fail(LS_ERR_FORMAT, "merge %u needs the token \"%.*s\", which the vocabulary lacks", rank,
                       (int)token.size, token.data);
    return LS_OK;
}

/* A pair that is listed twice gets the later rank. */
static ls_status add_merges(bpe *model, const ls_vocabulary *halves) {
    for (size_t i = 0; i < halves->entry_count; i += 2) {
        ls_text left = ls_vocabulary_at(halves, i), right = ls_vocabulary_at(halves, i + 1);
        merge item = {.rank = (uint32_t)(i / 2 + 1)};
        LS_TRY(find_merged_token(model, item.rank, left, &item.left));
        LS_TRY(find_merged_token(model, item.rank, right, &item.right));
        /* The list keeps its strings end to end. */
        LS_TRY(
            find_merged_token(model, item.rank, (ls_text){left.data, left.size + right.size}, &item.joined));
        model->slots[slot_of(model, item.left, item.right)] = item;
    }
    return LS_OK;
}

static ls_status find_byte_tokens(bpe *model) {
    for (unsigned byte = 0; byte < LS_COUNT(model->byte_ids); byte++) {
        char token[] = "<0x00>";
        snprintf(token, sizeof token, "<0x%02X>", byte);
        model->byte_ids[byte] = ls_vocabulary_find(model->base.vocabulary, (ls_text){token, strlen(token)});
        if (model->byte_ids[byte] == LS_NO_TOKEN)
            return ls_fail(LS_ERR_UNSUPPORTED, "BPE with byte_fallback is not supported without the token %s",
                           token);
    }
    return LS_OK;
}

static ls_status read_options(bpe *model, const json_t *json) {
    static const char *const lacking[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < LS_COUNT(lacking); i++) {
        const json_t *value = ls_field(json, lacking[i]);
        if (json_is_true(value) || json_string_length(value) || json_number_value(value) != 0)
            return ls_fail(LS_ERR_UNSUPPORTED, "BPE with %s is not supported", lacking[i]);
    }
    ls_text unknown = {0};
    LS_TRY(ls_field_text(json, "unk_token", &unknown));
    model->unknown = unknown.data ? ls_vocabulary_find(model->base.vocabulary, unknown) : LS_NO_TOKEN;
    if (unknown.data && model->unknown == LS_NO_TOKEN)
        return ls_fail(LS_ERR_FORMAT, "the vocabulary lacks the unknown token \"%.80s\"", unknown.data);
    LS_TRY(ls_field_flag(json, "byte_fallback", &model->falls_back));
    if (model->falls_back)
        LS_TRY(find_byte_tokens(model));
    LS_TRY(ls_field_flag(json, "fuse_unk", &model->fuses_unknown));
    return ls_field_flag(json, "ignore_merges", &model->takes_whole_words);
}

ls_status ls_bpe_create(ls_token_model **out, const json_t *json, const ls_model_lists *lists) {
    size_t slot_count = 1;
    while (slot_count <= lists->merges.entry_count)
        slot_count *= 2;
    bpe *model = ls_alloc(1, sizeof *model + slot_count * sizeof(merge));
    if (!model)
        return ls_fail_nomem();
    *out = &model->base;
    model->base = (ls_token_model){split, lists->vocabulary};
    model->slot_mask = slot_count - 1;
    for (uint32_t code = 0; code < LS_COUNT(model->alphabet); code++) {
        char bytes[4];
        ls_text letter = {bytes, ls_utf8_write(ls_char_of(code), bytes)};
        model->alphabet[code] = ls_vocabulary_find(lists->vocabulary, letter);
    }
    LS_TRY(read_options(model, json));
    return add_merges(model, &lists->merges);
}
