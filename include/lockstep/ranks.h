/* Several processes that share one job. docs/ranks.md is the manual. */
#ifndef LOCKSTEP_RANKS_H
#define LOCKSTEP_RANKS_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* One process's place among them. It serves one caller at a time. Put it in an ls_layout, and every rank then
 * makes the same calls in the same order; a failure on any of them is returned on all. */
typedef struct ls_ranks ls_ranks;

/* Joins the processes of the MPI_Comm that `communicator` points to, or of MPI_COMM_WORLD if it is NULL. All
 * of them call it, once MPI is initialised. lockstep calls MPI only on the thread that calls lockstep.
 * On success the caller releases *out with ls_ranks_free(); on failure *out is NULL:
 *   LS_ERR_UNSUPPORTED  liblockstep-mpi.so cannot be loaded
 *   LS_ERR_ARGUMENT     MPI is not initialised, or the ranks run different versions of lockstep */
LS_API LS_NODISCARD ls_status ls_ranks_create(ls_ranks **out, const void *communicator);

/* Every rank calls it, after freeing what uses `ranks` and before MPI is finalised. Accepts NULL. */
LS_API void ls_ranks_free(ls_ranks *ranks);

/* This process's rank, from 0, and how many there are. NULL is a process on its own: 0 of 1. */
LS_API size_t ls_ranks_index(const ls_ranks *ranks);
LS_API size_t ls_ranks_count(const ls_ranks *ranks);

/* Every rank gives any number of bytes, and receives those of rank r in all[r]. They are owned by `ranks`
 * until its next use. LS_ERR_NETWORK means that the other ranks are out of reach for good. */
LS_API LS_NODISCARD ls_status ls_ranks_gather(ls_ranks *ranks, ls_bytes own, ls_bytes *all);

LS_END_DECLS

#endif
