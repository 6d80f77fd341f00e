/* From a Hugging Face folder, or a bare config.json, to a model. */
#include "core/files.h"
#include "core/float_env.h"
#include "models/own.h"

#include <stdio.h>

const ls_architecture *const ls_architectures[] = {
    &ls_albert,  &ls_bart,       &ls_bert,       &ls_distilbert,  &ls_electra, &ls_gpt2,
    &ls_llama,   &ls_mobilebert, &ls_modernbert, &ls_mpnet,       &ls_qwen3,   &ls_resnet,
    &ls_roberta, &ls_t5,         &ls_vit,        &ls_xlm_roberta, NULL,
};

static ls_status choose_architecture(ls_model *model) {
    const char *type = json_string_value(json_object_get(model->config, "model_type"));
    if (!type)
        return ls_fail(LS_ERR_FORMAT, "%s/%s has no model_type", model->folder, model->config_name);
    if (strcmp(type, LS_OWN_MODEL_TYPE) == 0)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "%s holds the weights of a graph, which only the program that defines it can load, with "
            "ls_model_create()",
            model->folder);
    char known[256] = "";
    for (size_t i = 0, used = 0; ls_architectures[i]; i++) {
        model->architecture = ls_architectures[i];
        if (strcmp(type, model->architecture->model_type) == 0)
            return LS_OK;
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                                 model->architecture->model_type);
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "%s/%s: the architecture \"%s\" is not supported; these are: %s",
                   model->folder, model->config_name, type, known);
}

static bool holds(const ls_model *model, const char *tensor) {
    return ls_safetensors_find(model->tensors, tensor) != NULL;
}

static bool is_classifier(const ls_model *model, const char *class) {
    if (class)
        return strstr(class, "ForSequenceClassification") || strstr(class, "ForImageClassification");
    return holds(model, "classifier.weight") || holds(model, "classifier.out_proj.weight") ||
           holds(model, "classifier.1.weight") || holds(model, "score.weight");
}

/* An embedder often keeps the class of the language model that it was made from. */
static bool is_language_model(const ls_model *model, const char *class) {
    bool is_embedder = json_array_size(model->sentence.modules) > 1 ||
                       (model->architecture->family == LS_DECODER && model->why_no_embedding);
    if (!model->architecture->next_token || is_embedder)
        return false;
    if (class && model->architecture->family != LS_ENCODER_DECODER) /* bart-base says BartModel */
        return strstr(class, "ForCausalLM") || strstr(class, "LMHeadModel");
    return model->encoder.tied || holds(model, "lm_head.weight");
}

/* By transformers' rules. A folder that names no class has the head whose weights it holds. */
static ls_head_kind head_kind(const ls_model *model, ls_builder *b, size_t labels) {
    if (!model->tensors) /* any labels in the configuration belong to weights that are not here */
        return model->architecture->next_token ? LS_HEAD_LANGUAGE : LS_HEAD_NONE;
    const char *class = json_string_value(json_array_get(json_object_get(model->config, "architectures"), 0));
    if (class && strstr(class, "ForTokenClassification"))
        return LS_HEAD_TOKEN;
    if (!is_classifier(model, class))
        return is_language_model(model, class) ? LS_HEAD_LANGUAGE : LS_HEAD_NONE;
    const char *problem = json_string_value(json_object_get(model->config, "problem_type"));
    if (!problem || strcmp(problem, "single_label_classification") == 0)
        return labels == 1 ? LS_HEAD_REGRESSION : LS_HEAD_SINGLE_LABEL;
    if (strcmp(problem, "multi_label_classification") == 0)
        return LS_HEAD_MULTI_LABEL;
    if (strcmp(problem, "regression") != 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "problem_type \"%s\" is not supported", problem);
    return LS_HEAD_REGRESSION;
}

static ls_status read_labels(ls_model *model, const json_t *by_id, size_t count) {
    model->labels = ls_alloc(count, sizeof *model->labels);
    model->label_names = json_array();
    if (!model->labels || !model->label_names)
        return ls_fail_nomem();
    for (size_t id = 0; id < count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        const json_t *given = json_object_get(by_id, key);
        if (json_object_size(by_id) > 0 && !json_is_string(given) && !json_is_integer(given))
            return ls_fail(LS_ERR_FORMAT, "%s/config.json: id2label has %zu entries, but no name for id %zu",
                           model->folder, count, id);
        json_t *name = !given ? json_sprintf("LABEL_%zu", id)
                       : json_is_string(given)
                           ? json_string(json_string_value(given))
                           : json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(given));
        if (json_array_append_new(model->label_names, name) != 0)
            return ls_fail_nomem();
        model->labels[id] = json_string_value(name);
    }
    model->label_count = count;
    return LS_OK;
}

