#include "formats/table/row.h"

#include "core/memory.h"
#include "formats/table/cell.h"

#include <string.h>

void ls_row_clear(ls_row *row) {
    row->count = row->size = 0;
}

void ls_row_free(ls_row *row) {
    ls_free(row->spans);
    ls_free(row->bytes);
    *row = (ls_row){0};
}

ls_status ls_row_widen(ls_row *row, size_t count) {
    LS_TRY(LS_RESERVE(row->spans, row->span_capacity, count));
    while (row->count < count)
        row->spans[row->count++] = (ls_span){0};
    return LS_OK;
}

ls_status ls_row_set(ls_row *row, size_t column, ls_text text) {
    LS_TRY(ls_row_widen(row, column + 1));
    row->spans[column] = (ls_span){.start = row->size};
    if (!text.size)
        return LS_OK;
    LS_TRY(LS_RESERVE(row->bytes, row->byte_capacity, row->size + text.size + 1));
    memcpy(row->bytes + row->size, text.data, text.size);
    row->spans[column].size = text.size;
    row->size += text.size;
    row->bytes[row->size++] = '\0';
    return LS_OK;
}

ls_text ls_row_field(const ls_row *row, size_t column) {
    if (column >= row->count || !row->spans[column].size)
        return (ls_text){"", 0};
    return (ls_text){row->bytes + row->spans[column].start, row->spans[column].size};
}

size_t ls_row_filled(const ls_row *row) {
    size_t filled = 0;
    for (size_t column = 0; column < row->count; column++)
        filled += !ls_cell_is_blank(ls_row_field(row, column));
    return filled;
}

size_t ls_row_extent(const ls_row *row) {
    size_t extent = row->count;
    while (extent && ls_cell_is_blank(ls_row_field(row, extent - 1)))
        extent--;
    return extent;
}

bool ls_rows_match(const ls_row *a, const ls_row *b) {
    for (size_t column = 0; column < LS_MAX(a->count, b->count); column++)
        if (!ls_cells_match(ls_row_field(a, column), ls_row_field(b, column)))
            return false;
    return true;
}

void ls_sample_free(ls_table_sample *sample) {
    for (size_t i = 0; i < LS_SAMPLE_ROWS; i++)
        ls_row_free(&sample->rows[i]);
    sample->count = 0;
}

ls_profile ls_profile_column(const ls_row *rows, size_t count, size_t column) {
    ls_profile profile = {0};
    ls_text seen[LS_SAMPLE_ROWS];
    for (size_t i = 0; i < LS_MIN(count, LS_COUNT(seen)); i++) {
        ls_text value = ls_cell_trim(ls_row_field(&rows[i], column));
        if (!value.size)
            continue;
        size_t words = ls_cell_words(value), match = 0;
        bool figure = ls_cell_is_figure(value);
        while (match < profile.distinct &&
               (seen[match].size != value.size || memcmp(seen[match].data, value.data, value.size) != 0))
            match++;
        if (match == profile.distinct)
            seen[profile.distinct++] = value;
        profile.values++;
        profile.figures += figure;
        profile.phrases += words > 1 && !figure;
    }
    return profile;
}
