/* HTTP: connections, routes and limits, on one thread that never waits for the model. */
#ifndef CLI_SERVE_HTTP_H
#define CLI_SERVE_HTTP_H

#include "serve/batcher.h"

typedef struct http_server http_server;

/* Keeps its arguments. The HTTP library has been loaded. */
http_server *http_start(service *served, const buffer *api_key, int listening_socket);

/* Refuses new connections and requests from now on. */
void http_stop_accepting(http_server *server);

/* After that: answers the accepted requests, but for those of clients too slow, and frees the server. */
batcher_totals http_finish(http_server *server);

#endif
