/* The optimizers on a graph's parameters. */
#include "support/toy_run.h"

#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

/* The oracle is given the run's gradients, and finds their norm and clipping itself. */
static void step_oracles(const toy_run *r, oracle_tensor oracles[][LS_MAX_PARTS], size_t step) {
    static float gradients[PARAMETERS][MOST_FLOATS];
    double squares = 0;
    for (size_t i = 0; i < PARAMETERS; i++) {
        toy_gradient(r, i, gradients[i]);
        for (size_t at = 0; at < toy_size(r, i); at++)
            if (!r->weights.list[i].parameter->frozen[at / oracles[i][0].count])
                squares += (double)gradients[i][at] * gradients[i][at];
    }
    assert_close(r->gradients.norm, sqrt(squares), 2 * FLT_EPSILON * sqrt(squares), "the norm");
    double clip = fmin(1, r->gradients.max_norm / (sqrt(squares) + 1e-6));
    for (size_t i = 0; i < PARAMETERS; i++)
        for (size_t part = 0; part < r->weights.list[i].parameter->parts; part++)
            if (!r->weights.list[i].parameter->frozen[part])
                oracle_step(&oracles[i][part], &r->settings.optimizer,
                            gradients[i] + part * oracles[i][0].count, clip,
                            r->rates[i].learning_rate[part] * toy_schedule(step),
                            r->rates[i].weight_decay[part]);
}

/* A frozen part's oracle takes no step, and so allows no difference. */
static void each_saved_tensor_follows_the_oracle_or_stays_frozen(void **state) {
    float values[MOST_FLOATS];
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        toy_settings s = toy_settings_of(c / 2, 0);
        s.freeze = c % 2;
        s.decay = c % 2 ? 0 : s.decay;
        toy_run *r = toy_start(s);
        oracle_tensor oracles[PARAMETERS][LS_MAX_PARTS] = {0};
        for (size_t i = 0; i < PARAMETERS; i++)
            for (size_t parts = r->weights.list[i].parameter->parts, n = toy_size(r, i) / parts; parts-- > 0;)
                oracles[i][parts] = oracle_tensor_of(toy_weights(r, i, values) + parts * n, n);
        for (size_t step = 0; step < 100; step++) {
            assert_ok(toy_backward(r, step));
            step_oracles(r, oracles, step);
            assert_ok(ls_updater_step(&r->updater, toy_schedule(step)));
        }
        for (size_t i = 0; i < PARAMETERS; i++)
            for (size_t part = 0; part < r->weights.list[i].parameter->parts; part++)
                assert_follows_oracle(toy_weights(r, i, values) + part * oracles[i][0].count,
                                      &oracles[i][part], s.optimizer.name);
        assert_int_equal(r->updater.states[BIAS][0].buffer != NULL, !s.freeze && r->updater.state_names[0]);
        toy_stop(r);
        release_guarded(state);
    }
}

static void each_optimizer_gives_the_same_bits_under_every_layout(void **state) {
    for (size_t c = 0; c < OPTIMIZER_CASES; c++) {
        uint64_t hashes[TOY_LAYOUTS];
        for (size_t i = 0; i < TOY_LAYOUTS; i++) {
            toy_settings s = toy_settings_of(c, i);
            s.precision = (ls_float_type)(c % 3);
            s.freeze = c % 2;
            hashes[i] = toy_finish(toy_start(s), 0, 50);
            assert_int_equal(hashes[i], hashes[0]);
        }
        release_guarded(state);
    }
}

/* As a checkpoint does it: of the states, only rows with a set bit. */
static void restore(toy_run *to, const toy_run *from) {
    ls_device *device = to->frame.device;
    float values[MOST_FLOATS];
    for (size_t i = 0; i < PARAMETERS; i++) {
        const ls_weight *weight = &to->weights.list[i];
        size_t n = toy_size(to, i), row_bytes = WIDTH * sizeof *values;
        assert_ok(device->upload(device, weight->views[LS_VIEW_VALUE], toy_weights(from, i, values),
                                 n * sizeof *values));
        assert_ok(ls_weight_pack(device, weight, weight->views[LS_VIEW_VALUE]));
        for (size_t s = 0; s < LS_MAX_STATES; s++) {
            const char *bytes = (const char *)toy_fetch(from, from->updater.states[i][s], n, values);
            for (size_t row = 0; row < n / WIDTH; row++, bytes += row_bytes) {
                if (memcmp(bytes, (char[WIDTH * sizeof *values]){0}, row_bytes) == 0)
                    continue;
                assert_ok(device->upload(device, ls_operand_at(to->updater.states[i][s], row * row_bytes),
                                         bytes, row_bytes));
                if (i == TABLE)
                    to->gradients.slots[row] = LS_SLOT_IDLE;
            }
        }
    }
    to->updater.updates = from->updater.updates;
}

