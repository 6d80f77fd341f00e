/* Dynamic loss scaling under f16. */
#include "support/toy_run.h"

static toy_run *start_f16(size_t layout, float head_size) {
    toy_settings s = toy_settings_of(6, layout);
    s.precision = LS_FLOAT16;
    s.head_size = head_size;
    return toy_start(s);
}

static void scaled_gradients_come_out_at_their_true_size(void **state) {
    float wanted[MOST_FLOATS], got[MOST_FLOATS];
    toy_run *wide = toy_start(toy_settings_of(6, 0));
    assert_ok(toy_backward(wide, 0));
    assert_int_equal(wide->gradients.scale.exponent, 0);
    for (size_t layout = 0; layout < TOY_LAYOUTS; layout++) {
        toy_run *r = start_f16(layout, 1);
        assert_ok(toy_backward(r, 0));
        assert_int_equal(r->gradients.scale.exponent, 16);
        assert_int_equal(r->gradients.grid_exponent, LS_FINEST_GRID);
        assert_false(r->gradients.overflowed);
        assert_close(r->gradients.loss, wide->gradients.loss, 0x1p-10, "the loss");
        for (size_t i = 0; i < PARAMETERS; i++) {
            toy_gradient(wide, i, wanted);
            toy_gradient(r, i, got);
            for (size_t at = 0; at < toy_size(r, i); at++)
                assert_close(got[at], wanted[at], 0x1p-10 * wide->gradients.norm, "a gradient");
        }
        toy_stop(r);
    }
    toy_stop(wide);
    release_guarded(state);
}

static void an_overflow_skips_the_step_and_halves_the_scale(void **state) {
    uint64_t hashes[TOY_LAYOUTS];
    for (size_t layout = 0; layout < TOY_LAYOUTS; layout++) {
        toy_run *r = start_f16(layout, 200);
        uint64_t untouched = toy_hash(r);
        int64_t exponent = 16;
        for (;; exponent--) {
            r->gradients.scale.good_steps = 5;
            assert_ok(toy_backward(r, 0));
            assert_int_equal(r->gradients.scale.exponent, exponent);
            if (!r->gradients.overflowed)
                break;
            assert_ok(ls_updater_step(&r->updater, 1));
            assert_int_equal(r->gradients.scale.good_steps, 0);
            assert_int_equal(toy_hash(r), untouched);
        }
        assert_true(exponent < 15);
        toy_run *direct = start_f16(0, 200); /* which never meets the skipped steps */
        direct->gradients.scale.exponent = exponent;
        hashes[layout] = toy_finish(r, 0, 10);
        assert_int_equal(hashes[layout], toy_finish(direct, 0, 10));
        assert_int_not_equal(hashes[layout], untouched);
    }
    release_guarded(state);
}

static void the_scale_doubles_after_two_thousand_good_steps(void **state) {
    toy_run *r = start_f16(0, 1);
    r->gradients.scale = (ls_loss_scale){10, 1998};
    toy_train(r, 0, 1);
    assert_true(r->gradients.scale.exponent == 10 && r->gradients.scale.good_steps == 1999);
    toy_train(r, 1, 2);
    assert_true(r->gradients.scale.exponent == 11 && r->gradients.scale.good_steps == 0);
    ls_loss_scale highest = {LS_MAX_SCALE_EXPONENT, 1999};
    ls_loss_scale_update(&highest, false);
    assert_int_equal(highest.exponent, LS_MAX_SCALE_EXPONENT);
    toy_stop(r);
    release_guarded(state);
}

static void what_no_scale_can_mend_is_an_error(void **state) {
    toy_run *r = start_f16(0, 1e6F);
    assert_fails(toy_backward(r, 0), LS_ERR_NUMERIC, "the loss is not finite");
    assert_false(r->gradients.overflowed);
    toy_stop(r);

    /* Tiny inputs to a steep layer: the forward pass stays in range, and the backward pass does not. */
    r = start_f16(0, 1e4F);
    float values[MOST_FLOATS];
    for (size_t i = TABLE; i <= BIAS; i++) {
        const ls_weight *weight = &r->weights.list[i];
        toy_weights(r, i, values);
        for (size_t at = 0; at < toy_size(r, i); at++)
            values[at] *= i == STACK ? 1e4F : 1e-5F;
        assert_ok(r->frame.device->upload(r->frame.device, weight->views[LS_VIEW_VALUE], values,
                                          toy_size(r, i) * sizeof *values));
        assert_ok(ls_weight_pack(r->frame.device, weight, weight->views[LS_VIEW_VALUE]));
    }
    toy_train(r, 0, 16);
    assert_fails(toy_backward(r, 16), LS_ERR_NUMERIC,
                 "the gradient of table is not finite in f16, even at a loss scale of 1");
    assert_int_equal(r->updater.updates, 0);
    toy_stop(r);
    release_guarded(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaled_gradients_come_out_at_their_true_size),
        cmocka_unit_test(an_overflow_skips_the_step_and_halves_the_scale),
        cmocka_unit_test(the_scale_doubles_after_two_thousand_good_steps),
        cmocka_unit_test(what_no_scale_can_mend_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
