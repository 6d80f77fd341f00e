/* One JSON value as a field. jansson decodes and validates it, but keeps neither a number's spelling nor an
 * integer beyond 64 bits, so values are first cut out of the text by their quotes and brackets. */
#ifndef LS_TABLE_JSON_VALUE_H
#define LS_TABLE_JSON_VALUE_H

#include "formats/table/row.h"

enum {
    LS_MAX_JSON_DEPTH = 128
};

/* A search for the end of a value. It starts zeroed. */
typedef struct ls_json_scan {
    size_t size; /* of the value so far */
    size_t depth, deepest;
    bool in_string, escaped;
} ls_json_scan;

/* `text` starts with the value. Returns whether it ends there; if not, call again when `text` has grown. */
bool ls_json_scan_value(ls_json_scan *scan, ls_text text);

/* Sets a field to a string's text, to nothing for null and NaN, or else to the value as it is spelled, less
 * white space. `value` is valid UTF-8. Invalid JSON is LS_ERR_BAD_ROW, with a message that lacks the place.
 */
LS_NODISCARD ls_status ls_json_set_field(ls_row *row, size_t column, ls_text value);

/* Whether `text` is valid JSON as far as it goes. If it was `cut`, it may stop in the middle of a token. */
LS_NODISCARD ls_status ls_json_starts_validly(ls_text text, bool cut, bool *valid);

#endif
