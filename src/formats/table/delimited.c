/* CSV and TSV. */
#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/dialect.h"
#include "formats/table/header.h"
#include "formats/table/reader.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct delimited {
    ls_splitter splitter;
    ls_row header; /* as it is written */
} delimited;

static void free_delimited(void *state) {
    delimited *file = state;
    ls_splitter_free(&file->splitter);
    ls_row_free(&file->header);
    ls_free(file);
}

static ls_status check_encoding(const ls_splitter *splitter, const ls_row *row) {
    const ls_source *source = splitter->source;
    return ls_source_check_utf8(source, (ls_text){row->bytes, row->size}, row->line);
}

static ls_status refuse_width(const ls_reader *reader, const ls_splitter *splitter, const ls_row *row) {
    size_t found = row->count < splitter->width ? row->count : ls_row_extent(row);
    char hint[64] = "";
    if (found > splitter->width && splitter->delimiter == '\t')
        snprintf(hint, sizeof hint, "; a field that holds a tab must be in double quotes");
    else if (found > splitter->width)
        snprintf(hint, sizeof hint, "; a field that holds \"%c\" must be in double quotes",
                 splitter->delimiter);
    return ls_fail_at(LS_ERR_BAD_ROW, &reader->source, row->line, "%s%zu field%s, where %s %zu%s",
                      found > LS_MAX_COLUMNS ? "at least " : "", found, found == 1 ? "" : "s",
                      reader->numbered ? "other rows have" : "the header has", splitter->width, hint);
}

static ls_status next_record(ls_reader *reader, ls_row *row) {
    delimited *file = reader->state;
    ls_splitter *splitter = &file->splitter;
    /* Files that were joined repeat the header. With one column, that cannot be told from a text. */
    bool skips_header = !reader->numbered && splitter->width > 1;
    do {
        LS_TRY(ls_splitter_read(splitter, row));
        if (!row->count)
            return LS_OK;
    } while (skips_header && ls_rows_match(row, &file->header));
    LS_TRY(check_encoding(splitter, row));
    if (!ls_splitter_fits(splitter, row))
        return refuse_width(reader, splitter, row);
    row->count = splitter->width;
    return LS_OK;
}

/* Excel names the delimiter on a first line such as `sep=;`. */
static ls_status take_sep_line(ls_source *source, char *delimiter) {
    ls_text line;
    LS_TRY(ls_source_peek_line(source, 8, &line));
    size_t quoted = line.size == 7 && line.data[0] == '"' && line.data[6] == '"';
    if (line.size != 5 + 2 * quoted || strncasecmp(line.data + quoted, "sep=", 4) != 0 ||
        line.data[quoted + 4] == '"' || (unsigned char)line.data[quoted + 4] >= 0x80)
        return LS_OK;
    if (!*delimiter)
        *delimiter = line.data[quoted + 4];
    return ls_source_read_line(source, &line);
}

/* Appends `name`, or if that is taken the first free one of name.1, name.2... `taken` maps each name so far
 * to its column and its count of copies. */
static ls_status add_name(ls_reader *reader, json_t *taken, const char *name) {
    size_t column = reader->names.count;
    char *renamed = NULL;
    json_t *first = json_object_get(taken, name);
    if (first) {
        reader->shared_name[json_integer_value(json_array_get(first, 0))] = true;
        json_t *copies = json_array_get(first, 1);
        do {
            json_integer_set(copies, json_integer_value(copies) + 1);
            ls_free(renamed);
            renamed = ls_format("%s.%lld", name, json_integer_value(copies));
        } while (renamed && json_object_get(taken, renamed));
        name = renamed;
    }
    ls_status status = !name || json_object_set_new(taken, name, json_pack("[Ii]", (json_int_t)column, 0))
                           ? ls_fail_nomem()
                           : ls_row_set(&reader->names, column, (ls_text){name, strlen(name)});
    ls_free(renamed);
    return status;
}

