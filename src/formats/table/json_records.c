/* JSON Lines, and JSON arrays an element at a time. */
#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/json_value.h"
#include "formats/table/reader.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum {
    KEYED_RECORDS = 10000, /* Their keys are the columns. */
    PATIENCE_MS = 200      /* how long a pipe is given to show more keys than its first record's */
};

typedef enum framing {
    LINES,   /* a value a line */
    ARRAY,   /* the elements of one array */
    SEQUENCE /* values one after another, as jq prints them */
} framing;

typedef struct json_file {
    framing framing;
    uint64_t array_start, array_end; /* the offsets after the [ and, once it is found, of the file's end */
    json_t *columns;                 /* key -> column */
    bool collecting;                 /* a new key adds a column */
    ls_row key;
    bool *present; /* for each column, in the current record */
    size_t present_capacity;
} json_file;

static void free_json(void *state) {
    json_file *file = state;
    json_decref(file->columns);
    ls_row_free(&file->key);
    ls_free(file->present);
    ls_free(file);
}

/* Cutting out records */

static ls_status cut_line(ls_source *source, ls_text *record, uint64_t *line) {
    do {
        ls_source_release(source);
        *line = source->at.line;
        LS_TRY(ls_source_read_line(source, record));
    } while (record->data && ls_cell_is_blank(*record));
    if (record->data)
        *record = ls_cell_trim(*record);
    return LS_OK;
}

/* Takes the comma before an element, or the array's end. */
static ls_status take_separator(json_file *file, ls_source *source, int *next) {
    bool first = source->at.offset == file->array_start;
    LS_TRY(ls_source_skip_space(source, next));
    if (*next == ']') {
        ls_source_skip(source, 1);
        LS_TRY(ls_source_skip_space(source, next));
        if (*next >= 0)
            return ls_fail_at(
                LS_ERR_FORMAT, source, source->at.line,
                "not valid JSON: more follows the array; for a value a line, use --format jsonl");
        file->array_end = source->at.offset;
        return LS_OK;
    }
    if (*next == ',' && !first) {
        ls_source_skip(source, 1);
        LS_TRY(ls_source_skip_space(source, next));
    } else if (*next >= 0 && !first) {
        return ls_fail_at(LS_ERR_FORMAT, source, source->at.line, "not valid JSON: expected , or ]");
    }
    if (*next < 0)
        return ls_fail_at(LS_ERR_FORMAT, source, source->at.line, "the JSON array is truncated: it has no ]");
    return LS_OK;
}

static ls_status cut_value(json_file *file, ls_source *source, ls_text *record, uint64_t *line) {
    int next = -1;
    ls_source_release(source);
    if (file->framing == SEQUENCE)
        LS_TRY(ls_source_skip_space(source, &next));
    else if (source->at.offset != file->array_end)
        LS_TRY(take_separator(file, source, &next));
    *line = source->at.line;
    *record = (ls_text){NULL, 0};
    if (next < 0)
        return LS_OK;
    ls_json_scan scan = {0};
    do {
        LS_TRY(ls_source_peek(source, scan.size + 1, record));
        if (record->size == scan.size)
            return ls_fail_at(
                LS_ERR_FORMAT, source, *line,
                "the JSON value never ends: the file is truncated, or lacks a quote or bracket");
    } while (!ls_json_scan_value(&scan, *record) && scan.size <= LS_MAX_RECORD_BYTES);
    if (scan.size > LS_MAX_RECORD_BYTES)
        return ls_fail_at(LS_ERR_UNSUPPORTED, source, *line, "the record is larger than the limit of %d MiB",
                          LS_MAX_RECORD_MIB);
    if (!scan.size)
        return ls_fail_at(LS_ERR_FORMAT, source, *line, "not valid JSON: expected a value before %c", next);
    record->size = scan.size;
    ls_source_skip(source, scan.size);
    return LS_OK;
}

/* Turning a record into fields. These messages lack the place, which next_record() adds. */

static ls_text advance(ls_text text, size_t size) {
    while (size < text.size && (text.data[size] == ' ' || text.data[size] == '\t' ||
                                text.data[size] == '\n' || text.data[size] == '\r'))
        size++;
    return (ls_text){text.data + size, text.size - size};
}

static bool take(ls_text *rest, char expected) {
    bool found = rest->size && rest->data[0] == expected;
    if (found)
        *rest = advance(*rest, 1);
    return found;
}

static ls_status take_value(ls_text *rest, ls_text *value) {
    ls_json_scan scan = {0};
    ls_json_scan_value(&scan, *rest);
    if (scan.deepest > LS_MAX_JSON_DEPTH)
        return ls_fail(LS_ERR_BAD_ROW, "JSON nested deeper than the limit of %d", LS_MAX_JSON_DEPTH);
    *value = (ls_text){rest->data, scan.size};
    *rest = advance(*rest, scan.size);
    return LS_OK;
}

