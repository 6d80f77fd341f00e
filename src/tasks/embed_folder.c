/* The sentence-transformers folder that the task embed trains and saves. */
#include "core/files.h"
#include "tasks/embed.h"

/* What transformers' bare model calls its pooler; NULL if it has none. */
static const char *pooler_name(ls_builder *b, const ls_architecture *architecture) {
    if (architecture == &ls_albert)
        return "pooler";
    bool has_one = architecture == &ls_bert || architecture == &ls_mpnet || architecture == &ls_roberta ||
                   architecture == &ls_xlm_roberta ||
                   (architecture == &ls_mobilebert && ls_config_flag(b, "classifier_activation", true));
    return has_one ? "pooler.dense" : NULL;
}

/* No embedding reads the pooler. It is only carried along, so that AutoModel misses no weight. */
static void carry_pooler(ls_builder *b, const ls_architecture *architecture, const ls_encoder *encoder) {
    const char *name = pooler_name(b, architecture);
    size_t first = b->graph->parameter_count;
    if (name)
        ls_block_pooler(b, encoder, ls_scope_format("%s%s", architecture->prefix, name).text);
    for (size_t i = first; i < b->graph->parameter_count; i++)
        b->graph->parameters[i].frozen[0] = true;
}

ls_status ls_embed_build_modules(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    ls_graph *graph = b->graph;
    size_t first = graph->parameter_count;
    LS_TRY(graph->status);
    ls_sentence sentence;
    ls_status status = ls_sentence_build(
        &sentence, &(ls_builder){.graph = graph, .folder = task->model->absolute_folder}, encoder);
    bool same = json_equal(sentence.modules, task->model->sentence.modules);
    task->outputs[0] = sentence.embedding;
    ls_sentence_release(&sentence);
    LS_TRY(status);
    if (!same)
        return ls_fail(LS_ERR_FORMAT, "the modules of %s have changed since it was loaded",
                       task->model->folder);
    task->module_parameters = graph->parameter_count - first;

    const ls_sentence *loaded = &task->model->sentence;
    for (const ls_dense_module *dense = loaded->dense; dense < loaded->dense + loaded->dense_count; dense++)
        for (size_t i = dense->first; i < dense->end; i++)
            snprintf(graph->parameters[i].names[0], LS_MAX_NAME, "%zu_Dense/linear.%s", dense->place,
                     graph->parameters[i].role == LS_ROLE_BIAS ? "bias" : "weight");
    carry_pooler(b, task->model->architecture, encoder);
    return graph->status;
}

/* A module's folder gets the usual name, whatever it had, so that a later model can replace it. */
static ls_status add_module(json_t *files, json_t *list, const json_t *module) {
    size_t place = json_array_size(list);
    const char *type = json_string_value(json_object_get(module, "type"));
    ls_scope name = ls_scope_format("%zu", place),
             folder = ls_scope_format("%zu_%s", place, strrchr(type, '.') + 1);
    if (json_array_append_new(list, json_pack("{s:i, s:s, s:s, s:s}", "idx", (int)place, "name", name.text,
                                              "path", place ? folder.text : "", "type", type)) != 0)
        return ls_fail_nomem();
    json_t *config = json_object_get(module, "config");
    return config ? ls_json_add_file(files, ls_scope_format("%s/config.json", folder.text).text,
                                     json_deep_copy(config))
                  : LS_OK;
}

static ls_status describe_modules(const ls_model *model, json_t *files) {
    json_t *modules =
        json_array_size(model->sentence.modules) >= 2
            ? json_deep_copy(model->sentence.modules)
            : json_pack("[{s:s}, {s:s, s:{s:I, s:b, s:o*}}]", "type",
                        "sentence_transformers.models.Transformer", "type",
                        "sentence_transformers.models.Pooling", "config", "word_embedding_dimension",
                        (json_int_t)model->encoder.width, "pooling_mode_mean_tokens", !model->encoder.causal,
                        "pooling_mode_lasttoken", model->encoder.causal ? json_true() : NULL);
    json_t *list = json_array();
    ls_status status = modules && list ? LS_OK : ls_fail_nomem();
    for (size_t i = 0; status == LS_OK && i < json_array_size(modules); i++)
        status = add_module(files, list, json_array_get(modules, i));
    if (status == LS_OK)
        status = ls_json_add_file(files, "modules.json", json_incref(list));
    json_decref(list);
    json_decref(modules);
    return status;
}

/* A copy of `base`, which may be no object, with `changes`, which it takes over. NULL if memory runs out. */
static json_t *changed(const json_t *base, json_t *changes) {
    json_t *copy = json_is_object(base) ? json_deep_copy(base) : json_object();
    if (json_object_update_new(copy, changes) == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

ls_status ls_embed_warn_of_lost_prompts(const ls_task *task) {
    static const char *const names[] = {"query", "document"};
    const ls_embed_task *own = task->own;
    const json_t *prompts = json_object_get(task->model->sentence.settings, "prompts");
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        const char *was = json_string_value(json_object_get(prompts, names[i]));
        if (was && *was && strcmp(was, own->prompts[i].text) != 0)
            LS_TRY(ls_warn(
                task->warnings,
                "the model's prompt \"%s\" is \"%.80s\", but this run trains with \"%.80s\" and saves "
                "that in its place; --%sprompt-name %s keeps it",
                names[i], was, own->prompts[i].text, i ? "pair-" : "", names[i]));
    }
    return LS_OK;
}

static json_t *describe_settings(const ls_task *task) {
    const ls_embed_task *own = task->own;
    const json_t *settings = task->model->sentence.settings;
    const char *query = own->prompts[0].text, *document = own->prompts[1].text;
    json_t *prompts = changed(json_object_get(settings, "prompts"),
                              json_pack("{s:s, s:s}", "query", query, "document", document));
    return changed(settings, json_pack("{s:o, s:s?, s:s, s:b}", "prompts", prompts, "default_prompt_name",
                                       *query && strcmp(query, document) == 0 ? "query" : NULL,
                                       "similarity_fn_name", "cosine", LS_TRAINED_PROMPTS, true));
}

ls_status ls_embed_describe(const ls_task *task, json_t *config, json_t *files) {
    const ls_model *model = task->model;
    json_t *class = json_sprintf("%sModel", model->architecture->class_stem);
    if (json_object_set_new(config, "architectures", json_pack("[o]", class)) != 0)
        return ls_fail_nomem();
    LS_TRY(describe_modules(model, files));
    LS_TRY(ls_json_add_file(files, "config_sentence_transformers.json", describe_settings(task)));
    return ls_json_add_file(files, "sentence_bert_config.json",
                            json_pack("{s:I, s:b}", "max_seq_length", (json_int_t)task->max_length,
                                      "do_lower_case", model->sentence.lower_case));
}