/* The decay ends half way, which leaves states in rows that no batch has met. */
static void unused_rows_have_the_bits_of_idle_ones_and_survive_a_resume(void **state) {
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        toy_settings s = toy_settings_of(c / 2, 0);
        s.decay = c % 2 ? 0 : s.decay;
        toy_run *unbroken = toy_start(s), *all_idle = toy_start(s), *resumed = toy_start(s);
        for (size_t id = 0; id < VOCABULARY; id++)
            all_idle->gradients.slots[id] = LS_SLOT_IDLE;
        toy_train(unbroken, 0, 4);
        toy_train(all_idle, 0, 4);
        restore(resumed, unbroken);
        toy_run *runs[] = {unbroken, all_idle, resumed};
        uint64_t hashes[LS_COUNT(runs)];
        for (size_t i = 0; i < LS_COUNT(runs); i++) {
            toy_train(runs[i], 4, 6);
            runs[i]->rates[TABLE].weight_decay[0] = 0;
            hashes[i] = toy_finish(runs[i], 6, 12);
            assert_int_equal(hashes[i], hashes[0]);
        }
        release_guarded(state);
    }
}

static bool last_page_is_mapped(const toy_run *r, size_t which) {
    ls_table_entry entry;
    assert_ok(r->frame.device->download(r->frame.device, &entry, r->gradients.table.entries, sizeof entry));
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char resident;
    assert_int_equal(
        mincore((char *)entry.states[which] + (sizeof(float) * MOST_FLOATS - 1) / page * page, 1, &resident),
        0);
    return resident & 1;
}

static void the_states_of_unused_rows_stay_untouched_unless_decay_reaches_them(void **state) {
    if ((size_t)sysconf(_SC_PAGESIZE) > sizeof(float) * MOST_FLOATS / 2) {
        print_message("the table's unused rows do not fill a page of this size\n");
        skip();
    }
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        toy_settings s = toy_settings_of(c / 2, 0);
        s.decay = c % 2 ? 0 : s.decay;
        bool decoupled = strcmp(s.optimizer.name, "adamw") == 0 || strcmp(s.optimizer.name, "lamb") == 0;
        toy_run *r = toy_start(s);
        toy_train(r, 0, 2);
        for (size_t i = 0; i < LS_MAX_STATES && r->updater.state_names[i]; i++)
            assert_int_equal(last_page_is_mapped(r, i), s.decay > 0 && !decoupled);
        toy_stop(r);
    }
    release_guarded(state);
}

static size_t state_launches;
static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);

static ls_status count_launch(ls_device *device, const ls_launch *launch) {
    state_launches += launch->stages[0].node->op->kind == LS_OP_STATE;
    return real_launch(device, launch);
}

static void a_fused_step_has_four_launches_and_two_more_for_trust_ratios(void **state) {
    for (size_t c = 0; c < OPTIMIZER_CASES; c++) {
        toy_run *r = toy_start(toy_settings_of(c, 0));
        real_launch = r->frame.device->launch;
        r->frame.device->launch = count_launch;
        state_launches = 0;
        assert_ok(toy_backward(r, 0));
        r->frame.device->download = NULL; /* an update brings nothing back to the host */
        assert_ok(ls_updater_step(&r->updater, 1));
        assert_int_equal(state_launches, r->settings.optimizer.name[0] == 'l' ? 6 : 4);
        toy_stop(r);
    }
    release_guarded(state);
}

static void a_bad_rate_is_refused_before_anything_changes(void **state) {
    toy_run *r = toy_start(toy_settings_of(9, 0));
    uint64_t untouched = toy_hash(r);
    r->rates[STACK].learning_rate[1] = NAN;
    assert_ok(toy_backward(r, 0));
    assert_fails(ls_updater_step(&r->updater, 1), LS_ERR_ARGUMENT, "k: the learning rate is nan");
    assert_int_equal(toy_finish(r, 0, 0), untouched);
    release_guarded(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_saved_tensor_follows_the_oracle_or_stays_frozen),
        cmocka_unit_test(each_optimizer_gives_the_same_bits_under_every_layout),
        cmocka_unit_test(unused_rows_have_the_bits_of_idle_ones_and_survive_a_resume),
        cmocka_unit_test(the_states_of_unused_rows_stay_untouched_unless_decay_reaches_them),
        cmocka_unit_test(a_fused_step_has_four_launches_and_two_more_for_trust_ratios),
        cmocka_unit_test(a_bad_rate_is_refused_before_anything_changes),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
