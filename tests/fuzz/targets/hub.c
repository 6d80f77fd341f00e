/* The hub's replies, its cache and its variables. A script stands in for libcurl, so no socket is opened.
 *
 * The script is an object. "replies" has a list for each ending of a URL, which is used up down to its last
 * reply. "files" are in the cache at the start, and "variables" are set. */
#include "json_fields.h"

#include "formats/hub/online/http.h"
#include "fuzz/fuzz.h"

#define MODEL "models--owner--name/"
#define BLOB                                                                                                 \
    "hub/" MODEL "blobs/9a129038d9a00aed0cf6a7ea059ca50a813449061ab87848cf1a13eafdf33b2c" /* of "weights" */
#define ORIGIN "https://hub.invalid"

static json_t *replies;

ls_status __wrap_ls_http_open(ls_http **out);
ls_status __wrap_ls_http_open(ls_http **out) {
    *out = NULL;
    return LS_OK;
}

/* Every wait is over at once. */
double __wrap_ls_http_now(void);
double __wrap_ls_http_now(void) {
    static double now;
    return now += 100;
}

/* NULL stands for a 404. */
static json_t *next_reply(const char *url) {
    const char *ending;
    json_t *list;
    json_object_foreach(replies, ending, list) {
        if (strlen(ending) > strlen(url) || strcmp(url + strlen(url) - strlen(ending), ending) != 0)
            continue;
        json_t *reply = json_incref(json_array_get(list, 0));
        if (json_array_size(list) > 1)
            json_array_remove(list, 0);
        return reply;
    }
    return NULL;
}

/* A string stands for its bytes, and any other value for its JSON. Release the result with free(). */
static char *bytes_of(const json_t *value) {
    return json_is_string(value) ? strdup(json_string_value(value)) : json_dumps(value, JSON_COMPACT);
}

static ls_status send_body(const ls_http_request *request, long code, const json_t *body) {
    char *bytes = request->on_body && (code == 200 || code == 206) ? bytes_of(body) : NULL;
    size_t size = bytes ? strlen(bytes) : 0;
    ls_status status = LS_OK;
    for (size_t done = 0, piece = size / 2 + 1; status == LS_OK && done < size; done += piece)
        status = request->on_body(request->user, code, bytes + done, LS_MIN(piece, size - done));
    free(bytes);
    return status;
}

ls_status __wrap_ls_http_send(ls_http *http, const ls_http_request *request, ls_http_reply *out);
ls_status __wrap_ls_http_send(ls_http *http, const ls_http_request *request, ls_http_reply *out) {
    (void)http;
    static ls_path location;
    const char *endpoint = getenv("HF_ENDPOINT");
    if (endpoint && strcmp(endpoint, ORIGIN) == 0) {
        FUZZ_CHECK(strncmp(request->url, "https://", strlen("https://")) == 0);
        FUZZ_CHECK(!request->token || strncmp(request->url, ORIGIN "/", strlen(ORIGIN "/")) == 0);
    }
    json_t *reply = next_reply(request->url), *line;
    *out = (ls_http_reply){.code = reply ? (long)(integer_at(reply, "code") % 1000) : 404};
    size_t i;
    json_array_foreach(json_object_get(reply, "head"), i, line) {
        ls_http_pass_header(request, json_string_value(line), json_string_length(line));
    }
    ls_status status = send_body(request, out->code, json_object_get(reply, "body"));
    out->transient = status == LS_OK && json_is_true(json_object_get(reply, "breaks"));
    if (out->code / 100 == 3 && text_at(reply, "location")) {
        snprintf(location.text, sizeof location.text, "%s", text_at(reply, "location"));
        out->location = location.text;
    }
    json_decref(reply);
    LS_TRY(status);
    return out->transient ? ls_fail(LS_ERR_NETWORK, "the connection broke") : request->on_tick(request->user);
}

/* Only these names are taken from the script, since a name or a variable could say where to write. */
static void set_scene(const json_t *script) {
    static const char *const files[] = {"token", "hub/" MODEL "refs/main", BLOB, BLOB ".incomplete"};
    static const char *const variables[][2] = {{"HF_ENDPOINT", ORIGIN},
                                               {"HF_TOKEN", ""},
                                               {"HUGGING_FACE_HUB_TOKEN", ""},
                                               {"HF_HUB_OFFLINE", "0"},
                                               {"HF_HUB_ETAG_TIMEOUT", ""}};
    ls_path home = scratch_path("home"), name;
    ls_remove_tree(home.text);
    setenv("HF_HUB_CACHE", scratch_path("home/hub").text, 1);
    setenv("HF_TOKEN_PATH", scratch_path("home/token").text, 1);
    for (size_t i = 0; i < LS_COUNT(variables); i++) {
        const char *value = text_at(json_object_get(script, "variables"), variables[i][0]);
        setenv(variables[i][0], value ? value : variables[i][1], 1);
    }
    for (size_t i = 0; i < LS_COUNT(files); i++) {
        const json_t *bytes = json_object_get(json_object_get(script, "files"), files[i]);
        assert_ok(ls_path_format(&name, "home/%s", files[i]));
        if (json_is_string(bytes))
            scratch_file(name.text, json_string_value(bytes), json_string_length(bytes));
    }
}

static bool check_progress(void *user, const char *file, uint64_t done, uint64_t total) {
    (void)user;
    FUZZ_CHECK(*file && done <= total);
    return true;
}

/* What has been downloaded must then be found offline. */
static bool resolve(const json_t *script) {
    ls_hub_options options;
    ls_hub_options_init(&options, sizeof options);
    options.revision = text_at(script, "revision");
    options.tokenizer_only = json_is_true(json_object_get(script, "tokenizer_only"));
    options.progress = check_progress;
    const char *model = text_at(script, "model") ? text_at(script, "model") : "owner/name";
    ls_path fetched, cached;
    if (!fuzz_ok(ls_hub_resolve(model, &options, fetched.text, sizeof fetched.text)))
        return false;
    options.offline = true;
    FUZZ_CHECK(ls_hub_resolve(model, &options, cached.text, sizeof cached.text) == LS_OK);
    FUZZ_CHECK(strcmp(fetched.text, cached.text) == 0);
    return true;
}

static bool accepts(const fuzz_input *input) {
    json_t *script = json_loadb(input->body.data, input->body.size, JSON_ALLOW_NUL, NULL);
    if (!script)
        return false;
    replies = json_object_get(script, "replies");
    set_scene(script);
    bool accepted = resolve(script);
    replies = NULL;
    json_decref(script);
    return accepted;
}

const fuzz_target fuzz_hub = {.name = "hub", .accepts = accepts, .seeds = (const fuzz_seeds[]){{0}}};
