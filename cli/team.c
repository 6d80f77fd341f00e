#include "team.h"

#include "job_recipe.h"
#include "launcher.h"
#include "message.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    ls_ranks *ranks;
    ls_bytes *gathered; /* for each rank */
    void (*finish_mpi)(void);
    bool busy;
} team;

ls_ranks *team_ranks(void) {
    return team.ranks;
}

void team_set_busy(bool busy) {
    team.busy = busy;
}

/* Beside the command, or where it is installed, or else wherever libraries are found. */
static void *load_module(void) {
    static const char *const places[] = {"", LS_BIN_TO_LIB "/"};
    char self[PATH_MAX];
    buffer path = {0};
    for (size_t i = 0; i < sizeof places / sizeof *places && !path.data && realpath("/proc/self/exe", self);
         i++) {
        *strrchr(self, '/') = '\0';
        buffer_printf(&path, "%s/%s" LS_MPI_MODULE, self, places[i]);
        if (access(path.data, F_OK) != 0)
            buffer_free(&path);
    }
    void *module = dlopen(path.data ? path.data : LS_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
    buffer_free(&path);
    return module;
}

/* Finalising waits for every rank, so the launcher hears of no exit before all has been said. */
static void disband(int status) {
    if (status != 0)
        process_give_advice();
    ls_ranks_free(team.ranks);
    free(team.gathered);
    team.ranks = NULL;
    team.finish_mpi();
}

void team_join(void) {
    launcher found = launcher_find();
    if (!found.variable)
        return;
    void *module = load_module();
    bool (*start_mpi)(void) = module ? (bool (*)(void))dlsym(module, "ls_mpi_start") : NULL;
    if (!start_mpi || !(team.finish_mpi = (void (*)(void))dlsym(module, "ls_mpi_finish")))
        fail(EXIT_BAD_INPUT,
             "a launcher started several processes (%s is set), but lockstep has no MPI support here, so "
             "each would "
             "do the whole job: %s; build it with Open MPI installed, or start one process",
             found.variable, dlerror());
    launcher_undo_default_binding();
    if (!start_mpi())
        fail(EXIT_TROUBLE, "cannot initialise MPI");
    ls_ranks *ranks;
    check(ls_ranks_create(&ranks, NULL));
    team.gathered = must_have(calloc(ls_ranks_count(ranks), sizeof *team.gathered));
    team.ranks = ranks;
    if (ls_ranks_count(ranks) < found.processes)
        fail(EXIT_BAD_INPUT,
             "a launcher started %zu processes (%s), but Open MPI joins only %zu, so they would repeat each "
             "other's "
             "work; use Open MPI's own mpirun, or srun --mpi=pmix",
             found.processes, found.variable, ls_ranks_count(ranks));
    if (ls_ranks_count(ranks) == 1)
        disband(0);
    if (!team_is_first())
        be_silent();
}

typedef struct report {
    int status, has_line, leaves;
} report;

/* Returns the status of the lowest rank that has an error or, failing that, any status but 0. `leaves`
 * becomes true if it is on any rank. */
static int hold_meeting(int status, const char *line, bool *leaves) {
    report own = {status, line != NULL, *leaves};
    if (ls_ranks_gather(team.ranks, (ls_bytes){&own, sizeof own}, team.gathered) != LS_OK) {
        team.busy = true;
        fail(EXIT_TROUBLE, "%s", line ? line : ls_last_error());
    }
    size_t count = ls_ranks_count(team.ranks), speaker = count, failures = 0;
    for (size_t rank = count; rank-- > 0;) {
        report other;
        memcpy(&other, team.gathered[rank].data, sizeof other);
        if (other.has_line || (other.status && !failures))
            status = other.status;
        *leaves |= other.leaves != 0;
        failures += other.has_line != 0;
        speaker = other.has_line ? rank : speaker;
    }
    if (speaker == ls_ranks_index(team.ranks) && failures < count)
        fprintf(stderr, ERROR_PREFIX "rank %zu: %s\n", speaker, line);
    else if (speaker == ls_ranks_index(team.ranks))
        fprintf(stderr, ERROR_PREFIX "%s\n", line);
    return status;
}

void team_meet(void) {
    bool is_over = false;
    int status = team.ranks ? hold_meeting(0, NULL, &is_over) : 0;
    if (!is_over)
        return;
    process_clean_up();
    disband(status);
    process_exit(status);
}

ls_text team_gathered(size_t rank) {
    return (ls_text){team.gathered[rank].data, team.gathered[rank].size};
}

ls_text team_gather(ls_text own) {
    team_meet();
    check(ls_ranks_gather(team.ranks, (ls_bytes){own.data, own.size}, team.gathered));
    return team_gathered(0);
}

json_t *team_take_from_first(json_t *value) {
    buffer text = {0};
    if (team_is_first())
        buffer_add_json(&text, json_incref(value));
    json_decref(value);
    ls_text first = team_gather((ls_text){text.data, text.size});
    buffer_free(&text);
    return must_have(json_loadb(first.data, first.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
}

/* Both sides are read back from text, so that their numbers are rounded alike. */
void team_compare(json_t *own) {
    buffer text = {0}, changes = {0};
    buffer_add_json(&text, own);
    json_t *here = must_have(json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL));
    ls_text first = team_gather((ls_text){text.data, text.size});
    json_t *there = must_have(json_loadb(first.data, first.size, JSON_ALLOW_NUL, NULL));
    job_recipe_add_differences(&changes, there, here);
    if (changes.size)
        fail(EXIT_BAD_INPUT, "its job is not that of rank 0: %s", changes.data);
    json_decref(here);
    json_decref(there);
    buffer_free(&text);
    team_meet();
}

int team_leave(int status, const char *line) {
    if (team.ranks && !team.busy) {
        status = hold_meeting(status, line, &(bool){true});
        disband(status);
    } else if (line) {
        fprintf(stderr, ERROR_PREFIX "%s\n", line);
    }
    return status;
}
