/* A team of threads that share out numbered tasks. */
#ifndef LS_CORE_POOL_H
#define LS_CORE_POOL_H

#include "core/status.h"

typedef struct ls_pool ls_pool;

/* `thread` is below ls_pool_threads(), and no two running tasks share it. */
typedef void ls_pool_task(void *job, size_t index, size_t thread);

/* The caller counts as one of `threads`. */
LS_NODISCARD ls_status ls_pool_create(ls_pool **out, size_t threads);
void ls_pool_free(ls_pool *pool);

size_t ls_pool_threads(const ls_pool *pool);

/* Runs tasks 0 to count - 1, and returns when all have ended. Each thread has an even share of consecutive
 * tasks, so that from run to run it meets the same rows in its cache. When they are done it helps the others.
 */
void ls_pool_run(ls_pool *pool, size_t count, ls_pool_task *task, void *job);

/* Workers spin between runs. This sends them to sleep until the next one. */
void ls_pool_rest(ls_pool *pool);

#endif
