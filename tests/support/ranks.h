/* Ranks as threads of the test, on a transport that is stricter than MPI: it buffers nothing, moves a message
 * only when it is asked about, and reports ranks that fall out of step. Its messages are short, so tiny
 * models fill several buckets. */
#ifndef LS_TEST_RANKS_H
#define LS_TEST_RANKS_H

#include "core/ranks.h"
#include "support/test.h"

enum {
    MOST_RANKS = 7
};

/* It runs on a thread of its own, where cmocka's assertions cannot be used. */
typedef ls_status rank_function(ls_ranks *ranks, void *user);

/* Runs `function` on so many ranks. It asserts that they kept in step and ended with one status and message,
 * and returns that status as a call of the library's would. */
ls_status on_ranks(size_t count, rank_function *function, void *user);

/* Makes every use of the transport fail from now on. */
void cut_ranks_off(ls_ranks *ranks);

#endif
