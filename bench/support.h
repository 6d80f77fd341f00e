/* Shared by the benchmark programs. */
#ifndef LS_BENCH_SUPPORT_H
#define LS_BENCH_SUPPORT_H

#include "core/clock.h"

#include <lockstep/lockstep.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* These end the program on a failure. */
static inline void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(2);
    }
}

ls_model *load_model(const char *name);

/* A file's whole text. */
ls_dataset *one_document(const char *path);

/* Trains a language model on blocks in order, at a constant rate, for longer than any comparison takes. */
ls_recipe language_recipe(const char *batch_size, const char *block_length);

/* At most `samples` of a table's labelled texts. */
ls_dataset *table_data(const char *path, size_t samples);

void *needed(void *memory);

/* From 1 to INT32_MAX. */
size_t positive(const char *text);

/* Of `calls` timed calls. */
double median_seconds(void (*call)(void *user), void *user, size_t calls);

static inline double now(void) {
    return ls_seconds(CLOCK_MONOTONIC);
}

/* A resident worker of parity.py sets up, and then does one timed piece of work for each request:
 *
 *     for (request asked; next_request(&asked);) {
 *         double started = now();
 *         work();
 *         reply(&asked, now() - started, resident_peak_bytes(), "\"layout\": {\"threads\": %d}", threads);
 *     }
 */
typedef struct request {
    char ticket[256];
    const char *piece; /* the word that was added to the side's command, or "" */
} request;

/* Waits. Returns false when no more will come. */
bool next_request(request *asked);

/* `settings` formats one or more members of the run record, as JSON on one line. */
__attribute__((format(printf, 4, 5))) void reply(const request *asked, double seconds, size_t peak_bytes,
                                                 const char *settings, ...);

size_t resident_peak_bytes(void);

#endif
