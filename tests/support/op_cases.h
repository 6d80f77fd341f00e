/* Small classifiers that between them use every op that has a gradient. */
#ifndef LS_TEST_OP_CASES_H
#define LS_TEST_OP_CASES_H

#include "data/samples.h"
#include "graph/ops.h"

enum {
    VOCABULARY = 11,
    WIDTH = 18,
    CLASSES = 3,
    GROUP_SIZE = 2 /* of five samples, so the last is alone */
};

typedef struct op_case {
    const char *name;
    /* Turns x, [tokens, WIDTH], into token rows or sample rows of any width. */
    ls_value (*build)(ls_graph *g, ls_value x);
    size_t longest; /* the length of one sample; past 256, sums span blocks */
} op_case;

extern const op_case op_cases[];
extern const size_t op_case_count;

/* Returns the losses. The classifier's weight is the last parameter. */
ls_value case_graph(ls_graph *g, const op_case *c);

/* Five, with sources. `longest` is at most 300. */
ls_samples case_samples(size_t longest);

/* What cases are made of. */
ls_value matrix(ls_graph *g, size_t height, size_t width);
ls_value vector(ls_graph *g, size_t width);
ls_value layer_case(ls_graph *g, ls_value x);
ls_value narrowed_layer_case(ls_graph *g, ls_value x);
ls_image image_of(ls_graph *g, ls_value x, size_t height, size_t width, size_t channels);
ls_image convolved(ls_graph *g, ls_image x, size_t count, ls_window window, bool has_bias);
ls_value batch_normalised(ls_graph *g, ls_value x, size_t channels);

#endif
