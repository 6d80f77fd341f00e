#include "verify/recorded_flags.h"

#include "commands/commands.h"

#include <stdlib.h>
#include <string.h>

/* Null, and a 0 that the flag does not take, stand for the default. */
static void add_value(words *line, const char *name, const json_t *value) {
    const flag *which = flag_find(&train_command, name);
    if (!which)
        return;
    if (json_is_true(value) && which->kind == FLAG_SWITCH)
        words_add(line, "%s", name);
    else if (json_is_string(value))
        words_add(line, "%s=%s", name, json_string_value(value));
    else if (json_is_integer(value) && json_integer_value(value) >= which->least)
        words_add(line, "%s=%" JSON_INTEGER_FORMAT, name, json_integer_value(value));
    else if (json_is_real(value))
        words_add(line, "%s=%.17g", name, json_real_value(value));
}

static void add_each(words *line, const char *name, const json_t *values) {
    for (size_t i = 0; i < json_array_size(values); i++)
        add_value(line, name, json_array_get(values, i));
}

static void add_named_number(words *line, const char *name, const json_t *whose, const json_t *number) {
    if (json_is_string(whose) && json_is_number(number))
        words_add(line, "%s=%s=%.17g", name, json_string_value(whose), json_number_value(number));
}

/* Most settings have the name of their flag. */
static char *flag_for(const char *key, const char *suffix) {
    buffer name = {0};
    buffer_printf(&name, "--%s%s", key, suffix);
    for (char *at = name.data; (at = strchr(at, '_'));)
        *at = '-';
    return name.data;
}

static void add_lists(words *line, const json_t *recipe) {
    add_each(line, "--freeze", json_object_get(recipe, "frozen"));
    add_each(line, "--lora-target", json_object_get(recipe, "lora_targets"));
    const json_t *weights = json_object_get(recipe, "class_weights"),
                 *groups = json_object_get(recipe, "groups");
    for (size_t i = 0; i < json_array_size(weights); i++) {
        const json_t *pair = json_array_get(weights, i);
        add_named_number(line, "--class-weight", json_array_get(pair, 0), json_array_get(pair, 1));
    }
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i), *pattern = json_object_get(group, "pattern");
        add_named_number(line, "--lr-for", pattern, json_object_get(group, "lr"));
        add_named_number(line, "--weight-decay-for", pattern, json_object_get(group, "weight_decay"));
    }
}

static void add_recipe(words *line, json_t *recipe) {
    const char *key;
    const json_t *value;
    json_object_foreach(recipe, key, value) {
        char *name = flag_for(key, "");
        if (strcmp(key, "epochs") != 0) /* the steps say it exactly */
            add_value(line, name, value);
        free(name);
    }
    add_value(line, "--max-steps", json_object_get(recipe, "steps"));
    add_value(line, "--beta1", json_array_get(json_object_get(recipe, "betas"), 0));
    add_value(line, "--beta2", json_array_get(json_object_get(recipe, "betas"), 1));
    const json_t *size = json_object_get(recipe, "image_size");
    if (json_equal(json_array_get(size, 0), json_array_get(size, 1)))
        add_value(line, "--image-size", json_array_get(size, 0));
    if (json_is_false(json_object_get(recipe, "crops")))
        words_add(line, "--no-crops");
    if (json_is_false(json_object_get(recipe, "flips")))
        words_add(line, "--no-flips");
    if (json_is_true(json_object_get(recipe, "balance_classes")))
        words_add(line, "--class-weight=balanced");
    add_lists(line, recipe);
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static void add_columns(words *line, json_t *columns, const json_t *recipe) {
    const char *role;
    const json_t *names;
    json_object_foreach(columns, role, names) {
        char *name = flag_for(role, strcmp(role, "label_separator") == 0 ? "" : "-column");
        add_each(line, name, names);
        free(name);
    }
    if (is_text(json_object_get(recipe, "loss"), "in-batch-negatives"))
        words_add(line, "--label-column=none");
}

void add_recorded_flags(words *line, json_t *record) {
    json_t *recipe = json_object_get(record, "recipe");
    add_recipe(line, recipe);
    add_columns(line, json_object_get(json_object_get(json_object_get(record, "data"), "train"), "columns"),
                recipe);
}
