/* What an op is given when it runs on the host. */
#ifndef LS_GRAPH_HOST_H
#define LS_GRAPH_HOST_H

#include "core/pool.h"
#include "core/split.h"
#include "graph/graph.h"

/* One chunk of a batch, and the values that are constant through its step. */
typedef struct ls_pass {
    size_t samples, tokens, source_tokens;
    size_t longest;      /* of the samples and their sources */
    size_t first_sample; /* its place in the global batch */
    size_t group_size;
    ls_random_key dropout_key;
    float loss_scale;
    ls_grid grid;
} ls_pass;

static inline size_t ls_row_count(const ls_pass *pass, ls_type type) {
    return type.rows == LS_ROWS_TOKEN    ? pass->tokens
           : type.rows == LS_ROWS_SOURCE ? pass->source_tokens
           : type.rows == LS_ROWS_SAMPLE ? pass->samples
                                         : type.height;
}

typedef struct ls_host {
    const ls_kernels *kernels;
    ls_pool *pool;
    const ls_pass *pass;
    const int32_t
        *offsets;    /* [samples + 1]: where each sample's tokens start; then the same for its source */
    char *workspace; /* the shared part, then each thread's */
    size_t workspace_size, shared_size, thread_size;
    ls_blocking blocking; /* for this launch */
} ls_host;

/* A whole op. An absent operand is NULL. */
typedef struct ls_call {
    ls_host *host;
    const ls_node *node;
    void *in[LS_MAX_INPUTS];
    void *out;
} ls_call;

/* `width` elements, from `column`, of one row. Batched operands already point at them. */
typedef struct ls_row {
    const ls_host *host;
    const ls_node *node;
    size_t sample, position; /* within the chunk, and within the sample */
    size_t column, width;
    const void *in[LS_MAX_INPUTS];
    float *out;
} ls_row;

/* Makes room for one launch, in bytes. The workspace only grows, and keeps nothing between launches. */
LS_NODISCARD ls_status ls_host_reserve(ls_host *host, size_t shared_size, size_t thread_size);
LS_NODISCARD ls_status ls_host_enlarge(ls_host *host, size_t bytes);
void ls_host_release(ls_host *host);

static inline void *ls_host_scratch(const ls_host *host, size_t thread) {
    return host->workspace + host->shared_size + thread * host->thread_size;
}

/* Where each sample's rows start; NULL unless they are tokens of either kind. */
static inline const int32_t *ls_host_offsets(const ls_host *host, ls_rows rows) {
    return rows == LS_ROWS_TOKEN    ? host->offsets
           : rows == LS_ROWS_SOURCE ? host->offsets + host->pass->samples + 1
                                    : NULL;
}

static inline size_t ls_host_groups(const ls_host *host) {
    return ls_ceil_div(host->pass->samples, host->pass->group_size);
}

/* The first row of a group; for the group after the last, the number of rows. */
size_t ls_host_group_start(const ls_host *host, ls_rows rows, size_t group);

ls_dropout_mask ls_host_mask(const ls_host *host, const ls_node *node, size_t sample, size_t stream);

/* Raises a parameter's largest contribution, from any thread. */
void ls_host_note_largest(void *largest, uint32_t bits);

#endif
