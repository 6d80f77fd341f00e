#include "commands/commands.h"
#include "data/datasets.h"
#include "dump.h"
#include "message.h"
#include "models.h"
#include "progress.h"
#include "report.h"
#include "team.h"
#include "train/display.h"
#include "train/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

typedef struct datasets {
    labelled_file train, eval;
} datasets;

static datasets read_data(const settings *given, const ls_model *model) {
    int piped = (strcmp(given->file, "-") == 0) + (given->eval_file && strcmp(given->eval_file, "-") == 0);
    if (piped > 1)
        fail(EXIT_BAD_INPUT, "--train and --eval cannot both be standard input");
    if (team_ranks() &&
        (!can_be_read_twice(given->file) || (given->eval_file && !can_be_read_twice(given->eval_file))))
        fail(EXIT_BAD_INPUT,
             "every rank reads all the data, so it cannot be standard input or a pipe; give a file");
    datasets data = {.train = training_file_read(given, model)};
    task kind = data.train.kind;
    if (kind == TASK_EMBED)
        note(json_object_get(data.train.columns, role_name(ROLE_LABEL))
                 ? "Loss: cosine similarity, fitted to the pairs' scores"
                 : "Loss: in-batch negatives; there are no scores, so every pair counts as a match");
    if (given->train.subset_file && data.train.skipped)
        fail(EXIT_BAD_INPUT,
             "--subset counts samples, and skipping bad rows of %s would shift them; mend those rows",
             given->file);
    if (given->eval_file) {
        input_request request = {data.train.columns, .kind = data.train.kind, .validates = true};
        data.eval = labelled_file_read(given->eval_file, given, request, false);
    }
    return data;
}

/* Without --task the task is classify. That is seldom meant for scores, or for a model with another head. */
static void question_default_task(const labelled_file *train, const ls_model *model) {
    task own = task_of(model);
    if (train->has_fractions && own == TASK_REGRESS)
        fail(EXIT_BAD_INPUT, "the model is for the task regress, and the labels look like scores; give "
                             "--task regress, or --task classify to make each a class");
    if (train->has_fractions)
        warning(
            "the labels look like scores, and each becomes a class; --task regress learns them as numbers");
    else if (own != TASK_EMBED && !task_writes_text(own) && own != train->kind)
        warning("the task is %s, since no --task was given; --task %s would keep the model's head",
                task_name(train->kind), task_name(own));
}

static json_t *recorded_model(const char *folder, const char *file) {
    buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, file);
    json_t *run = json_load_file(path.data, 0, NULL), *model = json_incref(json_object_get(run, "model"));
    json_decref(run);
    buffer_free(&path);
    return model;
}

/* Whether a cache's folder .../models--ORG--NAME/snapshots/COMMIT is of the model called `name`. */
static bool is_snapshot_of(const char *folder, const char *name) {
    buffer part = {0};
    buffer_add_string(&part, "/models--");
    for (; *name; name++)
        buffer_add(&part, *name == '/' ? "--" : name, *name == '/' ? 2 : 1);
    buffer_add_string(&part, "/snapshots/");
    bool found = strstr(folder, part.data) != NULL;
    buffer_free(&part);
    return found;
}

/* A resumed run keeps the commit that it began with, wherever the hub's branch has moved to since. */
static model_folder find_model_of_run(const settings *given) {
    struct stat local;
    if (!given->resume || given->hub.revision || stat(given->model, &local) == 0)
        return find_model(given->model, given->hub);
    json_t *model = recorded_model(given->out, "checkpoints/run.json"); /* while it replaces another */
    if (!model)
        model = recorded_model(given->out, "run.json");
    const char *was = json_string_value(json_object_get(model, "folder"));
    ls_hub_options hub = given->hub;
    if (was && is_snapshot_of(was, given->model))
        hub.revision = json_string_value(json_object_get(model, "revision"));
    model_folder folder = find_model(given->model, hub);
    json_decref(model);
    return folder;
}

static json_t *pipeline_to_json(const ls_trainer *trainer) {
    const ls_layout *layout = ls_trainer_layout(trainer);
    const double *busy = ls_trainer_progress(trainer)->stages_busy;
    if (!busy)
        return json_null();
    json_t *object = json_object(), *shares = json_array();
    for (int32_t stage = 0; stage < layout->stages; stage++)
        json_array_append_new(shares, json_figure(busy[stage]));
    json_put(object, "stages", json_integer(layout->stages));
    json_put(object, "chunks", json_integer(layout->chunks));
    json_put(object, "balance", json_string(layout->balance));
    json_put(object, "order", json_string(layout->pipeline));
    json_put(object, "busy", shares);
    return object;
}

