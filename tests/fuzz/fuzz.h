/* A fuzz input is a heading line, which says what the rest of it is, and then a body. Only bodies mutate. */
#ifndef LS_TEST_FUZZ_H
#define LS_TEST_FUZZ_H

#include "support/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The heading is "FIXTURE NAME": the body is the file NAME in a copy of that folder of tests/fixtures, or
 * in a folder of its own if FIXTURE is "-". */
typedef struct fuzz_input {
    const char *name;
    ls_text body;
    ls_path folder, file; /* in the scratch folder */
} fuzz_input;

/* Globs: of folders in tests/fixtures, and of files in each. */
typedef struct fuzz_seeds {
    const char *folders, *files;
} fuzz_seeds;

typedef struct fuzz_target {
    const char *name;
    bool (*accepts)(const fuzz_input *given);
    const fuzz_seeds *seeds; /* ends with NULLs. Each must be accepted */
    bool changes_folder;     /* so that the next input needs a new copy */
} fuzz_target;

extern const fuzz_target fuzz_tables, fuzz_tokenizers, fuzz_models, fuzz_binary, fuzz_runs, fuzz_command,
    fuzz_requests, fuzz_hub;
extern const fuzz_target *const fuzz_targets[]; /* ends with NULL */

/* Lays out the input's files, and returns whether the target accepts it. */
bool fuzz_run(const fuzz_target *target, ls_text bytes);

/* Visits the inputs made from a target's seeds, and then those kept in tests/fuzz/inputs/TARGET. */
typedef void fuzz_visitor(const fuzz_target *target, const char *path, ls_text bytes, bool is_seed);
void fuzz_each_input(const fuzz_target *target, fuzz_visitor *visit);

#define FUZZ_CHECK(condition)                                                                                \
    ((condition) ? (void)0                                                                                   \
                 : (dprintf(STDERR_FILENO, "%s:%d: not %s; last error: %s\n", __FILE__, __LINE__,            \
                            #condition, ls_last_error()),                                                    \
                    abort()))

/* Whether it is LS_OK. A failure must have a message, and must not be the library's fault. */
bool fuzz_ok(ls_status status);

/* Runs code of the command, and returns false where that would have ended it with an error. */
bool fuzz_survives(void (*work)(const fuzz_input *given), const fuzz_input *given);

/* The parts of the target `command`. */
bool fuzz_settings_accepted(const fuzz_input *given);
bool fuzz_child_output_accepted(const fuzz_input *given);

static inline bool fuzz_name_has(const fuzz_input *given, const char *part) {
    return strstr(given->name, part) != NULL;
}

#endif
