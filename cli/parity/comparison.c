#include "parity/comparison.h"

#include "message.h"
#include "parity/differences.h"
#include "progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

interval comparison_interval(const comparison *work, quantity which) {
    return median_interval(work->ratios[which], work->count, work->plan.confidence);
}

verdict comparison_verdict(const comparison *work) {
    verdict time = judge(comparison_interval(work, TIME), work->plan.margin);
    if (isnan(work->plan.memory_margin))
        return time;
    return judge_with_memory(time, comparison_interval(work, MEMORY), work->plan.memory_margin);
}

/* Every pair is checked: a command that tunes itself may choose otherwise from one run to the next. */
static void check_settings(comparison *work, json_t *const records[SIDES], bool is_first_pair) {
    const string_list *varied = &work->given->varied;
    bool in_a = has_settings(records[SIDE_A]), in_b = has_settings(records[SIDE_B]);
    if (in_a && in_b) {
        if (!work->differences)
            work->differences = must_have(json_object());
        find_differences(work->differences, records[SIDE_A], records[SIDE_B]);
        refuse_undeclared(work->differences, varied);
    } else if (is_first_pair && (in_a || in_b)) {
        note("Only %s records its settings, so they are not compared", in_a ? "A" : "B");
    }
    if (is_first_pair)
        warn_of_unused(work->differences, varied);
}

/* A fixed pattern could fall in step with other work on the machine. */
static side toss_coin(void) {
    unsigned char byte;
    if (getentropy(&byte, sizeof byte) != 0)
        fail_with_errno("get", "random bits");
    return byte & 1 ? SIDE_B : SIDE_A;
}

/* Returns false if time ran out first. */
static bool run_pair(comparison *work, const progress *meter, bool is_first_pair, pair *out) {
    json_t *records[SIDES] = {NULL, NULL};
    out->first = toss_coin();
    for (int turn = 0; turn < SIDES && !work->out_of_time; turn++) {
        side which = (out->first + turn) % SIDES;
        double left = work->plan.max_seconds - progress_seconds(meter);
        work->out_of_time =
            left <= 0 || !run_side(work->given, which, left, out->figures[which], &records[which]);
    }
    if (!work->out_of_time)
        check_settings(work, records, is_first_pair);
    json_decref(records[SIDE_A]);
    json_decref(records[SIDE_B]);
    return !work->out_of_time;
}

static void add_pair(comparison *work, const pair *latest) {
    if (work->count == work->capacity) {
        work->capacity = 2 * work->capacity + 64;
        work->pairs = must_have(realloc(work->pairs, work->capacity * sizeof *work->pairs));
        for (quantity which = 0; which < QUANTITIES; which++)
            work->ratios[which] = must_have(realloc(work->ratios[which], work->capacity * sizeof(double)));
    }
    for (quantity which = 0; which < QUANTITIES; which++)
        insert_sorted(work->ratios[which], work->count,
                      latest->figures[SIDE_B][which] / latest->figures[SIDE_A][which]);
    work->pairs[work->count++] = *latest;
}

static void show_progress(const comparison *work, progress *meter) {
    buffer title = {0}, detail = {0};
    interval time = comparison_interval(work, TIME);
    buffer_printf(&title, "Pair %zu:", work->count);
    buffer_printf(&detail, "time ratio %.3f", median_of(work->ratios[TIME], work->count));
    if (isfinite(time.high))
        buffer_printf(&detail, " (%.3f to %.3f)", time.low, time.high);
    double fraction = work->plan.stops_when_decided ? -1 : (double)work->count / (double)work->plan.max_pairs;
    progress_show(meter, title.data, fraction, detail.data);
    buffer_free(&title);
    buffer_free(&detail);
}

static bool wants_more(const comparison *work) {
    return work->count < work->plan.max_pairs &&
           (!work->plan.stops_when_decided || comparison_verdict(work) == VERDICT_INCONCLUSIVE);
}

comparison compare_commands(const parity_settings *given) {
    comparison work = {.given = given, .plan = plan_comparison(given)};
    progress meter = progress_start();
    pair latest;
    for (int64_t done = 0; wants_more(&work) && run_pair(&work, &meter, done == 0, &latest); done++) {
        if (done >= given->warmup)
            add_pair(&work, &latest);
        if (progress_is_due(&meter) && work.count)
            show_progress(&work, &meter);
        else if (progress_is_due(&meter))
            progress_show(&meter, "Warm-up:", -1, done + 1 < given->warmup ? "under way" : "done");
    }
    progress_clear();
    work.seconds = progress_seconds(&meter);
    return work;
}

void comparison_free(comparison *work) {
    free(work->pairs);
    for (quantity which = 0; which < QUANTITIES; which++)
        free(work->ratios[which]);
    json_decref(work->differences);
}
