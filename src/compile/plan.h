/* A graph made ready to run: its launches, and a place for every value. One plan serves every batch. */
#ifndef LS_COMPILE_PLAN_H
#define LS_COMPILE_PLAN_H

#include "device/device.h"

enum {
    LS_MAX_OUTPUTS = 4
};

/* The passes that run unless they are switched off. The values are bits. */
typedef enum ls_optimisation {
    LS_OPTIMISE_PRUNE = 1 << 0,     /* drop the backward work that only frozen parameters need */
    LS_OPTIMISE_LOGITS = 1 << 1,    /* a language loss makes its logits a few rows at a time */
    LS_OPTIMISE_EPILOGUES = 1 << 2, /* a convolution takes over what follows it */
    LS_OPTIMISE_ORDER = 1 << 3,     /* move row ops up to the launches that they can join */
    LS_OPTIMISE_LAUNCHES = 1 << 4,  /* several ops in a launch */
    LS_OPTIMISE_IN_PLACE = 1 << 5,  /* a result overwrites an operand that dies */
    LS_OPTIMISE_ALL = (1 << 6) - 1,
    LS_OPTIMISE_FUSION = LS_OPTIMISE_ALL & ~(LS_OPTIMISE_PRUNE | LS_OPTIMISE_LOGITS)
} ls_optimisation;

typedef struct ls_plan_options {
    ls_value outputs[LS_MAX_OUTPUTS];
    size_t output_count;
    /* If set, the plan trains: dropout is on, and there is a backward program. A language loss, and the
     * outputs that follow from it, are made by that program. */
    ls_value losses;
    bool fuse;      /* false switches off all of LS_OPTIMISE_FUSION */
    bool recompute; /* in training, keep only the cut points of the forward pass */
    /* Saves the memory that large chunks get back for almost no time: products pack their weights as they go,
     * and the backward pass repeats row ops. Plans that share weights must agree on it. */
    bool lean;
    unsigned without; /* ls_optimisation bits, for tests and measurements */
} ls_plan_options;

typedef struct ls_plan_launch {
    ls_value stages[LS_MAX_STAGES];
    size_t count, tile_stages;
} ls_plan_launch;

typedef struct ls_placement {
    size_t launch, stage; /* that makes the value */
    size_t last_use;      /* the last launch that reads it; SIZE_MAX for an output */
    bool stored;          /* in the arena; otherwise it is a parameter, local to its launch, or unused */
    size_t offset;        /* in the region for its kind of row, in 4-byte words a row */
} ls_placement;

typedef struct ls_plan {
    ls_graph graph;
    ls_value outputs[LS_MAX_OUTPUTS];
    size_t output_count;
    ls_plan_launch *launches;
    size_t launch_count, forward_launches;
    bool in_place;                      /* tells ls_plan_memory() to let results overwrite operands */
    size_t blocks;                      /* between which it can be cut into stages */
    ls_placement *placements;           /* for each value */
    size_t region_width[LS_ROWS_KINDS]; /* the arena's words for each row of a kind; for fixed rows, in all */
} ls_plan;

/* Release *plan with ls_plan_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_compile(ls_plan *plan, const ls_graph *graph, const ls_plan_options *options);
void ls_plan_release(ls_plan *plan);

/* The last two passes. Nodes from `first_backward` on make up the backward program. */
void ls_plan_launches(ls_plan *plan, size_t first_backward, bool fuse);
LS_NODISCARD ls_status ls_plan_memory(ls_plan *plan);

#endif
