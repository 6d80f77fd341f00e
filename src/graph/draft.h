/* A graph that a user is defining. The internal builders trust their callers, so the public ones check every
 * operand here first. */
#ifndef LS_GRAPH_DRAFT_H
#define LS_GRAPH_DRAFT_H

#include "graph/ops.h"

#include <lockstep/graph.h>

enum {
    LS_MAX_DRAFT_TENSORS = 1 << 14,
    LS_MAX_DRAFT_WIDTH = 1 << 20,
    LS_MAX_DRAFT_TOKENS = 1 << 16 /* in a sample */
};

/* What every sample must bring. */
typedef struct ls_draft_inputs {
    size_t vocabulary;    /* 0 if it has no ids */
    size_t feature_width; /* 0 if it has no features */
    bool features_per_token;
    size_t longest; /* in tokens */
} ls_draft_inputs;

/* The values are bits. */
typedef enum ls_tensor_kind {
    LS_TENSOR_MATRIX = 1,
    LS_TENSOR_VECTOR = 2,
    LS_TENSOR_TOKEN_ROWS = 4,
    LS_TENSOR_SAMPLE_ROWS = 8,
    LS_TENSOR_LOSS = 16,
    LS_TENSOR_ROWS = LS_TENSOR_TOKEN_ROWS | LS_TENSOR_SAMPLE_ROWS
} ls_tensor_kind;

/* All zero for none. */
typedef struct ls_draft_tensor {
    ls_tensor handle; /* that the user holds */
    ls_value value;
    ls_tensor_kind kind;
    size_t height, width;
    bool learns; /* it is a parameter, or depends on one */
    float start; /* a fresh matrix's deviation, or a fresh vector's elements */
} ls_draft_tensor;

/* A public ls_graph points to one of these. */
typedef struct ls_draft {
    ls_graph graph;
    ls_draft_tensor *tensors; /* from index 1 */
    size_t tensor_count, tensor_capacity;
    ls_draft_inputs inputs;
    uint64_t hash;                 /* of the calls so far. It is stored, so what goes into it is final */
    char message[LS_MESSAGE_SIZE]; /* of the failure in graph.status */
} ls_draft;

/* Checks that `tensor` is the draft's, and of one of `kinds`. `what` names it in the message. */
LS_NODISCARD ls_status ls_draft_find(ls_draft_tensor *out, const ls_draft *draft, ls_tensor tensor,
                                     unsigned kinds, const char *what);

/* A tensor's place among its graph's; 0 for none. */
size_t ls_tensor_index(ls_tensor tensor);

/* One public call that makes a tensor. Once the draft has failed, the functions on it do nothing. */
typedef struct ls_draft_call {
    ls_draft *draft;
    const char *name;
    ls_draft_tensor result; /* what the call sets beyond the value and its shape */
} ls_draft_call;

ls_draft_call ls_draft_begin(ls_graph *graph, const char *name);

static inline bool ls_draft_is_sound(const ls_draft_call *call) {
    return call->draft && call->draft->graph.status == LS_OK;
}

/* Fails the draft unless `holds`. Returns whether it is still sound. */
LS_PRINTF(3) bool ls_draft_require(ls_draft_call *call, bool holds, const char *format, ...);

ls_draft_tensor ls_draft_operand(ls_draft_call *call, ls_tensor tensor, unsigned kinds, const char *what);

/* These check a setting, and add it to the hash. The last gives the place of `choice` in `names`. */
void ls_draft_size(ls_draft_call *call, size_t size, const char *what);
void ls_draft_number(ls_draft_call *call, float number, float low, float high, const char *what);
size_t ls_draft_choice(ls_draft_call *call, const char *choice, const char *const *names, size_t count,
                       const char *what);
void ls_draft_note(ls_draft_call *call, const void *setting, size_t size);

/* Makes the tensor that stands for `value`. */
ls_tensor ls_draft_end(ls_draft_call *call, ls_value value);

#endif
