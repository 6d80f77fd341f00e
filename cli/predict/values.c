/* Regression: a value, or several. */
#include "csv.h"
#include "predict/answers.h"

static json_t *value_names(const answers *block, bool as_csv) {
    if (block->width == 1 || !as_csv)
        return must_have(json_pack("[s]", block->width == 1 ? "value" : "values"));
    json_t *names = must_have(json_array());
    for (size_t id = 0; id < block->width; id++)
        json_push(names, json_sprintf("value_%zu", id + 1));
    return names;
}

static void add_json_values(answers *block, size_t row, buffer *line) {
    bool as_list = block->width > 1;
    buffer_add_string(line, as_list ? "\"values\": " : "\"value\": ");
    if (!has_text(block, row)) {
        buffer_add_string(line, "null");
        return;
    }
    for (size_t id = 0; id < block->width; id++) {
        buffer_add_string(line, id ? ", " : as_list ? "[" : "");
        buffer_add_float(line, block->outputs[row * block->width + id]);
    }
    buffer_add_string(line, as_list ? "]" : "");
}

static void add_csv_values(answers *block, size_t row, buffer *line) {
    for (size_t id = 0; id < block->width; id++) {
        buffer_add_string(line, id ? "," : "");
        if (has_text(block, row))
            buffer_add_float(line, block->outputs[row * block->width + id]);
    }
}

const answer_kind value_answers = {compute_outputs, value_names, add_json_values, add_csv_values};
