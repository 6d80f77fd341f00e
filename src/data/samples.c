#include "data/samples.h"

ls_status ls_samples_reserve(ls_samples *samples, size_t count, size_t tokens) {
    LS_TRY(LS_RESERVE(samples->tokens.ids, samples->tokens.capacity, tokens));
    LS_TRY(LS_RESERVE(samples->labels, samples->label_capacity, count));
    LS_TRY(LS_RESERVE(samples->offsets, samples->offset_capacity, count + 1));
    samples->offsets[0] = 0;
    return LS_OK;
}

void ls_samples_clear(ls_samples *samples) {
    samples->count = samples->tokens.count = 0;
}

void ls_samples_release(ls_samples *samples) {
    ls_free(samples->tokens.ids);
    ls_free(samples->offsets);
    ls_free(samples->labels);
    *samples = (ls_samples){0};
}

ls_status ls_samples_add_text(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text text,
                              size_t max_length) {
    bool cut;
    LS_TRY(ls_samples_reserve(samples, samples->count + 1, 0));
    LS_TRY(ls_tokenizer_append(tokenizer, text, max_length, &samples->tokens, &cut));
    samples->offsets[++samples->count] = samples->tokens.count;
    samples->truncated += cut;
    return LS_OK;
}

ls_status ls_samples_add_dataset(ls_samples *samples, const ls_tokenizer *tokenizer,
                                 const ls_dataset *dataset, size_t max_length) {
    if (dataset->count == 0)
        return ls_fail(LS_ERR_FORMAT, "%s has no samples", dataset->name);
    for (size_t i = 0; i < dataset->count; i++)
        LS_TRY(ls_samples_add_text(samples, tokenizer, ls_dataset_text(dataset, i), max_length));
    return LS_OK;
}

ls_status ls_samples_gather(ls_samples *to, const ls_samples *from, const size_t *indices, size_t count) {
    ls_samples_clear(to);
    to->class_weights = from->class_weights;
    for (size_t i = 0; i < count; i++) {
        size_t start = from->offsets[indices[i]], length = from->offsets[indices[i] + 1] - start;
        LS_TRY(ls_samples_reserve(to, count, to->tokens.count + length));
        memcpy(to->tokens.ids + to->tokens.count, from->tokens.ids + start, length * sizeof *to->tokens.ids);
        to->tokens.count += length;
        to->labels[to->count] = from->labels[indices[i]];
        to->offsets[++to->count] = to->tokens.count;
    }
    return LS_OK;
}

double ls_samples_target_weight(const ls_samples *samples) {
    double total = 0;
    for (size_t i = 0; i < samples->count; i++)
        total += samples->class_weights ? samples->class_weights[samples->labels[i]] : 1;
    return total;
}

ls_batch ls_samples_chunk(const ls_samples *samples, size_t first, ls_chunk_limits limits) {
    size_t end = LS_MIN(first + limits.unit, samples->count);
    while (end < samples->count) {
        size_t next = LS_MIN(end + limits.unit, samples->count);
        if (next - first > limits.samples || samples->offsets[next] - samples->offsets[first] > limits.tokens)
            break;
        end = next;
    }
    return (ls_batch){.samples = end - first,
                      .offsets = samples->offsets + first,
                      .ids = samples->tokens.ids,
                      .labels = samples->labels + first,
                      .class_weights = samples->class_weights};
}
