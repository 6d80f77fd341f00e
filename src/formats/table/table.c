/* The public face of the table readers. */
#include "core/memory.h"
#include "core/options.h"
#include "formats/table/items.h"
#include "formats/table/reader.h"

#include <ctype.h>
#include <string.h>

enum {
    FENCE_SIZE = 3
};

struct ls_table {
    ls_reader *reader; /* Choosing columns reads ahead, which changes nothing that a caller can see. */
    ls_row row;
    ls_text *fields;
    ls_items *items;   /* for each column, once a list is asked for */
    ls_status failure; /* once reading cannot go on */
    char *failure_message;
};

static const ls_table_options default_options = {.size = sizeof default_options};

void ls_table_options_init(ls_table_options *options, size_t size) {
    ls_options_init(options, size, &default_options, sizeof default_options);
}

static ls_status no_record(ls_reader *reader, ls_row *row) {
    (void)reader;
    ls_row_clear(row);
    return LS_OK;
}

ls_status ls_open_empty(ls_reader *reader) {
    reader->next = no_record;
    return reader->allow_empty ? LS_OK : ls_fail(LS_ERR_FORMAT, "%s is empty", reader->source.name);
}

/* Choosing a format takes the blank lines at the start, which are part of a whole text. */
static ls_status choose_keeping_text(ls_reader *reader, const char *path, const ls_table_options *options) {
    ls_position start = ls_source_hold(&reader->source);
    LS_TRY(ls_choose_format(reader, path, options));
    ls_position first_line = reader->source.at;
    ls_source_rewind(&reader->source, start);
    if (reader->format != LS_TABLE_TEXT)
        ls_source_seek(&reader->source, first_line);
    return LS_OK;
}

/* A table that is pasted from a chat or a page often keeps its ```csv, which would pass for a title. */
static ls_status refuse_code_fence(ls_source *source) {
    ls_text line;
    LS_TRY(ls_source_peek_line(source, FENCE_SIZE, &line));
    if (line.size < FENCE_SIZE || memcmp(line.data, "```", FENCE_SIZE) != 0)
        return LS_OK;
    LS_TRY(ls_source_peek_line(source, LS_FIRST_LINE_BYTES, &line));
    for (size_t at = FENCE_SIZE; at < line.size; at++)
        if (!isalpha((unsigned char)line.data[at]))
            return LS_OK;
    return ls_fail_at(LS_ERR_FORMAT, source, source->at.line,
                      "this is a Markdown code fence; remove it, and the one at the end");
}

static ls_status open_reader(ls_reader *reader, const char *path, const ls_table_options *options) {
    char delimiter = options->delimiter;
    if (delimiter == '"' || delimiter == '\n' || delimiter == '\r' || (unsigned char)delimiter >= 0x80)
        return ls_fail(LS_ERR_ARGUMENT,
                       "--delimiter must be an ASCII character, and not a quote or line end");
    reader->allow_empty = options->allow_empty;
    reader->expects_words = options->expects_words;
    LS_TRY(ls_source_open(&reader->source, path, options->encoding));
    LS_TRY((options->whole_text ? choose_keeping_text : ls_choose_format)(reader, path, options));
    if (reader->format != LS_TABLE_TEXT)
        LS_TRY(refuse_code_fence(&reader->source));
    switch (reader->format) {
    case LS_TABLE_CSV:
    case LS_TABLE_TSV:
        return ls_open_delimited(reader, options);
    case LS_TABLE_JSON:
    case LS_TABLE_JSON_LINES:
        return ls_open_json(reader);
    case LS_TABLE_CONLL:
        return ls_open_conll(reader);
    case LS_TABLE_TEXT:
        return ls_open_text(reader, options->whole_text);
    default:
        return ls_open_empty(reader);
    }
}

static ls_status open_table(ls_table *table, const char *path, const ls_table_options *options) {
    table->reader = ls_alloc(1, sizeof *table->reader);
    if (!table->reader)
        return ls_fail_nomem();
    LS_TRY(open_reader(table->reader, path, options));
    table->fields = ls_alloc(LS_MAX(table->reader->names.count, 1), sizeof *table->fields);
    return table->fields ? LS_OK : ls_fail_nomem();
}

