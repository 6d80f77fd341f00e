#include "data/samples.h"

/* The floats that `count` samples of `tokens` tokens in all have. */
static size_t floats_in(const ls_float_rows *rows, size_t count, size_t tokens) {
    return (rows->per_token ? tokens : count) * rows->width;
}

static ls_status reserve_rows(ls_float_rows *rows, size_t count, size_t tokens) {
    return rows->width ? LS_RESERVE(rows->values, rows->capacity, floats_in(rows, count, tokens)) : LS_OK;
}

static float *rows_of(const ls_samples *samples, const ls_float_rows *rows, size_t sample) {
    return rows->width ? rows->values + floats_in(rows, sample, samples->offsets[sample]) : NULL;
}

ls_status ls_samples_reserve(ls_samples *samples, size_t count, size_t tokens) {
    if (!samples->features.width)
        LS_TRY(LS_RESERVE(samples->tokens.ids, samples->tokens.capacity, tokens));
    if (!samples->targets.width)
        LS_TRY(LS_RESERVE(samples->labels, samples->label_capacity, count));
    LS_TRY(reserve_rows(&samples->features, count, tokens));
    LS_TRY(reserve_rows(&samples->targets, count, tokens));
    LS_TRY(LS_RESERVE(samples->offsets, samples->offset_capacity, count + 1));
    samples->offsets[0] = 0;
    return LS_OK;
}

void ls_samples_clear(ls_samples *samples) {
    samples->count = samples->tokens.count = samples->segments.count = samples->tags.count = 0;
    samples->pooling_starts.count = samples->sources.count = 0;
}

void ls_samples_release(ls_samples *samples) {
    ls_free(samples->tokens.ids);
    ls_free(samples->segments.ids);
    ls_free(samples->tags.ids);
    ls_free(samples->pooling_starts.ids);
    ls_free(samples->sources.ids);
    ls_free(samples->source_offsets);
    ls_free(samples->offsets);
    ls_free(samples->labels);
    ls_free(samples->features.values);
    ls_free(samples->targets.values);
    *samples = (ls_samples){0};
}

ls_status ls_samples_add_text(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text text,
                              size_t max_length) {
    bool cut;
    LS_TRY(ls_samples_reserve(samples, samples->count + 1, 0));
    LS_TRY(ls_tokenizer_append(tokenizer, text, max_length, &samples->tokens, &cut));
    LS_TRY(ls_tokenizer_fill_empty(tokenizer, &samples->tokens, samples->offsets[samples->count]));
    samples->offsets[++samples->count] = samples->tokens.count;
    samples->truncated += cut;
    return LS_OK;
}

ls_status ls_samples_add_pair(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text first,
                              ls_text second, size_t max_length) {
    bool cut;
    LS_TRY(ls_samples_reserve(samples, samples->count + 1, 0));
    LS_TRY(ls_tokenizer_append_pair(tokenizer, first, second, max_length, &samples->tokens,
                                    &samples->segments, &cut));
    LS_TRY(ls_tokenizer_fill_empty(tokenizer, &samples->tokens, samples->offsets[samples->count]));
    LS_TRY(LS_RESERVE(samples->segments.ids, samples->segments.capacity, samples->tokens.count));
    while (samples->segments.count < samples->tokens.count)
        samples->segments.ids[samples->segments.count++] = 0;
    samples->offsets[++samples->count] = samples->tokens.count;
    samples->truncated += cut;
    return LS_OK;
}

ls_status ls_samples_set_source(ls_samples *samples, const int32_t *ids, size_t count) {
    ls_token_list *sources = &samples->sources;
    LS_TRY(LS_RESERVE(samples->source_offsets, samples->source_offset_capacity, samples->count + 1));
    LS_TRY(LS_RESERVE(sources->ids, sources->capacity, sources->count + count));
    memcpy(sources->ids + sources->count, ids, count * sizeof *ids);
    samples->source_offsets[samples->count - 1] = sources->count;
    samples->source_offsets[samples->count] = sources->count += count;
    return LS_OK;
}

ls_status ls_samples_add_features(ls_samples *samples, size_t length, const float *features,
                                  const float *targets) {
    size_t index = samples->count;
    LS_TRY(ls_samples_reserve(samples, index + 1, samples->tokens.count + length));
    if (features)
        memcpy(rows_of(samples, &samples->features, index), features,
               floats_in(&samples->features, 1, length) * sizeof *features);
    if (targets)
        memcpy(rows_of(samples, &samples->targets, index), targets,
               floats_in(&samples->targets, 1, length) * sizeof *targets);
    samples->tokens.count += length;
    samples->offsets[++samples->count] = samples->tokens.count;
    return LS_OK;
}

static void match_rows(ls_float_rows *to, const ls_float_rows *from) {
    to->width = from->width;
    to->per_token = from->per_token;
}

