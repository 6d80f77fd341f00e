/* How many cores this process may use. */
#ifndef LS_CORE_CORES_H
#define LS_CORE_CORES_H

#include <stddef.h>

/* The smaller of the affinity mask's size and the cgroup quota. */
size_t ls_usable_cores(void);

/* The tightest CPU quota, rounded up, of the groups that `membership` (/proc/self/cgroup) lists and of their
 * ancestors under `mount` (/sys/fs/cgroup). SIZE_MAX if there is none. */
size_t ls_cgroup_cores(const char *membership, const char *mount);

#endif