/* A module that lockstep lacks rules out embeddings, but not classifying or training. */
static ls_status build_embedding(ls_model *model, ls_builder *b) {
    size_t nodes = model->graph.node_count, parameters = model->graph.parameter_count;
    ls_family family = model->architecture->family;
    ls_status status =
        family == LS_ENCODER || family == LS_DECODER
            ? ls_sentence_build(&model->sentence, b, &model->encoder)
            : ls_fail(LS_ERR_UNSUPPORTED, "the model in %s is %s, which does not embed texts", model->folder,
                      family == LS_VISION ? "an image model" : "an encoder-decoder");
    if (status != LS_ERR_UNSUPPORTED)
        return status;
    model->graph.status = LS_OK;
    model->graph.node_count = nodes;
    model->graph.parameter_count = parameters;
    model->sentence.embedding = 0;
    for (size_t i = 0; i < model->sentence.dense_count; i++)
        model->sentence.dense[i].end = 0;
    model->why_no_embedding = ls_format("%s", ls_last_error());
    return model->why_no_embedding ? LS_OK : ls_fail_nomem();
}

static ls_status build_graph(ls_model *model) {
    ls_builder b = {.graph = &model->graph,
                    .config = model->config,
                    .folder = model->folder,
                    .file = model->config_name,
                    .dropout = 0,
                    .tensors = model->tensors};
    if (model->architecture->family == LS_VISION)
        LS_TRY(ls_preprocessor_load(&model->preprocessor, model->folder, model->config, 0));
    b.image = (ls_image_size){model->preprocessor.height, model->preprocessor.width};
    model->encoder = model->architecture->encode(&b);
    LS_TRY(model->graph.status);
    ls_stored_parameter surplus;
    if (ls_model_find(model, model->tensors, &b.next_layer, &surplus) == LS_OK ||
        (b.next_source_layer.parts &&
         ls_model_find(model, model->tensors, &b.next_source_layer, &surplus) == LS_OK))
        return ls_fail(LS_ERR_FORMAT, "%s has more layers than config.json says: it holds %s",
                       surplus.parts[0]->path, surplus.parts[0]->name);
    LS_TRY(build_embedding(model, &b));

    const json_t *by_id = json_object_get(model->config, "id2label");
    size_t labels = json_object_size(by_id) ? json_object_size(by_id)
                                            : ls_config_size(&b, "num_labels", 2, LS_MAX_LABELS);
    ls_head_kind kind = head_kind(model, &b, labels);
    if (kind == LS_HEAD_LANGUAGE)
        model->why_no_head =
            "is a language model, which generates text; to classify with it, train a head first";
    else if (kind == LS_HEAD_NONE)
        model->why_no_head = model->architecture->family != LS_VISION
                                 ? "has no head for classifying texts; train one first"
                                 : "has no head for classifying images; train one first";
    else
        LS_TRY(read_labels(model, by_id, labels));
    model->head = ls_head_build(&b, model->architecture, &model->encoder, kind, labels);
    return model->graph.status;
}

static ls_status read_config(ls_model *model, const char *folder, const char *name) {
    LS_TRY(ls_model_place(model, folder, name));
    LS_TRY(ls_json_load(&model->config, folder, name, JSON_OBJECT, true));
    return choose_architecture(model);
}

static ls_status build(ls_model *model) {
    LS_TRY(build_graph(model));
    LS_TRY(ls_model_bind_parameters(model));
    if (model->architecture->next_token)
        LS_TRY(ls_generation_config_read(&model->generation, model->folder, model->config,
                                         model->encoder.vocabulary, model->tensors != NULL));
    return ls_model_fit_tokenizer(model);
}

static ls_status load_folder(ls_model *model, const char *folder) {
    if (!ls_is_folder(folder))
        return ls_fail(LS_ERR_NOT_FOUND, "%s is not a folder", folder);
    LS_TRY(read_config(model, folder, "config.json"));
    LS_TRY(ls_safetensors_open(&model->tensors, folder));
    return build(model);
}

static ls_status load_config(ls_model *model, const char *path, const char *tokenizer_folder) {
    if (!ls_is_file(path))
        return ls_fail(LS_ERR_NOT_FOUND, "%s is not a file", path);
    const char *slash = strrchr(path, '/');
    ls_path folder = {"."};
    if (slash)
        LS_TRY(ls_path_format(&folder, "%.*s", (int)LS_MAX(slash - path, (ptrdiff_t)1), path));
    LS_TRY(read_config(model, folder.text, slash ? slash + 1 : path));
    LS_TRY(ls_model_choose_tokenizer(model, tokenizer_folder));
    return build(model);
}

static ls_status load(ls_model **out, const char *path, bool has_weights, const char *tokenizer_folder) {
    ls_model *model = ls_alloc(1, sizeof *model);
    if (!model)
        return ls_fail_nomem();
    fenv_t callers = ls_float_env_enter();
    ls_status status = has_weights ? load_folder(model, path) : load_config(model, path, tokenizer_folder);
    status = ls_float_env_leave(&callers, status);
    if (status == LS_OK)
        *out = model;
    else
        ls_model_free(model);
    return status;
}

ls_status ls_model_load(ls_model **out, const char *folder) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(folder);
    return load(out, folder, true, NULL);
}

ls_status ls_model_load_config(ls_model **out, const char *path, const char *tokenizer_folder) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(path);
    return load(out, path, false, tokenizer_folder);
}
