#include "tasks/task.h"

ls_status ls_task_kind_find(const ls_task_kind **out, const char *name) {
    static const ls_task_kind *const kinds[] = {&ls_task_classify, &ls_task_multi_label, &ls_task_regress,
                                                &ls_task_tag,      &ls_task_embed,       &ls_task_lm,
                                                &ls_task_seq2seq,  &ls_task_image,       &ls_task_graph};
    for (size_t i = 0; i < LS_COUNT(kinds); i++) {
        *out = kinds[i];
        if (strcmp(name, kinds[i]->name) == 0)
            return LS_OK;
    }
    return ls_fail(LS_ERR_UNSUPPORTED,
                   "the task \"%.80s\" is not supported; classify, multi-label, regress, tag, embed, lm, "
                   "seq2seq and image are",
                   name);
}

static ls_status check_settings(const ls_task *task) {
    const ls_inference_options *o = &task->options;
    const ls_recipe *r = task->recipe;
    const char *prompts = "prompts are for embeddings, and a plain one for seq2seq";
    const char *losses =
        "class weights and label smoothing are for the tasks classify, tag and image, and the "
        "latter for seq2seq";
    const struct {
        bool given;
        ls_task_setting setting;
        const char *use;
    } settings[] = {
        {o->prompt != NULL, LS_TAKES_PROMPT, prompts},
        {o->prompt_name || o->pair_prompt || o->pair_prompt_name, LS_TAKES_OTHER_PROMPTS, prompts},
        {r && (r->similarity_scale != LS_AUTO || r->max_score != LS_AUTO), LS_TAKES_SIMILARITY,
         "a similarity scale or a maximum score is for the task embed"},
        {r && r->max_target_length, LS_TAKES_TARGET_LENGTH,
         "a maximum target length is for the task seq2seq"},
        {r && (r->image_size || r->no_crops || r->no_flips), LS_TAKES_AUGMENTATION,
         "an image size, crops and flips are for the task image"},
        {r && ls_recipe_weighs_classes(r), LS_TAKES_CLASS_WEIGHTS, losses},
        {r && r->label_smoothing > 0, LS_TAKES_SMOOTHING, losses},
    };
    for (size_t i = 0; i < LS_COUNT(settings); i++) {
        if (!settings[i].given || task->kind->takes & settings[i].setting)
            continue;
        if (settings[i].use == prompts)
            return ls_fail(LS_ERR_ARGUMENT, "%s; the task %s cannot take this one", prompts,
                           task->kind->name);
        return ls_fail(LS_ERR_ARGUMENT, "%s, not %s", settings[i].use, task->kind->name);
    }
    return LS_OK;
}

static ls_status check_model(const ls_task *task) {
    if (task->kind->reads == LS_SAMPLES_OF_NUMBERS && !task->model->own)
        return ls_fail(LS_ERR_ARGUMENT, "the task graph is for a model that ls_model_create() made");
    if (task->kind->reads == LS_SAMPLES_OF_TEXTS && !task->model->tokenizer)
        return ls_fail(LS_ERR_ARGUMENT, "the task %s is for texts; image models take the task image",
                       task->kind->name);
    return LS_OK;
}

static ls_status check_data(const ls_task *task, const ls_dataset *dataset) {
    if (dataset->count == 0)
        return ls_fail(LS_ERR_FORMAT, "%s has no samples", dataset->name);
    if (dataset->kind != task->kind->reads)
        return ls_fail(LS_ERR_ARGUMENT, "%s has %s, and the task %s needs %s%s", dataset->name,
                       ls_sample_kind_name(dataset->kind), task->kind->name,
                       ls_sample_kind_name(task->kind->reads),
                       dataset->files ? "; images take the task image" : "");
    return LS_OK;
}

ls_status ls_task_open(ls_task *task, const ls_dataset *dataset) {
    const ls_model *model = task->model;
    LS_TRY(check_settings(task));
    LS_TRY(check_model(task));
    LS_TRY(check_data(task, dataset));
    if (model->architecture->family != LS_VISION)
        LS_TRY(ls_model_choose_length(model, task->options.max_length, &task->max_length));
    bool forgets = task->recipe && task->recipe->new_head;
    if (model->head.kind == task->kind->head && !forgets)
        LS_TRY(ls_labels_of_model(&task->labels, model));
    else if (model->head.kind != LS_HEAD_NONE && !forgets)
        LS_TRY(
            ls_warn(task->warnings,
                    "the model's head is for the task %s, and this run's is %s, so its last layer is dropped",
                    ls_model_task(model), task->kind->name));
    task->outputs[0] = model->head.probabilities;
    task->outputs[1] = model->head.total_loss;
    return task->kind->open(task, dataset);
}

