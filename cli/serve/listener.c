#include "serve/listener.h"

#include "message.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* -1 on failure, with errno set. */
static int listen_at(const struct addrinfo *place) {
    int fd = socket(place->ai_family, place->ai_socktype | SOCK_CLOEXEC | SOCK_NONBLOCK, place->ai_protocol);
    /* With SO_REUSEADDR a restart need not wait for the last run's connections to expire. */
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static void describe(listener *door) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(door->socket, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        fail(EXIT_TROUBLE, "cannot find the address that the server listens on");
    door->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    buffer_printf(&door->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

listener listener_open(const char *host, int port) {
    char number[16];
    snprintf(number, sizeof number, "%d", port);
    struct addrinfo *places, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(host, number, &wanted, &places);
    if (error)
        fail(EXIT_BAD_INPUT, "cannot find --host %s: %s", host, gai_strerror(error));
    listener door = {.socket = -1};
    /* A port that is taken is an error, or two servers could share a name. */
    for (const struct addrinfo *each = places; each && door.socket < 0 && error != EADDRINUSE;
         each = each->ai_next) {
        door.socket = listen_at(each);
        error = errno;
    }
    freeaddrinfo(places);
    if (door.socket < 0)
        fail(EXIT_BAD_INPUT, "cannot listen on --host %s --port %d: %s", host, port, strerror(error));
    describe(&door);
    return door;
}

void listener_close(listener *door) {
    close(door->socket);
    buffer_free(&door->url);
}
