#include "settings.h"

#include <stdlib.h>

void settings_init(settings *given) {
    *given = (settings){.parity = PARITY_DEFAULTS, .serve = SERVE_DEFAULTS, .threshold = LS_AUTO};
    ls_hub_options_init(&given->hub, sizeof given->hub);
    ls_table_options_init(&given->table, sizeof given->table);
    ls_inference_options_init(&given->text, sizeof given->text);
    ls_recipe_init(&given->recipe, sizeof given->recipe);
    given->recipe.task = NULL; /* so that train can tell whether it was given */
    ls_layout_init(&given->layout, sizeof given->layout);
    ls_optimizer_options_init(&given->train.optimizer, sizeof given->train.optimizer);
    ls_fit_options_init(&given->train.fit, sizeof given->train.fit);
    ls_folder_options_init(&given->train.folder, sizeof given->train.folder);
    generate_settings_init(&given->generate);
}

void settings_free(settings *given) {
    free(given->text_columns.items);
    free(given->pair_columns.items);
    free(given->negative_columns.items);
    free(given->kept_columns.items);
    free(given->train.class_weights.items);
    free(given->train.frozen.items);
    free(given->train.rates.items);
    free(given->train.lora_targets.items);
    free(given->train.decays.items);
    free(given->verify.job.items);
    free(given->verify.layouts.items);
    free(given->diff.paths.items);
    free(given->flaky.command.items);
    generate_settings_free(&given->generate);
}

double threshold_of(const settings *given) {
    return given->threshold == LS_AUTO ? 0.5 : given->threshold;
}

const flag model_flags[] = {
    {"--model", "M", FLAG_NAME, SETTING(model), .required = true,
     .help = "a model's folder, or its name on the Hugging Face hub"},
    {0},
};

const flag tokenizer_flags[] = {
    {"--tokenizer", "M", FLAG_NAME, SETTING(tokenizer),
     .help = "with --model config.json, the model whose tokenizer to use",
     .otherwise = "the one beside the file, else bytes"},
    {0},
};

const flag hub_flags[] = {
    {"--revision", "R", FLAG_NAME, SETTING(hub.revision), .help = "a branch, tag or commit on the hub",
     .otherwise = "main"},
    {"--offline", NULL, FLAG_SWITCH, SETTING(hub.offline), .help = "use the cache and never the network"},
    {0},
};

const flag input_flags[] = {
    {"--text-column", "C", FLAG_LIST, SETTING(text_columns),
     .help = "the text's column, by name or by number from 1; repeat it to join several with a space",
     .otherwise = "inferred"},
    {"--format", "F", FLAG_NAME, SETTING(table.format), .help = "csv, tsv, jsonl, json, conll or text",
     .otherwise = "by the file's name, else its content"},
    {"--delimiter", "CHAR", FLAG_CHARACTER, SETTING(table.delimiter),
     .help = "what separates a CSV file's fields; \\t is a tab", .otherwise = "inferred"},
    {"--encoding", "E", FLAG_NAME, SETTING(table.encoding),
     .help = "the file's encoding, such as windows-1252 or UTF-16", .otherwise = "UTF-8"},
    {"--no-header", NULL, FLAG_SWITCH, SETTING(table.no_header),
     .help = "the first row of a CSV or TSV file is data"},
    {"--skip-bad-rows", NULL, FLAG_SWITCH, SETTING(skip_bad_rows),
     .help = "list malformed rows and leave them out, instead of stopping"},
    {0},
};

const flag pair_flags[] = {
    {"--pair-column", "C", FLAG_LIST, SETTING(pair_columns),
     .help = "the column of each pair's second text; may be repeated likewise",
     .otherwise = "inferred from names such as premise and hypothesis"},
    {0},
};

const flag label_flags[] = {
    {"--label-column", "C", FLAG_NAME, SETTING(label_column),
     .help = "the column of labels, scores or tags; for embeddings, `none` ignores any scores",
     .otherwise = "inferred"},
    {"--label-separator", "S", FLAG_NAME, SETTING(label_separator),
     .help = "for multi-label, split the labels' field at this; a JSON array needs none"},
    {"--negative-column", "C", FLAG_LIST, SETTING(negative_columns),
     .help = "for embeddings, a column of texts that do not answer the query; may be repeated",
     .otherwise = "inferred from names such as negative"},
    {0},
};

