#include "data/inference.h"

#include "data/columns.h"
#include "message.h"

#include <ctype.h>
#include <string.h>

/* Names are in lower case and without punctuation, and each stands between two spaces. */
static const struct {
    const char *first, *second;
} pair_names[] = {
    {" sentence1 sentencea sent1 s1 ", " sentence2 sentenceb sent2 s2 "},
    {" text1 texta ", " text2 textb "},
    {" text ", " textpair pair "},
    {" question1 ", " question2 "},
    {" premise ", " hypothesis "},
    {" anchor query question ", " positive "},
    {" query question ", " passage document answer sentence "},
};
static const char SOURCE_NAMES[] = " source sourcetext src input inputs inputtext prompt instruction "
                                   "question document article dialogue text ";
static const char TARGET_NAMES[] =
    " target targets targettext tgt output outputs outputtext completion response "
    "answer summary highlights translation label ";
static const char CLASS_NAMES[] = " label labels class category intent sentiment ";
static const char NEGATIVE_NAMES[] = " negative negatives hardnegative hardnegatives ";
static const char SCORE_NAMES[] = " score similarity similarityscore relatedness relatednessscore ";
static const char LABEL_NAMES[] = " label ";
static const char VALUE_NAMES[] = " target value rating y ";
static const char LABEL_LIST_NAMES[] = " labels tags ";

static size_t width(const input *in) {
    return ls_table_column_count(in->table);
}

static bool is_free(const input *in, size_t column) {
    return role_of_column(in, column) == ROLE_COUNT;
}

static bool is_called(const input *in, size_t column, const char *names, bool ignore_digits) {
    char plain[32] = " ";
    size_t size = 1;
    for (const char *c = ls_table_column_name(in->table, column); *c; c++) {
        if (size + 2 == sizeof plain)
            return false;
        if (!strchr(" _-.", *c) && !(ignore_digits && isdigit((unsigned char)*c)))
            plain[size++] = (char)tolower((unsigned char)*c);
    }
    plain[size] = ' ';
    return strstr(names, plain) != NULL;
}

/* The one free column with one of `names`, or with NULL the one that has no ids; else LS_NO_COLUMN. */
static size_t only_column(const input *in, const char *names) {
    size_t found = LS_NO_COLUMN, count = 0;
    for (size_t column = 0; column < width(in); column++)
        if (is_free(in, column) &&
            (names ? is_called(in, column, names, false) : !holds_ids(in, in->survey, column))) {
            found = column;
            count++;
        }
    return count == 1 ? found : LS_NO_COLUMN;
}

static bool take_only(input *in, role which, const char *names) {
    size_t column = only_column(in, names);
    if (column != LS_NO_COLUMN)
        assign_column(in, which, column);
    return column != LS_NO_COLUMN;
}

static bool take_leftover_label(input *in) {
    in->label_is_leftover = take_only(in, ROLE_LABEL, NULL);
    return in->label_is_leftover;
}

/* The library's choice of a text or a label, if it passes over `taken`. */
static ls_status ask_table(const input *in, role which, size_t taken, size_t *column) {
    *column = LS_NO_COLUMN;
    if (which == ROLE_LABEL)
        return ls_table_infer_columns(in->table, &taken, column);
    return ls_table_infer_columns(in->table, column, taken == LS_NO_COLUMN ? NULL : &taken);
}

/* The library passes over one column at a time, and several may be taken. */
static void take_tables_choice(input *in, role which) {
    size_t column = LS_NO_COLUMN, taken = 0;
    ls_status status = LS_OK;
    for (role other = 0; other < ROLE_COUNT; other++)
        for (size_t i = 0; i < in->columns[other].count && (i == 0 || other != ROLE_TEXT); i++, taken++) {
            status = ask_table(in, which, in->columns[other].items[i], &column);
            if (status == LS_OK && is_free(in, column)) {
                assign_column(in, which, column);
                return;
            }
        }
    check(taken ? status : ask_table(in, which, LS_NO_COLUMN, &column));
    if (taken && which == ROLE_LABEL && role_of_column(in, column) == ROLE_TEXT &&
        !input_has(in, ROLE_WEIGHT))
        fail(EXIT_BAD_INPUT,
             "%s: column \"%s\" cannot be both the text and the label (name the label's with --label-column)",
             in->name, ls_table_column_name(in->table, column));
    if (taken)
        fail(EXIT_BAD_INPUT, "%s: no column seems to hold the %s; choose one with --%s-column", in->name,
             role_name(which), role_name(which));
    assign_column(in, which, column);
}

static size_t half_of_pair(const input *in, role which, const char *names) {
    if (!input_has(in, which))
        return only_column(in, names);
    size_t column = in->columns[which].items[0];
    return is_called(in, column, names, false) ? column : LS_NO_COLUMN;
}

static bool find_pair_by_names(const input *in, size_t pair[static 2]) {
    size_t found = 0;
    for (size_t i = 0; i < COUNT(pair_names); i++) {
        size_t first = half_of_pair(in, ROLE_TEXT, pair_names[i].first),
               second = half_of_pair(in, ROLE_PAIR, pair_names[i].second);
        if (first == LS_NO_COLUMN || second == LS_NO_COLUMN)
            continue;
        pair[0] = first;
        pair[1] = second;
        found++;
    }
    return found == 1;
}

