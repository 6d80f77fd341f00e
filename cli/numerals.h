/* Numbers in a table's column, as people and spreadsheets write them: 0.5, 0,5, 1e-3, 1,234.5, 1 234,5. */
#ifndef CLI_NUMERALS_H
#define CLI_NUMERALS_H

#include <lockstep/base.h>

/* The start of a field, for a message. */
typedef struct excerpt {
    char text[44];
} excerpt;

excerpt numeral_excerpt(ls_text field);

typedef struct numeral_place {
    uint64_t line; /* 0: there is none */
    excerpt shown;
} numeral_place;

/* What a column's numbers show of its decimal mark. Zero it to start. */
typedef struct numeral_column {
    bool uses_point, uses_comma;
    numeral_place doubtful_point, doubtful_comma; /* the first like 1.234, and the first like 1,234 */
} numeral_column;

/* Reads a finite number, or returns what is wrong: "is empty", say. A mark that could be either a decimal
 * mark or a separator of thousands is read as the first; numeral_ambiguity() says if that was safe. */
const char *numeral_read(numeral_column *column, ls_text field, uint64_t line, double *value);

/* After the last row: a number that the rest of the column leaves in doubt, or NULL. */
const numeral_place *numeral_ambiguity(const numeral_column *column);

#endif
