#include "formats/hub/online/http.h"

#include "core/memory.h"
#include "formats/hub/environment.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define CURL_LIBRARY "libcurl.so.4"

struct ls_http {
    void *library;
    __typeof__(curl_global_init) *global_init;
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_setopt) *set;
    __typeof__(curl_easy_getinfo) *get;
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_strerror) *describe;
    __typeof__(curl_easy_cleanup) *cleanup;
    CURL *curl;
    char error[CURL_ERROR_SIZE];

    /* The request in flight. */
    const ls_http_request *request;
    ls_status callback_status;
    double last_heard;
};

double ls_http_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Values may be shown in messages, so only printable ASCII is kept. No header that matters is long. */
void ls_http_pass_header(const ls_http_request *request, const char *data, size_t size) {
    char line[512];
    size_t length = LS_MIN(size, sizeof line - 1);
    while (length > 0 && (unsigned char)data[length - 1] <= ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        line[i] = data[i] >= ' ' && data[i] <= '~' ? data[i] : '?';
    line[length] = '\0';
    char *colon = strchr(line, ':');
    if (colon) {
        *colon = '\0';
        request->on_header(request->user, line, colon + 1 + strspn(colon + 1, " "));
    }
}

static size_t receive_header(char *data, size_t one, size_t size, void *user) {
    (void)one;
    ls_http *http = user;
    http->last_heard = ls_http_now();
    ls_http_pass_header(http->request, data, size);
    return size;
}

static size_t receive_body(char *data, size_t one, size_t size, void *user) {
    (void)one;
    ls_http *http = user;
    long code = 0;
    http->get(http->curl, CURLINFO_RESPONSE_CODE, &code);
    if (code != 200 && code != 206)
        return size; /* not counted as news, so an endless error page times out */
    http->callback_status = http->request->on_body(http->request->user, code, data, size);
    http->last_heard = ls_http_now();
    return http->callback_status == LS_OK ? size : 0;
}

static int tick(void *user, curl_off_t to_receive, curl_off_t received, curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    ls_http *http = user;
    double before = ls_http_now();
    if (http->callback_status == LS_OK)
        http->callback_status = http->request->on_tick(http->request->user);
    bool stalled = before - http->last_heard > http->request->timeout;
    http->last_heard += ls_http_now() - before; /* the caller's time is not the server's silence */
    return http->callback_status != LS_OK || stalled;
}

static ls_status load_curl(ls_http *http) {
    http->library = dlopen(CURL_LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!http->library)
        return ls_fail(LS_ERR_UNSUPPORTED, "downloads need libcurl (Debian's libcurl4): %s", dlerror());
    const struct {
        void *pointer;
        const char *name;
    } functions[] = {{&http->global_init, "curl_global_init"}, {&http->easy_init, "curl_easy_init"},
                     {&http->set, "curl_easy_setopt"},         {&http->get, "curl_easy_getinfo"},
                     {&http->perform, "curl_easy_perform"},    {&http->describe, "curl_easy_strerror"},
                     {&http->cleanup, "curl_easy_cleanup"}};
    for (size_t i = 0; i < LS_COUNT(functions); i++) {
        void *address = dlsym(http->library, functions[i].name);
        if (!address)
            return ls_fail(LS_ERR_UNSUPPORTED, CURL_LIBRARY " has no %s", functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return LS_OK;
}

static ls_status start(ls_http *http) {
    LS_TRY(load_curl(http));
    CURL *curl = http->curl = http->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? http->easy_init() : NULL;
    if (!curl)
        return ls_fail(LS_ERR_NETWORK, "libcurl failed to start");
    http->set(curl, CURLOPT_ERRORBUFFER, http->error);
    http->set(curl, CURLOPT_NOSIGNAL, 1L);
    http->set(curl, CURLOPT_NOPROGRESS, 0L);
    http->set(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    http->set(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    http->set(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    http->set(curl, CURLOPT_HEADERFUNCTION, receive_header);
    http->set(curl, CURLOPT_HEADERDATA, http);
    http->set(curl, CURLOPT_WRITEFUNCTION, receive_body);
    http->set(curl, CURLOPT_WRITEDATA, http);
    http->set(curl, CURLOPT_XFERINFOFUNCTION, tick);
    http->set(curl, CURLOPT_XFERINFODATA, http);

    /* Options that copy a string can run out of memory. libcurl itself reads no certificate variable. */
    const char *bundle = ls_hub_variable("SSL_CERT_FILE", "CURL_CA_BUNDLE");
    const char *folder = ls_hub_variable("SSL_CERT_DIR", NULL);
    if (http->set(curl, CURLOPT_USERAGENT, "lockstep/" LS_VERSION) != CURLE_OK ||
        http->set(curl, CURLOPT_ACCEPT_ENCODING, "identity") != CURLE_OK ||
        (bundle && http->set(curl, CURLOPT_CAINFO, bundle) != CURLE_OK) ||
        (folder && http->set(curl, CURLOPT_CAPATH, folder) == CURLE_OUT_OF_MEMORY))
        return ls_fail_nomem();
    return LS_OK;
}

ls_status ls_http_open(ls_http **out) {
    *out = ls_alloc(1, sizeof **out);
    if (!*out)
        return ls_fail_nomem();
    ls_status status = start(*out);
    if (status != LS_OK) {
        ls_http_close(*out);
        *out = NULL;
    }
    return status;
}

void ls_http_close(ls_http *http) {
    if (!http)
        return;
    if (http->curl)
        http->cleanup(http->curl);
    if (http->library)
        dlclose(http->library);
    ls_free(http);
}

static ls_status explain(const ls_http *http, CURLcode result, bool *transient) {
    const char *reason = http->error[0] ? http->error : http->describe(result);
    switch (result) {
    case CURLE_OUT_OF_MEMORY:
        return ls_fail_nomem();
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return ls_fail(LS_ERR_NETWORK, "%s (SSL_CERT_FILE names the certificates to trust)", reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return ls_fail(LS_ERR_NETWORK, "%s", reason);
    case CURLE_ABORTED_BY_CALLBACK:
        *transient = true;
        return ls_fail(LS_ERR_NETWORK, "nothing arrived for %.0f s", http->request->timeout);
    default:
        *transient = true;
        return ls_fail(LS_ERR_NETWORK, "%s", reason);
    }
}

ls_status ls_http_send(ls_http *http, const ls_http_request *request, ls_http_reply *reply) {
    *reply = (ls_http_reply){0};
    CURL *curl = http->curl;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", request->offset);
    if (http->set(curl, CURLOPT_URL, request->url) != CURLE_OK ||
        http->set(curl, CURLOPT_XOAUTH2_BEARER, request->token) != CURLE_OK ||
        http->set(curl, CURLOPT_RANGE, request->offset ? range : NULL) != CURLE_OK)
        return ls_fail_nomem();
    http->set(curl, CURLOPT_HTTPAUTH, request->token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    http->set(curl, request->on_body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);

    http->request = request;
    http->callback_status = LS_OK;
    http->last_heard = ls_http_now();
    http->error[0] = '\0';
    CURLcode result = http->perform(curl);
    LS_TRY(http->callback_status);
    if (result != CURLE_OK)
        return explain(http, result, &reply->transient);
    http->get(curl, CURLINFO_RESPONSE_CODE, &reply->code);
    http->get(curl, CURLINFO_REDIRECT_URL, &reply->location);
    return LS_OK;
}
