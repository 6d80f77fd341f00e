/* Embeddings, learnt from scored pairs, or from queries with a positive and perhaps hard negatives. */
#include "tasks/embed.h"

#include "data/strata.h"
#include "graph/ops/similarity.h"
#include "text/unicode.h"

#include <math.h>

static const double USUAL_SCALE = 20, USUAL_LEARNING_RATE = 2e-5;

static const ls_tokenizer *tokenizer_of(const ls_model *model) {
    return model->lowering_tokenizer ? model->lowering_tokenizer : model->tokenizer;
}

/* The name under which the model keeps a prompt for queries, or for documents; NULL if it has none. */
static const char *name_for_role(const ls_sentence *sentence, bool documents) {
    static const char *const names[2][4] = {{"query"}, {"document", "passage", "corpus"}};
    for (const char *const *name = names[documents]; *name; name++)
        if (json_object_get(json_object_get(sentence->settings, "prompts"), *name))
            return *name;
    return NULL;
}

/* The texts of a scored pair are of one kind, so unless told otherwise they get one prompt. */
static ls_status choose_prompt(const ls_task *task, bool later, const char **prompt) {
    const ls_embed_task *own = task->own;
    const ls_sentence *sentence = &task->model->sentence;
    const ls_inference_options *o = &task->options;
    const char *name = later ? o->pair_prompt_name : o->prompt_name;
    *prompt = later ? o->pair_prompt : o->prompt;
    if (*prompt)
        return name ? ls_fail(LS_ERR_ARGUMENT, "give a prompt or a prompt's name, not both") : LS_OK;
    if (!name && later && own->scored && (o->prompt || o->prompt_name)) {
        *prompt = own->prompts[0].text;
        return LS_OK;
    }
    if (!name && (!own->scored || json_is_true(json_object_get(sentence->settings, LS_TRAINED_PROMPTS))))
        name = name_for_role(sentence, later);
    return ls_sentence_prompt(sentence, name, prompt);
}

static ls_status keep_prompt(const ls_task *task, const char *text, ls_embed_prompt *prompt) {
    ls_text whole = {text, strlen(text)};
    if (ls_utf8_valid_size(whole) < whole.size)
        return ls_fail(LS_ERR_ARGUMENT, "the prompt is not valid UTF-8");
    if (!(prompt->text = ls_copy_string(text, whole.size)))
        return ls_fail_nomem();
    if (whole.size == 0)
        return LS_OK;
    ls_samples alone = {0};
    ls_status status = ls_samples_add_text(&alone, tokenizer_of(task->model), whole, task->max_length);
    size_t tokens = alone.tokens.count;
    ls_samples_release(&alone);
    LS_TRY(status);
    if (tokens >= task->max_length)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the prompt \"%.80s\" leaves no room for a text in the maximum length of %zu tokens",
                       text, task->max_length);
    prompt->pooling_start = (int32_t)tokens - 1; /* the closing special token is not the prompt's */
    return LS_OK;
}

/* Ratings end at a whole number up to 10, or else at a power of ten. */
static double evident_max_score(const ls_dataset *dataset) {
    double largest = 1, top = 1;
    for (size_t i = 0; i < dataset->count; i++)
        largest = LS_MAX(largest, fabs(dataset->records[i].score));
    while (top < largest)
        top = top < 10 ? top + 1 : top * 10;
    return top;
}

static ls_status open_scored(ls_task *task, const ls_dataset *dataset) {
    ls_embed_task *own = task->own;
    const ls_recipe *recipe = task->recipe;
    if (recipe && recipe->similarity_scale != LS_AUTO)
        return ls_fail(LS_ERR_ARGUMENT,
                       "a similarity scale is for in-batch negatives, but the pairs of %s have scores",
                       dataset->name);
    bool given = recipe && recipe->max_score != LS_AUTO;
    own->max_score = given ? recipe->max_score : evident_max_score(dataset);
    if (!recipe || given || own->max_score == 1)
        return LS_OK;
    return ls_warn(
        task->warnings,
        "%s has scores beyond 1, so a score of %g is taken to mean a cosine of 1; --max-score sets another",
        dataset->name, own->max_score);
}

