#include "tasks/classify.h"

#include <math.h>

enum {
    /* Enough rows to repay reading the weights, and few enough for the activations to stay in the cache. */
    CHUNK_TOKENS_PER_THREAD = 512,
    MIN_CHUNK_TOKENS = 1024,
    MAX_CHUNK_TOKENS = 16384
};

typedef struct class_tally {
    ls_class_metrics figures;
    uint64_t correct;
} class_tally;

struct ls_metrics {
    double samples, loss, accuracy, f1;
    size_t class_count;
    class_tally classes[];
};

const char *const ls_classify_metric_names[] = {"loss", "accuracy", "f1", NULL};

ls_chunk_limits ls_inference_limits(const ls_layout *layout) {
    size_t tokens = LS_MAX((size_t)layout->threads * CHUNK_TOKENS_PER_THREAD, (size_t)MIN_CHUNK_TOKENS);
    return (ls_chunk_limits){1, layout->micro_batch ? (size_t)layout->micro_batch : SIZE_MAX,
                             LS_MIN(tokens, (size_t)MAX_CHUNK_TOKENS)};
}

ls_status ls_classify_prepare(ls_samples *samples, const ls_tokenizer *tokenizer, const ls_dataset *dataset,
                              size_t max_length, const ls_labels *labels, const char *known_from) {
    LS_TRY(ls_samples_add_dataset(samples, tokenizer, dataset, max_length));
    return ls_labels_assign(labels, dataset, known_from, samples->labels);
}

ls_status ls_classify_compile(ls_plan *plan, const ls_graph *graph, const ls_head *head,
                              const ls_layout *layout) {
    ls_plan_options options = {
        .outputs = {head->probabilities, head->total_loss}, .output_count = 2, .fuse = !layout->no_fuse};
    return ls_compile(plan, graph, &options);
}

static void tally(ls_metrics *metrics, const float *probabilities, const ls_batch *chunk) {
    for (size_t s = 0; s < chunk->samples; s++, probabilities += metrics->class_count) {
        size_t best = 0, truth = (size_t)chunk->labels[s];
        for (size_t id = 1; id < metrics->class_count; id++)
            if (probabilities[id] > probabilities[best])
                best = id;
        metrics->classes[truth].figures.support++;
        metrics->classes[best].figures.predicted++;
        metrics->classes[truth].correct += best == truth;
    }
}

static double ratio(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

static void summarise(ls_metrics *metrics, size_t samples, const ls_total *loss) {
    uint64_t correct = 0, present = 0;
    for (size_t id = 0; id < metrics->class_count; id++) {
        ls_class_metrics *figures = &metrics->classes[id].figures;
        uint64_t hits = metrics->classes[id].correct;
        figures->precision = ratio(hits, figures->predicted);
        figures->recall = ratio(hits, figures->support);
        figures->f1 = ratio(2 * hits, figures->predicted + figures->support);
        correct += hits;
        present += figures->predicted + figures->support > 0;
        metrics->f1 += figures->f1;
    }
    metrics->samples = (double)samples;
    metrics->loss = ls_total_value(loss) / (double)samples;
    metrics->accuracy = ratio(correct, samples);
    metrics->f1 /= (double)present;
}

/* `probabilities` has room for any chunk's. */
static ls_status score(ls_metrics *metrics, float *probabilities, ls_frame *frame, const ls_plan *plan,
                       const ls_samples *samples, ls_chunk_limits limits, ls_chunk_observer observer) {
    ls_total loss = {0};
    for (size_t first = 0; first < samples->count;) {
        ls_batch chunk = ls_samples_chunk(samples, first, limits);
        ls_total chunk_loss;
        LS_TRY(ls_frame_forward(frame, plan, &chunk, (ls_pass){0}));
        LS_TRY(ls_frame_output(frame, 0, probabilities));
        LS_TRY(ls_frame_output(frame, 1, &chunk_loss));
        ls_total_merge(&loss, &chunk_loss);
        tally(metrics, probabilities, &chunk);
        first += chunk.samples;
if (observer.call) LS_TRY(observer.call(observer.user, first));
    }
    if (loss.not_finite)
        return ls_fail(LS_ERR_NUMERIC, "the model's output is not finite; its weights may be damaged");
    summarise(metrics, samples->count, &loss);
    return LS_OK;
}

ls_status ls_classify_evaluate(ls_metrics **out, ls_frame *frame, const ls_plan *plan,
                               const ls_samples *samples, const ls_labels *labels, const ls_layout *layout, ls_chunk_observer observer) {
    ls_chunk_limits limits = ls_inference_limits(layout);
    float *probabilities =
        ls_alloc(LS_MIN(limits.tokens, samples->count) * labels->count, sizeof *probabilities);
    ls_metrics *metrics = ls_alloc(1, sizeof *metrics + labels->count * sizeof(class_tally));
    ls_status status = metrics && probabilities ? LS_OK : ls_fail_nomem();
    for (size_t id = 0; id < labels->count && status == LS_OK; id++)
        if (!(metrics->classes[metrics->class_count++].figures.label = ls_format("%s", labels->names[id])))
            status = ls_fail_nomem();
    if (status == LS_OK)
        status = score(metrics, probabilities, frame, plan, samples, limits, observer);
    ls_free(probabilities);
    if (status == LS_OK)
        *out = metrics;
    else
        ls_metrics_free(metrics);
    return status;
}

void ls_metrics_free(ls_metrics *metrics) {
    for (size_t id = 0; metrics && id < metrics->class_count; id++)
        ls_free((char *)metrics->classes[id].figures.label);
    ls_free(metrics);
}

double ls_metrics_value(const ls_metrics *metrics, const char *name) {
    const struct {
        const char *name;
        double value;
    } values[] = {{"samples", metrics->samples},
                  {"loss", metrics->loss},
                  {"accuracy", metrics->accuracy},
                  {"f1", metrics->f1}};
    for (size_t i = 0; name && i < LS_COUNT(values); i++)
        if (strcmp(name, values[i].name) == 0)
            return values[i].value;
    return NAN;
}

const ls_class_metrics *ls_metrics_class(const ls_metrics *metrics, size_t id) {
    return id < metrics->class_count ? &metrics->classes[id].figures : NULL;
}
