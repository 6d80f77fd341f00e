#include "serve/http.h"

#include "message.h"
#include "serve/api_key.h"
#include "serve/http_library.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum {
    SPARE_CONNECTIONS = 64, /* beyond --max-connections, only to be told so. Any more wait to be accepted */
    OTHER_FILES = 32,
    /* A refused body is read and dropped, up to this size. Otherwise the client, which is still sending,
     * would see a broken connection instead of the reason. */
    MOST_DROPPED = 64 << 20
};

struct http_server {
    const service *served;
    const serve_settings *limits;
    const buffer *api_key;
    int listening_socket;
    long long started;
    struct MHD_Daemon *daemon;
    batcher *work;
    int32_t connections; /* within the limit */

    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t left_queue;
    int32_t queued; /* requests, from their headers until their replies have been sent */
    bool closing, batcher_closed;
};

/* One request, from its headers to its reply. */
typedef struct exchange {
    request asked; /* first, so that the batcher's hooks find the rest */
    struct MHD_Connection *connection;
    int socket;
    const char *method; /* that the path takes */
    buffer body;
    size_t dropped;
    bool is_queued, ends_connection;
} exchange;

/* Connections */

static void on_connection(void *user, struct MHD_Connection *connection, void **within_limit,
                          enum MHD_ConnectionNotificationCode event) {
    (void)connection;
    http_server *server = user;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *within_limit = server->connections < server->limits->max_connections ? server : NULL;
        server->connections += *within_limit != NULL;
    } else if (*within_limit) {
        server->connections--;
    }
}

