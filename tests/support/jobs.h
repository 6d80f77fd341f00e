/* Jobs of embed and predict that take several blocks, in each form of output. */
#ifndef LS_TEST_JOBS_H
#define LS_TEST_JOBS_H

#include "support/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EMBEDDER LS_FIXTURES "/bert-embedder"
#define CLASSIFIER LS_FIXTURES "/bert-classifier"

enum {
    NO_ROW = -1
};

typedef struct form {
    const char *command, *model, *out;
    const char *flag;  /* one more */
    const char *whole; /* where an unbroken run's output is */
} form;

static const form MATRIX = {"embed", EMBEDDER, "out/x.npy", "--max-length=6", "whole.npy"};
static const form VECTORS = {"embed", EMBEDDER, "out/x.jsonl", "--keep-columns=id", "whole.jsonl"};
static const form SHEET = {"predict", CLASSIFIER, "out/x.csv", "--keep-columns=id,text", "whole.csv"};
static const form *const FORMS[] = {&MATRIX, &VECTORS, &SHEET};

#define JOB(f, ...)                                                                                          \
    ARGUMENTS((f)->command, "--model", (f)->model, (f)->flag, "--text-column=text", "--format=csv",          \
              "--threads=1", "--out", (f)->out, __VA_ARGS__)
#define run_job(f, ...) command_wait(command_start((launch){.arguments = JOB(f, __VA_ARGS__)}))

/* Every 97th text is empty. The row `odd`, from 0, is `odd_row` instead. The padding makes the file much
 * longer than a reader looks ahead. */
static inline void write_table(const char *name, int rows, int odd, const char *odd_row) {
    static const char *const words[] = {"good", "bad", "film", "the", "a", "not", "very"};
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    fputs("id,text,padding\n", file);
    for (int row = 0; row < rows; row++) {
        if (row == odd) {
            fprintf(file, "%s\n", odd_row);
            continue;
        }
        fprintf(file, "%d,", row);
        for (int rest = row % 97 ? row : 0; rest; rest /= 7)
            fprintf(file, "%s ", words[rest % 7]);
        fprintf(file, "%s,%0200d\n", row % 97 ? "film" : "", 0);
    }
    assert_int_equal(fclose(file), 0);
}

static inline void move_scratch(const char *from, const char *to) {
    assert_int_equal(rename(scratch_path(from).text, scratch_path(to).text), 0);
}

static inline void assert_same_file(const char *name, const char *wanted) {
    size_t size, wanted_size;
    char *bytes = read_scratch(name, &size), *wanted_bytes = read_scratch(wanted, &wanted_size);
    assert_int_equal(size, wanted_size);
    assert_true(memcmp(bytes, wanted_bytes, size) == 0);
    ls_free(bytes);
    ls_free(wanted_bytes);
}

/* Makes each form's `whole` from `table`, and leaves the folder "out" empty. */
static inline void run_unbroken(const char *table) {
    assert_ok(ls_make_folders(scratch_path("out").text));
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        assert_succeeds(run_job(FORMS[i], table, "--skip-bad-rows"));
        move_scratch(FORMS[i]->out, FORMS[i]->whole);
    }
    assert_int_equal(count_scratch_entries("out"), 0);
}

#endif