ls_status ls_table_open(ls_table **out, const char *path, const ls_table_options *options) {
    *out = NULL;
    if (!path)
        return ls_fail(LS_ERR_ARGUMENT, "a table needs a path");
    ls_table_options known = default_options;
    LS_TRY(ls_options_read(&known, sizeof known, options, "ls_table_options"));
    ls_table *table = ls_alloc(1, sizeof *table);
    if (!table)
        return ls_fail_nomem();
    ls_status status = open_table(table, path, &known);
    if (status == LS_OK)
        *out = table;
    else
        ls_table_close(table);
    return status;
}

void ls_table_close(ls_table *table) {
    if (!table)
        return;
    ls_reader *reader = table->reader;
    if (reader) {
        for (size_t column = 0; table->items && column < reader->names.count; column++)
            ls_items_free(&table->items[column]);
        if (reader->state)
            reader->free_state(reader->state);
        ls_source_close(&reader->source);
        ls_row_free(&reader->names);
        ls_free(reader->shared_name);
        ls_free(reader);
    }
    ls_row_free(&table->row);
    ls_free(table->fields);
    ls_free(table->items);
    ls_free(table->failure_message);
    ls_free(table);
}

const char *ls_table_format_name(const ls_table *table) {
    return ls_format_name(table->reader->format);
}

bool ls_table_format_is_guessed(const ls_table *table) {
    return table->reader->guessed;
}

size_t ls_table_column_count(const ls_table *table) {
    return table->reader->names.count;
}

const char *ls_table_column_name(const ls_table *table, size_t column) {
    return column < ls_table_column_count(table) ? ls_row_field(&table->reader->names, column).data : NULL;
}

ls_status ls_table_find_column(const ls_table *table, const char *name, size_t *column) {
    return ls_find_column(table->reader, name, column);
}

ls_status ls_table_infer_columns(const ls_table *table, size_t *text, size_t *label) {
    return ls_infer_columns(table->reader, text, label);
}

ls_status ls_table_next(ls_table *table, const ls_text **fields) {
    *fields = NULL;
    if (table->failure != LS_OK)
        return ls_fail(table->failure, "%s",
                       table->failure_message ? table->failure_message : "out of memory");
    uint64_t latest_line = table->row.line;
    ls_status status = table->reader->next(table->reader, &table->row);
    if (status != LS_OK && status != LS_ERR_BAD_ROW) {
        table->failure = status;
        table->failure_message = ls_format("%s", ls_last_error());
    }
    LS_TRY(status);
    if (!table->row.count) {
        table->row.line = latest_line;
        return LS_OK;
    }
    for (size_t column = 0; column < ls_table_column_count(table); column++)
        table->fields[column] = ls_row_field(&table->row, column);
    *fields = table->fields;
    return LS_OK;
}

bool ls_table_field_is_nested(const ls_table *table, size_t column) {
    return column < table->row.count && table->row.spans[column].nested;
}

ls_status ls_table_field_items(ls_table *table, size_t column, const ls_text **items, const uint64_t **lines,
                               size_t *count) {
    LS_REQUIRE(table && items && count && column < ls_table_column_count(table));
    *items = NULL;
    *count = 0;
    if (!table->items && !(table->items = ls_alloc(ls_table_column_count(table), sizeof *table->items)))
        return ls_fail_nomem();
    ls_items *list = &table->items[column];
    ls_status status = ls_items_split(list, ls_row_field(&table->row, column), table->row.line,
                                      table->reader->format == LS_TABLE_CONLL);
    if (status == LS_ERR_BAD_ROW)
        return ls_fail_at(status, &table->reader->source, table->row.line, "the field \"%.80s\" %s",
                          ls_table_column_name(table, column), ls_last_error());
    LS_TRY(status);
    *items = list->texts;
    *count = list->decoded.count;
    if (lines)
        *lines = list->lines;
    return LS_OK;
}

uint64_t ls_table_line(const ls_table *table) {
    return table->row.line;
}