static bool is_text_without(const input *in, size_t column, size_t taken) {
    size_t chosen;
    return ask_table(in, ROLE_TEXT, taken, &chosen) == LS_OK && chosen == column;
}

/* Two columns are as good a text as each other, and better than any third. */
static bool are_twins(const input *in, size_t first, size_t second) {
    size_t chosen;
    return ask_table(in, ROLE_TEXT, LS_NO_COLUMN, &chosen) == LS_ERR_ARGUMENT &&
           is_text_without(in, first, second) && is_text_without(in, second, first);
}

static bool may_be(const input *in, role which, size_t column) {
    if (is_called(in, column, NEGATIVE_NAMES, true))
        return false;
    return input_has(in, which) ? in->columns[which].items[0] == column : is_free(in, column);
}

static bool find_pair_by_content(const input *in, size_t pair[static 2]) {
    for (pair[1] = 1; pair[1] < width(in); pair[1]++)
        for (pair[0] = 0; pair[0] < pair[1]; pair[0]++)
            if (may_be(in, ROLE_TEXT, pair[0]) && may_be(in, ROLE_PAIR, pair[1]) &&
                are_twins(in, pair[0], pair[1]))
                return true;
    return false;
}

static bool is_narrow_and_headerless(const input *in) {
    return width(in) <= 3 && is_headerless(in);
}

void infer_pair(input *in, bool needed, bool likely) {
    if (input_has(in, ROLE_TEXT) && input_has(in, ROLE_PAIR))
        return;
    size_t pair[2] = {0};
    bool by_content = ((needed || likely) && is_narrow_and_headerless(in)) || (needed && width(in) == 2);
    bool found = find_pair_by_names(in, pair) || (by_content && find_pair_by_content(in, pair));
    /* A column called "text" is the text, whatever stands beside it. */
    size_t plain = only_column(in, " text ");
    if (!found || (!needed && plain != LS_NO_COLUMN && plain != pair[0]))
        return;
    if (!input_has(in, ROLE_TEXT))
        assign_column(in, ROLE_TEXT, pair[0]);
    if (!input_has(in, ROLE_PAIR))
        assign_column(in, ROLE_PAIR, pair[1]);
}

void infer_source_and_target(input *in) {
    if (!input_has(in, ROLE_TEXT))
        take_only(in, ROLE_TEXT, SOURCE_NAMES);
    if (!input_has(in, ROLE_PAIR))
        take_only(in, ROLE_PAIR, TARGET_NAMES);
    size_t left[2], count = 0;
    for (size_t column = 0; column < width(in); column++)
        if (is_free(in, column) && !holds_ids(in, in->survey, column) && count++ < COUNT(left))
            left[count - 1] = column;
    if (count != (size_t)!input_has(in, ROLE_TEXT) + !input_has(in, ROLE_PAIR))
        return;
    for (size_t i = 0; i < count; i++)
        assign_column(in, input_has(in, ROLE_TEXT) ? ROLE_PAIR : ROLE_TEXT, left[i]);
}

size_t unread_target(const input *in) {
    for (size_t column = 0; column < width(in); column++)
        if (is_free(in, column) && is_called(in, column, TARGET_NAMES, false) &&
            !is_called(in, column, CLASS_NAMES, false))
            return column;
    return LS_NO_COLUMN;
}

bool has_label_column(const input *in) {
    for (size_t column = 0; column < width(in); column++)
        if (is_called(in, column, CLASS_NAMES, false))
            return true;
    return false;
}

void infer_negatives(input *in) {
    for (size_t column = 0; column < width(in); column++)
        if (is_called(in, column, NEGATIVE_NAMES, true) && is_free(in, column))
            assign_column(in, ROLE_NEGATIVE, column);
}

void infer_text(input *in) {
    take_tables_choice(in, ROLE_TEXT);
}

static bool take_score(input *in) {
    return take_only(in, ROLE_LABEL, SCORE_NAMES) || take_only(in, ROLE_LABEL, LABEL_NAMES);
}

static bool take_by_task(input *in, task kind) {
    switch (kind) {
    case TASK_EMBED:
        if (!take_score(in) && is_narrow_and_headerless(in) &&
            is_text_without(in, in->columns[ROLE_PAIR].items[0], in->columns[ROLE_TEXT].items[0]))
            take_leftover_label(in);
        return true;
    case TASK_REGRESS:
        return take_score(in) || take_only(in, ROLE_LABEL, VALUE_NAMES) || take_leftover_label(in);
    case TASK_MULTI_LABEL:
        return take_only(in, ROLE_LABEL, LABEL_LIST_NAMES) || take_leftover_label(in);
    default:
        return false;
    }
}

void infer_label(input *in, task kind) {
    if (!take_by_task(in, kind))
        take_tables_choice(in, ROLE_LABEL);
}
