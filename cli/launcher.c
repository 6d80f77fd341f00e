#include "launcher.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_CPUS = 8192,
    MOST_RANKS_BOUND_TO_CORES = 2 /* more are bound to sockets, which is as good as it gets */
};

static size_t number_in(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 10) : 0;
}

launcher launcher_find(void) {
    /* The innermost launcher comes first, since mpirun may run within srun. A batch script's own SLURM_NTASKS
     * is only what it may launch. */
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t processes = number_in(sizes[i]);
        if (processes)
            return (launcher){processes > 1 ? sizes[i] : NULL, processes};
    }
    return (launcher){getenv("PMIX_RANK") ? "PMIX_RANK" : NULL, number_in("PMIX_RANK") + 1};
}

void launcher_undo_default_binding(void) {
    static const char *const wishes[] = {
        "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",   "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_rmaps_rank_file_path", "OMPI_MCA_orte_rankfile"};
    if (!number_in("OMPI_MCA_orte_bound_at_launch") ||
        number_in("OMPI_COMM_WORLD_SIZE") > MOST_RANKS_BOUND_TO_CORES)
        return;
    for (size_t i = 0; i < sizeof wishes / sizeof *wishes; i++)
        if (getenv(wishes[i]))
            return;
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(getppid(), sizeof mask, mask) == 0)
        sched_setaffinity(0, sizeof mask, mask);
}
