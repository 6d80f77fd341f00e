#include "tasks/passages.h"

#include "text/unicode.h"

ls_status ls_passages_init(ls_passages *passages, const ls_tokenizer *tokenizer, size_t max_length,
                           bool are_split) {
    size_t specials = ls_tokenizer_special_count(tokenizer);
    *passages = (ls_passages){.tokenizer = tokenizer, .room = max_length - specials};
    if (max_length <= specials)
        return ls_fail(LS_ERR_ARGUMENT, "a maximum length of %zu leaves no room for a word", max_length);
    ls_encoding_options options = {sizeof options, .no_special_tokens = true, .add_prefix_space = are_split};
    return ls_encoding_create(&passages->encoding, tokenizer, &options);
}

void ls_passages_release(ls_passages *passages) {
    ls_encoding_free(passages->encoding);
    ls_free(passages->items);
    ls_free(passages->words);
    ls_free(passages->tokens.ids);
}

void ls_passages_truncate(ls_passages *passages, size_t count) {
    if (count == passages->count)
        return;
    passages->word_count = passages->items[count].first_word;
    passages->tokens.count = passages->items[count].first_token;
    passages->count = count;
}

/* Makes a passage of the encoding's tokens and the next `words` words, which are already written. */
static ls_status add_passage(ls_passages *p, size_t words) {
    size_t length = ls_encoding_length(p->encoding);
    LS_TRY(LS_RESERVE(p->items, p->capacity, p->count + 1));
    LS_TRY(LS_RESERVE(p->tokens.ids, p->tokens.capacity, p->tokens.count + length));
    if (length)
        memcpy(p->tokens.ids + p->tokens.count, ls_encoding_ids(p->encoding), length * sizeof(int32_t));
    p->items[p->count++] = (ls_passage){p->word_count, words, p->tokens.count, length};
    p->word_count += words;
    p->tokens.count += length;
    return LS_OK;
}

/* Some tokenizers count the space before a word as part of it. */
static ls_text_span without_space(ls_text text, ls_text_span span) {
    for (size_t at = span.start; at < span.end && (ls_utf8_next(text.data, &at) & LS_CHAR_SPACE);)
        span.start = at;
    for (size_t at = span.end; at > span.start && (ls_utf8_previous(text.data, &at) & LS_CHAR_SPACE);)
        span.end = at;
    return span;
}

ls_status ls_passages_add_text(ls_passages *p, ls_text text) {
    LS_TRY(ls_encoding_set_text(p->encoding, text));
    size_t length = ls_encoding_length(p->encoding), words = 0;
    const int32_t *owners = ls_encoding_word_indices(p->encoding);
    const ls_text_span *places = ls_encoding_byte_offsets(p->encoding);
    LS_TRY(LS_RESERVE(p->words, p->word_capacity, p->word_count + length));
    for (size_t first = 0, end = 0; first < length; first = end) {
        ls_text_span bytes = places[first];
        for (; end < length && owners[end] == owners[first]; end++)
            bytes.end = LS_MAX(bytes.end, places[end].end);
        bytes = without_space(text, bytes);
        if (bytes.start < bytes.end)
            p->words[p->word_count + words++] = (ls_word){first, bytes};
    }
    return add_passage(p, words);
}

ls_status ls_passages_add_words(ls_passages *p, const ls_text *words, size_t count) {
    LS_TRY(ls_encoding_set_words(p->encoding, words, count));
    LS_TRY(LS_RESERVE(p->words, p->word_capacity, p->word_count + count));
    for (size_t word = 0, at = 0; word < count; at += words[word++].size + 1)
        p->words[p->word_count + word] = (ls_word){LS_NO_TOKEN, {at, at + words[word].size}};
    const int32_t *owners = ls_encoding_word_indices(p->encoding);
    for (size_t token = ls_encoding_length(p->encoding); token-- > 0;)
        p->words[p->word_count + (size_t)owners[token]].token = token;
    return add_passage(p, count);
}

