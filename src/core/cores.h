/* How many cores this process may use. */
#ifndef LS_CORE_CORES_H
#define LS_CORE_CORES_H

#include <sched.h>
#include <stddef.h>

enum {
    LS_MAX_CPUS = 8192
};

/* The smaller of the affinity mask's size and the cgroup quota. */
size_t ls_usable_cores(void);

/* What one of several processes may use. */
typedef struct ls_core_claim {
    size_t host;
    size_t quota; /* of its cgroup, which its neighbours are taken to be in */
    cpu_set_t mask[LS_MAX_CPUS / CPU_SETSIZE];
} ls_core_claim;

ls_core_claim ls_claim_cores(size_t host);

/* What falls to claims[index] if each core, and the quota, is divided evenly among those of one host that may
 * use it. At least 1. */
size_t ls_share_of_cores(const ls_core_claim *claims, size_t count, size_t index);

/* The tightest CPU quota, rounded up, of the groups that `membership` (/proc/self/cgroup) lists and of their
 * ancestors under `mount` (/sys/fs/cgroup). SIZE_MAX if there is none. */
size_t ls_cgroup_cores(const char *membership, const char *mount);

#endif
