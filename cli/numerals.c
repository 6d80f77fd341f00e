#include "numerals.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\u2212" /* as Swedish and other spreadsheets write it */

enum {
    MAX_NUMERAL_BYTES = 400 /* the largest double in full */
};

excerpt numeral_excerpt(ls_text field) {
    excerpt shown;
    size_t most = sizeof shown.text - sizeof "...", size = field.size < most ? field.size : most;
    while (size < field.size && (field.data[size] & 0xC0) == 0x80)
        size--;
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)size, field.data, size < field.size ? "..." : "");
    return shown;
}

/* The size of the space that `text` starts with, or 0. Spreadsheets write no-break and thin ones. */
static size_t space_size(const char *text, size_t size) {
    static const char *const wide[] = {"\u00A0", "\u2009", "\u202F"};
    for (size_t i = 0; i < sizeof wide / sizeof *wide; i++)
        if (size >= strlen(wide[i]) && memcmp(text, wide[i], strlen(wide[i])) == 0)
            return strlen(wide[i]);
    return isspace((unsigned char)*text) != 0;
}

/* Copies the field with plain spaces, and none at its ends. False if no number could be so written. */
static bool copy_trimmed(char text[static MAX_NUMERAL_BYTES + 1], ls_text field) {
    size_t size = 0;
    bool after_space = false;
    for (size_t at = 0; at < field.size;) {
        size_t space = space_size(field.data + at, field.size - at);
        if (!space) {
            if (!field.data[at] || size + after_space >= MAX_NUMERAL_BYTES)
                return false;
            if (after_space)
                text[size++] = ' ';
            text[size++] = field.data[at];
        }
        after_space = space && size;
        at += space ? space : 1;
    }
    text[size] = '\0';
    return true;
}

/* How many groups of thousands follow the first digits, as in 12,345,678. Each takes four bytes. */
static size_t count_groups(const char *digits) {
    size_t first = strspn(digits, DIGITS), groups = 0;
    const char *mark = digits + first;
    if (first < 1 || first > 3 || *digits == '0' || !*mark || !strchr(",. '", *mark))
        return 0;
    while (mark[4 * groups] == *mark && strspn(mark + 4 * groups + 1, DIGITS) == 3)
        groups++;
    return groups;
}

/* Rewrites unsigned digits and marks as strtod() wants them, and notes what they show. */
static bool normalise_marks(char *digits, numeral_column *column, numeral_place place) {
    char *mark = digits + strspn(digits, DIGITS), separator = '\0';
    size_t groups = count_groups(digits);
    bool could_be_decimal = groups == 1 && (*mark == '.' || *mark == ',') && mark[4] != '.' && mark[4] != ',';
    if (could_be_decimal && !mark[4]) {
        numeral_place *first = *mark == '.' ? &column->doubtful_point : &column->doubtful_comma;
        if (!first->line)
            *first = place;
        *mark = '.';
        return true;
    }
    for (; groups > 0 && !could_be_decimal; groups--, mark += 3) {
        separator = *mark;
        memmove(mark, mark + 1, strlen(mark));
    }
    if (separator && *mark == separator)
        return false;
    column->uses_point |= *mark == '.' || separator == ',';
    column->uses_comma |= *mark == ',' || separator == '.';
    if (*mark == ',')
        *mark = '.';
    return true;
}

const char *numeral_read(numeral_column *column, ls_text field, uint64_t line, double *value) {
    char text[MAX_NUMERAL_BYTES + 1] = "", *end = text;
    if (!copy_trimmed(text, field))
        return "is not a number";
    if (!*text)
        return "is empty";
    if (strncmp(text, MINUS_SIGN, strlen(MINUS_SIGN)) == 0) {
        memmove(text + 1, text + strlen(MINUS_SIGN), strlen(text) - strlen(MINUS_SIGN) + 1);
        *text = '-';
    }
    char *digits = text + (*text == '+' || *text == '-');
    if (normalise_marks(digits, column, (numeral_place){line, numeral_excerpt(field)}) &&
        !digits[strspn(digits, DIGITS ".eE+-")])
        *value = strtod(text, &end);
    if (*end)
        return "is not a number";
    return isfinite(*value) ? NULL : "is too large";
}

/* A point is a decimal mark unless the column says otherwise; a comma only if the column says so. */
const numeral_place *numeral_ambiguity(const numeral_column *column) {
    if (column->doubtful_comma.line && (!column->uses_comma || column->uses_point))
        return &column->doubtful_comma;
    return column->doubtful_point.line && column->uses_comma ? &column->doubtful_point : NULL;
}
