/* Works out a delimited file's delimiter and header from its first rows. Nothing here consumes input. */
#ifndef LS_TABLE_DIALECT_H
#define LS_TABLE_DIALECT_H

#include "formats/table/splitter.h"

#include <lockstep/table.h>

/* Splits up to `rows` rows. One whose quoting is broken is kept, with no fields. */
LS_NODISCARD ls_status ls_sample_delimited(ls_splitter *splitter, size_t rows, ls_table_sample *sample);

/* Sets the splitter's delimiter, to LS_NO_DELIMITER if there is one column. `usual` wins a tie. */
LS_NODISCARD ls_status ls_choose_delimiter(ls_splitter *splitter, char usual);

/* The delimiter, among `candidates`, with which the first line is beyond doubt a header; else 0. */
LS_NODISCARD ls_status ls_find_plain_header(ls_source *source, const char *candidates,
                                            const ls_table_options *options, char *delimiter);

/* The delimiter, among `candidates`, that gives all the first rows the same fields, and is not just the
 * punctuation of sentences; else 0. */
LS_NODISCARD ls_status ls_find_regular_delimiter(ls_source *source, const char *candidates, char *delimiter);

/* The commonest number of fields; the earliest row's wins a tie. */
size_t ls_usual_width(const ls_table_sample *sample);

/* Every delimiter in the row has a space after it. */
bool ls_is_spaced(const ls_row *row);

#endif
