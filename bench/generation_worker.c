/* A resident worker that times greedy generation. The piece "decode" is the time from the first token to the
 * last, "first" the time to the first, and "batch" a whole call on BATCH copies of the prompt. */
#include "support.h"

#include <string.h>

enum {
    MAX_BATCH = 256,
    MAX_TOKENS = 1024
};

typedef struct watch {
    double started, first, last;
    int32_t ids[MAX_TOKENS];
    size_t id_count, prompt_tokens;
} watch;

static ls_status on_token(void *user, const ls_continuation *continuation) {
    watch *seen = user;
    seen->last = now();
    if (seen->id_count == 0)
        seen->first = seen->last;
    if (continuation->index == 0)
        seen->ids[seen->id_count++] = continuation->ids[continuation->id_count - 1];
    seen->prompt_tokens = continuation->prompt_tokens;
    return LS_OK;
}

static int32_t parse_count(const char *text, int32_t most) {
    char *end = NULL;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most) {
        fprintf(stderr, "%s is not a count from 1 to %d\n", text, most);
        exit(2);
    }
    return (int32_t)count;
}

static void list_ids(char *text, size_t size, const watch *seen) {
    for (size_t i = 0, used = 0; i < seen->id_count; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%d", i ? " " : "", seen->ids[i]);
}

int main(int argc, char **argv) {
    if (argc != 7 && argc != 8) {
        fprintf(stderr,
                "usage: generation_worker MODEL PROMPT LONG_PROMPT NEW_TOKENS BATCH THREADS [PRECISION]\n");
        return 2;
    }
    int32_t new_tokens = parse_count(argv[4], MAX_TOKENS);
    size_t batch = (size_t)parse_count(argv[5], MAX_BATCH);
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = parse_count(argv[6], INT32_MAX);
    ls_model *model = load_model(argv[1]);
    ls_context *context;
    check(ls_context_create(&context, model, &layout));

    for (request asked; next_request(&asked);) {
        bool first = strcmp(asked.piece, "first") == 0, whole = strcmp(asked.piece, "batch") == 0;
        const char *prompt = argv[first ? 3 : 2];
        ls_text prompts[MAX_BATCH];
        size_t count = whole ? batch : 1;
        for (size_t i = 0; i < count; i++)
            prompts[i] = (ls_text){prompt, strlen(prompt)};
        ls_generate_options options;
        ls_generate_options_init(&options, sizeof options);
        options.max_new_tokens = first ? 1 : new_tokens;
        options.ignore_end_of_text = true;
        options.precision = argv[7];
        watch seen = {.started = now()};
        check(ls_generate(context, prompts, count, &options, on_token, &seen));
        char ids[12 * MAX_TOKENS] = "";
        list_ids(ids, sizeof ids, &seen);
        reply(&asked, seen.last - (first || whole ? seen.started : seen.first), resident_peak_bytes(),
              "\"recipe\": {\"prompts\": %zu, \"prompt_tokens\": %zu, \"ids\": \"%s\"}, "
              "\"layout\": {\"threads\": %d}",
              count, seen.prompt_tokens, ids, layout.threads);
    }
    ls_context_free(context);
    ls_model_free(model);
    return 0;
}
