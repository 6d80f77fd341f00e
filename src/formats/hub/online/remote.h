/* The hub's protocol: what a file is (HEAD) and its bytes (GET), with redirects and retries. */
#ifndef LS_FORMATS_HUB_REMOTE_H
#define LS_FORMATS_HUB_REMOTE_H

#include "core/files.h"
#include "core/hash.h"
#include "formats/hub/names.h"
#include "formats/hub/online/http.h"

#define LS_SIZE_UNKNOWN UINT64_MAX

typedef struct ls_remote {
    ls_http *http;
    char *token;
    ls_path origin;     /* scheme, host and port: the only place that the token goes */
    ls_path repository; /* its URL */
    const char *host;   /* for messages */
} ls_remote;

typedef struct ls_remote_file {
    bool exists;
    ls_commit commit;
    char etag[LS_MAX_ETAG + 1 + LS_HASH_TEXT_SIZE]; /* names its blob */
    uint64_t size;                                  /* may be LS_SIZE_UNKNOWN */
} ls_remote_file;

/* Where a file's bytes go. */
typedef struct ls_sink {
    uint64_t received; /* the transfer resumes from here */
    /* `position` is `received`, or 0 if the server starts again. */
    ls_status (*write)(struct ls_sink *sink, uint64_t position, const char *data, size_t size);
    /* Called now and then, also during waits. */
    ls_status (*tick)(struct ls_sink *sink);
} ls_sink;

/* Call ls_remote_close() whether or not this succeeds. */
LS_NODISCARD ls_status ls_remote_open(ls_remote *remote, const char *model);
void ls_remote_close(ls_remote *remote);

/* Messages give the cause alone; the caller adds the model and the file. A file that the revision lacks is
 * not a failure. */
LS_NODISCARD ls_status ls_remote_describe(ls_remote *remote, const char *revision, const char *file,
                                          ls_remote_file *out);
LS_NODISCARD ls_status ls_remote_read(ls_remote *remote, const char *revision, const char *file,
                                      ls_sink *sink);

/* Sleeps, and lets `sink`, if not NULL, cancel. */
LS_NODISCARD ls_status ls_sink_wait(ls_sink *sink, double seconds);

#endif
