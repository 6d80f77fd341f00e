/* Sequence to sequence. The encoder reads a sample's first text. The decoder reads the start token and the
 * second text, and learns each of that text's tokens from those before it. */
#include "graph/ops/language.h"
#include "tasks/lm.h"

#include <inttypes.h>

typedef struct seq2seq {
    size_t max_target_length;
    int32_t start;
    char prompt[];
} seq2seq;

/* Outside training a target is cut only where the model ends. */
static ls_status choose_target_length(const ls_task *task, size_t *length) {
    *length = task->recipe ? task->max_length : task->model->encoder.positions;
    if (!task->recipe || !task->recipe->max_target_length)
        return LS_OK;
    ls_status status = ls_model_choose_length(task->model, task->recipe->max_target_length, length);
    return status == LS_OK ? LS_OK : ls_fail(status, "for targets, %s", ls_last_error());
}

static ls_status record_settings(ls_task *task, const seq2seq *own) {
    json_t *prompt = json_string(own->prompt);
    if (!prompt)
        return ls_fail(LS_ERR_ARGUMENT, "the prompt is not valid UTF-8");
    task->settings =
        json_pack("{s:o, s:i}", "prompt", prompt, "max_target_length", (int)own->max_target_length);
    return task->settings ? LS_OK : ls_fail_nomem();
}

/* With a bare configuration, the tokenizer may well be another model's. */
static bool targets_end_with_end_token(const ls_model *model) {
    const ls_template *form = ls_tokenizer_single_template(model->tokenizer);
    const ls_template_item *last = &form->items[form->count - 1];
    return last->text == LS_NO_TEXT && ls_is_end_token(&model->generation, last->id);
}

static ls_status open_seq2seq(ls_task *task, const ls_dataset *dataset) {
    (void)dataset;
    static const char *const names[] = {"loss", "perplexity", "token_accuracy", "exact_match", NULL};
    const ls_model *model = task->model;
    if (model->architecture->family != LS_ENCODER_DECODER)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "the task seq2seq needs an encoder-decoder, such as T5 or BART, and the model in %s is a \"%s\"",
            model->folder, model->architecture->model_type);
    const char *prompt = task->options.prompt ? task->options.prompt : "";
    seq2seq *own = task->own = ls_alloc(1, sizeof *own + strlen(prompt) + 1);
    if (!own)
        return ls_fail_nomem();
    memcpy(own->prompt, prompt, strlen(prompt) + 1);
    own->start = model->generation.decoder_start;
    if (own->start < 0)
        return ls_fail(LS_ERR_FORMAT,
                       "%s/config.json: the task seq2seq needs a decoder_start_token_id below %zu",
                       model->folder, model->encoder.vocabulary);
    LS_TRY(choose_target_length(task, &own->max_target_length));
    if (task->recipe && !targets_end_with_end_token(model))
        LS_TRY(ls_warn(task->warnings,
                       "the tokenizer does not end a target with the model's eos_token_id, so "
                       "the model will not learn where to stop"));
    task->metric_names = names;
    task->outputs[0] = model->head.marks;
    task->outputs[1] = 0;
    task->usual_learning_rate = !model->tensors ? 1e-3 : model->architecture == &ls_t5 ? 3e-4 : 5e-5;
    return task->recipe ? record_settings(task, own) : LS_OK;
}

static void release(ls_task *task) {
    ls_free(task->own);
}

/* What encoding keeps from one sample to the next. */
typedef struct encoding {
    const ls_task *task;
    char *text; /* the prompt, then a source */
    size_t text_capacity;
    ls_token_list source;
    uint64_t cut_targets;
} encoding;

static ls_status tokenize_source(encoding *e, ls_text text, bool *cut) {
    const char *prompt = ((const seq2seq *)e->task->own)->prompt;
    size_t start = strlen(prompt);
    LS_TRY(LS_RESERVE(e->text, e->text_capacity, start + text.size + 1));
    memcpy(e->text, prompt, start);
    memcpy(e->text + start, text.data, text.size);
    e->source.count = 0;
    return ls_tokenizer_append(e->task->model->tokenizer, (ls_text){e->text, start + text.size},
                               e->task->max_length, &e->source, cut);
}

