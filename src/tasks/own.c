#include "tasks/own.h"

#include <math.h>
#include <xxhash.h>

extern const ls_op ls_op_binary_cross_entropy;

static const ls_node *loss_of(const ls_model *model) {
    return &model->graph.nodes[model->head.losses];
}

static bool reads_labels(const ls_model *model) {
    return loss_of(model)->in_type[1].dtype == LS_I32;
}

static ls_status open_graph(ls_task *task, const ls_dataset *dataset) {
    (void)dataset;
    static const char *const with_labels[] = {"loss", "accuracy", NULL}, *const with_targets[] = {"loss",
                                                                                                  NULL};
    if (!task->model->head.losses)
        return ls_fail(LS_ERR_ARGUMENT, "the model was made without a loss, so it can only predict");
    if (task->recipe && (task->recipe->lora_rank || task->recipe->new_head))
        return ls_fail(LS_ERR_UNSUPPORTED, "LoRA and a new head are not for a graph, which defines all its "
                                           "parameters itself; to train only some, freeze the others");
    task->metric_names = reads_labels(task->model) ? with_labels : with_targets;
    task->usual_learning_rate = 1e-3;
    return LS_OK;
}

/* Samples */

static size_t count_of(ls_text array) {
    return array.size / sizeof(int32_t);
}

static ls_status check_count(ls_text array, size_t wanted, const char *what) {
    if (count_of(array) == wanted)
        return LS_OK;
    return ls_fail(LS_ERR_FORMAT, "the sample has %zu %s, but the graph reads %zu", count_of(array), what,
                   wanted);
}

static ls_status copy_integers(int32_t *to, ls_text array, int32_t lowest, size_t end, const char *what) {
    memcpy(to, array.data, array.size);
    for (size_t i = 0; i < count_of(array); i++)
        if (to[i] < lowest || to[i] >= (int64_t)end)
            return ls_fail(LS_ERR_FORMAT, "%s[%zu] is %d; it must be from %d to %zu", what, i, to[i], lowest,
                           end - 1);
    return LS_OK;
}

static ls_status copy_floats(float *to, ls_text array, bool are_probabilities, const char *what) {
    memcpy(to, array.data, array.size);
    for (size_t i = 0; i < count_of(array); i++)
        if (are_probabilities ? !(to[i] >= 0 && to[i] <= 1) : !isfinite(to[i]))
            return ls_fail(LS_ERR_FORMAT, "%s[%zu] is %g; it must be %s", what, i, (double)to[i],
                           are_probabilities ? "from 0 to 1" : "finite");
    return LS_OK;
}

static ls_status measure(size_t *length, const ls_draft_inputs *inputs, const ls_text *arrays) {
    size_t width = inputs->feature_width, features = count_of(arrays[LS_SAMPLE_FEATURES]);
    *length = !width ? count_of(arrays[LS_SAMPLE_IDS]) : inputs->features_per_token ? features / width : 1;
    if (width && inputs->features_per_token && features % width)
        return ls_fail(LS_ERR_FORMAT, "the sample has %zu features, but the graph reads rows of %zu",
                       features, width);
    LS_TRY(check_count(arrays[LS_SAMPLE_IDS], width ? 0 : *length, "ids"));
    LS_TRY(check_count(arrays[LS_SAMPLE_FEATURES], *length * width, "features"));
    if (*length == 0 || *length > inputs->longest)
        return ls_fail(LS_ERR_FORMAT, "the sample has %zu tokens; the graph takes from 1 to %zu", *length,
                       inputs->longest);
    return LS_OK;
}

/* Samplers and ranks tell samples apart by their ids, so a row of features gets its hash for one. */
static ls_status add_features(ls_samples *samples, size_t start, ls_text array) {
    size_t width = samples->features.width;
    float *row = samples->features.values + start * width;
    LS_TRY(copy_floats(row, array, false, "features"));
    LS_TRY(LS_RESERVE(samples->tokens.ids, samples->tokens.capacity, samples->tokens.count));
    for (size_t t = start; t < samples->tokens.count; t++, row += width)
        samples->tokens.ids[t] = (int32_t)XXH3_64bits(row, width * sizeof *row);
    return LS_OK;
}

ls_status ls_own_add_input(ls_samples *samples, const ls_model *model,
                           const ls_text arrays[LS_SAMPLE_ARRAYS]) {
    const ls_draft_inputs *inputs = &model->own->inputs;
    size_t start = samples->tokens.count, length;
    LS_TRY(measure(&length, inputs, arrays));
    samples->features.width = inputs->feature_width;
    samples->features.per_token = inputs->features_per_token;
    LS_TRY(ls_samples_add_features(samples, length, NULL, NULL));
    if (!samples->targets.width)
        samples->labels[samples->count - 1] = 0;
    if (inputs->feature_width)
        return add_features(samples, start, arrays[LS_SAMPLE_FEATURES]);
    return copy_integers(samples->tokens.ids + start, arrays[LS_SAMPLE_IDS], 0, inputs->vocabulary, "ids");
}

