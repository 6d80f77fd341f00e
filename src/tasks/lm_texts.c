/* The losses of texts, each on its own. */
#include "core/float_env.h"
#include "core/options.h"
#include "tasks/context.h"
#include "tasks/lm.h"

#include <lockstep/language.h>

/* Appends a sample whose targets are the text's tokens. If there are none it is one token with no target. */
static ls_status add_text(ls_samples *samples, const ls_task *task, ls_text text) {
    LS_REQUIRE(text.data || !text.size);
    ls_token_list *tokens = &samples->tokens, *tags = &samples->tags;
    size_t start = tokens->count;
    bool cut;
    LS_TRY(ls_samples_reserve(samples, samples->count + 1, 0));
    LS_TRY(ls_open_documents(task->model, tokens));
    LS_TRY(ls_tokenizer_append(task->model->tokenizer, text, task->max_length + 1 - (tokens->count - start),
                               tokens, &cut));
    LS_TRY(LS_RESERVE(tags->ids, tags->capacity, tokens->count));
    tags->ids[start] = LS_NO_TARGET;
    for (size_t t = start + 1; t < tokens->count; t++)
        tags->ids[t - 1] = tokens->ids[t];
    tags->count = tokens->count = LS_MAX(tokens->count - 1, start + 1);
    samples->offsets[++samples->count] = tokens->count;
    samples->truncated += cut;
    return LS_OK;
}

typedef struct results {
    float *losses;
    size_t *token_counts;
} results;

static ls_status average(void *user, const ls_batch *chunk, size_t first, const float *rows) {
    const results *out = user;
    for (size_t s = 0; s < chunk->samples; s++) {
        size_t length = chunk->offsets[s + 1] - chunk->offsets[s];
        ls_total total = {0};
        for (size_t t = 0; t < length; t++)
            ls_total_add(&total, *rows++);
        out->losses[first + s] = (float)(ls_total_value(&total) / (double)length);
        out->token_counts[first + s] = chunk->tags[chunk->offsets[s]] == LS_NO_TARGET ? 0 : length;
    }
    return LS_OK;
}

static ls_status prepare(ls_context *context, ls_task *task, const ls_inference_options *options,
                         ls_scoring *scoring) {
    const ls_model *model = context->model;
    LS_TRY(ls_options_read(&task->options, sizeof task->options, options, "ls_inference_options"));
    LS_TRY(ls_check_causal(model));
    if (model->head.kind != LS_HEAD_LANGUAGE)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s is for the task %s, not lm", model->folder,
                       ls_model_task(model));
    if (task->options.prompt || task->options.prompt_name)
        return ls_fail(LS_ERR_ARGUMENT, "the task lm takes no prompt");
    LS_TRY(ls_model_choose_length(model, task->options.max_length, &task->max_length));
    LS_TRY(ls_context_scoring(context, task, scoring));
    return ls_frame_check_cancelled(&context->frame);
}

static ls_status score_texts(ls_context *context, ls_samples *samples, const ls_text *texts, size_t count,
                             const ls_inference_options *options, results out) {
    const ls_head *head = &context->model->head;
    ls_task task = {&ls_task_lm, context->model, .outputs = {head->losses, head->total_loss}};
    ls_scoring scoring;
    LS_TRY(prepare(context, &task, options, &scoring));
    for (size_t first = 0; first < count; first += samples->count) {
        ls_samples_clear(samples);
        while (first + samples->count < count && samples->tokens.count < scoring.limits.tokens) {
            size_t index = first + samples->count;
            ls_status status = add_text(samples, &task, texts[index]);
            if (status != LS_OK)
                return ls_fail(status, "texts[%zu]: %s", index, ls_last_error());
        }
        ls_scoring whole = scoring;
        whole.limits.tokens = SIZE_MAX;
        LS_TRY(ls_score_chunks(&whole, samples, average,
                               &(results){out.losses + first, out.token_counts + first}, NULL));
    }
    return LS_OK;
}

ls_status ls_score_texts(ls_context *context, const ls_text *texts, size_t count,
                         const ls_inference_options *options, float *losses, size_t *token_counts) {
    LS_REQUIRE(context && ((texts && losses && token_counts) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(
        context, &callers,
        score_texts(context, &context->samples, texts, count, options, (results){losses, token_counts}));
}
