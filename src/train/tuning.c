/* From a model and a task's data to a trainer's subject. */
#include "runtime/layout.h"
#include "train/adapter.h"

#include <inttypes.h>

enum {
    LEAN_TOKENS = 512 /* enough to repay packing the weights for each chunk */
};

static ls_status open_task(ls_trainer *trainer, const ls_model *model, const ls_dataset *train) {
    ls_recipe *recipe = &trainer->course.recipe;
    ls_task *task = &trainer->tuning.task;
    *task = (ls_task){.kind = model->own ? &ls_task_graph : trainer->course.task,
                      .model = model,
                      .recipe = recipe,
                      .options = {.prompt = recipe->prompt,
                                  .prompt_name = recipe->prompt_name,
                                  .max_length = recipe->max_length,
                                  .pair_prompt = recipe->pair_prompt,
                                  .pair_prompt_name = recipe->pair_prompt_name},
                      .warnings = &trainer->warnings};
    LS_TRY(ls_task_open(task, train));
    recipe->task = task->kind->name;
    recipe->max_length = (int32_t)task->max_length;
    if (!recipe->sampler && !recipe->custom_sampler)
        recipe->sampler = task->usual_sampler;
    if (recipe->group_size == LS_AUTO && task->usual_group_size)
        recipe->group_size = task->usual_group_size;
    trainer->subject.classes = task->kind->head == LS_HEAD_SINGLE_LABEL ? task->labels.count : 0;

    /* docs/training.md has the experiments behind these. */
    size_t width = model->encoder.width;
    double usual = task->usual_learning_rate > 0 ? task->usual_learning_rate
                   : width <= 512                ? 2e-4
                   : width <= 768                ? 1e-4
                                                 : 3e-5;
    usual *= recipe->lora_rank ? 10 : 1;
    bool new_layer = task->labels.count > 0 && task->labels.kept == 0;
    return ls_course_choose_rates(&trainer->course, usual, new_layer ? 1e-2 : usual);
}

static ls_status tokenize(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval) {
    ls_tuning *tuning = &trainer->tuning;
    ls_samples *samples = &trainer->subject.samples;
    LS_TRY(ls_task_encode(&tuning->task, samples, train, train->name));
    if (eval)
        LS_TRY(ls_task_encode(&tuning->task, &tuning->eval, eval, train->name));
    if (eval && tuning->task.kind->metric_names_for)
        tuning->task.metric_names = tuning->task.kind->metric_names_for(&tuning->eval);
    if (eval && !samples->segments.count != !tuning->eval.segments.count)
        return ls_fail(LS_ERR_FORMAT, "one of %s and %s has pairs of texts, and the other has not",
                       train->name, eval->name);
    uint64_t truncated = samples->truncated + tuning->eval.truncated;
    if (!truncated)
        return LS_OK;
    return ls_warn(&trainer->warnings,
                   "%" PRIu64 " of %zu texts were cut at the maximum length of %zu tokens", truncated,
                   samples->count + tuning->eval.count, tuning->task.max_length);
}

/* A language model's weights and activations are large, and so are its chunks unless they are cut small. */
static bool is_lean(const ls_trainer *trainer) {
    const ls_samples *samples = &trainer->subject.samples;
    int32_t batch = trainer->course.recipe.batch_size, micro_batch = trainer->layout.micro_batch;
    size_t chunk = (size_t)(micro_batch ? LS_MIN(micro_batch, batch) : batch);
    if (trainer->pipeline && !micro_batch)
        chunk = ls_ceil_div(chunk, ls_layout_chunks(&trainer->layout));
    return trainer->tuning.task.kind->head == LS_HEAD_LANGUAGE &&
           chunk * ls_ceil_div(samples->tokens.count, samples->count) >= LEAN_TOKENS;
}

