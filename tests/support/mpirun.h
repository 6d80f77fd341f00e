/* Runs the built command under Open MPI's mpirun. */
#ifndef LS_TEST_MPIRUN_H
#define LS_TEST_MPIRUN_H

#include "support/command.h"

#include <stdlib.h>
#include <unistd.h>

#define MPIRUN "/usr/bin/mpirun"

static const char command[] = LS_BINARY_DIR "/lockstep";

/* Each rank leaves its process id in a file. */
#define NOTING_IDS "sh", "-c", "echo $$ >id$OMPI_COMM_WORLD_RANK; exec \"$@\"", "sh", command

#define start_mpirun(...)                                                                                    \
    command_start((launch){.program = MPIRUN, .arguments = ARGUMENTS("--oversubscribe", __VA_ARGS__)})
#define run_mpirun(...) command_wait(start_mpirun(__VA_ARGS__))

static inline void need_mpi(void) {
    if (access(MPIRUN, X_OK) == 0 && ls_is_file(LS_BINARY_DIR "/" LS_MPI_MODULE))
        return;
    print_message("this test needs Open MPI, and a build with it\n");
    skip();
}

/* All traffic stays in shared memory, and idle ranks give up their cores. MPI never frees what it loads. */
static inline int set_up_mpi(void **state) {
    (void)state;
    static const char *const settings[][2] = {
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},       {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"}, {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl", "self,vader"},        {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
        {"ASAN_OPTIONS", "detect_leaks=0"}};
    for (size_t i = 0; i < LS_COUNT(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
    return 0;
}

static inline void assert_said_once(const outcome *result, const char *words) {
    assert_contains(result->err, words);
    if (strstr(strstr(result->err, words) + 1, words))
        fail_msg("\"%s\" is repeated in: %s", words, result->err);
}

static inline void assert_refused_once(const outcome *result, const char *words) {
    assert_said_once(assert_refused(result, 2, words), "lockstep: error:");
}

#endif
