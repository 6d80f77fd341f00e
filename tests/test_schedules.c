/* Learning-rate schedules. */
#include "optim/schedule.h"
#include "support/models.h"

#include <math.h>

static void schedules_follow_transformers_and_pytorch(void **state) {
    (void)state;
    json_t *recorded = load_json(LS_FIXTURES, "optimizers.json"),
           *cases = json_object_get(recorded, "schedules");
    assert_int_equal(json_array_size(cases), 10);
    for (size_t c = 0; c < json_array_size(cases); c++) {
        const json_t *run = json_array_get(cases, c), *factors = json_object_get(run, "factors");
        ls_schedule schedule = {.name = json_string_value(json_object_get(run, "name")),
                                .warmup_steps = json_integer_value(json_object_get(run, "warmup_steps")),
                                .total_steps = (int64_t)json_array_size(factors),
                                .decay_every = json_integer_value(json_object_get(run, "decay_every")),
                                .decay_factor = json_number_value(json_object_get(run, "decay_factor"))};
        assert_ok(ls_schedule_prepare(&schedule));
        for (int64_t step = 0; step < schedule.total_steps; step++)
            assert_close(ls_schedule_factor(&schedule, step),
                         json_number_value(json_array_get(factors, (size_t)step)), 1e-15, schedule.name);
    }
    json_decref(recorded);
}

static void a_factor_stays_from_zero_to_one_past_the_end_and_after_a_long_warm_up(void **state) {
    (void)state;
    const char *const names[] = {"constant", "linear", "cosine", "step", "inverse_sqrt"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        for (int64_t warmup = 0; warmup < 8; warmup++) {
            ls_schedule schedule = {names[i], warmup, .total_steps = 5, .decay_every = 1,
                                    .decay_factor = 0.5};
            assert_ok(ls_schedule_prepare(&schedule));
            for (int64_t step = 0; step < 12; step++)
                assert_close(ls_schedule_factor(&schedule, step), 0.5, 0.5, names[i]);
        }
}

static void bad_schedules_are_refused(void **state) {
    (void)state;
    struct {
        ls_schedule schedule;
        const char *words;
    } bad[] = {
        {{"linear", .warmup_steps = -1, .total_steps = 5}, "the warm-up is -1"},
        {{"cosine", .total_steps = 0}, "has 0 steps"},
        {{"step", .total_steps = 5, .decay_factor = 0.5}, "decays every 0 steps"},
        {{"step", .total_steps = 5, .decay_every = 1}, "decay factor is 0;"},
        {{"step", .total_steps = 5, .decay_every = 1, .decay_factor = 2}, "decay factor is 2;"},
        {{"step", .total_steps = 5, .decay_every = 1, .decay_factor = NAN}, "decay factor is nan;"},
    };
    for (size_t i = 0; i < LS_COUNT(bad); i++)
        assert_fails(ls_schedule_prepare(&bad[i].schedule), LS_ERR_ARGUMENT, bad[i].words);
    assert_fails(ls_schedule_prepare(&(ls_schedule){.name = "wsd"}), LS_ERR_UNSUPPORTED, "inverse_sqrt are");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_follow_transformers_and_pytorch),
        cmocka_unit_test(a_factor_stays_from_zero_to_one_past_the_end_and_after_a_long_warm_up),
        cmocka_unit_test(bad_schedules_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
