/* How good embeddings are: their correlation with scores, or how well they retrieve. */
#include "data/strata.h"
#include "graph/ops/similarity.h"
#include "kernels/scalar.h"
#include "runtime/heap.h"
#include "tasks/embed.h"

#include <math.h>

const char *const *ls_embed_metric_names(bool scored) {
    static const char *const of_pairs[] = {"loss", "spearman", "pearson", NULL};
    static const char *const of_search[] = {"loss", "recall@1", "recall@5", "recall@10",
                                            "mrr",  "ndcg@10",  NULL};
    return scored ? of_pairs : of_search;
}

/* Unit rows, cut to the width that the model hands out. */
typedef struct embeddings {
    float *rows;
    size_t width, made_width;
} embeddings;

static double dot(const float *a, const float *b, size_t width) {
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static ls_status keep_rows(void *user, const ls_batch *chunk, size_t first, const float *rows) {
    const embeddings *e = user;
    for (size_t s = 0; s < chunk->samples; s++, rows += e->made_width) {
        double length = sqrt(dot(rows, rows, e->width));
        for (size_t i = 0; i < e->width; i++)
            e->rows[(first + s) * e->width + i] = (float)(rows[i] / LS_MAX(length, 1e-12));
    }
    return LS_OK;
}

static ls_status embed_all(embeddings *e, const ls_task *task, const ls_scoring *scoring,
                           const ls_samples *texts) {
    e->made_width = scoring->plan->graph.nodes[scoring->plan->outputs[0]].type.width;
    e->width = ls_model_embedding_size(task->model);
    e->rows = ls_alloc(texts->count, e->width * sizeof *e->rows);
    return e->rows ? ls_score_chunks(scoring, texts, keep_rows, e, NULL) : ls_fail_nomem();
}

static ls_status correlate(double *values, const embeddings *e, const ls_samples *samples) {
    size_t pairs = ls_samples_size(samples);
    float *cosines = ls_alloc(2 * pairs, sizeof *cosines);
    if (!cosines)
        return ls_fail_nomem();
    float *targets = cosines + pairs;
    for (size_t i = 0; i < pairs; i++) {
        const float *first = e->rows + 2 * i * e->width;
        cosines[i] = (float)dot(first, first + e->width, e->width);
        targets[i] = samples->targets.values[2 * i];
        double error = (double)cosines[i] - targets[i];
        values[0] += error * error / (double)pairs;
    }
    ls_status status = ls_correlate(cosines, targets, pairs, &values[1], &values[2]);
    ls_free(cosines);
    return status;
}

/* The distinct queries and documents, each embedded once. */
typedef struct search {
    const ls_samples *samples;
    const ls_scoring *scoring;
    size_t queries, documents;
    size_t *firsts;  /* [queries + documents]: where each first comes among the samples' texts */
    size_t *numbers; /* by text of the samples: which query, or which document, it is */
    ls_samples texts;
    ls_strata by_query;          /* the samples */
    uint32_t *starts, *relevant; /* as ls_op_search takes them */
    ls_heap heap;
    ls_search_result *results;
} search;

static ls_text label_of(const void *samples, size_t text) {
    return (ls_text){(const char *)(((const ls_samples *)samples)->labels + text), sizeof(int32_t)};
}

static ls_status find_distinct(search *s) {
    size_t count = s->samples->count, each = s->samples->texts_each, distinct;
    s->firsts = ls_alloc(count, sizeof *s->firsts);
    s->numbers = ls_alloc(count, sizeof *s->numbers);
    if (!s->firsts || !s->numbers)
        return ls_fail_nomem();
    LS_TRY(ls_number_distinct(s->numbers, &distinct, count, label_of, s->samples));
    size_t *known = ls_alloc(2 * distinct, sizeof *known); /* 1 + its number as a query, and as a document */
    if (!known)
        return ls_fail_nomem();
    for (size_t role = 0; role < 2; role++)
        for (size_t text = 0; text < count; text++) {
            if ((text % each > 0) != role)
                continue;
            size_t *number = &known[2 * s->numbers[text] + role];
            if (!*number) {
                s->firsts[s->queries + s->documents] = text;
                *number = role ? ++s->documents : ++s->queries;
            }
            s->numbers[text] = *number - 1;
        }
    ls_free(known);
    ls_samples singly = *s->samples;
    singly.texts_each = 0;
    return ls_samples_gather(&s->texts, &singly, s->firsts, s->queries + s->documents);
}

static size_t query_of(const void *user, size_t sample) {
    const search *s = user;
    return s->numbers[sample * s->samples->texts_each];
}

static ls_status list_relevant(search *s) {
    size_t samples = ls_samples_size(s->samples);
    LS_TRY(ls_strata_build(&s->by_query, NULL, samples, query_of, s));
    s->starts = ls_alloc(s->queries + 1, sizeof *s->starts);
    s->relevant = ls_alloc(samples, sizeof *s->relevant);
    size_t *listed_for = ls_alloc(s->documents, sizeof *listed_for); /* 1 + the latest query */
    bool allocated = s->starts && s->relevant && listed_for;
    for (size_t query = 0, count = 0; allocated && query < s->queries; query++) {
        for (size_t i = s->by_query.starts[query]; i < s->by_query.starts[query + 1]; i++) {
            size_t positive = s->numbers[s->by_query.members[i] * s->samples->texts_each + 1];
            if (listed_for[positive] != query + 1)
                s->relevant[count++] = (uint32_t)positive;
            listed_for[positive] = query + 1;
        }
        s->starts[query + 1] = (uint32_t)count;
    }
    ls_free(listed_for);
    return allocated ? LS_OK : ls_fail_nomem();
}

static ls_status launch_search(search *s, const embeddings *e, float scale) {
    ls_device *device = s->scoring->frame->device;
    size_t result_bytes = s->queries * sizeof *s->results;
    ls_node node = {.op = &ls_op_search,
                    .attr = {.columns = s->queries, .limit = scale},
                    .type = {LS_ROWS_FIXED, LS_F32, s->texts.count, e->width}};
    ls_stage stage = {.node = &node};
    if (!(s->results = ls_alloc(s->queries, sizeof *s->results)))
        return ls_fail_nomem();
    LS_TRY(ls_heap_adopt(&s->heap, device, e->rows, ls_type_size(node.type) * sizeof(float), &stage.in[0]));
    LS_TRY(ls_heap_adopt(&s->heap, device, s->starts, (s->queries + 1) * sizeof(uint32_t), &stage.in[1]));
    LS_TRY(
        ls_heap_adopt(&s->heap, device, s->relevant, s->starts[s->queries] * sizeof(uint32_t), &stage.in[2]));
    LS_TRY(ls_heap_take(&s->heap, device, result_bytes, false, &stage.out));
    LS_TRY(device->launch(device, &(ls_launch){.stages = &stage, .count = 1}));
    return device->download(device, s->results, stage.out, result_bytes);
}

/* Adds one query's figures, in the order of the task's names. */
static void add_figures(double *values, const ls_search_result *result, size_t relevant) {
    static const uint32_t recall_depths[] = {1, 5, LS_SEARCH_DEPTH};
    double gain = 0, ideal = 0;
    for (size_t i = 0; i < LS_MIN(relevant, (size_t)LS_SEARCH_DEPTH); i++) {
        for (size_t k = 0; k < LS_COUNT(recall_depths); k++)
            values[1 + k] += result->ranks[i] <= recall_depths[k] ? 1 / (double)relevant : 0;
        gain += result->ranks[i] <= LS_SEARCH_DEPTH ? 1 / ls_log(result->ranks[i] + 1.0) : 0;
        ideal += 1 / ls_log((double)i + 2);
    }
    values[0] += result->loss;
    values[4] += 1.0 / result->ranks[0];
    values[5] += gain / ideal;
}

/* Progress is told in samples, of which the distinct texts are a different number. */
static ls_status tell_progress(void *user, size_t texts) {
    const search *s = user;
    return s->scoring->after_chunk(s->scoring->user, texts * ls_samples_size(s->samples) / s->texts.count);
}

static ls_status run_search(double *values, search *s, embeddings *e, const ls_task *task) {
    ls_scoring scoring = *s->scoring;
    scoring.after_chunk = scoring.after_chunk ? tell_progress : NULL;
    scoring.user = s;
    LS_TRY(find_distinct(s));
    LS_TRY(list_relevant(s));
    LS_TRY(embed_all(e, task, &scoring, &s->texts));
    LS_TRY(launch_search(s, e, (float)((const ls_embed_task *)task->own)->scale));
    for (size_t query = 0; query < s->queries; query++)
        add_figures(values, &s->results[query], s->starts[query + 1] - s->starts[query]);
    for (size_t i = 0; ls_embed_metric_names(false)[i]; i++)
        values[i] /= (double)s->queries;
    return LS_OK;
}

static ls_status score_search(double *values, const ls_task *task, const ls_scoring *scoring,
                              const ls_samples *samples) {
    search s = {.samples = samples, .scoring = scoring};
    embeddings e = {0};
    ls_status status = run_search(values, &s, &e, task);
    ls_heap_release(&s.heap);
    ls_samples_release(&s.texts);
    ls_strata_release(&s.by_query);
    void *const lists[] = {s.firsts, s.numbers, s.starts, s.relevant, s.results, e.rows};
    for (size_t i = 0; i < LS_COUNT(lists); i++)
        ls_free(lists[i]);
    return status;
}

static ls_status score_pairs(double *values, const ls_task *task, const ls_scoring *scoring,
                             const ls_samples *samples) {
    embeddings e;
    ls_status status = embed_all(&e, task, scoring, samples);
    if (status == LS_OK)
        status = correlate(values, &e, samples);
    ls_free(e.rows);
    return status;
}

ls_status ls_embed_score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                         const ls_samples *samples) {
    bool scored = samples->targets.width > 0;
    LS_TRY(ls_metrics_extend(out, ls_embed_metric_names(scored), ls_samples_size(samples), NULL, 0));
    return (scored ? score_pairs : score_search)((*out)->values, task, scoring, samples);
}
