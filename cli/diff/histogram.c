#include "diff/histogram.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHOWN_DECADES = 7, /* on each axis; the lowest shown takes in those below it */
    CELL_WIDTH = 10
};

static double floor_of(size_t bin) {
    char text[16];
    snprintf(text, sizeof text, "1e%d", (int)bin - 1 + LOWEST_DECADE);
    return bin ? strtod(text, NULL) : 0;
}

histogram *histogram_create(void) {
    histogram *errors = allocate(1, sizeof *errors);
    for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++)
        errors->floors[bin] = floor_of(bin);
    return errors;
}

/* The binary exponent gives the decade, or the one below it. */
static size_t bin_of(const histogram *errors, double size) {
    if (size < errors->floors[2])
        return size > 0;
    if (size >= errors->floors[HISTOGRAM_BINS - 1])
        return HISTOGRAM_BINS - 1;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    size_t bin = (size_t)(((int)(bits >> 52) - 1023) * (M_LN2 / M_LN10) + (1 - LOWEST_DECADE));
    return bin + (size >= errors->floors[bin + 1]);
}

void histogram_add(histogram *errors, const double *a, const double *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(a[i]) || !isfinite(b[i]))
            continue;
        double error = fabs(a[i] - b[i]);
        errors->counts[bin_of(errors, fabs(b[i]))][bin_of(errors, error)]++;
        if (error > errors->largest_error)
            errors->largest_error = error;
    }
}

json_t *histogram_to_json(const histogram *errors) {
    json_t *cells = must_have(json_array());
    for (size_t row = 0; row < HISTOGRAM_BINS; row++)
        for (size_t column = 0; column < HISTOGRAM_BINS; column++)
            if (errors->counts[row][column])
                json_push(cells, json_pack("{sf sf sI}", "magnitude", errors->floors[row], "error",
                                           errors->floors[column], "count",
                                           (json_int_t)errors->counts[row][column]));
    return cells;
}

/* The decades that are shown, after a place for 0. */
typedef struct axis {
    const char *key;
    int lowest, first, last;
} axis;

static bool find_decade(const json_t *cell, const char *key, int *decade) {
    double edge = json_number_value(json_object_get(cell, key));
    *decade = edge > 0 ? (int)lround(log10(edge)) : 0;
    return edge > 0;
}

static axis measure_axis(const json_t *cells, const char *key) {
    axis along = {key, HIGHEST_DECADE + 1, .last = LOWEST_DECADE - 1};
    for (size_t i = 0; i < json_array_size(cells); i++) {
        int decade;
        if (find_decade(json_array_get(cells, i), key, &decade)) {
            along.lowest = decade < along.lowest ? decade : along.lowest;
            along.last = decade > along.last ? decade : along.last;
        }
    }
    along.first = along.last - along.lowest < SHOWN_DECADES ? along.lowest : along.last - SHOWN_DECADES + 1;
    return along;
}

static int place_on(axis along, const json_t *cell) {
    int decade;
    if (!find_decade(cell, along.key, &decade))
        return 0;
    return decade < along.first ? 1 : decade - along.first + 1;
}

static int last_place(axis along) {
    return along.last < along.first ? 0 : along.last - along.first + 1;
}

static void add_label(buffer *page, axis along, int place, int width) {
    char label[24] = "0";
    if (place == 1 && along.lowest < along.first)
        snprintf(label, sizeof label, "<1e%d", along.first + 1);
    else if (place > 0)
        snprintf(label, sizeof label, "1e%d", along.first + place - 1);
    buffer_printf(page, "%*s", width, label);
}

void histogram_draw(buffer *page, const json_t *cells, const char *indent) {
    static const char corner[] = "|b| \\ |a - b|";
    axis rows = measure_axis(cells, "magnitude"), columns = measure_axis(cells, "error");
    json_int_t counts[SHOWN_DECADES + 1][SHOWN_DECADES + 1] = {{0}}, totals[SHOWN_DECADES + 1] = {0};
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        json_int_t count = json_integer_value(json_object_get(cell, "count"));
        counts[place_on(rows, cell)][place_on(columns, cell)] += count;
        totals[place_on(rows, cell)] += count;
    }
    buffer_printf(page, "%s%s", indent, corner);
    for (int column = 0; column <= last_place(columns); column++)
        add_label(page, columns, column, CELL_WIDTH);
    for (int row = last_place(rows); row >= 0; row--) {
        if (!totals[row])
            continue;
        buffer_printf(page, "\n%s", indent);
        add_label(page, rows, row, (int)strlen(corner));
        for (int column = 0; column <= last_place(columns); column++)
            if (counts[row][column])
                buffer_printf(page, " %*" JSON_INTEGER_FORMAT, CELL_WIDTH - 1, counts[row][column]);
            else
                buffer_printf(page, "%*s", CELL_WIDTH, ".");
    }
    buffer_add_string(page, "\n");
}
