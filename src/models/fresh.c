/* The values that a tensor starts from, as transformers initialises it. */
#include "kernels/scalar.h"
#include "models/own.h"

#include <xxhash.h>

ls_random_key ls_tensor_key(uint64_t seed, const char *name) {
    return ls_random_key_for(seed, LS_RANDOM_INITIALISE, XXH3_64bits(name, strlen(name)));
}

static double deviation_of(const ls_model *model, const ls_parameter *parameter, size_t part) {
    ls_graph unused = {0}; /* a bad setting has been refused already, or falls back to its default */
    ls_builder b = {.graph = &unused, .config = model->config, .folder = model->folder};
    return model->architecture->deviation ? model->architecture->deviation(&b, parameter, part)
                                          : ls_config_initializer_range(&b);
}

static void clear_padding_row(const ls_graph *graph, size_t index, float *values) {
    extern const ls_op ls_op_lookup;
    const ls_parameter *table = &graph->parameters[index];
    for (const ls_node *node = graph->nodes + 1; node < graph->nodes + graph->node_count; node++) {
        if (node->op != &ls_op_lookup || graph->nodes[node->in[1]].attr.parameter != index)
            continue;
        int64_t row = node->attr.padding_row;
        if (row >= 0 && (size_t)row < ls_parameter_height(table))
            memset(values + (size_t)row * table->width, 0, table->width * sizeof *values);
    }
}

void ls_model_fresh_values(const ls_model *model, const ls_graph *graph, size_t index, uint64_t seed,
                           float *values) {
    const ls_parameter *parameter = &graph->parameters[index];
    bool random = parameter->role == LS_ROLE_MATRIX;
    const float *own_start = model->own ? &model->own->starts[index] : NULL;
    float constant = own_start ? *own_start : ls_role_fresh_value(parameter->role), *next = values;
    for (size_t part = 0; part < parameter->parts; part++) {
        ls_random_key key = ls_tensor_key(seed, parameter->names[part]);
        double deviation = !random ? 0 : own_start ? *own_start : deviation_of(model, parameter, part);
        for (size_t i = 0, size = ls_part_size(parameter, part); i < size; i++)
            *next++ = random ? (float)(deviation * ls_random_normal(key, i)) : constant;
    }
    if (random)
        clear_padding_row(graph, index, values);
}
