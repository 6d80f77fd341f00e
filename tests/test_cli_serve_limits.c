/* What the server refuses, and how it starts and stops. */
#include "support/server.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define EMBEDDINGS "/v1/embeddings"
#define BODY "{\"input\": \"a\"}"
#define EXPECT "Expect: 100-continue\r\n"
#define KEY_VARIABLE "LOCKSTEP_API_KEY"
#define MODEL "--model", CROSS_ENCODER
#define SERVE "serve", "--port=0", MODEL

enum {
    MEGABYTE = 1000000,
    MOST_IDS = 300000,
    MOST_TRIES = 30000
};

static const char CROSS_ENCODER[] = LS_FIXTURES "/tasks/regressor", IMAGE_MODEL[] = LS_FIXTURES "/vision/vit";

/* A connection whose request is accepted, and keeps its place in the queue until BODY is sent. */
static int hold_a_place(void) {
    int client = client_connect();
    client_send_head(client, "POST", EMBEDDINGS, EXPECT, strlen(BODY));
    assert_int_equal(client_receive(client)->status, 100);
    return client;
}

static void complete_request(int client) {
    client_send(client, BODY);
    assert_answered(client_receive(client));
}

/* For when the server has yet to notice that a connection has closed. */
static void assert_room_returns(void) {
    const response *got;
    for (int tries = 0; (got = post(EMBEDDINGS, BODY))->status == 503 && tries < MOST_TRIES; tries++)
        usleep(1000);
    assert_answered(got);
}

/* `start`, spaces and `end`, in `size` bytes. Release it with ls_free(). */
static char *padded(const char *start, const char *end, size_t size) {
    return ls_format("%s%*s", start, (int)(size - strlen(start)), end);
}

static void send_chunks(int client, const char *first, const char *second) {
    char *message =
        ls_format("POST " EMBEDDINGS " HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n"
                  "%zx\r\n%s\r\n%zx\r\n%s\r\n0\r\n\r\n",
                  strlen(first), first, strlen(second), second);
    client_send(client, message);
    ls_free(message);
}

static void a_body_is_limited_however_it_is_sent(void **state) {
    (void)state;
    server_start(MODEL, "--max-body=1MB");
    char *largest = padded(BODY, "", MEGABYTE), *too_large = padded(BODY, "", MEGABYTE + 1);
    int client = client_connect();
    client_post(client, EMBEDDINGS, too_large);
    assert_error(client_receive(client), 413, "larger than 1000000 bytes (--max-body)");
    send_chunks(client, largest, " ");
    assert_error(client_receive(client), 413, "--max-body");
    client_post(client, EMBEDDINGS, largest);
    assert_answered(client_receive(client));
    send_chunks(client, "{\"input\"", ": \"a\"}");
    assert_answered(client_receive(client));

    /* Neither of these has to be sent. */
    client_send_head(client, "POST", EMBEDDINGS, EXPECT, MEGABYTE + 1);
    assert_error(client_receive(client), 413, "--max-body");
    assert_closed(client);
    client = client_connect();
    client_send_head(client, "POST", EMBEDDINGS, "", 1000 * MEGABYTE);
    assert_error(client_receive(client), 413, "--max-body");
    assert_closed(client);

    char *long_query = padded("{\"documents\": [\"a\", \"b\", \"c\"], \"query\": \"", "a\"}", MEGABYTE / 2);
    assert_error(post("/rerank", long_query), 413, "the query, counted once for each document");
    server_stop();
    ls_free(long_query);
    ls_free(too_large);
    ls_free(largest);
}

static void a_request_has_a_limited_number_of_inputs(void **state) {
    (void)state;
    server_start(MODEL, "--max-inputs=2");
    assert_answered(post("/predict", "{\"input\": [\"a\", \"b\"], \"pair\": [\"c\", \"d\"]}"));
    assert_error(post(EMBEDDINGS, "{\"input\": [\"a\", \"b\", \"c\"]}"), 400,
                 "3 texts, and a request has at most 2 (--max-inputs)");
#define MANY "[[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[]]"
    assert_error(post(EMBEDDINGS, "{\"user\": \"\\\\\", \"input\": " MANY "}"), 400, "too many values");
    assert_answered(post(EMBEDDINGS, "{\"input\": \"\\\"" MANY "\"}"));

    char *ids = padded("{\"input\": [0", "]}", strlen("{\"input\": [0]}") + 2 * (size_t)MOST_IDS);
    for (char *at = strchr(ids, '0') + 1; *at == ' '; at += 2)
        at[0] = ',', at[1] = '0';
    assert_error(post(EMBEDDINGS, ids), 400, "300000 token ids");
    ls_free(ids);
    server_stop();
}

