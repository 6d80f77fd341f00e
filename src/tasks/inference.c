/* A row of floats for each text, pair or image: embeddings and predictions. */
#include "core/float_env.h"
#include "core/options.h"
#include "tasks/context.h"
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

static ls_status run_images(ls_context *context, const job *work, const ls_bytes *images, size_t count,
                            float *results) {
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

static ls_status use_images(ls_context *context, const ls_bytes *images, size_t count,
                            const ls_inference_options *given, bool predicts, float *results) {
    const ls_model *model = context->model;
    ls_inference_options options = {0};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_inference_options"));
    LS_TRY(ls_check_reads(model, LS_SAMPLES_OF_IMAGES));
    if (predicts && model->why_no_head)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s %s", model->folder, model->why_no_head);
    if (options.prompt || options.prompt_name || options.max_length)
        return ls_fail(LS_ERR_ARGUMENT, "an image model takes no prompt and no maximum length");
    ls_compiled *plans;
    LS_TRY(ls_context_use_precision(context, options.precision, &plans));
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

static ls_status embed(ls_context *context, const ls_text *texts, size_t count,
                       const ls_inference_options *given, float *embeddings) {
    const ls_model *model = context->model;
    ls_inference_options options = {0};
    job work = {.width = ls_model_embedding_size(model),
                .tokenizer = model->lowering_tokenizer ? model->lowering_tokenizer : model->tokenizer};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_inference_options"));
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
    LS_TRY(ls_context_use_precision(context, options.precision, &plans));
    work.plan = &plans->embed;
    return run_texts(context, &work, texts, count, embeddings);
}

static ls_status predict(ls_context *context, job work, const ls_text *texts, size_t count,
                         const ls_inference_options *options, float *outputs) {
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

ls_status ls_embed(ls_context *context, const ls_text *texts, size_t count,
                   const ls_inference_options *options, float *embeddings) {
    LS_REQUIRE(context && ((texts && embeddings) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, embed(context, texts, count, options, embeddings));
}

ls_status ls_predict(ls_context *context, const ls_text *texts, size_t count,
                     const ls_inference_options *options, float *outputs) {
    LS_REQUIRE(context && ((texts && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, predict(context, (job){0}, texts, count, options, outputs));
}

ls_status ls_predict_pairs(ls_context *context, const ls_text *firsts, const ls_text *seconds, size_t count,
                           const ls_inference_options *options, float *outputs) {
    LS_REQUIRE(context && ((firsts && seconds && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers,
                            predict(context, (job){.seconds = seconds}, firsts, count, options, outputs));
}

ls_status ls_predict_images(ls_context *context, const ls_bytes *images, size_t count,
                            const ls_inference_options *options, float *outputs) {
    LS_REQUIRE(context && ((images && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers, use_images(context, images, count, options, true, outputs));
}

ls_status ls_embed_images(ls_context *context, const ls_bytes *images, size_t count,
                          const ls_inference_options *options, float *embeddings) {
    LS_REQUIRE(context && ((images && embeddings) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers,
                            use_images(context, images, count, options, false, embeddings));
}

ls_status ls_rerank(ls_context *context, ls_text query, const ls_text *passages, size_t count,
                    const ls_inference_options *options, float *logits) {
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
