/* Plain text: a record a line. */
#include "formats/table/cell.h"
#include "formats/table/reader.h"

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

ls_status ls_open_text(ls_reader *reader) {
    reader->next = next_line;
    return ls_row_set(&reader->names, 0, (ls_text){"text", 4});
}
