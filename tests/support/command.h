/* Runs the built command as a user would, in the scratch folder and with an empty, offline model cache. */
#ifndef LS_TEST_COMMAND_H
#define LS_TEST_COMMAND_H

#include "support/test.h"

#include <jansson.h>
#include <sys/types.h>

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct launch {
    const char *const *arguments;
    const char *program;    /* NULL: lockstep */
    int input, output;      /* descriptors, which are closed here; 0: /dev/null, and captured */
    size_t file_size_limit; /* 0: none */
} launch;

typedef struct outcome {
    int status; /* -1 after a signal */
    int signal;
    char *out, *err;
} outcome;

/* One command runs at a time. An outcome is valid until the next one. */
pid_t command_start(launch how);
const outcome *command_wait(pid_t child);
#define run_lockstep(...) command_wait(command_start((launch){.arguments = ARGUMENTS(__VA_ARGS__)}))

/* Returns once the running command has written `words` to standard error. */
void command_await_message(const char *words);

/* Both return `result`. A refusal also prints no result. */
const outcome *assert_succeeds(const outcome *result);
const outcome *assert_refused(const outcome *result, int status, const char *words);

#define assert_contains(text, words)                                                                         \
    do {                                                                                                     \
        if (!strstr(text, words))                                                                            \
            fail_msg("no \"%s\" in: %s", words, text);                                                       \
    } while (0)

/* Files in the scratch folder. What is read is released with ls_free(); `size` may be NULL. */
void write_scratch(const char *name, const char *text);
char *read_scratch(const char *name, size_t *size);
void assert_scratch_holds(const char *name, const char *text);
size_t count_scratch_entries(const char *folder);

/* These are released with json_decref(). JSON Lines become an array. */
json_t *parse_lines(const char *text);
json_t *load_recording(const char *name);

/* Writes JSON Lines with a "text" from each of `texts` and, unless NULL, a "label" from each of `labels`. */
void write_records(const char *name, const json_t *texts, const json_t *labels);

static inline double number_at(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static inline const char *string_at(const json_t *object, const char *key) {
    assert_true(json_is_string(json_object_get(object, key)));
    return json_string_value(json_object_get(object, key));
}

#endif
