#include "kernels/scalar.h"
#include "train/adapter.h"
#include "train/parameters.h"

#include <xxhash.h>

ls_random_key ls_fresh_key(const ls_trainer *trainer, const char *name) {
    return ls_random_key_for(trainer->course.recipe.seed, LS_RANDOM_INITIALISE, XXH3_64bits(name, strlen(name)));
}

static void fresh_values(const ls_trainer *trainer, const ls_parameter *parameter, float *values) {
    const json_t *range = json_object_get(trainer->tuning.task.model->config, "initializer_range");
    double deviation = json_is_number(range) ? json_number_value(range) : 0.02;
    for (size_t part = 0; part < parameter->parts; part++) {
        ls_random_key key = ls_fresh_key(trainer, parameter->names[part]);
        for (size_t i = 0; i < ls_part_size(parameter, part); i++)
            *values++ = parameter->role == LS_ROLE_MATRIX ? (float)(deviation * ls_random_normal(key, i))
                                                          : ls_role_fresh_value(parameter->role);
    }
}

ls_status ls_read_initial_weight(const void *user, size_t index, float *values) {
    const ls_trainer *trainer = user;
    const ls_model *model = trainer->tuning.task.model;
    const ls_graph *graph = &trainer->subject.graph;
    if (index < trainer->tuning.encoder_parameters)
        return ls_stored_read(&model->stored[index], values);

    if (index >= ls_own_parameters(trainer)) {
        ls_adapter_fresh_values(trainer, index, values);
        return LS_OK;
    }
    const ls_parameter *parameter = &graph->parameters[index];
    size_t from_end = ls_own_parameters(trainer) - index;
    if (from_end <= trainer->tuning.task.head_parameters) { /* labels that the model knows keep their rows */
        fresh_values(trainer, parameter, values);
        return trainer->tuning.task.labels.kept
                   ? ls_stored_read(&model->stored[model->graph.parameter_count - from_end], values)
                   : LS_OK;
    }
    ls_stored_parameter stored;
    ls_status status = ls_model_find(model, model->tensors, parameter, &stored);
    if (status != LS_ERR_NOT_FOUND)
        return status == LS_OK ? ls_stored_read(&stored, values) : status;
    fresh_values(trainer, parameter, values);
    return LS_OK;
}