static ls_status name_columns(ls_reader *reader, const ls_row *header, size_t width) {
    reader->shared_name = ls_alloc(width, sizeof *reader->shared_name);
    json_t *taken = json_object();
    ls_status status = reader->shared_name && taken ? LS_OK : ls_fail_nomem();
    for (size_t column = 0; column < width && status == LS_OK; column++) {
        ls_text written = ls_cell_trim(ls_row_field(header, column));
        char *name = written.size && written.data[0]
                         ? ls_copy_string(written.data, written.size)
                         : ls_format("%s%zu", reader->numbered ? "" : "unnamed_", column + 1);
        status = name ? add_name(reader, taken, name) : ls_fail_nomem();
        ls_free(name);
    }
    json_decref(taken);
    return status;
}

/* Of `width` columns, those at the end that are empty in every row from `first` on do not count. */
static size_t used_width(const ls_table_sample *sample, size_t first, size_t width) {
    size_t used = 1;
    for (size_t i = first; i < sample->count; i++)
        used = LS_MAX(used, ls_row_extent(&sample->rows[i]));
    return LS_MIN(used, width);
}

/* Takes the titles and the header, which is row `index` of the sample. */
static ls_status take_header(delimited *file, size_t index) {
    ls_status status = LS_OK;
    for (size_t i = 0; i <= index && (status == LS_OK || status == LS_ERR_BAD_ROW); i++)
        status = ls_splitter_read(&file->splitter, &file->header);
    if (status == LS_OK)
        status = check_encoding(&file->splitter, &file->header);
    return status == LS_ERR_BAD_ROW ? LS_ERR_FORMAT : status;
}

static ls_status find_columns(ls_reader *reader, const ls_table_sample *sample,
                              const ls_table_options *options) {
    delimited *file = reader->state;
    if (!sample->count)
        return ls_open_empty(reader);
    size_t width = ls_usual_width(sample), index = 0;
    ls_verdict verdict = options->no_header ? LS_IS_RECORD : ls_find_header(sample, width, options, &index);
    if (verdict == LS_IS_MISPLACED_HEADER)
        return ls_fail_at(
            LS_ERR_FORMAT, &reader->source, sample->rows[index].line,
            "this looks like the header, but the rows above it could be records; move it to the top, "
            "or use --no-header if it is a record");
    reader->numbered = verdict == LS_IS_RECORD;
    if (!reader->numbered) {
        LS_TRY(take_header(file, index));
        width = file->header.count;
        file->splitter.padded = file->splitter.delimiter != '\t' && ls_is_spaced(&file->header);
    }
    width = file->splitter.delimiter == LS_NO_DELIMITER ? 1 : used_width(sample, index, LS_MAX(width, 1));
    if (width > LS_MAX_COLUMNS)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s has more columns than the limit of %d", reader->source.name,
                       LS_MAX_COLUMNS);
    file->splitter.width = width;
    return name_columns(reader, &file->header, width);
}

ls_status ls_open_delimited(ls_reader *reader, const ls_table_options *options) {
    delimited *file = reader->state = ls_alloc(1, sizeof *file);
    if (!file)
        return ls_fail_nomem();
    reader->free_state = free_delimited;
    reader->next = next_record;
    ls_source *source = &reader->source;
    ls_splitter *splitter = &file->splitter;
    ls_splitter_init(splitter, source);

    char delimiter = options->delimiter, plain = 0;
    if (!delimiter && options->format && reader->format == LS_TABLE_TSV)
        delimiter = '\t';
    LS_TRY(take_sep_line(source, &delimiter));
    /* On a pipe, a plain header settles everything, so that no row waits for the next. */
    const char given[] = {delimiter, '\0'};
    if (!ls_stream_is_file(source->stream) && !options->no_header)
        LS_TRY(ls_find_plain_header(source, delimiter ? given : "\t,;|", options, &plain));
    splitter->delimiter = (char)(plain ? plain : delimiter);
    if (!splitter->delimiter)
        LS_TRY(ls_choose_delimiter(splitter, reader->format == LS_TABLE_TSV ? '\t' : ','));

    ls_table_sample sample = {0};
    ls_status status = ls_sample_delimited(splitter, plain ? 1 : LS_SAMPLE_ROWS, &sample);
    /* Unless it lacks the names that were given: then they may be further down. */
    if (status == LS_OK && plain && options->given_names && options->given_names[0] &&
        !ls_count_names(&sample.rows[0], options->given_names))
        status = ls_sample_delimited(splitter, LS_SAMPLE_ROWS, &sample);
    if (status == LS_OK)
        status = find_columns(reader, &sample, options);
    ls_sample_free(&sample);
    return status;
}
