#include "input.h"

#include "message.h"
#include "numerals.h"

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
    const char **names = allocate(given->text_columns.count + 3, sizeof *names), **next = names;
    for (size_t i = 0; i < given->text_columns.count; i++)
        *next++ = given->text_columns.items[i];
    if (given->label_column)
        *next++ = given->label_column;
    *next = given->weight_column;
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
        .weight_column = LS_NO_COLUMN,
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
    if (in->weight_column != LS_NO_COLUMN)
        buffer_printf(&line, ", weights from \"%s\"", column_name(in, in->weight_column));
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

/* Infers the text's column or the label's. It is not `taken`. */
static ls_status infer_one(const input *in, bool is_label, size_t taken, size_t *column) {
    *column = LS_NO_COLUMN;
    if (is_label)
        return ls_table_infer_columns(in->table, &taken, column);
    return ls_table_infer_columns(in->table, column, taken == LS_NO_COLUMN ? NULL : &taken);
}

/* Inference passes over one column at a time, and here there are two: the weights' and `other`. */
static size_t infer_beside_weights(const input *in, bool is_label, size_t other) {
    size_t column;
    if (infer_one(in, is_label, other, &column) == LS_OK && column != in->weight_column)
        return column;
    check(infer_one(in, is_label, in->weight_column, &column));
    const char *role = is_label ? "label" : "text";
    if (column == other)
        fail(EXIT_BAD_INPUT, "%s: no column seems to hold the %s; choose one with --%s-column", in->name,
             role, role);
    return column;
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
    if (in->weight_column == LS_NO_COLUMN) {
        check(ls_table_infer_columns(in->table, text, label));
        return;
    }
    if (*text == LS_NO_COLUMN)
        *text = infer_beside_weights(in, false, in->label_column);
    if (in->label_column == LS_NO_COLUMN)
        in->label_column = infer_beside_weights(in, true, *text);
}

static void refuse_weights_in(const input *in, size_t column, const char *role) {
    if (column != LS_NO_COLUMN && column == in->weight_column)
        fail(EXIT_BAD_INPUT, "%s: column \"%s\" cannot be both the %s and the weight", in->name,
             column_name(in, column), role);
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
    refuse_weights_in(in, in->label_column, "label");
    for (size_t i = 0; i < in->text_columns.count; i++)
        refuse_weights_in(in, in->text_columns.items[i], "text");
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
    if (given->weight_column && !overrides_flags)
        check(ls_table_find_column(in->table, given->weight_column, &in->weight_column));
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

static bool read_weight(input *in, numeral_column *numerals, ls_text field, double *weight) {
    uint64_t line = ls_table_line(in->table);
    const char *cause = numeral_read(numerals, field, line, weight);
    if (!cause && *weight < 0)
        cause = "is negative";
    if (!cause)
        return true;
    buffer fault = {0};
    buffer_printf(&fault, "%s, line %" PRIu64 ": the weight \"%s\" in column \"%s\" %s", in->name, line,
                  numeral_excerpt(field).text, column_name(in, in->weight_column), cause);
    skip_or_fail(in, fault.data);
    buffer_free(&fault);
    return false;
}

static void refuse_ambiguous_weights(const input *in, const numeral_column *numerals) {
    const numeral_place *doubtful = numeral_ambiguity(numerals);
    if (doubtful)
        fail(EXIT_BAD_INPUT,
             "%s, line %" PRIu64 ": the weight \"%s\" in column \"%s\" could have decimals or thousands; "
             "write the weights with a decimal point and no separator of thousands",
             in->name, doubtful->line, doubtful->shown.text, column_name(in, in->weight_column));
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

static bool add_record(input *in, ls_dataset *dataset, numeral_column *numerals, ls_text text,
                       const ls_text *fields) {
    if (in->weight_column == LS_NO_COLUMN)
        return add_sample(in, dataset, text, fields[in->label_column]);
    double weight;
    numeral_column with_this_row = *numerals; /* a row that is skipped says nothing about the others */
    if (!read_weight(in, &with_this_row, fields[in->weight_column], &weight) ||
        !add_sample(in, dataset, text, fields[in->label_column]))
        return false;
    *numerals = with_this_row;
    check(ls_dataset_set_weight(dataset, ls_dataset_size(dataset) - 1, weight));
    return true;
}

ls_dataset *input_read_dataset(input *in) {
    ls_dataset *dataset;
    check(ls_dataset_create(&dataset, in->name));
    for (size_t i = 0; i < in->text_columns.count; i++)
        check(ls_dataset_note_column(dataset, "text", column_name(in, in->text_columns.items[i])));
    check(ls_dataset_note_column(dataset, "label", column_name(in, in->label_column)));
    if (in->weight_column != LS_NO_COLUMN)
        check(ls_dataset_note_column(dataset, "weight", column_name(in, in->weight_column)));

    buffer joined = {0};
    numeral_column numerals = {0};
    uint64_t empty = 0, first_empty_line = 0;
    for (const ls_text *fields = input_next(in); fields; fields = input_next(in)) {
        joined.size = 0;
        input_add_text(in, fields, &joined);
        ls_text text = {joined.data, joined.size};
        if (add_record(in, dataset, &numerals, text, fields) && is_blank(text) && empty++ == 0)
            first_empty_line = ls_table_line(in->table);
    }
    buffer_free(&joined);
    refuse_ambiguous_weights(in, &numerals);
    if (empty && empty == ls_dataset_size(dataset))
        fail(EXIT_BAD_INPUT, "%s: every text in column \"%s\" is empty; choose another with --text-column",
             in->name, column_name(in, in->text_columns.items[0]));
    if (empty)
        warning("%s: %" PRIu64 " empty text%s, first at line %" PRIu64, in->name, empty, plural(empty),
                first_empty_line);
    return dataset;
}