static void a_full_queue_refuses_without_waiting(void **state) {
    (void)state;
    server_start(MODEL, "--max-queue=2");
    int first = hold_a_place(), second = hold_a_place();
    const response *got = post(EMBEDDINGS, BODY);
    assert_error(got, 503, "2 (--max-queue)");
    assert_contains(got->headers, "Retry-After: 1\r\n");
    assert_answered(ask("GET", "/health", "", ""));
    complete_request(first);
    assert_answered(post(EMBEDDINGS, BODY));

    int third = hold_a_place();
    assert_error(post(EMBEDDINGS, BODY), 503, "--max-queue");
    close(second); /* A client that gives up leaves its place. */
    assert_room_returns();
    close(first);
    close(third);
    server_stop();
}

static void no_work_is_spent_on_a_client_that_has_gone(void **state) {
    (void)state;
    server_start(MODEL);
    int client = client_connect();
    client_send_head(client, "POST", EMBEDDINGS, "", strlen(BODY));
    assert_int_equal(send(client, BODY, strlen(BODY), MSG_MORE), strlen(BODY)); /* to arrive with the end */
    assert_int_equal(shutdown(client, SHUT_WR), 0);
    assert_closed(client);
    assert_contains(server_stop()->err, "Answered 0 requests in 0 batches");
}

static void a_connection_too_many_is_told_so_and_closed(void **state) {
    (void)state;
    server_start(MODEL, "--max-connections=2");
    int first = hold_a_place(), second = hold_a_place(), third = client_connect();
    client_post(third, EMBEDDINGS, BODY);
    assert_error(client_receive(third), 503, "2 (--max-connections)");
    assert_closed(third);
    complete_request(first);
    complete_request(second);
    close(first);
    assert_room_returns();
    close(second);
    server_stop();
}

static void a_silent_client_loses_its_connection_and_its_place(void **state) {
    (void)state;
    server_start(MODEL, "--idle-time=1", "--max-queue=1");
    int silent = client_connect(), stalled = hold_a_place();
    assert_closed(silent);
    assert_closed(stalled);
    assert_room_returns();
    server_stop();
}

static void assert_only_the_key_admits(void) {
    static const char *const wrong[] = {"",
                                        "Authorization: Bearer \r\n",
                                        "Authorization: Bearer secre\r\n",
                                        "Authorization: Bearer Secret\r\n",
                                        "Authorization: Bearer secretsecret\r\n",
                                        "Authorization: Basic secret\r\n",
                                        "Authorization: Bearer other\r\n"};
    for (size_t i = 0; i < LS_COUNT(wrong); i++) {
        const response *got = ask("POST", EMBEDDINGS, wrong[i], BODY);
        assert_string_equal(string_at(assert_error(got, 401, "API key"), "code"), "invalid_api_key");
        assert_contains(got->headers, "WWW-Authenticate: Bearer\r\n");
    }
    assert_error(ask("GET", "/v1/models", "", ""), 401, "API key");
    assert_answered(ask("GET", "/health", "", ""));
    assert_answered(ask("POST", EMBEDDINGS, "Authorization: Bearer secret\r\n", BODY));
    assert_answered(ask("GET", "/v1/models", "authorization: bearer  secret\r\n", ""));
    assert_null(strstr(server_stop()->err, "secret"));
}

static void a_key_comes_from_a_flag_a_file_or_else_the_environment(void **state) {
    (void)state;
    setenv(KEY_VARIABLE, "secret", 1);
    server_start(MODEL);
    assert_only_the_key_admits();
    setenv(KEY_VARIABLE, "other", 1);
    server_start(MODEL, "--api-key=secret");
    assert_only_the_key_admits();
    write_scratch("key", "secret\r\n");
    server_start(MODEL, "--api-key-file=key");
    assert_only_the_key_admits();
}

