/* The bodies of requests to `serve`, from parsing to the reply. libmicrohttpd parses the HTTP around them. */
#include "message.h" /* before cmocka makes fail() a macro */

#include "fuzz/fuzz.h"
#include "serve/api_key.h"
#include "serve/service.h"

/* The input's name is an endpoint's path. Each service is opened once. */
static struct {
    const char *path, *model;
    settings given;
    service *served;
} services[] = {
    {.path = "/v1/embeddings", .model = LS_FIXTURES "/stored/base"},
    {.path = "/predict", .model = LS_FIXTURES "/stored/finished"},
    {.path = "/rerank", .model = LS_FIXTURES "/tasks/regressor"},
};

static bool answer(service *served, const char *path, ls_text text) {
    request asked = {.endpoint = endpoint_at(path)}, *batch = &asked;
    buffer body = {0};
    buffer_add(&body, text.data, text.size);
    bool is_read = service_read(served, &asked, &body);
    while (is_read && asked.reply.status == HTTP_UNDECIDED)
        service_answer(served, &batch, 1);
    http_status status = asked.reply.status;
    json_t *sent = json_loadb(asked.reply.body.data, asked.reply.body.size, JSON_ALLOW_NUL, NULL);
    FUZZ_CHECK(sent && status != HTTP_UNDECIDED && status < HTTP_SERVER_ERROR);
    FUZZ_CHECK((status == HTTP_OK) == !json_object_get(sent, "error"));
    json_decref(sent);
    request_release(&asked);
    buffer_free(&body);
    return status == HTTP_OK;
}

/* The body is a key's file, and then an Authorization header. */
static void authorize(const fuzz_input *given) {
    char *header = ls_copy_string(given->body.data, given->body.size);
    size_t first = strcspn(header, "\n");
    buffer key = api_key_read(&(serve_settings){.api_key_file = scratch_file("key", header, first).text});
    FUZZ_CHECK(!api_key_admits(&key, header + first + (header[first] != 0)) ||
               strstr(header + first, key.data));
    buffer_free(&key);
    ls_free(header);
}

static bool accepts(const fuzz_input *given) {
    if (fuzz_name_has(given, "key"))
        return fuzz_survives(authorize, given);
    size_t i = 0;
    while (i + 1 < LS_COUNT(services) && strcmp(services[i].path + 1, given->name) != 0)
        i++;
    if (!services[i].served) {
        be_silent();
        settings_init(&services[i].given);
        services[i].given.model = services[i].model;
        services[i].given.layout.threads = 1;
        services[i].given.serve.max_inputs = 8;
        services[i].given.serve.max_body = 1 << 12;
        services[i].served = service_open(&services[i].given);
    }
    return answer(services[i].served, services[i].path, given->body);
}

const fuzz_target fuzz_requests = {
    .name = "requests", .accepts = accepts, .seeds = (const fuzz_seeds[]){{0}}};
