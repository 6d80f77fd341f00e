#include "formats/hub/online/remote.h"

#include "core/memory.h"
#include "formats/hub/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_TRIES = 5, /* in a row, with no new byte */
    MAX_RETRY_AFTER = 60,
    HEADER_SIZE = 256
};

static const double first_back_off = 0.25;

typedef char header[HEADER_SIZE];

/* One try at a request, redirects included. */
typedef struct exchange {
    ls_sink *sink; /* NULL for a HEAD */
    ls_http_reply reply;
    header commit, linked_etag, linked_size; /* from any reply of the chain */
    struct {
        header etag, length, range, retry_after, error_code, error_message;
        bool body_started;
    } last;
} exchange;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

ls_status ls_remote_open(ls_remote *remote, const char *model) {
    remote->http = NULL;
    LS_TRY(ls_hub_token(&remote->token));
    const char *endpoint = ls_hub_variable("HF_ENDPOINT", NULL);
    if (!endpoint)
        endpoint = "https://huggingface.co";
    if (!starts_with(endpoint, "https://") && !starts_with(endpoint, "http://"))
        return ls_fail(LS_ERR_ARGUMENT, "HF_ENDPOINT must start with https:// or http://");
    size_t length = strlen(endpoint), host = strcspn(endpoint, "/") + 2;
    while (endpoint[length - 1] == '/')
        length--;
    LS_TRY(ls_path_format(&remote->repository, "%.*s/%s", (int)length, endpoint, model));
    LS_TRY(ls_path_format(&remote->origin, "%.*s", (int)(host + strcspn(endpoint + host, "/")), endpoint));
    const char *password_end = strrchr(remote->origin.text, '@');
    remote->host = password_end ? password_end + 1 : remote->origin.text + host;
    return ls_http_open(&remote->http);
}

void ls_remote_close(ls_remote *remote) {
    ls_http_close(remote->http);
    ls_free(remote->token);
}

static bool is_on_hub(const ls_remote *remote, const char *url) {
    return starts_with(url, remote->origin.text) && url[strlen(remote->origin.text)] == '/';
}

/* Percent-encodes all but RFC 3986's unreserved characters and those in `kept`. */
static ls_status encode(ls_path *out, const char *text, const char *kept) {
    size_t length = 0;
    for (; *text; text++) {
        if (length + sizeof "%00" > sizeof out->text)
            return ls_fail(LS_ERR_FORMAT, "its name is too long");
        unsigned char byte = (unsigned char)*text;
        bool letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
        if (letter || strchr("0123456789-._~", byte) || strchr(kept, byte))
            out->text[length++] = *text;
        else
            length += (size_t)snprintf(out->text + length, sizeof "%00", "%%%02X", byte);
    }
    out->text[length] = '\0';
    return LS_OK;
}

static uint64_t parse_count(const char *text) {
    return *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : LS_SIZE_UNKNOWN;
}

static void keep_header(void *user, const char *name, const char *value) {
    exchange *talk = user;
    const struct {
        const char *name;
        char *value;
    } wanted[] = {{"X-Repo-Commit", talk->commit},
                  {"X-Linked-Etag", talk->linked_etag},
                  {"X-Linked-Size", talk->linked_size},
                  {"ETag", talk->last.etag},
                  {"Content-Length", talk->last.length},
                  {"Content-Range", talk->last.range},
                  {"Retry-After", talk->last.retry_after},
                  {"X-Error-Code", talk->last.error_code},
                  {"X-Error-Message", talk->last.error_message}};
    for (size_t i = 0; i < LS_COUNT(wanted); i++)
        if (strcasecmp(name, wanted[i].name) == 0)
            snprintf(wanted[i].value, HEADER_SIZE, "%s", value);
}

static ls_status pass_body(void *user, long code, const char *data, size_t size) {
    exchange *talk = user;
    uint64_t position = talk->sink->received;
    if (!talk->last.body_started) {
        const char *range = talk->last.range;
        if (code == 200)
            position = 0;
        else if (!starts_with(range, "bytes ") || parse_count(range + strlen("bytes ")) != position)
            return ls_fail(LS_ERR_NETWORK, "the server sent the wrong part of the file");
        talk->last.body_started = true;
    }
    return talk->sink->write(talk->sink, position, data, size);
}

static ls_status pass_tick(void *user) {
    ls_sink *sink = ((exchange *)user)->sink;
    return sink ? sink->tick(sink) : LS_OK;
}

static ls_status follow_redirects(ls_remote *remote, const char *url, exchange *talk) {
    ls_sink *sink = talk->sink;
    ls_http_request request = {.url = url,
                               .offset = sink ? sink->received : 0,
                               .timeout =
                                   ls_hub_timeout(sink ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT"),
                               .on_header = keep_header,
                               .on_body = sink ? pass_body : NULL,
                               .on_tick = pass_tick,
                               .user = talk};
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        request.token = is_on_hub(remote, request.url) ? remote->token : NULL;
        memset(&talk->last, 0, sizeof talk->last);
        LS_TRY(ls_http_send(remote->http, &request, &talk->reply));
        const char *next = talk->reply.location;
        /* The hub describes a large file as it redirects to storage, whose own headers mean something else.
         */
        if (!next || (!sink && talk->commit[0] && !is_on_hub(remote, next)))
            return LS_OK;
        if (!starts_with(next, "https://") && !(starts_with(next, "http://") && starts_with(url, "http://")))
            return ls_fail(LS_ERR_NETWORK, "%s redirects to an address that is not HTTPS", remote->host);
        request.url = next;
    }
    return ls_fail(LS_ERR_NETWORK, "%s redirects more than %d times", remote->host, MAX_REDIRECTS);
}

