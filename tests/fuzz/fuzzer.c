/* libFuzzer's entry points. tools/fuzz.sh sets the variables. Time is CPU time, so a busy or suspended
 * machine neither shortens a run nor looks like a hang. */
#include "fuzz/fuzz.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

enum {
    MOST_SECONDS_FOR_AN_INPUT = 20,
    RESTART_KIBIBYTES = 2 << 20 /* each error of the command leaves its memory behind */
};

static const fuzz_target *chosen;
static long budget;

static void add_to_corpus(const fuzz_target *target, const char *path, ls_text bytes, bool is_seed) {
    (void)target, (void)path, (void)is_seed;
    static int count;
    ls_path name;
    assert_ok(ls_path_format(&name, "%s/seed-%d", getenv("FUZZ_CORPUS"), count++));
    FILE *file = fopen(name.text, "wbe");
    FUZZ_CHECK(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

static void on_hang(int number) {
    (void)number;
    abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerInitialize(int *count, char ***arguments) { /* NOLINT(readability-non-const-parameter) */
    (void)count, (void)arguments;
    const char *name = getenv("FUZZ_TARGET"), *seconds = getenv("FUZZ_SECONDS");
    for (const fuzz_target *const *each = fuzz_targets; *each; each++)
        if (!name)
            puts((*each)->name);
        else if (strcmp((*each)->name, name) == 0)
            chosen = *each;
    if (!chosen)
        exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
    if (getenv("FUZZ_CORPUS"))
        fuzz_each_input(chosen, add_to_corpus);
    budget = seconds ? strtol(seconds, NULL, 10) : 0;
    signal(SIGPROF, on_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS_FOR_AN_INPUT}, NULL);
    fuzz_run(chosen, (ls_text){(const char *)data, size});
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    struct rusage used = {0};
    getrusage(RUSAGE_SELF, &used);
    long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec +
                   (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000000;
    if (budget > 0 && (seconds >= budget || used.ru_maxrss > RESTART_KIBIBYTES)) {
        fprintf(stderr, "stat::cpu_seconds: %ld\n", seconds);
        budget = 0;
        raise(SIGUSR1); /* which asks libFuzzer to end */
    }
    return 0;
}
