#include "job_recipe.h"

#include "message.h"

#include <inttypes.h>

json_t *json_for_argument(const char *argument) {
    json_t *value = argument ? json_string(argument) : json_null();
    if (value)
        return value;
    buffer spelt = {0}; /* It is not UTF-8. */
    buffer_add_printable(&spelt, argument);
    value = must_have(json_string(spelt.data));
    buffer_free(&spelt);
    return value;
}

/* Defaults are filled in, so that spelling one out is no change. The flags that say how the input is parsed
 * are left out: they matter only through the rows, which are hashed. */
json_t *job_recipe_of_rank(const char *command_name, const ls_model *model, const settings *given) {
    const ls_inference_options *text = &given->text;
    char fingerprint[LS_FINGERPRINT_SIZE];
    check(ls_model_fingerprint(model, fingerprint));

    json_t *recipe = must_have(json_object());
    json_put(recipe, "the command", json_string(command_name));
    json_put(recipe, "the numerics version", json_integer(ls_numerics_version()));
    json_put(recipe, "the model's fingerprint", json_string(fingerprint));
    json_put(recipe, "--max-length",
             json_integer(text->max_length ? text->max_length : (json_int_t)ls_model_max_length(model)));
    json_put(recipe, "--precision", json_for_argument(text->precision ? text->precision : "f32"));
    json_put(recipe, "--prompt", json_for_argument(text->prompt));
    json_put(recipe, "--prompt-name", json_for_argument(text->prompt_name));
    json_put(recipe, "--top-k", given->top_k ? json_integer(given->top_k) : json_null());
    json_put(recipe, "--threshold",
             task_of(model) == TASK_MULTI_LABEL ? json_real(threshold_of(given)) : json_null());
    json_put(recipe, "--label-separator", json_for_argument(given->label_separator));
    return recipe;
}

json_t *job_recipe(const char *command_name, const ls_model *model, const stream *flow, shard part,
                   uint64_t total) {
    json_t *recipe = job_recipe_of_rank(command_name, model, flow->given);
    json_put(recipe, "--text-column", input_column_names(&flow->in, ROLE_TEXT));
    json_put(recipe, "--pair-column", input_column_names(&flow->in, ROLE_PAIR));
    json_put(recipe, "--keep-columns", json_incref(flow->kept.names));
    json_put(recipe, "--shard", json_sprintf("%" PRIu64 "/%" PRIu64, part.number, part.count));
    json_put(recipe, "the input's row count", part.count > 1 ? json_integer((json_int_t)total) : json_null());
    return recipe;
}

digest_text job_recipe_digest(json_t *recipe) {
    buffer text = {0};
    buffer_add_json(&text, json_incref(recipe));
    digest_text sum = digest_of(text.data, text.size);
    buffer_free(&text);
    return sum;
}

static void add_value(buffer *out, json_t *value) {
    if (!value || json_is_null(value))
        buffer_add_string(out, "not set");
    else
        buffer_add_json(out, json_incref(value));
}

/* `words` go before, between and after the two values. */
static void add_unequal(buffer *out, const json_t *earlier, json_t *now, const char *const words[3]) {
    const char *key;
    json_t *value;
    json_object_foreach(now, key, value) {
        json_t *before = json_object_get(earlier, key);
        if (json_equal(before, value))
            continue;
        buffer_printf(out, "%s%s%s", out->size ? "; " : "", key, words[0]);
        add_value(out, before);
        buffer_add_string(out, words[1]);
        add_value(out, value);
        buffer_add_string(out, words[2]);
    }
}

void job_recipe_add_changes(buffer *out, const json_t *earlier, json_t *now) {
    add_unequal(out, earlier, now, (const char *const[]){" was ", " and is now ", ""});
}

void job_recipe_add_differences(buffer *out, const json_t *there, json_t *here) {
    add_unequal(out, there, here, (const char *const[]){" is ", " there and ", " here"});
}
