/* liblockstep-mpi.so: a transport on MPI. */
#include "parallel/module.h"

#include <lockstep/base.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 512 << 10, /* repays a rendezvous, and is still in the cache when it is added */
    POLLS = 4                  /* each moves a transfer on by one step of its protocol */
};

typedef struct mpi_transport {
    ls_transport base;
    MPI_Comm communicator; /* a copy, so that no message meets one of the caller's */
    char failure[MPI_MAX_ERROR_STRING];
} mpi_transport;

_Static_assert(sizeof(MPI_Request) <= sizeof(ls_transfer), "a transfer holds its request");

static MPI_Request *request_of(ls_transfer *transfer) {
    return (MPI_Request *)transfer;
}

static MPI_Comm communicator_of(const ls_transport *transport) {
    return ((const mpi_transport *)transport)->communicator;
}

static const char *outcome(ls_transport *transport, int code) {
    char *failure = ((mpi_transport *)transport)->failure;
    int length;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, failure, &length) == MPI_SUCCESS ? failure : "MPI failed";
}

static const char *combine(ls_transport *transport, int64_t *words, size_t count, ls_combination how) {
    return outcome(transport,
                   MPI_Allreduce(MPI_IN_PLACE, words, (int)count, MPI_INT64_T,
                                 how == LS_COMBINE_SUM ? MPI_SUM : MPI_MAX, communicator_of(transport)));
}

static const char *broadcast(ls_transport *transport, void *data, size_t bytes, size_t from) {
    return outcome(transport, MPI_Bcast(data, (int)bytes, MPI_BYTE, (int)from, communicator_of(transport)));
}

static const char *begin_send(ls_transport *transport, ls_transfer *transfer, const void *data, size_t bytes,
                              size_t to) {
    return outcome(transport, MPI_Isend(data, (int)bytes, MPI_BYTE, (int)to, 0, communicator_of(transport),
                                        request_of(transfer)));
}

static const char *begin_receive(ls_transport *transport, ls_transfer *transfer, void *data, size_t bytes,
                                 size_t from) {
    return outcome(transport, MPI_Irecv(data, (int)bytes, MPI_BYTE, (int)from, 0, communicator_of(transport),
                                        request_of(transfer)));
}

static const char *test(ls_transport *transport, ls_transfer *transfer, bool *over) {
    int done = 0, code = MPI_SUCCESS;
    for (int poll = 0; poll < POLLS && !done && code == MPI_SUCCESS; poll++)
        code = MPI_Test(request_of(transfer), &done, MPI_STATUS_IGNORE);
    *over = done;
    return outcome(transport, code);
}

static const char *wait_for(ls_transport *transport, ls_transfer *transfer) {
    return outcome(transport, MPI_Wait(request_of(transfer), MPI_STATUS_IGNORE));
}

static void release(ls_transport *transport) {
    MPI_Comm_free(&((mpi_transport *)transport)->communicator);
    free(transport);
}

/* A host goes by the lowest rank that it runs. */
static bool find_place(mpi_transport *mpi) {
    MPI_Comm neighbours;
    int index, count, host;
    if (MPI_Comm_set_errhandler(mpi->communicator, MPI_ERRORS_RETURN) != MPI_SUCCESS ||
        MPI_Comm_rank(mpi->communicator, &index) != MPI_SUCCESS ||
        MPI_Comm_size(mpi->communicator, &count) != MPI_SUCCESS ||
        MPI_Comm_split_type(mpi->communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours) !=
            MPI_SUCCESS)
        return false;
    int code = MPI_Allreduce(&index, &host, 1, MPI_INT, MPI_MIN, neighbours);
    MPI_Comm_free(&neighbours);
    if (code != MPI_SUCCESS)
        return false;
    mpi->base = (ls_transport){(size_t)index, (size_t)count, (size_t)host, MESSAGE_BYTES, combine, broadcast,
                               begin_send,    begin_receive, test,         wait_for,      release};
    return true;
}

LS_API ls_mpi_open_function ls_mpi_open;

const char *ls_mpi_open(ls_transport **out, const void *communicator, const char *version) {
    int initialised, finalised;
    if (strcmp(version, LS_VERSION) != 0)
        return "the MPI module is that of lockstep " LS_VERSION;
    if (MPI_Initialized(&initialised) != MPI_SUCCESS || !initialised ||
        MPI_Finalized(&finalised) != MPI_SUCCESS || finalised)
        return "MPI is not initialised";
    mpi_transport *mpi = calloc(1, sizeof *mpi);
    if (!mpi)
        return "out of memory";
    if (MPI_Comm_dup(communicator ? *(const MPI_Comm *)communicator : MPI_COMM_WORLD, &mpi->communicator) !=
        MPI_SUCCESS) {
        free(mpi);
        return "MPI cannot copy the communicator";
    }
    if (!find_place(mpi)) {
        release(&mpi->base);
        return "MPI cannot tell which ranks share a host";
    }
    *out = &mpi->base;
    return NULL;
}

/* These two are for the command, which is not linked with MPI either. */

LS_API bool ls_mpi_start(void) {
    int provided;
    return MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS;
}

LS_API void ls_mpi_finish(void) {
    MPI_Finalize();
}
