/* Times AdamW on arrays of the given lengths: optimizer_step adamw|stream THREADS STEPS LENGTH...
 * `stream` makes the same trips to memory with next to no arithmetic: it reads one array, as the check of the
 * gradients does, then reads four and writes three. Prints the median seconds as JSON. */
#include "core/clock.h"
#include "core/memory.h"
#include "core/pool.h"
#include "core/split.h"

#include <lockstep/optimizer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

enum {
    WARM_UP = 2,
    TASKS_PER_THREAD = 16,
    STAGGER = 80 /* floats between the streams' starts, which keeps them out of each other's cache sets */
};

static void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "optimizer_step: %s\n", ls_last_error());
        exit(2);
    }
}

static void *needed(void *memory) {
    check(memory ? LS_OK : ls_fail_nomem());
    return memory;
}

static float *filled(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = ((float)(i * 7919 % 2001) - 1000.5F) * 1e-4F;
    return values;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of the steps after the warm-up. */
static double median(double *seconds, size_t steps) {
    qsort(seconds + WARM_UP, steps, sizeof *seconds, ascending);
    return seconds[WARM_UP + steps / 2];
}

/* The arrays come from the C library, one by one, as a user's would. */
static void time_adamw(const size_t *lengths, size_t count, size_t threads, size_t steps) {
    ls_float_array *arrays = needed(ls_alloc(2 * count, sizeof *arrays));
    for (size_t i = 0; i < 2 * count; i++) {
        size_t n = lengths[i % count];
        float *values = needed(aligned_alloc(64, ls_round_up(n * sizeof(float), 64)));
        arrays[i] = (ls_float_array){filled(values, n), n, LS_FLOAT32};
    }
    ls_layout layout;
    ls_optimizer_rates rates;
    ls_optimizer *optimizer;
    ls_layout_init(&layout, sizeof layout);
    ls_optimizer_rates_init(&rates, sizeof rates);
    layout.threads = (int32_t)threads;
    rates.weight_decay = 0.01;
    check(ls_optimizer_create(&optimizer, "adamw", arrays, count, NULL, &layout));
    double *seconds = needed(ls_alloc(WARM_UP + steps, sizeof *seconds));
    for (size_t step = 0; step < WARM_UP + steps; step++) {
        double started = ls_seconds(CLOCK_MONOTONIC);
        check(ls_optimizer_step(optimizer, arrays + count, count, &rates));
        seconds[step] = ls_seconds(CLOCK_MONOTONIC) - started;
    }
    printf("{\"seconds\": %.9f}\n", median(seconds, steps));
    ls_optimizer_free(optimizer);
    for (size_t i = 0; i < 2 * count; i++)
        free(arrays[i].data);
    ls_free(arrays);
    ls_free(seconds);
}

typedef struct streams {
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

static void time_streams(size_t length, size_t threads, size_t steps) {
    streams s = {.length = length, .tasks = TASKS_PER_THREAD * threads};
    size_t stride = ls_round_up(length, 1024) + STAGGER, bytes = LS_COUNT(s.arrays) * stride * sizeof(float);
    float *memory = needed(ls_alloc_pages(bytes, true));
    for (size_t i = 0; i < LS_COUNT(s.arrays); i++)
        s.arrays[i] = filled(memory + i * stride, length);
    s.seen = needed(ls_alloc(s.tasks, sizeof *s.seen));
    ls_pool *pool;
    check(ls_pool_create(&pool, threads));
    double *both = needed(ls_alloc(2 * (WARM_UP + steps), sizeof *both)), *second = both + WARM_UP + steps;
    for (size_t step = 0; step < WARM_UP + steps; step++) {
        double started = ls_seconds(CLOCK_MONOTONIC);
        ls_pool_run(pool, s.tasks, read_task, &s);
        double between = ls_seconds(CLOCK_MONOTONIC);
        ls_pool_run(pool, s.tasks, add_task, &s);
        double ended = ls_seconds(CLOCK_MONOTONIC);
        both[step] = ended - started;
        second[step] = ended - between;
    }
    printf("{\"seconds\": %.9f, \"second_pass\": %.9f}\n", median(both, steps), median(second, steps));
    ls_pool_free(pool);
    ls_free_pages(memory, bytes);
    ls_free(s.seen);
    ls_free(both);
}

static size_t positive(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    check(value > 0 && value <= INT32_MAX && !*end
              ? LS_OK
              : ls_fail(LS_ERR_ARGUMENT, "\"%s\" is not a number from 1 to %d", text, INT32_MAX));
    return (size_t)value;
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
        time_adamw(lengths, count, threads, steps);
    else
        time_streams(total, threads, steps);
    ls_free(lengths);
    return 0;
}
