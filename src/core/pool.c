#include "core/pool.h"

#include "core/float_env.h"
#include "core/memory.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum {
    SPINS_PER_YIELD = 128, /* yielding lets a preempted thread finish when threads outnumber cores */
    SPINS_BEFORE_SLEEP = 1 << 15,
    CACHE_LINE = 64
};

typedef struct worker {
    atomic_size_t unclaimed; /* of its share of the tasks */
    ls_pool *pool;
    size_t index;
    pthread_t thread;
    char apart[CACHE_LINE]; /* from the next worker's counter */
} worker;

struct ls_pool {
    /* A run's fields are stable from when a share is set until `unfinished` reaches 0. */
    ls_pool_task *task;
    void *job;
    size_t count, threads;
    atomic_size_t runs, sleepers;
    atomic_bool resting, stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_size_t unfinished;
    char apart[CACHE_LINE];
    worker workers[];
};

static void spin(size_t round) {
    if (round % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* the nearest thing to a pause */
#endif
}

static size_t share_start(const ls_pool *pool, size_t thread) {
    return ls_ceil_div(pool->count * thread, pool->threads);
}

/* Runs what is left of the thread's own share, and then of the others'. */
static void run_unclaimed(ls_pool *pool, size_t thread) {
    size_t done = 0;
    for (size_t i = 0; i < pool->threads; i++) {
        size_t owner = (thread + i) % pool->threads;
        atomic_size_t *unclaimed = &pool->workers[owner].unclaimed;
        for (size_t left = atomic_load(unclaimed); left > 0;) {
            if (!atomic_compare_exchange_weak(unclaimed, &left, left - 1))
                continue;
            pool->task(pool->job, share_start(pool, owner + 1) - left, thread);
            done++;
            left = atomic_load(unclaimed);
        }
    }
    if (done)
        atomic_fetch_sub(&pool->unfinished, done);
}

static void sleep_until_needed(ls_pool *pool, size_t runs_seen) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (atomic_load(&pool->runs) == runs_seen && !atomic_load(&pool->stopping))
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void wake_all(ls_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    const worker *self = argument;
    ls_pool *pool = self->pool;
    ls_float_env_enter();
    for (size_t idle = 0, runs_seen = 0; !atomic_load(&pool->stopping);) {
        size_t runs = atomic_load(&pool->runs);
        if (runs != runs_seen) {
            runs_seen = runs;
            run_unclaimed(pool, self->index);
            idle = 0;
        } else if (++idle < SPINS_BEFORE_SLEEP && !atomic_load(&pool->resting)) {
            spin(idle);
        } else {
            sleep_until_needed(pool, runs_seen);
            idle = 0;
        }
    }
    return NULL;
}

ls_status ls_pool_create(ls_pool **out, size_t threads) {
    *out = NULL;
    ls_pool *pool = ls_alloc(1, sizeof *pool + threads * sizeof(worker));
    if (!pool)
        return ls_fail_nomem();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    atomic_store(&pool->resting, true);

    /* Workers inherit this mask, which leaves signals to the application's threads. */
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        worker *next = &pool->workers[pool->threads];
        *next = (worker){.pool = pool, .index = pool->threads};
        if (pthread_create(&next->thread, NULL, work, next) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (pool->threads < threads) {
        ls_pool_free(pool);
        return ls_fail(LS_ERR_NOMEM, "cannot start %zu threads; ask for fewer", threads);
    }
    *out = pool;
    return LS_OK;
}

void ls_pool_free(ls_pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    wake_all(pool);
    for (size_t i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    ls_free(pool);
}

size_t ls_pool_threads(const ls_pool *pool) {
    return pool->threads;
}

void ls_pool_run(ls_pool *pool, size_t count, ls_pool_task *task, void *job) {
    if (count == 1 || pool->threads == 1) {
        for (size_t i = 0; i < count; i++)
            task(job, i, 0);
        return;
    }
    pool->task = task;
    pool->job = job;
    pool->count = count;
    atomic_store_explicit(&pool->resting, false, memory_order_relaxed);
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (size_t thread = 0; thread < pool->threads; thread++)
        atomic_store_explicit(&pool->workers[thread].unclaimed,
                              share_start(pool, thread + 1) - share_start(pool, thread),
                              memory_order_release);
    atomic_fetch_add(&pool->runs, 1);
    if (atomic_load(&pool->sleepers) > 0)
        wake_all(pool);
    run_unclaimed(pool, 0);
    for (size_t round = 1; atomic_load(&pool->unfinished) > 0; round++)
        spin(round);
}

void ls_pool_rest(ls_pool *pool) {
    atomic_store(&pool->resting, true);
}
