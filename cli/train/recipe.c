#include "train/recipe.h"

#include "input.h"
#include "message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Splits NAME=X at its last sign, since a label may hold one. */
static double read_pair(full_recipe *full, const char *flag_name, const char *pair, const char **name) {
    const char *sign = strrchr(pair, '=');
    json_t *text = sign && sign > pair ? json_stringn(pair, (size_t)(sign - pair)) : NULL;
    if (!text)
        fail(EXIT_BAD_INPUT, "%s takes a name and a number, such as NAME=0.5, not '%s'", flag_name, pair);
    *name = json_string_value(text);
    json_push(full->names, text);
    return flag_parse_number(flag_name, sign + 1);
}

static void add_class_weights(full_recipe *full, const string_list *given) {
    ls_recipe *recipe = &full->recipe;
    recipe->class_weights = full->class_weights = allocate(given->count, sizeof *full->class_weights);
    for (size_t i = 0; i < given->count; i++) {
        if (strcmp(given->items[i], "balanced") == 0) {
            recipe->balance_classes = true;
            continue;
        }
        ls_class_weight *next = &full->class_weights[recipe->class_weight_count++];
        next->weight = read_pair(full, "--class-weight", given->items[i], &next->label);
    }
}

static void add_groups(full_recipe *full, const string_list *rates, const string_list *decays) {
    ls_recipe *recipe = &full->recipe;
    recipe->group_count = rates->count + decays->count;
    recipe->groups = full->groups = allocate(recipe->group_count, sizeof *full->groups);
    for (size_t i = 0; i < recipe->group_count; i++) {
        ls_parameter_group *group = &full->groups[i];
        ls_parameter_group_init(group, sizeof *group);
        if (i < rates->count)
            group->learning_rate = read_pair(full, "--lr-for", rates->items[i], &group->pattern);
        else
            group->weight_decay =
                read_pair(full, "--weight-decay-for", decays->items[i - rates->count], &group->pattern);
    }
}

void recipe_assemble(full_recipe *full, const settings *given) {
    *full = (full_recipe){.recipe = given->recipe, .names = must_have(json_array())};
    ls_recipe *recipe = &full->recipe;
    recipe->optimizer_options = &given->train.optimizer;
    recipe->prompt = given->text.prompt;
    recipe->prompt_name = given->text.prompt_name;
    recipe->pair_prompt = given->text.pair_prompt;
    recipe->pair_prompt_name = given->text.pair_prompt_name;
    recipe->frozen = given->train.frozen.items;
    recipe->frozen_count = given->train.frozen.count;
    recipe->lora_targets = given->train.lora_targets.items;
    recipe->lora_target_count = given->train.lora_targets.count;
    add_class_weights(full, &given->train.class_weights);
    add_groups(full, &given->train.rates, &given->train.decays);

    if (!recipe->sampler && given->weight_column)
        recipe->sampler = "weighted";
    const char *sampler = recipe->sampler ? recipe->sampler : "";
    if (strcmp(sampler, "weighted") == 0 && !given->weight_column)
        fail(EXIT_BAD_INPUT, "--sampler weighted needs --weight-column");
    if (strcmp(sampler, "subset") == 0 && !given->train.subset_file)
        fail(EXIT_BAD_INPUT, "--sampler subset needs --subset");
}

static size_t sample_number(const ls_table *table, const char *path, ls_text field, size_t samples) {
    char *digits = must_have(strndup(field.data, field.size)), *end;
    uintmax_t number = strtoumax(digits, &end, 10);
    if (number < 1 || number > samples || strchr(digits, '-') ||
        !is_blank((ls_text){end, field.size - (size_t)(end - digits)}))
        fail(EXIT_BAD_INPUT, "%s, line %" PRIu64 ": \"%.40s\" is not the number of a sample, from 1 to %zu",
             path, ls_table_line(table), digits, samples);
    free(digits);
    return (size_t)number;
}

void recipe_read_subset(full_recipe *full, const char *path, size_t samples) {
    ls_table_options options;
    ls_table_options_init(&options, sizeof options);
    options.format = "text";
    ls_table *table;
    check(ls_table_open(&table, path, &options));
    uint64_t *lines = allocate(samples, sizeof *lines); /* where each sample was named */
    full->recipe.subset = full->subset = allocate(samples, sizeof *full->subset);
    for (const ls_text *fields; check(ls_table_next(table, &fields)), fields;) {
        size_t index = sample_number(table, path, fields[0], samples) - 1;
        if (lines[index])
            fail(EXIT_BAD_INPUT, "%s, line %" PRIu64 ": sample %zu is on line %" PRIu64 " already", path,
                 ls_table_line(table), index + 1, lines[index]);
        lines[index] = ls_table_line(table);
        full->subset[full->recipe.subset_count++] = index;
    }
    free(lines);
    ls_table_close(table);
}

void recipe_free(full_recipe *full) {
    free(full->class_weights);
    free(full->groups);
    free(full->subset);
    json_decref(full->names);
}
