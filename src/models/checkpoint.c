/* Matching a graph's parameters with a checkpoint's tensors. */
#include "models/model.h"

#include <stdio.h>

/* Early BERT files call a LayerNorm's weight gamma, and its bias beta. */
static const ls_stored_tensor *find_part(const ls_safetensors *tensors, const char *name) {
    const ls_stored_tensor *tensor = ls_safetensors_find(tensors, name);
    if (tensor || !strstr(name, "LayerNorm."))
        return tensor;
    const char *last = strrchr(name, '.');
    bool is_weight = strcmp(last, ".weight") == 0;
    if (!is_weight && strcmp(last, ".bias") != 0)
        return NULL;
    char old_name[LS_MAX_NAME];
    snprintf(old_name, sizeof old_name, "%.*s.%s", (int)(last - name), name, is_weight ? "gamma" : "beta");
    return ls_safetensors_find(tensors, old_name);
}

static const char *without_prefix(const ls_model *model, const char *name) {
    size_t prefix = strlen(model->architecture->prefix);
    return strncmp(name, model->architecture->prefix, prefix) == 0 ? name + prefix : name;
}

static const ls_stored_tensor *find_named(const ls_model *model, const ls_safetensors *tensors,
                                          const char *name) {
    const ls_stored_tensor *tensor = find_part(tensors, name);
    return tensor ? tensor : find_part(tensors, without_prefix(model, name));
}

static bool is_token_table(const ls_model *model, const char *name) {
    const ls_graph *g = &model->graph;
    ls_value table = model->encoder.embeddings;
    return table && strcmp(name, g->parameters[g->nodes[table].attr.parameter].names[0]) == 0;
}

/* A file holds a shared tensor once, and writers differ in which of its names they keep. */
static const ls_stored_tensor *find_table_by_alias(const ls_model *model, const ls_safetensors *tensors) {
    for (const char *const *alias = model->architecture->table_aliases; alias && *alias; alias++) {
        const ls_stored_tensor *tensor = find_named(model, tensors, *alias);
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

static ls_status check_tensor(const ls_model *model, const ls_stored_tensor *tensor,
                              const ls_parameter *parameter, size_t part) {
    size_t shape[LS_MAX_PARAMETER_RANK], rank = ls_parameter_shape(parameter, part, shape);
    if (tensor->rank != rank || memcmp(tensor->shape, shape, rank * sizeof *shape) != 0)
        return ls_fail(LS_ERR_FORMAT, "%s: %s has shape [%s], but %s implies [%s]", tensor->path,
                       tensor->name, describe(tensor->shape, tensor->rank).text, model->config_name,
                       describe(shape, rank).text);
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
        const ls_stored_tensor *tensor = find_named(model, tensors, name);
        if (!tensor && is_token_table(model, name))
            tensor = find_table_by_alias(model, tensors);
        if (!tensor)
            return ls_fail(LS_ERR_NOT_FOUND, "%s: the weights lack %s, which %s calls for", model->folder,
                           without_prefix(model, name), model->config_name);
        LS_TRY(check_tensor(model, tensor, parameter, i));
        stored->parts[i] = tensor;
    }
    return LS_OK;
}

ls_float_type ls_stored_type(const ls_stored_parameter *stored) {
    const char *dtype = stored->parts[0] ? stored->parts[0]->dtype : "F32";
    for (size_t i = 1; i < LS_MAX_PARTS && stored->parts[i]; i++)
        if (strcmp(stored->parts[i]->dtype, dtype) != 0)
            return LS_FLOAT32;
    return strcmp(dtype, "BF16") == 0 ? LS_BFLOAT16 : strcmp(dtype, "F16") == 0 ? LS_FLOAT16 : LS_FLOAT32;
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

static ls_status find_or_load(const ls_model *model, ls_device *device, ls_float_type precision,
                              const ls_weights **weights) {
    int gpu = ls_device_is_gpu(device) ? device->gpu : -1;
    ls_cached_weights *cached = model->cache->first;
    while (cached && (cached->precision != precision || cached->gpu != gpu))
        cached = cached->next;
    if (cached) {
        *weights = &cached->weights;
        return LS_OK;
    }
    if (!(cached = ls_alloc(1, sizeof *cached)))
        return ls_fail_nomem();
    *cached = (ls_cached_weights){.precision = precision, .gpu = gpu, .next = model->cache->first};
    ls_graph graph = ls_model_graph(model, precision); /* the weights point only to its parameters */
    ls_status status = ls_weights_load(&cached->weights, device, &graph,
                                       (ls_weight_source){read_parameter, view_parameter, model});
    if (status == LS_OK) /* before another context's device reads them */
        status = ls_device_finish(device);
    if (status != LS_OK) {
        ls_weights_release(&cached->weights);
        ls_free(cached);
        return status;
    }
    model->cache->first = cached;
    *weights = &cached->weights;
    return LS_OK;
}

ls_status ls_model_weights(const ls_model *model, ls_device *device, ls_float_type precision,
                           const ls_weights **weights) {
    if (!model->tensors && model->own)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model was made without a folder of weights, so it can only be "
                       "trained; to run it, make it again with the folder that its trainer saved");
    if (!model->tensors)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "%s/%s is a configuration without weights, so it can only be trained; to run a model, "
                       "give its folder",
                       model->folder, model->config_name);
    pthread_mutex_lock(&model->cache->lock);
    ls_status status = find_or_load(model, device, precision, weights);
    pthread_mutex_unlock(&model->cache->lock);
    return status;
}
