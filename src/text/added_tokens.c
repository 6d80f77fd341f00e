#include "text/added_tokens.h"

#include "core/memory.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>

ls_status ls_added_tokens_add(ls_added_tokens *set, ls_added_token token) {
    LS_TRY(LS_RESERVE(set->tokens, set->capacity, set->count + 1));
    token.content.data = ls_copy_string(token.content.data, token.content.size);
    if (!token.content.data)
        return ls_fail_nomem();
    set->tokens[set->count++] = token;
    set->longest = LS_MAX(set->longest, token.content.size);
    return LS_OK;
}

/* Of tokens that normalise to the same content, the lowest id sorts first and is the one found. */
static int compare_tokens(const void *left, const void *right) {
    const ls_added_token *a = left, *b = right;
    int order = memcmp(a->content.data, b->content.data, LS_MIN(a->content.size, b->content.size));
    if (order != 0)
        return order;
    if (a->content.size != b->content.size)
        return a->content.size < b->content.size ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

void ls_added_tokens_index(ls_added_tokens *set) {
    if (set->count == 0)
        return;
    qsort(set->tokens, set->count, sizeof *set->tokens, compare_tokens);
    for (size_t i = 0; i < set->count; i++)
        set->first[(unsigned char)set->tokens[i].content.data[0] + 1]++;
    for (size_t byte = 1; byte < LS_COUNT(set->first); byte++)
        set->first[byte] += set->first[byte - 1];
}

void ls_added_tokens_release(ls_added_tokens *set) {
    for (size_t i = 0; i < set->count; i++)
        ls_free((char *)set->tokens[i].content.data);
    ls_free(set->tokens);
}

/* Among tokens that agree up to `depth`, the first whose next byte is `byte` or above. */
static size_t lower_bound(const ls_added_token *tokens, size_t low, size_t high, size_t depth,
                          unsigned byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        ls_text content = tokens[middle].content;
        if (content.size == depth || (unsigned char)content.data[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest token that `text` starts with. The sorted list is walked as a trie. */
static const ls_added_token *longest_token(const ls_added_tokens *set, ls_text text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    const ls_added_token *longest = NULL;
    size_t low = set->first[bytes[0]], high = set->first[bytes[0] + 1];
    for (size_t depth = 1; low < high; depth++) {
        if (set->tokens[low].content.size == depth)
            longest = &set->tokens[low];
        if (depth == text.size)
            break;
        low = lower_bound(set->tokens, low, high, depth, bytes[depth]);
        high = lower_bound(set->tokens, low, high, depth, bytes[depth] + 1U);
    }
    return longest;
}

static bool touches_word(ls_text text, ls_text_span span) {
    return (span.start > 0 && (ls_utf8_previous(text.data, &span.start) & LS_CHAR_WORD)) ||
           (span.end < text.size && (ls_utf8_next(text.data, &span.end) & LS_CHAR_WORD));
}

static void take_spaces(const ls_added_token *token, ls_text text, ls_added_search *search,
                        ls_text_span *span) {
    if (token->lstrip)
        for (size_t at = span->start;
             at > search->done && (ls_utf8_previous(text.data, &at) & LS_CHAR_SPACE);)
            span->start = at;
    if (token->rstrip) {
        /* Tokens made of spaces are found inside the run, which must not be walked again for each. */
        span->end = LS_MAX(span->end, search->spaces_end);
        for (size_t at = span->end; at < text.size && (ls_utf8_next(text.data, &at) & LS_CHAR_SPACE);)
            span->end = at;
        search->spaces_end = span->end;
    }
}

const ls_added_token *ls_added_tokens_next(const ls_added_tokens *set, ls_text text, size_t limit,
                                           ls_added_search *search, ls_text_span *span) {
    size_t at = set->count ? search->searched : limit;
    while (at < limit) {
        const ls_added_token *token = longest_token(set, (ls_text){text.data + at, text.size - at});
        if (!token) {
            at++;
            continue;
        }
        *span = (ls_text_span){at, at + token->content.size};
        at = span->end;
        if (token->ignored || (token->single_word && touches_word(text, *span)))
            continue;
        search->searched = at;
        take_spaces(token, text, search, span);
        /* The reference drops a left-stripping token that lies among the spaces the one before it took. */
        if (!token->lstrip || span->end > search->done)
            return token;
    }
    search->searched = at;
    return NULL;
}
