/* The order of a language head's inputs, for the files that run it on each device. */
#ifndef LS_GRAPH_OPS_HEAD_INPUTS_H
#define LS_GRAPH_OPS_HEAD_INPUTS_H

enum {
    X,
    TARGETS,
    TABLE,
    BIAS,
    TABLE_SUMS,
    TABLE_LARGEST,
    BIAS_SUMS,
    BIAS_LARGEST,
    PACKED_TABLE = TABLE_SUMS /* in scoring; it is used if the weights have it */
};

#endif
