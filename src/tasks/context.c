#include "tasks/context.h"

#include "core/float_env.h"
#include "core/options.h"
#include "runtime/layout.h"

void ls_inference_options_init(ls_inference_options *options, size_t size) {
    ls_options_init(options, size, &(ls_inference_options){0}, sizeof(ls_inference_options));
}

static ls_status compile_plans(ls_compiled *plans, const ls_context *context, ls_float_type precision) {
    const ls_model *model = context->model;
    ls_graph graph = ls_model_graph(model, precision);
    ls_plan_options options = {
        .outputs = {model->tokenizer ? model->sentence.embedding : model->encoder.hidden},
        .output_count = 1,
        .fuse = !context->layout.no_fuse};
    LS_TRY(ls_compile(&plans->embed, &graph, &options));
    if (!model->label_count)
        return LS_OK;
    options.outputs[0] = model->head.probabilities;
    return ls_compile(&plans->predict, &graph, &options);
}

static void release_plans(ls_compiled *plans) {
    ls_plan_release(&plans->embed);
    ls_plan_release(&plans->predict);
    ls_plan_release(&plans->evaluate);
    plans->weights = NULL;
}

ls_status ls_context_use_precision(ls_context *context, const char *name, ls_compiled **out) {
    ls_float_type precision;
    LS_TRY(ls_precision_find(&precision, &name));
    ls_compiled *plans = &context->precisions[precision];
    ls_status status = LS_OK;
    if (!plans->weights) {
        status = compile_plans(plans, context, precision);
        if (status == LS_OK)
            status = ls_model_weights(context->model, context->frame.device, precision, &plans->weights);
        if (status != LS_OK)
            release_plans(plans);
    }
    context->frame.weights = plans->weights;
    *out = plans;
    return status;
}

static ls_status open_devices(ls_context *context, const ls_layout *layout) {
    LS_TRY(ls_layout_open_device(&context->frame.device, &context->layout, layout));
    return ls_pipeline_create(&context->pipeline, &context->layout, &context->frame);
}

ls_status ls_context_create(ls_context **out, const ls_model *model, const ls_layout *layout) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(model);
    ls_context *context = ls_alloc(1, sizeof *context);
    if (!context)
        return ls_fail_nomem();
    context->model = model;
    context->frame.cancelled = &context->cancelled;
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_float_env_leave(&callers, open_devices(context, layout));
    if (status != LS_OK) {
        ls_context_free(context);
        return status;
    }
    context->frame.device->rest(context->frame.device);
    *out = context;
    return LS_OK;
}

void ls_context_free(ls_context *context) {
    if (!context)
        return;
    ls_generator_free(context->generator);
    ls_pipeline_free(context->pipeline);
    ls_device_free(context->frame.device);
    ls_frame_release(&context->frame);
    for (size_t precision = 0; precision < LS_PRECISIONS; precision++)
        release_plans(&context->precisions[precision]);
    ls_samples_release(&context->samples);
    ls_free(context->text);
    ls_free(context->rows);
    ls_free(context);
}

void ls_context_cancel(ls_context *context) {
    atomic_store(&context->cancelled, true);
}

uint64_t ls_context_truncated_count(const ls_context *context) {
    return context->samples.truncated;
}

/* A pipeline takes all its chunks at once, each of a size that suits one stage. */
ls_scoring ls_context_scoring_of(ls_context *context, const ls_plan *plan) {
    ls_layout stage = context->layout;
    size_t chunks = context->pipeline ? ls_layout_chunks(&stage) : 1;
    stage.threads /= LS_MAX(stage.stages, 1);
    ls_chunk_limits limits = ls_inference_limits(&stage);
    limits.tokens *= chunks;
    if (stage.micro_batch)
        limits.samples *= chunks;
    return (ls_scoring){&context->frame, plan, limits, .pipeline = context->pipeline};
}

ls_status ls_check_reads(const ls_model *model, ls_sample_kind given) {
    ls_sample_kind wanted = model->tokenizer ? LS_SAMPLES_OF_TEXTS
                            : model->own     ? LS_SAMPLES_OF_NUMBERS
                                             : LS_SAMPLES_OF_IMAGES;
    if (given == wanted)
        return LS_OK;
    return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s reads %s, not %s", model->folder,
                   ls_sample_kind_name(wanted), ls_sample_kind_name(given));
}

ls_status ls_context_use_head(ls_context *context, const ls_inference_options *given, size_t *max_length,
                              ls_compiled **plans) {
    const ls_model *model = context->model;
    ls_inference_options options = {0};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_inference_options"));
    LS_TRY(ls_check_reads(model, LS_SAMPLES_OF_TEXTS));
    if (model->why_no_head)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s %s", model->folder, model->why_no_head);
    if (options.prompt || options.prompt_name)
        return ls_fail(LS_ERR_ARGUMENT, "prompts are for embeddings; the task %s takes none",
                       ls_model_task(model));
    LS_TRY(ls_model_choose_length(model, options.max_length, max_length));
    return ls_context_use_precision(context, options.precision, plans);
}

ls_status ls_context_scoring(ls_context *context, const ls_task *task, ls_scoring *scoring) {
    ls_compiled *plans;
    LS_TRY(ls_context_use_precision(context, task->options.precision, &plans));
    if (!plans->evaluate.launch_count) {
        ls_graph graph = ls_model_graph(context->model, plans->embed.graph.precision);
        ls_status status = ls_task_compile(task, &plans->evaluate, &graph, &context->layout);
        if (status != LS_OK)
            ls_plan_release(&plans->evaluate);
        LS_TRY(status);
    }
    *scoring = ls_context_scoring_of(context, &plans->evaluate);
    return LS_OK;
}

ls_status ls_context_leave(ls_context *context, const fenv_t *callers, ls_status status) {
    context->frame.device->rest(context->frame.device);
    return ls_float_env_leave(callers, status);
}