static ls_status add_column(ls_reader *reader, const char *key) {
    json_file *file = reader->state;
    size_t column = reader->names.count;
    if (column == LS_MAX_COLUMNS)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s has more keys than the limit of %d", reader->source.name,
                       LS_MAX_COLUMNS);
    LS_TRY(LS_RESERVE(file->present, file->present_capacity, column + 1));
    file->present[column] = false;
    if (json_object_set_new(file->columns, key, json_integer((json_int_t)column)) != 0)
        return ls_fail_nomem();
    return ls_row_set(&reader->names, column, (ls_text){key, strlen(key)});
}

static ls_status set_member(ls_reader *reader, ls_row *row, const char *key, ls_text value) {
    json_file *file = reader->state;
    key = key[0] ? key : "unnamed";
    if (file->collecting && !json_object_get(file->columns, key))
        LS_TRY(add_column(reader, key));
    json_t *found = json_object_get(file->columns, key);
    if (!found) /* The value is only checked. */
        return ls_json_set_field(&file->key, 0, value);
    size_t column = (size_t)json_integer_value(found);
    if (file->present[column])
        return ls_fail(LS_ERR_BAD_ROW, "the key \"%.80s\" appears twice", key);
    file->present[column] = true;
    LS_TRY(ls_json_set_field(row, column, value));
    if (ls_row_field(row, column).size)
        row->spans[column].nested = value.data[0] == '[' || value.data[0] == '{';
    return LS_OK;
}

/* An object's members go by their keys, and an array's by their numbers. `rest` follows the opening bracket.
 */
static ls_status split_members(ls_reader *reader, ls_row *row, ls_text *rest, char closing) {
    json_file *file = reader->state;
    if (take(rest, closing))
        return LS_OK;
    size_t count = 0;
    do {
        char number[24];
        const char *key = number;
        ls_text value;
        if (closing == ']') {
            snprintf(number, sizeof number, "%zu", ++count);
        } else {
            if (!rest->size || rest->data[0] != '"')
                return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: expected a key in double quotes");
            LS_TRY(take_value(rest, &value));
            ls_row_clear(&file->key);
            LS_TRY(ls_json_set_field(&file->key, 0, value));
            key = ls_row_field(&file->key, 0).data;
            if (!take(rest, ':'))
                return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: expected : after a key");
        }
        LS_TRY(take_value(rest, &value));
        LS_TRY(set_member(reader, row, key, value));
    } while (take(rest, ','));
    if (!take(rest, closing))
        return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: expected , or %c", closing);
    if (!row->count)
        return ls_fail(LS_ERR_BAD_ROW, "the record has none of the keys that the first records have");
    return LS_OK;
}

static ls_status split_record(ls_reader *reader, ls_row *row, ls_text rest) {
    json_file *file = reader->state;
    for (size_t column = 0; column < reader->names.count; column++)
        file->present[column] = false;
    if (take(&rest, '{')) {
        LS_TRY(split_members(reader, row, &rest, '}'));
    } else if (take(&rest, '[')) {
        LS_TRY(split_members(reader, row, &rest, ']'));
    } else {
        ls_text value;
        LS_TRY(take_value(&rest, &value));
        ls_row_clear(&file->key);
        LS_TRY(ls_json_set_field(&file->key, 0, value));
        if (ls_row_field(&file->key, 0).size || value.data[0] == '"') { /* A null adds no column. */
            LS_TRY(set_member(reader, row, "text", value));
            if (!row->count)
                return ls_fail(LS_ERR_BAD_ROW, "a bare value, where the first records have keys");
        }
    }
    if (rest.size)
        return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: more follows the value on its line");
    return ls_row_widen(row, LS_MAX(reader->names.count, 1));
}

static ls_status next_record(ls_reader *reader, ls_row *row) {
    json_file *file = reader->state;
    ls_source *source = &reader->source;
    ls_row_clear(row);
    ls_text record;
    LS_TRY(file->framing == LINES ? cut_line(source, &record, &row->line)
                                  : cut_value(file, source, &record, &row->line));
    if (!record.data)
        return LS_OK;
    LS_TRY(ls_source_check_utf8(source, record, row->line));
    ls_status status = split_record(reader, row, record);
    if (status == LS_ERR_BAD_ROW)
        ls_source_place_error(source, row->line);
    return status;
}

/* Opening */

