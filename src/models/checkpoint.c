/* Matching a graph's parameters with a checkpoint's tensors. */
#include "models/model.h"

#include <stdio.h>

static const ls_stored_tensor *find_part(const ls_safetensors *tensors, const char *name, ls_role role) {
    const ls_stored_tensor *tensor = ls_safetensors_find(tensors, name);
    if (tensor || !strstr(name, "LayerNorm."))
        return tensor;
    char old_name[LS_MAX_NAME];
    snprintf(old_name, sizeof old_name, "%.*s.%s", (int)(strrchr(name, '.') - name), name,
             role == LS_ROLE_SCALE ? "gamma" : "beta");
    return ls_safetensors_find(tensors, old_name);
}

static const char *without_prefix(const ls_model *model, const char *name) {
    size_t prefix = strlen(model->architecture->prefix);
    return strncmp(name, model->architecture->prefix, prefix) == 0 ? name + prefix : name;
}

static const ls_stored_tensor *find_named(const ls_model *model, const ls_safetensors *tensors,
                                          const char *name, ls_role role) {
    const ls_stored_tensor *tensor = find_part(tensors, name, role);
    return tensor ? tensor : find_part(tensors, without_prefix(model, name), role);
}

static bool is_token_table(const ls_model *model, const char *name) {
    const ls_graph *g = &model->graph;
    ls_value table = model->encoder.embeddings;
    return table && strcmp(name, g->parameters[g->nodes[table].attr.parameter].names[0]) == 0;
}

/* A file holds a shared tensor once, and writers differ in which of its names they keep. */
static const ls_stored_tensor *find_table_by_alias(const ls_model *model, const ls_safetensors *tensors) {
    for (const char *const *alias = model->architecture->table_aliases; alias && *alias; alias++) {
        const ls_stored_tensor *tensor = find_named(model, tensors, *alias, LS_ROLE_MATRIX);
        if (tensor)
            return tensor;
    }
    return model->encoder.tied ? ls_safetensors_find(tensors, "lm_head.weight") : NULL;
}

typedef struct shape_text {
    char text[24 * LS_MAX_RANK];
} shape_text;

static shape_text describe(const size_t *shape, size_t rank) {
    shape_text out = {""};
    for (size_t i = 0, used = 0; i < rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%zu", i ? ", " : "", shape[i]);
    return out;
}

static ls_status check_tensor(const ls_stored_tensor *tensor, const ls_parameter *parameter, size_t part) {
    size_t shape[LS_MAX_PARAMETER_RANK], rank = ls_parameter_shape(parameter, part, shape);
    if (tensor->rank != rank || memcmp(tensor->shape, shape, rank * sizeof *shape) != 0)
        return ls_fail(LS_ERR_FORMAT, "%s: %s has shape [%s], but config.json implies [%s]", tensor->path,
                       tensor->name, describe(tensor->shape, tensor->rank).text, describe(shape, rank).text);
    if (strcmp(tensor->dtype, "F32") != 0 && strcmp(tensor->dtype, "F16") != 0 &&
        strcmp(tensor->dtype, "BF16") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s: %s is %s; weights must be F32, F16 or BF16", tensor->path,
                       tensor->name, tensor->dtype);
    return LS_OK;
}

ls_status ls_model_find(const ls_model *model, const ls_safetensors *tensors, const ls_parameter *parameter,
                        ls_stored_parameter *stored) {
    *stored = (ls_stored_parameter){0};
    if (!tensors)
        return ls_fail(LS_ERR_NOT_FOUND, "%s/%s has no weights", model->folder, model->config_name);
    for (size_t i = 0; i < parameter->parts; i++) {
        const char *name = parameter->names[i];
        const ls_stored_tensor *tensor = find_named(model, tensors, name, parameter->role);
        if (!tensor && is_token_table(model, name))
            tensor = find_table_by_alias(model, tensors);
        if (!tensor)
            return ls_fail(LS_ERR_NOT_FOUND, "%s: the weights lack %s, which config.json calls for",
                           model->folder, without_prefix(model, name));
        LS_TRY(check_tensor(tensor, parameter, i));
        stored->parts[i] = tensor;
    }
    return LS_OK;
}

bool ls_model_lacks(const ls_model *model, const ls_parameter *parameter) {
    ls_stored_parameter stored;
    return ls_model_find(model, model->tensors, parameter, &stored) == LS_ERR_NOT_FOUND;
}

ls_status ls_stored_read(const ls_stored_parameter *stored, float *values) {
    for (size_t i = 0; i < LS_MAX_PARTS && stored->parts[i]; i++) {
        LS_TRY(ls_safetensors_read(stored->parts[i], values));
        values += stored->parts[i]->elements;
    }
    return LS_OK;
}

static ls_status read_parameter(const void *model, size_t parameter, float *values) {
    return ls_stored_read(&((const ls_model *)model)->stored[parameter], values);
}

static const float *view_parameter(const void *model, size_t parameter) {
    const ls_stored_parameter *stored = &((const ls_model *)model)->stored[parameter];
    return stored->parts[1] ? NULL : ls_safetensors_view(stored->parts[0]);
}

ls_status ls_model_weights(const ls_model *model, ls_device *device, ls_float_type precision,
                           const ls_weights **weights) {
    if (!model->tensors)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "%s/%s is a configuration without weights, so it can only be trained; to run a model, "
                       "give its folder",
                       model->folder, model->config_name);
    ls_weight_cache *cache = model->cache;
    ls_status status = LS_OK;
    pthread_mutex_lock(&cache->lock);
    if (!cache->loaded[precision]) {
        ls_graph graph = ls_model_graph(model, precision); /* the weights point only to its parameters */
        status = ls_weights_load(&cache->weights[precision], device, &graph,
                                 (ls_weight_source){read_parameter, view_parameter, model});
        cache->loaded[precision] = status == LS_OK;
        if (status != LS_OK)
            ls_weights_release(&cache->weights[precision]);
    }
    pthread_mutex_unlock(&cache->lock);
    *weights = &cache->weights[precision];
    return status;
}
