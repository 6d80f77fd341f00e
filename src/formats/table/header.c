#include "formats/table/header.h"

#include "core/memory.h"
#include "formats/table/cell.h"

#include <stdio.h>
#include <string.h>

enum {
    MANY_ROWS = 6 /* Fewer show a pattern by chance. */
};

size_t ls_count_known_names(const ls_row *row) {
    size_t known = 0;
    for (size_t column = 0; column < row->count; column++)
        known += ls_name_meaning(ls_row_field(row, column)).role != LS_ROLE_UNKNOWN;
    return known;
}

bool ls_is_listed_name(ls_text cell, const char *const *names) {
    for (; names && *names; names++) {
        ls_text name = {*names, strlen(*names)};
        if (strspn(name.data, "0123456789 ") < name.size && ls_cells_match(cell, name))
            return true;
    }
    return false;
}

size_t ls_count_names(const ls_row *row, const char *const *names) {
    size_t found = 0;
    for (size_t column = 0; column < row->count; column++)
        found += ls_is_listed_name(ls_row_field(row, column), names);
    return found;
}

bool ls_is_plain_header(const ls_row *row) {
    size_t known = 0, filled = 0;
    int best_rank = 0;
    bool spaced = false, phrase = false;
    for (size_t column = 0; column < row->count; column++) {
        ls_text name = ls_row_field(row, column);
        if (ls_cell_is_blank(name))
            continue;
        if (!ls_cell_could_be_name(name))
            return false;
        int rank = ls_name_meaning(name).rank;
        filled++;
        known += rank > 0;
        best_rank = LS_MAX(best_rank, rank);
        spaced |= column > 0 && name.data[0] == ' ';
        phrase |= !rank && ls_cell_words(name) > 1;
    }
    if (spaced) /* "text, label" is a header, and "Text, please" is a sentence. */
        return known > 1 && best_rank >= LS_RANK_USUAL && !phrase;
    bool salutation = filled == 1 && !ls_cell_is_blank(ls_row_field(row, 0)); /* "Author," */
    return known > 1 || best_rank >= (salutation ? LS_RANK_EXACT : LS_RANK_USUAL);
}

/* pandas names the columns 0, 1, 2... when it was given no names, after a blank one for its index. */
static bool counts_from_zero(const ls_row *row) {
    size_t first = ls_cell_is_blank(ls_row_field(row, 0));
    for (size_t column = first; column < row->count; column++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", column - first);
        if (strcmp(ls_row_field(row, column).data, number) != 0)
            return false;
    }
    return true;
}

/* How a row differs from those below it. Each flag is set if it holds in any column. */
typedef struct evidence {
    size_t known;       /* well-known names */
    bool exact;         /* "text" or "label" */
    bool figure;        /* a figure above figures */
    bool sentence;      /* too much for a name */
    bool statement;     /* a sentence with a full stop */
    bool above_figures; /* something else above figures */
    bool above_words;   /* a figure above something else */
    bool above_classes; /* above many rows of a few values */
    bool above_phrases; /* one word above phrases */
} evidence;

static evidence gather_evidence(const ls_row *row, const ls_row *below, size_t count) {
    evidence found = {.known = ls_count_known_names(row)};
    for (size_t column = 0; column < row->count; column++) {
        ls_text cell = ls_row_field(row, column);
        if (ls_cell_is_blank(cell))
            continue;
        ls_meaning meaning = ls_name_meaning(cell);
        ls_profile rest = ls_profile_column(below, count, column);
        bool figure = ls_cell_is_figure(cell), figures = rest.values && rest.figures == rest.values;
        bool one_word = ls_cell_words(cell) == 1, many = rest.values >= MANY_ROWS;
        found.exact |= meaning.rank == LS_RANK_EXACT;
        found.figure |= figure && (figures || !rest.values);
        found.sentence |= !figure && !ls_cell_could_be_name(cell);
        found.statement |= ls_cell_is_statement(cell);
        found.above_figures |= !figure && figures;
        found.above_words |= figure && rest.values && !rest.figures;
        found.above_classes |= many && 2 * rest.distinct <= rest.values;
        found.above_phrases |= many && one_word && 4 * rest.phrases >= 3 * rest.values;
    }
    return found;
}

/* One of the row's values comes again in its column, other than in a copy of the whole row. */
static bool recurs(const ls_row *row, const ls_row *below, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (ls_rows_match(row, &below[i]))
            continue;
        for (size_t column = 0; column < row->count; column++) {
            ls_text cell = ls_row_field(row, column);
            if (!ls_cell_is_blank(cell) && ls_cells_match(cell, ls_row_field(&below[i], column)))
                return true;
        }
    }
    return false;
}

