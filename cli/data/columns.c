#include "data/columns.h"

#include "data/inference.h"
#include "message.h"
#include "numerals.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* For --label-column, where scores are optional. */
#define NO_SCORES "none"

enum {
    LISTED_COLUMNS = 20
};

typedef struct name_list {
    const char *const *items;
    size_t count;
} name_list;

static name_list flagged(const settings *given, role which) {
    switch (which) {
    case ROLE_TEXT:
        return (name_list){given->text_columns.items, given->text_columns.count};
    case ROLE_PAIR:
        return (name_list){given->pair_columns.items, given->pair_columns.count};
    case ROLE_NEGATIVE:
        return (name_list){given->negative_columns.items, given->negative_columns.count};
    case ROLE_LABEL:
        return (name_list){&given->label_column, given->label_column != NULL};
    default:
        return (name_list){&given->weight_column, given->weight_column != NULL};
    }
}

static const json_t *remembered(const json_t *earlier, role which) {
    return json_object_get(earlier, role_name(which));
}

const char **column_names_in_flags(const settings *given) {
    size_t count = 0;
    for (role which = 0; which < ROLE_COUNT; which++)
        count += flagged(given, which).count;
    const char **names = allocate(count + 1, sizeof *names), **next = names;
    for (role which = 0; which < ROLE_COUNT; which++)
        for (size_t i = 0; i < flagged(given, which).count; i++)
            *next++ = flagged(given, which).items[i];
    return names;
}

const char **column_names_in(const json_t *earlier) {
    size_t count = 0;
    for (role which = 0; which < ROLE_WEIGHT; which++)
        count += json_array_size(remembered(earlier, which));
    const char **names = allocate(count + 1, sizeof *names), **next = names;
    for (role which = 0; which < ROLE_WEIGHT; which++)
        for (size_t i = 0; i < json_array_size(remembered(earlier, which)); i++)
            *next++ = json_string_value(json_array_get(remembered(earlier, which), i));
    return names;
}

bool is_headerless(const input *in) {
    return strcmp(ls_table_column_name(in->table, 0), "1") == 0;
}

bool holds_ids(const input *in, const column_content *contents, size_t column) {
    return is_name_of_ids(ls_table_column_name(in->table, column)) || counts_rows(&contents[column]);
}

role role_of_column(const input *in, size_t column) {
    for (role which = 0; which < ROLE_COUNT; which++)
        for (size_t i = 0; i < in->columns[which].count; i++)
            if (in->columns[which].items[i] == column)
                return which;
    return ROLE_COUNT;
}

void assign_column(input *in, role which, size_t column) {
    role other = role_of_column(in, column);
    if (other != ROLE_COUNT && other != which)
        fail(EXIT_BAD_INPUT, "%s: column \"%s\" cannot be both the %s and the %s", in->name,
             ls_table_column_name(in->table, column), role_name(other < which ? other : which),
             role_name(other < which ? which : other));
    column_list *list = &in->columns[which];
    list->items = must_have(realloc(list->items, (list->count + 1) * sizeof *list->items));
    list->items[list->count++] = column;
}

/* Never by number. */
static size_t column_named(const input *in, const char *name) {
    size_t column;
    bool found = name && ls_table_find_column(in->table, name, &column) == LS_OK;
    return found && strcasecmp(ls_table_column_name(in->table, column), name) == 0 ? column : LS_NO_COLUMN;
}

/* Takes all of a role's columns, or none. */
static void take_remembered(input *in, role which, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        size_t column = column_named(in, name);
        if (column != LS_NO_COLUMN &&
            (role_of_column(in, column) == ROLE_COUNT || role_of_column(in, column) == which)) {
            assign_column(in, which, column);
            continue;
        }
        if (name && column == LS_NO_COLUMN && which != ROLE_NEGATIVE && json_array_size(names) > 1 &&
            !input_has_format(in, "text"))
            warning("%s has no column \"%s\", one of the %zu that are joined in the training texts", in->name,
                    name, json_array_size(names));
        in->columns[which].count = 0;
        return;
    }
}

