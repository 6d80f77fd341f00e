/* Runs `lockstep serve` on a loopback port of its own choosing, and talks HTTP to it. */
#ifndef LS_TEST_SERVER_H
#define LS_TEST_SERVER_H

#include "support/command.h"

#include <stdbool.h>

/* It is the one command that runs. Skips the test if the build has no server. */
#define server_start(...) server_launch(ARGUMENTS("serve", "--port=0", "--threads=2", __VA_ARGS__))
pid_t server_launch(const char *const *arguments);
void skip_without_server(void);

int server_port(void);

/* Waits for it to end, after SIGTERM in the second case, where it must succeed. */
const outcome *server_wait(void);
const outcome *server_stop(void);

typedef struct response {
    int status;
    char headers[1024];
    json_t *body; /* NULL for "100 Continue" */
} response;

/* A connection to the server; the first gives -1 if it is refused. */
int client_try_connect(void);
int client_connect(void);

void client_send(int client, const char *text);

/* `headers` are further lines, each ending with CRLF. The first sends no body, but declares its size. */
void client_send_head(int client, const char *method, const char *path, const char *headers, size_t size);
void client_post(int client, const char *path, const char *body);

/* A response is valid until the next one. */
const response *client_receive(int client);

/* A whole request, on a connection of its own. */
const response *ask(const char *method, const char *path, const char *headers, const char *body);
#define post(path, body) ask("POST", path, "", body)

/* The status is 200. Returns the body. */
json_t *assert_answered(const response *got);

/* The error has OpenAI's shape, and its message has `words`. Returns the error. */
json_t *assert_error(const response *got, int status, const char *words);

/* Waits for the server to close the connection. */
void assert_closed(int client);

#endif
