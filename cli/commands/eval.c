#include "commands/commands.h"
#include "data/datasets.h"
#include "job_recipe.h"
#include "message.h"
#include "models.h"
#include "progress.h"
#include "report.h"
#include "team.h"
#include "team_input.h"

#include <stdio.h>

enum {
    PART_BYTES = 128 << 10 /* some tens of chunks, so that a short last one costs little */
};

static void compare_ranks(const settings *given, const runner *engine, const labelled_file *file) {
    json_t *recipe = job_recipe_of_rank(eval_command.name, engine->model, given);
    json_put(recipe, "--pair-prompt", json_for_argument(given->text.pair_prompt));
    json_put(recipe, "--pair-prompt-name", json_for_argument(given->text.pair_prompt_name));
    json_put(recipe, "the data's fingerprint",
             json_string(team_input_fingerprint(given->file, file->kind == TASK_IMAGE).text));
    json_put(recipe, "the choice of columns", file->columns ? json_incref(file->columns) : json_null());
    team_compare(recipe);
}

typedef struct parts {
    labelled_reader *reader;
    progress meter;
    size_t samples;
} parts;

static ls_status read_part(void *user, ls_dataset *part) {
    parts *table = user;
    if (progress_is_due(&table->meter)) {
        char detail[40];
        snprintf(detail, sizeof detail, "%zu samples", table->samples);
        progress_show(&table->meter, "Read", -1, detail);
    }
    size_t before = ls_dataset_size(part);
    labelled_read(table->reader, part, PART_BYTES);
    table->samples += ls_dataset_size(part) - before;
    team_meet(); /* with any rank that has failed to read it */
    return LS_OK;
}

static void evaluate(const settings *given) {
    runner engine = runner_open(given);
    input_request request = {training_columns(given->model), .kind = task_of(engine.model)};
    if (team_ranks())
        team_input_share(given->file);
    labelled_file file;
    labelled_reader *reader = NULL;
    if (request.kind == TASK_IMAGE)
        file = labelled_file_read(given->file, given, request, false);
    else
        reader = labelled_open(&file, given->file, given, request, false);

    settings own = *given;
    json_t *run = adopt_trained_prompt(&own, engine.model);
    if (team_ranks())
        compare_ranks(&own, &engine, &file);
    ls_metrics *metrics;
    if (reader) {
        parts table = {reader, .meter = progress_start()};
        check(ls_evaluate_parts(&metrics, engine.context, file.name, read_part, &table, &own.text));
        progress_clear();
        labelled_close(reader);
    } else
        check(ls_evaluate(&metrics, engine.context, file.dataset, &own.text));
    json_decref(request.earlier);
    json_decref(run);
    warn_of_integer_labels(&file, engine.model);
    if (team_is_first() && given->json)
        print_json(metrics_to_json(metrics));
    else if (team_is_first())
        print_metrics(metrics, NULL);
    ls_metrics_free(metrics);
    labelled_file_free(&file);
    runner_close(&engine, given);
}

static const flag output_flags[] = {
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print the figures as one JSON object"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, inference_flags}},
    {"Input", {input_flags, pair_flags, label_flags}},
    {"Embeddings", {prompt_flags, pair_prompt_flags}},
    {"Output", {output_flags, message_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, pipeline_flags}},
    {0},
};

const command eval_command = {
    .name = "eval",
    .summary = "measure a model on labelled data",
    .usage = "--model M FILE",
    .description =
        "Prints the metrics of the model's task: accuracy and F1 for labels, with each class's figures; "
        "correlations for regress; F1 over entities for tag; and perplexity for lm and seq2seq. The file's "
        "labels are the model's label "
        "names, or their ids. A model without a head is measured by its embeddings of pairs: by correlation "
        "if they have scores, else by how well each query finds its answer.",
    .examples = "  lockstep eval --model model test.csv\n"
                "  lockstep eval --model pets photos/test\n"
                "  lockstep eval --model model test.tsv --label-column intent --json\n"
                "  lockstep eval --model sentence-transformers/all-MiniLM-L6-v2 stsb-en-dev.csv\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = evaluate,
};
