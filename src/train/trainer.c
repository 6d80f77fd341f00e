#include "train/trainer.h"

#include "core/float_env.h"
#include "runtime/layout.h"

#include <inttypes.h>
#include <time.h>

/* Unless a micro-batch is given, a batch whose activations would exceed this is cut into chunks. */
#define ACTIVATION_BUDGET ((size_t)768 << 20)

static ls_status plan_course(ls_trainer *trainer, const ls_dataset *train, const ls_recipe *recipe) {
    ls_course *course = &trainer->course;
    LS_TRY(ls_course_plan(course, recipe, trainer->model, train->count));
    if (!course->recipe.new_head)
        LS_TRY(ls_labels_of_model(&trainer->labels, trainer->model));
    LS_TRY(ls_labels_merge(&trainer->labels, train, &trainer->warnings));
    ls_course_choose_rates(course, trainer->model, trainer->labels.kept == 0);
    if (course->recipe.warmup_steps >= (double)course->total_steps)
        return ls_warn(
            &trainer->warnings,
            "the warm-up of %.0f steps covers the whole run, so the learning rate never reaches its peak",
            course->recipe.warmup_steps);
    return LS_OK;
}

static ls_status prepare_data(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval) {
    const ls_tokenizer *tokenizer = trainer->model->tokenizer;
    size_t max_length = (size_t)trainer->course.recipe.max_length;
    LS_TRY(ls_classify_prepare(&trainer->train, tokenizer, train, max_length, &trainer->labels, train->name));
    if (eval)
        LS_TRY(
            ls_classify_prepare(&trainer->eval, tokenizer, eval, max_length, &trainer->labels, train->name));
    uint64_t truncated = trainer->train.truncated + trainer->eval.truncated;
    if (truncated)
        LS_TRY(ls_warn(&trainer->warnings,
                       "%" PRIu64 " of %zu texts were cut at the maximum length of %zu tokens", truncated,
                       trainer->train.count + trainer->eval.count, max_length));

    ls_recipe *recipe = &trainer->course.recipe;
    trainer->sampler = (ls_sampler){.name = recipe->sampler,
                                    .seed = recipe->seed,
                                    .batch_size = (size_t)recipe->batch_size,
                                    .samples = &trainer->train,
                                    .classes = trainer->labels.count};
    LS_TRY(ls_sampler_prepare(&trainer->sampler, &(ls_selection){.dataset = train}, &trainer->warnings));
    recipe->sampler = trainer->sampler.name;
    trainer->order_epoch = -1;
    trainer->data = json_pack("{s:o, s:o}", "train", ls_describe_dataset(train), "eval",
                              eval ? ls_describe_dataset(eval) : json_null());
    return trainer->data ? LS_OK : ls_fail_nomem();
}

static ls_status compile_plans(ls_trainer *trainer) {
    const ls_model *model = trainer->model;
    ls_graph graph = {.precision = trainer->course.precision};
    ls_builder b = {.graph = &graph,
                    .config = model->config,
                    .folder = model->folder,
                    .dropout = trainer->course.recipe.dropout};
    ls_encoder encoder = model->architecture->encode(&b);
    trainer->encoder_parameters = graph.parameter_count;
    ls_head head = ls_build_head(&b, model->architecture, &encoder, trainer->labels.count);

    ls_plan_options options = {.outputs = {head.total_loss},
                               .output_count = 1,
                               .losses = head.losses,
                               .fuse = !trainer->layout.no_fuse,
                               .recompute = trainer->layout.recompute};
    ls_status status = ls_compile(&trainer->step_plan, &graph, &options);
    if (status == LS_OK)
        status = ls_classify_compile(&trainer->eval_plan, &graph, &head, &trainer->layout);
    ls_graph_release(&graph);
    return status;
}

static ls_status choose_chunks(const ls_trainer *trainer, ls_chunk_limits *limits) {
    int32_t group_size = trainer->course.recipe.group_size, micro_batch = trainer->layout.micro_batch;
    if (micro_batch % group_size != 0 && micro_batch < trainer->course.recipe.batch_size)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the micro-batch is %d, but it must be a multiple of the group size, %d, for the "
                       "result to stay the same; try %d",
                       micro_batch, group_size, LS_MAX(micro_batch / group_size, 1) * group_size);
    size_t token_bytes = trainer->step_plan.region_width[LS_ROWS_TOKEN] * sizeof(float);
    *limits = micro_batch ? (ls_chunk_limits){(size_t)group_size, (size_t)micro_batch, SIZE_MAX}
                          : (ls_chunk_limits){(size_t)group_size, SIZE_MAX, ACTIVATION_BUDGET / token_bytes};
    return LS_OK;
}

