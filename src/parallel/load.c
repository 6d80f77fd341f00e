/* Ranks over MPI, by way of the module that is linked with it. */
#include "core/ranks.h"
#include "parallel/module.h"

#include <dlfcn.h>

ls_status ls_ranks_create(ls_ranks **out, const void *communicator) {
    LS_REQUIRE(out);
    *out = NULL;
    void *module = dlopen(LS_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL); /* for good: MPI cannot be unloaded */
    ls_mpi_open_function *open = module ? (ls_mpi_open_function *)dlsym(module, "ls_mpi_open") : NULL;
    if (!open)
        return ls_fail(LS_ERR_UNSUPPORTED, "lockstep has no MPI support here: %s", dlerror());
    ls_transport *transport;
    const char *failure = open(&transport, communicator, ls_version());
    return failure ? ls_fail(LS_ERR_ARGUMENT, "cannot join the ranks: %s", failure)
                   : ls_ranks_adopt(out, transport);
}