static json_t *run_to_json(const ls_trainer *trainer, json_t *before) {
    const ls_progress *run = ls_trainer_progress(trainer);
    const ls_metrics *metrics = ls_trainer_metrics(trainer);
    json_t *object = json_object();
    json_put(object, "steps", json_integer(run->step));
    json_put(object, "samples", json_integer((json_int_t)run->samples));
    json_put(object, "tokens", json_integer((json_int_t)run->tokens));
    json_put(object, "seconds", json_figure(run->seconds));
    json_put(object, "ranks", json_integer((json_int_t)ls_ranks_count(team_ranks())));
    json_put(object, "bytes_sent", json_integer((json_int_t)run->bytes_sent));
    json_put(object, "seconds_waiting", json_figure(run->seconds_waiting));
    json_put(object, "pipeline", pipeline_to_json(trainer));
    json_put(object, "loss", json_figure(run->step ? run->loss : NAN));
    json_put(object, "weights_hash",
             run->finished ? json_string(ls_trainer_weights_hash(trainer)) : json_null());
    json_put(object, "eval", metrics ? metrics_to_json(metrics) : json_null());
    json_put(object, "eval_before", before ? json_incref(before) : json_null());
    json_put(object, "finished", json_boolean(run->finished));
    json_put(object, "stopped_early", json_boolean(run->stopped));
    json_put(object, "best_step", run->best_step ? json_integer(run->best_step) : json_null());
    return object;
}

static void cancel_trainer(void *trainer) {
    ls_trainer_cancel(trainer);
}

/* Freeing the trainer first takes its lock file away. */
static void check_and_unlock(ls_trainer *trainer, ls_status status, const char *hint) {
    if (status == LS_OK)
        return;
    process_hold_signals(NULL, NULL);
    ls_trainer_free(trainer);
    check_with_hint(status, hint);
}

static void open_folder(ls_trainer *trainer, const settings *given) {
    ls_folder_options options = given->train.folder;
    options.resume = given->resume;
    options.overwrite = given->overwrite;
    team_meet();
    ls_status status = ls_trainer_open(trainer, given->out, &options);
    const char *hint = NULL;
    if (status == LS_ERR_EXISTS)
        hint = strstr(ls_last_error(), "holds an unfinished run")
                   ? "--resume continues it, and --overwrite discards it"
                   : "--overwrite replaces it";
    else if (status == LS_ERR_ARGUMENT && strstr(ls_last_error(), "cannot resume"))
        hint = "--overwrite without --resume starts afresh";
    check_and_unlock(trainer, status, hint);
}

/* Embeddings are of use before any tuning, so that is what a run has to beat. NULL if it is not measured. */
static json_t *validate_before_tuning(ls_trainer *trainer) {
    const ls_progress *run = ls_trainer_progress(trainer);
    if (task_named(ls_trainer_recipe(trainer)->task) != TASK_EMBED || !run->eval_size ||
        run->checkpoint_step >= 0)
        return NULL;
    team_meet();
    ls_status status = ls_trainer_validate(trainer);
    if (status == LS_ERR_CANCELLED) {
        ls_trainer_cancel(trainer); /* again, so that the run pauses */
        return NULL;
    }
    check_and_unlock(trainer, status, NULL);
    display_validation(trainer);
    return metrics_to_json(ls_trainer_metrics(trainer));
}

static void dump_next_step(ls_trainer *trainer, const settings *given) {
    const ls_progress *run = ls_trainer_progress(trainer);
    if (run->step == run->total_steps || !dump_start(given))
        return;
    ls_status status = ls_trainer_watch_backward(trainer, dump_value, NULL);
    if (status == LS_ERR_CANCELLED) {
        ls_trainer_cancel(trainer); /* again, so that the run pauses */
        dump_abandon();
        return;
    }
    check_and_unlock(trainer, status, NULL);
    dump_finish();
    process_hold_signals(cancel_trainer, trainer); /* which writing a file has undone */
}

/* Returns whether the run paused for a signal or for its time limit. */
static bool fit(ls_trainer *trainer, const settings *given, const progress *whole) {
    ls_fit_options options = given->train.fit;
    if (options.max_seconds > 0) /* which counts from the command's start */
        options.max_seconds = fmax(options.max_seconds - progress_seconds(whole), 1e-9);
    team_meet();
    ls_status status = ls_trainer_fit(trainer, &options);
    if (status != LS_ERR_CANCELLED)
        check_and_unlock(trainer, status, NULL);
    const ls_progress *run = ls_trainer_progress(trainer);
    if (run->finished)
        note("Saved the model in %s", given->out);
    else
        note("Paused at step %" PRId64 " of %" PRId64 ", with a checkpoint in %s; --resume continues",
             run->step, run->total_steps, given->out);
    bool as_planned = status == LS_OK && options.stop_after && run->step >= options.stop_after;
    return !run->finished && !as_planned;
}