const flag prompt_flags[] = {
    {"--prompt", "TEXT", FLAG_TEXT, SETTING(text.prompt), .help = "put this before each text to embed",
     .otherwise = "the model's own, if it has one"},
    {"--prompt-name", "NAME", FLAG_NAME, SETTING(text.prompt_name),
     .help = "use this one of the model's prompts, such as query"},
    {0},
};

const flag pair_prompt_flags[] = {
    {"--pair-prompt", "TEXT", FLAG_TEXT, SETTING(text.pair_prompt),
     .help = "the same for a pair's second text, and for negatives"},
    {"--pair-prompt-name", "NAME", FLAG_NAME, SETTING(text.pair_prompt_name),
     .help = "likewise by name, such as document"},
    {0},
};

const flag inference_flags[] = {
    {"--max-length", "N", FLAG_INT32, SETTING(text.max_length), .least = 1,
     .help = "cut texts to this many tokens", .otherwise = "the model's"},
    {"--precision", "P", FLAG_NAME, SETTING(text.precision),
     .help = "f32, bf16, f16 or int8: what weights and activations are rounded to", .otherwise = "f32"},
    {0},
};

const flag new_token_flags[] = {
    {"--max-new-tokens", "N", FLAG_INT32, SETTING(generate.max_new_tokens), .least = 1,
     .help = "for seq2seq, write at most this many tokens", .otherwise = "until the text ends"},
    {0},
};

const flag inference_layout_flags[] = {
    {"--batch-size", "N", FLAG_INT32, SETTING(layout.micro_batch), .least = 1,
     .help = "outside train, another name for --micro-batch"},
    {0},
};

const flag layout_flags[] = {
    {"--threads", "N", FLAG_INT32, SETTING(layout.threads), .help = "how many threads to use",
     .otherwise = "every core allowed"},
    {"--micro-batch", "N", FLAG_INT32, SETTING(layout.micro_batch), .least = 1,
     .help = "the most samples in one pass; fewer need less memory", .otherwise = "by their size"},
    {"--no-fuse", NULL, FLAG_SWITCH, SETTING(layout.no_fuse), .help = "run each operation on its own"},
    {"--device", "D", FLAG_NAME, SETTING(layout.device),
     .help = "where the model runs: cpu, cuda, or cuda:N for GPU number N; cuda is experimental, and has not "
             "run on a GPU",
     .otherwise = "cpu"},
    {"--tune", NULL, FLAG_SWITCH, SETTING(layout.tune),
     .help = "time other ways to cut up each product, use the fastest, and remember it for the next --tune"},
    {"--tune-time", "T", FLAG_SECONDS, SETTING(layout.tune_seconds), .least = 1,
     .help = "tune, for at most this long", .otherwise = "30 seconds, with --tune"},
    {"--profile", NULL, FLAG_SWITCH, SETTING(profile),
     .help = "at the end, list each operation's time and arithmetic rate on standard error"},
    {0},
};

const flag pipeline_flags[] = {
    {"--stages", "N", FLAG_INT32, SETTING(layout.stages), .least = 1,
     .help = "cut the model into a pipeline of N stages, which share out the threads"},
    {"--chunks", "N", FLAG_INT32, SETTING(layout.chunks), .least = 1,
     .help = "how many pieces of a batch flow through the stages; instead of --micro-batch",
     .otherwise = "four a stage"},
    {"--balance", "B", FLAG_NAME, SETTING(layout.balance),
     .help = "even out the stages by time or by memory, or give each one's blocks, such as 11,2",
     .otherwise = "time"},
    {"--trace", "FILE", FLAG_NAME, SETTING(layout.trace), .help = "write the stages' timeline, for Perfetto"},
    {0},
};

const flag message_flags[] = {
    {"--quiet", NULL, FLAG_SWITCH, SETTING(quiet), .help = "print only results, warnings and errors"},
    {0},
};
