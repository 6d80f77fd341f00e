#include "data/labelled.h"

#include "data/columns.h"
#include "data/lists.h"
#include "message.h"
#include "numerals.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* It is kept beside the columns' names, because it is part of how they are read. */
#define SEPARATOR_KEY "label_separator"

typedef struct number_marks {
    numeral_column scores, weights;
} number_marks;

typedef struct tally {
    uint64_t count, first_line;
} tally;

typedef struct labelled_reader {
    settings given;
    const char *target_column;
    input_request request;
    labelled_file *file;
    input in;
    bool ended;
    ls_dataset *dataset; /* that is being added to */
    uint64_t samples;    /* in all the data sets */
    task kind;
    const char *separator; /* of labels, or NULL */
    bool may_widen, widened;

    const ls_text *fields; /* the record in hand */
    uint64_t line;
    buffer joined[2];        /* its text and its pair */
    text_list texts, labels; /* its sample's */
    text_list positives;     /* none, unless the pair is a list of them */
    text_list negatives;     /* of one field */
    buffer negative_bytes;

    number_marks marks;
    uint64_t half_scores;
    tally empty[2];              /* texts and pairs */
    uint64_t numbers, fractions; /* among classes */
    uint64_t flag_lists;         /* samples whose labels are [0, 1] or [1, 0] */
    bool has_named_label;
    column_content *contents;
} reader;

static size_t column_of(const reader *r, role which) {
    return r->in.columns[which].items[0];
}

static bool refuse_field(reader *r, const char *noun, size_t column, const char *cause) {
    input_refuse_row(&r->in, "the %s \"%s\" in column \"%s\" %s", noun,
                     numeral_excerpt(r->fields[column]).text, ls_table_column_name(r->in.table, column),
                     cause);
    return false;
}

/* Texts */

static bool read_negatives(reader *r) {
    const column_list *columns = &r->in.columns[ROLE_NEGATIVE];
    size_t first = r->texts.count;
    r->negative_bytes.size = 0;
    for (size_t i = 0; i < columns->count; i++) {
        list_outcome outcome = list_read(&r->negatives, &r->in, r->fields, columns->items[i], false);
        if (outcome == LIST_MALFORMED)
            return refuse_field(r, "negative", columns->items[i], "is neither a text nor a list of texts");
        if (outcome == LIST_ABSENT)
            list_add(&r->negatives, r->fields[columns->items[i]]);
        for (const ls_text *text = r->negatives.items; text && text < r->negatives.items + r->negatives.count;
             text++) {
            if (is_blank(*text))
                continue;
            buffer_add(&r->negative_bytes, text->data, text->size);
            list_add(&r->texts, *text);
        }
    }
    for (size_t i = first, at = 0; i < r->texts.count; at += r->texts.items[i++].size)
        r->texts.items[i].data = r->negative_bytes.data + at; /* now that the bytes have stopped moving */
    return true;
}

static bool is_json_list(const reader *r, size_t column) {
    return ls_table_field_is_nested(r->in.table, column) && r->fields[column].data[0] == '[';
}

static bool takes_positives(const reader *r) {
    return r->kind == TASK_EMBED && !input_has(&r->in, ROLE_LABEL) && r->in.columns[ROLE_PAIR].count == 1;
}

