/* Single HTTP requests through libcurl, which is loaded on first use. */
#ifndef LS_FORMATS_HUB_HTTP_H
#define LS_FORMATS_HUB_HTTP_H

#include "core/status.h"

/* Keeps its connections open between requests. */
typedef struct ls_http ls_http;

/* A callback that fails ends the request with its status. */
typedef struct ls_http_request {
    const char *url;
    const char *token; /* may be NULL */
    uint64_t offset;   /* asks for the bytes from here on */
    double timeout;    /* seconds in which nothing arrives */
    void (*on_header)(void *user, const char *name, const char *value);
    /* NULL makes the request a HEAD. Receives only the body of a 200 or a 206. */
    ls_status (*on_body)(void *user, long code, const char *data, size_t size);
    /* Called at least once a second, even while nothing arrives. */
    ls_status (*on_tick)(void *user);
    void *user;
} ls_http_request;

typedef struct ls_http_reply {
    long code;
    const char *location; /* where a redirect leads, or NULL; valid until the next request starts */
    bool transient;       /* the request failed, but another try might not */
} ls_http_reply;

LS_NODISCARD ls_status ls_http_open(ls_http **out);
void ls_http_close(ls_http *http);

/* Any whole reply is a success, whatever its code. Redirects are not followed. */
LS_NODISCARD ls_status ls_http_send(ls_http *http, const ls_http_request *request, ls_http_reply *reply);

/* Splits a line of a reply's head, and gives it to `on_header`. */
void ls_http_pass_header(const ls_http_request *request, const char *data, size_t size);

/* Seconds on a clock that never steps. */
double ls_http_now(void);

#endif
