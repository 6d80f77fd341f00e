#include "tasks/tag_scheme.h"

#include <inttypes.h>

static ls_tag_role role_of_letter(char letter) {
    switch (letter) {
    case 'B':
        return LS_TAG_BEGIN;
    case 'I':
    case 'M':
        return LS_TAG_INSIDE;
    case 'E':
    case 'L':
        return LS_TAG_END;
    case 'S':
    case 'U':
        return LS_TAG_SINGLE;
    default:
        return LS_TAG_MALFORMED;
    }
}

/* Misspellings count, so that a file of B_PER and I_PER is refused, and not scored word by word. */
static bool shows_prefixes(const char *tag) {
    return tag[0] && tag[1] && tag[2] &&
           ((strchr("BIbi", tag[0]) && strchr("-_", tag[1])) || (strchr("SU", tag[0]) && tag[1] == '-'));
}

/* Data with one type of entity often has only B, I and O. */
static bool are_bare_prefixes(const char *const *tags, size_t count) {
    bool begins = false;
    for (size_t id = 0; id < count; id++) {
        if (strlen(tags[id]) != 1 || !strchr("BIOESLUM", tags[id][0]))
            return false;
        begins |= tags[id][0] == 'B';
    }
    return begins;
}

/* `known` has the index of each type so far. */
static ls_status read_tag(ls_tag_scheme *scheme, json_t *known, const char *tag, bool bare,
                          ls_tag_meaning *meaning) {
    ls_tag_role role = strcmp(tag, "O") == 0                         ? LS_TAG_OUTSIDE
                       : !scheme->prefixed                           ? LS_TAG_SINGLE
                       : bare || (tag[0] && tag[1] == '-' && tag[2]) ? role_of_letter(tag[0])
                                                                     : LS_TAG_MALFORMED;
    *meaning = (ls_tag_meaning){role, -1};
    if (role == LS_TAG_OUTSIDE || role == LS_TAG_MALFORMED)
        return LS_OK;
    const char *type = bare ? "_" : scheme->prefixed ? tag + 2 : tag;
    json_t *index = json_object_get(known, type);
    meaning->type = index ? (int32_t)json_integer_value(index) : (int32_t)scheme->types.count;
    if (index)
        return LS_OK;
    if (json_object_set_new(known, type, json_integer(meaning->type)) != 0)
        return ls_fail_nomem();
    return ls_labels_add(&scheme->types, type);
}

ls_status ls_tag_scheme_init(ls_tag_scheme *scheme, const char *const *tags, size_t count) {
    bool bare = are_bare_prefixes(tags, count);
    *scheme = (ls_tag_scheme){.prefixed = bare, .meanings = ls_alloc(count, sizeof *scheme->meanings)};
    for (size_t id = 0; id < count; id++)
        scheme->prefixed |= shows_prefixes(tags[id]);
    json_t *known = json_object();
    ls_status status = known && scheme->meanings ? LS_OK : ls_fail_nomem();
    for (size_t id = 0; id < count && status == LS_OK; id++)
        status = read_tag(scheme, known, tags[id], bare, &scheme->meanings[id]);
    json_decref(known);
    return status;
}

void ls_tag_scheme_release(ls_tag_scheme *scheme) {
    ls_free(scheme->meanings);
    ls_labels_release(&scheme->types);
}

static bool is_open(ls_tag_meaning tag) {
    return tag.role == LS_TAG_BEGIN || tag.role == LS_TAG_INSIDE;
}

static bool needs_opening(ls_tag_meaning tag) {
    return tag.role == LS_TAG_INSIDE || tag.role == LS_TAG_END;
}

static bool continues(ls_tag_meaning before, ls_tag_meaning tag) {
    return is_open(before) && needs_opening(tag) && before.type == tag.type;
}

bool ls_next_entity(const ls_tag_scheme *scheme, const int32_t *ids, size_t count, ls_tag_span *span) {
    size_t start = span->end;
    while (start < count && ls_tag_meaning_of(scheme, ids[start]).type < 0)
        start++;
    if (start == count)
        return false;
    size_t end = start + 1;
    while (end < count &&
           continues(ls_tag_meaning_of(scheme, ids[end - 1]), ls_tag_meaning_of(scheme, ids[end])))
        end++;
    *span = (ls_tag_span){start, end, scheme->meanings[ids[start]].type};
    return true;
}

/* Checking data */

/* The first label that shows each habit, or SIZE_MAX. They decide the scheme, and are quoted as the reason.
 */