/* The strongest evidence comes first. A row is a record only if something shows that it is. */
static ls_verdict judge(const ls_table_sample *sample, size_t index) {
    const ls_row *row = &sample->rows[index];
    size_t below = sample->count - index - 1;
    evidence found = gather_evidence(row, row + 1, below);
    if (found.known > 1 || (found.exact && !found.sentence) || (found.above_words && counts_from_zero(row)))
        return LS_IS_HEADER;
    if (recurs(row, row + 1, below))
        return LS_IS_RECORD;
    if (found.figure)
        return found.known && !found.sentence ? LS_MAY_BE_HEADER : LS_IS_RECORD;
    if (found.known && found.above_figures)
        return LS_IS_HEADER;
    if (found.statement && !found.known && !found.above_figures && !found.above_classes)
        return LS_IS_RECORD;
    if (found.sentence)
        return LS_MAY_BE_HEADER;
    if (found.known)
        return LS_IS_HEADER;
    bool text_and_label = row->count > 1 && found.above_phrases && found.above_classes;
    return found.above_figures || text_and_label ? LS_IS_HEADER : LS_MAY_BE_HEADER;
}

/* An empty row is above this one, and not below it as it would be in a double-spaced file. */
static bool follows_gap(const ls_table_sample *sample, size_t index) {
    const ls_row *row = &sample->rows[index];
    return row->line > row[-1].line + 1 && (index + 1 == sample->count || row[1].line == row->line + 1);
}

/* A title has another width than the table, or fewer filled fields than the header, or is a comment. */
static bool only_titles_above(const ls_table_sample *sample, size_t index) {
    const ls_row *header = &sample->rows[index];
    size_t filled = ls_row_filled(header);
    for (const ls_row *row = sample->rows; row < header; row++)
        if (row->count == header->count && ls_row_filled(row) >= filled &&
            strncmp(ls_row_field(row, 0).data, "# ", 2) != 0)
            return false;
    return true;
}

/* The first row with the most of `names`; sample->count if there is none, or if its values recur as a
 * record's do, as when a label is spelled like a name. */
static size_t find_named_row(const ls_table_sample *sample, const char *const *names) {
    size_t best = sample->count, most = 0;
    for (size_t i = 0; i < sample->count; i++) {
        size_t found = ls_count_names(&sample->rows[i], names);
        if (found > most) {
            best = i;
            most = found;
        }
    }
    return most && best > 0 && judge(sample, best) == LS_IS_RECORD ? sample->count : best;
}

/* `row` has a single field, or is narrower than `below`. */
static bool is_title_over(const ls_row *row, const ls_row *below) {
    size_t filled = ls_row_filled(row);
    return filled < ls_row_filled(below) && (filled == 1 || row->count < below->count) &&
           !ls_is_plain_header(row);
}

ls_verdict ls_find_header(const ls_table_sample *sample, size_t usual_width, const ls_table_options *options,
                          size_t *index) {
    *index = find_named_row(sample, options->given_names);
    if (*index < sample->count)
        return LS_IS_HEADER;
    *index = find_named_row(sample, options->likely_names);
    if (*index < sample->count && only_titles_above(sample, *index))
        return LS_IS_HEADER;

    *index = 0;
    ls_verdict verdict = judge(sample, 0);
    size_t most_known = verdict == LS_IS_HEADER ? ls_count_known_names(&sample->rows[0]) : 0;
    for (size_t i = 1; i < sample->count && i <= LS_MAX_TITLE_ROWS; i++) {
        const ls_row *row = &sample->rows[i], *current = &sample->rows[*index];
        size_t known = ls_count_known_names(row);
        bool titled = is_title_over(current, row);
        if (row->count != usual_width || (known <= most_known && !titled))
            continue;
        ls_verdict own = judge(sample, i);
        bool indexed = ls_cell_is_blank(ls_row_field(current, 0)); /* as pandas writes a header */
        if (own == LS_IS_RECORD || (own == LS_MAY_BE_HEADER && (!titled || indexed)))
            continue;
        bool plain = ls_is_plain_header(row);
        if (only_titles_above(sample, i) || (plain && follows_gap(sample, i)))
            verdict = LS_IS_HEADER;
        else if (plain && known > 1 && verdict != LS_IS_HEADER)
            verdict = LS_IS_MISPLACED_HEADER;
        else
            continue;
        *index = i;
        most_known = known;
    }
    return verdict;
}
