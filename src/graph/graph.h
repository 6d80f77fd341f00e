/* The IR: a list of nodes, each after its inputs and each with one result, a matrix of rows. */
#ifndef LS_GRAPH_GRAPH_H
#define LS_GRAPH_GRAPH_H

#include "core/memory.h"
#include "kernels/kernels.h"

enum {
    LS_MAX_INPUTS = 8,
    LS_MAX_PARTS = 3,
    LS_MAX_NAME = 128,
    LS_MAX_POOLINGS = 6,
    LS_MAX_PARAMETER_RANK = 4
};

/* A node's index. 0 is no value: an absent input, or what builders return once the graph has failed. */
typedef uint32_t ls_value;

/* What one row is. Only fixed rows have a known count, so a graph serves every batch. */
typedef enum ls_rows {
    LS_ROWS_FIXED,
    LS_ROWS_SAMPLE,
    LS_ROWS_TOKEN,
    LS_ROWS_SOURCE, /* a token that an encoder-decoder reads; those that it writes are the token rows */
    LS_ROWS_KINDS
} ls_rows;

/* Elements take 4 bytes, or 2 if they are narrow. */
typedef enum ls_dtype {
    LS_F32,
    LS_I32,
    LS_OPAQUE,
    LS_NARROW /* in the graph's precision */
} ls_dtype;

typedef struct ls_type {
    ls_rows rows;
    ls_dtype dtype;
    size_t height; /* of fixed rows */
    size_t width;
} ls_type;

/* What a batch supplies: one integer a token or a sample, or, from the features on, rows of floats. */
typedef enum ls_input {
    LS_INPUT_TOKEN_IDS,
    LS_INPUT_POSITIONS,
    LS_INPUT_SEGMENTS,
    LS_INPUT_SOURCE_IDS,
    LS_INPUT_SOURCE_POSITIONS,
    LS_INPUT_TAGS, /* a label for each token */
    LS_INPUT_LABELS,
    LS_INPUT_POOLING_START,
    LS_INPUT_FEATURES,
    LS_INPUT_TARGETS,
    LS_INPUT_CLASS_WEIGHTS
} ls_input;

/* What outlives a pass without being a parameter. graph/ops/cached_attention.h describes both. */
typedef enum ls_state {
    LS_STATE_CACHE_PAGES,
    LS_STATE_CACHE_INDEX,
    LS_STATES
} ls_state;

typedef enum ls_pooling {
    LS_POOL_FIRST,
    LS_POOL_MAX,
    LS_POOL_MEAN,
    LS_POOL_MEAN_SQRT_LENGTH,
    LS_POOL_WEIGHTED_MEAN,
    LS_POOL_LAST
} ls_pooling;

typedef struct ls_poolings {
    size_t count;
    ls_pooling modes[LS_MAX_POOLINGS];
} ls_poolings;

/* What slides over an image, in pixels. The stride and the padding hold for both axes. */
typedef struct ls_window {
    size_t height, width, stride, padding;
} ls_window;

/* A window's sweep over images of one shape. Each place that it stops at is a pixel of the result. */
typedef struct ls_sweep {
    ls_window window;
    size_t height, width, channels;
    size_t result_height, result_width;
} ls_sweep;

/* Llama 3's stretching of the slow rotations. A factor of 0 means none. */
typedef struct ls_rotary_scaling {
    float factor, low_frequency_factor, high_frequency_factor, original_positions;
} ls_rotary_scaling;

/* Each op reads the fields that concern it. */
typedef struct ls_attributes {
    size_t parameter;
    ls_input input;
    ls_activation activation;
    ls_poolings poolings;
    size_t heads, key_heads, window, max_distance; /* these and the next two as in ls_attention_options */
    bool causal;
    float scale;
    float rotary_base;
    ls_rotary_scaling rotary_scaling;
    size_t first_column, columns;
    bool first_row_only, last_row_only; /* of each sample */
    ls_state state;
    size_t page_size, page_offset; /* in floats: a cache's page, and where this op's part of it starts */
    float epsilon;
    float dropout_rate;
    uint32_t dropout_site; /* the op's place among the dropouts of the model as written */
    int64_t padding_row;   /* of a table: it gets no gradient; -1 for none */
    float limit;
    ls_sweep sweep;
    size_t pixels;             /* of an image */
    size_t sample_tokens;      /* how many token rows the op makes of each sample row */
    float momentum;            /* of running statistics */
    size_t vector;             /* which of those that lie side by side in a row */
    float smoothing;           /* of labels */
    ls_float_type precision;   /* to round to, or to widen from */
    ls_float_type weight_type; /* how the packed weight or the table that it reads is kept */
    bool training;             /* set by ls_graph_extract() */
} ls_attributes;

typedef struct ls_op ls_op;

