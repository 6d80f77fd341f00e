/* A pipeline's timetable, its memory, and how it fails. */
#include "support/task_runs.h"
#include "train/trainer.h"

#include <sched.h>
#include <stdlib.h>

enum {
    STAGES = 3,
    LAUNCHES = 2
};

/* Timetables. */

static double replayed(ls_order order, size_t stages, size_t chunks) {
    bool defers = order == LS_ORDER_DEFERRED;
    ls_timetable table = {order, stages, chunks, .backward = true, .deferring = chunks};
    ls_launch_tally launches[LS_MAX_PIPELINE][LAUNCHES] = {0};
    ls_duty_costs costs[LS_MAX_PIPELINE];
    for (size_t stage = 0; stage < stages; stage++) {
        table.tallies[stage] =
            (ls_stage_tally){.launches = defers ? LAUNCHES : 0, .deferred = launches[stage]};
        costs[stage] = (ls_duty_costs){{1, defers ? 1 : 2, 1}};
    }
    double time = ls_timetable_replay(&table, costs);
    for (size_t stage = 0; stage < stages; stage++)
        assert_int_equal(ls_timetable_take(&table, stage).duty, LS_DUTY_NONE);
    return time;
}

/* With even stages, 1F1B loses one whole visit for each stage after the first. No order can lose less than
 * one forward pass for each, and deferring reaches that once there are chunks enough to fill the gaps. */
static void bubbles_are_those_of_the_theory(void **state) {
    (void)state;
    for (size_t stages = 1; stages <= 5; stages++)
        for (size_t chunks = 1; chunks <= 16; chunks++) {
            double plain = 3 * (double)(chunks + stages - 1), least = (double)(3 * chunks + stages - 1);
            assert_true(replayed(LS_ORDER_1F1B, stages, chunks) == plain);
            assert_true(replayed(LS_ORDER_FILL_DRAIN, stages, chunks) <= plain);
            double deferred = replayed(LS_ORDER_DEFERRED, stages, chunks);
            assert_true(chunks >= 2 * stages - 1 ? deferred == least : deferred <= plain);
        }
}

static void deferred_launches_merge_the_chunks_that_await_them(void **state) {
    (void)state;
    ls_launch_tally launches[LAUNCHES] = {{.summed = 4}, {.summed = 1}};
    ls_timetable table = {
        LS_ORDER_DEFERRED, 1, 4, .backward = true, .deferring = 4, .tallies = {{4, 4, LAUNCHES, launches}}};
    ls_stint stint = ls_timetable_take(&table, 0);
    assert_true(stint.duty == LS_DUTY_WEIGHTS && stint.launch == 1);
    assert_true(stint.chunks.begin == 1 && stint.chunks.end == 4);
}

/* The first stage has one backward pass to go, and the second has finished. */
static void a_finished_stage_takes_the_launches_that_can_move(void **state) {
    (void)state;
    ls_launch_tally launches[LAUNCHES] = {{0}, {.summed = 1, .movable = true}};
    ls_timetable table = {LS_ORDER_DEFERRED,
                          2,
                          4,
                          .backward = true,
                          .deferring = 4,
                          .tallies = {{4, 3, LAUNCHES, launches}, {.forward = 4, .backward = 4}}};
    ls_stint helped = ls_timetable_take(&table, 1);
    assert_true(helped.duty == LS_DUTY_WEIGHTS && helped.owner == 0 && helped.launch == 1);
    assert_true(helped.chunks.begin == 1 && helped.chunks.end == 3);
    ls_timetable_finish(&table, ls_timetable_take(&table, 0));
    ls_stint own = ls_timetable_take(&table, 0);
    assert_true(own.duty == LS_DUTY_WEIGHTS && own.launch == 0);
    ls_timetable_finish(&table, own);
    assert_int_equal(ls_timetable_take(&table, 0).duty, LS_DUTY_NONE); /* never one launch twice at a time */
    ls_timetable_finish(&table, helped);
    helped = ls_timetable_take(&table, 1);
    assert_true(helped.launch == 1 && helped.chunks.begin == 3 && helped.chunks.end == 4);
    ls_timetable_finish(&table, helped);
    assert_int_equal(ls_timetable_take(&table, 1).duty, LS_DUTY_NONE);
}

static void a_heavy_block_gets_a_stage_of_its_own(void **state) {
    (void)state;
    ls_duty_costs costs[] = {{{1, 1}}, {{1, 1}}, {{1, 1}}, {{3, 3}}, {{1, 1}}, {{1, 1}}};
    for (ls_balance_kind kind = LS_BALANCE_TIME; kind <= LS_BALANCE_MEMORY; kind++) {
        ls_balance balance = {kind, .cuts.stages = STAGES, .costs = costs, .blocks = LS_COUNT(costs)};
        assert_ok(ls_balance_choose(&balance, &(ls_timetable){LS_ORDER_1F1B, STAGES, 12, .backward = true}));
        assert_string_equal(balance.text, "3,1,2");
    }
}

