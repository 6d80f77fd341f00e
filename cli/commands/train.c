#include "commands/commands.h"
#include "input.h"
#include "message.h"
#include "models.h"
#include "progress.h"
#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LOSS_WINDOW = 20 /* The loss shown is a moving average over about this many steps. */
};

typedef struct datasets {
    ls_dataset *train, *eval;
} datasets;

static datasets read_data(const settings *given) {
    if (given->eval_file && strcmp(given->file, "-") == 0 && strcmp(given->eval_file, "-") == 0)
        fail(EXIT_BAD_INPUT, "--train and --eval cannot both be standard input");
    input train_file;
    input_open_labelled(&train_file, given->file, given, NULL, false);
    datasets data = {input_read_dataset(&train_file), NULL};
    if (given->eval_file) {
        input eval_file;
        input_open_labelled(&eval_file, given->eval_file, given, input_columns(&train_file), true);
        data.eval = input_read_dataset(&eval_file);
        input_close(&eval_file);
    }
    input_close(&train_file);
    return data;
}

static void check_output(ls_status status) {
    check_with_hint(status, status == LS_ERR_EXISTS ? "--overwrite replaces it" : NULL);
}

static void print_recipe(const ls_trainer *trainer, size_t samples, const ls_layout *layout) {
    const ls_recipe *recipe = ls_trainer_recipe(trainer);
    const ls_progress *run = ls_trainer_progress(trainer);
    double epochs = (double)run->total_steps / (double)run->steps_per_epoch;
    size_t classes = 0;
    while (ls_trainer_label(trainer, classes))
        classes++;
    note("Training on %zu sample%s in %zu classes with %" PRId32 " thread%s (%s)", samples, plural(samples),
         classes, layout->threads, plural((uint64_t)layout->threads), layout->isa);
    note("Recipe: %.3g epoch%s (%" PRId64 " step%s), batch size %" PRId32
         ", lr %g (head %g, %s, warm-up %g), max length %" PRId32 ", seed %" PRIu64,
         epochs, epochs == 1 ? "" : "s", run->total_steps, plural((uint64_t)run->total_steps),
         recipe->batch_size, recipe->learning_rate, recipe->head_learning_rate, recipe->schedule,
         recipe->warmup_steps, recipe->max_length, recipe->seed);
}

static void show_step(progress *meter, const ls_progress *run, double loss) {
    char title[64], detail[96];
    int digits = snprintf(NULL, 0, "%" PRId64, run->total_steps);
    snprintf(title, sizeof title, "Step %*" PRId64 "/%" PRId64, digits, run->step, run->total_steps);
    snprintf(detail, sizeof detail, "loss %.4f, %.0f samples/s", loss, (double)run->samples / run->seconds);
    progress_show(meter, title, (double)run->step / (double)run->total_steps, detail);
}

static void run_steps(ls_trainer *trainer) {
    progress meter = progress_start();
    double loss = 0;
    const ls_progress *run = ls_trainer_progress(trainer);
    while (run->step < run->total_steps) {
        check(ls_trainer_step(trainer));
        run = ls_trainer_progress(trainer);
        loss += (run->loss - loss) / (double)(run->step < LOSS_WINDOW ? run->step : LOSS_WINDOW);
        if (progress_is_due(&meter))
            show_step(&meter, run, loss);
    }
    note("Trained %" PRId64 " step%s in %s, %.0f samples/s, loss %.4f", run->step,
         plural((uint64_t)run->step), format_duration(run->seconds).text, (double)run->samples / run->seconds,
         loss);
}

static json_t *run_to_json(const ls_trainer *trainer, const ls_metrics *metrics) {
    const ls_progress *run = ls_trainer_progress(trainer);
    json_t *object = json_object();
    json_put(object, "steps", json_integer(run->step));
    json_put(object, "samples", json_integer((json_int_t)run->samples));
    json_put(object, "tokens", json_integer((json_int_t)run->tokens));
    json_put(object, "seconds", json_figure(run->seconds));
    json_put(object, "loss", json_figure(run->loss));
    json_put(object, "weights_hash", json_string(ls_trainer_weights_hash(trainer)));
    json_put(object, "eval", metrics ? metrics_to_json(metrics) : json_null());
    return object;
}

static void cancel_trainer(void *trainer) {
    ls_trainer_cancel(trainer);
}

/* Saving comes before evaluation, so that a failure there loses nothing. Returns the metrics, if any. */
static ls_metrics *train_and_save(ls_trainer *trainer, const settings *given) {
    process_hold_signals(cancel_trainer, trainer);
    run_steps(trainer);
    check_output(ls_trainer_save(trainer, given->out, given->overwrite));
    process_set_last_words("lockstep: stopped; the model had already been saved\n");
    note("Saved the model in %s", given->out);

    ls_metrics *metrics = NULL;
    if (given->eval_file)
        check(ls_trainer_evaluate(&metrics, trainer));
    process_release_signals();
    process_set_last_words(NULL);
    return metrics;
}

