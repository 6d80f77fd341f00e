#include "flaky/trials.h"

#include "children.h"
#include "flaky/binomial.h"
#include "flaky/errors.h"
#include "job_recipe.h"
#include "message.h"
#include "progress.h"

#include <errno.h>
#include <inttypes.h>
#include <lockstep/layout.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>
#include <xxhash.h>

#define SEED_VARIABLE "LOCKSTEP_SEED"
#define SEED_MARK "{seed}"

enum {
    MOST_RUNS = 1000000,
    MOST_JOBS = 4096,
    MOST_REPEATS = 1000,
    USUAL_REPEATS = 3,
    USUAL_TIME_LIMIT = 600,
    REPEATED_SEEDS = 5,
    ANNOUNCED_FAILURES = 10,
    SEED_MASK = INT32_MAX /* every language's generators take such a seed */
};

/* One start of the command. */
typedef struct trial {
    size_t run;
    size_t repeat; /* 0 for the first time */
    bool is_running;
} trial;

typedef struct failure {
    size_t run;
    ending end;
    size_t repeats, repeats_failed;
} failure;

static struct {
    const flaky_settings *given;
    size_t jobs, repeats;
    double time_limit, false_failures;
    uint32_t list; /* chooses the seeds */
    char *folder;
    trial *slots;    /* [jobs] */
    buffer failures; /* of failure */
    reported_errors errors;
} work;

/* Distinct runs get distinct seeds, and far apart, since weak generators echo neighbouring ones. */
static uint32_t seed_of(size_t run) {
    uint32_t seed = (uint32_t)(XXH3_64bits(&work.list, sizeof work.list) + run) & SEED_MASK;
    for (int round = 0; round < 3; round++)
        seed = ((seed ^ seed >> 15) * 0x2C1B3C6Du) & SEED_MASK;
    return seed ^ seed >> 15;
}

static failure *failures(void) {
    return (failure *)(void *)work.failures.data;
}

static size_t failure_count(void) {
    return work.failures.size / sizeof(failure);
}

static char *file_of(trial which, const char *suffix) {
    buffer path = {0};
    buffer_printf(&path, "%s/seed-%" PRIu32, work.folder, seed_of(which.run));
    if (which.repeat)
        buffer_printf(&path, "-again-%zu", which.repeat);
    buffer_add_string(&path, suffix);
    return path.data;
}

static void remove_file_of(trial which, const char *suffix) {
    char *path = file_of(which, suffix);
    unlink(path);
    free(path);
}

/* Only the logs of failures stay. */
static void tidy(void) {
    for (size_t slot = 0; slot < work.jobs; slot++)
        if (work.slots[slot].is_running) {
            remove_file_of(work.slots[slot], ".log");
            remove_file_of(work.slots[slot], ".errors");
        }
    if (!work.given->logs)
        rmdir(work.folder);
}

/* Release the words and the list with free(). */
static char **command_for(uint32_t seed) {
    const string_list *given = &work.given->command;
    char **words = allocate(given->count + 1, sizeof *words);
    for (size_t i = 0; i < given->count; i++) {
        buffer word = {0};
        const char *rest = given->items[i];
        for (const char *mark; (mark = strstr(rest, SEED_MARK)); rest = mark + strlen(SEED_MARK))
            buffer_printf(&word, "%.*s%" PRIu32, (int)(mark - rest), rest, seed);
        buffer_add_string(&word, rest);
        words[i] = word.data;
    }
    return words;
}

static void free_words(char **words) {
    for (char **word = words; *word; word++)
        free(*word);
    free(words);
}

static void start(trial which) {
    size_t slot = 0;
    while (work.slots[slot].is_running)
        slot++;
    which.is_running = true;
    work.slots[slot] = which;
    char **words = command_for(seed_of(which.run)), *log = file_of(which, ".log");
    char *errors_path = file_of(which, ".errors");
    unlink(errors_path);
    buffer seed = {0}, errors = {0};
    buffer_printf(&seed, SEED_VARIABLE "=%" PRIu32, seed_of(which.run));
    buffer_printf(&errors, ERRORS_VARIABLE "=%s", errors_path);
    int cause = child_start(&(child_request){(const char *const *)words,
                                             (const char *const[]){seed.data, errors.data, NULL}, log,
                                             work.time_limit, slot});
    bool is_shell_line = cause == ENOENT && strchr(words[0], ' ');
    if (cause)
        fail(cause == EAGAIN || cause == ENOMEM ? EXIT_TROUBLE : EXIT_BAD_INPUT, "cannot start %s: %s%s",
             words[0], strerror(cause),
             is_shell_line ? " (no shell reads the command; for one, give sh -c 'LINE')" : "");
    buffer_free(&seed);
    buffer_free(&errors);
    free(errors_path);
    free(log);
    free_words(words);
}