/* Trainers. Their 2 layers and head are 5 blocks, and their samples have 8 tokens each. */

static int set_up(void **state) {
    plan_set_up(state);
    use_task("lm", "architectures/gpt2", "texts");
    plan.recipe.max_length = 8;
    plan.recipe.max_steps = 4;
    plan.recipe.batch_size = 8;
    plan.recipe.group_size = 1;
    plan.layout.stages = STAGES;
    plan.layout.balance = "2,2,1";
    return 0;
}

static void eight_groups_in_three_chunks_are_three_three_and_two(void **state) {
    (void)state;
    plan.layout.chunks = 3;
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_step(trainer));
    assert_memory_equal(trainer->pipeline->flow.bounds, ((size_t[]){0, 3, 6, 8}), 4 * sizeof(size_t));
    ls_trainer_free(trainer);
}

static void a_deferring_pipeline_starts_and_ends_with_small_chunks(void **state) {
    (void)state;
    plan.recipe.batch_size = 16;
    plan.layout.chunks = 8;
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_step(trainer));
    assert_memory_equal(trainer->pipeline->flow.bounds, ((size_t[]){0, 1, 3, 5, 8, 11, 13, 15, 16}),
                        9 * sizeof(size_t));
    assert_int_equal(ls_pipeline_largest_chunk(trainer->pipeline, 16), 3);
    assert_int_equal(ls_pipeline_largest_chunk(trainer->pipeline, 56), 9); /* as 55 groups have */
    ls_trainer_free(trainer);
}

/* What is really held, after a step of chunks of one sample. */
static size_t activations(const char *order, int32_t chunks) {
    plan.layout.pipeline = order;
    plan.recipe.batch_size = plan.layout.chunks = chunks;
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_step(trainer));
    const ls_pipeline *pipeline = trainer->pipeline;
    size_t bytes = 0;
    for (const ls_pipeline_stage *stage = pipeline->stages; stage < pipeline->stages + pipeline->table.stages;
         stage++) {
        bytes += stage->stash_bytes;
        for (size_t i = 0; i < stage->in_flight; i++)
            bytes += stage->frames[i].arena_bytes;
    }
    for (size_t i = 0; i < pipeline->most_chunks; i++)
        bytes += pipeline->flow.rooms[i].capacity;
    assert_in_range(trainer->progress.activation_bytes, bytes / 2, bytes);
    ls_trainer_free(trainer);
    return bytes;
}

static void under_1f1b_memory_follows_the_stages_and_not_the_chunks(void **state) {
    (void)state;
    size_t three_stages = activations("1f1b", 4);
    assert_int_equal(activations("1f1b", 12), three_stages);
    assert_true(activations("fill-drain", 12) > 2 * activations("fill-drain", 4));
    plan.layout.stages = 2;
    plan.layout.balance = "2,3";
    assert_true(activations("1f1b", 12) < three_stages);
}

static void a_memory_limit_is_met_or_refused(void **state) {
    (void)state;
    plan.layout.max_memory = 1 << 20;
    ls_trainer *trainer;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "even with recomputation");
    plan.layout.max_memory = strtoull(strstr(ls_last_error(), "needs ") + strlen("needs "), NULL, 10) << 20;
    hash_text limited = hash_after_fit(new_trainer());
    plan.layout = (ls_layout){sizeof plan.layout, .threads = 1};
    assert_string_equal(limited.text, hash_after_fit(new_trainer()).text);
}

static void what_cannot_work_is_refused_with_what_would(void **state) {
    (void)state;
    static const struct {
        ls_layout layout;
        const char *words;
    } cases[] = {
        {{.stages = 6}, "use at most 5"},
        {{.stages = 33}, "from 1 to 32"},
        {{.stages = 2, .chunks = 9}, "use at most 8"},
        {{.stages = 2, .chunks = 2, .micro_batch = 4}, "give only one"},
        {{.stages = 2, .balance = "4,4"}, "has 5 blocks to share out and each stage needs one; try 3,2"},
        {{.stages = 2, .balance = "5,0"}, "try 3,2"},
        {{.stages = 2, .balance = "1,1,3"}, "2 numbers of blocks"},
        {{.stages = 2, .balance = "-1,6"}, "time, memory, or 2 numbers"},
        {{.stages = 2, .pipeline = "gpipe"}, "use fill-drain, 1f1b or deferred"},
        {{.balance = "3,2"}, "ask for 2 or more stages"},
        {{.recompute_except_last = true}, "needs a pipeline"},
    };
    ls_trainer *trainer;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        plan.layout = cases[i].layout;
        plan.layout.size = sizeof plan.layout;
        assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, cases[i].words);
    }
    plan.layout = (ls_layout){sizeof plan.layout, .stages = 2};
    plan.recipe.group_size = 8;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "a batch of at least 16");
}

