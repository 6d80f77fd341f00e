/* A resident worker: each request gets the median time of STEPS steps of AdamW on arrays of the given
 * lengths. `stream` makes the same trips to memory with next to no arithmetic: it reads one array, as the
 * check of the gradients does, then reads four and writes three. Its piece "unchecked" leaves out the first
 * trip. */
#include "core/memory.h"
#include "core/pool.h"
#include "core/split.h"
#include "support.h"

#include <lockstep/optimizer.h>
#include <string.h>

#if defined(__x86_64__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

enum {
    TASKS_PER_THREAD = 16,
    STAGGER = 80 /* floats between the streams' starts, which keeps them out of each other's cache sets */
};

static float *filled(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = ((float)(i * 7919 % 2001) - 1000.5F) * 1e-4F;
    return values;
}

static void reply_with_median(const request *asked, void (*step)(void *), void *user, size_t steps) {
    double seconds = median_seconds(step, user, steps);
    reply(asked, seconds, resident_peak_bytes(), "\"recipe\": {\"steps\": %zu}", steps);
}

typedef struct adamw {
    ls_optimizer *optimizer;
    ls_optimizer_rates rates;
    const ls_float_array *gradients;
    size_t count;
} adamw;

static void step_adamw(void *user) {
    adamw *a = user;
    check(ls_optimizer_step(a->optimizer, a->gradients, a->count, &a->rates));
}

/* The arrays come from the C library, one by one, as a user's would. */
static void serve_adamw(const size_t *lengths, size_t count, size_t threads, size_t steps) {
    ls_float_array *arrays = needed(ls_alloc(2 * count, sizeof *arrays));
    for (size_t i = 0; i < 2 * count; i++) {
        size_t n = lengths[i % count];
        float *values = needed(aligned_alloc(64, ls_round_up(n * sizeof(float), 64)));
        arrays[i] = (ls_float_array){filled(values, n), n, LS_FLOAT32};
    }
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = (int32_t)threads;
    adamw a = {.gradients = arrays + count, .count = count};
    ls_optimizer_rates_init(&a.rates, sizeof a.rates);
    a.rates.weight_decay = 0.01;
    check(ls_optimizer_create(&a.optimizer, "adamw", arrays, count, NULL, &layout));
    for (request asked; next_request(&asked);)
        reply_with_median(&asked, step_adamw, &a, steps);
    ls_optimizer_free(a.optimizer);
    for (size_t i = 0; i < 2 * count; i++)
        free(arrays[i].data);
    ls_free(arrays);
}

typedef struct streams {
    ls_pool *pool;
    float *arrays[4];
    size_t length, tasks;
    uint32_t *seen; /* for each task, so that its reads are not dropped */
} streams;

WIDEST_VECTORS static uint32_t read_one(const float *a, size_t n) {
    uint32_t seen = 0, bits;
    for (size_t i = 0; i < n; i++) {
        memcpy(&bits, a + i, sizeof bits);
        seen |= bits;
    }
    return seen;
}

WIDEST_VECTORS static void add_to_three(const float *restrict a, float *restrict b, float *restrict c,
                                        float *restrict d, size_t n) {
    for (size_t i = 0; i < n; i++) {
        b[i] += a[i];
        c[i] += a[i];
        d[i] += a[i];
    }
}

static void read_task(void *job, size_t task, size_t thread) {
    (void)thread;
    streams *s = job;
    ls_range piece = ls_piece(s->length, 16, s->tasks, task);
    s->seen[task] = read_one(s->arrays[0] + piece.begin, piece.end - piece.begin);
}

static void add_task(void *job, size_t task, size_t thread) {
    (void)thread;
    streams *s = job;
    ls_range piece = ls_piece(s->length, 16, s->tasks, task);
    size_t at = piece.begin;
    add_to_three(s->arrays[0] + at, s->arrays[1] + at, s->arrays[2] + at, s->arrays[3] + at, piece.end - at);
}

static void stream_unchecked(void *user) {
    streams *s = user;
    ls_pool_run(s->pool, s->tasks, add_task, s);
}

static void stream(void *user) {
    streams *s = user;
    ls_pool_run(s->pool, s->tasks, read_task, s);
    stream_unchecked(s);
}

static void serve_streams(size_t length, size_t threads, size_t steps) {
    streams s = {.length = length, .tasks = TASKS_PER_THREAD * threads};
    size_t stride = ls_round_up(length, 1024) + STAGGER, bytes = LS_COUNT(s.arrays) * stride * sizeof(float);
    float *memory = needed(ls_alloc_pages(bytes, true));
    for (size_t i = 0; i < LS_COUNT(s.arrays); i++)
        s.arrays[i] = filled(memory + i * stride, length);
    s.seen = needed(ls_alloc(s.tasks, sizeof *s.seen));
    check(ls_pool_create(&s.pool, threads));
    for (request asked; next_request(&asked);)
        reply_with_median(&asked, strcmp(asked.piece, "unchecked") == 0 ? stream_unchecked : stream, &s,
                          steps);
    ls_pool_free(s.pool);
    ls_free_pages(memory, bytes);
    ls_free(s.seen);
}

int main(int argc, char **argv) {
    if (argc < 5 || (strcmp(argv[1], "adamw") != 0 && strcmp(argv[1], "stream") != 0)) {
        fputs("usage: optimizer_step adamw|stream THREADS STEPS LENGTH...\n", stderr);
        return 2;
    }
    size_t threads = positive(argv[2]), steps = positive(argv[3]), count = (size_t)argc - 4, total = 0;
    size_t *lengths = needed(ls_alloc(count, sizeof *lengths));
    for (size_t i = 0; i < count; i++)
        total += lengths[i] = positive(argv[4 + i]);
    if (strcmp(argv[1], "adamw") == 0)
        serve_adamw(lengths, count, threads, steps);
    else
        serve_streams(total, threads, steps);
    ls_free(lengths);
    return 0;
}
