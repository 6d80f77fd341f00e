#include "core/cores.h"

#include "core/files.h"
#include "core/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first two integers of a file; 0 for one that is absent or is not a number, as "max" is. */
static void read_integers(const char *folder, const char *name, long long values[2]) {
    values[0] = values[1] = 0;
    ls_path path;
    FILE *file = ls_path_format(&path, "%s/%s", folder, name) == LS_OK ? fopen(path.text, "re") : NULL;
    if (!file)
        return;
    char line[64], *rest;
    if (fgets(line, sizeof line, file)) {
        values[0] = strtoll(line, &rest, 10);
        values[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

static size_t group_cores(const char *folder) {
    long long quota[2], period[2];
    read_integers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        read_integers(folder, "cpu.cfs_quota_us", quota);
        read_integers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? ls_ceil_div((size_t)quota[0], (size_t)quota[1]) : SIZE_MAX;
}

size_t ls_cgroup_cores(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return SIZE_MAX;
    size_t cores = SIZE_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* id:controllers:group; version 2 lists no controllers */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        ls_path folder;
        if (!group || (*controllers && !strstr(controllers, "cpu")) ||
            ls_path_format(&folder, "%s/%s%s/", mount, controllers, group) != LS_OK)
            continue;
        /* A container sees its own group at the mount's root, so look at every level. */
        for (char *slash; (slash = strrchr(folder.text + strlen(mount), '/'));) {
            *slash = '\0';
            size_t here = group_cores(folder.text);
            cores = LS_MIN(cores, here);
        }
    }
    fclose(file);
    return cores;
}

ls_core_claim ls_claim_cores(size_t host) {
    ls_core_claim claim = {.host = host, .quota = ls_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup")};
    if (sched_getaffinity(0, sizeof claim.mask, claim.mask) != 0)
        CPU_SET_S(0, sizeof claim.mask, claim.mask);
    return claim;
}

size_t ls_usable_cores(void) {
    ls_core_claim claim = ls_claim_cores(0);
    return LS_MIN((size_t)CPU_COUNT_S(sizeof claim.mask, claim.mask), claim.quota);
}

size_t ls_share_of_cores(const ls_core_claim *claims, size_t count, size_t index) {
    const ls_core_claim *own = &claims[index];
    double cores = 1e-6; /* so that three thirds make one */
    for (size_t cpu = 0; cpu < LS_MAX_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof own->mask, own->mask))
            continue;
        size_t users = 1;
        for (size_t i = 0; i < count; i++)
            users += i != index && claims[i].host == own->host &&
                     CPU_ISSET_S(cpu, sizeof own->mask, claims[i].mask);
        cores += 1 / (double)users;
    }
    size_t on_host = 1;
    for (size_t i = 0; i < count; i++)
        on_host += i != index && claims[i].host == own->host;
    return LS_MAX(LS_MIN((size_t)cores, own->quota / on_host), 1);
}
