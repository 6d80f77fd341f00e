#include "train/adapter.h"

#include "train/parameters.h"

#include <math.h>

static const char *name_of(const ls_graph *graph, const ls_lora_term *term) {
    return graph->parameters[term->parameter].names[term->part];
}

static bool is_chosen(const ls_recipe *recipe, const char *name) {
    for (size_t i = 0; i < recipe->lora_target_count; i++)
        if (ls_name_matches(recipe->lora_targets[i], name))
            return true;
    return recipe->lora_target_count == 0;
}

static ls_status choose_terms(ls_lora *lora, const ls_recipe *recipe, const ls_graph *graph) {
    for (size_t i = 0; i < recipe->lora_target_count; i++) {
        const char *pattern = recipe->lora_targets[i];
        LS_REQUIRE(pattern);
        size_t t = 0;
        while (t < lora->count && !ls_name_matches(pattern, name_of(graph, &lora->terms[t])))
            t++;
        if (t == lora->count)
            return ls_fail(LS_ERR_ARGUMENT,
                           "the LoRA target \"%s\" matches no linear layer below the head; the model's have "
                           "names such as %s and %s",
                           pattern, name_of(graph, lora->terms), name_of(graph, &lora->terms[t - 1]));
    }
    size_t kept = 0;
    for (size_t t = 0; t < lora->count; t++)
        if (is_chosen(recipe, name_of(graph, &lora->terms[t])))
            lora->terms[kept++] = lora->terms[t];
    lora->count = kept;
    return LS_OK;
}

/* A head for labels is often new, so it is trained whole. */
bool ls_adapter_holds(const ls_trainer *trainer, size_t parameter) {
    const ls_task *task = &trainer->tuning.task;
    if (!task->lora.count)
        return false;
    return task->labels.count ? parameter >= trainer->tuning.encoder_parameters
                              : parameter >= task->lora.first_parameter;
}