static void note_failure(trial which, ending end) {
    buffer_add(&work.failures, &(failure){which.run, .end = end}, sizeof(failure));
    if (failure_count() > ANNOUNCED_FAILURES)
        return;
    buffer how = {0};
    add_ending(&how, end);
    note("Seed %" PRIu32 " %s", seed_of(which.run), how.data);
    buffer_free(&how);
}

static void note_repeat(trial which, ending end) {
    failure *first = failures();
    while (first->run != which.run)
        first++;
    first->repeats++;
    first->repeats_failed += !ending_is_success(end);
}

/* What a killed run has reported may stop in the middle of a number. */
static void finish_one(void) {
    ending end = child_await();
    trial which = work.slots[end.tag];
    work.slots[end.tag].is_running = false;
    char *errors_path = file_of(which, ".errors");
    if (!which.repeat && end.kind == ENDING_EXITED)
        errors_read(&work.errors, errors_path, which.run, seed_of(which.run));
    unlink(errors_path);
    free(errors_path);
    if (which.repeat)
        note_repeat(which, end);
    else if (ending_is_success(end))
        remove_file_of(which, ".log");
    else
        note_failure(which, end);
}

static trial first_time(size_t index) {
    return (trial){.run = index};
}

static trial again(size_t index) {
    return (trial){failures()[index / work.repeats].run, .repeat = index % work.repeats + 1};
}

static void run_all(const char *title, size_t count, trial (*numbered)(size_t index)) {
    progress meter = progress_start();
    for (size_t started = 0, done = 0; done < count; done++) {
        while (started < count && children_running() < work.jobs)
            start(numbered(started++));
        finish_one();
        if (progress_is_due(&meter)) {
            char detail[96];
            snprintf(detail, sizeof detail, "%zu of %zu runs, %zu failing seeds", done + 1, count,
                     failure_count());
            progress_show(&meter, title, (double)(done + 1) / (double)count, detail);
        }
    }
    progress_clear();
}

static int by_run(const void *left, const void *right) {
    size_t a = ((const failure *)left)->run, b = ((const failure *)right)->run;
    return (a > b) - (a < b);
}

static json_t *describe_failure(const failure *failed) {
    static const char *const kinds[] = {
        [ENDING_EXITED] = "exited", [ENDING_KILLED] = "killed", [ENDING_TIMED_OUT] = "timed_out"};
    char *log = file_of((trial){.run = failed->run}, ".log");
    buffer how = {0};
    add_ending(&how, failed->end);
    json_t *entry =
        json_pack("{sI ss ss so sI sI}", "seed", (json_int_t)seed_of(failed->run), "ending",
                  kinds[failed->end.kind], "message", how.data, "log", json_for_argument(log), "repeats",
                  (json_int_t)failed->repeats, "repeats_failed", (json_int_t)failed->repeats_failed);
    if (failed->end.kind != ENDING_TIMED_OUT)
        json_put(must_have(entry), failed->end.kind == ENDING_EXITED ? "status" : "signal",
                 json_integer(failed->end.code));
    buffer_free(&how);
    free(log);
    return entry;
}

/* A seed that has failed every time is the better one to repeat. */
static json_t *repeat_command(void) {
    const failure *chosen = failures();
    for (size_t i = failure_count(); i-- > 0;)
        if (failures()[i].repeats && failures()[i].repeats == failures()[i].repeats_failed)
            chosen = &failures()[i];
    char **words = command_for(seed_of(chosen->run));
    buffer line = {0};
    buffer_printf(&line, SEED_VARIABLE "=%" PRIu32, seed_of(chosen->run));
    if (work.errors.indices.size || work.errors.not_finite || work.errors.malformed)
        buffer_add_string(&line, " " ERRORS_VARIABLE "=/dev/null");
    for (char **word = words; *word; word++) {
        buffer_add_string(&line, " ");
        add_shell_word(&line, *word);
    }
    json_t *text = json_for_argument(line.data);
    buffer_free(&line);
    free_words(words);
    return text;
}

