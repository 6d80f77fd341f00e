/* Settings that change time and memory, and never a result. */
#ifndef LOCKSTEP_LAYOUT_H
#define LOCKSTEP_LAYOUT_H

#include <lockstep/ranks.h>

LS_BEGIN_DECLS

typedef struct ls_layout {
    size_t size;         /* set by ls_layout_init() */
    const char *isa;     /* "portable" or "avx2"; NULL: LOCKSTEP_ISA, or else the fastest here */
    int32_t threads;     /* 0: every core that affinity and the cgroup quota allow, or a rank's share */
    int32_t micro_batch; /* most samples in one pass; 0: chosen by size. In training, whole groups */
    bool no_fuse;        /* run each op on its own */
    bool recompute;      /* in training, keep few activations, and make the rest again in the backward pass */
    bool recompute_except_last; /* the same in a pipeline, but not for a step's last chunk */
    /* Bytes that a trainer must fit in, by its micro-batch and recomputing (0: any), or that generation's
     * cache should (0: 2 GiB). */
    uint64_t max_memory;
    ls_ranks *ranks; /* that share a trainer's work, or ls_evaluate()'s, and outlive it; NULL: one process */

    /* A pipeline: the model is cut into stages, which share out the threads, and each batch into chunks,
     * which flow through them. Either number above its default turns it on. ls_generate() does without. */
    int32_t stages;       /* at most 32; 0: one */
    int32_t chunks;       /* instead of a micro-batch; 0: four a stage, or as the batch allows */
    const char *balance;  /* "time" or NULL, "memory", or each stage's number of blocks, such as "11,2" */
    const char *pipeline; /* "fill-drain", "1f1b" or "deferred"; NULL: the last, if memory allows */
    const char *trace;    /* a file for the stages' timeline, as Chrome's trace JSON; NULL: none */
} ls_layout;

/* Fills in the defaults. Pass sizeof *layout. */
LS_API void ls_layout_init(ls_layout *layout, size_t size);

/* Checks `layout`, and replaces a NULL `isa` and a `threads` of 0 with what they mean on this machine. */
LS_API LS_NODISCARD ls_status ls_layout_resolve(ls_layout *layout);

LS_END_DECLS

#endif
