/* What liblockstep-mpi.so exports. It alone is linked with MPI, so nothing else needs MPI to start. */
#ifndef LS_PARALLEL_MODULE_H
#define LS_PARALLEL_MODULE_H

#include "core/transport.h"

/* Returns NULL, or why it cannot. `version` is the caller's ls_version(), which must be the module's. */
typedef const char *ls_mpi_open_function(ls_transport **out, const void *communicator, const char *version);

#endif
