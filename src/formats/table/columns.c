/* Finds the columns that the user names, and chooses those that the user does not. */
#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LISTED_COLUMNS = 20,
    LISTED_NAME_BYTES = 40
};

/* A name as it is shown in a message: shortened at a character's boundary, and on one line. */
typedef struct shown_name {
    char text[LISTED_NAME_BYTES + sizeof "..."];
} shown_name;

static shown_name show_name(const ls_reader *reader, size_t column) {
    ls_text name = ls_row_field(&reader->names, column);
    size_t size = LS_MIN(name.size, (size_t)LISTED_NAME_BYTES);
    while (size && (name.data[size] & 0xC0) == 0x80)
        size--;
    shown_name shown;
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)size, name.data, size < name.size ? "..." : "");
    for (char *c = shown.text; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    return shown;
}

/* Ends the current message with what the columns are. */
static ls_status list_columns(const ls_reader *reader, ls_status status) {
    size_t count = reader->names.count;
    if (!count)
        return ls_fail(status, "%s. It is empty", ls_last_error());
    if (reader->format == LS_TABLE_TEXT)
        return ls_fail(status,
                       "%s. It was read as plain text, whose one column is \"text\"; if it is a table, "
                       "give its --format",
                       ls_last_error());
    if (reader->numbered)
        return ls_fail(status, "%s. It has no header, so its columns are numbered from 1 to %zu",
                       ls_last_error(), count);
    ls_set_error("%s. Its %s", ls_last_error(), count == 1 ? "only column is" : "columns are");
    for (size_t column = 0; column < LS_MIN(count, (size_t)LISTED_COLUMNS); column++)
        ls_set_error("%s%s \"%s\"", ls_last_error(), column ? "," : "", show_name(reader, column).text);
    if (count > LISTED_COLUMNS)
        ls_set_error("%s and %zu more", ls_last_error(), count - LISTED_COLUMNS);
    if (count == 1 && reader->format == LS_TABLE_CSV)
        ls_set_error("%s; if it has more, give its --delimiter", ls_last_error());
    return status;
}

/* The columns of this name: the exact one, else all that differ only in letter case and padding. */
static size_t match_name(const ls_reader *reader, const char *name, size_t *found) {
    size_t matches = 0;
    for (size_t column = 0; column < reader->names.count; column++) {
        ls_text known = ls_row_field(&reader->names, column);
        if (!ls_cells_match(known, (ls_text){name, strlen(name)}))
            continue;
        size_t copies = reader->shared_name && reader->shared_name[column] ? 2 : 1;
        *found = column;
        matches += copies;
        if (strcmp(known.data, name) == 0)
            return copies;
    }
    return matches;
}

ls_status ls_find_column(ls_reader *reader, const char *name, size_t *column) {
    size_t found = LS_NO_COLUMN, matches = match_name(reader, name, &found);
    if (matches > 1) {
        ls_set_error("%s has several columns named \"%.80s\"; choose one by its number", reader->source.name,
                     name);
        return list_columns(reader, LS_ERR_ARGUMENT);
    }
    if (matches) {
        *column = found;
        return LS_OK;
    }
    unsigned long long number = name[strspn(name, "0123456789")] ? 0 : strtoull(name, NULL, 10);
    if (number < 1 || number > reader->names.count) {
        ls_set_error("%s has no column \"%.80s\"", reader->source.name, name);
        return list_columns(reader, LS_ERR_NOT_FOUND);
    }
    *column = (size_t)number - 1;
    return LS_OK;
}

/* The column with the highest rank, provided that it is above 0. */
typedef struct contest {
    size_t column;
    int rank;
    bool tied;
} contest;

static void enter(contest *best, size_t column, int rank) {
    if (rank > best->rank)
        *best = (contest){column, rank, false};
    else if (rank && rank == best->rank)
        best->tied = true;
}

static contest choose_by_name(const ls_reader *reader, ls_role role, size_t taken) {
    contest best = {LS_NO_COLUMN, 0, false};
    for (size_t column = 0; column < reader->names.count; column++) {
        ls_meaning meaning = ls_name_meaning(ls_row_field(&reader->names, column));
        if (column == taken || meaning.role != role)
            continue;
        enter(&best, column, meaning.rank);
        if (reader->shared_name && reader->shared_name[column])
            enter(&best, column, meaning.rank);
    }
    return best;
}

