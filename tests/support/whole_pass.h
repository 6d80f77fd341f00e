/* One pass of a whole model over a batch of ids, which gives its logits, its loss and every gradient. */
#ifndef LS_TEST_WHOLE_PASS_H
#define LS_TEST_WHOLE_PASS_H

#include "models/model.h"
#include "runtime/frame.h"
#include "support/numbers.h"

#include <lockstep/layout.h>

enum {
    WHOLE_GROUP_SIZE = 2,
    WHOLE_MAX_SAMPLES = 8,
    WHOLE_MAX_TOKENS = 1024
};

typedef struct id_batch {
    size_t samples, offsets[WHOLE_MAX_SAMPLES + 1];
    int32_t labels[WHOLE_MAX_SAMPLES];
    float targets[WHOLE_MAX_SAMPLES]; /* the labels again, for a regression head with one output */
    int32_t ids[WHOLE_MAX_TOKENS], segments[WHOLE_MAX_TOKENS], tags[WHOLE_MAX_TOKENS];
    size_t source_offsets[WHOLE_MAX_SAMPLES + 1]; /* all 0 if there are no sources */
    int32_t source_ids[WHOLE_MAX_TOKENS];
    float *features; /* guarded; NULL unless the samples are images, of one id each */
    size_t feature_width;
} id_batch;

/* From an object whose "ids", "segments" and "tags" have a list for each sample, and "labels" a number.
 * "sources" and "features", if they are there, have a list for each too. */
id_batch id_batch_of(const json_t *recorded);

typedef struct whole_job {
    const char *name; /* for messages */
    const ls_graph *graph;
    ls_head head;
    ls_weight_source weights;
    const id_batch *batch;
} whole_job;

whole_job whole_job_of(const ls_model *model, const id_batch *batch);

/* The batch has this many logits. */
size_t whole_logit_count(const whole_job *job);

/* Inference under each of `count` layouts, which must give the same bits. Release the result with ls_free().
 */
float *infer_logits(const whole_job *job, const ls_layout *layouts, size_t count);

typedef struct whole_gradients {
    float loss; /* the mean over samples or tokens */
    float **of; /* each parameter; NULL if it has no gradient */
    size_t count;
} whole_gradients;

whole_gradients whole_gradients_compute(const whole_job *job, ls_layout layout);
void whole_gradients_release(whole_gradients *gradients);

#endif