static ls_status refusal(const ls_remote *remote, const exchange *talk) {
    long code = talk->reply.code;
    const char *kind = talk->last.error_code, *words = talk->last.error_message;
    if (strcmp(kind, "RevisionNotFound") == 0)
        return ls_fail(LS_ERR_NOT_FOUND, "%s has no such revision of it", remote->host);
    if (strcmp(kind, "GatedRepo") == 0)
        return ls_fail(LS_ERR_NOT_FOUND, "it is gated: accept its terms on %s and set HF_TOKEN",
                       remote->host);
    if (code == 401 || code == 403 || code == 404)
        return ls_fail(LS_ERR_NOT_FOUND, "%s does not have it, or %s (HTTP %ld%s%s)", remote->host,
                       remote->token ? "your token gives no access" : "it is private and needs HF_TOKEN",
                       code, *words ? ": " : "", words);
    return ls_fail(LS_ERR_NETWORK, "%s answered HTTP %ld%s%s", remote->host, code, *words ? ": " : "", words);
}

ls_status ls_sink_wait(ls_sink *sink, double seconds) {
    for (double end = ls_http_now() + seconds; ls_http_now() < end;) {
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
        if (sink)
            LS_TRY(sink->tick(sink));
    }
    return LS_OK;
}

static bool is_transient(long code) {
    return code == 408 || code == 429 || code == 500 || (code >= 502 && code <= 504);
}

/* Every try starts at the hub, because the addresses that it redirects to expire. */
static ls_status ask(ls_remote *remote, const char *revision, const char *file, ls_sink *sink,
                     exchange *talk) {
    ls_path url, encoded_revision, encoded_file;
    LS_TRY(encode(&encoded_revision, revision, ""));
    LS_TRY(encode(&encoded_file, file, "/"));
    LS_TRY(ls_path_format(&url, "%s/resolve/%s/%s", remote->repository.text, encoded_revision.text,
                          encoded_file.text));
    uint64_t furthest = sink ? sink->received : 0;
    for (int tries = 1;; tries++) {
        *talk = (exchange){.sink = sink};
        ls_status status = follow_redirects(remote, url.text, talk);
        if (status == LS_OK ? !is_transient(talk->reply.code) : !talk->reply.transient)
            return status;
        if (sink && sink->received > furthest) {
            furthest = sink->received;
            tries = 1;
        }
        if (tries == MAX_TRIES) {
            status = status == LS_OK ? refusal(remote, talk) : status;
            return ls_fail(status, "%s (tried %d times)", ls_last_error(), MAX_TRIES);
        }
        uint64_t asked = parse_count(talk->last.retry_after);
        LS_TRY(ls_sink_wait(sink, asked == LS_SIZE_UNKNOWN ? first_back_off * (1 << (tries - 1))
                                                           : (double)LS_MIN(asked, MAX_RETRY_AFTER)));
    }
}

static const char *unquote(char *etag) {
    etag += starts_with(etag, "W/") ? 2 : 0;
    etag += *etag == '"';
    etag[strcspn(etag, "\"")] = '\0';
    return etag;
}

/* Unless an etag is a hash of the bytes, it tells apart only the versions of one file. */
static void name_blob(ls_remote_file *out, const char *etag, const char *file) {
    char of_file[LS_HASH_TEXT_SIZE] = "";
    if (!ls_etag_is_hash(etag))
        ls_hash_text(of_file, XXH3_128bits(file, strlen(file)));
    snprintf(out->etag, sizeof out->etag, "%.*s%s%s", LS_MAX_ETAG, etag, *of_file ? "-" : "", of_file);
}

ls_status ls_remote_describe(ls_remote *remote, const char *revision, const char *file, ls_remote_file *out) {
    *out = (ls_remote_file){0};
    exchange talk;
    LS_TRY(ask(remote, revision, file, NULL, &talk));
    const char *kind = talk.last.error_code;
    if (talk.reply.code == 404 && (!*kind || strcmp(kind, "EntryNotFound") == 0)) /* mirrors give no kind */
        return LS_OK;
    if (talk.reply.code != 200 && !talk.reply.location)
        return refusal(remote, &talk);

    ls_commit pinned;
    if (!ls_commit_parse(&out->commit, talk.commit))
        return ls_fail(LS_ERR_NETWORK, "%s gave no valid X-Repo-Commit; check HF_ENDPOINT and any proxy",
                       remote->host);
    if (ls_commit_parse(&pinned, revision) && strcmp(pinned.text, out->commit.text) != 0)
        return ls_fail(LS_ERR_NETWORK, "%s answered for commit %s, not %s", remote->host, talk.commit,
                       revision);
    const char *etag = unquote(talk.linked_etag[0] ? talk.linked_etag : talk.last.etag);
    if (!ls_is_etag(etag))
        return ls_fail(LS_ERR_NETWORK, "%s gave no valid ETag", remote->host);
    name_blob(out, etag, file);
    out->size = parse_count(talk.linked_size[0] || talk.reply.location ? talk.linked_size : talk.last.length);
    out->exists = true;
    return LS_OK;
}

ls_status ls_remote_read(ls_remote *remote, const char *revision, const char *file, ls_sink *sink) {
    exchange talk;
    LS_TRY(ask(remote, revision, file, sink, &talk));
    /* 416 says that no bytes lie past those already received. */
    long code = talk.reply.code;
    return code == 200 || code == 206 || code == 416 ? LS_OK : refusal(remote, &talk);
}