/* PEFT matches the end of a module's name, so without its prefix a name serves with a head or without. */
static json_t *module_name(const ls_task *task, const char *name) {
    const char *prefix = task->model->architecture->prefix;
    name += strncmp(name, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    return json_stringn(name, (size_t)ls_module_name_length(name));
}

static const char *peft_task(const ls_task *task) {
    if (task->kind->head == LS_HEAD_LANGUAGE)
        return task->model->architecture->family == LS_DECODER ? "CAUSAL_LM" : "SEQ_2_SEQ_LM";
    return task->kind->head == LS_HEAD_NONE    ? "FEATURE_EXTRACTION"
           : task->kind->head == LS_HEAD_TOKEN ? "TOKEN_CLS"
                                               : "SEQ_CLS";
}

/* PEFT saves the whole of a module called "classifier", and cannot also wrap the layers within it. */
static json_t *describe_head(const ls_trainer *trainer) {
    const ls_task *task = &trainer->tuning.task;
    json_t *names = json_array();
    for (size_t i = 0; names && i < task->lora.first_parameter; i++) {
        const char *name = trainer->subject.graph.parameters[i].names[0];
        if (!ls_adapter_holds(trainer, i))
            continue;
        json_t *module = strncmp(name, "classifier.", strlen("classifier.")) == 0 ? json_string("classifier")
                                                                                  : module_name(task, name);
        if (json_equal(module, json_array_get(names, json_array_size(names) - 1))) {
            json_decref(module);
        } else if (json_array_append_new(names, module) != 0) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

/* Its name on the hub if it came from there, and otherwise its folder. */
static json_t *describe_base(const ls_model *model) {
    if (!ls_model_revision(model))
        return json_string(model->absolute_folder);
    const char *name = strstr(model->absolute_folder, "/models--") + strlen("/models--");
    const char *end = strchr(name, '/'), *dashes = strstr(name, "--");
    return dashes && dashes < end
               ? json_sprintf("%.*s/%.*s", (int)(dashes - name), name, (int)(end - dashes - 2), dashes + 2)
               : json_stringn(name, (size_t)(end - name));
}

static ls_status describe(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    ls_task *task = &trainer->tuning.task;
    const ls_lora *lora = &task->lora;
    json_t *modules = json_array(), *targets = json_array();
    int failed = 0;
    for (size_t t = 0; t < lora->count; t++)
        failed |= json_array_append_new(modules,
                                        module_name(task, name_of(&trainer->subject.graph, &lora->terms[t])));
    for (size_t i = 0; i < recipe->lora_target_count; i++)
        failed |= json_array_append_new(targets, json_string(recipe->lora_targets[i]));

    task->settings = task->settings ? task->settings : json_object();
    failed |= json_object_update_new(task->settings,
                                     json_pack("{s:i, s:f, s:f, s:o}", "lora_rank", recipe->lora_rank,
                                               "lora_alpha", recipe->lora_alpha, "lora_dropout",
                                               recipe->lora_dropout, "lora_targets", targets));
    json_t *config =
        json_pack("{s:s, s:s, s:o?, s:s?, s:i, s:f, s:f, s:s, s:b, s:b, s:o, s:o}", "peft_type", "LORA",
                  "task_type", peft_task(task), "base_model_name_or_path", describe_base(task->model),
                  "revision", ls_model_revision(task->model), "r", recipe->lora_rank, "lora_alpha",
                  recipe->lora_alpha, "lora_dropout", recipe->lora_dropout, "bias", "none", "fan_in_fan_out",
                  lora->terms[0].stored_by_input, "inference_mode", true, "target_modules", modules,
                  "modules_to_save", describe_head(trainer));
    LS_TRY(ls_json_add_file(trainer->tuning.files, LS_ADAPTER_FOLDER "adapter_config.json", config));
    return failed ? ls_fail_nomem() : LS_OK;
}

/* A language model's head stays frozen, so one with fresh weights would never learn. */
static ls_status check_head_is_trained(const ls_trainer *trainer) {
    const ls_model *model = trainer->tuning.task.model;
    const ls_graph *graph = &trainer->subject.graph;
    for (size_t i = trainer->tuning.encoder_parameters; i < graph->parameter_count; i++) {
        ls_stored_parameter stored;
        ls_status status = ls_model_find(model, model->tensors, &graph->parameters[i], &stored);
        if (status == LS_ERR_NOT_FOUND)
            return ls_fail(LS_ERR_ARGUMENT, "the model in %s has no %s, and LoRA would not train a new one",
                           model->folder, graph->parameters[i].names[0]);
        LS_TRY(status);
    }
    return LS_OK;
}

ls_status ls_adapter_attach(ls_trainer *trainer, size_t encoder_nodes) {
    const ls_recipe *recipe = &trainer->course.recipe;
    ls_task *task = &trainer->tuning.task;
    ls_graph *graph = &trainer->subject.graph;
    if (!recipe->lora_rank)
        return LS_OK;
    if (task->model->architecture->family == LS_VISION)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "LoRA is for text models; to train less of this one, freeze layers");
    if (!task->model->tensors)
        return ls_fail(LS_ERR_ARGUMENT,
                       "LoRA adapts a trained model, and a bare configuration has no weights");
    if (task->kind->head == LS_HEAD_LANGUAGE)
        LS_TRY(check_head_is_trained(trainer));
    task->lora = (ls_lora){.rank = (size_t)recipe->lora_rank,
                           .scale = (float)(recipe->lora_alpha / recipe->lora_rank),
                           .dropout_rate = (float)recipe->lora_dropout};
    LS_TRY(ls_lora_find_terms(&task->lora, graph, encoder_nodes));
    LS_REQUIRE(task->lora.terms); /* every text model has linear layers */
    LS_TRY(choose_terms(&task->lora, recipe, graph));
    ls_value kept[] = {task->outputs[0], task->outputs[1], task->losses};
    LS_TRY(ls_lora_insert(&task->lora, &(ls_program){graph, kept, LS_COUNT(kept), graph->node_count}));
    memcpy(task->outputs, kept, sizeof task->outputs);
    task->losses = kept[2];
    for (size_t i = 0; i < graph->parameter_count; i++)
        for (size_t part = 0; part < graph->parameters[i].parts; part++)
            graph->parameters[i].frozen[part] |= !ls_adapter_holds(trainer, i);
    return describe(trainer);
}

/* As in PEFT, A is uniform within 1 / sqrt(inputs), and B is zero, so that the model starts unchanged. */
void ls_adapter_fresh_values(const ls_trainer *trainer, size_t parameter, float *values) {
    const ls_parameter *factor = &trainer->subject.graph.parameters[parameter];
    bool is_b = (parameter - trainer->tuning.task.lora.first_parameter) % 2;
    ls_random_key key = ls_tensor_key(trainer->course.recipe.seed, factor->names[0]);
    for (size_t i = 0; i < ls_parameter_size(factor); i++)
        values[i] = is_b ? 0
                         : (float)(((double)(ls_random_bits(key, i, 0) >> 11) * 0x1p-52 - 1) /
                                   sqrt((double)factor->width));
}

/* values[height, width] += scale left right.  left: `left_row` floats between rows, `left_step` within one */
static void add_product(float *values, size_t height, size_t width, const ls_lora *lora, const float *left,
                        size_t left_row, size_t left_step, const float *restrict right, float *restrict sum) {
    for (size_t row = 0; row < height; row++, values += width) {
        memset(sum, 0, width * sizeof *sum);
        for (size_t r = 0; r < lora->rank; r++)
            for (size_t i = 0; i < width; i++)
                sum[i] += left[row * left_row + r * left_step] * right[r * width + i];
        for (size_t i = 0; i < width; i++)
            values[i] += lora->scale * sum[i];
    }
}

/* One that is frozen has only its packed copies. */
static ls_status read_factor(const ls_trainer *trainer, const ls_weight *factor, float *values) {
    ls_device *device = trainer->frame.device;
    if (factor->views[LS_VIEW_VALUE].buffer)
        return device->download(device, values, factor->views[LS_VIEW_VALUE],
                                ls_parameter_size(factor->parameter) * sizeof *values);
    ls_adapter_fresh_values(trainer, (size_t)(factor - trainer->weights.list), values);
    return LS_OK;
}

/* `room` holds A and B, another B, and a row. */
static ls_status merge(const ls_trainer *trainer, const ls_lora_term *term, const ls_weight *factors,
                       float *values, float *room) {
    const ls_lora *lora = &trainer->tuning.task.lora;
    size_t inputs = factors[0].parameter->width, outputs = factors[1].parameter->part_height,
           rank = lora->rank;
    float *a = room, *b = a + rank * inputs, *b_transposed = b + outputs * rank,
          *sum = b_transposed + outputs * rank;
    LS_TRY(read_factor(trainer, &factors[0], a));
    LS_TRY(read_factor(trainer, &factors[1], b));
    if (!term->stored_by_input) {
        add_product(values, outputs, inputs, lora, b, rank, 1, a, sum);
        return LS_OK;
    }
    for (size_t i = 0; i < outputs * rank; i++)
        b_transposed[i % rank * outputs + i / rank] = b[i];
    add_product(values, inputs, outputs, lora, a, 1, inputs, b_transposed, sum);
    return LS_OK;
}

ls_status ls_adapter_merge(const ls_trainer *trainer, size_t parameter, size_t part, float *values) {
    const ls_lora *lora = &trainer->tuning.task.lora;
    const ls_lora_term *term = ls_lora_term_for(lora, parameter, part);
    if (!term)
        return LS_OK;
    const ls_weight *factors =
        &trainer->weights.list[lora->first_parameter + 2 * (size_t)(term - lora->terms)];
    float *room =
        ls_alloc(3 * (ls_parameter_size(factors[0].parameter) + ls_parameter_size(factors[1].parameter)),
                 sizeof *room);
    ls_status status = room ? merge(trainer, term, factors, values, room) : ls_fail_nomem();
    ls_free(room);
    return status;
}