static ls_status open_unscored(ls_task *task, const ls_dataset *dataset) {
    ls_embed_task *own = task->own;
    const ls_recipe *recipe = task->recipe;
    task->usual_sampler = "no-duplicates";
    if (recipe && recipe->similarity_scale != LS_AUTO)
        own->scale = recipe->similarity_scale;
    if (recipe && recipe->max_score != LS_AUTO)
        return ls_fail(LS_ERR_ARGUMENT, "a maximum score was given, but the samples of %s have no scores",
                       dataset->name);
    if (recipe && recipe->batch_size == 1 && dataset->records[0].text_count == 2)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "a batch of one query and its positive has no negatives to learn from; raise the batch size");
    return LS_OK;
}

static ls_status open_embed(ls_task *task, const ls_dataset *dataset) {
    if (task->model->why_no_embedding)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s", task->model->why_no_embedding);
    ls_embed_task *own = task->own = ls_alloc(1, sizeof *own);
    if (!own)
        return ls_fail_nomem();
    own->scored = dataset->records[0].has_score;
    own->scale = USUAL_SCALE;
    task->metric_names = ls_embed_metric_names(own->scored);
    task->outputs[0] = task->model->sentence.embedding;
    task->outputs[1] = 0;
    task->usual_learning_rate = USUAL_LEARNING_RATE;
    LS_TRY(own->scored ? open_scored(task, dataset) : open_unscored(task, dataset));
    for (size_t i = 0; i < LS_COUNT(own->prompts); i++) {
        const char *text;
        LS_TRY(choose_prompt(task, i > 0, &text));
        LS_TRY(keep_prompt(task, text, &own->prompts[i]));
    }
    if (task->recipe)
        LS_TRY(ls_embed_warn_of_lost_prompts(task));
    task->settings =
        json_pack("{s:s, s:f, s:s, s:s}", "loss", own->scored ? "cosine" : "in-batch-negatives",
                  own->scored ? "max_score" : "similarity_scale", own->scored ? own->max_score : own->scale,
                  "prompt", own->prompts[0].text, "pair_prompt", own->prompts[1].text);
    return task->settings ? LS_OK : ls_fail_nomem();
}

static ls_status check_sample(const ls_dataset *dataset, size_t index, double max_score) {
    bool scored = dataset->records[0].has_score;
    const ls_record *record = &dataset->records[index];
    size_t texts = record->text_count, usual = dataset->records[0].text_count;
    if (record->label_count)
        return ls_dataset_refuse(
            dataset, index,
            "the sample has a label, but the task embed takes scored pairs, or queries with their positives");
    if (record->has_score != scored)
        return ls_dataset_refuse(dataset, index, "the sample has %s score, unlike the first of %s",
                                 scored ? "no" : "a", dataset->name);
    if (scored && texts != 2)
        return ls_dataset_refuse(dataset, index, "a score is for a pair of texts, and the sample has %zu",
                                 texts);
    if (texts < 2)
        return ls_dataset_refuse(
            dataset, index, "the sample has one text, but the task embed needs a query and its positive");
    if (texts != usual)
        return ls_dataset_refuse(
            dataset, index,
            "the sample has %zu hard negatives and the first has %zu; all must have the same number",
            texts - 2, usual - 2);
    if (scored && fabs(record->score) > max_score)
        return ls_dataset_refuse(
            dataset, index,
            "the score is %g, which is beyond the maximum score of %g; --max-score sets another",
            record->score, max_score);
    return LS_OK;
}

typedef struct buffer {
    char *bytes;
    size_t capacity;
} buffer;

