#include "commands/commands.h"
#include "csv.h"
#include "data/datasets.h"
#include "job.h"
#include "message.h"
#include "predict/answers.h"

static const answer_kind *choose_answers(const ls_model *model, const settings *given) {
    task kind = task_of(model);
    if (kind == TASK_EMBED)
        fail(EXIT_BAD_INPUT,
             "the model %s only makes embeddings, and has no head to classify, regress or tag with; use "
             "'lockstep embed', or train one first",
             given->model);
    refuse_flag_for(kind, "--top-k", given->top_k, task_takes_top_k(kind));
    refuse_flag_for(kind, "--threshold", given->threshold != LS_AUTO, kind == TASK_MULTI_LABEL);
    refuse_flag_for(kind, "--label-separator", given->label_separator, kind == TASK_MULTI_LABEL);
    refuse_flag_for(kind, "--prompt", given->text.prompt, kind == TASK_SEQ2SEQ);
    refuse_flag_for(kind, "--max-new-tokens", given->generate.max_new_tokens, kind == TASK_SEQ2SEQ);
    return answer_kind_of(kind);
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

static void add_csv_row(stream *flow, const answer_kind *kind, answers *block, size_t row) {
    buffer *line = &flow->out.pending;
    size_t start = line->size;
    for (size_t i = 0; i < flow->kept.columns.count; i++) {
        csv_add_text(line, stream_kept_fields(flow, row)[i]);
        buffer_add_string(line, ",");
    }
    kind->add_csv(block, row, line);
    buffer_add_string(line,
                      line->size > start ? CSV_ROW_END : "\"\"" CSV_ROW_END); /* a blank line is no row */
}

static void add_json_line(stream *flow, const answer_kind *kind, answers *block, size_t row) {
    buffer *line = &flow->out.pending;
    buffer_add_string(line, "{");
    kept_columns_add_json(&flow->kept, stream_kept_fields(flow, row), line);
    kind->add_json(block, row, line);
    buffer_add_string(line, "}\n");
}

static void predict(const settings *typed) {
    settings completed = *typed, *given = &completed;
    bool as_csv = output_format_of(given->out, FORMAT_JSONL | FORMAT_CSV) == FORMAT_CSV;
    if (given->threshold > 1)
        fail(EXIT_BAD_INPUT, "--threshold is a probability, from 0 to 1, not %g", given->threshold);
    job work;
    stream *flow = &work.flow;
    job_open(&work, predict_command.name, given);
    job_load_model(&work);
    const answer_kind *kind = choose_answers(work.engine.model, given);
    json_t *run = adopt_trained_prompt(given, work.engine.model);
    task own = task_of(work.engine.model);
    job_open_input(&work, (input_request){training_columns(given->model),
                                          .takes_pairs = !task_writes_text(own), .kind = own});
    if (own == TASK_SEQ2SEQ)
        work.extra_recipe = must_have(json_pack("{si}", "--max-new-tokens", given->generate.max_new_tokens));
    answers block = answers_create(flow, &work.engine);
    check(kind->compute(&block));

    json_t *results = kind->names(&block, as_csv);
    job_keep_columns(&work, json_incref(results));
    if (as_csv && work.part.number == 1) /* so that the shards join into one table */
        add_csv_header(flow, results);
    json_decref(results);

    job_start(&work);
    while (job_next(&work)) {
        check(kind->compute(&block));
        for (size_t row = 0; row < flow->count; row++) {
            (as_csv ? add_csv_row : add_json_line)(flow, kind, &block, row);
            output_flush_if_full(&flow->out);
        }
    }
    answers_free(&block);
    job_close(&work);
    json_decref(run);
}

static const flag output_flags[] = {
    {"--out", "X", FLAG_NAME, SETTING(out), .help = "write X.csv, for a spreadsheet, or X.jsonl",
     .otherwise = "JSON Lines on standard output"},
    KEEP_COLUMNS_FLAG,
    {"--top-k", "N", FLAG_INT32, SETTING(top_k), .least = 1,
     .help = "give the N likeliest labels: a list \"top\" in JSON, numbered columns in CSV. For multi-label, "
             "give at most N"},
    {"--threshold", "P", FLAG_DOUBLE, SETTING(threshold),
     .help = "for multi-label, give the labels whose probability is above this", .otherwise = "0.5"},
    {"--label-separator", "S", FLAG_NAME, SETTING(label_separator),
     .help = "for multi-label, what stands between the labels in CSV", .otherwise = "'; '"},
    {0},
};

static const flag writing_flags[] = {
    {"--prompt", "TEXT", FLAG_TEXT, SETTING(text.prompt), .help = "for seq2seq, put this before each text",
     .otherwise = "the one that the model was trained with"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, inference_flags, writing_flags, new_token_flags}},
    {"Input", {input_flags, pair_flags}},
    {"Output", {output_flags, message_flags}},
    {JOB_HEADING, {job_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, pipeline_flags}},
    {0},
};

const command predict_command = {
    .name = "predict",
    .summary = "label, score or tag texts",
    .usage = "--model M FILE",
    .description = "Prints a result for each record, in order, by the model's task: {\"label\": ..., "
                   "\"score\": ...} for classify, where the score is a probability; {\"labels\": [...]} for "
                   "multi-label; {\"value\": ...} for regress; {\"entities\": [...]} for tag; and {\"text\": "
                   "...}, written greedily, for seq2seq; for lm, the text's loss, perplexity and tokens; for "
                   "image, as for classify, after the file's name. A record "
                   "without text gets null, or no entities.",
    .examples = "  lockstep predict --model model new.csv\n"
                "  lockstep predict --model model new.csv --keep-columns all --top-k 3 \\\n"
                "      --out labelled.csv\n"
                "  lockstep predict --model nli claims.csv --text-column a --pair-column b\n"
                "  lockstep predict --model topics news.jsonl --threshold 0.3\n"
                "  lockstep predict --model microsoft/resnet-50 photos --top-k 3\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = predict,
};