static void print_result(ls_trainer *trainer, const settings *given, json_t *before) {
    const ls_progress *run = ls_trainer_progress(trainer);
    if (run->finished && run->eval_size && !ls_trainer_metrics(trainer)) {
        process_set_last_words("lockstep: stopped; the model had already been saved\n");
        team_meet();
        check_and_unlock(trainer, ls_trainer_validate(trainer), NULL);
    }
    if (!team_is_first())
        return;
    if (given->json)
        print_json(run_to_json(trainer, before));
    else if (run->finished && run->eval_size)
        print_metrics(ls_trainer_metrics(trainer), before);
}

static ls_trainer *create_trainer(const settings *given, ls_model **model) {
    ls_layout layout = resolve_layout(given);
    full_recipe recipe;
    recipe_assemble(&recipe, given);
    *model = load_model_to_train(find_model_of_run(given).path, given->tokenizer, given->hub);
    datasets data = read_data(given, *model);
    if (given->train.subset_file)
        recipe_read_subset(&recipe, given->train.subset_file, ls_dataset_size(data.train.dataset));

    if (!given->recipe.task)
        question_default_task(&data.train, *model);
    recipe.recipe.task = task_name(data.train.kind);
    settings completed = *given;
    json_t *run = adopt_trained_prompt(&completed, *model);
    recipe.recipe.prompt = completed.text.prompt;
    ls_trainer *trainer;
    team_meet();
    check(
        ls_trainer_create(&trainer, *model, data.train.dataset, data.eval.dataset, &recipe.recipe, &layout));
    if (!data.train.has_integers) /* or the trainer has warned */
        warn_of_integer_labels(&data.eval, *model);
    labelled_file_free(&data.train);
    labelled_file_free(&data.eval);
    recipe_free(&recipe);
    json_decref(run);
    return trainer;
}

static void train(const settings *given) {
    progress whole = progress_start();
    process_set_last_words(given->resume ? "lockstep: stopped before training; --resume continues\n"
                                         : "lockstep: stopped; nothing was saved\n");
    process_pause_on_signals(given->resume);
    ls_model *model;
    ls_trainer *trainer = create_trainer(given, &model);
    display screen;
    display_attach(&screen, trainer);

    process_hold_signals(cancel_trainer, trainer);
    process_pause_on_signals(false);
    open_folder(trainer, given);
    display_warnings(&screen, trainer);
    process_set_last_words(NULL);
    bool interrupted = false;
    json_t *before = NULL;
    if (ls_trainer_progress(trainer)->finished)
        note("The run in %s has finished; there is nothing to resume", given->out);
    else {
        dump_next_step(trainer, given);
        before = validate_before_tuning(trainer);
        interrupted = fit(trainer, given, &whole);
    }
    print_result(trainer, given, before);
    json_decref(before);

    process_hold_signals(NULL, NULL);
    ls_trainer_free(trainer);
    ls_model_free(model);
    process_take_signal(); /* the run has paused or finished, which is all that one could ask for */
    if (interrupted)
        process_exit(EXIT_PAUSED);
    process_release_signals();
}

const command train_command = {
    .name = "train",
    .summary = "fine-tune a model, or train one from a config.json",
    .usage = "--model M --train FILE [--eval FILE] --out DIR",
    .description = "Fine-tunes M on texts, pairs, words or images, and saves a Hugging Face folder that "
                   "transformers loads "
                   "too. The same recipe writes the same bytes under every layout.",
    .examples = "  lockstep train --model sentence-transformers/all-MiniLM-L6-v2 \\\n"
                "      --train train.csv --eval test.csv --out model\n"
                "  lockstep train --model distilbert/distilbert-base-uncased --train mail.tsv \\\n"
                "      --text-column subject --text-column body --label-column team \\\n"
                "      --epochs 3 --lr 5e-5 --out router\n"
                "  lockstep train --model sentence-transformers/all-MiniLM-L6-v2 \\\n"
                "      --train all.csv --out model --resume \\\n"
                "      --eval-fraction 0.1 --epochs 10 --patience 2 --keep-best\n"
                "  lockstep train --model distilbert/distilbert-base-uncased --task tag \\\n"
                "      --train train.conll --eval dev.conll --out tagger\n"
                "  lockstep train --model distilbert/distilbert-base-uncased --task regress \\\n"
                "      --train sts.csv --text-column a --pair-column b --out scorer\n"
                "  lockstep train --model distilbert/distilbert-base-uncased --train news.csv \\\n"
                "      --label-column topics --label-separator ';' --out topics\n"
                "  lockstep train --model intfloat/e5-small-v2 --task embed --train faq.csv \\\n"
                "      --prompt 'query: ' --pair-prompt 'passage: ' --out search\n",
    .operand = {.help = INPUT_HELP},
    .sections = train_sections,
    .run = train,
};
