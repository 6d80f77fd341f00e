#include "text/normalizer_steps.h"

#include "core/memory.h"
#include "text/traits.h"

#include <string.h>

enum {
    CAPITAL_I_WITH_DOT = 0x130,
    FIRST_MARK = 0x300,
    DOT_ABOVE = 0x307,
    COMBINING_CLASSES = 256,
    MAX_GROWTH = 64,
    MAX_WHOLE_GRAPHEME_BYTES = 5
};

static ls_status make_room(ls_char_list *list, size_t more) {
    size_t needed = list->count + more;
    return needed <= list->capacity ? LS_OK : LS_RESERVE(list->chars, list->capacity, LS_MAX(needed, 128));
}

/* Makes room for more of a step's result. */
static ls_status make_spare_room(ls_char_run *run, size_t more) {
    if (run->spare.count > run->limit)
        return ls_fail(LS_ERR_UNSUPPORTED, "the normalizer makes a text more than %d times as long",
                       MAX_GROWTH);
    return make_room(&run->spare, more);
}

static void put(ls_char_list *list, ls_char c, uint32_t origin) {
    list->chars[list->count++] = (ls_traced_char){c, origin};
}

static ls_status keep_spare(ls_char_run *run) {
    ls_char_list result = run->spare;
    run->spare = run->list;
    run->list = result;
    run->spare.count = 0;
    return LS_OK;
}

ls_status ls_char_run_read(ls_char_run *run, ls_text text, size_t origin) {
    run->list.count = run->spare.count = 0;
    LS_TRY(make_room(&run->list, text.size));
    for (size_t at = 0, next = 0; at < text.size; at = next)
        put(&run->list, ls_utf8_next(text.data, &next), (uint32_t)(origin + at));
    run->limit = MAX_GROWTH * run->list.count;
    return LS_OK;
}

ls_status ls_char_run_write(const ls_char_run *run, ls_text_buffer *out) {
    LS_TRY(ls_text_buffer_reserve(out, 4 * run->list.count));
    for (size_t i = 0; i < run->list.count; i++) {
        char bytes[4];
        size_t size = ls_utf8_write(run->list.chars[i].c, bytes);
        ls_text_buffer_put(out, bytes, size, run->list.chars[i].origin);
    }
    return LS_OK;
}

void ls_char_run_release(ls_char_run *run) {
    ls_free(run->list.chars);
    ls_free(run->spare.chars);
    ls_text_buffer_release(&run->spelled);
    ls_matcher_release(&run->matcher);
}

ls_status ls_drop_classes(const ls_normalizer_step *step, ls_char_run *run) {
    ls_char_list *list = &run->list;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!(list->chars[i].c & step->classes))
            list->chars[kept++] = list->chars[i];
    list->count = kept;
    return LS_OK;
}

ls_status ls_unify_spaces(const ls_normalizer_step *step, ls_char_run *run) {
    (void)step;
    for (size_t i = 0; i < run->list.count; i++)
        if (run->list.chars[i].c & LS_CHAR_SPACE)
            run->list.chars[i].c = ls_char_of(' ');
    return LS_OK;
}

ls_status ls_pad_ideographs(const ls_normalizer_step *step, ls_char_run *run) {
    (void)step;
    ls_char space = ls_char_of(' ');
    for (size_t i = 0; i < run->list.count; i++) {
        ls_traced_char item = run->list.chars[i];
        LS_TRY(make_spare_room(run, 3));
        if (item.c & LS_CHAR_IDEOGRAPH)
            put(&run->spare, space, item.origin);
        put(&run->spare, item.c, item.origin);
        if (item.c & LS_CHAR_IDEOGRAPH)
            put(&run->spare, space, item.origin);
    }
    return keep_spare(run);
}

