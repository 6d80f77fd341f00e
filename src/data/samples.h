/* Tokenized samples, end to end, and the cutting of them into chunks. */
#ifndef LS_DATA_SAMPLES_H
#define LS_DATA_SAMPLES_H

#include "data/dataset.h"
#include "runtime/frame.h"
#include "text/tokenizer.h"

/* Zero it to start. */
typedef struct ls_samples {
    ls_token_list tokens;
    size_t *offsets; /* [count + 1] */
    int32_t *labels;
    size_t count, offset_capacity, label_capacity;
    const float *class_weights; /* borrowed; NULL if all are 1 */
    uint64_t truncated;         /* of all the texts ever added */
} ls_samples;

LS_NODISCARD ls_status ls_samples_reserve(ls_samples *samples, size_t count, size_t tokens);
void ls_samples_clear(ls_samples *samples);
void ls_samples_release(ls_samples *samples);

/* The new samples' labels are left for the caller to set. */
LS_NODISCARD ls_status ls_samples_add_text(ls_samples *samples, const ls_tokenizer *tokenizer, ls_text text,
                                           size_t max_length);
LS_NODISCARD ls_status ls_samples_add_dataset(ls_samples *samples, const ls_tokenizer *tokenizer,
                                              const ls_dataset *dataset, size_t max_length);

/* Replaces `to` with the samples of `from` that `indices` name. */
LS_NODISCARD ls_status ls_samples_gather(ls_samples *to, const ls_samples *from, const size_t *indices,
                                         size_t count);

/* What the sum of the samples' losses is divided by: the number of targets, or their total class weight. */
double ls_samples_target_weight(const ls_samples *samples);

typedef struct ls_chunk_limits {
    size_t unit;            /* a chunk holds whole groups of this many samples, and at least one */
    size_t samples, tokens; /* beyond that, at most this many */
} ls_chunk_limits;

/* The chunk that starts with sample `first`. It points into `samples`. */
ls_batch ls_samples_chunk(const ls_samples *samples, size_t first, ls_chunk_limits limits);

#endif
