#include "data/contents.h"

#include "input.h"
#include "numerals.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    SURVEYED_RECORDS = 100,
    PHRASE_SPACES = 2,
    PHRASE_BYTES = 24 /* for scripts that are written without spaces */
};

static bool spells(ls_text text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static bool is_phrase(ls_text field) {
    if (field.size >= PHRASE_BYTES)
        return true;
    size_t spaces = 0;
    for (size_t i = 0; i < field.size; i++)
        spaces += field.data[i] == ' ';
    return spaces >= PHRASE_SPACES;
}

void content_add(column_content *content, ls_text field) {
    if (is_blank(field))
        return;
    double value;
    if (!numeral_read(&(numeral_column){0}, field, 1, &value)) {
        content->rising += value == floor(value) && (!content->numbers || value > content->latest);
        content->latest = value;
        content->numbers++;
    } else if (spells(field, "true") || spells(field, "false"))
        content->numbers++;
    else
        content->phrases += is_phrase(field);
    content->values++;
}

/* Faults are left for the reading proper to report. */
void contents_survey(column_content *contents, ls_table *table) {
    for (size_t i = 0; i < SURVEYED_RECORDS; i++) {
        const ls_text *fields;
        if (ls_table_next(table, &fields) == LS_ERR_BAD_ROW)
            continue;
        if (!fields)
            return;
        for (size_t column = 0; column < ls_table_column_count(table); column++)
            content_add(&contents[column], fields[column]);
    }
}

static ls_text last_word(const char *name) {
    const unsigned char *letters = (const unsigned char *)name;
    size_t end = strlen(name);
    while (end && !isalpha(letters[end - 1]))
        end--;
    size_t start = end;
    while (start && islower(letters[start - 1]))
        start--;
    while (start && isupper(letters[start - 1]))
        start--;
    return (ls_text){name + start, end - start};
}

bool is_name_of_ids(const char *name) {
    static const char *const words[] = {"id",   "idx", "index", "unnamed", "uuid",
                                        "guid", "qid", "pid",   "docid"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (spells(last_word(name), words[i]))
            return true;
    return false;
}