static bool is_within_limit(const exchange *turn) {
    return mhd.get_connection_info(turn->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header_of(const exchange *turn, const char *name) {
    return mhd.lookup_connection_value(turn->connection, MHD_HEADER_KIND, name);
}

/* 0 if the body comes in chunks. */
static uint64_t declared_size(const exchange *turn) {
    const char *size = header_of(turn, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return size ? strtoull(size, NULL, 10) : 0;
}

/* What the headers decide */

static void refuse_size(const http_server *server, exchange *turn) {
    refuse(&turn->asked.reply, HTTP_TOO_LARGE, NULL, "the body is larger than %" PRIu64 " bytes (--max-body)",
           server->limits->max_body);
}

static bool refuse_as_closing(exchange *turn) {
    turn->ends_connection = true;
    return refuse(&turn->asked.reply, HTTP_UNAVAILABLE, NULL, "the server is shutting down");
}

static bool check_method(exchange *turn, const char *path, const char *method, const char *wanted) {
    turn->method = wanted;
    return strcmp(method, wanted) == 0 || (strcmp(method, "HEAD") == 0 && strcmp(wanted, "GET") == 0) ||
           refuse(&turn->asked.reply, HTTP_METHOD_NOT_ALLOWED, NULL, "%s takes %s, not %.20s", path, wanted,
                  method);
}

static void admit(http_server *server, exchange *turn, const endpoint *which) {
    const char *lack = service_why_unavailable(server->served, which);
    turn->asked.endpoint = which;
    if (lack) {
        refuse(&turn->asked.reply, HTTP_NOT_FOUND, NULL, "%s is not served: %s", which->path, lack);
    } else if (declared_size(turn) > server->limits->max_body) {
        refuse_size(server, turn);
    } else if (server->queued == server->limits->max_queue) {
        refuse(&turn->asked.reply, HTTP_UNAVAILABLE, NULL,
               "the server is busy with as many requests as it takes, %" PRId32 " (--max-queue)",
               server->queued);
    } else {
        turn->is_queued = true;
        server->queued++;
    }
}

static void describe(const http_server *server, exchange *turn, bool is_health) {
    turn->asked.reply.status = HTTP_OK;
    if (is_health)
        buffer_add_string(&turn->asked.reply.body, "{\"status\": \"ok\"}\n");
    else
        buffer_printf(&turn->asked.reply.body,
                      "{\"object\": \"list\", \"data\": [{\"id\": %s, \"object\": \"model\", \"created\": "
                      "%lld, \"owned_by\": \"lockstep\"}]}\n",
                      server->served->name.data, server->started);
}

/* Either decides the reply or gives the request a place in the queue. The lock is held. */
static void route(http_server *server, exchange *turn, const char *path, const char *method) {
    reply *out = &turn->asked.reply;
    const endpoint *which = endpoint_at(path);
    bool is_health = strcmp(path, "/health") == 0;
    turn->ends_connection = !is_within_limit(turn);
    if (server->closing)
        refuse_as_closing(turn);
    else if (turn->ends_connection)
        refuse(out, HTTP_UNAVAILABLE, NULL,
               "the server has as many connections as it takes, %" PRId32 " (--max-connections)",
               server->limits->max_connections);
    else if (!is_health && !api_key_admits(server->api_key, header_of(turn, MHD_HTTP_HEADER_AUTHORIZATION)))
        refuse(out, HTTP_UNAUTHORIZED, NULL,
               "the API key is missing or wrong; send it as Authorization: Bearer KEY");
    else if (!which && !is_health && strcmp(path, "/v1/models") != 0)
        refuse(out, HTTP_NOT_FOUND, NULL,
               "there is nothing at %.100s; the paths are /v1/embeddings, /rerank, /predict, /v1/models and "
               "/health",
               path);
    else if (!check_method(turn, path, method, which ? "POST" : "GET"))
        return;
    else if (which)
        admit(server, turn, which);
    else
        describe(server, turn, is_health);
}

/* The library's calls for one request */

static enum MHD_Result send_reply(const exchange *turn) {
    const reply *out = &turn->asked.reply;
    struct MHD_Response *response =
        mhd.create_response_from_buffer(out->body.size, out->body.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, "application/json"},
        {MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff"},
        {MHD_HTTP_HEADER_WWW_AUTHENTICATE, out->status == HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {MHD_HTTP_HEADER_ALLOW, out->status == HTTP_METHOD_NOT_ALLOWED ? turn->method : NULL},
        {MHD_HTTP_HEADER_RETRY_AFTER, out->status == HTTP_UNAVAILABLE ? "1" : NULL},
        {MHD_HTTP_HEADER_CONNECTION, turn->ends_connection ? "close" : NULL},
    };
    enum MHD_Result result = MHD_YES;
    for (size_t i = 0; i < COUNT(headers) && result == MHD_YES; i++)
        if (headers[i][1])
            result = mhd.add_response_header(response, headers[i][0], headers[i][1]);
    if (result == MHD_YES)
        result = mhd.queue_response(turn->connection, out->status, response);
    mhd.destroy_response(response);
    return result;
}

static enum MHD_Result take_headers(http_server *server, exchange *turn, const char *path,
                                    const char *method) {
    turn->socket = mhd.get_connection_info(turn->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    pthread_mutex_lock(&server->lock);
    route(server, turn, path, method);
    pthread_mutex_unlock(&server->lock);
    bool skips_body = header_of(turn, MHD_HTTP_HEADER_EXPECT) || declared_size(turn) > MOST_DROPPED;
    return !turn->is_queued && skips_body ? send_reply(turn) : MHD_YES;
}

static enum MHD_Result take_piece(const http_server *server, exchange *turn, const char *bytes, size_t size) {
    if (turn->asked.reply.status == HTTP_UNDECIDED && turn->body.size + size > server->limits->max_body) {
        refuse_size(server, turn);
        buffer_free(&turn->body);
    }
    if (turn->asked.reply.status == HTTP_UNDECIDED)
        buffer_add(&turn->body, bytes, size);
    else
        turn->dropped += size;
    return turn->dropped <= MOST_DROPPED ? MHD_YES : MHD_NO;
}

/* Returns false once it has refused the request. */
static bool hand_over(http_server *server, exchange *turn) {
    pthread_mutex_lock(&server->lock);
    bool in_time = !server->batcher_closed;
    if (in_time) {
        mhd.suspend_connection(turn->connection); /* When it is resumed, take_end() is called again. */
        batcher_add(server->work, &turn->asked);
    }
    pthread_mutex_unlock(&server->lock);
    return in_time || refuse_as_closing(turn);
}

static enum MHD_Result take_end(http_server *server, exchange *turn) {
    bool needs_model =
        turn->asked.reply.status == HTTP_UNDECIDED && service_read(server->served, &turn->asked, &turn->body);
    buffer_free(&turn->body);
    if (needs_model && hand_over(server, turn))
        return MHD_YES;
    pthread_mutex_lock(&server->lock);
    turn->ends_connection |= server->closing;
    pthread_mutex_unlock(&server->lock);
    return send_reply(turn);
}

/* Called for the headers, for each piece of the body, and then for its end until there is a reply. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece, size_t *unread,
                                  void **state) {
    (void)version;
    exchange *turn = *state;
    if (!turn) {
        *state = turn = allocate(1, sizeof *turn);
        turn->connection = connection;
        return take_headers(user, turn, path, method);
    }
    size_t size = *unread;
    *unread = 0;
    return size ? take_piece(user, turn, piece, size) : take_end(user, turn);
}

/* The reply has been sent, or the connection is lost. */
static void on_request_end(void *user, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode cause) {
    (void)connection, (void)cause;
    http_server *server = user;
    exchange *turn = *state;
    if (!turn)
        return;
    pthread_mutex_lock(&server->lock);
    server->queued -= turn->is_queued;
    pthread_cond_signal(&server->left_queue);
    pthread_mutex_unlock(&server->lock);
    request_release(&turn->asked);
    buffer_free(&turn->body);
    free(turn);
    *state = NULL;
}

/* The library does not watch a connection while it is suspended. */
static bool is_abandoned(const request *asked) {
    struct pollfd client = {((const exchange *)asked)->socket, .events = POLLRDHUP};
    return poll(&client, 1, 0) > 0;
}

static void hand_back(request *asked) {
    mhd.resume_connection(((exchange *)asked)->connection);
}

/* Starting and stopping */

static int32_t idle_seconds(const serve_settings *limits) {
    return (int32_t)fmin(ceil(limits->idle_time), INT32_MAX);
}

static void allow_files(int32_t max_connections) {
    rlim_t needed = (rlim_t)max_connections + SPARE_CONNECTIONS + OTHER_FILES;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed)
        return;
    files.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &files) != 0)
        fail(EXIT_BAD_INPUT,
             "--max-connections %" PRId32 " needs %ju open files, and the limit is %ju (ulimit -Hn)",
             max_connections, (uintmax_t)needed, (uintmax_t)files.rlim_max);
}

http_server *http_start(service *served, const buffer *api_key, int listening_socket) {
    const serve_settings *limits = &served->given->serve;
    allow_files(limits->max_connections);
    http_server *server = allocate(1, sizeof *server);
    *server = (http_server){served,
                            limits,
                            api_key,
                            listening_socket,
                            time(NULL),
                            .work = batcher_start(served, (batcher_hooks){is_abandoned, hand_back}),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .left_queue = PTHREAD_COND_INITIALIZER};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listening_socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)limits->max_connections + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds(limits), NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, server},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon = mhd.start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
                                      on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon)
        fail(EXIT_TROUBLE, "libmicrohttpd failed to start");
    return server;
}

void http_stop_accepting(http_server *server) {
    pthread_mutex_lock(&server->lock);
    server->closing = true;
    pthread_mutex_unlock(&server->lock);
    mhd.quiesce_daemon(server->daemon);
    shutdown(server->listening_socket, SHUT_RDWR); /* It may not be closed while the library's thread runs. */
}

/* A client that trickles is never idle, so the wait has a limit. After it the batcher gets nothing more. */
static void await_clients(http_server *server) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += idle_seconds(server->limits);
    pthread_mutex_lock(&server->lock);
    while (server->queued && pthread_cond_timedwait(&server->left_queue, &server->lock, &deadline) == 0)
        continue;
    server->batcher_closed = true;
    pthread_mutex_unlock(&server->lock);
}

batcher_totals http_finish(http_server *server) {
    await_clients(server); /* to send their bodies */
    batcher_totals totals = batcher_stop(server->work);
    await_clients(server); /* to read their replies */
    mhd.stop_daemon(server->daemon);
    free(server);
    return totals;
}
