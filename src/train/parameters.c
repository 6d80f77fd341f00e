/* What the recipe says of each tensor: whether it is frozen, its learning rate and its decay. */
#include "train/parameters.h"

#include "kernels/scalar.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

bool ls_name_matches(const char *pattern, const char *name) {
    for (const char *start = name; *start; start += strcspn(start, "."), start += *start == '.') {
        char run[LS_MAX_NAME];
        snprintf(run, sizeof run, "%s", start);
        for (char *end = run + strlen(run); end; end = strrchr(run, '.')) {
            *end = '\0';
            if (fnmatch(pattern, run, 0) == 0)
                return true;
        }
    }
    return false;
}

static void apply(const ls_parameter_group *group, ls_parameter_rates *rates, size_t part) {
    if (group->learning_rate != LS_AUTO)
        rates->learning_rate[part] = group->learning_rate;
    if (group->weight_decay != LS_AUTO)
        rates->weight_decay[part] = group->weight_decay;
}

/* Gives the group's rates to the tensors that match; without a group, freezes them. */
static ls_status visit_matches(ls_trainer *trainer, const char *pattern, const ls_parameter_group *group) {
    ls_graph *graph = &trainer->subject.graph;
    size_t found = 0;
    for (size_t i = 0; i < graph->parameter_count; i++)
        for (size_t part = 0; part < graph->parameters[i].parts; part++) {
            if (!ls_name_matches(pattern, graph->parameters[i].names[part]))
                continue;
            found++;
            if (group)
                apply(group, &trainer->rates[i], part);
            else
                graph->parameters[i].frozen[part] = true;
        }
    if (found)
        return LS_OK;
    return ls_fail(LS_ERR_ARGUMENT,
                   "the pattern \"%s\" matches no tensor; the model's have names such as %s and %s", pattern,
                   graph->parameters[0].names[0], graph->parameters[graph->parameter_count / 2].names[0]);
}

/* The first part of the name that is a number; -1 for none. */
static long layer_number(const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t digits = strspn(dot + 1, "0123456789");
        if (digits && dot[1 + digits] == '.')
            return strtol(dot + 1, NULL, 10);
    }
    return -1;
}

/* transformers also spares a table of biases, such as MPNet's. */
static bool decays(const ls_parameter *parameter, size_t part) {
    return parameter->role == LS_ROLE_MATRIX && !strstr(parameter->names[part], "bias");
}

/* What follows the last numbered layer has the whole rate, and what comes before the first is one level
 * lower. */
static void set_usual_rates(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_graph *graph = &trainer->subject.graph;
    long above = -1;
    uint64_t depth = 0;
    size_t own = ls_own_parameters(trainer);
    for (size_t i = own; i-- > 0;) {
        const ls_parameter *parameter = &graph->parameters[i];
        long layer = layer_number(parameter->names[0]);
        depth += layer != above;
        above = layer;
        bool in_head = i + trainer->subject.head_parameters >= own;
        for (size_t part = 0; part < parameter->parts; part++) {
            trainer->rates[i].learning_rate[part] =
                in_head ? recipe->head_learning_rate
                        : recipe->learning_rate * ls_integer_power(recipe->layer_decay, depth);
            trainer->rates[i].weight_decay[part] = decays(parameter, part) ? recipe->weight_decay : 0;
        }
    }
    for (size_t i = own; i < graph->parameter_count; i++)
        trainer->rates[i] = trainer->rates[ls_lora_term_of(&trainer->tuning.task.lora, i)->parameter];
}

ls_status ls_assign_rates(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_graph *graph = &trainer->subject.graph;
    if (!(trainer->rates = ls_alloc(graph->parameter_count, sizeof *trainer->rates)))
        return ls_fail_nomem();
    set_usual_rates(trainer);
    for (size_t i = 0; i < recipe->group_count; i++) {
        ls_parameter_group group;
        LS_TRY(ls_course_group(&trainer->course, i, &group));
        LS_TRY(visit_matches(trainer, group.pattern, &group));
    }
    for (size_t i = 0; i < recipe->frozen_count; i++) {
        LS_REQUIRE(recipe->frozen[i]);
        LS_TRY(visit_matches(trainer, recipe->frozen[i], NULL));
    }
    for (size_t i = 0; i < graph->parameter_count; i++)
        for (size_t part = 0; part < graph->parameters[i].parts; part++)
            if (!graph->parameters[i].frozen[part])
                return LS_OK;
    return ls_fail(LS_ERR_ARGUMENT, "every tensor is frozen, so there is nothing to train");
}