/* Character by character, as the reference does it: a final sigma gets no special form. */
ls_status ls_lowercase(const ls_normalizer_step *step, ls_char_run *run) {
    (void)step;
    for (size_t i = 0; i < run->list.count; i++) {
        ls_traced_char item = run->list.chars[i];
        LS_TRY(make_spare_room(run, 2));
        put(&run->spare, ls_char_lower(item.c), item.origin);
        if (ls_char_code(item.c) == CAPITAL_I_WITH_DOT)
            put(&run->spare, ls_char_of(DOT_ABOVE), item.origin);
    }
    return keep_spare(run);
}

/* A counting sort: stable, and linear however many marks are piled up. It works past the end of the list. */
static ls_status sort_marks(ls_char_list *list, size_t start, size_t count) {
    LS_TRY(make_room(list, count));
    ls_traced_char *marks = list->chars + start, *sorted = list->chars + list->count;
    size_t next[COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[ls_char_combining_class(marks[i].c) + 1]++;
    for (size_t i = 1; i < COMBINING_CLASSES; i++)
        next[i] += next[i - 1];
    for (size_t i = 0; i < count; i++)
        sorted[next[ls_char_combining_class(marks[i].c)]++] = marks[i];
    memcpy(marks, sorted, count * sizeof *marks);
    return LS_OK;
}

static ls_status order_marks(ls_char_list *list) {
    for (size_t start = 0, end = 0; start < list->count; start = end + 1) {
        const ls_traced_char *chars = list->chars;
        bool sorted = true;
        for (end = start; end < list->count && (chars[end].c & LS_CHAR_COMBINES); end++)
            if (end > start &&
                ls_char_combining_class(chars[end - 1].c) > ls_char_combining_class(chars[end].c))
                sorted = false;
        if (!sorted)
            LS_TRY(sort_marks(list, start, end - start));
    }
    return LS_OK;
}

/* Takes decomposed text. A character joins the latest starter unless one of its class or above is between. */
static void compose(ls_char_list *list) {
    ls_traced_char *starter = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        ls_traced_char item = list->chars[i], *out = list->chars + kept;
        bool reaches = starter && (starter == out - 1 ||
                                   ls_char_combining_class(out[-1].c) < ls_char_combining_class(item.c));
        /* Nothing composes with a character that comes before the first combining mark. */
        if (reaches && ls_char_code(item.c) >= FIRST_MARK && ls_char_compose(&starter->c, item.c)) {
            starter->origin += item.origin;
            continue;
        }
        if (!(item.c & LS_CHAR_COMBINES))
            starter = out;
        list->chars[kept++] = item;
    }
    list->count = kept;
}

/* Origins are dealt out in order at the end, whatever has moved. Until then each character's holds how many
 * of the old ones it uses up. */
ls_status ls_normal_form(const ls_normalizer_step *step, ls_char_run *run) {
    for (size_t i = 0; i < run->list.count; i++) {
        ls_char parts[LS_MAX_DECOMPOSITION];
        size_t count = ls_char_decompose(run->list.chars[i].c, step->compatible, parts);
        LS_TRY(make_spare_room(run, count));
        for (size_t part = 0; part < count; part++)
            put(&run->spare, parts[part], part == 0);
    }
    LS_TRY(order_marks(&run->spare));
    if (step->composes)
        compose(&run->spare);
    for (size_t i = 0, used = 0; i < run->spare.count; i++) {
        size_t uses = run->spare.chars[i].origin;
        run->spare.chars[i].origin = run->list.chars[uses || !used ? used : used - 1].origin;
        used += uses;
    }
    return keep_spare(run);
}

ls_status ls_strip(const ls_normalizer_step *step, ls_char_run *run) {
    ls_char_list *list = &run->list;
    size_t first = 0;
    while (step->right && list->count > 0 && (list->chars[list->count - 1].c & LS_CHAR_SPACE))
        list->count--;
    while (step->left && first < list->count && (list->chars[first].c & LS_CHAR_SPACE))
        first++;
    list->count -= first;
    if (first)
        memmove(list->chars, list->chars + first, list->count * sizeof *list->chars);
    return LS_OK;
}