static struct {
    ls_status (*launch)(ls_device *device, const ls_launch *launch);
    const ls_pipeline_stage *stages;
    atomic_bool came;
} help;

/* The first of two stages starts on none of its deferred launches until the second has taken one. */
static ls_status launch_once_helped(ls_device *device, const ls_launch *launch) {
    const ls_frame *second = &help.stages[1].deferring;
    if (launch->pass == &second->pass && second->weights == &help.stages[0].weights)
        help.came = true;
    while (launch->pass == &help.stages[0].deferring.pass && !help.came)
        sched_yield();
    return help.launch(device, launch);
}

static void help_with_deferred_launches_keeps_the_bits(void **state) {
    (void)state;
    plan.layout.stages = 2;
    plan.layout.balance = "4,1";
    ls_trainer *trainer = new_trainer();
    help.stages = trainer->pipeline->stages;
    help.launch = help.stages[0].device->launch;
    help.stages[0].device->launch = help.stages[1].device->launch = launch_once_helped;
    hash_text helped = hash_after_fit(trainer);
    assert_true(help.came);
    plan.layout = (ls_layout){sizeof plan.layout, .threads = 1};
    assert_string_equal(helped.text, hash_after_fit(new_trainer()).text);
}

/* One stage's device, with a mishap after so many launches. */
static struct {
    ls_status (*launch)(ls_device *device, const ls_launch *launch);
    size_t launches_left;
    ls_trainer *to_cancel; /* NULL: the launch fails */
} mishap;

static ls_status launch_until_mishap(ls_device *device, const ls_launch *launch) {
    if (mishap.launches_left-- != 0)
        return mishap.launch(device, launch);
    if (!mishap.to_cancel)
        return ls_fail(LS_ERR_NOMEM, "the device is full");
    ls_trainer_cancel(mishap.to_cancel);
    return mishap.launch(device, launch);
}

static void meet_mishap(ls_trainer *trainer, size_t stage, size_t launches, bool cancels) {
    ls_device *device = trainer->pipeline->stages[stage].device;
    mishap.launch = device->launch;
    mishap.launches_left = launches;
    mishap.to_cancel = cancels ? trainer : NULL;
    device->launch = launch_until_mishap;
    assert_fails(ls_trainer_backward(trainer), cancels ? LS_ERR_CANCELLED : LS_ERR_NOMEM,
                 cancels ? "cancelled" : "the device is full");
    device->launch = mishap.launch;
}

static void a_failure_or_cancellation_in_one_stage_stops_all_and_leaves_no_trace(void **state) {
    (void)state;
    static const char *const orders[] = {"fill-drain", "1f1b", "deferred"};
    hash_text wanted = hash_after_fit(new_trainer());
    for (size_t order = 0; order < LS_COUNT(orders); order++) {
        plan.layout.pipeline = orders[order];
        ls_trainer *trainer = new_trainer();
        for (size_t stage = 0; stage < STAGES; stage++) {
            for (size_t launches = 0; launches < 40; launches += 13) {
                meet_mishap(trainer, stage, launches, false);
                meet_mishap(trainer, stage, launches, true);
            }
            assert_ok(ls_trainer_step(trainer));
        }
        assert_string_equal(hash_after_fit(trainer).text, wanted.text);
    }
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bubbles_are_those_of_the_theory),
        cmocka_unit_test(deferred_launches_merge_the_chunks_that_await_them),
        cmocka_unit_test(a_finished_stage_takes_the_launches_that_can_move),
        cmocka_unit_test(a_heavy_block_gets_a_stage_of_its_own),
        TEST(eight_groups_in_three_chunks_are_three_three_and_two),
        TEST(a_deferring_pipeline_starts_and_ends_with_small_chunks),
        TEST(under_1f1b_memory_follows_the_stages_and_not_the_chunks),
        TEST(a_memory_limit_is_met_or_refused),
        TEST(what_cannot_work_is_refused_with_what_would),
        TEST(help_with_deferred_launches_keeps_the_bits),
        TEST(a_failure_or_cancellation_in_one_stage_stops_all_and_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