ls_status ls_passages_add_window(const ls_passages *passages, size_t index, size_t start, ls_samples *samples,
                                 size_t *origin) {
    const ls_template *form = ls_tokenizer_single_template(passages->tokenizer);
    const ls_passage *passage = &passages->items[index];
    size_t length = LS_MIN(passage->token_count - start, passages->room), at = samples->tokens.count;
    size_t end = at + length + form->special_count;
    LS_TRY(ls_samples_reserve(samples, samples->count + 1, end));
    LS_TRY(LS_RESERVE(samples->tags.ids, samples->tags.capacity, end));
    for (const ls_template_item *item = form->items; item < form->items + form->count; item++) {
        if (item->text == LS_NO_TEXT) {
            samples->tokens.ids[at++] = item->id;
            continue;
        }
        *origin = at;
        for (size_t i = 0; i < length; i++)
            samples->tokens.ids[at++] = passages->tokens.ids[passage->first_token + start + i];
    }
    while (samples->tags.count < end)
        samples->tags.ids[samples->tags.count++] = -1;
    samples->labels[samples->count] = 0;
    samples->offsets[++samples->count] = samples->tokens.count = end;
    return LS_OK;
}

/* A word, and the token among all the windows' that decides it. */
typedef struct pick {
    size_t word, token;
} pick;

typedef struct tagging {
    ls_samples windows;
    pick *picks; /* in the order of their tokens */
    size_t count, capacity, done, width;
    int32_t *tags;
    float *scores;
} tagging;

/* Each word is decided by a window that has a quarter of its room as context on either side, as far as the
 * passage and the starts of words allow. The windows depend on the passage alone. */
static ls_status add_windows(tagging *job, const ls_passages *passages, size_t index) {
    const ls_passage *passage = &passages->items[index];
    const ls_word *words = passages->words;
    size_t room = passages->room, margin = room / 4, length = passage->token_count;
    size_t start = 0, limit = 0, origin = 0, opener = passage->first_word;
    LS_TRY(LS_RESERVE(job->picks, job->capacity, job->count + passage->word_count));
    for (size_t word = passage->first_word; word < passage->first_word + passage->word_count; word++) {
        size_t token = words[word].token;
        job->tags[word] = -1;
        if (job->scores)
            job->scores[word] = 0;
        if (token == LS_NO_TOKEN)
            continue;
        if (token >= limit) {
            size_t earliest = LS_MIN(token - LS_MIN(token, margin), length - LS_MIN(length, room));
            while (words[opener].token == LS_NO_TOKEN || words[opener].token < earliest)
                opener++;
            start = earliest ? words[opener].token : 0;
            limit = start + room >= length ? length : start + room - margin;
            LS_TRY(ls_passages_add_window(passages, index, start, &job->windows, &origin));
        }
        job->picks[job->count++] = (pick){word, origin + token - start};
    }
    return LS_OK;
}

static ls_status decide(void *user, const ls_batch *chunk, size_t first, const float *probabilities) {
    (void)first;
    tagging *job = user;
    for (; job->done < job->count && job->picks[job->done].token < chunk->offsets[chunk->samples];
         job->done++) {
        pick next = job->picks[job->done];
        const float *row = probabilities + (next.token - chunk->offsets[0]) * job->width;
        job->tags[next.word] = ls_likeliest(row, job->width);
        if (job->scores)
            job->scores[next.word] = row[job->tags[next.word]];
    }
    return LS_OK;
}

ls_status ls_passages_tag(const ls_passages *passages, const size_t *indices, size_t count,
                          const ls_scoring *scoring, int32_t *tags, float *scores) {
    const ls_plan *plan = scoring->plan;
    tagging job = {.width = plan->graph.nodes[plan->outputs[0]].type.width};
    job.tags = tags;
    job.scores = scores;
    ls_status status = LS_OK;
    for (size_t i = 0; i < count && status == LS_OK; i++)
        status = add_windows(&job, passages, indices ? indices[i] : i);
    if (status == LS_OK)
        status = ls_score_chunks(scoring, &job.windows, decide, &job, NULL);
    ls_samples_release(&job.windows);
    ls_free(job.picks);
    return status;
}
