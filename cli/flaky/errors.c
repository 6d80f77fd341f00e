#include "flaky/errors.h"

#include "message.h"
#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_LINE = 1024
};

#define SPACES " \t\r\n"

static bool is_comment(const char *line) {
    line += strspn(line, SPACES);
    return !*line || *line == '#';
}

/* Two numbers, with spaces or a comma between them. */
static bool read_pair(const char *line, double *actual, double *expected) {
    char *first_end, *end;
    *actual = strtod(line, &first_end);
    const char *second = first_end + strspn(first_end, SPACES);
    second += *second == ',';
    *expected = strtod(second, &end);
    return first_end > line && second > first_end && end > second && is_comment(end);
}

void errors_read(reported_errors *all, const char *path, size_t run, uint32_t seed) {
    FILE *file = all->malformed ? NULL : fopen(path, "re");
    if (!file)
        return;
    run_scores scores = {0};
    bool has_pairs = false, finite = true;
    char line[LONGEST_LINE + 2];
    for (uint64_t number = 1; !all->malformed && fgets(line, sizeof line, file); number++) {
        double actual, expected;
        all->malformed = strlen(line) > LONGEST_LINE;
        if (!all->malformed && is_comment(line))
            continue;
        if (all->malformed || !read_pair(line, &actual, &expected)) {
            all->malformed = true;
            warning("$" ERRORS_VARIABLE " of seed %" PRIu32 ", line %" PRIu64
                    ": \"%.*s\" is not an actual and an expected number, such as \"0.51 0.5\"",
                    seed, number, (int)fmin((double)strcspn(line, "\r\n"), 60), line);
        } else if (isfinite(actual - expected)) {
            observe(&all->seen, run, &scores, actual, expected);
        } else {
            finite &= actual == expected || (isnan(actual) && isnan(expected));
        }
        has_pairs = true;
    }
    fclose(file);
    all->not_finite += !finite;
    if (has_pairs && finite) {
        buffer_add(&all->scores, &scores, sizeof scores);
        buffer_add(&all->indices, &run, sizeof run);
    }
}

static void add_proposal(json_t *result, const reported_errors *all, size_t count, double rate) {
    static const char *const bases[] = {[BASIS_OBSERVED] = "observed",
                                        [BASIS_EXTRAPOLATED] = "extrapolated",
                                        [BASIS_LARGEST_SEEN] = "largest_seen"};
    double *scratch = allocate(count, sizeof *scratch);
    tolerance found = propose_tolerance(&all->seen, (const void *)all->scores.data,
                                        (const void *)all->indices.data, count, rate, scratch);
    free(scratch);
    if (!isfinite(found.atol) || !isfinite(found.rtol)) {
        json_put(result, "why_none", json_string("the errors are too widely spread to bound"));
        return;
    }
    json_put(result, "atol", json_real(found.atol));
    json_put(result, "rtol", json_real(found.rtol));
    json_put(result, "basis", json_string(bases[found.basis]));
    json_put(result, "proven_rate", json_real(found.proven_rate));
    json_put(result, "headroom", json_figure(found.headroom));
}

json_t *errors_conclude(const reported_errors *all, double rate) {
    size_t count = all->indices.size / sizeof(size_t), runs = count + all->not_finite;
    if (runs == 0 && !all->malformed)
        return json_null();
    json_t *result = must_have(
        json_pack("{sI sf sn sn}", "runs", (json_int_t)runs, "false_failure_rate", rate, "atol", "rtol"));
    if (all->malformed)
        json_put(result, "why_none", json_string("a run's $" ERRORS_VARIABLE " is malformed"));
    else if (all->not_finite)
        json_put(
            result, "why_none",
            json_sprintf("%zu run%s had a NaN or an infinity on one side only, which no tolerance passes",
                         all->not_finite, plural(all->not_finite)));
    else if (count < FEWEST_TOLERANCE_RUNS)
        json_put(result, "why_none",
                 json_sprintf("it takes the errors of %d runs or more, and %zu reported them",
                              FEWEST_TOLERANCE_RUNS, count));
    else
        add_proposal(result, all, count, rate);
    return result;
}

void errors_free(reported_errors *all) {
    buffer_free(&all->scores);
    buffer_free(&all->indices);
}
