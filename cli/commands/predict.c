#include "commands/commands.h"
#include "csv.h"
#include "job.h"
#include "message.h"

#include <stdlib.h>

typedef struct choice {
    size_t id;
    float score;
} choice;

/* One record's classes, the likeliest first. */
typedef struct ranking {
    const ls_model *model;
    choice *choices;
    size_t wanted; /* how many are written */
    size_t known;  /* `wanted`, or 0 for a record without text */
    bool as_list;  /* --top-k was given */
} ranking;

static int likelier_first(const void *left, const void *right) {
    const choice *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

static void rank(ranking *top, ls_text text, const float *probabilities) {
    size_t classes = ls_model_label_count(top->model);
    for (size_t id = 0; id < classes; id++)
        top->choices[id] = (choice){id, probabilities[id]};
    qsort(top->choices, classes, sizeof *top->choices, likelier_first);
    top->known = is_blank(text) ? 0 : top->wanted;
}

static void add_json_choice(buffer *line, const ranking *top, size_t place) {
    buffer_add_string(line, "\"label\": ");
    buffer_add_json(line, json_string(ls_model_label(top->model, top->choices[place].id)));
    buffer_add_string(line, ", \"score\": ");
    buffer_add_float(line, top->choices[place].score);
}

static void add_json_line(stream *flow, size_t row, const ranking *top) {
    buffer *line = &flow->out.pending;
    buffer_add_string(line, "{");
    kept_columns_add_json(&flow->kept, stream_kept_fields(flow, row), line);
    if (top->known)
        add_json_choice(line, top, 0);
    else
        buffer_add_string(line, "\"label\": null, \"score\": null");
    if (top->as_list) {
        buffer_add_string(line, ", \"top\": [");
        for (size_t place = 0; place < top->known; place++) {
            buffer_add_string(line, place ? ", {" : "{");
            add_json_choice(line, top, place);
            buffer_add_string(line, "}");
        }
        buffer_add_string(line, "]");
    }
    buffer_add_string(line, "}\n");
}

static void add_csv_row(stream *flow, size_t row, const ranking *top) {
    buffer *line = &flow->out.pending;
    for (size_t i = 0; i < flow->kept.columns.count; i++) {
        csv_add_text(line, stream_kept_fields(flow, row)[i]);
        buffer_add_string(line, ",");
    }
    for (size_t place = 0; place < top->wanted; place++) {
        if (top->known)
            csv_add_string(line, ls_model_label(top->model, top->choices[place].id));
        buffer_add_string(line, ",");
        if (top->known)
            buffer_add_float(line, top->choices[place].score);
        buffer_add_string(line, place + 1 < top->wanted ? "," : CSV_ROW_END);
    }
}

static void add_csv_header(stream *flow, const json_t *results) {
    buffer *line = &flow->out.pending;
    buffer_add_string(line, CSV_START);
    for (size_t i = 0; i < flow->kept.columns.count; i++) {
        csv_add_string(line, json_string_value(json_array_get(flow->kept.names, i)));
        buffer_add_string(line, ",");
    }
    for (size_t i = 0; i < json_array_size(results); i++) {
        csv_add_string(line, json_string_value(json_array_get(results, i)));
        buffer_add_string(line, i + 1 < json_array_size(results) ? "," : CSV_ROW_END);
    }
}

static json_t *result_names(const ranking *top, bool as_csv) {
    json_t *names = must_have(json_pack("[ss]", "label", "score"));
    for (size_t place = 2; as_csv && place <= top->wanted; place++) {
        json_push(names, json_sprintf("label_%zu", place));
        json_push(names, json_sprintf("score_%zu", place));
    }
    if (!as_csv && top->as_list)
        json_push(names, json_string("top"));
    return names;
}

static ranking ranking_create(const ls_model *model, size_t top_k) {
    size_t classes = ls_model_label_count(model), wanted = top_k ? top_k : 1;
    return (ranking){
        .model = model,
        .choices = allocate(classes, sizeof(choice)),
        .wanted = wanted < classes ? wanted : classes,
        .as_list = top_k > 0,
    };
}

static void predict(const settings *given) {
    bool as_csv = output_format_of(given->out, FORMAT_JSONL | FORMAT_CSV) == FORMAT_CSV;
    job work;
    stream *flow = &work.flow;
    job_open(&work, predict_command.name, given, training_columns(given->model));
    job_load_model(&work);
    size_t classes = ls_model_label_count(work.engine.model);
    float *probabilities = allocate(BLOCK_ROWS * classes, sizeof *probabilities);
    check(ls_predict(work.engine.context, flow->texts, 0, &given->text, probabilities));

    ranking top = ranking_create(work.engine.model, (size_t)given->top_k);
    json_t *results = result_names(&top, as_csv);
    kept_columns_choose(&flow->kept, &flow->in, &given->kept_columns, json_incref(results));
    if (as_csv && work.part.number == 1) /* so that the shards join into one table */
        add_csv_header(flow, results);
    json_decref(results);

    job_start(&work);
    while (job_next(&work)) {
        check(ls_predict(work.engine.context, flow->texts, flow->count, &given->text, probabilities));
        for (size_t row = 0; row < flow->count; row++) {
            rank(&top, flow->texts[row], probabilities + row * classes);
            if (as_csv)
                add_csv_row(flow, row, &top);
            else
                add_json_line(flow, row, &top);
            output_flush_if_full(&flow->out);
        }
    }
    job_close(&work);
    free(top.choices);
    free(probabilities);
}

static const flag output_flags[] = {
    {"--out", "X", FLAG_NAME, SETTING(out), .help = "write X.csv, for a spreadsheet, or X.jsonl",
     .otherwise = "JSON Lines on standard output"},
    KEEP_COLUMNS_FLAG,
    {"--top-k", "N", FLAG_INT32, SETTING(top_k), .least = 1,
     .help = "give the N likeliest labels: a list \"top\" in JSON, numbered columns in CSV"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, inference_flags}},
    {"Input", {input_flags}},
    {"Output", {output_flags, message_flags}},
    {JOB_HEADING, {job_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags}},
    {0},
};

const command predict_command = {
    .name = "predict",
    .summary = "label texts with a classifier",
    .usage = "--model M FILE",
    .description = "Prints {\"label\": ..., \"score\": ...} for each record, in order. The score is the "
                   "label's probability. Both are null for a record without text.",
    .examples = "  lockstep predict --model model new.csv\n"
                "  lockstep predict --model model new.csv --keep-columns all --top-k 3 \\\n"
                "      --out labelled.csv\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = predict,
};
