#include "generate/settings.h"

#include "job_recipe.h"
#include "message.h"

enum {
    DEFAULT_NEW_TOKENS = 256
};

ls_generate_options generate_options_of(const settings *given) {
    const generate_settings *flags = &given->generate;
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = flags->max_new_tokens ? flags->max_new_tokens : DEFAULT_NEW_TOKENS;
    options.max_length = given->text.max_length;
    if (flags->top_k != LS_AUTO)
        options.top_k = flags->top_k;
    if (flags->top_p != LS_AUTO)
        options.top_p = flags->top_p;
    if (flags->temperature != LS_AUTO)
        options.temperature = flags->temperature;
    else if (flags->top_k != LS_AUTO || flags->top_p != LS_AUTO)
        options.temperature = 1;
    options.seed = flags->seed;
    options.precision = given->text.precision;
    options.ignore_end_of_text = flags->ignore_end_of_text;
    options.no_cache = flags->no_cache;
    return options;
}

json_t *generate_recipe(const settings *given, bool as_flags) {
    ls_generate_options options = generate_options_of(given);
    json_t *recipe = must_have(json_object()), *stops = must_have(json_array());
    for (size_t i = 0; i < given->generate.stops.count; i++)
        json_push(stops, json_for_argument(given->generate.stops.items[i]));
    const struct {
        const char *field, *flag;
        json_t *value;
    } items[] = {
        {"max_new_tokens", "--max-new-tokens", json_integer(options.max_new_tokens)},
        {"max_length", "--max-length", options.max_length ? json_integer(options.max_length) : json_null()},
        {"temperature", "--temperature", json_real(options.temperature)},
        {"top_k", "--top-k", json_integer(options.top_k)},
        {"top_p", "--top-p", json_real(options.top_p)},
        {"seed", "--seed", json_integer((json_int_t)options.seed)},
        {"stop", "--stop", stops},
        {"ignore_eos", "--ignore-eos", json_boolean(options.ignore_end_of_text)},
    };
    for (size_t i = 0; i < COUNT(items); i++)
        json_put(recipe, as_flags ? items[i].flag : items[i].field, items[i].value);
    return recipe;
}

static json_t *load_generation_config(const char *folder) {
    static const char *const files[] = {"generation_config.json", "config.json"};
    json_t *config = NULL;
    for (size_t i = 0; i < COUNT(files) && !config; i++) {
        buffer path = {0};
        buffer_printf(&path, "%s/%s", folder, files[i]);
        config = json_load_file(path.data, 0, NULL);
        buffer_free(&path);
    }
    return config;
}

void note_unapplied_settings(const char *folder, const ls_generate_options *options) {
    static const struct {
        const char *key;
        double neutral;
    } keys[] = {{"num_beams", 1},       {"repetition_penalty", 1}, {"no_repeat_ngram_size", 0},
                {"min_length", 0},      {"min_new_tokens", 0},     {"forced_eos_token_id", -1},
                {"suppress_tokens", 0}, {"bad_words_ids", 0},      {"sequence_bias", 0}};
    json_t *config = load_generation_config(folder);
    buffer names = {0};
    if (json_is_true(json_object_get(config, "do_sample")) && options->temperature == 0)
        buffer_add_string(&names, "do_sample");
    for (size_t i = 0; i < COUNT(keys); i++) {
        const json_t *value = json_object_get(config, keys[i].key);
        if (json_is_number(value) ? json_number_value(value) != keys[i].neutral : json_array_size(value) > 0)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", keys[i].key);
    }
    if (names.size)
        note("These generation settings of the model are not applied: %s", names.data);
    buffer_free(&names);
    json_decref(config);
}
