#include "formats/table/splitter.h"

#include "core/memory.h"
#include "formats/table/cell.h"

#include <string.h>

typedef enum quoting {
    EXACT,   /* RFC 4180, except that a quote within an unquoted field is text */
    TRIMMED, /* the same, with spaces around fields dropped */
    LITERAL  /* every quote is text */
} quoting;

typedef enum outcome {
    OPEN,       /* a quoted field has not closed */
    COMPLETE,   /* the row has ended */
    STRAY_QUOTE /* text follows a closing quote */
} outcome;

/* One reading of one row. */
typedef struct attempt {
    ls_row *row;
    outcome outcome;
    bool saw_quote;
    ls_status status;
} attempt;

void ls_splitter_init(ls_splitter *splitter, ls_source *source) {
    *splitter = (ls_splitter){.source = source};
    csv_init(&splitter->parser, CSV_STRICT);
}

void ls_splitter_free(ls_splitter *splitter) {
    csv_free(&splitter->parser);
}

bool ls_splitter_fits(const ls_splitter *splitter, const ls_row *row) {
    return !splitter->width || (row->count >= splitter->width && ls_row_extent(row) <= splitter->width);
}

static void on_field(void *data, size_t size, void *context) {
    attempt *reading = context;
    ls_row *row = reading->row;
    /* One field past the limit is enough to show that a row is too wide. */
    if (reading->status == LS_OK && (row->count < LS_MAX_COLUMNS || (row->count == LS_MAX_COLUMNS && size)))
        reading->status = ls_row_set(row, row->count, (ls_text){data, size});
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    ((attempt *)context)->outcome = COMPLETE;
}

static int is_never_space(unsigned char c) {
    (void)c;
    return 0;
}

static ls_status feed(ls_splitter *splitter, ls_text text, attempt *reading) {
    struct csv_parser *parser = &splitter->parser;
    splitter->bytes_parsed += text.size;
    /* libcsv grows its buffer by a fixed step, which would be quadratic in a long field. */
    csv_set_blk_size(parser, LS_MAX(text.size, csv_get_buffer_size(parser)));
    size_t done = 0;
    while (done < text.size && reading->outcome == OPEN) {
        done += csv_parse(parser, text.data + done, text.size - done, on_field, on_row, reading);
        if (done == text.size)
            break;
        if (csv_error(parser) != CSV_EPARSE)
            return ls_fail_nomem();
        if (parser->quoted) {
            reading->outcome = STRAY_QUOTE;
        } else { /* Strict mode also refuses the quote in `a 5" disk`, which can only be text. */
            csv_set_opts(parser, 0);
            done += csv_parse(parser, text.data + done, 1, on_field, on_row, reading);
            csv_set_opts(parser, CSV_STRICT);
        }
    }
    return reading->status;
}

static size_t count_tabs(ls_text line) {
    size_t tabs = 0;
    for (size_t i = 0; i < line.size; i++)
        tabs += line.data[i] == '\t';
    return tabs;
}

/* In TSV, two lines that each have all their fields are two rows, whatever quote the first left open. */
static bool are_two_rows(const ls_splitter *splitter, size_t first_tabs, ls_text second) {
    return first_tabs > 0 && first_tabs + 1 >= splitter->width && count_tabs(second) == first_tabs;
}

