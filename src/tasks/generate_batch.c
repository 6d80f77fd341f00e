#include "tasks/generate_batch.h"

/* The first token that the next pass must take. */
static size_t first_unread(const ls_sequences *sequences, const ls_sequence *sequence) {
    return sequences->cached ? sequence->read : 0;
}

static size_t pages_lacking(const ls_sequence *sequence) {
    return ls_pages_lacking(&sequence->pages, sequence->tokens.count) +
           ls_pages_lacking(&sequence->source_pages, sequence->source.count);
}

bool ls_sequences_have_room(const ls_sequences *sequences) {
    size_t tokens = 0, pages = ls_cache_pages_held(&sequences->cache);
    for (const ls_sequence *each = sequences->list; each && each < sequences->list + sequences->count;
         each++) {
        size_t first = first_unread(sequences, each);
        tokens += each->tokens.count - first + (first ? 0 : each->source.count);
        pages += sequences->cached ? pages_lacking(each) : 0;
    }
    return sequences->count < sequences->limits.samples && tokens < sequences->limits.tokens &&
           pages < sequences->most_pages;
}

ls_status ls_sequences_add(ls_sequences *sequences, ls_sequence **out) {
    size_t count = sequences->count + 1;
    LS_TRY(LS_RESERVE(sequences->list, sequences->capacity, count));
    LS_TRY(LS_RESERVE(sequences->offsets, sequences->offset_capacity, count + 1));
    LS_TRY(LS_RESERVE(sequences->source_offsets, sequences->source_offset_capacity, count + 1));
    LS_TRY(LS_RESERVE(sequences->first_positions, sequences->position_capacity, count));
    LS_TRY(LS_RESERVE(sequences->uses, sequences->use_capacity, count));
    if (sequences->made < count)
        sequences->list[sequences->made++] = (ls_sequence){0};
    ls_sequence *added = *out = &sequences->list[sequences->count++];
    added->tokens.count = added->source.count = 0;
    added->ended = false;
    return LS_OK;
}

/* Reading its tokens again gives the same bits, so this costs only time. */
static void forget(ls_sequences *sequences, ls_sequence *sequence) {
    ls_cache_reclaim(&sequences->cache, &sequence->pages);
    ls_cache_reclaim(&sequences->cache, &sequence->source_pages);
    sequence->read = 0;
}

/* Whether sequence `index` may have pages for all its tokens, once newer ones have given up theirs. */
static bool make_room(ls_sequences *sequences, size_t index) {
    size_t lacking = pages_lacking(&sequences->list[index]), newest = sequences->count - 1;
    while (lacking && ls_cache_pages_held(&sequences->cache) + lacking > sequences->most_pages) {
        if (newest == index)
            return index == 0;
        forget(sequences, &sequences->list[newest--]);
    }
    return true;
}

/* Makes sequence `index` the pass's next sample. */
static ls_status take(ls_sequences *sequences, size_t index, size_t most_tokens) {
    ls_sequence *sequence = &sequences->list[index];
    size_t first = first_unread(sequences, sequence), count = sequence->tokens.count - first;
    if (sequences->cached) {
        count = LS_MIN(count, most_tokens);
        LS_TRY(ls_cache_extend(&sequences->cache, &sequence->pages, sequence->tokens.count));
        LS_TRY(ls_cache_extend(&sequences->cache, &sequence->source_pages, sequence->source.count));
    }
    LS_TRY(ls_token_list_add(&sequences->ids, sequence->tokens.ids + first, count));
    LS_TRY(
        ls_token_list_add(&sequences->source_ids, sequence->source.ids, first ? 0 : sequence->source.count));
    sequence->read = first + count;
    sequences->offsets[index + 1] = sequences->ids.count;
    sequences->source_offsets[index + 1] = sequences->source_ids.count;
    sequences->first_positions[index] = (int32_t)first;
    sequences->uses[index] =
        (ls_cache_use){&sequence->pages, &sequence->source_pages, sequence->read, sequence->source.count};
    return LS_OK;
}

ls_status ls_sequences_run(ls_sequences *sequences, ls_frame *frame, const ls_plan *plan, size_t *count) {
    sequences->offsets[0] = sequences->source_offsets[0] = 0;
    sequences->ids.count = sequences->source_ids.count = 0;
    for (*count = 0; *count < sequences->count; ++*count) {
        size_t taken = sequences->ids.count + sequences->source_ids.count;
        if (taken >= sequences->limits.tokens || (sequences->cached && !make_room(sequences, *count)))
            break;
        LS_TRY(take(sequences, *count, sequences->limits.tokens - taken));
    }
    if (sequences->cached)
        LS_TRY(ls_cache_bind(&sequences->cache, frame, sequences->uses, *count));
    ls_batch chunk = {.samples = *count,
                      .offsets = sequences->offsets,
                      .ids = sequences->ids.ids,
                      .source_offsets = sequences->source_offsets,
                      .source_ids = sequences->source_ids.ids,
                      .first_positions = sequences->first_positions};
    return ls_frame_forward(frame, plan, &chunk, (ls_pass){0});
}

void ls_sequences_drop_ended(ls_sequences *sequences) {
    size_t kept = 0;
    for (size_t i = 0; i < sequences->count; i++) {
        if (sequences->list[i].ended) {
            forget(sequences, &sequences->list[i]);
            continue;
        }
        ls_sequence running = sequences->list[i];
        sequences->list[i] = sequences->list[kept];
        sequences->list[kept++] = running;
    }
    sequences->count = kept;
}

void ls_sequences_clear(ls_sequences *sequences) {
    while (sequences->count > 0)
        forget(sequences, &sequences->list[--sequences->count]);
}

void ls_sequences_release(ls_sequences *sequences) {
    for (size_t i = 0; i < sequences->made; i++) {
        ls_sequence *sequence = &sequences->list[i];
        ls_free(sequence->tokens.ids);
        ls_free(sequence->source.ids);
        ls_free(sequence->pages.numbers);
        ls_free(sequence->source_pages.numbers);
        ls_growing_text_release(&sequence->text);
    }
    ls_cache_release(&sequences->cache);
    ls_free(sequences->list);
    ls_free(sequences->ids.ids);
    ls_free(sequences->source_ids.ids);
    ls_free(sequences->offsets);
    ls_free(sequences->source_offsets);
    ls_free(sequences->first_positions);
    ls_free(sequences->uses);
    *sequences = (ls_sequences){0};
}
