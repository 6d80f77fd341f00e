/* Models that nobody would write, made from a seed: ops of every kind, in any order, on shared values. */
#ifndef LS_TEST_RANDOM_GRAPH_H
#define LS_TEST_RANDOM_GRAPH_H

#include "graph/graph.h"

enum {
    RANDOM_IDS = 11,     /* rows of the table of tokens, and classes of the labels and tags */
    RANDOM_FEATURES = 60 /* a sample's: an image of 4 x 5 x 3 */
};

/* A stream of choices. Set the seed, and zero the rest. */
typedef struct dice {
    uint64_t seed, thrown;
} dice;

/* From 0 to below `sides`. */
size_t roll(dice *d, size_t sides);

typedef struct random_graph {
    ls_graph graph; /* release it with ls_graph_release() */
    ls_value losses;
    ls_value inner; /* some value on the way, which other ops read too */
} random_graph;

/* It reads token ids and positions, features, and labels or tags. Some parameters are frozen. */
random_graph random_graph_build(dice *d);

#endif