/* Texts are phrases that seldom repeat. Labels repeat. */
static int rank_content(ls_profile profile, ls_role role) {
    bool phrases = 2 * profile.phrases > profile.values;
    bool classes = 4 * profile.distinct <= 3 * profile.values;
    if (!profile.values)
        return 0;
    if (role == LS_ROLE_LABEL)
        return phrases ? 2 * profile.distinct <= profile.values : profile.distinct < profile.values;
    if (2 * profile.figures > profile.values)
        return 0;
    return 1 + 2 * phrases + !classes;
}

static contest choose_by_content(const ls_reader *reader, const ls_table_sample *sample, ls_role role,
                                 size_t taken) {
    contest best = {LS_NO_COLUMN, 0, false};
    for (size_t column = 0; column < reader->names.count; column++)
        if (column != taken && ls_name_meaning(ls_row_field(&reader->names, column)).role == LS_ROLE_UNKNOWN)
            enter(&best, column, rank_content(ls_profile_column(sample->rows, sample->count, column), role));
    return best;
}

/* Looks at the coming records without taking them. */
static ls_status sample_records(ls_reader *reader, ls_table_sample *sample) {
    ls_source *source = &reader->source;
    ls_position start = ls_source_hold(source);
    ls_status status = LS_OK;
    while (sample->count < LS_SAMPLE_ROWS && source->at.offset - start.offset < LS_SAMPLE_BYTES) {
        ls_row *row = &sample->rows[sample->count];
        status = reader->next(reader, row);
        if (status == LS_ERR_BAD_ROW)
            status = LS_OK;
        else if (status != LS_OK || !row->count)
            break;
        else
            sample->count++;
    }
    ls_source_rewind(source, start);
    return status;
}

static ls_status choose(ls_reader *reader, ls_role role, size_t taken, size_t *column) {
    contest best = choose_by_name(reader, role, taken);
    if (role == LS_ROLE_TEXT && reader->names.count == 1 && taken == LS_NO_COLUMN)
        best = (contest){0, 1, false};
    if (best.rank <= LS_RANK_WEAK && !best.tied && reader->names.count > 1) {
        ls_table_sample sample = {0};
        ls_status status = sample_records(reader, &sample);
        contest rival = choose_by_content(reader, &sample, role, taken);
        if (!best.rank)
            best = rival;
        else if (rival.rank) /* A weak name wins only if its content fits better too. */
            best.tied =
                rival.rank >= rank_content(ls_profile_column(sample.rows, sample.count, best.column), role);
        ls_sample_free(&sample);
        LS_TRY(status);
    }
    if (best.rank && !best.tied) {
        *column = best.column;
        return LS_OK;
    }
    const char *noun = role == LS_ROLE_TEXT ? "text" : "label";
    ls_set_error("%s: %s column %s the %s; choose one with --%s-column", reader->source.name,
                 best.tied ? "more than one" : "no", best.tied ? "could hold" : "seems to hold", noun, noun);
    return list_columns(reader, best.tied ? LS_ERR_ARGUMENT : LS_ERR_NOT_FOUND);
}

/* The first of the usual names for a list of words, or of tags, that the table has. */
static ls_status choose_list(ls_reader *reader, ls_role role, size_t taken, size_t *column) {
    static const char *const words[] = {"tokens", "words", NULL};
    static const char *const tags[] = {"tags", "ner_tags", "labels", "ner", "pos_tags", "upos", NULL};
    for (const char *const *name = role == LS_ROLE_TEXT ? words : tags; *name; name++) {
        size_t found = LS_NO_COLUMN;
        if (match_name(reader, *name, &found) == 1 && found != taken) {
            *column = found;
            return LS_OK;
        }
    }
    if (reader->format == LS_TABLE_CONLL && reader->names.count == 1)
        return ls_fail(LS_ERR_NOT_FOUND, "%s has no tags: each line must end with its word's tag",
                       reader->source.name);
    return choose(reader, role, taken, column);
}

ls_status ls_infer_columns(ls_reader *reader, size_t *text, size_t *label) {
    size_t text_column = *text, label_column = label ? *label : LS_NO_COLUMN;
    bool lists = reader->expects_words || reader->format == LS_TABLE_CONLL;
    if (text_column == LS_NO_COLUMN)
        LS_TRY((lists ? choose_list : choose)(reader, LS_ROLE_TEXT, label_column, &text_column));
    if (label && label_column == LS_NO_COLUMN)
        LS_TRY((lists ? choose_list : choose)(reader, LS_ROLE_LABEL, text_column, label));
    *text = text_column;
    return LS_OK;
}
