#include "commands/commands.h"
#include "message.h"
#include "serve/server.h"

static void serve(const settings *given) {
    if (given->serve.port > UINT16_MAX)
        fail(EXIT_BAD_INPUT, "--port is at most %d, not %d", UINT16_MAX, given->serve.port);
#if LS_SERVE
    run_server(given);
#else
    fail(EXIT_BAD_INPUT, "this build has no server; build it with libmicrohttpd and -DLOCKSTEP_SERVE=ON");
#endif
}

static const flag address_flags[] = {
    {"--host", "H", FLAG_NAME, SETTING(serve.host),
     .help = "the address to listen on; 0.0.0.0 lets other machines in"},
    {"--port", "P", FLAG_INT32, SETTING(serve.port), .help = "the port to listen on; 0 picks a free one"},
    {"--api-key-file", "FILE", FLAG_NAME, SETTING(serve.api_key_file),
     .help = "clients must send the key in this file, as a bearer token",
     .otherwise = "the key in $" API_KEY_VARIABLE ", else none"},
    {"--api-key", "KEY", FLAG_NAME, SETTING(serve.api_key),
     .help = "the key itself, which the machine's other users can then see"},
    {0},
};

static const flag limit_flags[] = {
    {"--max-body", "SIZE", FLAG_BYTES, SETTING(serve.max_body), .help = "refuse a larger request",
     .otherwise = "4M"},
    {"--max-inputs", "N", FLAG_INT32, SETTING(serve.max_inputs), .least = 1,
     .help = "refuse a request with more texts"},
    {"--max-queue", "N", FLAG_INT32, SETTING(serve.max_queue), .least = 1,
     .help = "refuse requests while this many are accepted and not yet answered"},
    {"--max-connections", "N", FLAG_INT32, SETTING(serve.max_connections), .least = 1,
     .help = "refuse connections while this many are open"},
    {"--idle-time", "T", FLAG_SECONDS, SETTING(serve.idle_time), .least = 1,
     .help = "close a connection whose client is silent for this long"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, prompt_flags, inference_flags, new_token_flags}},
    {"Server", {address_flags, message_flags}},
    {"Limits", {limit_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, pipeline_flags}},
    {0},
};

const command serve_command = {
    .name = "serve",
    .summary = "embed, rerank and predict over HTTP",
    .usage = "--model M",
    .description =
        "Prints the server's URL, and answers POST /v1/embeddings as OpenAI's API does, POST /rerank as "
        "Cohere's does, "
        "POST /predict, GET /v1/models and GET /health. Concurrent requests are batched, which never "
        "changes an answer. On SIGINT or SIGTERM it answers what it has accepted, and ends.",
    .examples = "  lockstep serve --model sentence-transformers/all-MiniLM-L6-v2\n"
                "  curl localhost:8000/v1/embeddings -d '{\"input\": \"I lost my card\"}'\n"
                "  lockstep serve --model model --host 0.0.0.0 --api-key-file key.txt\n",
    .sections = sections,
    .run = serve,
};
