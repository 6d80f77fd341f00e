#include "commands/commands.h"
#include "input.h"
#include "message.h"
#include "models.h"
#include "report.h"

static void evaluate(const settings *given) {
    input in;
    input_open_labelled(&in, given->file, given, training_columns(given->model), false);
    runner engine = runner_open(given);
    check(ls_predict(engine.context, NULL, 0, &given->text, NULL));
    ls_dataset *dataset = input_read_dataset(&in);
    input_close(&in);

    ls_metrics *metrics;
    check(ls_evaluate(&metrics, engine.context, dataset, &given->text));
    if (given->json)
        print_json(metrics_to_json(metrics));
    else
        print_metrics(metrics);
    ls_metrics_free(metrics);
    ls_dataset_free(dataset);
    runner_close(&engine, given);
}

static const flag output_flags[] = {
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print the figures as one JSON object"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, inference_flags}},
    {"Input", {label_flags, input_flags}},
    {"Output", {output_flags, message_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags}},
    {0},
};

const command eval_command = {
    .name = "eval",
    .summary = "measure a classifier on labelled texts",
    .usage = "--model M FILE",
    .description = "Prints each class's precision, recall and F1, and then accuracy, macro F1 and loss. The "
                   "file's labels are the model's label names, or their ids.",
    .examples = "  lockstep eval --model model test.csv\n"
                "  lockstep eval --model model test.tsv --label-column intent --json\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = evaluate,
};