typedef struct habits {
    size_t marks_ends;   /* E or S: IOBES */
    size_t opens_with_b; /* B where IOB1 would have I */
    size_t opens_with_i;
} habits;

typedef struct checker {
    const ls_tag_scheme *scheme;
    const ls_dataset *dataset;
    const int32_t *ids;
    habits first;
} checker;

#define refuse(c, label, format, ...)                                                                        \
    ls_fail(LS_ERR_FORMAT, "%s, line %" PRIu64 ": the tag \"%.200s\" " format, (c)->dataset->name,           \
            (c)->dataset->labels[label].line, ls_dataset_label((c)->dataset, label), __VA_ARGS__)

/* Outside, beyond either end of the sentence. */
static ls_tag_meaning tag_at(const checker *c, const ls_record *sentence, size_t word) {
    return ls_tag_meaning_of(c->scheme,
                             word < sentence->label_count ? c->ids[sentence->first_label + word] : -1);
}

static ls_status note_habits(checker *c, const ls_record *sentence) {
    for (size_t word = 0; word < sentence->label_count; word++) {
        size_t label = sentence->first_label + word;
        ls_tag_meaning before = tag_at(c, sentence, word - 1), tag = tag_at(c, sentence, word);
        if (tag.role == LS_TAG_MALFORMED)
            return refuse(c, label, "is malformed: where tags have prefixes, each is O, or %s",
                          "a capital B, I, E, S, L or U, a hyphen and a type, as in B-PER");
        if (tag.role == LS_TAG_END || tag.role == LS_TAG_SINGLE)
            c->first.marks_ends = LS_MIN(c->first.marks_ends, label);
        if (tag.role == LS_TAG_BEGIN && before.type != tag.type)
            c->first.opens_with_b = LS_MIN(c->first.opens_with_b, label);
        if (tag.role == LS_TAG_INSIDE && before.type != tag.type)
            c->first.opens_with_i = LS_MIN(c->first.opens_with_i, label);
    }
    return LS_OK;
}

static ls_status check_sentence(const checker *c, const ls_record *sentence) {
    bool iobes = c->first.marks_ends != SIZE_MAX;
    size_t witness = iobes ? c->first.marks_ends : c->first.opens_with_b;
    uint64_t line = c->dataset->labels[witness].line;
    for (size_t word = 0; word < sentence->label_count; word++) {
        size_t label = sentence->first_label + word;
        ls_tag_meaning tag = tag_at(c, sentence, word);
        if (needs_opening(tag) && !continues(tag_at(c, sentence, word - 1), tag))
            return refuse(c, label,
                          "of word %zu continues no entity: it %s%.200s%s, and the file is %s, as \"%.200s\" "
                          "on line %" PRIu64 " shows",
                          word + 1, word ? "follows \"" : "starts the sentence",
                          word ? ls_dataset_label(c->dataset, label - 1) : "", word ? "\"" : "",
                          iobes ? "IOBES or BILOU" : "IOB2", ls_dataset_label(c->dataset, witness), line);
        if (iobes && is_open(tag) && !continues(tag, tag_at(c, sentence, word + 1)))
            return refuse(c, label,
                          "of word %zu leaves its entity unclosed, and the file is IOBES or BILOU, as "
                          "\"%.200s\" on line %" PRIu64 " shows",
                          word + 1, ls_dataset_label(c->dataset, witness), line);
    }
    return LS_OK;
}

ls_status ls_tag_scheme_check(const ls_tag_scheme *scheme, const ls_dataset *dataset, const int32_t *ids,
                              ls_warnings *warnings) {
    checker c = {scheme, dataset, ids, {SIZE_MAX, SIZE_MAX, SIZE_MAX}};
    for (size_t i = 0; scheme->prefixed && i < dataset->count; i++)
        LS_TRY(note_habits(&c, &dataset->records[i]));
    /* IOB1 has B only between two entities of one type, so any other B rules it out. */
    if (c.first.marks_ends != SIZE_MAX || c.first.opens_with_b != SIZE_MAX) {
        for (size_t i = 0; i < dataset->count; i++)
            LS_TRY(check_sentence(&c, &dataset->records[i]));
    } else if (warnings && c.first.opens_with_i != SIZE_MAX) {
        return ls_warn(warnings, "%s is read as IOB1: its entities start with I, as on line %" PRIu64,
                       dataset->name, dataset->labels[c.first.opens_with_i].line);
    }
    return LS_OK;
}