static void train(const settings *given) {
    process_set_last_words("lockstep: stopped; nothing was saved\n");
    ls_layout layout = resolve_layout(given);
    datasets data = read_data(given);
    size_t samples = ls_dataset_size(data.train);
    ls_model *model = load_model(find_model(given->model, given->hub).path);
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, model, data.train, data.eval, &given->recipe, &layout));
    ls_dataset_free(data.train);
    ls_dataset_free(data.eval);

    for (size_t i = 0; ls_trainer_warning(trainer, i); i++)
        warning("%s", ls_trainer_warning(trainer, i));
    process_hold_signals(NULL, NULL);
    check_output(ls_trainer_check_output(trainer, given->out, given->overwrite));
    process_release_signals();
    print_recipe(trainer, samples, &layout);

    ls_metrics *metrics = train_and_save(trainer, given);
    if (given->json)
        print_json(run_to_json(trainer, metrics));
    else if (metrics)
        print_metrics(metrics);
    ls_metrics_free(metrics);
    ls_trainer_free(trainer);
    ls_model_free(model);
}

static const flag data_flags[] = {
    {"--train", "FILE", FLAG_NAME, SETTING(file), .required = true, .help = "labelled texts to learn from"},
    {"--eval", "FILE", FLAG_NAME, SETTING(eval_file), .help = "labelled texts to measure the result on"},
    {0},
};

static const flag output_flags[] = {
    {"--out", "DIR", FLAG_NAME, SETTING(out), .required = true, .help = "the folder for the new model"},
    {"--overwrite", NULL, FLAG_SWITCH, SETTING(overwrite), .help = "replace a model that is there already"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print the run's figures as one JSON object"},
    {0},
};

static const flag recipe_flags[] = {
    {"--task", "T", FLAG_NAME, SETTING(recipe.task), .help = "what to learn"},
    {"--epochs", "X", FLAG_DOUBLE, SETTING(recipe.epochs), .help = "passes over the data; may be fractional",
     .otherwise = "by the size of the data"},
    {"--max-steps", "N", FLAG_INT64, SETTING(recipe.max_steps), .least = 1,
     .help = "train for this many steps, whatever --epochs says"},
    {"--batch-size", "N", FLAG_INT32, SETTING(recipe.batch_size), .least = 1, .help = "samples in a step"},
    {"--group-size", "N", FLAG_INT32, SETTING(recipe.group_size), .least = 1,
     .help = "samples whose gradients are summed in floating point; beyond that, sums are exact. "
             "--micro-batch must be a multiple of it"},
    {"--lr", "X", FLAG_DOUBLE, SETTING(recipe.learning_rate), .help = "the peak learning rate",
     .otherwise = "by the width of the model"},
    {"--head-lr", "X", FLAG_DOUBLE, SETTING(recipe.head_learning_rate),
     .help = "the last layer's peak learning rate",
     .otherwise = "--lr if that is given; else higher for a new layer"},
    {"--warmup-steps", "X", FLAG_DOUBLE, SETTING(recipe.warmup_steps),
     .help = "steps until the peak; below 1, a fraction of all steps"},
    {"--schedule", "S", FLAG_NAME, SETTING(recipe.schedule), .help = "linear, cosine or constant"},
    {"--optimizer", "O", FLAG_NAME, SETTING(recipe.optimizer), .help = "how weights are updated"},
    {"--weight-decay", "X", FLAG_DOUBLE, SETTING(recipe.weight_decay),
     .help = "decay of all weights but biases and norms"},
    {"--max-grad-norm", "X", FLAG_DOUBLE, SETTING(recipe.max_grad_norm),
     .help = "clip gradients to this norm; 0 turns it off"},
    {"--dropout", "X", FLAG_DOUBLE, SETTING(recipe.dropout), .help = "the rate of every dropout",
     .otherwise = "the model's own rates"},
    {"--max-length", "N", FLAG_INT32, SETTING(recipe.max_length), .least = 1,
     .help = "cut texts to this many tokens; the new model keeps the limit", .otherwise = "the model's"},
    {"--sampler", "S", FLAG_NAME, SETTING(recipe.sampler), .help = "random or sequential"},
    {"--new-head", NULL, FLAG_SWITCH, SETTING(recipe.new_head),
     .help = "forget a classifier's labels, even if the data uses them"},
    {"--seed", "N", FLAG_UINT64, SETTING(recipe.seed), .help = "for the order, dropout and new weights"},
    {"--precision", "P", FLAG_NAME, SETTING(recipe.precision),
     .help = "the type of the weights and activations"},
    {0},
};

static const flag checkpoint_flags[] = {
    {.name = "--checkpoint-every", .kind = FLAG_PLANNED},
    {.name = "--resume", .kind = FLAG_PLANNED},
    {.name = "--stop-after", .kind = FLAG_PLANNED},
    {.name = "--max-time", .kind = FLAG_PLANNED},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags}},
    {"Input", {data_flags, label_flags, input_flags}},
    {"Output", {output_flags, message_flags}},
    {"Recipe (defines the result)", {recipe_flags}},
    {LAYOUT_HEADING, {layout_flags, checkpoint_flags}},
    {0},
};

const command train_command = {
    .name = "train",
    .summary = "fine-tune a model as a text classifier",
    .usage = "--model M --train FILE [--eval FILE] --out DIR",
    .description = "Fine-tunes M on labelled texts, and saves a Hugging Face folder that transformers loads "
                   "too. The same recipe writes the same bytes under every layout.",
    .examples = "  lockstep train --model sentence-transformers/all-MiniLM-L6-v2 \\\n"
                "      --train train.csv --eval test.csv --out model\n"
                "  lockstep train --model distilbert/distilbert-base-uncased --train mail.tsv \\\n"
                "      --text-column subject --text-column body --label-column team \\\n"
                "      --epochs 3 --lr 5e-5 --out router\n",
    .operand = {.help = INPUT_HELP},
    .sections = sections,
    .run = train,
};
