#include "formats/table/header.h"

#include "core/memory.h"
#include "formats/table/cell.h"

#include <stdio.h>
#include <string.h>

size_t ls_count_known_names(const ls_row *row) {
    size_t known = 0;
    for (size_t column = 0; column < row->count; column++)
        known += ls_name_meaning(ls_row_field(row, column)).role != LS_ROLE_UNKNOWN;
    return known;
}

bool ls_is_plain_header(const ls_row *row) {
    size_t known = 0, filled = 0, usual = 0;
    bool spaced = false;
    for (size_t column = 0; column < row->count; column++) {
        ls_text name = ls_row_field(row, column);
        if (ls_cell_is_blank(name))
            continue;
        if (!ls_cell_could_be_name(name))
            return false;
        ls_meaning meaning = ls_name_meaning(name);
        filled++;
        known += meaning.role != LS_ROLE_UNKNOWN;
        usual += meaning.rank >= LS_RANK_USUAL;
        spaced = spaced || (column > 0 && name.data[0] == ' ');
    }
    /* "text, label" is a header, and "Text, please" is a sentence. */
    return spaced ? usual > 0 && (known == filled || known > 2) : known > 0;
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
    bool recurs;        /* the value comes again further down */
    bool figure;        /* a figure above figures */
    bool sentence;      /* too long for a name */
    bool above_figures; /* something else above figures */
    bool above_words;   /* a figure above something else */
    bool above_classes; /* above a few values that repeat */
    bool above_phrases; /* every value below is a longer phrase */
} evidence;

static evidence gather_evidence(const ls_row *row, const ls_row *below, size_t count) {
    evidence found = {.known = ls_count_known_names(row)};
    for (size_t column = 0; column < row->count; column++) {
        ls_text cell = ls_row_field(row, column);
        if (ls_cell_is_blank(cell))
            continue;
        ls_profile rest = ls_profile_column(below, count, column);
        bool figure = ls_cell_is_figure(cell), figures = rest.values && rest.figures == rest.values;
        found.exact |= ls_name_meaning(cell).rank == LS_RANK_EXACT;
        found.figure |= figure && (figures || !rest.values);
        found.sentence |= !figure && !ls_cell_could_be_name(cell);
        found.above_figures |= !figure && figures;
        found.above_words |= figure && rest.values && !rest.figures;
        found.above_classes |= rest.values && 2 * rest.distinct <= rest.values;
        found.above_phrases |= rest.values && rest.fewest_words > LS_MAX(ls_cell_words(cell), 2);
    }
    for (size_t i = 0; i < count && !found.recurs; i++) {
        if (ls_rows_match(row, &below[i])) /* a repeated header */
            continue;
        for (size_t column = 0; column < row->count; column++)
            found.recurs |= !ls_cell_is_blank(ls_row_field(row, column)) &&
                            ls_cells_match(ls_row_field(row, column), ls_row_field(&below[i], column));
    }
    return found;
}

static ls_verdict judge(const ls_sample *sample, size_t index) {
    const ls_row *row = &sample->rows[index];
    evidence found = gather_evidence(row, row + 1, sample->count - index - 1);
    if (found.known > 1 || (found.above_words && counts_from_zero(row)))
        return LS_IS_HEADER;
    if (found.recurs && !(found.exact && !found.sentence))
        return LS_IS_RECORD;
    if (found.exact)
        return LS_IS_HEADER;
    if (found.figure)
        return found.known && !found.sentence ? LS_MAY_BE_HEADER : LS_IS_RECORD;
    if (found.sentence && found.known && found.above_figures)
        return LS_IS_HEADER;
    if (found.sentence)
        return found.known || found.above_figures ? LS_MAY_BE_HEADER : LS_IS_RECORD;
    if (found.known || found.above_figures)
        return LS_IS_HEADER;
    return row->count > 1 && (found.above_classes || found.above_phrases) ? LS_IS_HEADER : LS_MAY_BE_HEADER;
}

/* A title has another width than the table, or fewer filled fields than the header. */
static bool only_titles_above(const ls_sample *sample, size_t usual_width, size_t index) {
    size_t filled = ls_row_filled(&sample->rows[index]);
    for (size_t i = 0; i < index; i++)
        if (sample->rows[i].count == usual_width && ls_row_filled(&sample->rows[i]) >= filled &&
            (ls_count_known_names(&sample->rows[i]) || !ls_is_plain_header(&sample->rows[index]) ||
             ls_count_known_names(&sample->rows[index]) < 2))
            return false;
    return true;
}

ls_verdict ls_find_header(const ls_sample *sample, size_t usual_width, size_t *index) {
    *index = 0;
    ls_verdict verdict = judge(sample, 0);
    size_t most_known = verdict == LS_IS_HEADER ? ls_count_known_names(&sample->rows[0]) : 0;
    for (size_t i = 1; i < sample->count && i <= LS_MAX_TITLE_ROWS; i++) {
        const ls_row *row = &sample->rows[i];
        size_t known = ls_count_known_names(row);
        bool lone_title = !most_known && ls_row_filled(&sample->rows[*index]) == 1 && ls_row_filled(row) > 1;
        if (row->count != usual_width || (known <= most_known && !lone_title) ||
            !only_titles_above(sample, usual_width, i) || judge(sample, i) != LS_IS_HEADER)
            continue;
        *index = i;
        verdict = LS_IS_HEADER;
        most_known = known;
    }
    return verdict;
}
