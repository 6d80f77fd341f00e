#include "csv.h"

#include <string.h>
#include <utf8proc.h>

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

static bool skip_one_of(ls_text *rest, const char *set) {
    if (rest->size == 0 || !is_one_of(*rest->data, set))
        return false;
    rest->data++;
    rest->size--;
    return true;
}

static size_t skip_digits(ls_text *rest) {
    size_t count = 0;
    while (skip_one_of(rest, "0123456789"))
        count++;
    return count;
}

/* -1, +2.5, -.5e3 */
static bool is_plain_number(ls_text rest) {
    skip_one_of(&rest, "+-");
    size_t digits = skip_digits(&rest);
    if (skip_one_of(&rest, "."))
        digits += skip_digits(&rest);
    if (skip_one_of(&rest, "eE")) {
        skip_one_of(&rest, "+-");
        if (skip_digits(&rest) == 0)
            return false;
    }
    return digits > 0 && rest.size == 0;
}

static bool is_invisible(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_ZS;
}

static bool starts_a_formula(int32_t character) {
    enum {
        FULL_WIDTH_OFFSET = 0xFEE0
    };
    if (character > 0xFF00) /* East Asian spreadsheets take the full-width forms too. */
        character -= FULL_WIDTH_OFFSET;
    return character == '=' || character == '+' || character == '-' || character == '@';
}

/* Spreadsheets differ in what they trim from the start of a cell, so look past all that they might. */
static bool could_be_formula(ls_text text) {
    for (size_t at = 0; at < text.size;) {
        int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
        if (size < 0 || !is_invisible(character))
            return starts_a_formula(character) && !is_plain_number(text);
        at += (size_t)size;
    }
    return false;
}

/* Semicolons and tabs separate cells in some spreadsheets' default settings. */
static bool needs_quotes(ls_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (is_one_of(text.data[i], ",;\t\"\r\n"))
            return true;
    return text.size && (text.data[0] == ' ' || text.data[text.size - 1] == ' ');
}

void csv_add_text(buffer *out, ls_text text) {
    const char *quote = needs_quotes(text) ? "\"" : "";
    buffer_add_string(out, quote);
    if (could_be_formula(text))
        buffer_add_string(out, "'");
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '"') { /* It ends this piece and starts the next, and so is doubled. */
            buffer_add(out, text.data + start, i + 1 - start);
            start = i;
        }
    buffer_add(out, text.data + start, text.size - start);
    buffer_add_string(out, quote);
}

void csv_add_string(buffer *out, const char *string) {
    csv_add_text(out, (ls_text){string, strlen(string)});
}
