/* A hub with one repository, and its file storage, on two loopback ports. */
#ifndef LS_MOCK_HUB_H
#define LS_MOCK_HUB_H

#include "support/test.h"

#include <pthread.h>

#define MOCK_MODEL "owner/model"
#define MOCK_COMMIT "0123456789abcdef0123456789abcdef01234567"

typedef enum mock_fault {
    MOCK_NO_FAULT,
    MOCK_CUT,          /* hangs up after MOCK_PIECE bytes */
    MOCK_STALL,        /* falls silent after MOCK_PIECE bytes */
    MOCK_CUT_NO_RANGE, /* as MOCK_CUT, and from then on ignores Range */
    MOCK_BUSY,         /* 503 */
    MOCK_WRONG_RANGE   /* 206, from the wrong place */
} mock_fault;

enum {
    MOCK_PIECE = 4
};

typedef struct mock_file {
    const char *name; /* as a URL spells it */
    const char *text;
    char etag[128];
    bool in_storage;  /* the hub redirects to the other port, as for a large file */
    const char *size; /* claimed in place of the true one; "" claims none */
    const char *head; /* replaces the status and headers of the reply to HEAD */
    mock_fault fault; /* befalls the next `faults` downloads */
    int faults;
    int downloads;      /* so far */
    size_t last_offset; /* that the latest download asked for */
} mock_file;

typedef struct mock_hub {
    const char *branch; /* as a URL spells it */
    const char *commit;
    const char *token; /* if not NULL, needed */
    mock_file files[24];
    size_t file_count;
    int requests, requests_by_branch, tokens_at_storage;
    int ports[2], listeners[2];
    pthread_t thread;
} mock_hub;

/* A cmocka set-up and teardown. *state is an empty hub, which the environment names, with an empty cache. */
int mock_hub_start(void **state);
int mock_hub_stop(void **state);
#define HUB_TEST(test) cmocka_unit_test_setup_teardown(test, mock_hub_start, mock_hub_stop)

/* Adds or replaces a file. Its etag changes with its text, but is not one of the hub's two hashes. */
mock_file *mock_hub_put(mock_hub *hub, const char *name, const char *text);

#endif
