#include "input.h"

#include "message.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool is_blank(ls_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isspace((unsigned char)text.data[i]))
            return false;
    return true;
}

static const char *column_name(const input *in, size_t column) {
    return ls_table_column_name(in->table, column);
}

/* These two lists end with NULL, and are released with free(). */
static const char **names_in_flags(const settings *given) {
    const char **names = allocate(given->text_columns.count + 2, sizeof *names);
    for (size_t i = 0; i < given->text_columns.count; i++)
        names[i] = given->text_columns.items[i];
    names[given->text_columns.count] = given->label_column;
    return names;
}

static const char *earlier_label(const json_t *earlier) {
    return json_string_value(json_array_get(json_object_get(earlier, "label"), 0));
}

static const char **names_in(const json_t *earlier) {
    const json_t *texts = json_object_get(earlier, "text");
    size_t count = json_array_size(texts);
    const char **names = allocate(count + 2, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = json_string_value(json_array_get(texts, i));
    names[count] = earlier_label(earlier);
    return names;
}

static bool is_plain_text(const input *in) {
    return strcmp(ls_table_format_name(in->table), "text") == 0;
}

static void open_table(input *in, const char *path, const settings *given, const json_t *earlier,
                       bool labelled) {
    size_t most_texts = given->text_columns.count + json_array_size(json_object_get(earlier, "text")) + 1;
    *in = (input){
        .name = strcmp(path, "-") == 0 ? "standard input" : path,
        .text_columns = {allocate(most_texts, sizeof(size_t)), 0},
        .label_column = LS_NO_COLUMN,
        .skip_bad_rows = given->skip_bad_rows,
    };
    const char **given_names = names_in_flags(given), **likely_names = names_in(earlier);
    ls_table_options options = given->table;
    options.given_names = given_names;
    options.likely_names = likely_names;
    options.needs_columns = labelled || given->text_columns.count;
    options.allow_empty = !labelled;
    check(ls_table_open(&in->table, path, &options));
    free(given_names);
    free(likely_names);
    if (is_plain_text(in) && ls_table_format_is_guessed(in->table))
        note("%s: read as plain text, a sample on each line; if it is a table, give its --format", in->name);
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

static size_t column_named(const input *in, const char *name) {
    size_t column;
    bool found = name && ls_table_find_column(in->table, name, &column) == LS_OK;
    return found && strcasecmp(column_name(in, column), name) == 0 ? column
                                                                   : LS_NO_COLUMN; /* not by number */
}

static void take_earlier_texts(input *in, const json_t *earlier) {
    const json_t *names = json_object_get(earlier, "text");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        in->text_columns.items[i] = column_named(in, name);
        if (in->text_columns.items[i] != LS_NO_COLUMN)
            continue;
        if (name && json_array_size(names) > 1 && !is_plain_text(in))
            warning("%s has no column \"%s\", one of the %zu that are joined in the training texts", in->name,
                    name, json_array_size(names));
        return;
    }
    in->text_columns.count = json_array_size(names);
}

/* Fills in what is not chosen yet: from the flags, else by inference. */
static void choose_remaining(input *in, const settings *given, bool labelled) {
    size_t *text = in->text_columns.items, *label = labelled ? &in->label_column : NULL;
    if (!in->text_columns.count) {
        text[0] = LS_NO_COLUMN;
        for (size_t i = 0; i < given->text_columns.count; i++)
            check(ls_table_find_column(in->table, given->text_columns.items[i], &text[i]));
        in->text_columns.count = given->text_columns.count ? given->text_columns.count : 1;
    }
    if (label && *label == LS_NO_COLUMN && given->label_column)
        check(ls_table_find_column(in->table, given->label_column, label));
    check(ls_table_infer_columns(in->table, text, label));
}

/* Only a name from the user proves that the header is one. */
static bool flags_name_every_column(const input *in, const settings *given, bool labelled) {
    return given->text_columns.count && (!labelled || given->label_column) &&
           column_named(in, given->text_columns.items[0]) != LS_NO_COLUMN;
}

static void choose_columns(input *in, const settings *given, const json_t *earlier, bool labelled,
                           bool overrides_flags) {
    if (overrides_flags || !given->text_columns.count)
        take_earlier_texts(in, earlier);
    if (labelled && (overrides_flags || !given->label_column))
        in->label_column = column_named(in, earlier_label(earlier));
    choose_remaining(in, given, labelled);
    for (size_t i = 0; i < in->text_columns.count; i++)
        if (in->text_columns.items[i] == in->label_column)
            fail(EXIT_BAD_INPUT,
                 "%s: column \"%s\" cannot be both the text and the label (name the label's with "
                 "--label-column)",
                 in->name, column_name(in, in->label_column));
    if (!is_plain_text(in) && !flags_name_every_column(in, given, labelled))
        print_columns(in);
}

void input_open(input *in, const settings *given, json_t *earlier) {
    open_table(in, given->file, given, earlier, false);
    if (ls_table_column_count(in->table))
        choose_columns(in, given, earlier, false, false);
    json_decref(earlier);
}

void input_open_labelled(input *in, const char *path, const settings *given, json_t *earlier,
                         bool overrides_flags) {
    open_table(in, path, given, earlier, true);
    choose_columns(in, given, earlier, true, overrides_flags);
    json_decref(earlier);
}

json_t *input_columns(const input *in) {
    json_t *texts = must_have(json_array());
    for (size_t i = 0; i < in->text_columns.count; i++)
        json_push(texts, json_string(column_name(in, in->text_columns.items[i])));
    return must_have(json_pack("{s:o, s:[s]}", "text", texts, "label", column_name(in, in->label_column)));
}

void input_close(input *in) {
    ls_table_close(in->table);
    free(in->text_columns.items);
}

static void skip_or_fail(input *in, const char *fault) {
    if (!in->skip_bad_rows)
        fail(EXIT_BAD_INPUT, "%s (--skip-bad-rows leaves such rows out)", fault);
    warning("skipped %s", fault);
    in->skipped++;
}

/* Ends the command on any failure but a bad row that may be skipped. */
static bool row_is_good(input *in, ls_status status) {
    if (status == LS_ERR_BAD_ROW)
        skip_or_fail(in, ls_last_error());
    else
        check(status);
    return status == LS_OK;
}

/* In plain text, only blank lines lie between one record and the next. */
static void count_blank_lines(input *in) {
    uint64_t line = ls_table_line(in->table), expected = in->latest_line + 1;
    if (line > expected && is_plain_text(in)) {
        if (!in->blank_lines)
            in->first_blank_line = expected;
        in->blank_lines += line - expected;
    }
    in->latest_line = line;
}

static void report_left_out(input *in) {
    if (in->skipped)
        warning("%s: skipped %" PRIu64 " bad row%s", in->name, in->skipped, plural(in->skipped));
    if (in->blank_lines)
        warning("%s: left out %" PRIu64 " blank line%s, first at line %" PRIu64
                ", so later results do not match the line numbers",
                in->name, in->blank_lines, plural(in->blank_lines), in->first_blank_line);
    in->skipped = in->blank_lines = 0;
}

const ls_text *input_next(input *in) {
    const ls_text *fields;
    ls_status status;
    do {
        status = ls_table_next(in->table, &fields);
        count_blank_lines(in);
    } while (!row_is_good(in, status));
    if (!fields)
        report_left_out(in);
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

static bool add_sample(input *in, ls_dataset *dataset, ls_text text, ls_text label) {
    uint64_t line = ls_table_line(in->table);
    if (!ls_table_field_is_nested(in->table, in->label_column))
        return row_is_good(in, ls_dataset_add(dataset, text, label, line));
    buffer fault = {0};
    buffer_printf(&fault,
                  "%s, line %" PRIu64
                  ": the label is a JSON array or object; multi-label data is not supported",
                  in->name, line);
    skip_or_fail(in, fault.data);
    buffer_free(&fault);
    return false;
}

ls_dataset *input_read_dataset(input *in) {
    ls_dataset *dataset;
    check(ls_dataset_create(&dataset, in->name));
    for (size_t i = 0; i < in->text_columns.count; i++)
        check(ls_dataset_note_column(dataset, "text", column_name(in, in->text_columns.items[i])));
    check(ls_dataset_note_column(dataset, "label", column_name(in, in->label_column)));

    buffer joined = {0};
    uint64_t empty = 0, first_empty_line = 0;
    for (const ls_text *fields = input_next(in); fields; fields = input_next(in)) {
        joined.size = 0;
        input_add_text(in, fields, &joined);
        ls_text text = {joined.data, joined.size};
        if (add_sample(in, dataset, text, fields[in->label_column]) && is_blank(text) && empty++ == 0)
            first_empty_line = ls_table_line(in->table);
    }
    buffer_free(&joined);
    if (empty && empty == ls_dataset_size(dataset))
        fail(EXIT_BAD_INPUT, "%s: every text in column \"%s\" is empty; choose another with --text-column",
             in->name, column_name(in, in->text_columns.items[0]));
    if (empty)
        warning("%s: %" PRIu64 " empty text%s, first at line %" PRIu64, in->name, empty, plural(empty),
                first_empty_line);
    return dataset;
}
