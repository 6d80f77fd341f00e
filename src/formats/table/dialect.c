#include "formats/table/dialect.h"

#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/header.h"

#include <limits.h>

ls_status ls_sample_delimited(ls_splitter *splitter, size_t rows, ls_table_sample *sample) {
    ls_position start = ls_source_hold(splitter->source);
    uint64_t limit = splitter->bytes_parsed + LS_SAMPLE_BYTES;
    ls_status status = LS_OK;
    for (sample->count = 0; sample->count < rows && splitter->bytes_parsed < limit; sample->count++) {
        ls_row *row = &sample->rows[sample->count];
        status = ls_splitter_read(splitter, row);
        if (status == LS_ERR_BAD_ROW) {
            ls_row_clear(row);
            status = LS_OK;
        } else if (status != LS_OK || !row->count) {
            break;
        }
    }
    ls_source_rewind(splitter->source, start);
    return status;
}

static size_t rows_of_width(const ls_table_sample *sample, size_t width) {
    size_t rows = 0;
    for (size_t i = 0; i < sample->count; i++)
        rows += sample->rows[i].count == width;
    return rows;
}

size_t ls_usual_width(const ls_table_sample *sample) {
    size_t usual = 0, most = 0;
    for (size_t i = 0; i < sample->count; i++) {
        size_t width = sample->rows[i].count, rows = rows_of_width(sample, width);
        if (width && rows > most) {
            usual = width;
            most = rows;
        }
    }
    return usual;
}

bool ls_is_spaced(const ls_row *row) {
    for (size_t column = 1; column < row->count; column++)
        if (ls_row_field(row, column).data[0] != ' ')
            return false;
    return row->count > 1;
}

/* The row is split in a way that a sentence's own punctuation would not split it. */
static bool is_split(const ls_row *row, char delimiter) {
    return row->count > 1 && (delimiter == '\t' || !ls_is_spaced(row));
}

/* Positive if `delimiter` separates the sample's columns; higher on better evidence. A header of well-known
 * names outweighs everything, since unquoted delimiters in the texts must end as errors, not as one column.
 */
static size_t score_delimiter(const ls_table_sample *sample, char delimiter) {
    size_t width = ls_usual_width(sample), agreeing = 0, split = 0, names = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const ls_row *row = &sample->rows[i];
        bool usual = width > 1 && row->count == width;
        agreeing += usual;
        split += usual && is_split(row, delimiter);
        if (row->count > 1 && (i == 0 || (usual && i <= LS_MAX_TITLE_ROWS)) && ls_is_plain_header(row))
            names = LS_MAX(names, ls_count_known_names(row));
    }
    if (!sample->count)
        return 0;
    bool plausible = names || is_split(&sample->rows[0], delimiter) || 2 * split > sample->count ||
                     (agreeing == sample->count && agreeing > 2);
    return plausible ? 1 + (agreeing + split) * 100 / sample->count + names * 1000 : 0;
}

ls_status ls_choose_delimiter(ls_splitter *splitter, char usual) {
    const char candidates[] = {usual, usual == ',' ? '\t' : ',', ';', '|'};
    char best = usual == '\t' ? '\t' : LS_NO_DELIMITER;
    size_t best_score = 0;
    ls_table_sample sample = {0};
    ls_status status = LS_OK;
    for (size_t i = 0; i < LS_COUNT(candidates) && status == LS_OK; i++) {
        splitter->delimiter = candidates[i];
        status = ls_sample_delimited(splitter, LS_SAMPLE_ROWS, &sample);
        size_t score = score_delimiter(&sample, candidates[i]);
        if (score > best_score) {
            best = candidates[i];
            best_score = score;
        }
    }
    splitter->delimiter = best;
    ls_sample_free(&sample);
    return status;
}

/* The first of `candidates` whose first `rows` rows pass `test`. Only those in the first line are tried, so
 * that ordinary text on a pipe is not kept waiting. */
static ls_status find_delimiter(ls_source *source, const char *candidates, size_t rows,
                                const ls_table_options *options,
                                bool (*test)(const ls_table_sample *, char, const ls_table_options *),
                                char *delimiter) {
    *delimiter = 0;
    ls_text line;
    LS_TRY(ls_source_peek_line(source, LS_FIRST_LINE_BYTES, &line));
    size_t counts[UCHAR_MAX + 1] = {0};
    for (size_t i = 0; i < line.size; i++)
        counts[(unsigned char)line.data[i]]++;
    if (rows == 1 && counts['"'] % 2) /* Splitting would wait for the quote to close. */
        return LS_OK;

    ls_splitter splitter;
    ls_splitter_init(&splitter, source);
    ls_table_sample sample = {0};
    ls_status status = LS_OK;
    for (; *candidates && !*delimiter && status == LS_OK; candidates++) {
        if (!counts[(unsigned char)*candidates])
            continue;
        splitter.delimiter = *candidates;
        status = ls_sample_delimited(&splitter, rows, &sample);
        if (status == LS_OK && sample.count && test(&sample, *candidates, options))
            *delimiter = *candidates;
    }
    ls_sample_free(&sample);
    ls_splitter_free(&splitter);
    return status;
}

static bool starts_with_header(const ls_table_sample *sample, char delimiter,
                               const ls_table_options *options) {
    const ls_row *row = &sample->rows[0];
    return row->count > 1 && (ls_is_plain_header(row) || ls_count_names(row, options->given_names) ||
                              (is_split(row, delimiter) && ls_count_names(row, options->likely_names)));
}

ls_status ls_find_plain_header(ls_source *source, const char *candidates, const ls_table_options *options,
                               char *delimiter) {
    return find_delimiter(source, candidates, 1, options, starts_with_header, delimiter);
}

static bool is_regular(const ls_table_sample *sample, char delimiter, const ls_table_options *options) {
    (void)options;
    size_t split = 0;
    for (size_t i = 0; i < sample->count; i++)
        split += is_split(&sample->rows[i], delimiter);
    return rows_of_width(sample, sample->rows[0].count) == sample->count && 2 * split > sample->count;
}

ls_status ls_find_regular_delimiter(ls_source *source, const char *candidates, char *delimiter) {
    return find_delimiter(source, candidates, LS_SAMPLE_ROWS, NULL, is_regular, delimiter);
}