static ls_status create_optimizer(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    const ls_weights *weights = &trainer->weights;
    if (!(trainer->rates = ls_alloc(weights->count, sizeof *trainer->rates)))
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++)
        for (size_t part = 0; part < LS_MAX_PARTS; part++) {
            trainer->rates[i].learning_rate[part] = i + LS_LAST_LAYER_PARAMETERS < weights->count
                                                        ? recipe->learning_rate
                                                        : recipe->head_learning_rate;
            trainer->rates[i].weight_decay[part] =
                weights->list[i].parameter->role == LS_ROLE_MATRIX ? recipe->weight_decay : 0;
        }
    trainer->updater = (ls_updater){.gradients = &trainer->gradients,
                                    .rule = trainer->course.rule,
                                    .rates = trainer->rates,
                                    .fuse = !trainer->layout.no_fuse};
    return ls_updater_prepare(&trainer->updater);
}

/* Sizes the buffers for the longest batch that the data could give. Only what is used becomes resident. */
static ls_status reserve_for_steps(ls_trainer *trainer) {
    const ls_samples *train = &trainer->train;
    ls_chunk_limits limits = trainer->gradients.limits;
    size_t longest = 0, samples = LS_MIN((size_t)trainer->course.recipe.batch_size, train->count);
    for (size_t i = 0; i < train->count; i++)
        longest = LS_MAX(longest, train->offsets[i + 1] - train->offsets[i]);
    LS_TRY(ls_samples_reserve(&trainer->batch, samples, LS_MIN(samples * longest, train->tokens.count)));
    samples = LS_MIN(samples, limits.samples);
    size_t tokens = LS_MIN(samples * longest, LS_MAX(limits.tokens, limits.unit * longest));
    return ls_frame_reserve(&trainer->frame, &trainer->step_plan, samples,
                            LS_MIN(tokens, train->tokens.count));
}

static ls_status set_up(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval,
                        const ls_recipe *recipe, const ls_layout *layout) {
    if (train->count == 0)
        return ls_fail(LS_ERR_FORMAT, "%s has no samples", train->name);
    LS_TRY(plan_course(trainer, train, recipe));
    trainer->progress.total_steps = trainer->course.total_steps;
    trainer->progress.steps_per_epoch = trainer->course.steps_per_epoch;
    trainer->frame = (ls_frame){.weights = &trainer->weights, .cancelled = &trainer->cancelled};
    LS_TRY(ls_layout_open_device(&trainer->frame.device, &trainer->layout, layout));
    LS_TRY(prepare_data(trainer, train, eval));
    LS_TRY(ls_describe_model(trainer));
    LS_TRY(compile_plans(trainer));

    trainer->gradients = (ls_gradients){.frame = &trainer->frame,
                                        .plan = &trainer->step_plan,
                                        .max_norm = (float)trainer->course.recipe.max_grad_norm};
    LS_TRY(choose_chunks(trainer, &trainer->gradients.limits));
    ls_device *device = trainer->frame.device;
    LS_TRY(ls_weights_load(&trainer->weights, device, &trainer->step_plan.graph,
                           (ls_weight_source){.read = ls_read_initial_weight, .user = trainer}));
    LS_TRY(ls_gradients_prepare(&trainer->gradients));
    LS_TRY(create_optimizer(trainer));
    return reserve_for_steps(trainer);
}

static ls_status finish_call(ls_trainer *trainer, const fenv_t *callers, ls_status status) {
    if (trainer->frame.device)
        trainer->frame.device->rest(trainer->frame.device);
    return ls_float_env_leave(callers, status);
}

ls_status ls_trainer_create(ls_trainer **out, const ls_model *model, const ls_dataset *train,
                            const ls_dataset *eval, const ls_recipe *recipe, const ls_layout *layout) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(model && train);
    ls_trainer *trainer = ls_alloc(1, sizeof *trainer);
    if (!trainer)
        return ls_fail_nomem();
    trainer->model = model;
    fenv_t callers = ls_float_env_enter();
    ls_status status = finish_call(trainer, &callers, set_up(trainer, train, eval, recipe, layout));
    if (status == LS_OK)
        *out = trainer;
    else
        ls_trainer_free(trainer);
    return status;
}

