/* Plain text: a record a line, or one in all. */
#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/reader.h"

#include <string.h>

enum {
    MAX_DOCUMENT_BYTES = 1 << 30,
    PIECE_BYTES = 1 << 20
};

static ls_status next_line(ls_reader *reader, ls_row *row) {
    ls_source *source = &reader->source;
    ls_row_clear(row);
    ls_text line;
    do {
        ls_source_release(source);
        row->line = source->at.line;
        LS_TRY(ls_source_read_line(source, &line));
        if (!line.data)
            return LS_OK;
    } while (ls_cell_is_blank(line));
    LS_TRY(ls_source_check_utf8(source, line, row->line));
    return ls_row_set(row, 0, line);
}

/* Takes the current line up to its end, in pieces, since a whole corpus may be one line. */
static ls_status append_line(ls_source *source, ls_row *row) {
    ls_text piece;
    LS_TRY(ls_source_peek_line(source, 3, &piece));
    if (piece.size == 3 && memcmp(piece.data, "\xEF\xBB\xBF", 3) == 0)
        ls_source_skip(source, 3);
    do {
        ls_source_release(source);
        LS_TRY(ls_source_peek_line(source, PIECE_BYTES, &piece));
        if (row->size + piece.size > MAX_DOCUMENT_BYTES)
            return ls_fail_at(LS_ERR_UNSUPPORTED, source, source->at.line,
                              "the text passes the limit of 1 GiB; split it into the rows of JSON Lines");
        LS_TRY(LS_RESERVE(row->bytes, row->byte_capacity, row->size + piece.size + 2));
        memcpy(row->bytes + row->size, piece.data, piece.size);
        row->size += piece.size;
        ls_source_skip(source, piece.size);
    } while (piece.size == PIECE_BYTES);
    return LS_OK;
}

/* A line that is not UTF-8 is a bad row, and the next call adds to what came before it. */
static ls_status next_document(ls_reader *reader, ls_row *row) {
    ls_source *source = &reader->source;
    if (row->count)
        ls_row_clear(row);
    for (;;) {
        size_t start = row->size;
        row->line = source->at.line;
        ls_text end;
        LS_TRY(append_line(source, row));
        LS_TRY(ls_source_read_line(source, &end));
        ls_text line = {row->bytes + start, row->size - start};
        row->size = start;
        LS_TRY(ls_source_check_utf8(source, line, row->line));
        row->size += line.size;
        if (!end.data)
            break;
        row->bytes[row->size++] = '\n';
    }
    if (!row->size)
        return LS_OK;
    LS_TRY(ls_row_widen(row, 1));
    row->line = 1;
    row->spans[0].size = row->size;
    row->bytes[row->size++] = '\0';
    return LS_OK;
}

ls_status ls_open_text(ls_reader *reader, bool whole) {
    reader->next = whole ? next_document : next_line;
    return ls_row_set(&reader->names, 0, (ls_text){"text", 4});
}