void ls_task_release(ls_task *task) {
    if (task->kind && task->kind->release)
        task->kind->release(task);
    ls_labels_release(&task->labels);
    json_decref(task->settings);
    ls_free(task->lora.terms);
    *task = (ls_task){0};
}

ls_status ls_task_encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                         const char *known_from) {
    LS_TRY(check_data(task, dataset));
    return task->kind->encode(task, samples, dataset, known_from);
}

ls_status ls_task_compile(const ls_task *task, ls_plan *plan, const ls_graph *graph,
                          const ls_layout *layout) {
    ls_plan_options options = {.outputs = {task->outputs[0], task->outputs[1]},
                               .output_count = task->outputs[1] ? 2 : 1,
                               .fuse = !layout->no_fuse,
                               .lean = task->lean};
    return ls_compile(plan, graph, &options);
}

ls_status ls_add_input(ls_samples *samples, const ls_model *model, ls_text first, const ls_text *second,
                       size_t max_length) {
    if (!second)
        return ls_samples_add_text(samples, model->tokenizer, first, max_length);
    size_t shortest = ls_tokenizer_pair_special_count(model->tokenizer) + 2, start = samples->tokens.count;
    if (max_length < shortest)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the maximum length is %zu, but a pair of texts needs at least %zu tokens", max_length,
                       shortest);
    LS_TRY(ls_samples_add_pair(samples, model->tokenizer, first, *second, max_length));
    for (size_t t = start; model->encoder.segments && t < samples->tokens.count; t++)
        if ((size_t)samples->segments.ids[t] >= model->encoder.segments)
            return ls_fail(LS_ERR_FORMAT,
                           "the tokenizer of %s marks a pair with token type %d, which its model lacks",
                           model->folder, samples->segments.ids[t]);
    return LS_OK;
}

ls_status ls_task_encode_inputs(const ls_task *task, ls_samples *samples, const ls_dataset *dataset) {
    size_t texts = dataset->records[0].text_count;
    for (size_t i = 0; i < dataset->count; i++) {
        if (dataset->records[i].text_count != texts || texts > 2)
            return ls_dataset_refuse(
                dataset, i, "the sample has %zu texts, but for the task %s all must have one, or all two",
                dataset->records[i].text_count, task->kind->name);
        ls_text last = ls_dataset_text(dataset, i, texts - 1);
        LS_TRY(ls_add_input(samples, task->model, ls_dataset_text(dataset, i, 0), texts == 2 ? &last : NULL,
                            task->max_length));
    }
    return LS_OK;
}

ls_status ls_task_build_head(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    const ls_recipe *recipe = task->recipe;
    ls_graph *graph = b->graph;
    ls_head head = ls_head_build(b, task->model->architecture, encoder, task->kind->head, task->labels.count);
    LS_TRY(graph->status);
    task->outputs[0] = head.probabilities;
    task->outputs[1] = head.total_loss;
    task->losses = head.losses;
    task->head_parameters = head.last_layer_parameters;
    if (!ls_recipe_weighs_classes(recipe) && recipe->label_smoothing == 0)
        return LS_OK;
    ls_value labels = graph->nodes[head.losses].in[1];
    ls_value weights = ls_recipe_weighs_classes(recipe)
                           ? ls_float_input(graph, LS_INPUT_CLASS_WEIGHTS, LS_ROWS_FIXED, task->labels.count)
                           : 0;
    task->losses =
        ls_weighted_cross_entropy(graph, head.logits, labels, weights, (float)recipe->label_smoothing);
    return graph->status;
}

ls_status ls_task_describe_head(const ls_task *task, json_t *config, json_t *files) {
    (void)files;
    static const char *const problems[] = {[LS_HEAD_SINGLE_LABEL] = "single_label_classification",
                                           [LS_HEAD_MULTI_LABEL] = "multi_label_classification",
                                           [LS_HEAD_REGRESSION] = "regression",
                                           [LS_HEAD_TOKEN] = NULL};
    json_t *by_id = json_object(), *by_name = json_object();
    int failed = 0;
    for (size_t id = 0; id < task->labels.count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        failed |= json_object_set_new(by_id, key, json_string(task->labels.names[id]));
        failed |= json_object_set_new(by_name, task->labels.names[id], json_integer((json_int_t)id));
    }
    const char *problem = problems[task->kind->head];
    json_t *class = json_sprintf("%sFor%sClassification", task->model->architecture->class_stem,
                                 problem ? "Sequence" : "Token");
    failed |= json_object_update_new(config, json_pack("{s:[o], s:o, s:o}", "architectures", class,
                                                       "id2label", by_id, "label2id", by_name));
    if (problem) /* json_pack()'s "s*" would leave it out if memory ran out */
        failed |= json_object_set_new(config, "problem_type", json_string(problem));
    return failed ? ls_fail_nomem() : LS_OK;
}
