/* Making and freeing a trainer. */
#include "train/trainer.h"

#include "core/float_env.h"
#include "runtime/layout.h"
#include "train/record.h"

static ls_status choose_samples(ls_trainer *trainer, const ls_dataset *train) {
    ls_recipe *recipe = &trainer->course.recipe;
    ls_sampler *sampler = &trainer->sampler;
    *sampler = (ls_sampler){.name = recipe->sampler,
                            .custom = recipe->custom_sampler,
                            .user = recipe->custom_sampler_user,
                            .seed = recipe->seed,
                            .batch_size = (size_t)recipe->batch_size,
                            .epoch_size = recipe->epoch_size == LS_AUTO ? 0 : (size_t)recipe->epoch_size,
                            .samples = &trainer->subject.samples,
                            .classes = trainer->subject.classes,
                            .ranks = trainer->layout.ranks,
                            .no_sharding = recipe->no_sharding};
    ls_selection selection = {train, recipe->subset, recipe->subset_count, recipe->eval_fraction};
    LS_TRY(ls_sampler_prepare(sampler, &selection, &trainer->warnings));
    recipe->sampler = sampler->name;
    trainer->drawn_epoch = -1;
    return ls_course_count_steps(&trainer->course, sampler->epoch_size, &trainer->warnings);
}

static ls_status prepare_steps(ls_trainer *trainer) {
    const ls_course *course = &trainer->course;
    LS_TRY(ls_assign_rates(trainer));
    LS_TRY(ls_compile_step(trainer, &trainer->plan, trainer->layout.recompute));
    LS_TRY(ls_weights_load(&trainer->weights, trainer->frame.device, &trainer->plan.graph,
                           trainer->subject.first_weights));
    trainer->gradients = (ls_gradients){.frame = &trainer->frame,
                                        .plan = &trainer->plan,
                                        .max_norm = (float)course->recipe.max_grad_norm,
                                        .ranks = trainer->layout.ranks};
    LS_TRY(ls_gradients_prepare(&trainer->gradients));
    trainer->updater = (ls_updater){.gradients = &trainer->gradients,
                                    .rule = course->rule,
                                    .rates = trainer->rates,
                                    .fuse = !trainer->layout.no_fuse};
    LS_TRY(ls_updater_prepare(&trainer->updater));
    LS_TRY(ls_monitor_prepare(trainer));
    return ls_budget_memory(trainer);
}

static void start_progress(ls_trainer *trainer) {
    const ls_course *course = &trainer->course;
    trainer->progress =
        (ls_progress){.total_steps = course->total_steps,
                      .steps_per_epoch = course->steps_per_epoch,
                      .loss_scale = 1,
                      .train_size = trainer->sampler.training_count,
                      .eval_size = trainer->tuning.eval.count / ls_samples_texts_each(&trainer->tuning.eval),
                      .checkpoint_step = -1};
    trainer->history =
        (ls_history){.total_steps = course->total_steps,
                     .steps_per_epoch = course->steps_per_epoch,
                     .metric_names = trainer->progress.eval_size ? trainer->tuning.task.metric_names : NULL,
                     .scales_loss = course->precision == LS_FLOAT16};
}

/* Without a model, the subject is in place already. */
static ls_status set_up(ls_trainer *trainer, const ls_model *model, const ls_dataset *train,
                        const ls_dataset *eval, const ls_recipe *recipe, const ls_layout *layout) {
    LS_TRY(ls_course_read(&trainer->course, recipe));
    trainer->subject.graph.precision = trainer->course.precision;
    trainer->frame = (ls_frame){.weights = &trainer->weights, .cancelled = &trainer->cancelled};
    LS_TRY(ls_layout_open_device(&trainer->frame.device, &trainer->layout, layout));
    LS_TRY(ls_pipeline_create(&trainer->pipeline, &trainer->layout, &trainer->frame));
    LS_TRY(model ? ls_tuning_build(trainer, model, train, eval)
                 : ls_course_choose_rates(&trainer->course, 0, 0));
    LS_TRY(choose_samples(trainer, train));
    if (model)
        LS_TRY(ls_tuning_complete(trainer, train));
    start_progress(trainer);
    LS_TRY(prepare_steps(trainer));
    LS_TRY(ls_record_define(trainer, train, eval));
    ls_course_forget_lists(&trainer->course);
    return ls_team_check(trainer);
}

ls_status ls_trainer_leave(ls_trainer *trainer, const fenv_t *callers, ls_status status) {
    if (trainer->frame.device)
        trainer->frame.device->rest(trainer->frame.device);
    status = ls_ranks_conclude(trainer->layout.ranks, status);
    if (status == LS_ERR_CANCELLED && trainer->layout.ranks) /* another rank may have noticed first */
        atomic_store(&trainer->cancelled, false);
    return ls_float_env_leave(callers, status);
}

