#include "support/mock_hub.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    HUB,
    STORAGE
};

typedef struct request {
    int fd;
    char text[4096];
    bool head;
    char path[1024];
} request;

static mock_file *find_file(mock_hub *hub, const char *name) {
    for (size_t i = 0; i < hub->file_count; i++)
        if (strcmp(hub->files[i].name, name) == 0)
            return &hub->files[i];
    return NULL;
}

mock_file *mock_hub_put(mock_hub *hub, const char *name, const char *text) {
    mock_file *file = find_file(hub, name);
    if (!file) {
        assert_true(hub->file_count < LS_COUNT(hub->files));
        file = &hub->files[hub->file_count++];
    }
    *file = (mock_file){.name = name, .text = text};
    snprintf(file->etag, sizeof file->etag, "%" PRIx64, XXH3_64bits(text, strlen(text)));
    return file;
}

/* What follows `prefix` in `text`, or NULL. */
static char *after(char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* `format` gives the status and the headers. */
LS_PRINTF(2) static void reply(const request *asked, const char *format, ...) {
    char head[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(head, sizeof head, format, arguments);
    va_end(arguments);
    dprintf(asked->fd, "HTTP/1.1 %s\r\nConnection: close\r\n\r\n", head);
}

static void send_content(request *asked, mock_file *file) {
    size_t size = strlen(file->text);
    const char *range = strstr(asked->text, "Range: bytes=");
    size_t offset = file->last_offset = range ? strtoul(strchr(range, '=') + 1, NULL, 10) : 0;
    mock_fault fault = file->faults-- > 0 ? file->fault : MOCK_NO_FAULT;
    file->downloads++;
    if (fault == MOCK_BUSY || offset > size) {
        reply(asked, "%d Sorry\r\nRetry-After: 0", fault == MOCK_BUSY ? 503 : 416);
        dprintf(asked->fd, "an error page");
        return;
    }
    if (file->fault == MOCK_CUT_NO_RANGE || fault == MOCK_WRONG_RANGE)
        offset = 0;
    if (offset || fault == MOCK_WRONG_RANGE)
        reply(asked, "206 Part\r\nContent-Range: bytes %zu-%zu/%zu\r\nContent-Length: %zu", offset, size - 1,
              size, size - offset);
    else
        reply(asked, "200 OK\r\nContent-Length: %zu", size);
    dprintf(asked->fd, "%.*s", fault == MOCK_NO_FAULT ? (int)size : MOCK_PIECE, file->text + offset);
    if (fault == MOCK_STALL) /* until the client gives up */
        poll(&(struct pollfd){asked->fd, POLLIN, 0}, 1, -1);
}

static void answer_for_file(mock_hub *hub, request *asked, mock_file *file) {
    char true_size[32];
    snprintf(true_size, sizeof true_size, "%zu", strlen(file->text));
    const char *size = file->size ? file->size : true_size;
    if (asked->head && file->head)
        reply(asked, "%s", file->head);
    else if (file->in_storage)
        reply(
            asked,
            "302 Found\r\nLocation: http://127.0.0.1:%d/%s\r\nX-Repo-Commit: %s\r\nX-Linked-Etag: \"%s\"\r\n"
            "X-Linked-Size: %s\r\nETag: \"of-the-redirect\"\r\nContent-Length: 0",
            hub->ports[STORAGE], file->name, hub->commit, file->etag, size);
    else if (asked->head)
        reply(asked, "200 OK\r\nx-repo-commit: %s\r\netag: W/\"%s\"\r\ncontent-length: %s", hub->commit,
              file->etag, size);
    else
        send_content(asked, file);
}

static void answer_as_hub(mock_hub *hub, request *asked) {
    char *renamed = after(asked->path, "/old-name/"),
         *revision = after(asked->path, "/" MOCK_MODEL "/resolve/");
    char *token = strstr(asked->text, "Authorization: Bearer ");
    if (renamed) {
        reply(asked, "307 Moved\r\nLocation: /" MOCK_MODEL "/%s", renamed);
        return;
    }
    if (!revision ||
        (hub->token && !(token && after(token + strlen("Authorization: Bearer "), hub->token)))) {
        reply(asked, "401 Unauthorized\r\nX-Error-Message: Invalid \033username");
        return;
    }
    char *name = revision + strcspn(revision, "/");
    *name++ = '\0';
    mock_file *file = find_file(hub, name);
    bool by_branch = strcmp(revision, hub->branch) == 0;
    hub->requests_by_branch += by_branch;
    if (!by_branch && strcmp(revision, hub->commit) != 0)
        reply(asked, "404 Not Found\r\nX-Error-Code: RevisionNotFound");
    else if (!file)
        reply(asked, "404 Not Found\r\nX-Error-Code: EntryNotFound\r\nX-Repo-Commit: %s", hub->commit);
    else
        answer_for_file(hub, asked, file);
}

static void answer(mock_hub *hub, int side, int fd) {
    request asked = {.fd = fd};
    for (size_t size = 0; !strstr(asked.text, "\r\n\r\n");) {
        ssize_t count = read(fd, asked.text + size, sizeof asked.text - 1 - size);
        if (count <= 0)
            return;
        size += (size_t)count;
    }
    asked.head = after(asked.text, "HEAD ") != NULL;
    sscanf(asked.text, "%*s %1000s", asked.path);
    hub->requests++;
    if (side == HUB) {
        answer_as_hub(hub, &asked);
        return;
    }
    hub->tokens_at_storage += strcasestr(asked.text, "Authorization") != NULL;
    mock_file *file = find_file(hub, asked.path + 1);
    if (file)
        send_content(&asked, file);
}

/* One connection at a time, until the listeners are shut down. */
static void *serve(void *user) {
    mock_hub *hub = user;
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* clients hang up */
    for (;;) {
        struct pollfd ready[] = {{hub->listeners[HUB], POLLIN, 0}, {hub->listeners[STORAGE], POLLIN, 0}};
        poll(ready, 2, -1);
        int side = ready[HUB].revents ? HUB : STORAGE, fd = accept(hub->listeners[side], NULL, NULL);
        if (fd < 0)
            return NULL;
        answer(hub, side, fd);
        close(fd);
    }
}

static void point_environment_at(const mock_hub *hub) {
    static int homes;
    char text[64];
    snprintf(text, sizeof text, "home-%d", homes++);
    ls_path home = scratch_path(text);
    snprintf(text, sizeof text, "http://127.0.0.1:%d/", hub->ports[HUB]);
    clearenv();
    setenv("HF_HOME", home.text, 1);
    setenv("HF_ENDPOINT", text, 1);
}

int mock_hub_start(void **state) {
    mock_hub *hub = *state = ls_alloc(1, sizeof *hub);
    hub->branch = "main";
    hub->commit = MOCK_COMMIT;
    for (int side = HUB; side <= STORAGE; side++) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        int fd = hub->listeners[side] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
        assert_int_equal(listen(fd, 16), 0);
        assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size), 0);
        hub->ports[side] = ntohs(address.sin_port);
    }
    point_environment_at(hub);
    return pthread_create(&hub->thread, NULL, serve, hub);
}

int mock_hub_stop(void **state) {
    mock_hub *hub = *state;
    shutdown(hub->listeners[HUB], SHUT_RDWR);
    pthread_join(hub->thread, NULL);
    close(hub->listeners[HUB]);
    close(hub->listeners[STORAGE]);
    ls_free(hub);
    return 0;
}
