/* The texts that are being generated, and the passes that move them on. A pass takes, from the oldest text to
 * the newest, the tokens that the cache lacks: one for most, and a piece of its prompt for a new one. */
#ifndef LS_TASKS_GENERATE_BATCH_H
#define LS_TASKS_GENERATE_BATCH_H

#include "data/samples.h"
#include "runtime/cache.h"
#include "tasks/generate_text.h"

typedef struct ls_sequence {
    size_t index;         /* of its prompt */
    ls_token_list tokens; /* the prompt, or a decoder's start; and then the new ones */
    ls_token_list source; /* an encoder-decoder's prompt */
    size_t first_new;
    ls_random_key key;
    ls_growing_text text;
    int32_t choice; /* of the latest pass */
    bool ended;

    size_t read; /* the tokens that the model has seen. When that is all, the pass has given their logits */
    ls_page_list pages, source_pages;
} ls_sequence;

static inline bool ls_sequence_is_read(const ls_sequence *sequence) {
    return sequence->read == sequence->tokens.count;
}

/* Zero it to start. Its memory, the cache's too, is kept from one use to the next. */
typedef struct ls_sequences {
    ls_sequence *list; /* oldest first. Those past `count` are spare */
    size_t count, made, capacity;

    /* Set these before adding any. */
    ls_chunk_limits limits;
    bool cached;
    size_t most_pages; /* that all may hold, unless the oldest alone needs more */

    ls_cache cache;
    ls_token_list ids, source_ids; /* the rest is one pass's */
    size_t *offsets, *source_offsets, offset_capacity, source_offset_capacity;
    int32_t *first_positions;
    ls_cache_use *uses;
    size_t position_capacity, use_capacity;
} ls_sequences;

/* Whether the next pass would have room for another. */
bool ls_sequences_have_room(const ls_sequences *sequences);

/* Appends one with no tokens. *out is valid until the list next changes. */
LS_NODISCARD ls_status ls_sequences_add(ls_sequences *sequences, ls_sequence **out);

/* Runs `plan` on the first *count of them: at least one, and as many as the limits allow. */
LS_NODISCARD ls_status ls_sequences_run(ls_sequences *sequences, ls_frame *frame, const ls_plan *plan,
                                        size_t *count);

void ls_sequences_drop_ended(ls_sequences *sequences);
void ls_sequences_clear(ls_sequences *sequences);
void ls_sequences_release(ls_sequences *sequences);

#endif