ls_status ls_samples_match(ls_samples *to, const ls_samples *from, size_t count, size_t tokens) {
    ls_samples_clear(to);
    match_rows(&to->features, &from->features);
    match_rows(&to->targets, &from->targets);
    to->class_weights = from->class_weights;
    to->texts_each = from->texts_each;
    to->maker = from->maker;
    LS_TRY(LS_RESERVE(to->segments.ids, to->segments.capacity, from->segments.count ? tokens : 0));
    LS_TRY(LS_RESERVE(to->tags.ids, to->tags.capacity, from->tags.count ? tokens : 0));
    LS_TRY(LS_RESERVE(to->pooling_starts.ids, to->pooling_starts.capacity,
                      from->pooling_starts.count ? count : 0));
    LS_TRY(LS_RESERVE(to->sources.ids, to->sources.capacity, from->sources.count ? tokens : 0));
    LS_TRY(LS_RESERVE(to->source_offsets, to->source_offset_capacity, from->sources.count ? count + 1 : 0));
    return ls_samples_reserve(to, count, tokens);
}

static ls_status copy_ids(ls_token_list *to, const ls_token_list *from, size_t start, size_t length) {
    if (from->count == 0)
        return LS_OK;
    LS_TRY(LS_RESERVE(to->ids, to->capacity, to->count + length));
    memcpy(to->ids + to->count, from->ids + start, length * sizeof *to->ids);
    to->count += length;
    return LS_OK;
}

ls_status ls_samples_gather(ls_samples *to, const ls_samples *from, const size_t *indices, size_t count) {
    size_t each = ls_samples_texts_each(from);
    LS_TRY(ls_samples_match(to, from, count * each, 0));
    for (size_t i = 0; i < count * each; i++) {
        size_t index = indices[i / each] * each + i % each;
        size_t start = from->offsets[index], length = from->offsets[index + 1] - start;
        LS_TRY(ls_samples_add_features(to, length, rows_of(from, &from->features, index),
                                       rows_of(from, &from->targets, index)));
        if (!from->features.width)
            memcpy(to->tokens.ids + to->offsets[i], from->tokens.ids + start,
                   length * sizeof *to->tokens.ids);
        if (!from->targets.width)
            to->labels[i] = from->labels[index];
        LS_TRY(copy_ids(&to->segments, &from->segments, start, length));
        LS_TRY(copy_ids(&to->tags, &from->tags, start, length));
        LS_TRY(copy_ids(&to->pooling_starts, &from->pooling_starts, index, 1));
        if (from->sources.count)
            LS_TRY(ls_samples_set_source(to, from->sources.ids + from->source_offsets[index],
                                         from->source_offsets[index + 1] - from->source_offsets[index]));
    }
    return LS_OK;
}

double ls_samples_target_total(const ls_samples *samples) {
    size_t tokens = samples->count ? samples->offsets[samples->count] : 0;
    if (samples->targets.width)
        return (double)(samples->targets.per_token ? tokens : ls_samples_size(samples));
    if (!samples->tags.count && !samples->class_weights)
        return (double)ls_samples_size(samples);
    const int32_t *targets = samples->tags.count ? samples->tags.ids : samples->labels;
    double total = 0;
    for (size_t i = 0; i < (samples->tags.count ? tokens : samples->count); i++)
        if (targets[i] >= 0)
            total += samples->class_weights ? samples->class_weights[targets[i]] : 1;
    return total;
}

double ls_samples_target_weight(const ls_samples *samples) {
    double total = ls_samples_target_total(samples);
    return total > 0 ? total : 1; /* without targets every loss is 0 */
}

static size_t group_end(const ls_samples *samples, size_t first, ls_chunk_limits limits) {
    size_t end = LS_MIN(first + limits.unit, samples->count);
    return samples->join_lone_sample && limits.unit > 1 && end + 1 == samples->count ? samples->count : end;
}

ls_batch ls_samples_chunk(const ls_samples *samples, size_t first, ls_chunk_limits limits) {
    size_t end = group_end(samples, first, limits);
    const size_t *sources = samples->sources.count ? samples->source_offsets : NULL;
    while (end < samples->count) {
        size_t next = group_end(samples, end, limits);
        if (next - first > limits.samples ||
            samples->offsets[next] - samples->offsets[first] > limits.tokens ||
            (sources && sources[next] - sources[first] > limits.tokens))
            break;
        end = next;
    }
    return (ls_batch){.samples = end - first,
                      .offsets = samples->offsets + first,
                      .ids = samples->tokens.ids,
                      .segments = samples->segments.count ? samples->segments.ids : NULL,
                      .tags = samples->tags.ids,
                      .pooling_starts =
                          samples->pooling_starts.count ? samples->pooling_starts.ids + first : NULL,
                      .labels = samples->targets.width ? NULL : samples->labels + first,
                      .features = rows_of(samples, &samples->features, first),
                      .targets = rows_of(samples, &samples->targets, first),
                      .class_weights = samples->class_weights,
                      .source_offsets = sources ? sources + first : NULL,
                      .source_ids = samples->sources.ids,
                      .maker = samples->maker};
}
