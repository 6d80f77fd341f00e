/* Decides which format a file has. */
#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/dialect.h"
#include "formats/table/header.h"
#include "formats/table/json_value.h"
#include "formats/table/reader.h"

#include <string.h>
#include <strings.h>

enum {
    SIGNATURE_BYTES = 256
};

static const struct {
    const char *name;
    ls_table_format format;
} format_names[] = {
    {"csv", LS_TABLE_CSV},          {"tsv", LS_TABLE_TSV},           {"tab", LS_TABLE_TSV},
    {"jsonl", LS_TABLE_JSON_LINES}, {"ndjson", LS_TABLE_JSON_LINES}, {"json", LS_TABLE_JSON},
    {"text", LS_TABLE_TEXT},        {"txt", LS_TABLE_TEXT},          {"conll", LS_TABLE_CONLL},
    {"bio", LS_TABLE_CONLL},        {"iob", LS_TABLE_CONLL},
};

static const struct {
    const char *start, *cause;
} signatures[] = {
    {"\xFF\xFE", "is UTF-16; read it with --encoding utf-16"},
    {"\xFE\xFF", "is UTF-16; read it with --encoding utf-16"},
    {"PK\x03\x04", "is an .xlsx workbook or another zip archive; save the sheet as CSV, or unzip it"},
    {"\xD0\xCF\x11\xE0", "is an .xls workbook or another Office file; save the sheet as CSV"},
    {"PAR1\x15", "is a Parquet file; export it as CSV or JSON Lines"},
    {"ARROW1", "is an Arrow file; export it as CSV or JSON Lines"},
    {"\xFF\xFF\xFF\xFF", "is an Arrow stream or other binary data; export it as CSV or JSON Lines"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd, and only gzip is read; decompress it first"},
    {"\xFD\x37zXZ", "is compressed with xz, and only gzip is read; decompress it first"},
    {"BZh91AY&SY", "is compressed with bzip2, and only gzip is read; decompress it first"},
    {"%PDF-", "is a PDF file, not text"},
    {"\x89PNG", "is an image, not text"},
    {"\xFF\xD8\xFF", "is an image, not text"},
};

static bool starts_with(ls_text text, const char *start) {
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

static ls_status refuse_binary(ls_source *source) {
    ls_text line;
    LS_TRY(ls_source_peek_line(source, SIGNATURE_BYTES, &line));
    if (line.size >= 4 && memcmp(line.data, "\xFF\xFE\0\0", 4) == 0)
        return ls_fail(LS_ERR_FORMAT, "%s is UTF-32; read it with --encoding utf-32", source->name);
    for (size_t i = 0; i < LS_COUNT(signatures); i++)
        if (starts_with(line, signatures[i].start))
            return ls_fail(LS_ERR_FORMAT, "%s %s", source->name, signatures[i].cause);
    size_t zeros = 0;
    for (size_t i = 0; i < line.size; i++)
        zeros += line.data[i] == '\0';
    if (zeros > 1)
        return ls_fail(LS_ERR_FORMAT, "%s is binary data, not text; if it is UTF-16, use --encoding utf-16le",
                       source->name);
    return LS_OK;
}

/* Takes a byte-order mark and blank lines. line->data is NULL if nothing follows them. */
static ls_status find_first_line(ls_source *source, ls_text *line) {
    for (;;) {
        ls_source_release(source);
        LS_TRY(ls_source_peek_line(source, LS_FIRST_LINE_BYTES, line));
        if (starts_with(*line, "\xEF\xBB\xBF")) {
            ls_source_skip(source, 3);
            continue;
        }
        if (line->size == LS_FIRST_LINE_BYTES || !ls_cell_is_blank(*line))
            return LS_OK;
        LS_TRY(ls_source_read_line(source, line));
        if (!line->data)
            return LS_OK;
    }
}

static ls_table_format format_named(ls_text name) {
    for (size_t i = 0; i < LS_COUNT(format_names); i++)
        if (ls_cells_match(name, (ls_text){format_names[i].name, strlen(format_names[i].name)}))
            return format_names[i].format;
    return LS_TABLE_UNKNOWN;
}

const char *ls_format_name(ls_table_format format) {
    for (size_t i = 0; i < LS_COUNT(format_names); i++)
        if (format_names[i].format == format)
            return format_names[i].name;
    return "text";
}

static ls_text extension_of(const char *path) {
    ls_text name = ls_cell_trim((ls_text){path, strlen(path)});
    if (name.size > 3 && strncasecmp(name.data + name.size - 3, ".gz", 3) == 0)
        name.size -= 3;
    const char *dot = memrchr(name.data, '.', name.size);
    return dot ? (ls_text){dot + 1, (size_t)(name.data + name.size - dot - 1)} : (ls_text){"", 0};
}

/* `[music]`, `[1] Smith` and `{name} says hello` are text. */
static ls_status recognise_json(ls_text line, ls_table_format *format) {
    bool cut = line.size == LS_FIRST_LINE_BYTES;
    line = ls_cell_trim(line);
    if (!starts_with(line, "{") && !starts_with(line, "["))
        return LS_OK;
    ls_text inside = ls_cell_trim((ls_text){line.data + 1, line.size - 1});
    bool records = !inside.size || starts_with(inside, "\"") || starts_with(inside, "{") ||
                   starts_with(inside, "[\"") || starts_with(inside, "]");
    if (records)
        LS_TRY(ls_json_starts_validly(line, cut, &records));
    if (records)
        *format = line.data[0] == '[' ? LS_TABLE_JSON : LS_TABLE_JSON_LINES;
    return LS_OK;
}

/* The line is the header of a table with one column. */
static bool is_lone_name(ls_text line, const ls_table_options *options) {
    line = ls_cell_trim(line);
    if (line.size > 2 && line.data[0] == '"' && line.data[line.size - 1] == '"')
        line = (ls_text){line.data + 1, line.size - 2};
    ls_meaning meaning = ls_name_meaning(line);
    bool exactly = line.size && !strchr(".,:;", line.data[line.size - 1]); /* "Message:" starts a letter */
    return (exactly && meaning.role == LS_ROLE_TEXT && meaning.rank >= LS_RANK_USUAL) ||
           ls_is_listed_name(line, options->given_names) || ls_is_listed_name(line, options->likely_names);
}

/* Plain text, unless the first line rules that out. In a .txt file only tabs can: Excel saves TSV so. */
static ls_status format_of_content(ls_reader *reader, ls_text line, bool named_text,
                                   const ls_table_options *options) {
    reader->guessed = !named_text;
    reader->format = LS_TABLE_UNKNOWN;
    if (!named_text)
        LS_TRY(recognise_json(line, &reader->format));
    if (reader->format != LS_TABLE_UNKNOWN)
        return LS_OK;
    if (!named_text && line.size == 5 && starts_with(line, "sep=")) {
        reader->format = LS_TABLE_CSV;
        return LS_OK;
    }
    const char *candidates = named_text ? "\t" : "\t,;|";
    char delimiter;
    LS_TRY(options->no_header ? ls_find_regular_delimiter(&reader->source, candidates, &delimiter)
                              : ls_find_plain_header(&reader->source, candidates, options, &delimiter));
    if (!delimiter && !named_text) {
        /* Finding the delimiter may have moved the window that `line` is in. */
        LS_TRY(ls_source_peek_line(&reader->source, LS_FIRST_LINE_BYTES, &line));
        if (options->needs_columns || (!options->no_header && is_lone_name(line, options)))
            delimiter = ',';
    }
    reader->format = !delimiter ? LS_TABLE_TEXT : delimiter == '\t' ? LS_TABLE_TSV : LS_TABLE_CSV;
    return LS_OK;
}

/* CoNLL often comes as .txt or .tsv. *line is the first, and is shown anew. */
static ls_status prefer_conll(ls_reader *reader, const char *path, ls_text *line) {
    ls_table_format named = reader->format;
    if (ls_cells_match(extension_of(path), (ls_text){"conllu", 6}))
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "%s is CoNLL-U, which is not read; keep each word's form and tag, as two columns",
                       reader->source.name);
    if (named != LS_TABLE_UNKNOWN && named != LS_TABLE_TEXT && named != LS_TABLE_TSV)
        return LS_OK;
    ls_table_format json = LS_TABLE_UNKNOWN;
    LS_TRY(recognise_json(*line, &json));
    if (json != LS_TABLE_UNKNOWN)
        return LS_OK;
    LS_TRY(ls_looks_like_conll(&reader->source, &reader->guessed));
    if (reader->guessed)
        reader->format = LS_TABLE_CONLL;
    return ls_source_peek_line(&reader->source, LS_FIRST_LINE_BYTES, line);
}

ls_status ls_choose_format(ls_reader *reader, const char *path, const ls_table_options *options) {
    if (options->format) {
        reader->format = format_named((ls_text){options->format, strlen(options->format)});
        if (reader->format == LS_TABLE_UNKNOWN)
            return ls_fail(LS_ERR_ARGUMENT,
                           "unknown --format \"%s\"; use csv, tsv, jsonl, json, conll or text",
                           options->format);
    }
    ls_text line;
    LS_TRY(refuse_binary(&reader->source));
    LS_TRY(find_first_line(&reader->source, &line));
    if (!line.data)
        reader->format = LS_TABLE_UNKNOWN;
    if (!line.data || options->format)
        return LS_OK;
    reader->format = format_named(extension_of(path));
    if (options->expects_words && !options->delimiter)
        LS_TRY(prefer_conll(reader, path, &line));
    if (reader->format != LS_TABLE_UNKNOWN && reader->format != LS_TABLE_TEXT)
        return LS_OK;
    if (options->delimiter) {
        reader->format = LS_TABLE_CSV;
        return LS_OK;
    }
    if (options->whole_text && reader->format == LS_TABLE_TEXT)
        return LS_OK;
    return format_of_content(reader, line, reader->format == LS_TABLE_TEXT, options);
}
