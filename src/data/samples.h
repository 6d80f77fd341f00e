/* Samples of tokens or of floats, end to end, and the cutting of them into chunks. */
#ifndef LS_DATA_SAMPLES_H
#define LS_DATA_SAMPLES_H

#include "data/dataset.h"
#include "runtime/frame.h"
#include "text/tokenizer.h"

/* A row of floats for each sample, or for each token. A width of 0 means that there are none. */
typedef struct ls_float_rows {
    size_t width;
    bool per_token;
    float *values;
    size_t capacity;
} ls_float_rows;

/* Zero it to start, and then set the shapes of any float rows. Features stand in for token ids, and targets
 * for labels, which are then NULL. */
typedef struct ls_samples {
    ls_token_list tokens;
    ls_token_list segments, tags; /* one for each token, or none at all; a tag of -1 is no target */
    size_t texts_each;            /* 0, or how many in a row make up one of a data set's samples */
    ls_token_list pooling_starts; /* one for each text, or none at all */
    ls_token_list sources;        /* what an encoder-decoder reads for each text, or none at all */
    size_t *source_offsets, source_offset_capacity;
    const ls_feature_maker *maker; /* borrowed; NULL unless each sample's one token is an item of it */
    ls_float_rows features, targets;
    size_t *offsets; /* [count + 1] */
    int32_t *labels;
    size_t count, offset_capacity, label_capacity;
    const float *class_weights; /* borrowed; NULL if all are 1 */
    uint64_t truncated;         /* of all the texts ever added */
    /* Chunks keep a last group of one with the group before, even past their limits. Set it on a batch if
     * ls_graph_couples_samples(); gathering into the batch leaves it as it is. */
    bool join_lone_sample;
} ls_samples;

static inline size_t ls_samples_texts_each(const ls_samples *samples) {
    return LS_MAX(samples->texts_each, 1);
}

/* How many of a data set's samples there are. */
static inline size_t ls_samples_size(const ls_samples *samples) {
    return samples->count / ls_samples_texts_each(samples);
}

/* A text's token ids; its source's, if it has one. */
static inline ls_text ls_samples_token_bytes(const ls_samples *samples, size_t text) {
    const size_t *offsets = samples->sources.count ? samples->source_offsets : samples->offsets;
    const int32_t *ids = samples->sources.count ? samples->sources.ids : samples->tokens.ids;
    return (ls_text){(const char *)(ids + offsets[text]), (offsets[text + 1] - offsets[text]) * sizeof *ids};
}

LS_NODISCARD ls_status ls_samples_reserve(ls_samples *samples, size_t count, size_t tokens);
void ls_samples_clear(ls_samples *samples);
void ls_samples_release(ls_samples *samples);

/* The new sample's label or targets are left for the caller to set. Either all are pairs, or none is. */
LS_NODISCARD ls_status ls_samples_add_text(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text text,
                                           size_t max_length);
LS_NODISCARD ls_status ls_samples_add_pair(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text first,
                                           ls_text second, size_t max_length);

/* Gives the last sample its source. Either all have one, of at least one token, or none has. */
LS_NODISCARD ls_status ls_samples_set_source(ls_samples *samples, const int32_t *ids, size_t count);

/* Appends a sample with features: `length` tokens, or 1 if no rows are per token. `targets` may be NULL, to
 * leave them, like a label, for the caller to set. */
LS_NODISCARD ls_status ls_samples_add_features(ls_samples *samples, size_t length, const float *features,
                                               const float *targets);

/* Empties `to`, and makes room in it for gathering so many of the texts and tokens of `from`. */
LS_NODISCARD ls_status ls_samples_match(ls_samples *to, const ls_samples *from, size_t count, size_t tokens);

/* Replaces `to` with the samples of `from` that `indices` name, each with all its texts. */
LS_NODISCARD ls_status ls_samples_gather(ls_samples *to, const ls_samples *from, const size_t *indices,
                                         size_t count);

/* The number of labels, tags or rows of targets, or the labels' total class weight. */
double ls_samples_target_total(const ls_samples *samples);

/* What the sum of the samples' losses is divided by: that, but never 0. */
double ls_samples_target_weight(const ls_samples *samples);

typedef struct ls_chunk_limits {
    size_t unit;            /* a chunk holds whole groups of this many samples, and at least one */
    size_t samples, tokens; /* beyond that, at most this many; the tokens of its sources likewise */
} ls_chunk_limits;

/* The chunk that starts with sample `first`. It points into `samples`. */
ls_batch ls_samples_chunk(const ls_samples *samples, size_t first, ls_chunk_limits limits);

#endif