/* Files are often called .json when they are JSON Lines, and the other way round. */
static ls_status choose_framing(ls_reader *reader) {
    json_file *file = reader->state;
    ls_source *source = &reader->source;
    int first;
    ls_text line;
    LS_TRY(ls_source_skip_space(source, &first));
    LS_TRY(ls_source_peek_line(source, LS_FIRST_LINE_BYTES, &line));
    if (reader->format == LS_TABLE_JSON && first != '[' && first != '{' && first != '"')
        return ls_fail_at(LS_ERR_FORMAT, source, source->at.line,
                          "not valid JSON: it must start with [ or {; if it is not JSON, give its --format");
    ls_json_scan scan = {0};
    bool whole = ls_json_scan_value(&scan, line), named_lines = reader->format == LS_TABLE_JSON_LINES;
    ls_text inside = advance(line, LS_MIN(line.size, 1));
    if (first == '[' && (!named_lines || !inside.size || inside.data[0] == '{')) {
        file->framing = ARRAY;
        ls_source_skip(source, 1);
        file->array_start = source->at.offset;
    } else if (first == '{' && !whole && (!named_lines || !inside.size)) {
        file->framing = SEQUENCE;
    }
    return LS_OK;
}

/* Reads the first records for their keys. *alone says that the file ended after one record. */
static ls_status collect_keys(ls_reader *reader, ls_row *row, bool *alone) {
    json_file *file = reader->state;
    ls_source *source = &reader->source;
    ls_position start = ls_source_hold(source);
    ls_status status = LS_OK;
    bool found = false;
    file->collecting = true;
    for (size_t i = 0; i < KEYED_RECORDS && source->at.offset - start.offset < LS_SAMPLE_BYTES; i++) {
        status = next_record(reader, row);
        if (status == LS_ERR_BAD_ROW)
            continue;
        if (status != LS_OK || !row->count) {
            *alone = status == LS_OK && i == 1 && found;
            break;
        }
        if (!found && reader->names.count) {
            found = true;
            ls_stream_set_deadline(source->stream, PATIENCE_MS);
        }
    }
    file->collecting = false;
    ls_stream_set_deadline(source->stream, -1);
    ls_source_rewind(source, start);
    return status == LS_ERR_CANCELLED || status == LS_ERR_BAD_ROW ? LS_OK : status;
}

/* Whether a file's only record is really {"data": [...]}, or pandas' default, {"text": {"0": ...}}. */
static ls_status find_wrapper(const ls_reader *reader, const ls_row *row, bool *wraps) {
    *wraps = false;
    size_t nested = 0;
    bool lists_objects = false;
    for (size_t column = 0; column < row->count; column++) {
        ls_text field = ls_row_field(row, column);
        bool is_nested = field.data[0] == '[' || field.data[0] == '{';
        if (is_nested)
            LS_TRY(ls_json_starts_validly(field, false, &is_nested));
        if (is_nested) {
            nested++;
            lists_objects |= field.data[1] == '{';
        } else if (ls_name_meaning(ls_row_field(&reader->names, column)).role == LS_ROLE_TEXT) {
            return LS_OK;
        }
    }
    if (reader->expects_words) /* One sentence is all lists too. */
        *wraps = lists_objects;
    else
        *wraps = nested && (nested == row->count || lists_objects || reader->format == LS_TABLE_JSON);
    return LS_OK;
}

static ls_status find_columns(ls_reader *reader, ls_row *row) {
    json_file *file = reader->state;
    ls_source *source = &reader->source;
    bool alone = false;
    LS_TRY(collect_keys(reader, row, &alone));
    if (reader->names.count && (!alone || file->framing == ARRAY))
        return LS_OK;

    ls_position start = ls_source_hold(source);
    ls_status status = next_record(reader, row);
    ls_source_rewind(source, start);
    if (status != LS_OK) /* No record gave a key, and this is why. */
        return status == LS_ERR_BAD_ROW ? LS_ERR_FORMAT : status;
    if (!row->count)
        return ls_open_empty(reader);
    if (!reader->names.count)
        return ls_fail(LS_ERR_FORMAT, "%s is empty: it has no record with a field", source->name);
    bool wraps;
    LS_TRY(find_wrapper(reader, row, &wraps));
    if (wraps)
        return ls_fail(
            LS_ERR_FORMAT,
            "%s holds one object with the data nested in it; save the records as a top-level array "
            "or as JSON Lines (in pandas, orient=\"records\")",
            source->name);
    return LS_OK;
}

ls_status ls_open_json(ls_reader *reader) {
    json_file *file = reader->state = ls_alloc(1, sizeof *file);
    if (!file)
        return ls_fail_nomem();
    reader->free_state = free_json;
    reader->next = next_record;
    file->columns = json_object();
    if (!file->columns)
        return ls_fail_nomem();
    LS_TRY(choose_framing(reader));
    ls_row row = {0};
    ls_status status = find_columns(reader, &row);
    ls_row_free(&row);
    return status;
}
