#include "input.h"

#include "data/columns.h"
#include "data/inference.h"
#include "job_recipe.h"
#include "message.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool is_blank(ls_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isspace((unsigned char)text.data[i]))
            return false;
    return true;
}

bool input_has_format(const input *in, const char *name) {
    return in->table && strcmp(ls_table_format_name(in->table), name) == 0;
}

static bool is_one_document(const input_request *request) {
    return request->labelled && request->kind == TASK_LM;
}

static ls_table *open_table(const char *path, const settings *given, const input_request *request) {
    const char **given_names = column_names_in_flags(given),
               **likely_names = column_names_in(request->earlier);
    ls_table_options options = given->table;
    options.given_names = given_names;
    options.likely_names = likely_names;
    options.needs_columns = (request->labelled && !is_one_document(request)) || given->text_columns.count ||
                            given->pair_columns.count;
    options.allow_empty = !request->labelled;
    options.whole_text = is_one_document(request);
    options.expects_words = request->kind == TASK_TAG;
    ls_table *table;
    check(ls_table_open(&table, path, &options));
    free(given_names);
    free(likely_names);
    return table;
}

bool can_be_read_twice(const char *path) {
    struct stat info;
    return strcmp(path, "-") != 0 &&
           (stat(path, &info) != 0 || S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
}

static void survey_columns(input *in, const char *path, const settings *given, const input_request *request) {
    size_t count = ls_table_column_count(in->table);
    in->survey = allocate(count, sizeof *in->survey);
    if (!can_be_read_twice(path) || !(request->labelled || is_headerless(in)))
        return;
    ls_table *again = open_table(path, given, request);
    if (ls_table_column_count(again) == count)
        contents_survey(in->survey, again);
    ls_table_close(again);
}

static void open_images(input *in, const char *path, const settings *given) {
    const ls_table_options *table = &given->table;
    if (given->text_columns.count || given->pair_columns.count || given->negative_columns.count ||
        given->kept_columns.count || given->label_column || given->weight_column || given->label_separator ||
        table->format || table->delimiter || table->encoding || table->no_header)
        fail(EXIT_BAD_INPUT, "images are not a table, so the flags for columns and formats do not apply");
    in->folder = image_folder_list(path);
    in->columns[ROLE_TEXT] = (column_list){allocate(1, sizeof(size_t)), 1};
    in->columns[ROLE_TEXT].items[0] = 1;
}

void input_open(input *in, const char *path, const settings *given, const input_request *request) {
    *in = (input){
        .name = strcmp(path, "-") == 0 ? "standard input" : path,
        .kind = request->kind,
        .is_one_document = is_one_document(request),
        .skip_bad_rows = given->skip_bad_rows,
    };
    if (request->kind == TASK_IMAGE) {
        open_images(in, path, given);
        return;
    }
    in->table = open_table(path, given, request);
    if (input_has_format(in, "conll") && ls_table_format_is_guessed(in->table) && !request->labelled)
        note("%s: read as CoNLL, a word on each line; if it is not, give its --format", in->name);
    if (input_has_format(in, "text") && ls_table_format_is_guessed(in->table))
        note("%s: read as plain text, %s; if it is a table, give its --format", in->name,
             is_one_document(request) ? "one document" : "a sample on each line");
    if (!ls_table_column_count(in->table))
        return;
    survey_columns(in, path, given, request);
    input_request settled = *request;
    if (request->may_classify && has_label_column(in))
        settled.kind = in->kind = TASK_CLASSIFY;
    choose_columns(in, given, &settled);
}

bool input_reopen(input *in, const char *path, const settings *given, const input_request *request) {
    in->next_image = 0;
    if (!in->table)
        return true;
    ls_table *table = open_table(path, given, request);
    bool same = ls_table_column_count(table) == ls_table_column_count(in->table);
    for (size_t column = 0; same && column < ls_table_column_count(table); column++)
        same = strcmp(ls_table_column_name(table, column), ls_table_column_name(in->table, column)) == 0;
    ls_table_close(in->table);
    in->table = table;
    return same;
}

void input_close(input *in) {
    ls_table_close(in->table);
    free(in->survey);
    image_folder_free(&in->folder);
    buffer_free(&in->image_name);
    buffer_free(&in->image_bytes);
    for (role which = 0; which < ROLE_COUNT; which++)
        free(in->columns[which].items);
}

const char *role_name(role which) {
    static const char *const names[] = {[ROLE_TEXT] = "text",
                                        [ROLE_PAIR] = "pair",
                                        [ROLE_NEGATIVE] = "negative",
                                        [ROLE_LABEL] = "label",
                                        [ROLE_WEIGHT] = "weight"};
    return names[which];
}

const char *input_column_name(const input *in, role which) {
    return ls_table_column_name(in->table, in->columns[which].items[0]);
}

json_t *input_column_names(const input *in, role which) {
    json_t *names = must_have(json_array());
    for (size_t i = 0; in->table && i < in->columns[which].count; i++)
        json_push(names, json_string(ls_table_column_name(in->table, in->columns[which].items[i])));
    return names;
}

json_t *input_columns(const input *in) {
    json_t *columns = must_have(json_object());
    for (role which = 0; which < ROLE_COUNT; which++)
        if (input_has(in, which))
            json_put(columns, role_name(which), input_column_names(in, which));
    return columns;
}

static const char *noun_of(const input *in) {
    return in->table ? "row" : "file";
}

static void skip_or_fail(input *in, const char *fault) {
    if (!in->skip_bad_rows)
        fail(EXIT_BAD_INPUT, "%s (--skip-bad-rows leaves such %ss out)", fault, noun_of(in));
    warning("skipped %s", fault);
    in->skipped++;
}

void input_refuse_row(input *in, const char *format, ...) {
    buffer fault = {0};
    if (!in->table)
        buffer_printf(&fault, "%s: ", in->folder.images.items[in->next_image - 1]);
    else
        buffer_printf(&fault, "%s, line %" PRIu64 ": ", in->name, ls_table_line(in->table));
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&fault, format, arguments);
    va_end(arguments);
    skip_or_fail(in, fault.data);
    buffer_free(&fault);
}