/* Ends the call that made `trainer`. */
static ls_status hand_over(ls_trainer **out, ls_trainer *trainer, const ls_layout *layout,
                           const fenv_t *callers, ls_status status) {
    trainer->layout.ranks = ls_layout_ranks(layout); /* even if it failed before it had read them */
    status = ls_trainer_leave(trainer, callers, status);
    if (status == LS_OK)
        *out = trainer;
    else
        ls_trainer_free(trainer);
    return status;
}

ls_status ls_trainer_create(ls_trainer **out, const ls_model *model, const ls_dataset *train,
                            const ls_dataset *eval, const ls_recipe *recipe, const ls_layout *layout) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(model && train);
    ls_trainer *trainer = ls_alloc(1, sizeof *trainer);
    if (!trainer)
        return ls_ranks_conclude(ls_layout_ranks(layout), ls_fail_nomem());
    fenv_t callers = ls_float_env_enter();
    return hand_over(out, trainer, layout, &callers, set_up(trainer, model, train, eval, recipe, layout));
}

ls_status ls_trainer_create_for(ls_trainer **out, ls_subject *subject, const ls_recipe *recipe,
                                const ls_layout *layout) {
    *out = NULL;
    ls_trainer *trainer = ls_alloc(1, sizeof *trainer);
    if (!trainer)
        return ls_ranks_conclude(ls_layout_ranks(layout), ls_fail_nomem());
    trainer->subject = *subject;
    *subject = (ls_subject){0};
    fenv_t callers = ls_float_env_enter();
    return hand_over(out, trainer, layout, &callers, set_up(trainer, NULL, NULL, NULL, recipe, layout));
}

void ls_trainer_free(ls_trainer *trainer) {
    if (!trainer)
        return;
    ls_run_folder_close(&trainer->folder);
    for (size_t i = 0; i < trainer->callback_count; i++)
        ls_free((char *)trainer->callbacks[i].name);
    ls_free(trainer->callbacks);
    ls_monitor_release(&trainer->monitor);
    ls_metrics_free(trainer->metrics);
    ls_free(trainer->history.steps);
    ls_free(trainer->history.validations);
    ls_updater_release(&trainer->updater);
    ls_free(trainer->rates);
    ls_gradients_release(&trainer->gradients);
    ls_pipeline_free(trainer->pipeline);
    ls_device_free(trainer->frame.device);
    ls_frame_release(&trainer->frame);
    ls_weights_release(&trainer->weights);
    ls_plan_release(&trainer->plan);
    ls_plan_release(&trainer->frugal_plan);
    ls_plan_release(&trainer->last_plan);
    ls_samples_release(&trainer->batch);
    ls_sampler_release(&trainer->sampler);
    json_decref(trainer->definition);
    ls_tuning_release(&trainer->tuning);
    ls_samples_release(&trainer->subject.samples);
    ls_graph_release(&trainer->subject.graph);
    ls_warnings_release(&trainer->warnings);
    ls_free(trainer);
}

ls_status ls_trainer_check_free(const ls_trainer *trainer, const char *call) {
    if (!trainer)
        return ls_fail(LS_ERR_ARGUMENT, "%s() needs a trainer", call);
    if (trainer->broken)
        return ls_fail(LS_ERR_ARGUMENT, "%s() cannot follow a failed ls_trainer_open()", call);
    if (trainer->in_callback)
        return ls_fail(LS_ERR_ARGUMENT, "%s() cannot be called from a callback", call);
    return LS_OK;
}

void ls_trainer_cancel(ls_trainer *trainer) {
    atomic_store(&trainer->cancelled, true);
}

void ls_trainer_stop(ls_trainer *trainer) {
    if (!trainer->progress.finished && trainer->progress.step < trainer->progress.total_steps)
        trainer->progress.stopped = true;
}

const char *ls_trainer_warning(const ls_trainer *trainer, size_t index) {
    return ls_warning_at(&trainer->warnings, index);
}

const char *ls_trainer_label(const ls_trainer *trainer, size_t id) {
    const ls_labels *labels = &trainer->tuning.task.labels;
    return id < labels->count ? labels->names[id] : NULL;
}

const ls_recipe *ls_trainer_recipe(const ls_trainer *trainer) {
    return &trainer->course.recipe;
}

const ls_layout *ls_trainer_layout(const ls_trainer *trainer) {
    return &trainer->layout;
}

const ls_progress *ls_trainer_progress(const ls_trainer *trainer) {
    return &trainer->progress;
}

const ls_metrics *ls_trainer_metrics(const ls_trainer *trainer) {
    return trainer->metrics;
}

const char *ls_trainer_weights_hash(const ls_trainer *trainer) {
    return trainer->weights_hash;
}