static void take_flagged(input *in, role which, name_list names) {
    for (size_t i = 0; i < names.count; i++) {
        size_t column;
        check(ls_table_find_column(in->table, names.items[i], &column));
        assign_column(in, which, column);
    }
}

static bool declines_scores(const settings *given, const input_request *request) {
    return request->kind == TASK_EMBED && given->label_column && strcmp(given->label_column, NO_SCORES) == 0;
}

static bool is_wanted(role which, const settings *given, const input_request *request) {
    switch (which) {
    case ROLE_PAIR:
        return request->takes_pairs && request->kind != TASK_TAG && request->kind != TASK_LM;
    case ROLE_NEGATIVE:
        return request->kind == TASK_EMBED;
    case ROLE_LABEL:
        return request->labelled && !task_writes_text(request->kind) && !declines_scores(given, request);
    case ROLE_WEIGHT:
        return request->labelled && !request->validates;
    default:
        return true;
    }
}

static void refuse_idle_flags(const settings *given, const input_request *request) {
    if (given->pair_columns.count && !is_wanted(ROLE_PAIR, given, request))
        fail(EXIT_BAD_INPUT, "the task %s takes no --pair-column", task_name(request->kind));
    if (given->label_column && request->kind == TASK_LM)
        fail(EXIT_BAD_INPUT, "the task lm takes no --label-column: each text is its own target");
    if (given->negative_columns.count && !is_wanted(ROLE_NEGATIVE, given, request))
        fail(EXIT_BAD_INPUT, "--negative-column is for the task embed, not %s", task_name(request->kind));
}

static bool is_remembered_text(const input *in, const json_t *earlier, size_t column) {
    for (role which = 0; which < ROLE_LABEL; which++)
        for (size_t i = 0; i < json_array_size(remembered(earlier, which)); i++)
            if (column_named(in, json_string_value(json_array_get(remembered(earlier, which), i))) == column)
                return true;
    return false;
}

static bool has_other_phrases(const input *in, const json_t *earlier) {
    for (size_t column = 0; column < ls_table_column_count(in->table); column++)
        if (holds_phrases(&in->survey[column]) && !is_remembered_text(in, earlier, column))
            return true;
    return false;
}

static bool fits_role(const input *in, const input_request *request, role which, size_t column) {
    const column_content *content = &in->survey[column];
    if (which == ROLE_LABEL)
        return !counts_rows(content) &&
               (holds_numbers(content) || (request->kind != TASK_REGRESS && request->kind != TASK_EMBED));
    return content->values && !holds_numbers(content) &&
           (holds_phrases(content) || !has_other_phrases(in, request->earlier));
}

/* A number says nothing of what its column holds. If one is wrong, the file is laid out otherwise. */
static bool remembered_numbers_fit(const input *in, const settings *given, const input_request *request) {
    for (role which = 0; which < ROLE_WEIGHT; which++) {
        const json_t *names = remembered(request->earlier, which);
        for (size_t i = 0; is_wanted(which, given, request) && i < json_array_size(names); i++) {
            size_t column = column_named(in, json_string_value(json_array_get(names, i)));
            if (column != LS_NO_COLUMN && !fits_role(in, request, which, column))
                return false;
        }
    }
    return true;
}

static void take_named(input *in, const settings *given, const input_request *request) {
    bool recalls = !is_headerless(in) || remembered_numbers_fit(in, given, request);
    for (role which = 0; recalls && request->validates && which < ROLE_WEIGHT; which++)
        if (is_wanted(which, given, request))
            take_remembered(in, which, remembered(request->earlier, which));
    for (role which = 0; which < ROLE_COUNT; which++) {
        /* Embeddings may be trained with negatives, and validated without. */
        bool is_optional = request->validates && which == ROLE_NEGATIVE;
        if (is_wanted(which, given, request) && !input_has(in, which) && !is_optional)
            take_flagged(in, which, flagged(given, which));
    }
    for (role which = 0; recalls && !request->validates && which < ROLE_WEIGHT; which++) {
        bool is_rival = (which == ROLE_LABEL && given->negative_columns.count) ||
                        (which == ROLE_NEGATIVE && input_has(in, ROLE_LABEL));
        if (is_wanted(which, given, request) && !input_has(in, which) && !is_rival)
            take_remembered(in, which, remembered(request->earlier, which));
    }
}

