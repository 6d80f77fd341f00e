/* Causal language modelling. The documents are joined and cut into blocks, and the blocks are the samples. */
#include "tasks/lm.h"

#include "kernels/scalar.h"

enum {
    USUAL_BLOCK = 128, /* a model's whole context, times the usual batch, would take minutes a step */
    LARGEST_EXPONENT = 700
};

const char *const ls_language_metric_names[] = {"loss", "perplexity", NULL};

double ls_perplexity(double loss) {
    return ls_exp(LS_MIN(loss, LARGEST_EXPONENT));
}

ls_status ls_check_causal(const ls_model *model) {
    if (model->architecture->family != LS_DECODER)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the task lm needs a causal model, such as GPT-2, Llama or Qwen3, and the one in %s "
                       "is a \"%s\"",
                       model->folder, model->architecture->model_type);
    if (model->generation.eos_count == 0)
        return ls_fail(LS_ERR_FORMAT,
                       "%s/config.json: the task lm needs an eos_token_id below the vocabulary's size, %zu",
                       model->folder, model->encoder.vocabulary);
    return LS_OK;
}

static bool draws_blocks(const char *sampler) {
    return !sampler || strcmp(sampler, "random") == 0 || strcmp(sampler, "sequential") == 0 ||
           strcmp(sampler, "custom") == 0;
}

/* Whatever picks among records has no meaning once they are joined. */
static ls_status check_selection(const ls_recipe *recipe, const ls_dataset *dataset) {
    const char *why = "the task lm joins its documents and trains on blocks of them";
    if (dataset->has_weights)
        return ls_fail(LS_ERR_ARGUMENT, "%s, so it cannot use the weights of %s", why, dataset->name);
    if (recipe->subset)
        return ls_fail(LS_ERR_ARGUMENT, "%s, so it cannot take a subset", why);
    if (!draws_blocks(recipe->sampler))
        return ls_fail(LS_ERR_ARGUMENT, "%s, so its samplers are random and sequential, not \"%.80s\"", why,
                       recipe->sampler);
    return LS_OK;
}

static ls_status open_lm(ls_task *task, const ls_dataset *dataset) {
    const ls_model *model = task->model;
    LS_TRY(ls_check_causal(model));
    task->metric_names = ls_language_metric_names;
    task->outputs[0] = model->head.losses;
    if (!task->options.max_length)
        task->max_length = LS_MIN(task->max_length, (size_t)USUAL_BLOCK);
    task->usual_group_size = 1;
    /* Adam moves every weight by about the rate, so a wider layer's output moves more. */
    task->usual_learning_rate = model->tensors ? 5e-5 : LS_MIN(1e-3, 0.4 / (double)model->encoder.width);
    if (task->recipe)
        return check_selection(task->recipe, dataset);
    task->own = ls_alloc(1, sizeof(ls_token_list)); /* the block that the next part of the data may add to */
    return task->own ? LS_OK : ls_fail_nomem();
}

static void release(ls_task *task) {
    ls_token_list *unfinished = task->own;
    if (unfinished)
        ls_free(unfinished->ids);
    ls_free(unfinished);
}

ls_status ls_open_documents(const ls_model *model, ls_token_list *list) {
    bool opened = ls_tokenizer_single_template(model->tokenizer)->items[0].text == LS_NO_TEXT;
    return opened ? LS_OK : ls_token_list_add(list, model->generation.eos, 1);
}

/* A document without tokens adds nothing, and one that ends with end-of-text gets no second. */
static ls_status append_document(const ls_model *model, ls_token_list *list, ls_text text) {
    size_t start = list->count;
    int32_t end = model->generation.eos[0];
    bool cut;
    LS_TRY(ls_tokenizer_append(model->tokenizer, text, SIZE_MAX, list, &cut));
    if (list->count - start == ls_tokenizer_special_count(model->tokenizer)) {
        list->count = start;
        return LS_OK;
    }
    return list->ids[list->count - 1] == end ? LS_OK : ls_token_list_add(list, &end, 1);
}

