#include "support/server.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define URL_START "http://127.0.0.1:"

static pid_t server;
static int port;

void skip_without_server(void) {
    if (!LS_SERVE)
        skip();
}

static void kill_leftover(void) {
    if (server && kill(server, SIGKILL) == 0)
        waitpid(server, NULL, 0);
    server = 0;
}

pid_t server_launch(const char *const *arguments) {
    skip_without_server();
    kill_leftover(); /* of a test that failed */
    if (!port)
        atexit(kill_leftover);
    server = command_start((launch){.arguments = arguments});
    command_await_message("Serving until");
    char *url = read_scratch(".out", NULL);
    assert_memory_equal(url, URL_START, strlen(URL_START));
    port = (int)strtol(url + strlen(URL_START), NULL, 10);
    ls_free(url);
    return server;
}

int server_port(void) {
    return port;
}

const outcome *server_wait(void) {
    pid_t ending = server;
    server = 0;
    return command_wait(ending);
}

const outcome *server_stop(void) {
    assert_int_equal(kill(server, SIGTERM), 0);
    return assert_succeeds(server_wait());
}

int client_try_connect(void) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    if (connect(client, (struct sockaddr *)&address, sizeof address) == 0)
        return client;
    close(client);
    return -1;
}

int client_connect(void) {
    int client = client_try_connect();
    assert_true(client >= 0);
    return client;
}

void client_send(int client, const char *text) {
    for (size_t left = strlen(text); left;) {
        ssize_t sent = send(client, text, left, MSG_NOSIGNAL);
        assert_true(sent > 0);
        text += sent;
        left -= (size_t)sent;
    }
}

void client_send_head(int client, const char *method, const char *path, const char *headers, size_t size) {
    char *head = ls_format("%s %s HTTP/1.1\r\nHost: test\r\n%sContent-Length: %zu\r\n\r\n", method, path,
                           headers, size);
    client_send(client, head);
    ls_free(head);
}

void client_post(int client, const char *path, const char *body) {
    client_send_head(client, "POST", path, "", strlen(body));
    client_send(client, body);
}

static void receive(int client, char *bytes, size_t size) {
    for (ssize_t got; size; size -= (size_t)got, bytes += got) {
        got = recv(client, bytes, size, 0);
        assert_true(got > 0);
    }
}

const response *client_receive(int client) {
    static response latest;
    json_decref(latest.body);
    latest = (response){0};
    for (size_t size = 0; !strstr(latest.headers, "\r\n\r\n"); size++) {
        assert_true(size + 1 < sizeof latest.headers);
        receive(client, latest.headers + size, 1);
    }
    latest.status = (int)strtol(latest.headers + strlen("HTTP/1.1 "), NULL, 10);
    const char *length = strstr(latest.headers, "Content-Length: ");
    if (!length)
        return &latest;
    assert_contains(latest.headers, "Content-Type: application/json\r\n");
    size_t size = strtoul(length + strlen("Content-Length: "), NULL, 10);
    char *body = ls_alloc(size + 1, 1);
    receive(client, body, size);
    latest.body = json_loadb(body, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    if (!latest.body)
        fail_msg("not JSON: %.200s", body);
    ls_free(body);
    return &latest;
}

const response *ask(const char *method, const char *path, const char *headers, const char *body) {
    int client = client_connect();
    client_send_head(client, method, path, headers, strlen(body));
    client_send(client, body);
    const response *got = client_receive(client);
    close(client);
    return got;
}

json_t *assert_answered(const response *got) {
    if (got->status != 200)
        fail_msg("status %d: %s", got->status, json_dumps(got->body, 0));
    return got->body;
}

json_t *assert_error(const response *got, int status, const char *words) {
    json_t *error = json_object_get(got->body, "error");
    if (got->status != status || !strstr(string_at(error, "message"), words))
        fail_msg("wanted %d and \"%s\", got %d and %.500s", status, words, got->status,
                 json_dumps(got->body, 0));
    assert_string_equal(string_at(error, "type"), status < 500 ? "invalid_request_error" : "server_error");
    assert_true(json_object_get(error, "param") && json_object_get(error, "code"));
    return error;
}

void assert_closed(int client) {
    assert_true(recv(client, &(char){0}, 1, 0) <= 0);
    close(client);
}
