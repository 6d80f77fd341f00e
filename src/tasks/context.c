#include "tasks/context.h"

#include "core/float_env.h"
#include "core/options.h"
#include "runtime/layout.h"
#include "tasks/image.h"

#include <math.h>

/* How one call turns its texts into rows of floats. */
typedef struct job {
    const ls_plan *plan;
    const ls_tokenizer *tokenizer;
    size_t max_length, width;
    ls_text prompt;
    size_t pooling_start;
    const ls_text *seconds; /* of pairs */
    bool one_first;         /* all pairs share their first text */
} job;

void ls_text_options_init(ls_text_options *options, size_t size) {
    ls_options_init(options, size, &(ls_text_options){0}, sizeof(ls_text_options));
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

/* Gives the frame the weights of the named precision, and *out its plans. */
static ls_status use_precision(ls_context *context, const char *name, ls_compiled **out) {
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

uint64_t ls_context_truncated(const ls_context *context) {
    return context->samples.truncated;
}

static ls_status add_text(ls_context *context, const job *work, ls_text text, const ls_text *second) {
    LS_REQUIRE((text.data || !text.size) && (!second || second->data || !second->size));
    if (second)
        return ls_add_input(&context->samples, context->model, text, second, work->max_length);
    if (work->prompt.size) {
        LS_TRY(LS_RESERVE(context->text, context->text_capacity, work->prompt.size + text.size));
        memcpy(context->text, work->prompt.data, work->prompt.size);
        if (text.size)
            memcpy(context->text + work->prompt.size, text.data, text.size);
        text = (ls_text){context->text, work->prompt.size + text.size};
    }
    return ls_samples_add_text(&context->samples, work->tokenizer, text, work->max_length);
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

static ls_status run_chunk(ls_context *context, const job *work, size_t first, ls_batch chunk,
                           float *results) {
    chunk.pooling_start = work->pooling_start;
    size_t width = work->plan->graph.nodes[work->plan->outputs[0]].type.width;
    LS_TRY(LS_RESERVE(context->rows, context->row_capacity, chunk.samples * width));
    ls_scoring scoring = ls_context_scoring_of(context, work->plan);
    LS_TRY(ls_score_chunk(&scoring, &context->samples, first, &chunk, context->rows, NULL));
    for (size_t i = 0; i < chunk.samples * width; i++)
        if (!isfinite(context->rows[i]))
            return ls_fail_not_finite(work->plan);
    for (size_t s = 0; s < chunk.samples; s++)
        memcpy(results + s * work->width, context->rows + s * width, work->width * sizeof *results);
    return LS_OK;
}

static ls_status run_texts(ls_context *context, const job *work, const ls_text *texts, size_t count,
                           float *results) {
    ls_chunk_limits limits = ls_context_scoring_of(context, work->plan).limits;
    ls_samples *samples = &context->samples;
    LS_TRY(ls_frame_check_cancelled(&context->frame));
    for (size_t first = 0; first < count; first += samples->count) {
        ls_samples_clear(samples);
        while (first + samples->count < count && samples->count < limits.samples &&
               samples->tokens.count < limits.tokens) {
            size_t index = first + samples->count;
            ls_status status = add_text(context, work, texts[work->one_first ? 0 : index],
                                        work->seconds ? &work->seconds[index] : NULL);
            if (status != LS_OK)
                return ls_fail(status, "texts[%zu]: %s", index, ls_last_error());
        }
        ls_batch chunk = ls_samples_chunk(samples, 0, (ls_chunk_limits){samples->count, 0, 0});
        LS_TRY(run_chunk(context, work, 0, chunk, results + first * work->width));
    }
    return LS_OK;
}

static ls_status run_images(ls_context *context, const job *work, const ls_encoded_image *images,
                            size_t count, float *results) {
    ls_image_source source = {.preprocessor = context->model->preprocessor};
    ls_chunk_limits limits =
        ls_image_limits(ls_context_scoring_of(context, work->plan).limits, &source.preprocessor);
    LS_TRY(ls_frame_check_cancelled(&context->frame));
    ls_samples_clear(&context->samples);
    LS_TRY(ls_samples_add_images(&context->samples, &source, images, count));
    for (size_t first = 0; first < count;) {
        ls_batch chunk = ls_samples_chunk(&context->samples, first, limits);
        LS_TRY(run_chunk(context, work, first, chunk, results + first * work->width));
        first += chunk.samples;
    }
    return LS_OK;
}

static ls_status use_images(ls_context *context, const ls_encoded_image *images, size_t count,
                            const ls_text_options *given, bool predicts, float *results) {
    const ls_model *model = context->model;
    ls_text_options options = {0};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_text_options"));
    if (model->tokenizer)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s reads texts, not images", model->folder);
    if (predicts && model->why_no_head)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s %s", model->folder, model->why_no_head);
    if (options.prompt || options.prompt_name || options.max_length)
        return ls_fail(LS_ERR_ARGUMENT, "an image model takes no prompt and no maximum length");
    ls_compiled *plans;
    LS_TRY(use_precision(context, options.precision, &plans));
    job work = {.plan = predicts ? &plans->predict : &plans->embed,
                .width = predicts ? model->label_count : ls_model_embedding_size(model)};
    return run_images(context, &work, images, count, results);
}

/* The tokens that the prompt and the opening special token take. */
static ls_status measure_prompt(ls_context *context, job *work) {
    uint64_t truncated = context->samples.truncated;
    ls_samples_clear(&context->samples);
    ls_status status = add_text(context, work, (ls_text){0}, NULL);
    context->samples.truncated = truncated;
    if (status != LS_OK)
        return ls_fail(status, "the prompt: %s", ls_last_error());
    work->pooling_start = context->samples.tokens.count - ls_tokenizer_closes(work->tokenizer);
    return LS_OK;
}

static ls_status embed(ls_context *context, const ls_text *texts, size_t count, const ls_text_options *given,
                       float *embeddings) {
    const ls_model *model = context->model;
    ls_text_options options = {0};
    job work = {.width = ls_model_embedding_size(model),
                .tokenizer = model->lowering_tokenizer ? model->lowering_tokenizer : model->tokenizer};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_text_options"));
    if (model->why_no_embedding)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s", model->why_no_embedding);
    LS_TRY(ls_model_choose_length(model, options.max_length, &work.max_length));
    if (options.prompt && options.prompt_name)
        return ls_fail(LS_ERR_ARGUMENT, "give a prompt or a prompt's name, not both");
    if (!options.prompt)
        LS_TRY(ls_sentence_prompt(&model->sentence, options.prompt_name, &options.prompt));
    work.prompt = (ls_text){options.prompt, strlen(options.prompt)};
    if (work.prompt.size)
        LS_TRY(measure_prompt(context, &work));
    ls_compiled *plans;
    LS_TRY(use_precision(context, options.precision, &plans));
    work.plan = &plans->embed;
    return run_texts(context, &work, texts, count, embeddings);
}

ls_status ls_context_use_head(ls_context *context, const ls_text_options *given, size_t *max_length,
                              ls_compiled **plans) {
    const ls_model *model = context->model;
    ls_text_options options = {0};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_text_options"));
    if (!model->tokenizer)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s reads images, not texts", model->folder);
    if (model->why_no_head)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s %s", model->folder, model->why_no_head);
    if (options.prompt || options.prompt_name)
        return ls_fail(LS_ERR_ARGUMENT, "prompts are for embeddings; the task %s takes none",
                       ls_model_task(model));
    LS_TRY(ls_model_choose_length(model, options.max_length, max_length));
    return use_precision(context, options.precision, plans);
}

static ls_status predict(ls_context *context, job work, const ls_text *texts, size_t count,
                         const ls_text_options *options, float *outputs) {
    const ls_model *model = context->model;
    if (model->head.kind == LS_HEAD_TOKEN)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s tags words, and has no head for whole texts",
                       model->folder);
    ls_compiled *plans;
    LS_TRY(ls_context_use_head(context, options, &work.max_length, &plans));
    work.tokenizer = model->tokenizer;
    work.width = model->label_count;
    work.plan = &plans->predict;
    return run_texts(context, &work, texts, count, outputs);
}

ls_status ls_context_scoring(ls_context *context, const ls_task *task, ls_scoring *scoring) {
    ls_compiled *plans;
    LS_TRY(use_precision(context, task->options.precision, &plans));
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

static ls_status evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                          const ls_text_options *options, ls_task *task, ls_samples *samples) {
    LS_TRY(ls_options_read(&task->options, sizeof task->options, options, "ls_text_options"));
    LS_TRY(ls_task_kind_find(&task->kind, ls_model_task(context->model)));
    LS_TRY(ls_task_open(task, dataset));
    ls_scoring scoring;
    LS_TRY(ls_context_scoring(context, task, &scoring));
    LS_TRY(ls_task_encode(task, samples, dataset, "the model"));
    context->samples.truncated += samples->truncated;
    scoring.ranks = context->layout.ranks;
    return task->kind->score(out, task, &scoring, samples);
}

ls_status ls_context_leave(ls_context *context, const fenv_t *callers, ls_status status) {
    context->frame.device->rest(context->frame.device);
    return ls_float_env_leave(callers, status);
}

ls_status ls_embed(ls_context *context, const ls_text *texts, size_t count, const ls_text_options *options,
                   float *embeddings) {
    LS_REQUIRE(context && ((texts && embeddings) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, embed(context, texts, count, options, embeddings));
}

ls_status ls_predict(ls_context *context, const ls_text *texts, size_t count, const ls_text_options *options,
                     float *outputs) {
    LS_REQUIRE(context && ((texts && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, predict(context, (job){0}, texts, count, options, outputs));
}

ls_status ls_predict_pairs(ls_context *context, const ls_text *firsts, const ls_text *seconds, size_t count,
                           const ls_text_options *options, float *outputs) {
    LS_REQUIRE(context && ((firsts && seconds && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers,
                            predict(context, (job){.seconds = seconds}, firsts, count, options, outputs));
}

ls_status ls_predict_images(ls_context *context, const ls_encoded_image *images, size_t count,
                            const ls_text_options *options, float *outputs) {
    LS_REQUIRE(context && ((images && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, use_images(context, images, count, options, true, outputs));
}

ls_status ls_embed_images(ls_context *context, const ls_encoded_image *images, size_t count,
                          const ls_text_options *options, float *embeddings) {
    LS_REQUIRE(context && ((images && embeddings) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers,
                            use_images(context, images, count, options, false, embeddings));
}

ls_status ls_rerank(ls_context *context, ls_text query, const ls_text *passages, size_t count,
                    const ls_text_options *options, float *logits) {
    LS_REQUIRE(context && ((passages && logits) || !count));
    const ls_model *model = context->model;
    if (model->head.kind != LS_HEAD_REGRESSION || model->label_count != 1)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model in %s is for the task %s; reranking needs a "
                       "cross-encoder with one output, such as cross-encoder/ms-marco-MiniLM-L6-v2",
                       model->folder, ls_model_task(model));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(
        context, &callers,
        predict(context, (job){.seconds = passages, .one_first = true}, &query, count, options, logits));
}

ls_status ls_evaluate(ls_metrics **out, ls_context *context, const ls_dataset *dataset,
                      const ls_text_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && dataset);
    ls_task task = {.model = context->model};
    ls_samples samples = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status = evaluate(out, context, dataset, options, &task, &samples);
    status = ls_metrics_keep_if(ls_ranks_conclude(context->layout.ranks, status), out);
    ls_samples_release(&samples);
    ls_task_release(&task);
    return ls_context_leave(context, &callers, status);
}
