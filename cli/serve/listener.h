/* The socket on which clients connect. */
#ifndef CLI_SERVE_LISTENER_H
#define CLI_SERVE_LISTENER_H

#include "buffer.h"

typedef struct listener {
    int socket;
    bool is_loopback;
    buffer url; /* with the address and port that it got */
} listener;

/* Port 0 is any free one. Ends the command on failure. */
listener listener_open(const char *host, int port);
void listener_close(listener *door);

#endif
