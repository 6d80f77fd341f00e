/* Training plans of any shape, with no checkpoint, and one pass of them over made-up weights and texts. */
#ifndef LS_TEST_PLANS_H
#define LS_TEST_PLANS_H

#include "runtime/frame.h"
#include "support/numbers.h"

typedef struct bert_shape {
    int width, heads, intermediate, layers, vocabulary;
} bert_shape;

/* Adds a BERT classifier with dropout to `graph`, and returns its losses. */
ls_value build_bert(ls_graph *graph, bert_shape shape);

/* The plan's output is the losses. Release it with ls_plan_release(). */
ls_plan training_plan(const ls_graph *graph, ls_value losses, bool recompute);

/* The nodes whose op is called `name`. */
size_t count_nodes(const ls_plan *plan, const char *name);

/* Guarded values: what a parameter holds in run_pass(). */
float *made_up_weight(const ls_graph *graph, size_t parameter);

enum {
    PASS_SAMPLES = 5,
    PASS_PARAMETERS = 64
};

/* The arrays are guarded. */
typedef struct pass_result {
    float losses[PASS_SAMPLES];
    int64_t *sums[PASS_PARAMETERS]; /* in units of 2^LS_FINEST_GRID; NULL for a parameter that has none */
    bool overflowed;
} pass_result;

/* Forward and backward over five samples, of one token each unless `long_texts`. The first id is 0. */
pass_result run_pass(const ls_plan *plan, float loss_scale, bool long_texts);

#endif