void ls_trainer_free(ls_trainer *trainer) {
    if (!trainer)
        return;
    ls_free(trainer->history);
    ls_updater_release(&trainer->updater);
    ls_free(trainer->rates);
    ls_gradients_release(&trainer->gradients);
    ls_device_free(trainer->frame.device);
    ls_frame_release(&trainer->frame);
    ls_weights_release(&trainer->weights);
    ls_plan_release(&trainer->step_plan);
    ls_plan_release(&trainer->eval_plan);
    ls_sampler_release(&trainer->sampler);
    ls_samples_release(&trainer->train);
    ls_samples_release(&trainer->eval);
    ls_samples_release(&trainer->batch);
    ls_labels_release(&trainer->labels);
    json_decref(trainer->data);
    json_decref(trainer->files);
    ls_warnings_release(&trainer->warnings);
    ls_free(trainer);
}

static ls_status gather_batch(ls_trainer *trainer) {
    const ls_course *course = &trainer->course;
    int64_t epoch = trainer->progress.step / course->steps_per_epoch;
    if (epoch != trainer->order_epoch)
        LS_TRY(ls_sampler_draw(&trainer->sampler, epoch));
    trainer->order_epoch = epoch;
    size_t size = (size_t)course->recipe.batch_size;
    size_t first = (size_t)(trainer->progress.step % course->steps_per_epoch) * size;
    return ls_samples_gather(&trainer->batch, &trainer->train, trainer->sampler.order + first,
                             LS_MIN(size, trainer->train.count - first));
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static ls_status step(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    ls_progress *progress = &trainer->progress;
    double started = seconds_now();
    if (progress->step == progress->total_steps)
        return ls_fail(LS_ERR_ARGUMENT, "all %" PRId64 " steps are done", progress->total_steps);
    LS_TRY(LS_RESERVE(trainer->history, trainer->history_capacity, (size_t)progress->step + 1));
    LS_TRY(gather_batch(trainer));

    ls_random_key dropout_key = ls_random_key_for(recipe->seed, LS_RANDOM_DROPOUT, (uint64_t)progress->step);
    ls_status status = ls_gradients_compute(&trainer->gradients, &trainer->batch, dropout_key);
    if (status == LS_ERR_NUMERIC)
        return ls_fail(status, "step %" PRId64 ": %s; %s", progress->step + 1, ls_last_error(),
                       progress->step ? "try a lower learning rate" : "the model's weights may be damaged");
    LS_TRY(status);
    double schedule = ls_schedule_factor(&trainer->course.schedule, progress->step);
    LS_TRY(ls_updater_step(&trainer->updater, schedule));

    progress->loss = trainer->gradients.loss;
    progress->learning_rate = (float)(recipe->learning_rate * schedule);
    progress->grad_norm = trainer->gradients.norm;
    trainer->history[progress->step++] =
        (ls_step_record){progress->loss, progress->learning_rate, progress->grad_norm};
    progress->samples += trainer->batch.count;
    progress->tokens += trainer->batch.tokens.count;
    progress->seconds += seconds_now() - started;
    if (progress->step == 1)
        trainer->first_step_seconds = progress->seconds;
    return LS_OK;
}

ls_status ls_trainer_step(ls_trainer *trainer) {
    LS_REQUIRE(trainer);
    fenv_t callers = ls_float_env_enter();
    return finish_call(trainer, &callers, step(trainer));
}

ls_status ls_trainer_evaluate(ls_metrics **out, ls_trainer *trainer) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(trainer);
    if (trainer->eval.count == 0)
        return ls_fail(LS_ERR_ARGUMENT, "the trainer was given no evaluation data");
    fenv_t callers = ls_float_env_enter();
    return finish_call(trainer, &callers,
                       ls_classify_evaluate(out, &trainer->frame, &trainer->eval_plan, &trainer->eval,
                                            &trainer->labels, &trainer->layout));
}

void ls_trainer_cancel(ls_trainer *trainer) {
    atomic_store(&trainer->cancelled, true);
}

const char *ls_trainer_warning(const ls_trainer *trainer, size_t index) {
    return ls_warning_at(&trainer->warnings, index);
}

const char *ls_trainer_label(const ls_trainer *trainer, size_t id) {
    return id < trainer->labels.count ? trainer->labels.names[id] : NULL;
}

const ls_recipe *ls_trainer_recipe(const ls_trainer *trainer) {
    return &trainer->course.recipe;
}

const ls_progress *ls_trainer_progress(const ls_trainer *trainer) {
    return &trainer->progress;
}

const char *ls_trainer_weights_hash(const ls_trainer *trainer) {
    return trainer->weights_hash;
}
