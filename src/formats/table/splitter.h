/* Splits delimited text into rows with libcsv, and decides what a quote means where files differ. */
#ifndef LS_TABLE_SPLITTER_H
#define LS_TABLE_SPLITTER_H

#include "formats/table/row.h"
#include "formats/table/source.h"

#include <csv.h>

/* The delimiter of a file with one column: a byte that no line holds, even in a wrong encoding. */
#define LS_NO_DELIMITER '\r'

typedef struct ls_splitter {
    ls_source *source;
    char delimiter;
    bool padded;  /* spaces around fields are layout, as in `a, "b"` */
    size_t width; /* the number of fields to expect; 0: not known yet */

    struct csv_parser parser;
    uint64_t bytes_parsed; /* counting every attempt */
} ls_splitter;

void ls_splitter_init(ls_splitter *splitter, ls_source *source);
void ls_splitter_free(ls_splitter *splitter);

/* Reads the next row that is not wholly empty; it has no fields at the end. Checks neither its width nor its
 * encoding. Broken quoting is LS_ERR_BAD_ROW, and takes only the row's first line. */
LS_NODISCARD ls_status ls_splitter_read(ls_splitter *splitter, ls_row *row);

/* The row has the expected fields, and only empty ones after them. */
bool ls_splitter_fits(const ls_splitter *splitter, const ls_row *row);

#endif
