/* Records the median time of a warm ls_embed() call on all the lines of a file, tokenizing included. */
#include <limits.h>
#include <lockstep/lockstep.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_TEXTS = 1024,
    MAX_CALLS = 100000
};

static _Noreturn void fail(const char *subject, const char *cause) {
    fprintf(stderr, "embed_latency: %s: %s\n", subject, cause);
    exit(2);
}

static void check(ls_status status, const char *subject) {
    if (status != LS_OK)
        fail(subject, ls_last_error());
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        fail("calloc", "out of memory");
    return memory;
}

static int32_t parse_count(const char *text, int32_t limit) {
    char *end = NULL;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > limit)
        fail(text, "not a count in range");
    return (int32_t)count;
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

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_seconds(ls_context *context, const ls_text *texts, size_t count, float *embeddings,
                             size_t calls) {
    for (size_t i = 0; i < calls / 5 + 1; i++)
        check(ls_embed(context, texts, count, NULL, embeddings), "warming up");

    double *seconds = allocate(calls, sizeof *seconds);
    for (size_t i = 0; i < calls; i++) {
        double start = now();
        check(ls_embed(context, texts, count, NULL, embeddings), "embedding");
        seconds[i] = now() - start;
    }
    qsort(seconds, calls, sizeof *seconds, compare_doubles);
    double median = (seconds[(calls - 1) / 2] + seconds[calls / 2]) / 2;
    free(seconds);
    return median;
}

/* For `lockstep parity`, or else on standard output. */
static void write_record(size_t texts, size_t calls, int threads, double seconds) {
    const char *path = getenv("LOCKSTEP_RECORD");
    FILE *file = path ? fopen(path, "w") : stdout;
    if (!file)
        fail(path, "cannot be written");
    fprintf(file,
            "{\"recipe\": {\"texts\": %zu, \"calls\": %zu}, \"layout\": {\"threads\": %d}, "
            "\"result\": {\"seconds\": %.9f}}\n",
            texts, calls, threads, seconds);
    if (fclose(file) != 0)
        fail("the record", "cannot be written");
}

int main(int argc, char **argv) {
    if (argc != 5)
        fail("usage", "embed_latency MODEL TEXTS CALLS THREADS");
    ls_text texts[MAX_TEXTS];
    size_t count = read_lines(argv[2], texts);
    size_t calls = (size_t)parse_count(argv[3], MAX_CALLS);
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = parse_count(argv[4], INT32_MAX);

    char folder[PATH_MAX];
    ls_model *model = NULL;
    ls_context *context = NULL;
    check(ls_hub_resolve(argv[1], NULL, folder, sizeof folder), argv[1]);
    check(ls_model_load(&model, folder), argv[1]);
    check(ls_context_create(&context, model, &layout), argv[1]);

    float *embeddings = allocate(count * ls_model_embedding_size(model), sizeof *embeddings);
    double seconds = median_seconds(context, texts, count, embeddings, calls);
    if (ls_context_truncated(context) > 0)
        fail(argv[2], "has a text beyond the model's maximum length");
    write_record(count, calls, layout.threads, seconds);

    free(embeddings);
    ls_context_free(context);
    ls_model_free(model);
    for (size_t i = 0; i < count; i++)
        free((void *)texts[i].data);
    return 0;
}
