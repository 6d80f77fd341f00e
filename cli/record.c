#include "record.h"

#include "commands/commands.h"
#include "job_recipe.h"
#include "message.h"
#include "models.h"

#include <stdlib.h>

static json_t *load_object(const char *folder, const char *name) {
    buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, name);
    json_error_t error;
    json_t *object = json_load_file(path.data, 0, &error);
    if (!object)
        warning("cannot put %s in $" RECORD_VARIABLE ": %s", path.data, error.text);
    buffer_free(&path);
    return object;
}

/* The configuration decides what a model costs to run. Hashing the weights would add to the measured time. */
static json_t *describe_model(const settings *given) {
    ls_hub_options cached = given->hub;
    cached.offline = true;
    model_folder folder = find_model(given->model, cached);
    json_t *config = load_object(folder.path, "config.json");
    json_object_del(config, "_name_or_path");
    return json_pack("{s:o?, s:o?}", "folder", json_string(folder.path), "config", config);
}

static json_t *count_or_null(int32_t count) {
    return count ? json_integer(count) : json_null();
}

static json_t *list_or_null(const string_list *list) {
    json_t *items = list->count ? must_have(json_array()) : json_null();
    for (size_t i = 0; i < list->count; i++)
        json_push(items, json_for_argument(list->items[i]));
    return items;
}

/* Each is null unless it was given. */
static void add_task_flags(json_t *recipe, const settings *given) {
    json_put(recipe, "pair_prompt", json_for_argument(given->text.pair_prompt));
    json_put(recipe, "pair_prompt_name", json_for_argument(given->text.pair_prompt_name));
    json_put(recipe, "query", json_for_argument(given->query));
    json_put(recipe, "top_k", count_or_null(given->top_k));
    json_put(recipe, "threshold", given->threshold == LS_AUTO ? json_null() : json_real(given->threshold));
    json_put(recipe, "pair_columns", list_or_null(&given->pair_columns));
    json_put(recipe, "negative_columns", list_or_null(&given->negative_columns));
    json_put(recipe, "label_column", json_for_argument(given->label_column));
    json_put(recipe, "label_separator", json_for_argument(given->label_separator));
}

/* As it was asked for, since a context chooses anew for each plan. */
static json_t *describe_pipeline(const ls_layout *layout) {
    if (layout->stages <= 1 && !layout->chunks)
        return json_null();
    return json_pack("{s:i, s:o, s:s}", "stages", layout->stages ? layout->stages : 1, "chunks",
                     count_or_null(layout->chunks), "balance", layout->balance ? layout->balance : "time");
}

/* The names are those of run.json. */
static json_t *describe_inference(const command *finished, const settings *given) {
    const ls_inference_options *text = &given->text;
    ls_layout layout = resolve_layout(given);
    json_t *record = json_object();
    json_put(record, "versions",
             json_pack("{s:i, s:s, s:i}", "format", RECORD_FORMAT, "lockstep", ls_version(), "numerics",
                       ls_numerics_version()));
    json_put(record, "model", describe_model(given));
    json_put(record, "recipe",
             json_pack("{s:s, s:o?, s:o?, s:o, s:s}", "command", finished->name, "prompt",
                       json_string(text->prompt), "prompt_name", json_string(text->prompt_name), "max_length",
                       count_or_null(text->max_length), "precision",
                       text->precision ? text->precision : "f32"));
    add_task_flags(json_object_get(record, "recipe"), given);
    json_put(record, "layout",
             json_pack("{s:s, s:s, s:i, s:o, s:b}", "device", layout.device, "isa", layout.isa, "threads",
                       layout.threads, "micro_batch", count_or_null(layout.micro_batch), "fuse",
                       !layout.no_fuse));
    json_put(json_object_get(record, "layout"), "tune", json_boolean(layout.tune || layout.tune_seconds > 0));
    json_put(json_object_get(record, "layout"), "profile", json_boolean(given->profile));
    json_put(json_object_get(record, "layout"), "pipeline", describe_pipeline(&layout));
    return record;
}

static json_t *describe_generation(const settings *given) {
    json_t *record = describe_inference(&generate_command, given);
    json_object_update_new(json_object_get(record, "recipe"), generate_recipe(given, false));
    json_put(json_object_get(record, "layout"), "cache", json_boolean(!given->generate.no_cache));
    return record;
}

void write_record(const command *finished, const settings *given) {
    const char *path = getenv(RECORD_VARIABLE);
    if (!path || !*path)
        return;
    json_t *record = NULL;
    if (finished == &train_command)
        record = load_object(given->out, "run.json");
    else if (finished == &embed_command || finished == &predict_command || finished == &eval_command ||
             finished == &rerank_command)
        record = describe_inference(finished, given);
    else if (finished == &generate_command)
        record = describe_generation(given);
    if (record && json_dump_file(record, path, JSON_INDENT(2)) != 0)
        fail_with_errno("write $" RECORD_VARIABLE ",", path);
    json_decref(record);
}
