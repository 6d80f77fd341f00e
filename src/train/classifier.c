/* From a model and labelled texts to a trainer's subject. */
#include "train/trainer.h"

#include <inttypes.h>

static ls_status choose_labels(ls_trainer *trainer, const ls_dataset *train) {
    ls_classifier *classifier = &trainer->classifier;
    if (train->count == 0)
        return ls_fail(LS_ERR_FORMAT, "%s has no samples", train->name);
    if (!trainer->course.recipe.new_head)
        LS_TRY(ls_labels_of_model(&classifier->labels, classifier->model));
    LS_TRY(ls_labels_merge(&classifier->labels, train, &trainer->warnings));
    trainer->subject.classes = classifier->labels.count;
    return ls_course_choose_rates(&trainer->course, classifier->model->encoder.width, classifier->labels.kept == 0);
}

static ls_status tokenize(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval) {
    ls_classifier *classifier = &trainer->classifier;
    ls_samples *samples = &trainer->subject.samples;
    const ls_tokenizer *tokenizer = classifier->model->tokenizer;
    size_t max_length;
    LS_TRY(ls_model_choose_length(classifier->model, trainer->course.recipe.max_length, &max_length));
    trainer->course.recipe.max_length = (int32_t)max_length;
    LS_TRY(ls_classify_prepare(samples, tokenizer, train, max_length, &classifier->labels, train->name));
    if (eval)
        LS_TRY(ls_classify_prepare(&classifier->eval, tokenizer, eval, max_length, &classifier->labels, train->name));
    uint64_t truncated = samples->truncated + classifier->eval.truncated;
    if (!truncated)
        return LS_OK;
    return ls_warn(&trainer->warnings, "%" PRIu64 " of %zu texts were cut at the maximum length of %zu tokens",
                   truncated, samples->count + classifier->eval.count, max_length);
}

static bool weighs_classes(const ls_recipe *recipe) {
    return recipe->balance_classes || recipe->class_weight_count;
}

static ls_status build_graph(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    ls_classifier *classifier = &trainer->classifier;
    const ls_model *model = classifier->model;
    ls_subject *subject = &trainer->subject;
    ls_graph *graph = &subject->graph;
    graph->precision = trainer->course.precision;
    ls_builder b = {.graph = graph, .config = model->config, .folder = model->folder, .dropout = recipe->dropout};
    ls_encoder encoder = model->architecture->encode(&b);
    classifier->encoder_parameters = graph->parameter_count;
    ls_head head = ls_build_head(&b, model->architecture, &encoder, subject->classes);
    LS_TRY(graph->status);

    subject->losses = head.losses;
    if (weighs_classes(recipe) || recipe->label_smoothing > 0) {
        const ls_node plain = graph->nodes[head.losses];
        ls_value weights = weighs_classes(recipe) ? ls_float_input(graph, LS_INPUT_CLASS_WEIGHTS, LS_ROWS_FIXED, subject->classes) : 0;
        subject->losses = ls_weighted_cross_entropy(graph, plain.in[0], plain.in[1], weights, (float)recipe->label_smoothing);
    }
    subject->head_parameters = LS_LAST_LAYER_PARAMETERS;
    subject->first_weights = (ls_weight_source){.read = ls_read_initial_weight, .user = trainer};
    return ls_classify_compile(&classifier->eval_plan, graph, &head, &trainer->layout);
}

ls_status ls_classifier_build(ls_trainer *trainer, const ls_model *model, const ls_dataset *train,
                              const ls_dataset *eval) {
    if (eval && trainer->course.recipe.eval_fraction > 0)
        return ls_fail(LS_ERR_ARGUMENT, "give evaluation data or a fraction to hold out, not both");
    trainer->classifier.model = model;
    LS_TRY(choose_labels(trainer, train));
    LS_TRY(tokenize(trainer, train, eval));
    LS_TRY(ls_prepare_model_files(&trainer->classifier, trainer->course.recipe.max_length));
    return build_graph(trainer);
}

/* As scikit-learn: the mean size of the classes that occur, over the class's own. */
static ls_status balance(const ls_trainer *trainer, float *weights) {
    size_t classes = trainer->subject.classes, present = 0, *sizes = ls_alloc(classes, sizeof *sizes);
    if (!sizes)
        return ls_fail_nomem();
    const ls_sampler *sampler = &trainer->sampler;
    for (size_t i = 0; i < sampler->training_count; i++)
        present += sizes[trainer->subject.samples.labels[sampler->training[i]]]++ == 0;
    for (size_t id = 0; id < classes; id++)
        if (sizes[id])
            weights[id] *= (float)((double)sampler->training_count / (double)(present * sizes[id]));
    ls_free(sizes);
    return LS_OK;
}

static ls_status weigh_classes(ls_trainer *trainer, const ls_dataset *train) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_labels *labels = &trainer->classifier.labels;
    float *weights = trainer->classifier.class_weights = ls_alloc(labels->count, sizeof *weights);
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
            return ls_fail(LS_ERR_ARGUMENT, "there is a weight for the class \"%s\", which is not in %s; \"%s\" is one that is",
                           given->label, train->name, labels->names[0]);
        if (!(given->weight >= 1e-6 && given->weight <= 1e6))
            return ls_fail(LS_ERR_ARGUMENT, "the weight of the class \"%s\" is %g; it must be from 1e-6 to 1e6",
                           given->label, given->weight);
        weights[id] = (float)given->weight;
    }
    trainer->subject.samples.class_weights = weights;
    return recipe->balance_classes ? balance(trainer, weights) : LS_OK;
}

ls_status ls_classifier_complete(ls_trainer *trainer, const ls_dataset *train) {
    const ls_sampler *sampler = &trainer->sampler;
    if (sampler->held_out_count)
        LS_TRY(ls_samples_gather(&trainer->classifier.eval, &trainer->subject.samples, sampler->held_out, sampler->held_out_count));
    return weighs_classes(&trainer->course.recipe) ? weigh_classes(trainer, train) : LS_OK;
}

void ls_classifier_release(ls_classifier *classifier) {
    ls_labels_release(&classifier->labels);
    ls_free(classifier->class_weights);
    ls_plan_release(&classifier->eval_plan);
    ls_samples_release(&classifier->eval);
    json_decref(classifier->files);
}