bool input_row_is_good(input *in, ls_status status) {
    if (status == LS_ERR_BAD_ROW)
        skip_or_fail(in, ls_last_error());
    else
        check(status);
    return status == LS_OK;
}

/* In plain text, only blank lines lie between one record and the next. */
static void count_blank_lines(input *in) {
    uint64_t line = ls_table_line(in->table), expected = in->latest_line + 1;
    if (line > expected && !in->is_one_document && input_has_format(in, "text")) {
        if (!in->blank_lines)
            in->first_blank_line = expected;
        in->blank_lines += line - expected;
    }
    in->latest_line = line;
}

void input_report_left_out(const input *in) {
    if (in->skipped)
        warning("%s: skipped %" PRIu64 " bad %s%s", in->name, in->skipped, noun_of(in), plural(in->skipped));
    if (in->blank_lines)
        warning("%s: left out %" PRIu64 " blank line%s, first at line %" PRIu64
                ", so later results do not match the line numbers",
                in->name, in->blank_lines, plural(in->blank_lines), in->first_blank_line);
}

/* Names that are not UTF-8 are spelt out. */
static const ls_text *next_image(input *in, bool skips_quietly) {
    while (in->next_image < in->folder.images.count) {
        const char *path = in->folder.images.items[in->next_image++];
        const char *cause = image_file_read(&in->image_bytes, path);
        if (cause && !skips_quietly)
            input_refuse_row(in, "%s", cause);
        if (cause)
            continue;
        json_t *name = json_for_argument(path);
        in->image_name.size = 0;
        buffer_add_string(&in->image_name, json_string_value(name));
        json_decref(name);
        in->image_fields[0] = (ls_text){in->image_name.data, in->image_name.size};
        in->image_fields[1] = (ls_text){in->image_bytes.data, in->image_bytes.size};
        return in->image_fields;
    }
    return NULL;
}

static const ls_text *next_row(input *in) {
    const ls_text *fields;
    ls_status status;
    do {
        status = ls_table_next(in->table, &fields);
        count_blank_lines(in);
    } while (!input_row_is_good(in, status));
    return fields;
}

const ls_text *input_next(input *in) {
    const ls_text *fields = in->table ? next_row(in) : next_image(in, false);
    if (!fields)
        input_report_left_out(in);
    return fields;
}

const ls_text *input_reread(input *in) {
    if (!in->table)
        return next_image(in, in->skip_bad_rows);
    const ls_text *fields;
    ls_status status;
    do
        status = ls_table_next(in->table, &fields);
    while (status == LS_ERR_BAD_ROW && in->skip_bad_rows);
    check(status);
    return fields;
}

void input_add_text(const input *in, role which, const ls_text *fields, buffer *out) {
    size_t start = out->size;
    for (size_t i = 0; i < in->columns[which].count; i++) {
        ls_text part = fields[in->columns[which].items[i]];
        if (part.size && out->size > start)
            buffer_add_string(out, " ");
        buffer_add(out, part.data, part.size);
    }
}
