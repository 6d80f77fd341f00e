/* A random model as a list of steps, which can be built with the public graph API, or evaluated in double
 * precision with no part of the library. */
#ifndef LS_TEST_OWN_PROGRAM_H
#define LS_TEST_OWN_PROGRAM_H

#include "support/random_graph.h"

#include <lockstep/graph.h>

enum {
    OWN_STEPS = 80,
    OWN_WIDEST = 24,
    OWN_LONGEST = 6,
    OWN_IDS = 7,
    OWN_FEATURES = 3,
    OWN_ELEMENTS = OWN_WIDEST * OWN_WIDEST
};

typedef enum own_op {
    OWN_MATRIX,
    OWN_VECTOR,
    OWN_EMBED_IDS,
    OWN_EMBED_POSITIONS,
    OWN_READ_FEATURES,
    OWN_LINEAR,
    OWN_ADD,
    OWN_JOIN,
    OWN_SCALE,
    OWN_ACTIVATE,
    OWN_GATE,
    OWN_LAYER_NORM,
    OWN_RMS_NORM,
    OWN_SOFTMAX,
    OWN_UNIT_LENGTH,
    OWN_DROPOUT,
    OWN_ATTENTION,
    OWN_ROTARY,
    OWN_POOL,
    OWN_CROSS_ENTROPY,
    OWN_BINARY_CROSS_ENTROPY,
    OWN_SQUARED_ERROR,
    OWN_OPS
} own_op;

typedef struct own_step {
    own_op op;
    size_t in[3]; /* earlier steps; 0 for none */
    size_t height, width;
    bool per_token, causal;
    size_t choice; /* an activation, a pooling mode, or a number of heads */
    char name[24];
    double values[OWN_ELEMENTS]; /* a parameter's, or the rows of the sample last evaluated */
} own_step;

/* Step 0 is not used. The last is the loss. */
typedef struct own_program {
    own_step steps[OWN_STEPS];
    size_t count, output;
    size_t input; /* the step that reads ids or features */
} own_program;

void own_program_draw(own_program *program, dice *d);
ls_model *own_program_model(const own_program *program, const char *folder);

/* Without dropout. Returns the sum of the losses of the sample's rows, and adds their number to *scored. */
double own_program_evaluate(own_program *program, const ls_sample *sample, size_t *scored);

#endif
