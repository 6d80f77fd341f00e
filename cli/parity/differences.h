/* The settings in which the two sides' records differ, and whether the user meant them to. */
#ifndef CLI_PARITY_DIFFERENCES_H
#define CLI_PARITY_DIFFERENCES_H

#include "buffer.h"
#include "flags.h"

/* A record, which may be NULL, can also hold nothing but a result. */
bool has_settings(const json_t *record);

/* Adds {"a": value, "b": value} to `differences` under the dotted path of each setting that differs. A side
 * that lacks the setting is left out. */
void find_differences(json_t *differences, json_t *a, json_t *b);

/* Adds "PATH: A-VALUE in A, B-VALUE in B", safe for a terminal. */
void describe_difference(buffer *out, const char *path, json_t *values);

/* Lists the differences that no --vary in `varied` covers, and ends the command if there are any. */
void refuse_undeclared(json_t *differences, const string_list *varied);

/* Warns of each --vary that covers no difference. */
void warn_of_unused(json_t *differences, const string_list *varied);

#endif
