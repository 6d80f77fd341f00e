/* Classification: the likeliest classes, or all labels above a threshold. */
#include "csv.h"
#include "predict/answers.h"

#include <stdlib.h>

static int likelier_first(const void *left, const void *right) {
    const choice *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

void sort_choices(choice *choices, size_t count) {
    qsort(choices, count, sizeof *choices, likelier_first);
}

static void rank(answers *block, size_t row) {
    for (size_t id = 0; id < block->width; id++)
        block->choices[id] = (choice){id, block->outputs[row * block->width + id]};
    sort_choices(block->choices, block->width);
}

static const char *label_at(const answers *block, size_t place) {
    return ls_model_label(block->model, block->choices[place].id);
}

static size_t top_k(const answers *block, size_t otherwise) {
    size_t wanted = block->flow->given->top_k ? (size_t)block->flow->given->top_k : otherwise;
    return wanted < block->width ? wanted : block->width;
}

static void add_json_choice(const answers *block, size_t place, buffer *line) {
    buffer_add_string(line, "\"label\": ");
    buffer_add_json(line, json_string(label_at(block, place)));
    buffer_add_string(line, ", \"score\": ");
    buffer_add_float(line, block->choices[place].score);
}

static void add_json_choices(const answers *block, size_t count, buffer *line) {
    buffer_add_string(line, "[");
    for (size_t place = 0; place < count; place++) {
        buffer_add_string(line, place ? ", {" : "{");
        add_json_choice(block, place, line);
        buffer_add_string(line, "}");
    }
    buffer_add_string(line, "]");
}

/* One class */

static json_t *class_names(const answers *block, bool as_csv) {
    json_t *names = must_have(json_pack("[ss]", "label", "score"));
    for (size_t place = 2; as_csv && place <= top_k(block, 1); place++) {
        json_push(names, json_sprintf("label_%zu", place));
        json_push(names, json_sprintf("score_%zu", place));
    }
    if (!as_csv && block->flow->given->top_k)
        json_push(names, json_string("top"));
    return names;
}

static void add_json_class(answers *block, size_t row, buffer *line) {
    rank(block, row);
    if (has_text(block, row))
        add_json_choice(block, 0, line);
    else
        buffer_add_string(line, "\"label\": null, \"score\": null");
    if (block->flow->given->top_k) {
        buffer_add_string(line, ", \"top\": ");
        add_json_choices(block, has_text(block, row) ? top_k(block, 1) : 0, line);
    }
}

static void add_csv_class(answers *block, size_t row, buffer *line) {
    rank(block, row);
    bool known = has_text(block, row);
    for (size_t place = 0; place < top_k(block, 1); place++) {
        buffer_add_string(line, place ? "," : "");
        if (known)
            csv_add_string(line, label_at(block, place));
        buffer_add_string(line, ",");
        if (known)
            buffer_add_float(line, block->choices[place].score);
    }
}

const answer_kind class_answers = {compute_outputs, class_names, add_json_class, add_csv_class};

/* Any number of labels */

/* Also ranks them. */
static size_t count_above_threshold(answers *block, size_t row) {
    rank(block, row);
    size_t count = 0;
    while (count < top_k(block, block->width) &&
           block->choices[count].score > threshold_of(block->flow->given))
        count++;
    return count;
}

static json_t *label_set_names(const answers *block, bool as_csv) {
    json_t *names = must_have(json_pack("[s]", "labels"));
    for (size_t id = 0; as_csv && id < block->width; id++)
        json_push(names, json_sprintf("score_%s", ls_model_label(block->model, id)));
    return names;
}

static void add_json_label_set(answers *block, size_t row, buffer *line) {
    buffer_add_string(line, "\"labels\": ");
    if (has_text(block, row))
        add_json_choices(block, count_above_threshold(block, row), line);
    else
        buffer_add_string(line, "null");
}

static void add_csv_label_set(answers *block, size_t row, buffer *line) {
    bool known = has_text(block, row);
    const char *separator = block->flow->given->label_separator;
    buffer cell = {0};
    for (size_t place = 0, count = known ? count_above_threshold(block, row) : 0; place < count; place++)
        buffer_printf(&cell, "%s%s", !place ? "" : separator ? separator : "; ", label_at(block, place));
    if (cell.size)
        csv_add_string(line, cell.data);
    buffer_free(&cell);
    for (size_t id = 0; id < block->width; id++) {
        buffer_add_string(line, ",");
        if (known)
            buffer_add_float(line, block->outputs[row * block->width + id]);
    }
}

const answer_kind label_set_answers = {compute_outputs, label_set_names, add_json_label_set,
                                       add_csv_label_set};
