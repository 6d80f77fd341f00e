/* Which columns have which role: by the flags, else by the training data, else by inference. */
#ifndef CLI_DATA_COLUMNS_H
#define CLI_DATA_COLUMNS_H

#include "input.h"

/* Names that help to find the header. Both lists end with NULL, and are released with free(). */
const char **column_names_in_flags(const settings *given);
const char **column_names_in(const json_t *earlier);

/* Fills in the columns of an open file and prints the choice, or ends the command. */
void choose_columns(input *in, const settings *given, const input_request *request);

/* After the last record: ends the command if `contents`, those of the whole file, belie the choice. */
void review_columns(const input *in, const column_content *contents, const settings *given,
                    const input_request *request);

/* For inference. */

bool holds_ids(const input *in, const column_content *contents, size_t column);

bool is_headerless(const input *in);

void assign_column(input *in, role which, size_t column);

/* ROLE_COUNT for a column that is free. */
role role_of_column(const input *in, size_t column);

#endif