static ls_status build_graph(ls_trainer *trainer) {
    ls_tuning *tuning = &trainer->tuning;
    ls_task *task = &tuning->task;
    const ls_model *model = task->model;
    ls_subject *subject = &trainer->subject;
    ls_graph *graph = &subject->graph;
    ls_builder b = {.graph = graph,
                    .config = model->config,
                    .folder = model->folder,
                    .image = task->image,
                    .tensors = model->tensors,
                    .dropout = trainer->course.recipe.dropout};
    ls_encoder encoder = model->architecture->encode(&b);
    tuning->encoder_parameters = graph->parameter_count;
    size_t encoder_nodes = graph->node_count;
    LS_TRY(task->kind->build(task, &b, &encoder));
    tuning->encoder_parameters += task->module_parameters;
    LS_TRY(ls_adapter_attach(trainer, encoder_nodes));
    subject->losses = task->losses;
    subject->head_parameters = task->head_parameters;
    subject->first_weights = (ls_weight_source){.read = ls_read_initial_weight, .user = trainer};
    task->lean = is_lean(trainer);
    return ls_task_compile(task, &tuning->eval_plan, graph, &trainer->layout);
}

ls_status ls_tuning_build(ls_trainer *trainer, const ls_model *model, const ls_dataset *train,
                          const ls_dataset *eval) {
    if (eval && trainer->course.recipe.eval_fraction > 0)
        return ls_fail(LS_ERR_ARGUMENT, "give evaluation data or a fraction to hold out, not both");
    LS_TRY(open_task(trainer, model, train));
    LS_TRY(tokenize(trainer, train, eval));
    LS_TRY(ls_prepare_model_files(&trainer->tuning));
    return build_graph(trainer);
}

/* As scikit-learn: the mean size of the classes that occur, over the class's own. */
static ls_status balance(const ls_trainer *trainer, float *weights) {
    size_t classes = trainer->tuning.task.labels.count, present = 0, total = 0,
           *sizes = ls_alloc(classes, sizeof *sizes);
    if (!sizes)
        return ls_fail_nomem();
    const ls_samples *samples = &trainer->subject.samples;
    for (size_t i = 0; i < trainer->sampler.training_count; i++) {
        size_t sample = trainer->sampler.training[i], start = samples->offsets[sample];
        const int32_t *targets = samples->tags.count ? samples->tags.ids + start : samples->labels + sample;
        for (size_t t = 0; t < (samples->tags.count ? samples->offsets[sample + 1] - start : 1); t++)
            if (targets[t] >= 0) {
                present += sizes[targets[t]]++ == 0;
                total++;
            }
    }
    for (size_t id = 0; id < classes; id++)
        if (sizes[id])
            weights[id] *= (float)((double)total / (double)(present * sizes[id]));
    ls_free(sizes);
    return LS_OK;
}

static ls_status weigh_classes(ls_trainer *trainer, const ls_dataset *train) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_labels *labels = &trainer->tuning.task.labels;
    float *weights = trainer->tuning.class_weights = ls_alloc(labels->count, sizeof *weights);
    if (!weights)
        return ls_fail_nomem();
    for (size_t id = 0; id < labels->count; id++)
        weights[id] = 1;
    for (size_t i = 0; i < recipe->class_weight_count; i++) {
        const ls_class_weight *given = &recipe->class_weights[i];
        LS_REQUIRE(given->label);
        size_t id = 0;
        while (id < labels->count && strcmp(labels->names[id], given->label) != 0)
            id++;
        if (id == labels->count)
            return ls_fail(
                LS_ERR_ARGUMENT,
                "there is a weight for the class \"%s\", which is not in %s; \"%s\" is one that is",
                given->label, train->name, labels->names[0]);
        if (!(given->weight >= 1e-6 && given->weight <= 1e6))
            return ls_fail(LS_ERR_ARGUMENT,
                           "the weight of the class \"%s\" is %g; it must be from 1e-6 to 1e6", given->label,
                           given->weight);
        weights[id] = (float)given->weight;
    }
    trainer->subject.samples.class_weights = weights;
    return recipe->balance_classes ? balance(trainer, weights) : LS_OK;
}

ls_status ls_tuning_complete(ls_trainer *trainer, const ls_dataset *train) {
    const ls_sampler *sampler = &trainer->sampler;
    if (sampler->held_out_count)
        LS_TRY(ls_samples_gather(&trainer->tuning.eval, &trainer->subject.samples, sampler->held_out,
                                 sampler->held_out_count));
    return ls_recipe_weighs_classes(&trainer->course.recipe) ? weigh_classes(trainer, train) : LS_OK;
}

void ls_tuning_release(ls_tuning *tuning) {
    ls_task_release(&tuning->task);
    ls_free(tuning->class_weights);
    ls_plan_release(&tuning->eval_plan);
    ls_samples_release(&tuning->eval);
    json_decref(tuning->files);
}
