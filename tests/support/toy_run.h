/* A small graph with its gradients and updater: a sparse table, a stacked matrix whose parts end within a
 * panel, its bias, and a head. */
#ifndef LS_TEST_TOY_RUN_H
#define LS_TEST_TOY_RUN_H

#include "optim/updater.h"
#include "support/optimizers.h"

enum {
    TABLE,
    STACK,
    BIAS,
    HEAD,
    PARAMETERS
};

enum {
    VOCABULARY = 600,
    MET_IDS = 200, /* the rest are in no batch */
    WIDTH = 20,
    CLASSES = 3,
    SAMPLES = 10,
    LENGTH = 3,
    TOY_LAYOUTS = 4,
    MOST_FLOATS = VOCABULARY * WIDTH
};

typedef struct toy_settings {
    optimizer_case optimizer;
    ls_float_type precision;
    double decay;
    bool freeze; /* the stack's second part, and all of the bias */
    float head_size;
    ls_layout layout;
    size_t chunk;
} toy_settings;

typedef struct toy_run {
    toy_settings settings;
    ls_plan plan;
    ls_weights weights;
    ls_frame frame;
    ls_gradients gradients;
    ls_parameter_rates rates[PARAMETERS];
    ls_updater updater;
} toy_run;

toy_settings toy_settings_of(size_t optimizer, size_t layout);

/* The run is guarded. */
toy_run *toy_start(toy_settings s);
void toy_stop(toy_run *r);

ls_status toy_backward(toy_run *r, size_t step);
double toy_schedule(size_t step);
void toy_train(toy_run *r, size_t from, size_t to);

/* Of the weights, the states and the count of updates. */
uint64_t toy_hash(const toy_run *r);

/* Trains, stops, and returns the last hash. */
uint64_t toy_finish(toy_run *r, size_t from, size_t to);

size_t toy_size(const toy_run *r, size_t parameter);

/* These fill and return `to`. An absent operand gives zeros, and a sparse gradient has every row. */
float *toy_fetch(const toy_run *r, ls_operand from, size_t floats, float *to);
float *toy_weights(const toy_run *r, size_t parameter, float *to);
float *toy_gradient(const toy_run *r, size_t parameter, float *to);

#endif