static void describe_columns(const input *in, buffer *out) {
    size_t count = ls_table_column_count(in->table), column = 0;
    if (is_headerless(in)) {
        buffer_printf(out, "It has no header, and %zu column%s; if it has more, give its --delimiter", count,
                      plural(count));
        return;
    }
    buffer_printf(out, "Its %s", count == 1 ? "only column is" : "columns are");
    for (; column < count && column < LISTED_COLUMNS; column++) {
        const char *name = ls_table_column_name(in->table, column);
        buffer_printf(out, "%s \"%s\"", column ? "," : "",
                      numeral_excerpt((ls_text){name, strlen(name)}).text);
    }
    if (column < count)
        buffer_printf(out, " and %zu more", count - column);
    if (input_has_format(in, "csv") || input_has_format(in, "tsv"))
        buffer_add_string(out, "; if that row is a record, give --no-header");
}

static _Noreturn void refuse_single_texts(const input *in, const input_request *request) {
    const char *why = request->validates ? "the training data has pairs of texts"
                      : request->kind == TASK_EMBED
                          ? "a model with no head is trained and evaluated as embeddings, on pairs of texts"
                          : "the model was trained on pairs of texts";
    buffer columns = {0};
    describe_columns(in, &columns);
    fail(EXIT_BAD_INPUT, "%s: %s; choose their columns with --text-column and --pair-column. %s", in->name,
         why, columns.data);
}

static void choose_source_and_target(input *in) {
    infer_source_and_target(in);
    if (input_has(in, ROLE_TEXT) && input_has(in, ROLE_PAIR))
        return;
    buffer columns = {0};
    describe_columns(in, &columns);
    fail(EXIT_BAD_INPUT,
         "%s: the task seq2seq needs a source and a target; choose their columns with --text-column and "
         "--label-column. %s",
         in->name, columns.data);
}

static void choose_texts(input *in, const settings *given, const input_request *request) {
    if (request->labelled && request->kind == TASK_SEQ2SEQ) {
        choose_source_and_target(in);
        return;
    }
    bool needs_pair = request->kind == TASK_EMBED || remembered(request->earlier, ROLE_PAIR);
    bool may_pair =
        needs_pair || input_has(in, ROLE_PAIR) || (!request->earlier && !input_has(in, ROLE_TEXT));
    if (is_wanted(ROLE_PAIR, given, request) && may_pair) {
        infer_pair(in, needs_pair, request->kind == TASK_REGRESS);
        if (needs_pair && !input_has(in, ROLE_PAIR))
            refuse_single_texts(in, request);
    }
    if (!input_has(in, ROLE_TEXT))
        infer_text(in);
}

static void choose_answers(input *in, const settings *given, const input_request *request) {
    bool embeds = request->kind == TASK_EMBED;
    if (embeds && !input_has(in, ROLE_NEGATIVE) && !input_has(in, ROLE_LABEL) && !given->pair_columns.count)
        infer_negatives(in);
    if (input_has(in, ROLE_NEGATIVE) && input_has(in, ROLE_LABEL))
        fail(EXIT_BAD_INPUT,
             "pairs have either scores or negatives; give --label-column or --negative-column, not both");
    if (is_wanted(ROLE_LABEL, given, request) && !input_has(in, ROLE_LABEL) && !input_has(in, ROLE_NEGATIVE))
        infer_label(in, request->kind);
}