static bool read_positives(reader *r) {
    size_t column = column_of(r, ROLE_PAIR), kept = 0;
    text_list *list = &r->positives;
    list_outcome outcome = list_read(list, &r->in, r->fields, column, false);
    if (outcome == LIST_MALFORMED)
        return refuse_field(r, "positive", column, "is neither a text nor a list of texts");
    for (size_t i = 0; i < list->count; i++)
        if (!is_blank(list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
    return kept || outcome == LIST_ABSENT || refuse_field(r, "positive", column, "is a list with no text");
}

static bool has_no_list(reader *r, role which) {
    const column_list *columns = &r->in.columns[which];
    for (size_t i = 0; i < columns->count; i++)
        if (is_json_list(r, columns->items[i]))
            return refuse_field(r, "text", columns->items[i],
                                which == ROLE_TEXT && r->may_widen && r->kind == TASK_CLASSIFY
                                    ? "is a list, not one text; lists of words are for --task tag"
                                    : "is a list, not one text");
    return true;
}

static bool read_texts(reader *r) {
    if (!has_no_list(r, ROLE_TEXT) || !(takes_positives(r) ? read_positives(r) : has_no_list(r, ROLE_PAIR)))
        return false;
    r->texts.count = 0;
    for (role which = ROLE_TEXT; which <= ROLE_PAIR && input_has(&r->in, which); which++) {
        buffer *text = &r->joined[which];
        text->size = 0;
        input_add_text(&r->in, which, r->fields, text);
        list_add(&r->texts, (ls_text){text->data, text->size});
    }
    return read_negatives(r);
}

static void count_empty_texts(reader *r) {
    for (role which = ROLE_TEXT; which <= ROLE_PAIR && input_has(&r->in, which); which++) {
        if (!is_blank(r->texts.items[which]))
            continue;
        if (!r->empty[which].count)
            r->empty[which].first_line = r->line;
        r->empty[which].count += r->positives.count ? r->positives.count : 1;
    }
}

static void report_empty_texts(const reader *r) {
    for (role which = ROLE_TEXT; which <= ROLE_PAIR; which++) {
        tally empty = r->empty[which];
        if (empty.count && empty.count == r->samples)
            fail(EXIT_BAD_INPUT, "%s: every text in column \"%s\" is empty; choose another with --%s-column",
                 r->in.name, input_column_name(&r->in, which), role_name(which));
        if (empty.count)
            warning("%s: %" PRIu64 " empty %stext%s, first at line %" PRIu64, r->in.name, empty.count,
                    which == ROLE_PAIR ? "second " : "", plural(empty.count), empty.first_line);
    }
}

/* Numbers */

static bool read_number(reader *r, role which, double *value) {
    bool is_weight = which == ROLE_WEIGHT;
    size_t column = column_of(r, which);
    const char *cause =
        numeral_read(is_weight ? &r->marks.weights : &r->marks.scores, r->fields[column], r->line, value);
    if (!cause && is_weight && *value < 0)
        cause = "is negative";
    return !cause || refuse_field(r, is_weight ? "weight" : "score", column, cause);
}

static void refuse_ambiguous(const reader *r, role which, const char *noun, const numeral_column *marks) {
    const numeral_place *doubtful = numeral_ambiguity(marks);
    if (doubtful)
        fail(EXIT_BAD_INPUT,
             "%s, line %" PRIu64 ": the %s \"%s\" in column \"%s\" could have decimals or thousands; "
             "write the %ss with a decimal point and no separator of thousands",
             r->in.name, doubtful->line, noun, doubtful->shown.text, input_column_name(&r->in, which), noun);
}

/* With no header, `some text;4,5` splits as well at its decimal comma as at its semicolon. */
static bool ends_in_half_a_score(ls_text text) {
    size_t at = text.size;
    while (at && isdigit((unsigned char)text.data[at - 1]))
        at--;
    if (at == text.size)
        return false;
    at -= at && text.data[at - 1] == '-';
    return at && (text.data[at - 1] == ';' || text.data[at - 1] == '\t');
}

static void refuse_split_scores(const reader *r, const settings *given) {
    if (r->half_scores && r->half_scores == r->samples && !given->table.delimiter && is_headerless(&r->in))
        fail(EXIT_BAD_INPUT,
             "%s: the rows seem to have been split at the scores' decimal commas; give the file's "
             "--delimiter, such as ';'",
             r->in.name);
}

/* Samples, by task */

static bool add_texts(reader *r) {
    return input_row_is_good(&r->in, ls_dataset_add_texts(r->dataset, r->texts.items, r->texts.count,
                                                          r->labels.items, r->labels.count, r->line));
}

/* One sample for each positive, all with the same query and negatives. */
static bool add_unscored(reader *r) {
    for (size_t i = 0; i < r->positives.count; i++) {
        r->texts.items[ROLE_PAIR] = r->positives.items[i];
        if (!add_texts(r))
            return false;
    }
    return r->positives.count || add_texts(r);
}

static bool add_scored(reader *r) {
    double score;
    r->half_scores += ends_in_half_a_score(r->texts.items[r->texts.count - 1]);
    return read_number(r, ROLE_LABEL, &score) &&
           input_row_is_good(
               &r->in, ls_dataset_add_scored(r->dataset, r->texts.items, r->texts.count, score, r->line));
}

/* Several of 0 and 1 and nothing else, which would be read as the two labels 0 and 1. */
static bool are_flags(const text_list *labels, bool *repeat) {
    size_t seen[2] = {0};
    for (size_t i = 0; i < labels->count; i++) {
        double value;
        if (numeral_read(&(numeral_column){0}, labels->items[i], 1, &value) || (value != 0 && value != 1))
            return false;
        seen[value == 1]++;
    }
    *repeat = seen[0] > 1 || seen[1] > 1;
    return labels->count > 1;
}

/* One [0, 1] may be two labels; longer lists of flags repeat one, and are bad rows. */
static void refuse_flag_lists(const reader *r) {
    if (r->flag_lists && r->flag_lists == r->samples)
        fail(EXIT_BAD_INPUT,
             "%s: every list in column \"%s\" is [0, 1] or [1, 0], which looks like a flag for each class; "
             "list the labels that apply instead",
             r->in.name, input_column_name(&r->in, ROLE_LABEL));
}

bool is_integer_label(ls_text label) {
    double value;
    return !numeral_read(&(numeral_column){0}, label, 1, &value) && value == floor(value);
}

static void notice_names(reader *r) {
    for (size_t i = 0; i < r->labels.count && !r->has_named_label; i++)
        r->has_named_label = !is_integer_label(r->labels.items[i]);
}

static void count_number(reader *r, ls_text label) {
    double value;
    if (numeral_read(&(numeral_column){0}, label, r->line, &value))
        return;
    r->numbers++;
    r->fractions += value != floor(value);
}

static bool add_labelled(reader *r) {
    size_t column = column_of(r, ROLE_LABEL);
    ls_text field = r->fields[column];
    bool takes_many = r->kind == TASK_MULTI_LABEL;
    list_outcome outcome = list_read(&r->labels, &r->in, r->fields, column, takes_many);
    if (outcome == LIST_MALFORMED)
        return refuse_field(r, "label", column, "is neither a label nor a list of strings or numbers");
    if (outcome == LIST_READ && !takes_many && !r->may_widen)
        return refuse_field(r, "label", column,
                            "is a list, but the task classify has one label for each sample");
    bool repeat = false, has_flags = are_flags(&r->labels, &repeat);
    if (has_flags && repeat)
        return refuse_field(r, "label", column,
                            "looks like a flag for each class; list the labels that apply instead");
    if (outcome == LIST_ABSENT && r->separator)
        list_add_split(&r->labels, field, r->separator);
    else if (outcome == LIST_ABSENT && !(takes_many && is_blank(field)))
        list_add(&r->labels, field);
    if (!add_texts(r))
        return false;
    r->widened |= outcome == LIST_READ;
    r->flag_lists += has_flags;
    count_number(r, field);
    return true;
}

static bool add_tagged(reader *r) {
    size_t words = column_of(r, ROLE_TEXT), tags = column_of(r, ROLE_LABEL);
    if (list_read(&r->texts, &r->in, r->fields, words, true) != LIST_READ)
        return refuse_field(r, "text", words, "is not a list of words");
    if (list_read(&r->labels, &r->in, r->fields, tags, true) != LIST_READ)
        return refuse_field(r, "label", tags, "is not a list of tags");
    size_t count = r->texts.count;
    if (r->labels.count != count) {
        input_refuse_row(&r->in, "there are %zu word%s but %zu tag%s", count, plural(count), r->labels.count,
                         plural(r->labels.count));
        return false;
    }
    if (count == 0) {
        input_refuse_row(&r->in, "the sentence has no words");
        return false;
    }
    uint64_t *lines = allocate(count, sizeof *lines);
    for (size_t i = 0; i < count; i++)
        lines[i] = r->line + (input_has_format(&r->in, "conll") ? i : 0);
    ls_status status = ls_dataset_add_words(r->dataset, r->texts.items, r->labels.items, lines, count);
    free(lines);
    return input_row_is_good(&r->in, status);
}

static bool add_sample(reader *r) {
    if (r->kind == TASK_TAG)
        return add_tagged(r);
    if (!read_texts(r))
        return false;
    bool is_scored = r->kind == TASK_REGRESS || r->kind == TASK_EMBED;
    bool added = !input_has(&r->in, ROLE_LABEL) ? add_unscored(r)
                 : is_scored                    ? add_scored(r)
                                                : add_labelled(r);
    if (added)
        count_empty_texts(r);
    return added;
}

static void add_record(reader *r) {
    number_marks before = r->marks;
    bool is_weighted = input_has(&r->in, ROLE_WEIGHT);
    double weight = 1;
    size_t first = ls_dataset_size(r->dataset);
    if ((is_weighted && !read_number(r, ROLE_WEIGHT, &weight)) || !add_sample(r)) {
        r->marks = before; /* a row that is skipped says nothing about the others */
        return;
    }
    for (size_t i = first; is_weighted && i < ls_dataset_size(r->dataset); i++)
        check(ls_dataset_set_weight(r->dataset, i, weight));
    r->samples += ls_dataset_size(r->dataset) - first;
    notice_names(r);
    for (size_t column = 0; column < ls_table_column_count(r->in.table); column++)
        if (role_of_column(&r->in, column) >= ROLE_LABEL)
            content_add(&r->contents[column], r->fields[column]);
}

/* The file */

static const char *choose_separator(const settings *given, const input_request *request) {
    if (request->kind != TASK_MULTI_LABEL && given->label_separator)
        fail(EXIT_BAD_INPUT, "--label-separator is for the task multi-label, not %s",
             task_name(request->kind));
    const char *earlier =
        json_string_value(json_array_get(json_object_get(request->earlier, SEPARATOR_KEY), 0));
    if (given->label_separator || request->kind != TASK_MULTI_LABEL)
        return given->label_separator;
    return earlier && *earlier ? earlier : NULL;
}

static json_t *list_columns(const reader *r) {
    json_t *columns = input_columns(&r->in);
    if (r->separator) {
        json_t *separator = json_pack("[s]", r->separator);
        if (!separator)
            fail(EXIT_BAD_INPUT, "--label-separator must be UTF-8");
        json_put(columns, SEPARATOR_KEY, separator);
    }
    return columns;
}

labelled_reader *labelled_open(labelled_file *file, const char *path, const settings *given,
                               input_request request, bool may_widen) {
    reader *r = allocate(1, sizeof *r);
    request.labelled = request.takes_pairs = true;
    *r = (reader){.given = *given, .request = request, .file = file, .may_widen = may_widen};
    if (request.kind == TASK_SEQ2SEQ && given->label_column) { /* which is read as a second text */
        if (given->pair_columns.count)
            fail(EXIT_BAD_INPUT, "give the targets' --label-column or --pair-column, not both");
        r->target_column = given->label_column;
        r->given.pair_columns = (string_list){.items = &r->target_column, .count = 1};
        r->given.label_column = NULL;
    }
    if (request.kind == TASK_TAG && given->text_columns.count > 1)
        fail(EXIT_BAD_INPUT, "the task tag takes one --text-column, which holds the words");
    r->separator = choose_separator(given, &request);
    input_open(&r->in, path, &r->given, &request);
    r->kind = r->request.kind = r->in.kind;
    r->contents = allocate(ls_table_column_count(r->in.table), sizeof *r->contents);
    *file = (labelled_file){.name = r->in.name, .kind = r->kind, .columns = list_columns(r)};
    return r;
}

static void review_file(reader *r) {
    refuse_split_scores(r, &r->given);
    review_columns(&r->in, r->contents, &r->given, &r->request);
    refuse_flag_lists(r);
    refuse_ambiguous(r, ROLE_LABEL, "score", &r->marks.scores);
    refuse_ambiguous(r, ROLE_WEIGHT, "weight", &r->marks.weights);
    report_empty_texts(r);

    labelled_file *file = r->file;
    file->kind = r->widened ? TASK_MULTI_LABEL : r->kind;
    file->skipped = r->in.skipped;
    file->has_fractions = r->fractions && r->numbers == r->samples;
    file->has_integers =
        !r->has_named_label && r->kind != TASK_REGRESS && r->kind != TASK_EMBED && !task_writes_text(r->kind);
}

void labelled_read(labelled_reader *r, ls_dataset *dataset, size_t enough_bytes) {
    r->dataset = dataset;
    for (size_t bytes = 0; !r->ended && bytes < enough_bytes;) {
        r->ended = !(r->fields = input_next(&r->in));
        if (r->ended) {
            review_file(r);
            return;
        }
        uint64_t before = r->samples;
        r->line = ls_table_line(r->in.table);
        add_record(r);
        for (size_t column = 0; r->samples > before && column < ls_table_column_count(r->in.table); column++)
            bytes += sizeof(ls_text) + r->fields[column].size;
    }
}

void labelled_close(labelled_reader *r) {
    input_close(&r->in);
    buffer_free(&r->joined[ROLE_TEXT]);
    buffer_free(&r->joined[ROLE_PAIR]);
    buffer_free(&r->negative_bytes);
    list_free(&r->texts);
    list_free(&r->labels);
    list_free(&r->positives);
    list_free(&r->negatives);
    free(r->contents);
    free(r);
}
