#include "device/cpu/tuner.h"

#include "core/clock.h"
#include "core/hash.h"
#include "device/cpu/findings.h"
#include "device/cpu/rehearsal.h"
#include "graph/ops/weight_sum.h"
#include "graph/precision.h"

#include <pthread.h>

enum {
    SLOTS = 2048,
    MAX_KINDS = SLOTS / 2,
    LEAST_WORK = 1 << 17,  /* multiply-adds; less is over before the threads have all started */
    ROWS_PER_THREAD = 384, /* with more, a product is more of the same */
    MOST_ROWS = 4096,
    MOST_SEARCH_SECONDS = 5 /* a call cannot be cancelled meanwhile */
};

typedef struct slot {
    uint64_t key; /* 0 if it is free */
    ls_blocking blocking;
} slot;

struct ls_tuner {
    pthread_mutex_t lock;
    double budget, spent;
    ls_findings findings;
    size_t kinds;
    slot slots[SLOTS];
};

/* With its ops, what makes a launch's kind. All its fields are of one type, so it has no padding to hash. */
typedef struct traits {
    size_t k, n; /* of a weight sum, the result's rows and columns */
    size_t rows; /* the most of its bucket; for the last, of a rehearsal */
    size_t threads;
    size_t variant; /* what else changes the work */
} traits;

ls_status ls_tuner_create(ls_tuner **out, const ls_kernels *kernels, double budget_seconds) {
    ls_tuner *tuner = *out = ls_alloc(1, sizeof *tuner);
    if (!tuner)
        return ls_fail_nomem();
    pthread_mutex_init(&tuner->lock, NULL);
    tuner->budget = budget_seconds;
    ls_findings_open(&tuner->findings, kernels);
    return LS_OK;
}

void ls_tuner_free(ls_tuner *tuner) {
    if (tuner)
        pthread_mutex_destroy(&tuner->lock);
    ls_free(tuner);
}

double ls_tuner_seconds(ls_tuner *tuner) {
    pthread_mutex_lock(&tuner->lock);
    double spent = tuner->spent;
    pthread_mutex_unlock(&tuner->lock);
    return spent;
}

static size_t rows_of(const ls_launch *launch) {
    return ls_row_count(launch->pass, launch->stages[0].node->in_type[0]);
}

static size_t bucket_of(size_t rows, size_t threads) {
    size_t bucket = 1, last = LS_MIN(ROWS_PER_THREAD * LS_MAX(threads, (size_t)2), (size_t)MOST_ROWS);
    while (bucket < rows)
        bucket *= 2;
    return LS_MIN(bucket, last);
}

/* The operands that are in memory, their types, and the activations. */
static size_t variant_of(const ls_launch *launch) {
    uint32_t variant = 0;
    for (const ls_stage *stage = launch->stages; stage < launch->stages + launch->count; stage++) {
        const ls_node *node = stage->node;
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            variant = variant * 31 + (stage->in[i].buffer ? 1 + node->in_type[i].dtype : 0);
        variant = (variant * 31 + node->attr.activation) * 31 + node->attr.precision;
        variant = variant * 31 + node->attr.weight_type;
    }
    return variant;
}

static traits traits_of(const ls_launch *launch, size_t threads) {
    const ls_node *first = launch->stages[0].node;
    bool sums = ls_is_weight_sum(first);
    return (traits){sums ? first->in_type[0].width : ls_product_depth(first),
                    sums ? first->in_type[1].width : first->type.width, bucket_of(rows_of(launch), threads),
                    threads, variant_of(launch)};
}

static uint64_t key_of(const ls_launch *launch, const traits *kind) {
    uintptr_t ops[LS_MAX_STAGES];
    for (size_t s = 0; s < launch->count; s++)
        ops[s] = (uintptr_t)launch->stages[s].node->op;
    return XXH3_64bits_withSeed(ops, launch->count * sizeof *ops, XXH3_64bits(kind, sizeof *kind)) |
           1ULL << 63;
}

typedef struct session {
    ls_rehearsal rehearsal;
    double deadline, longest_run;
} session;

static double time_blocking(void *user, ls_blocking blocking) {
    session *own = user;
    if (ls_seconds(CLOCK_MONOTONIC) + own->longest_run >= own->deadline)
        return -1;
    double seconds = ls_rehearse(&own->rehearsal, blocking);
    own->longest_run = LS_MAX(own->longest_run, seconds);
    return seconds;
}

static bool search_launch(const ls_host *host, const ls_launch *launch, const traits *kind, double deadline,
                          ls_finding *found) {
    session own = {.deadline = deadline};
    if (!ls_rehearsal_begin(&own.rehearsal, host, launch, kind->rows))
        return false;
    bool sums = ls_is_weight_sum(launch->stages[0].node);
    size_t rows = rows_of(&own.rehearsal.launch);
    ls_search search = {time_blocking,
                        &own,
                        {[LS_KNOB_SHARERS] = kind->threads > 1 ? 4 * kind->threads : 0,
                         [LS_KNOB_BLOCK_COLUMNS] = kind->n,
                         [LS_KNOB_BLOCK_ROWS] = sums ? kind->k : rows,
                         [LS_KNOB_SPAN_ROWS] = sums ? rows : 0}};
    bool finished = ls_search_blocking(&search, found);
    ls_rehearsal_end(&own.rehearsal);
    return finished;
}

/* A search that the budget cuts short is left for the next run. One that is too long for any is not. */
static ls_blocking tune(ls_tuner *tuner, const ls_host *host, const ls_launch *launch, const traits *kind) {
    double started = ls_seconds(CLOCK_MONOTONIC), left = tuner->budget - tuner->spent;
    ls_label subject = {""};
    ls_label_add(&subject, "%zu threads, up to %zu rows, variant %08zx: %s", kind->threads, kind->rows,
                 kind->variant, ls_launch_name(launch).text);
    ls_finding found = {.speedup = 1};
    if (!ls_findings_read(&tuner->findings, subject.text, &found.blocking) && left > 0) {
        double deadline = started + LS_MIN(left, (double)MOST_SEARCH_SECONDS);
        if (search_launch(host, launch, kind, deadline, &found) || left > MOST_SEARCH_SECONDS)
            ls_findings_write(&tuner->findings, subject.text, found);
    }
    tuner->spent += ls_seconds(CLOCK_MONOTONIC) - started;
    return found.blocking;
}

ls_blocking ls_tuner_choose(ls_tuner *tuner, const ls_host *host, const ls_launch *launch) {
    if (!ls_can_rehearse(launch))
        return (ls_blocking){0};
    traits kind = traits_of(launch, ls_pool_threads(host->pool));
    if (rows_of(launch) * kind.k * kind.n < LEAST_WORK)
        return (ls_blocking){0};
    uint64_t key = key_of(launch, &kind);
    pthread_mutex_lock(&tuner->lock);
    size_t at = key % SLOTS;
    while (tuner->slots[at].key && tuner->slots[at].key != key)
        at = (at + 1) % SLOTS;
    if (!tuner->slots[at].key && tuner->kinds < MAX_KINDS) {
        tuner->slots[at] = (slot){key, tune(tuner, host, launch, &kind)};
        tuner->kinds++;
    }
    ls_blocking blocking = tuner->slots[at].blocking;
    pthread_mutex_unlock(&tuner->lock);
    return blocking;
}