static const char *find_cause(size_t runs) {
    for (size_t i = 0; i < failure_count(); i++)
        if (failures()[i].repeats_failed < failures()[i].repeats)
            return "nondeterminism";
    return failure_count() == 0 ? NULL : failure_count() == runs ? "always" : "seed";
}

static json_t *describe_trials(size_t runs) {
    size_t failed = failure_count();
    json_t *seeds = must_have(json_array()), *details = must_have(json_array());
    for (size_t i = 0; i < failed; i++) {
        json_push(seeds, json_integer(seed_of(failures()[i].run)));
        json_push(details, describe_failure(&failures()[i]));
    }
    return must_have(
        json_pack("{sI sI sf s[ff] sf so ss? so so so sI}", "runs", (json_int_t)runs, "failures",
                  (json_int_t)failed, "rate", (double)failed / (double)runs, "interval",
                  rate_lower_bound(failed, runs, 0.025), rate_upper_bound(failed, runs, 0.025), "upper_bound",
                  rate_upper_bound(failed, runs, 0.05), "failing_seeds", seeds, "cause", find_cause(runs),
                  "repeat", failed ? repeat_command() : json_null(), "failed", details, "tolerance",
                  errors_conclude(&work.errors, work.false_failures), "seed", (json_int_t)work.list));
}

static uint32_t choose_list(const char *given) {
    uint32_t list;
    if (!given && getrandom(&list, sizeof list, 0) != sizeof list)
        fail_with_errno("draw", "a random seed");
    if (!given)
        return list & SEED_MASK;
    if (given[strspn(given, "0123456789")] || strtod(given, NULL) > UINT32_MAX)
        fail(EXIT_BAD_INPUT, "--seed takes a whole number below 2^32, not '%s'", given);
    return (uint32_t)strtoul(given, NULL, 10);
}

static size_t usable_cores(void) {
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.isa = "portable"; /* LOCKSTEP_ISA is the command's business */
    check(ls_layout_resolve(&layout));
    return (size_t)layout.threads;
}

static void read_settings(const flaky_settings *given) {
    if (!given->runs)
        fail(EXIT_BAD_INPUT, "flaky needs -n, the number of runs; usage: lockstep flaky -n N -- COMMAND...");
    if (given->runs > MOST_RUNS || given->jobs > MOST_JOBS || given->repeats > MOST_REPEATS)
        fail(EXIT_BAD_INPUT, "-n can be at most %d, --jobs %d and --repeats %d", MOST_RUNS, MOST_JOBS,
             MOST_REPEATS);
    work.given = given;
    work.jobs = given->jobs ? (size_t)given->jobs : usable_cores();
    work.repeats = given->repeats ? (size_t)given->repeats : USUAL_REPEATS;
    work.time_limit = given->time_limit ? given->time_limit : USUAL_TIME_LIMIT;
    work.list = choose_list(given->seed);
    work.false_failures =
        flag_parse_number("--false-failures", given->false_failures ? given->false_failures : "1e-5");
    if (work.false_failures < 1e-12 || work.false_failures > 0.1)
        fail(EXIT_BAD_INPUT, "--false-failures takes a rate from 1e-12 to 0.1, not %s",
             given->false_failures);
}

json_t *run_trials(const flaky_settings *given) {
    read_settings(given);
    observations_init(&work.errors.seen);
    work.slots = allocate(work.jobs, sizeof *work.slots);
    work.folder = make_work_folder(given->logs, "lockstep-flaky");
    children_begin(tidy);
    run_all("Running", (size_t)given->runs, first_time);
    if (failure_count())
        qsort(failures(), failure_count(), sizeof(failure), by_run);
    run_all("Repeating", (failure_count() < REPEATED_SEEDS ? failure_count() : REPEATED_SEEDS) * work.repeats,
            again);
    children_end();

    json_t *result = describe_trials((size_t)given->runs);
    errors_free(&work.errors);
    buffer_free(&work.failures);
    free(work.slots);
    free(work.folder);
    return result;
}
