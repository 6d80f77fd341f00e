/* How many threads there are, and how they share work. */
#include "core/cores.h"
#include "core/pool.h"
#include "core/split.h"
#include "support/test.h"

#include <sched.h>
#include <stdatomic.h>

static void write_text(const char *name, const char *text) {
    scratch_file(name, text, strlen(text));
}

static size_t quota_for(const char *membership, const char *mount) {
    ls_path file = scratch_file("membership", membership, strlen(membership)), root = scratch_path(mount);
    return ls_cgroup_cores(file.text, root.text);
}

static void a_containers_quota_limits_the_cores(void **state) {
    (void)state;
    write_text("v2/pod/job/cpu.max", "max 100000\n");
    assert_int_equal(quota_for("0::/pod/job\n", "v2"), SIZE_MAX);
    write_text("v2/pod/cpu.max", "250000 100000\n");
    assert_int_equal(quota_for("0::/pod/job\n", "v2"), 3);
    write_text("v2/cpu.max", "200000 100000\n");
    assert_int_equal(quota_for("0::/\n", "v2"), 2);

    const char *version_1 = "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n";
    write_text("v1/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_text("v1/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota_for(version_1, "v1"), SIZE_MAX);
    write_text("v1/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(quota_for(version_1, "v1"), 1);
}

static void affinity_limits_the_cores(void **state) {
    (void)state;
    cpu_set_t usual, one;
    assert_int_equal(sched_getaffinity(0, sizeof usual, &usual), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    size_t cores = ls_usable_cores();
    assert_int_equal(sched_setaffinity(0, sizeof usual, &usual), 0);
    assert_int_equal(cores, 1);
}

enum {
    THREADS = 5,
    MOST_TASKS = 40
};

typedef struct tally {
    int runs[MOST_TASKS];
    atomic_int busy[THREADS], clashes;
} tally;

static void count_run(void *job, size_t index, size_t thread) {
    tally *seen = job;
    seen->clashes += seen->busy[thread]++;
    seen->runs[index]++;
    seen->busy[thread]--;
}

static void every_task_runs_once_whether_workers_spin_or_sleep(void **state) {
    (void)state;
    ls_pool *pool;
    assert_ok(ls_pool_create(&pool, THREADS));
    for (size_t round = 0; round < 3000; round++) {
        tally seen = {0};
        size_t count = round % MOST_TASKS;
        ls_pool_run(pool, count, count_run, &seen);
        for (size_t i = 0; i < MOST_TASKS; i++)
            assert_int_equal(seen.runs[i], i < count);
        assert_int_equal(seen.clashes, 0);
        if (round % 7 == 0)
            ls_pool_rest(pool);
    }
    ls_pool_free(pool);
}

/* A band's blocks come from left to right. */
static void assert_blocks_cover(const ls_blocks *blocks) {
    struct {
        ls_range rows;
        size_t covered;
    } bands[500] = {0};
    for (size_t i = 0; i < blocks->count; i++) {
        ls_range rows, columns;
        size_t band = ls_product_block_at(blocks, i, &rows, &columns);
        assert_in_range(band, 0, LS_MIN(blocks->bands, LS_COUNT(bands)) - 1);
        assert_true(columns.begin == bands[band].covered && columns.begin % 16 == 0 && rows.begin % 6 == 0);
        assert_true(columns.begin == 0 || memcmp(&rows, &bands[band].rows, sizeof rows) == 0);
        assert_in_range(rows.end - rows.begin, 1, 96);
        assert_in_range(columns.end - columns.begin, 1, 384);
        bands[band].rows = rows;
        bands[band].covered = columns.end;
    }
    size_t row = 0;
    for (size_t band = 0; band < blocks->bands; row = bands[band++].rows.end)
        assert_true(bands[band].rows.begin == row && bands[band].covered == blocks->n);
    assert_int_equal(row, blocks->m);
}

static void a_products_blocks_cover_it_and_keep_their_limits(void **state) {
    (void)state;
    for (size_t threads = 1; threads <= 64; threads += 1 + threads / 3) {
        for (size_t m = 1; m < 3000; m += 1 + m / 9) {
            for (size_t n = 1; n < 3000; n += 1 + n / 2) {
                ls_blocks blocks = ls_product_blocks(m, n, 500, 96, 384, threads);
                assert_blocks_cover(&blocks);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_containers_quota_limits_the_cores),
        cmocka_unit_test(affinity_limits_the_cores),
        cmocka_unit_test(every_task_runs_once_whether_workers_spin_or_sleep),
        cmocka_unit_test(a_products_blocks_cover_it_and_keep_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