/* Only a name from the user proves that the header is one. */
static bool flags_name_every_column(const input *in, const settings *given) {
    for (role which = 0; which < ROLE_COUNT; which++)
        if (input_has(in, which) && !flagged(given, which).count)
            return false;
    return column_named(in, given->text_columns.items[0]) != LS_NO_COLUMN;
}

static void print_columns(const input *in, task kind) {
    const char *introductions[] = {
        [ROLE_TEXT] =
            kind == TASK_TAG && input_has(in, ROLE_LABEL) ? "words from column" : "text from column",
        [ROLE_PAIR] = kind == TASK_SEQ2SEQ ? ", targets from" : ", paired with",
        [ROLE_NEGATIVE] = ", negatives from",
        [ROLE_LABEL] = kind == TASK_TAG                             ? ", tags from"
                       : kind == TASK_REGRESS || kind == TASK_EMBED ? ", scores from"
                                                                    : ", labels from",
        [ROLE_WEIGHT] = ", weights from",
    };
    buffer line = {0};
    for (role which = 0; which < ROLE_COUNT; which++)
        for (size_t i = 0; i < in->columns[which].count; i++)
            buffer_printf(&line, "%s \"%s\"",
                          !i                       ? introductions[which]
                          : which == ROLE_NEGATIVE ? " and"
                                                   : " +",
                          ls_table_column_name(in->table, in->columns[which].items[i]));
    note("%s: %s", in->name, line.data);
    buffer_free(&line);
}

/* Those who bring questions and answers expect a language model to learn the answers. */
static void warn_of_unread_target(const input *in) {
    size_t column = unread_target(in);
    if (column != LS_NO_COLUMN)
        warning("%s: the task lm does not read column \"%s\"; to join it to the text, give --text-column for "
                "each",
                in->name, ls_table_column_name(in->table, column));
}

void choose_columns(input *in, const settings *given, const input_request *request) {
    refuse_idle_flags(given, request);
    if (request->labelled && request->kind != TASK_TAG && input_has_format(in, "conll"))
        fail(EXIT_BAD_INPUT, "%s is CoNLL, which is data for the task tag, not %s%s", in->name,
             task_name(request->kind), given->out ? " (--task tag)" : "");
    take_named(in, given, request);
    choose_texts(in, given, request);
    choose_answers(in, given, request);
    if (!input_has_format(in, "text") && !flags_name_every_column(in, given))
        print_columns(in, request->kind);
    if (request->labelled && request->kind == TASK_LM && !given->text_columns.count)
        warn_of_unread_target(in);
}

static void refuse_unread_scores(const input *in, const column_content *contents, bool validates) {
    for (size_t column = 0; column < ls_table_column_count(in->table); column++)
        if (role_of_column(in, column) == ROLE_COUNT && holds_numbers(&contents[column]) &&
            !holds_ids(in, contents, column))
            fail(
                EXIT_BAD_INPUT,
                "%s: column \"%s\" has numbers that may be scores, and without scores every pair counts as a "
                "match; give --label-column C to read the scores from column C, or --label-column " NO_SCORES
                "%s",
                in->name, ls_table_column_name(in->table, column),
                validates ? ". The flag applies to both files; a column called \"score\" needs none" : "");
}

void review_columns(const input *in, const column_content *contents, const settings *given,
                    const input_request *request) {
    bool embeds = request->kind == TASK_EMBED;
    if (in->label_is_leftover && counts_rows(&contents[in->columns[ROLE_LABEL].items[0]]))
        fail(EXIT_BAD_INPUT, "%s: column \"%s\" seems to hold ids; choose the label's with --label-column%s",
             in->name, input_column_name(in, ROLE_LABEL),
             embeds ? ", or give --label-column " NO_SCORES : "");
    if (embeds && !input_has(in, ROLE_LABEL) && !given->label_column && !given->negative_columns.count)
        refuse_unread_scores(in, contents, request->validates);
}
