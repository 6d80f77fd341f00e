/* One label for each image. */
#include "tasks/image.h"

enum {
    USUAL_GROUP_SIZE = 16,
    LEAST_STEADY_GROUP = 4,
    PIXELS_PER_TOKEN = 256 /* a ViT's patch; so many cost a ResNet about as much */
};

ls_chunk_limits ls_image_limits(ls_chunk_limits limits, const ls_preprocessor *preprocessor) {
    size_t tokens = ls_ceil_div(preprocessor->height * preprocessor->width, PIXELS_PER_TOKEN);
    limits.tokens = LS_MAX(limits.tokens / tokens, 1);
    return limits;
}

/* ImageNet has "daisy" and ids from 0, but a folder of flowers or of digits is another problem. So a head is
 * kept only if the data names at least half of its classes. */
static ls_status choose_labels(ls_task *task, const ls_dataset *dataset) {
    size_t used;
    LS_TRY(ls_labels_count_used(&task->labels, dataset, &used));
    if (2 * used < task->labels.count) {
        if (used)
            LS_TRY(ls_warn(task->warnings,
                           "%s uses only %zu of the model's %zu labels, so its last layer is replaced",
                           dataset->name, used, task->labels.count));
        ls_labels_release(&task->labels);
    }
    return ls_labels_merge(&task->labels, dataset, task->warnings);
}

static bool is_tiny(int32_t size) {
    return size > 0 && size < LEAST_STEADY_GROUP;
}

/* Such runs end without a fault, and the loss may even fall, but the model is poor. */
static ls_status warn_of_poor_groups(const ls_task *task) {
    const ls_recipe *recipe = task->recipe;
    const char *cause = is_tiny(recipe->batch_size) || is_tiny(recipe->group_size)
                            ? "these have very few images"
                        : recipe->sampler && strcmp(recipe->sampler, "sequential") == 0
                            ? "in a folder's order these have one class each"
                            : NULL;
    if (!cause || recipe->frozen_count)
        return LS_OK;
    return ls_warn(task->warnings,
                   "BatchNorm takes its statistics over each group of a batch, and %s; --freeze 'running_*' "
                   "keeps the model's own",
                   cause);
}

static ls_status prepare_training(ls_task *task, ls_image_source *source, const ls_dataset *dataset) {
    const ls_recipe *recipe = task->recipe;
    const ls_model *model = task->model;
    ls_preprocessor *p = &source->preprocessor;
    if (recipe->image_size < 0)
        return ls_fail(LS_ERR_ARGUMENT, "the image size is %d, but it cannot be negative",
                       recipe->image_size);
    if (recipe->max_length > 0)
        return ls_fail(LS_ERR_ARGUMENT, "an image model takes no maximum length; set the image size instead");
    bool is_resnet = strcmp(ls_model_architecture(model), "resnet") == 0;
    if (is_resnet)
        LS_TRY(warn_of_poor_groups(task));
    if (recipe->image_size)
        LS_TRY(ls_preprocessor_load(p, model->absolute_folder, model->config, (size_t)recipe->image_size));
    source->crops = !recipe->no_crops;
    source->flips = !recipe->no_flips;
    task->image = (ls_image_size){p->height, p->width};
    task->usual_group_size = USUAL_GROUP_SIZE;
    task->usual_learning_rate = is_resnet ? 5e-4 : 1e-4;
    task->settings = json_pack("{s:[ii], s:b, s:b}", "image_size", (int)p->height, (int)p->width, "crops",
                               source->crops, "flips", source->flips);
    return task->settings ? choose_labels(task, dataset) : ls_fail_nomem();
}

static ls_status open_image(ls_task *task, const ls_dataset *dataset) {
    static const char *const names[] = {"loss", "accuracy", "f1", NULL};
    const ls_model *model = task->model;
    task->metric_names = names;
    if (model->architecture->family != LS_VISION)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the task image needs a model such as ResNet or ViT, and the one in %s reads texts",
                       model->folder);
    ls_image_source *source = task->own = ls_alloc(1, sizeof *source);
    if (!source)
        return ls_fail_nomem();
    source->preprocessor = model->preprocessor;
    if (task->recipe)
        return prepare_training(task, source, dataset);
    if (model->head.kind != LS_HEAD_SINGLE_LABEL)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model in %s has no head that chooses one class; train one first", model->folder);
    return LS_OK;
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    const ls_image_survey *survey = &dataset->survey;
    if (survey->clipped && task->warnings)
        LS_TRY(ls_warn(task->warnings,
                       "%s is a 16-bit grey PNG, whose values above 255 are all read as white; convert it to "
                       "8 bits (such files: %zu)",
                       dataset->files[survey->first_clipped], survey->clipped));
    LS_TRY(ls_samples_add_image_files(samples, task->own, dataset));
    return ls_labels_assign(&task->labels, dataset, known_from, samples->labels);
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    const ls_image_source *source = task->own;
    ls_scoring smaller = *scoring;
    smaller.limits = ls_image_limits(scoring->limits, &source->preprocessor);
    return ls_task_classify.score(out, task, &smaller, samples);
}

static ls_status describe(const ls_task *task, json_t *config, json_t *files) {
    const ls_image_source *source = task->own;
    LS_TRY(ls_task_describe_head(task, config, files));
    json_t *class = json_sprintf("%sForImageClassification", task->model->architecture->class_stem);
    int failed = json_object_set_new(config, "architectures", json_pack("[o]", class));
    json_t *preprocessor = ls_preprocessor_json(&source->preprocessor);
    char *text = preprocessor ? ls_json_dump(preprocessor) : NULL;
    failed |= json_object_set_new(files, LS_PREPROCESSOR_FILE, json_string(text));
    ls_free(text);
    json_decref(preprocessor);
    return failed ? ls_fail_nomem() : LS_OK;
}

static void release(ls_task *task) {
    if (task->own)
        ls_image_source_release(task->own);
    ls_free(task->own);
}

const ls_task_kind ls_task_image = {.name = "image",
                                    .head = LS_HEAD_SINGLE_LABEL,
                                    .open = open_image,
                                    .encode = encode,
                                    .build = ls_task_build_head,
                                    .score = score,
                                    .describe = describe,
                                    .release = release,
                                    .reads = LS_SAMPLES_OF_IMAGES,
                                    .takes =
                                        LS_TAKES_CLASS_WEIGHTS | LS_TAKES_SMOOTHING | LS_TAKES_AUGMENTATION};