/* Reads the row that starts at `start`, on a line that is not blank. */
static ls_status parse(ls_splitter *splitter, ls_position start, quoting mode, attempt *reading) {
    ls_source *source = splitter->source;
    struct csv_parser *parser = &splitter->parser;
    csv_fini(parser, NULL, NULL, NULL);
    csv_set_delim(parser, (unsigned char)splitter->delimiter);
    csv_set_quote(parser, mode == LITERAL ? '\r' : '"'); /* No line holds a CR. */
    csv_set_space_func(parser, mode == TRIMMED ? NULL : is_never_space);
    ls_source_seek(source, start);
    ls_row_clear(reading->row);
    reading->outcome = OPEN;

    size_t first_tabs = 0, most_fields = splitter->width ? splitter->width : LS_MAX_COLUMNS;
    for (size_t lines = 0; reading->outcome == OPEN && reading->row->count < most_fields; lines++) {
        ls_text line;
        LS_TRY(ls_source_read_line(source, &line));
        if (!line.data || are_two_rows(splitter, first_tabs, line) ||
            (lines > 0 && source->at.offset - start.offset > LS_MAX_RECORD_BYTES))
            break;
        if (first_tabs && !ls_cell_is_blank(line)) /* Only the next line that is not blank is compared. */
            first_tabs = 0;
        reading->saw_quote = reading->saw_quote || memchr(line.data, '"', line.size);
        LS_TRY(feed(splitter, line, reading));
        LS_TRY(feed(splitter, (ls_text){"\n", 1}, reading));
        if (lines == 0 && reading->outcome == OPEN && splitter->delimiter == '\t')
            first_tabs = count_tabs(line);
    }
    return LS_OK;
}

static bool succeeded(const ls_splitter *splitter, const attempt *reading) {
    return reading->outcome == COMPLETE && ls_splitter_fits(splitter, reading->row);
}

static ls_status refuse_quoting(ls_splitter *splitter, ls_position start, outcome fault) {
    ls_source *source = splitter->source;
    bool one_line = source->at.line <= start.line + 1;
    ls_text line;
    ls_source_seek(source, start);
    LS_TRY(ls_source_read_line(source, &line));
    return ls_fail_at(LS_ERR_BAD_ROW, source, start.line,
                      "%s; in CSV, a quote within a quoted field is written twice (\"\")%s",
                      fault == STRAY_QUOTE && one_line ? "a quoted field goes on after its closing quote"
                                                       : "a quote opens a field and is never closed",
                      splitter->width == 1 ? ". For a text a line, use --format text" : "");
}

/* Takes the first way of reading the quotes that gives a row of the right width. */
static ls_status read_row(ls_splitter *splitter, ls_position start, attempt *reading) {
    quoting usual = splitter->padded ? TRIMMED : EXACT;
    LS_TRY(parse(splitter, start, usual, reading));
    if (!reading->saw_quote || succeeded(splitter, reading))
        return LS_OK;
    bool complete = reading->outcome == COMPLETE, tabbed = splitter->delimiter == '\t';
    LS_TRY(parse(splitter, start, tabbed ? LITERAL : TRIMMED, reading));
    if (succeeded(splitter, reading) || (tabbed && !complete))
        return LS_OK;
    LS_TRY(parse(splitter, start, usual, reading));
    return complete ? LS_OK : refuse_quoting(splitter, start, reading->outcome);
}

/* A spreadsheet's empty row can have separators even where there is one column. */
static bool is_empty_row(const ls_splitter *splitter, ls_text line) {
    while (splitter->delimiter == LS_NO_DELIMITER && line.size &&
           (line.data[0] == ',' || line.data[0] == ';'))
        line = (ls_text){line.data + 1, line.size - 1};
    return ls_cell_is_blank(line);
}

ls_status ls_splitter_read(ls_splitter *splitter, ls_row *row) {
    ls_source *source = splitter->source;
    for (;;) {
        ls_source_release(source);
        ls_position start = source->at;
        ls_row_clear(row);
        row->line = start.line;
        ls_text line;
        LS_TRY(ls_source_read_line(source, &line));
        if (!line.data)
            return LS_OK;
        if (is_empty_row(splitter, line))
            continue;
        attempt reading = {.row = row};
        LS_TRY(read_row(splitter, start, &reading));
        /* A lone "" is how a table of one column spells a record with empty text. */
        if (ls_row_extent(row) || (splitter->width == 1 && row->count == 1))
            return LS_OK;
    }
}