/* The content stems from the last character of the match. */
ls_status ls_replace(const ls_normalizer_step *step, ls_char_run *run) {
    if (run->list.count == 0)
        return LS_OK;
    run->spelled.size = 0;
    LS_TRY(ls_char_run_write(run, &run->spelled));
    ls_text text = {run->spelled.data, run->spelled.size};
    LS_TRY(ls_matcher_start(&run->matcher, &step->pattern, text));
    const ls_traced_char *next = run->list.chars;
    for (size_t at = 0; at < text.size;) {
        ls_text_span match;
        LS_TRY(ls_matcher_find(&run->matcher, &step->pattern, at, &match));
        LS_TRY(make_spare_room(run, match.start - at + step->content_size));
        for (; at < match.end; at += ls_utf8_size(text.data[at]), next++)
            if (at < match.start)
                put(&run->spare, next->c, next->origin);
        for (size_t i = 0; match.end > match.start && i < step->content_size;)
            put(&run->spare, ls_utf8_next(step->content, &i), next[-1].origin);
    }
    return keep_spare(run);
}

/* Where the reference's origins are not the obvious ones. Zero it to start. */
typedef struct drift {
    size_t lag;     /* it does not count the characters that are removed before any is kept */
    bool has_grown; /* the end of a replacement that is longer takes the origin of a character removed next */
} drift;

/* Puts `replacement` for the `count` characters from `first` on, whose origins it takes one by one. */
static ls_status put_replacement(ls_char_run *run, const char *replacement, size_t first, size_t count,
                                 drift *state) {
    const ls_traced_char *replaced = run->list.chars + first - state->lag;
    LS_TRY(make_spare_room(run, strlen(replacement)));
    size_t added = 0;
    for (size_t at = 0; replacement[at]; added++)
        put(&run->spare, ls_utf8_next(replacement, &at), replaced[LS_MIN(added, count - 1)].origin);
    if (run->spare.count == 0)
        state->lag += count;
    else if (added == 0 && state->has_grown)
        run->spare.chars[run->spare.count - 1].origin = replaced->origin;
    state->has_grown = added > count;
    return LS_OK;
}

static const char *find_replacement(const ls_charsmap *map, const ls_traced_char *chars, size_t count) {
    char bytes[MAX_WHOLE_GRAPHEME_BYTES + 4];
    size_t size = 0;
    for (size_t i = 0; i < count && size <= MAX_WHOLE_GRAPHEME_BYTES; i++)
        size += ls_utf8_write(chars[i].c, bytes + size);
    return size <= MAX_WHOLE_GRAPHEME_BYTES ? ls_charsmap_find(map, (ls_text){bytes, size}) : NULL;
}

/* A short grapheme is replaced whole if it can be, and any other a character at a time. */
static ls_status map_grapheme(const ls_charsmap *map, ls_char_run *run, size_t first, size_t count,
                              drift *state) {
    const char *replacement = find_replacement(map, run->list.chars + first, count);
    if (replacement)
        return put_replacement(run, replacement, first, count, state);
    if (count == 1) {
        LS_TRY(make_spare_room(run, 1));
        put(&run->spare, run->list.chars[first].c, run->list.chars[first - state->lag].origin);
        state->has_grown = false;
        return LS_OK;
    }
    for (size_t i = 0; i < count; i++)
        LS_TRY(map_grapheme(map, run, first + i, 1, state));
    return LS_OK;
}

ls_status ls_apply_charsmap(const ls_normalizer_step *step, ls_char_run *run) {
    ls_graphemes graphemes = {0};
    drift state = {0};
    size_t first = 0;
    for (size_t i = 0; i <= run->list.count; i++) {
        bool continues =
            i < run->list.count && ls_grapheme_continues(&graphemes, ls_char_code(run->list.chars[i].c));
        if (!continues && i > first) {
            LS_TRY(map_grapheme(&step->map, run, first, i - first, &state));
            first = i;
        }
    }
    return keep_spare(run);
}