static ls_status join_documents(const ls_task *task, ls_token_list *list, const ls_dataset *dataset) {
    const ls_model *model = task->model;
    const ls_token_list *unfinished = task->own;
    LS_TRY(unfinished && unfinished->count ? ls_token_list_add(list, unfinished->ids, unfinished->count)
                                           : ls_open_documents(model, list));
    for (size_t i = 0; i < dataset->count; i++) {
        if (dataset->records[i].text_count != 1)
            return ls_dataset_refuse(dataset, i, "the sample has %zu texts, but the task lm takes one",
                                     dataset->records[i].text_count);
        ls_status status = append_document(model, list, ls_dataset_text(dataset, i, 0));
        if (status != LS_OK)
            return status == LS_ERR_NOMEM ? status : ls_dataset_refuse(dataset, i, "%s", ls_last_error());
    }
    return list->count > 1 || task->more_to_come ? LS_OK
                                                 : ls_fail(LS_ERR_FORMAT, "%s has no text", dataset->name);
}

/* Keeps the last block for the next part. Its first token stays in `list` too, as the target before it. */
static ls_status hold_back(const ls_task *task, ls_token_list *list) {
    ls_token_list *unfinished = task->own;
    size_t start = list->count > 1 ? (list->count - 2) / task->max_length * task->max_length : 0;
    unfinished->count = 0;
    if (list->count)
        LS_TRY(ls_token_list_add(unfinished, list->ids + start, list->count - start));
    list->count = start ? start + 1 : 0;
    return LS_OK;
}

/* A block's last target is the next block's first token, so every token but the very first is one, once. */
static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    (void)known_from;
    LS_TRY(join_documents(task, &samples->tokens, dataset));
    if (task->more_to_come)
        LS_TRY(hold_back(task, &samples->tokens));
    if (samples->tokens.count == 0)
        return LS_OK;
    size_t tokens = --samples->tokens.count, blocks = ls_ceil_div(tokens, task->max_length);
    LS_TRY(LS_RESERVE(samples->tags.ids, samples->tags.capacity, tokens));
    memcpy(samples->tags.ids, samples->tokens.ids + 1, tokens * sizeof *samples->tags.ids);
    samples->tags.count = tokens;
    LS_TRY(ls_samples_reserve(samples, blocks, tokens));
    for (; samples->count < blocks; samples->count++) {
        samples->labels[samples->count] = 0;
        samples->offsets[samples->count + 1] = LS_MIN((samples->count + 1) * task->max_length, tokens);
    }
    return LS_OK;
}

ls_status ls_language_build(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    ls_head head = ls_head_build(b, task->model->architecture, encoder, LS_HEAD_LANGUAGE, 0);
    task->outputs[0] = task->losses = head.losses;
    task->outputs[1] = head.total_loss;
    return b->graph->status;
}

static ls_status ignore_rows(void *user, const ls_batch *chunk, size_t first, const float *rows) {
    (void)user, (void)chunk, (void)first, (void)rows;
    return LS_OK;
}

ls_status ls_language_score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                            const ls_samples *samples) {
    LS_TRY(ls_metrics_extend(out, task->metric_names, samples->count, NULL, 0));
    LS_TRY(ls_score_chunks(scoring, samples, ignore_rows, NULL, *out));
    (*out)->values[1] = ls_perplexity((*out)->values[0]);
    return LS_OK;
}

/* Without a generation_config.json, the settings are in config.json, and stay there. */
ls_status ls_language_describe(const ls_task *task, json_t *config, json_t *files) {
    const ls_model *model = task->model;
    if (json_object_set_new(config, "architectures", json_pack("[s]", model->architecture->language_class)))
        return ls_fail_nomem();
    if (model->generation.settings == model->config)
        return LS_OK;
    return ls_json_add_file(files, "generation_config.json", json_deep_copy(model->generation.settings));
}

const ls_task_kind ls_task_lm = {"lm",
                                 LS_HEAD_LANGUAGE,
                                 open_lm,
                                 encode,
                                 ls_language_build,
                                 ls_language_score,
                                 .describe = ls_language_describe,
                                 .release = release};