typedef struct ls_node {
    const ls_op *op;
    ls_value in[LS_MAX_INPUTS];
    ls_attributes attr;
    ls_type in_type[LS_MAX_INPUTS], type; /* filled in by ls_graph_append() */
    size_t block; /* likewise: the stretch of the model that it works for, forward or backward */
} ls_node;

/* A role fixes a parameter's saved rank, its fresh value and whether it decays. */
typedef enum ls_role {
    LS_ROLE_MATRIX,          /* rank 2, or 4 for a convolution's filters; random; decays */
    LS_ROLE_BIAS,            /* rank 1; zeros */
    LS_ROLE_SCALE,           /* rank 1; ones */
    LS_ROLE_RUNNING_MEAN,    /* rank 1; zeros; state that has no gradient */
    LS_ROLE_RUNNING_VARIANCE /* rank 1; ones; likewise */
} ls_role;

/* One or more saved tensors of one width, stacked: Q, K and V are three parts of one parameter. */
typedef struct ls_parameter {
    char names[LS_MAX_PARTS][LS_MAX_NAME];
    size_t parts;
    size_t part_height, width; /* a vector is one row */
    size_t extra_rows;         /* of the first part: Q's, if heads share their keys and values */
    ls_role role;
    bool frozen[LS_MAX_PARTS];          /* never updated, and no part of the gradient's norm */
    bool batch_axis;                    /* a matrix is saved as [1, height, width] */
    size_t filter_height, filter_width; /* 0, unless each row is a filter: [channels, height, width] */
    bool narrow_packing, narrow_values; /* it is never trained, and these copies of it may take 16 bits */
    ls_float_type stored_type;          /* the narrowest type that is known to hold its values exactly */
} ls_parameter;

/* Writes the saved shape of a part, and returns its rank. */
size_t ls_parameter_shape(const ls_parameter *parameter, size_t part, size_t shape[LS_MAX_PARAMETER_RANK]);

/* Every element's value in a new parameter that is not a matrix. */
static inline float ls_role_fresh_value(ls_role role) {
    return role == LS_ROLE_SCALE || role == LS_ROLE_RUNNING_VARIANCE ? 1 : 0;
}

static inline bool ls_role_is_statistic(ls_role role) {
    return role == LS_ROLE_RUNNING_MEAN || role == LS_ROLE_RUNNING_VARIANCE;
}

static inline bool ls_wholly_frozen(const ls_parameter *parameter) {
    for (size_t part = 0; part < parameter->parts; part++)
        if (!parameter->frozen[part])
            return false;
    return true;
}

/* A part's first row; for the part after the last, the number of rows. */
static inline size_t ls_part_start(const ls_parameter *parameter, size_t part) {
    return part ? part * parameter->part_height + parameter->extra_rows : 0;
}

static inline size_t ls_part_height(const ls_parameter *parameter, size_t part) {
    return ls_part_start(parameter, part + 1) - ls_part_start(parameter, part);
}

static inline size_t ls_part_size(const ls_parameter *parameter, size_t part) {
    return ls_part_height(parameter, part) * parameter->width;
}

static inline size_t ls_parameter_height(const ls_parameter *parameter) {
    return ls_part_start(parameter, parameter->parts);
}

static inline size_t ls_parameter_size(const ls_parameter *parameter) {
    return ls_parameter_height(parameter) * parameter->width;
}

/* Zero it to start. A builder that fails sets `status`, which is checked once, when the graph is done. */
typedef struct ls_graph {
    ls_node *nodes;
    size_t node_count, node_capacity;
    ls_parameter *parameters;
    size_t parameter_count, parameter_capacity;
    uint32_t dropout_sites;
    size_t block;            /* of the nodes that are added next */
    ls_float_type precision; /* of activations, their gradients and packed weights */
    ls_status status;
} ls_graph;

void ls_graph_release(ls_graph *graph);

/* Checks and appends a node, of which only op, in and attr need be set. */
ls_value ls_graph_append(ls_graph *graph, ls_node node);

/* Declares a parameter, and returns the node that stands for it. */
ls_value ls_graph_declare(ls_graph *graph, const ls_parameter *parameter);

/* Whether a sample's values depend on the rest of its group. Batches then need `join_lone_sample`. */
bool ls_graph_couples_samples(const ls_graph *graph);

/* How many tokens the graph itself makes of every sample, as of an image; 0 if the batch's offsets say. */
size_t ls_graph_sample_tokens(const ls_graph *graph);

/* Makes *to the graph that computes `outputs` and nothing else, and updates `outputs` to match. Values of
 * which only each sample's first or last row is read get one row a sample. Dropout stays only for
 * `training`. */
LS_NODISCARD ls_status ls_graph_extract(ls_graph *to, const ls_graph *from, ls_value *outputs, size_t count,
                                        bool training);

/* Appends the nodes that add the gradient of the scaled sum of `losses` to each parameter's exact sums. */
LS_NODISCARD ls_status ls_graph_differentiate(ls_graph *graph, ls_value losses);

#endif
