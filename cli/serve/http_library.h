/* libmicrohttpd, loaded when it is needed. Linked, it would bring GnuTLS into the start of every command. */
#ifndef CLI_SERVE_HTTP_LIBRARY_H
#define CLI_SERVE_HTTP_LIBRARY_H

#include <microhttpd.h>

/* clang-format off */
#define MHD_FUNCTIONS(X) \
    X(start_daemon) \
    X(quiesce_daemon) \
    X(stop_daemon) \
    X(get_connection_info) \
    X(lookup_connection_value) \
    X(suspend_connection) \
    X(resume_connection) \
    X(create_response_from_buffer) \
    X(add_response_header) \
    X(queue_response) \
    X(destroy_response)
/* clang-format on */

#define MHD_POINTER(name) __typeof__(MHD_##name) *(name);
typedef struct http_library {
    MHD_FUNCTIONS(MHD_POINTER)
} http_library;

extern http_library mhd;

/* Fills in `mhd`, or ends the command. */
void http_library_load(void);

#endif