static ls_status add_text(const ls_task *task, ls_samples *samples, const ls_embed_prompt *prompt,
                          ls_text text, buffer *joined) {
    size_t size = strlen(prompt->text);
    ls_token_list *starts = &samples->pooling_starts;
    LS_TRY(LS_RESERVE(joined->bytes, joined->capacity, size + text.size + 1));
    LS_TRY(LS_RESERVE(starts->ids, starts->capacity, starts->count + 1));
    memcpy(joined->bytes, prompt->text, size);
    memcpy(joined->bytes + size, text.data, text.size);
    starts->ids[starts->count++] = prompt->pooling_start;
    return ls_samples_add_text(samples, tokenizer_of(task->model), (ls_text){joined->bytes, size + text.size},
                               task->max_length);
}

static ls_status add_samples(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                             double max_score, buffer *joined) {
    const ls_embed_task *own = task->own;
    for (size_t i = 0; i < dataset->count; i++)
        for (size_t which = 0; which < samples->texts_each; which++) {
            LS_TRY(add_text(task, samples, &own->prompts[which > 0], ls_dataset_text(dataset, i, which),
                            joined));
            if (samples->targets.width)
                samples->targets.values[samples->count - 1] = (float)(dataset->records[i].score / max_score);
        }
    return LS_OK;
}

static ls_text bytes_of(const void *dataset, size_t text) {
    const ls_dataset *d = dataset;
    return (ls_text){d->bytes + d->texts[text].start, d->texts[text].size};
}

/* By the texts as given: two that the model cannot tell apart are still two to a search. */
static ls_status label_copies(ls_samples *samples, const ls_dataset *dataset) {
    size_t distinct, *numbers = ls_alloc(samples->count, sizeof *numbers);
    ls_status status =
        numbers ? ls_number_distinct(numbers, &distinct, samples->count, bytes_of, dataset) : ls_fail_nomem();
    for (size_t i = 0; status == LS_OK && i < samples->count; i++)
        samples->labels[i] = (int32_t)numbers[i];
    ls_free(numbers);
    return status;
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    const ls_embed_task *own = task->own;
    (void)known_from;
    bool scored = dataset->records[0].has_score;
    double max_score = own->scored ? own->max_score : evident_max_score(dataset);
    if (dataset->text_count > INT32_MAX)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s has over %d texts", dataset->name, INT32_MAX);
    for (size_t i = 0; i < dataset->count; i++)
        LS_TRY(check_sample(dataset, i, max_score));
    samples->texts_each = dataset->records[0].text_count;
    samples->targets.width = scored;
    buffer joined = {0};
    ls_status status = add_samples(task, samples, dataset, max_score, &joined);
    ls_free(joined.bytes);
    LS_TRY(status);
    return scored ? LS_OK : label_copies(samples, dataset);
}

static ls_status build(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    const ls_embed_task *own = task->own;
    ls_graph *graph = b->graph;
    LS_TRY(ls_embed_build_modules(task, b, encoder));
    ls_value unit = ls_unit_length(graph, task->outputs[0]);
    task->losses =
        own->scored ? ls_cosine_loss(graph, unit, ls_float_input(graph, LS_INPUT_TARGETS, LS_ROWS_SAMPLE, 1))
                    : ls_ranking_loss(graph, unit, (float)own->scale);
    return graph->status;
}

static const char *const *metric_names_for(const ls_samples *samples) {
    return ls_embed_metric_names(samples->targets.width > 0);
}

static void release(ls_task *task) {
    ls_embed_task *own = task->own;
    for (size_t i = 0; own && i < LS_COUNT(own->prompts); i++)
        ls_free(own->prompts[i].text);
    ls_free(own);
}

const ls_task_kind ls_task_embed = {.name = "embed",
                                    .head = LS_HEAD_NONE,
                                    .open = open_embed,
                                    .encode = encode,
                                    .build = build,
                                    .score = ls_embed_score,
                                    .scores_all_at_once = true,
                                    .describe = ls_embed_describe,
                                    .release = release,
                                    .metric_names_for = metric_names_for,
                                    .takes = LS_TAKES_PROMPT | LS_TAKES_OTHER_PROMPTS | LS_TAKES_SIMILARITY};
