#include "device/cpu/profile.h"

#include "device/cpu/arithmetic.h"
#include "device/cpu/peak.h"
#include "device/launch_name.h"

#include <pthread.h>
#include <stdlib.h>

static const double LEAST_SHARE = 0.002; /* of the time, for a line of its own */

/* All the launches of one name in one stage, or a sum of such. */
typedef struct tally {
    ls_label name;
    size_t stage, calls;
    double seconds, thread_seconds, arithmetic;
} tally;

struct ls_profile {
    pthread_mutex_t lock;
    tally *tallies;
    size_t count, capacity;
    double started, ended;     /* the first launch, and the last */
    const ls_kernels *kernels; /* and the threads, of the widest device */
    size_t threads;
};

ls_status ls_profile_create(ls_profile **out) {
    LS_REQUIRE(out);
    *out = ls_alloc(1, sizeof **out);
    if (!*out)
        return ls_fail_nomem();
    pthread_mutex_init(&(*out)->lock, NULL);
    return LS_OK;
}

void ls_profile_free(ls_profile *profile) {
    if (!profile)
        return;
    pthread_mutex_destroy(&profile->lock);
    ls_free(profile->tallies);
    ls_free(profile);
}

static void add_up(tally *sum, const tally *part) {
    sum->calls += part->calls;
    sum->seconds += part->seconds;
    sum->thread_seconds += part->thread_seconds;
    sum->arithmetic += part->arithmetic;
}

static ls_status record(ls_profile *profile, const tally *one, ls_timed_launch timed) {
    if (profile->count == 0)
        profile->started = timed.started;
    profile->ended = timed.ended;
    if (ls_pool_threads(timed.host->pool) >= profile->threads) {
        profile->threads = ls_pool_threads(timed.host->pool);
        profile->kernels = timed.host->kernels;
    }
    for (size_t i = 0; i < profile->count; i++) {
        tally *known = &profile->tallies[i];
        if (known->stage == one->stage && strcmp(known->name.text, one->name.text) == 0) {
            add_up(known, one);
            return LS_OK;
        }
    }
    LS_TRY(LS_RESERVE(profile->tallies, profile->capacity, profile->count + 1));
    profile->tallies[profile->count++] = *one;
    return LS_OK;
}

ls_status ls_profile_add(ls_profile *profile, ls_timed_launch timed) {
    double seconds = timed.ended - timed.started;
    tally one = {.name = ls_launch_name(timed.launch),
                 .stage = timed.stage,
                 .calls = 1,
                 .seconds = seconds,
                 .thread_seconds = seconds * (double)ls_pool_threads(timed.host->pool),
                 .arithmetic = ls_launch_arithmetic(timed.host, timed.launch)};
    pthread_mutex_lock(&profile->lock);
    ls_status status = record(profile, &one, timed);
    pthread_mutex_unlock(&profile->lock);
    return status;
}

typedef struct table {
    ls_line_writer *write;
    void *user;
    double seconds, peak; /* of all launches, and of one thread */
} table;

static void write_row(const table *out, const tally *row) {
    ls_label line = {""};
    ls_label_add(&line, "%9zu %10.2f %5.1f%%", row->calls, row->seconds * 1e3,
                 row->seconds / out->seconds * 100);
    if (row->arithmetic > 0)
        ls_label_add(&line, " %8.1f %4.0f%%", row->arithmetic / row->seconds * 1e-9,
                     row->arithmetic / row->thread_seconds / out->peak * 100);
    else
        ls_label_add(&line, "%15s", "");
    ls_label_add(&line, "  %s", row->name.text);
    out->write(out->user, line.text);
}

/* Writes the rows of the stage that `first` is in, and returns the end of them. */
static const tally *write_stage(const table *out, const tally *first, const tally *end, bool only) {
    tally sum = {.stage = first->stage}, rest = {.name = {"others"}};
    for (; first < end && first->stage == sum.stage; first++) {
        add_up(&sum, first);
        if (first->seconds >= LEAST_SHARE * out->seconds)
            write_row(out, first);
        else
            add_up(&rest, first);
    }
    if (rest.calls)
        write_row(out, &rest);
    if (only)
        return first;
    if (sum.stage)
        ls_label_add(&sum.name, "in stage %zu", sum.stage);
    else
        ls_label_add(&sum.name, "outside the stages");
    write_row(out, &sum);
    out->write(out->user, "");
    return first;
}

static int by_stage_and_time(const void *a, const void *b) {
    const tally *first = a, *second = b;
    if (first->stage != second->stage)
        return first->stage < second->stage ? -1 : 1;
    return (first->seconds < second->seconds) - (first->seconds > second->seconds);
}

static ls_status report(ls_profile *profile, table out) {
    if (profile->count == 0)
        return LS_OK;
    LS_TRY(ls_measure_peak(profile->kernels, profile->threads, &out.peak));
    out.peak /= (double)profile->threads;
    qsort(profile->tallies, profile->count, sizeof *profile->tallies, by_stage_and_time);
    const tally *first = profile->tallies, *end = first + profile->count;
    tally all = {.name = {"in all"}};
    for (const tally *row = first; row < end; row++)
        add_up(&all, row);
    out.seconds = all.seconds;
    out.write(out.user, "    calls         ms  share  GFLOP/s  peak  launch");
    for (const tally *row = first; row < end;)
        row = write_stage(&out, row, end, first->stage == end[-1].stage);
    write_row(&out, &all);
    ls_label line = {""};
    ls_label_add(
        &line,
        "From the first launch to the last: %.2f ms. The FMA peak: %.1f GFLOP/s a thread, on %zu with %s.",
        (profile->ended - profile->started) * 1e3, out.peak * 1e-9, profile->threads, profile->kernels->name);
    out.write(out.user, line.text);
    return LS_OK;
}

ls_status ls_profile_report(ls_profile *profile, ls_line_writer *write, void *user) {
    LS_REQUIRE(profile);
    pthread_mutex_lock(&profile->lock);
    ls_status status = write ? report(profile, (table){.write = write, .user = user}) : LS_OK;
    if (status == LS_OK)
        profile->count = profile->threads = 0;
    pthread_mutex_unlock(&profile->lock);
    return status;
}