static ls_status add_sample(encoding *e, ls_samples *samples, ls_text source, ls_text target) {
    const seq2seq *own = e->task->own;
    size_t first = samples->tags.count;
    bool cut;
    LS_TRY(tokenize_source(e, source, &cut));
    samples->truncated += cut;
    LS_TRY(
        ls_tokenizer_append(e->task->model->tokenizer, target, own->max_target_length, &samples->tags, &cut));
    e->cut_targets += cut;
    size_t length = samples->tags.count - first;
    if (length == 0 || e->source.count == 0)
        return ls_fail(LS_ERR_FORMAT, "the %s has no tokens", length ? "source" : "target");
    LS_TRY(ls_samples_add_features(samples, length, NULL, NULL));
    samples->labels[samples->count - 1] = 0;
    samples->tokens.ids[first] = own->start;
    memcpy(samples->tokens.ids + first + 1, samples->tags.ids + first, (length - 1) * sizeof(int32_t));
    return ls_samples_set_source(samples, e->source.ids, e->source.count);
}

static ls_status add_samples(encoding *e, ls_samples *samples, const ls_dataset *dataset) {
    for (size_t i = 0; i < dataset->count; i++) {
        if (dataset->records[i].text_count != 2)
            return ls_dataset_refuse(
                dataset, i,
                "the task seq2seq takes two texts, a source and its target, but the sample has %zu",
                dataset->records[i].text_count);
        ls_status status =
            add_sample(e, samples, ls_dataset_text(dataset, i, 0), ls_dataset_text(dataset, i, 1));
        if (status != LS_OK)
            return status == LS_ERR_NOMEM ? status : ls_dataset_refuse(dataset, i, "%s", ls_last_error());
    }
    if (!e->cut_targets || !e->task->warnings)
        return LS_OK;
    return ls_warn(e->task->warnings,
                   "%s: %" PRIu64 " of %zu targets were cut at the maximum target length of %zu tokens",
                   dataset->name, e->cut_targets, dataset->count,
                   ((const seq2seq *)e->task->own)->max_target_length);
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    (void)known_from;
    encoding e = {.task = task};
    ls_status status = add_samples(&e, samples, dataset);
    ls_free(e.text);
    ls_free(e.source.ids);
    return status;
}

static ls_status build(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    ls_graph *graph = b->graph;
    ls_head head = ls_head_build(b, task->model->architecture, encoder, LS_HEAD_LANGUAGE, 0);
    task->outputs[0] = head.marks;
    task->losses = ls_smoothed_language_loss(graph, head.logits, ls_batch_input(graph, LS_INPUT_TAGS),
                                             (float)task->recipe->label_smoothing);
    return graph->status;
}

/* A target whose every token is the likeliest after those before it is what greedy decoding would write. */
static ls_status count_marks(void *user, const ls_batch *chunk, size_t first, const float *marks) {
    (void)first;
    ls_metrics *so_far = user;
    for (size_t s = 0; s < chunk->samples; s++) {
        size_t length = chunk->offsets[s + 1] - chunk->offsets[s], right = 0;
        for (size_t t = 0; t < length; t++, marks += 2) {
            ls_total_add(&so_far->loss, marks[0]);
            right += marks[1] != 0;
        }
        so_far->items += length;
        so_far->right_items += right;
        so_far->right_samples += right == length;
    }
    return LS_OK;
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    LS_TRY(ls_metrics_extend(out, task->metric_names, samples->count, NULL, 0));
    ls_metrics *all = *out;
    LS_TRY(ls_score_chunks(scoring, samples, count_marks, all, NULL));
    all->values[0] = ls_total_value(&all->loss) / (double)all->items;
    all->values[1] = ls_perplexity(all->values[0]);
    all->values[2] = ls_ratio(all->right_items, all->items);
    all->values[3] = ls_ratio(all->right_samples, all->samples);
    return LS_OK;
}

const ls_task_kind ls_task_seq2seq = {.name = "seq2seq",
                                      .head = LS_HEAD_LANGUAGE,
                                      .open = open_seq2seq,
                                      .encode = encode,
                                      .build = build,
                                      .score = score,
                                      .describe = ls_language_describe,
                                      .release = release,
                                      .takes = LS_TAKES_PROMPT | LS_TAKES_TARGET_LENGTH | LS_TAKES_SMOOTHING};
