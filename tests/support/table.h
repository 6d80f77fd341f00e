/* Reads a whole table into one string, so that a test of the readers is a file and its expected reading. */
#ifndef LS_TEST_TABLE_H
#define LS_TEST_TABLE_H

#include "support/test.h"

#include <lockstep/table.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TABLE_OPTIONS(...) (&(ls_table_options){.size = sizeof(ls_table_options), __VA_ARGS__})

static inline ls_status open_content(ls_table **table, const char *name, const char *content,
                                     const ls_table_options *options) {
    return ls_table_open(table, scratch_file(name, content, strlen(content)).text, options);
}

/* The names, then each record, with | between fields and / between rows. A bad row is ! and its line.
 * Closes the table. Release the result with free(). */
static inline char *render_table(ls_table *table) {
    char *text = NULL;
    size_t size = 0, columns = ls_table_column_count(table);
    FILE *out = open_memstream(&text, &size);
    assert_non_null(out);
    for (size_t column = 0; column < columns; column++)
        fprintf(out, "%s%s", column ? "|" : "", ls_table_column_name(table, column));
    for (;;) {
        const ls_text *fields;
        ls_status status = ls_table_next(table, &fields);
        if (status == LS_ERR_BAD_ROW) {
            fprintf(out, "/!%" PRIu64, ls_table_line(table));
            continue;
        }
        assert_ok(status);
        if (!fields)
            break;
        for (size_t column = 0; column < columns; column++) {
            fputc(column ? '|' : '/', out);
            fwrite(fields[column].data, 1, fields[column].size, out);
        }
    }
    assert_int_equal(fclose(out), 0);
    ls_table_close(table);
    return text;
}

#define assert_renders(table, expected)                                                                      \
    do {                                                                                                     \
        char *rendered = render_table(table);                                                                \
        assert_string_equal(rendered, expected);                                                             \
        free(rendered);                                                                                      \
    } while (0)

#define assert_reads_with(name, content, options, expected)                                                  \
    do {                                                                                                     \
        ls_table *opened;                                                                                    \
        assert_ok(open_content(&opened, name, content, options));                                            \
        assert_renders(opened, expected);                                                                    \
    } while (0)

#define assert_reads(name, content, expected) assert_reads_with(name, content, NULL, expected)

/* The first failure in opening the file and reading it to its end. */
static inline ls_status first_fault(ls_path path, const ls_table_options *options) {
    ls_table *table;
    const ls_text *fields;
    LS_TRY(ls_table_open(&table, path.text, options));
    ls_status status;
    do
        status = ls_table_next(table, &fields);
    while (status == LS_OK && fields);
    ls_table_close(table);
    return status;
}

#define assert_refused(name, content, status, words)                                                         \
    assert_fails(first_fault(scratch_file(name, content, strlen(content)), NULL), status, words)

/* `start`, `count` copies of `middle`, then `end`. Release it with free(). */
static inline char *repeated(const char *start, const char *middle, size_t count, const char *end) {
    char *text = malloc(strlen(start) + count * strlen(middle) + strlen(end) + 1);
    assert_non_null(text);
    char *next = stpcpy(text, start);
    for (size_t i = 0; i < count; i++)
        next = stpcpy(next, middle);
    stpcpy(next, end);
    return text;
}

#endif