/* Gives the last sample what the loss reads. */
static ls_status add_truth(ls_samples *samples, const ls_model *model, const ls_text *arrays) {
    ls_type scored = loss_of(model)->in_type[0];
    bool per_token = scored.rows == LS_ROWS_TOKEN;
    size_t sample = samples->count - 1, first = per_token ? samples->offsets[sample] : sample;
    size_t rows = per_token ? samples->tokens.count - first : 1;
    ls_text labels = arrays[LS_SAMPLE_LABELS], targets = arrays[LS_SAMPLE_TARGETS];
    LS_TRY(check_count(labels, reads_labels(model) ? rows : 0, "labels"));
    LS_TRY(check_count(targets, rows * samples->targets.width, "targets"));
    if (!reads_labels(model))
        return copy_floats(samples->targets.values + first * scored.width, targets,
                           loss_of(model)->op == &ls_op_binary_cross_entropy, "targets");
    if (!per_token)
        return copy_integers(samples->labels + sample, labels, 0, scored.width, "labels");
    LS_TRY(LS_RESERVE(samples->tags.ids, samples->tags.capacity, first + rows));
    samples->tags.count = first + rows;
    return copy_integers(samples->tags.ids + first, labels, LS_NO_TARGET, scored.width, "labels");
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    (void)known_from;
    ls_type truth = loss_of(task->model)->in_type[1];
    samples->targets.width = reads_labels(task->model) ? 0 : truth.width;
    samples->targets.per_token = truth.rows == LS_ROWS_TOKEN;
    for (size_t i = 0; i < dataset->count; i++) {
        ls_text arrays[LS_SAMPLE_ARRAYS];
        for (size_t which = 0; which < LS_SAMPLE_ARRAYS; which++)
            arrays[which] = ls_dataset_text(dataset, i, which);
        ls_status status = ls_own_add_input(samples, task->model, arrays);
        if (status == LS_OK)
            status = add_truth(samples, task->model, arrays);
        if (status != LS_OK)
            return status == LS_ERR_NOMEM ? status : ls_dataset_refuse(dataset, i, "%s", ls_last_error());
    }
    return LS_OK;
}

/* Training and scoring */

static ls_status build(ls_task *task, ls_builder *b, const ls_encoder *encoder) {
    (void)encoder;
    ls_graph *graph = b->graph;
    LS_TRY(ls_graph_copy(graph, &task->model->graph));
    for (ls_node *node = graph->nodes + 1; b->dropout >= 0 && node < graph->nodes + graph->node_count; node++)
        if (node->op == &ls_op_dropout || node->op == &ls_op_attention)
            node->attr.dropout_rate = (float)b->dropout;
    task->module_parameters = graph->parameter_count;
    task->losses = task->model->head.losses;
    return LS_OK;
}

typedef struct tally {
    ls_type logits;
    ls_metrics *metrics;
} tally;

static ls_status count_right(void *user, const ls_batch *chunk, size_t first, const float *logits) {
    (void)first;
    tally *t = user;
    if (chunk->targets)
        return LS_OK;
    bool per_token = t->logits.rows == LS_ROWS_TOKEN;
    const int32_t *labels = per_token ? chunk->tags + chunk->offsets[0] : chunk->labels;
    for (size_t row = 0; row < (per_token ? ls_batch_tokens(chunk) : chunk->samples); row++) {
        t->metrics->items += labels[row] != LS_NO_TARGET;
        t->metrics->right_items +=
            labels[row] == ls_likeliest(logits + row * t->logits.width, t->logits.width);
    }
    return LS_OK;
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    LS_TRY(ls_metrics_extend(out, task->metric_names, samples->count, NULL, 0));
    tally t = {loss_of(task->model)->in_type[0], *out};
    LS_TRY(ls_score_chunks(scoring, samples, count_right, &t, *out));
    (*out)->values[1] = ls_ratio((*out)->right_items, (*out)->items);
    return LS_OK;
}

static ls_status describe(const ls_task *task, json_t *config, json_t *files) {
    (void)task, (void)config, (void)files;
    return LS_OK;
}

const ls_task_kind ls_task_graph = {.name = "graph",
                                    .head = LS_HEAD_OWN,
                                    .open = open_graph,
                                    .encode = encode,
                                    .build = build,
                                    .score = score,
                                    .describe = describe,
                                    .reads = LS_SAMPLES_OF_NUMBERS};
