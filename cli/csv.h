/* CSV for spreadsheets: RFC 4180, in UTF-8 with the byte order mark that Excel needs to see that. */
#ifndef CLI_CSV_H
#define CLI_CSV_H

#include "buffer.h"

#define CSV_START "\xEF\xBB\xBF"
#define CSV_ROW_END "\r\n"

/* Adds one cell. Text that a spreadsheet would take for a formula gets an apostrophe in front. */
void csv_add_text(buffer *out, ls_text text);
void csv_add_string(buffer *out, const char *string);

#endif
