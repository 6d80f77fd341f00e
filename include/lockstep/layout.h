/* Settings that change time and memory, and never a result. */
#ifndef LOCKSTEP_LAYOUT_H
#define LOCKSTEP_LAYOUT_H

#include <lockstep/ranks.h>

LS_BEGIN_DECLS

/* Where the time went, as <lockstep/profile.h> tells it. */
typedef struct ls_profile ls_profile;

typedef struct ls_layout {
    size_t size;         /* set by ls_layout_init() */
    const char *isa;     /* "portable", "avx2", "avx512" or "neon"; NULL: LOCKSTEP_ISA, else the fastest */
    int32_t threads;     /* 0: every core that affinity and the cgroup quota allow, or a rank's share */
    int32_t micro_batch; /* most samples in one pass; 0: chosen by size. In training, whole groups */
    bool no_fuse;        /* run each op on its own */
    bool recompute;      /* in training, keep few activations, and make the rest again in the backward pass */
    bool recompute_except_last; /* the same in a pipeline, but not for a step's last chunk */
    /* Tuning times other ways to cut up each product when it first runs on a CPU, and keeps the fastest in
     * the user's cache folder. Without it, that cache is not read. docs/tuning.md is the manual. */
    bool tune;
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

    /* "cpu" or NULL, "cuda", or "cuda:N" for GPU number N. CUDA is experimental: see docs/cuda.md. */
    const char *device;
    double tune_seconds; /* the most that a context or trainer spends tuning; 0: 30. More turns tuning on */
    ls_profile *profile; /* that times every launch, and outlives the context or trainer; NULL: none */
} ls_layout;

/* Fills in the defaults. Pass sizeof *layout. */
LS_API void ls_layout_init(ls_layout *layout, size_t size);

/* Checks `layout`, and replaces a NULL `isa` or `device` and a `threads` of 0 with what they mean here. */
LS_API LS_NODISCARD ls_status ls_layout_resolve(ls_layout *layout);

LS_END_DECLS

#endif