static void a_key_that_is_unusable_never_leaves_the_server_open(void **state) {
    (void)state;
    skip_without_server();
    write_scratch("blank", "\n");
    assert_refused(run_lockstep(SERVE, "--api-key-file=blank"), 2, "the API key in blank must be");
    assert_refused(run_lockstep(SERVE, "--api-key-file=absent"), 2, "cannot read the API key from absent");
    assert_refused(run_lockstep(SERVE, "--api-key=a b"), 2, "without spaces");
    assert_refused(run_lockstep(SERVE, "--api-key=a", "--api-key-file=blank"), 2, "not both");
    setenv(KEY_VARIABLE, "", 1);
    assert_refused(run_lockstep(SERVE), 2, "the API key in $" KEY_VARIABLE);
}

static int forget_key(void **state) {
    (void)state;
    return unsetenv(KEY_VARIABLE);
}

static void what_cannot_be_served_is_refused_at_the_start(void **state) {
    (void)state;
    skip_without_server();
    assert_refused(run_lockstep(SERVE, "--port=65536"), 2, "--port is at most 65535");
    assert_refused(run_lockstep(SERVE, "--precision=f8"), 2, "f8");
    assert_refused(run_lockstep(SERVE, "--prompt=a"), 2, "prompts are for embeddings");
    assert_refused(run_lockstep(SERVE, "--max-new-tokens=1"), 2, "takes no --max-new-tokens");
    assert_refused(run_lockstep(SERVE, "--max-connections=2147483647"), 2, "open files");
    assert_refused(run_lockstep(SERVE, "--model", IMAGE_MODEL), 2, "serve takes only texts");

    server_start(MODEL);
    char port[16];
    snprintf(port, sizeof port, "%d", server_port());
    assert_refused(run_lockstep(SERVE, "--port", port), 2, "Address already in use");
    server_stop();
}

static void a_signal_stops_it_once_the_accepted_requests_are_answered(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < LS_COUNT(signals); i++) {
        pid_t server = server_start(MODEL);
        int idle = client_connect(), late = client_connect(), first = hold_a_place(), second = hold_a_place();
        assert_int_equal(kill(server, signals[i]), 0);
        command_await_message("Stopping");
        assert_int_equal(client_try_connect(), -1);
        client_post(late, EMBEDDINGS, BODY);
        assert_error(client_receive(late), 503, "shutting down");
        assert_closed(late);
        complete_request(first);
        complete_request(second);
        assert_contains(assert_succeeds(server_wait())->err, "Answered 2 requests");
        assert_closed(idle);
        close(first);
        close(second);
    }
}

static void a_client_that_trickles_cannot_keep_it_from_stopping(void **state) {
    (void)state;
    pid_t server = server_start(MODEL, "--idle-time=1");
    int client = client_connect(), sent = 0;
    client_send_head(client, "POST", EMBEDDINGS, EXPECT, MEGABYTE);
    assert_int_equal(client_receive(client)->status, 100);
    assert_int_equal(kill(server, SIGTERM), 0);
    for (; sent < MOST_TRIES && send(client, " ", 1, MSG_NOSIGNAL) == 1; sent++)
        usleep(1000);
    close(client);
    assert_true(sent < MOST_TRIES);
    assert_succeeds(server_wait());
}

static void a_second_signal_does_not_wait(void **state) {
    (void)state;
    pid_t server = server_start(MODEL);
    int client = hold_a_place();
    assert_int_equal(kill(server, SIGINT), 0);
    command_await_message("Stopping");
    assert_int_equal(kill(server, SIGINT), 0);
    assert_int_equal(server_wait()->signal, SIGINT);
    assert_closed(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_body_is_limited_however_it_is_sent),
        cmocka_unit_test(a_request_has_a_limited_number_of_inputs),
        cmocka_unit_test(a_full_queue_refuses_without_waiting),
        cmocka_unit_test(no_work_is_spent_on_a_client_that_has_gone),
        cmocka_unit_test(a_connection_too_many_is_told_so_and_closed),
        cmocka_unit_test(a_silent_client_loses_its_connection_and_its_place),
        cmocka_unit_test_teardown(a_key_comes_from_a_flag_a_file_or_else_the_environment, forget_key),
        cmocka_unit_test_teardown(a_key_that_is_unusable_never_leaves_the_server_open, forget_key),
        cmocka_unit_test(what_cannot_be_served_is_refused_at_the_start),
        cmocka_unit_test(a_signal_stops_it_once_the_accepted_requests_are_answered),
        cmocka_unit_test(a_client_that_trickles_cannot_keep_it_from_stopping),
        cmocka_unit_test(a_second_signal_does_not_wait),
    };
    return cmocka_run_group_tests(tests, forget_key, NULL);
}
