/* A plan cut into stages. Each node keeps its inputs and its order, so no result can change. */
#ifndef LS_COMPILE_PARTITION_H
#define LS_COMPILE_PARTITION_H

#include "compile/plan.h"

enum {
    LS_MAX_PIPELINE = 32 /* stages */
};

/* Stage s runs the blocks from first[s] to first[s + 1], forward and backward. */
typedef struct ls_cuts {
    size_t stages;
    size_t first[LS_MAX_PIPELINE + 1];
} ls_cuts;

/* A value that leaves the stage that makes it, for later ones or, from the backward program, earlier ones. */
typedef struct ls_crossing {
    ls_type type;
    size_t maker;
    bool backward;
    ls_value local[LS_MAX_PIPELINE]; /* in each stage's plan; 0 where it is not read */
} ls_crossing;

/* Both plans number their values alike, and have no outputs and no list of parameters. */
typedef struct ls_stage_plan {
    ls_plan chunk;    /* for each chunk */
    ls_plan deferred; /* the matrices' gradients: each launch may run at any time, over any run of chunks */
    bool *stashed;    /* for each value: those launches read it, so it has no place in either arena */
} ls_stage_plan;

typedef struct ls_partition {
    size_t stages;
    ls_stage_plan plans[LS_MAX_PIPELINE];
    ls_crossing *crossings;
    size_t crossing_count, crossing_capacity;
    ls_crossing outputs[LS_MAX_OUTPUTS]; /* these go to the host */
    size_t output_count;
} ls_partition;

typedef struct ls_partition_options {
    ls_cuts cuts;
    bool fuse, defer;
} ls_partition_options;

/* Release *partition with ls_partition_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_partition_plan(ls_partition *partition, const ls_plan *plan,
                                         const ls_partition_options *options);
void ls_partition_release(ls_partition *partition);

size_t ls_stage_of_block(const ls_cuts *cuts, size_t block);

/* Whether a node only adds to a matrix's sums, which nothing in the step waits for. */
bool ls_node_can_wait(const ls_graph *graph, const ls_node *node);

#endif
