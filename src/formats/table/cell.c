#include "formats/table/cell.h"

#include "core/memory.h"

#include <string.h>

enum {
    MAX_NAME_BYTES = 64,
    MAX_NAME_WORDS = 4,
    CHARACTERS_PER_WORD = 4
};

/* <ctype.h> would make a table's meaning depend on the caller's locale. */
static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_capital(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_letter(char c) {
    return is_capital(c) || (c >= 'a' && c <= 'z') || (unsigned char)c >= 0x80;
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static char lower(char c) {
    return (char)(is_capital(c) ? c - 'A' + 'a' : c);
}

static bool ends_with(ls_text text, const char *end) {
    size_t size = strlen(end);
    return text.size >= size && memcmp(text.data + text.size - size, end, size) == 0;
}

ls_text ls_cell_trim(ls_text cell) {
    static const char no_break[] = "\xC2\xA0";
    while (cell.size && (is_space(cell.data[cell.size - 1]) || ends_with(cell, no_break)))
        cell.size -= is_space(cell.data[cell.size - 1]) ? 1 : 2;
    while (cell.size && (is_space(cell.data[0]) || (cell.size > 1 && memcmp(cell.data, no_break, 2) == 0))) {
        size_t size = is_space(cell.data[0]) ? 1 : 2;
        cell = (ls_text){cell.data + size, cell.size - size};
    }
    return cell;
}

bool ls_cell_is_blank(ls_text cell) {
    return ls_cell_trim(cell).size == 0;
}

bool ls_cells_match(ls_text a, ls_text b) {
    a = ls_cell_trim(a);
    b = ls_cell_trim(b);
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (lower(a.data[i]) != lower(b.data[i]))
            return false;
    return true;
}

size_t ls_cell_words(ls_text cell) {
    size_t words = 0, wide = 0;
    for (size_t i = 0; i < cell.size; i++) {
        words += !is_space(cell.data[i]) && (i == 0 || is_space(cell.data[i - 1]));
        wide += (unsigned char)cell.data[i] >= 0xE0; /* starts a character from U+0800 on */
    }
    return LS_MAX(words, wide / CHARACTERS_PER_WORD);
}

bool ls_cell_is_figure(ls_text cell) {
    size_t digits = 0, letters = 0;
    for (size_t i = 0; i < cell.size; i++) {
        digits += is_digit(cell.data[i]);
        letters += is_letter(cell.data[i]);
    }
    return digits > 2 * letters;
}

bool ls_cell_is_statement(ls_text cell) {
    cell = ls_cell_trim(cell);
    return ls_cell_words(cell) > 2 && (ends_with(cell, ".") || ends_with(cell, "。"));
}

bool ls_cell_could_be_name(ls_text cell) {
    static const char *const stops[] = {".", "?", "!", "。", "？", "！"};
    cell = ls_cell_trim(cell);
    if (!cell.size || cell.size > MAX_NAME_BYTES || ls_cell_is_figure(cell))
        return false;
    for (size_t i = 0; i < LS_COUNT(stops); i++)
        if (ends_with(cell, stops[i]))
            return false;
    return ls_cell_words(cell) <= MAX_NAME_WORDS;
}

/* Names are compared in lower case, without punctuation. Each stands between two spaces. */
static const struct {
    ls_meaning meaning;
    const char *names;
} known_names[] = {
    {{LS_ROLE_TEXT, LS_RANK_EXACT}, " text "},
    {{LS_ROLE_TEXT, LS_RANK_USUAL},
     " texts sentence sentences content review reviews comment comments message messages body document tweet "
     "utterance passage paragraph article feedback input fulltext reviewtext commenttext texte texto testo "
     "tekst "},
    {{LS_ROLE_TEXT, LS_RANK_WEAK},
     " title headline description summary abstract question answer query prompt response phrase post premise "
     "hypothesis subject sms "},
    {{LS_ROLE_LABEL, LS_RANK_EXACT}, " label "},
    {{LS_ROLE_LABEL, LS_RANK_USUAL},
     " labels category class intent target sentiment labeltext labelname classname categoryname categoria "
     "categorie kategorie "},
    {{LS_ROLE_LABEL, LS_RANK_WEAK}, " labelid classid categoryid tag topic emotion polarity rating stars "},
    {{LS_ROLE_OTHER, LS_RANK_USUAL},
     " id idx index uuid guid unnamed date time timestamp createdat url user username author name split "},
};

static ls_meaning look_up(ls_text name) {
    char key[MAX_NAME_BYTES + 3] = " ";
    size_t size = 1;
    for (size_t i = 0; i < name.size; i++)
        if (is_letter(name.data[i]) || is_digit(name.data[i]))
            key[size++] = lower(name.data[i]);
    key[size] = ' ';
    for (size_t i = 0; i < LS_COUNT(known_names); i++)
        if (strstr(known_names[i].names, key))
            return known_names[i].meaning;
    return (ls_meaning){LS_ROLE_UNKNOWN, 0};
}

/* The last word of user_id, userId or "User Id". That of "nice review" is just a word, and is not taken. */
static ls_text last_word(ls_text name) {
    size_t start = name.size;
    while (start && is_letter(name.data[start - 1]) && !is_capital(name.data[start - 1]))
        start--;
    while (start && is_capital(name.data[start - 1]))
        start--;
    if (start && start < name.size && name.data[start - 1] == ' ' && !is_capital(name.data[start]))
        start = name.size;
    return (ls_text){name.data + start, name.size - start};
}

ls_meaning ls_name_meaning(ls_text name) {
    name = ls_cell_trim(name);
    if (!ls_cell_could_be_name(name))
        return (ls_meaning){LS_ROLE_UNKNOWN, 0};
    ls_meaning meaning = look_up(name);
    if (meaning.role != LS_ROLE_UNKNOWN)
        return meaning;
    while (name.size && !is_letter(name.data[name.size - 1]))
        name.size--;
    meaning = look_up(last_word(name));
    meaning.rank = LS_MIN(meaning.rank, LS_RANK_WEAK);
    return meaning;
}
