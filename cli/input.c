#include "input.h"

#include "message.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool is_blank(ls_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isspace((unsigned char)text.data[i]))
            return false;
    return true;
}

static const char *column_name(const input *in, size_t column) {
    return ls_table_column_name(in->table, column);
}

static void open_table(input *in, const char *path, const settings *given) {
    size_t text_count = given->text_columns.count ? given->text_columns.count : 1;
    *in = (input){
        .name = strcmp(path, "-") == 0 ? "standard input" : path,
        .text_columns = {allocate(text_count, sizeof(size_t)), text_count},
        .label_column = LS_NO_COLUMN,
        .skip_bad_rows = given->skip_bad_rows,
    };
    check(ls_table_open(&in->table, path, &given->table));
}

static void print_columns(const input *in) {
    buffer line = {0};
    for (size_t i = 0; i < in->text_columns.count; i++)
        buffer_printf(&line, "%s\"%s\"", i ? " + " : "", column_name(in, in->text_columns.items[i]));
    if (in->label_column != LS_NO_COLUMN)
        buffer_printf(&line, ", labels from \"%s\"", column_name(in, in->label_column));
    note("%s: text from column %s", in->name, line.data);
    buffer_free(&line);
}

static bool has_unnamed_columns(const settings *given, bool labelled) {
    return given->text_columns.count == 0 || (labelled && !given->label_column);
}

static void choose_columns(input *in, const settings *given, bool labelled) {
    size_t *text = in->text_columns.items, *label = labelled ? &in->label_column : NULL;
    text[0] = LS_NO_COLUMN;
    for (size_t i = 0; i < given->text_columns.count; i++)
        check(ls_table_find_column(in->table, given->text_columns.items[i], &text[i]));
    if (label && given->label_column)
        check(ls_table_find_column(in->table, given->label_column, label));

    bool inferring = has_unnamed_columns(given, labelled);
    if (inferring)
        check(ls_table_infer_columns(in->table, text, label));
    for (size_t i = 0; i < in->text_columns.count; i++)
        if (text[i] == in->label_column)
            fail(EXIT_BAD_INPUT,
                 "%s: column \"%s\" cannot be both the text and the label (name the label's with "
                 "--label-column)",
                 in->name, column_name(in, text[i]));
    if (inferring && ls_table_column_count(in->table) > 1)
        print_columns(in);
}

static size_t column_named(const input *in, const char *name) {
    for (size_t column = 0; column < ls_table_column_count(in->table); column++)
        if (strcmp(column_name(in, column), name) == 0)
            return column;
    return LS_NO_COLUMN;
}

static bool copy_columns(input *in, const input *like) {
    for (size_t i = 0; i < in->text_columns.count; i++) {
        in->text_columns.items[i] = column_named(in, column_name(like, like->text_columns.items[i]));
        if (in->text_columns.items[i] == LS_NO_COLUMN)
            return false;
    }
    in->label_column = column_named(in, column_name(like, like->label_column));
    return in->label_column != LS_NO_COLUMN;
}

void input_open(input *in, const settings *given) {
    open_table(in, given->file, given);
    choose_columns(in, given, false);
}

void input_open_labelled(input *in, const char *path, const settings *given, const input *like) {
    open_table(in, path, given);
    if (!like || !copy_columns(in, like))
        choose_columns(in, given, true);
    else if (has_unnamed_columns(given, true))
        print_columns(in);
}

void input_close(input *in) {
    ls_table_close(in->table);
    free(in->text_columns.items);
}

/* Ends the command on any failure but a bad row that may be skipped. */
static bool row_is_good(input *in, ls_status status) {
    if (status != LS_ERR_BAD_ROW) {
        check(status);
        return true;
    }
    if (!in->skip_bad_rows)
        check_with_hint(status, "--skip-bad-rows leaves such rows out");
    warning("skipped %s", ls_last_error());
    in->skipped++;
    return false;
}

const ls_text *input_next(input *in) {
    const ls_text *fields;
    while (!row_is_good(in, ls_table_next(in->table, &fields)))
        continue;
    if (!fields && in->skipped) {
        warning("%s: skipped %" PRIu64 " bad row%s", in->name, in->skipped, plural(in->skipped));
        in->skipped = 0;
    }
    return fields;
}

void input_add_text(const input *in, const ls_text *fields, buffer *out) {
    size_t start = out->size;
    for (size_t i = 0; i < in->text_columns.count; i++) {
        ls_text part = fields[in->text_columns.items[i]];
        if (part.size && out->size > start)
            buffer_add_string(out, " ");
        buffer_add(out, part.data, part.size);
    }
}

ls_dataset *input_read_dataset(input *in) {
    ls_dataset *dataset;
    check(ls_dataset_create(&dataset, in->name));
    buffer text = {0};
    for (const ls_text *fields = input_next(in); fields; fields = input_next(in)) {
        text.size = 0;
        input_add_text(in, fields, &text);
        row_is_good(in, ls_dataset_add(dataset, (ls_text){text.data, text.size}, fields[in->label_column],
                                       ls_table_line(in->table)));
    }
    buffer_free(&text);
    return dataset;
}
