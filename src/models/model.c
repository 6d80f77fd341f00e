#include "models/model.h"

#include <stdlib.h>

ls_status ls_model_place(ls_model *model, const char *folder, const char *config_name) {
    model->folder = ls_format("%s", folder ? folder : "memory");
    model->config_name = ls_format("%s", config_name);
    model->absolute_folder = folder ? realpath(folder, NULL) : NULL;
    model->cache = ls_alloc(1, sizeof *model->cache);
    if (model->cache)
        pthread_mutex_init(&model->cache->lock, NULL);
    if (!model->folder || !model->config_name || (folder && !model->absolute_folder) || !model->cache)
        return ls_fail_nomem();
    return LS_OK;
}

static ls_status find_parameters(ls_model *model) {
    model->stored = ls_alloc(model->graph.parameter_count, sizeof *model->stored);
    if (!model->stored)
        return ls_fail_nomem();
    for (size_t i = 0; model->tensors && i < model->graph.parameter_count; i++) {
        const ls_safetensors *tensors = model->tensors;
        for (const ls_dense_module *dense = model->sentence.dense;
             dense < model->sentence.dense + model->sentence.dense_count; dense++)
            if (i >= dense->first && i < dense->end)
                tensors = dense->tensors;
        ls_status status = ls_model_find(model, tensors, &model->graph.parameters[i], &model->stored[i]);
        LS_TRY(status == LS_ERR_NOT_FOUND ? LS_ERR_FORMAT : status);
    }
    return LS_OK;
}

static ls_status mark_read_only(ls_model *model) {
    model->read_only = ls_alloc(model->graph.parameter_count, sizeof *model->read_only);
    if (!model->read_only)
        return ls_fail_nomem();
    for (size_t i = 0; i < model->graph.parameter_count; i++) {
        model->read_only[i] = model->graph.parameters[i];
        model->read_only[i].stored_type = ls_stored_type(&model->stored[i]);
    }
    ls_allow_narrow_copies(&model->graph, model->read_only);
    return LS_OK;
}

ls_status ls_model_bind_parameters(ls_model *model) {
    LS_TRY(find_parameters(model));
    return mark_read_only(model);
}

void ls_model_free(ls_model *model) {
    if (!model)
        return;
    if (model->cache) {
        for (ls_cached_weights *cached = model->cache->first, *next; cached; cached = next) {
            next = cached->next;
            ls_weights_release(&cached->weights);
            ls_free(cached);
        }
        pthread_mutex_destroy(&model->cache->lock);
    }
    ls_free(model->cache);
    ls_warnings_release(&model->warnings);
    json_decref(model->label_names);
    ls_free(model->labels);
    ls_sentence_release(&model->sentence);
    ls_free(model->stored);
    ls_free(model->read_only);
    ls_graph_release(&model->graph);
    ls_safetensors_close(model->tensors);
    ls_tokenizer_free(model->tokenizer);
    ls_tokenizer_free(model->lowering_tokenizer);
    json_decref(model->generation.settings);
    json_decref(model->config);
    json_decref(model->tokenizer_files);
    free(model->tokenizer_folder);
    ls_free(model->config_name);
    ls_free(model->folder);
    free(model->absolute_folder);
    ls_free(model->why_no_embedding);
    ls_free(model->own);
    ls_free(model);
}

ls_status ls_model_choose_length(const ls_model *model, int32_t asked, size_t *max_length) {
    *max_length = 0;
    if (!model->tokenizer)
        return asked ? ls_fail(LS_ERR_ARGUMENT, "%s takes no maximum length",
                               model->own ? "a graph" : "an image model")
                     : LS_OK;
    int64_t length = asked ? asked : (int64_t)model->max_length;
    size_t shortest = ls_tokenizer_special_count(model->tokenizer) + 1;
    if (length < (int64_t)shortest || length > (int64_t)model->encoder.positions)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the maximum length is %lld; for this model it must be from %zu to %zu tokens",
                       (long long)length, shortest, model->encoder.positions);
    *max_length = (size_t)length;
    return LS_OK;
}

const char *ls_model_warning(const ls_model *model, size_t index) {
    return ls_warning_at(&model->warnings, index);
}

const char *ls_model_architecture(const ls_model *model) {
    return model->architecture->model_type;
}

const char *ls_model_task(const ls_model *model) {
    static const char *const tasks[] = {
        [LS_HEAD_NONE] = "embed",
        [LS_HEAD_SINGLE_LABEL] = "classify",
        [LS_HEAD_MULTI_LABEL] = "multi-label",
        [LS_HEAD_REGRESSION] = "regress",
        [LS_HEAD_TOKEN] = "tag",
        [LS_HEAD_LANGUAGE] = "lm",
        [LS_HEAD_OWN] = "graph",
    };
    if (model->architecture->family == LS_VISION)
        return "image";
    if (model->architecture->family == LS_ENCODER_DECODER)
        return "seq2seq";
    return tasks[model->head.kind];
}

uint64_t ls_model_parameter_count(const ls_model *model) {
    uint64_t count = 0;
    for (size_t i = 0; i < model->graph.parameter_count; i++)
        count += ls_parameter_size(&model->graph.parameters[i]);
    return count;
}

size_t ls_model_embedding_size(const ls_model *model) {
    if (model->architecture->family == LS_VISION)
        return model->encoder.width;
    return LS_MIN(model->graph.nodes[model->sentence.embedding].type.width, model->sentence.kept_width);
}

size_t ls_model_max_length(const ls_model *model) {
    return model->max_length;
}

size_t ls_model_label_count(const ls_model *model) {
    return model->label_count;
}

const char *ls_model_label(const ls_model *model, size_t id) {
    return id < model->label_count ? model->labels[id] : NULL;
}
