/* A resident worker: each request gets the median time of CALLS calls of ls_embed() on all the lines of a
 * file, tokenizing included. Its word, if it has one, is another number of calls, or "peak" for the FLOP/s
 * that the threads can reach. */
#include "device/cpu/peak.h"
#include "support.h"

#include <string.h>

enum {
    MAX_TEXTS = 1024
};

typedef struct batch {
    ls_context *context;
    ls_text texts[MAX_TEXTS];
    size_t count;
    ls_inference_options options;
    float *embeddings;
} batch;

static _Noreturn void fail(const char *subject, const char *cause) {
    fprintf(stderr, "embed_latency: %s: %s\n", subject, cause);
    exit(2);
}

/* Fills `texts` with up to MAX_TEXTS lines, which the caller frees. Returns how many. */
static size_t read_lines(const char *path, ls_text *texts) {
    FILE *file = fopen(path, "r");
    if (!file)
        fail(path, "cannot be read");
    size_t count = 0, capacity = 0;
    char *line = NULL;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0; line = NULL, capacity = 0) {
        if (count == MAX_TEXTS)
            fail(path, "has too many lines");
        texts[count++] = (ls_text){line, (size_t)size - (line[size - 1] == '\n')};
    }
    free(line);
    fclose(file);
    if (count == 0)
        fail(path, "is empty");
    return count;
}

static void embed(void *user) {
    batch *work = user;
    check(ls_embed(work->context, work->texts, work->count, &work->options, work->embeddings));
}

static void reply_with_peak(const request *asked, size_t threads) {
    const ls_kernels *kernels;
    double flops;
    check(ls_kernels_choose(&kernels, NULL));
    check(ls_measure_peak(kernels, threads, &flops));
    reply(asked, 0, resident_peak_bytes(), "\"flops\": %.0f", flops);
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 6)
        fail("usage", "embed_latency MODEL TEXTS CALLS THREADS [PRECISION]");
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = (int32_t)positive(argv[4]);

    batch work = {.options = {.size = sizeof(ls_inference_options), .precision = argv[5]}};
    work.count = read_lines(argv[2], work.texts);
    ls_model *model = load_model(argv[1]);
    check(ls_context_create(&work.context, model, &layout));
    work.embeddings = needed(calloc(work.count * ls_model_embedding_size(model), sizeof(float)));
    embed(&work);
    if (ls_context_truncated_count(work.context) > 0)
        fail(argv[2], "has a text beyond the model's maximum length");

    for (request asked; next_request(&asked);) {
        if (strcmp(asked.piece, "peak") == 0) {
            reply_with_peak(&asked, (size_t)layout.threads);
            continue;
        }
        size_t calls = positive(*asked.piece ? asked.piece : argv[3]);
        double seconds = median_seconds(embed, &work, calls);
        reply(&asked, seconds, resident_peak_bytes(),
              "\"recipe\": {\"texts\": %zu, \"calls\": %zu}, \"layout\": {\"threads\": %d}", work.count,
              calls, layout.threads);
    }

    free(work.embeddings);
    ls_context_free(work.context);
    ls_model_free(model);
    for (size_t i = 0; i < work.count; i++)
        free((void *)work.texts[i].data);
    return 0;
}
