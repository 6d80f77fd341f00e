#include "train/adapter.h"
#include "train/parameters.h"

ls_status ls_read_initial_weight(const void *user, size_t index, float *values) {
    const ls_trainer *trainer = user;
    const ls_task *task = &trainer->tuning.task;
    const ls_model *model = task->model;
    const ls_graph *graph = &trainer->subject.graph;
    if (model->tensors && index < trainer->tuning.encoder_parameters)
        return ls_stored_read(&model->stored[index], values);
    if (index >= ls_own_parameters(trainer)) {
        ls_adapter_fresh_values(trainer, index, values);
        return LS_OK;
    }

    size_t from_end = ls_own_parameters(trainer) - index;
    bool in_last_layer = from_end <= task->head_parameters;
    if (model->tensors && !in_last_layer) {
        ls_stored_parameter stored;
        ls_status status = ls_model_find(model, model->tensors, &graph->parameters[index], &stored);
        if (status != LS_ERR_NOT_FOUND)
            return status == LS_OK ? ls_stored_read(&stored, values) : status;
    }
    ls_model_fresh_values(model, graph, index, trainer->course.recipe.seed, values);
    if (model->tensors && in_last_layer &&
        task->labels.kept) /* labels that the model knows keep their rows */
        return ls_stored_read(&model->stored[model->graph.parameter_count - from_end], values);
    return LS_OK;
}
