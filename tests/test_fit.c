/* The loop: its events, its limits, and what validation decides. */
#include "support/runs.h"

#include <math.h>

typedef struct listener {
    char heard[512];
    size_t count;
    ls_event act_on; /* at this event and step, once */
    int64_t act_at;
    ls_status (*act)(ls_trainer *trainer);
} listener;

/* Brackets for the fit, the training, an epoch and a validation; ?! the sanity check; bux a batch. */
static const char LETTERS[] = " {?!<(bux[.])#>}";

static ls_status listen(void *user, ls_trainer *trainer, ls_event event) {
    listener *l = user;
    l->heard[l->count++] = LETTERS[event];
    if (event != l->act_on || ls_trainer_progress(trainer)->step != l->act_at)
        return LS_OK;
    l->act_on = 0;
    return l->act(trainer);
}

static ls_trainer *listened_to(listener *l) {
    plan.recipe.batch_size = 8; /* 3 steps an epoch */
    plan.recipe.max_steps = 5;
    ls_trainer *trainer = new_trainer();
    add_callback(trainer, listen, l);
    return trainer;
}

static void events_come_in_the_documented_order(void **state) {
    (void)state;
    listener each_epoch = {0}, every_two = {0}, never = {0};
    hash_text hash = hash_after_fit(listened_to(&each_epoch));
    assert_string_equal(each_epoch.heard, "{?!<(buxbuxbux[.])(buxbux[.])>}");
    plan.recipe.eval_every = 2;
    assert_string_equal(hash_after_fit(listened_to(&every_two)).text, hash.text);
    assert_string_equal(every_two.heard, "{?!<(buxbux[.]bux)(bux[.]bux[.])>}");
    ls_dataset_free(plan.eval);
    plan.eval = NULL;
    assert_string_equal(hash_after_fit(listened_to(&never)).text, hash.text);
    assert_string_equal(never.heard, "{<(buxbuxbux)(buxbux)>}");
}

static ls_status stop(ls_trainer *trainer) {
    ls_trainer_stop(trainer);
    return LS_OK;
}

static ls_status cancel(ls_trainer *trainer) {
    (void)trainer;
    return LS_ERR_CANCELLED;
}

static void a_callback_can_end_the_run_which_is_then_validated(void **state) {
    (void)state;
    listener l = {.act_on = LS_EVENT_BATCH_START, .act_at = 1, .act = stop};
    ls_trainer *trainer = listened_to(&l);
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_string_equal(l.heard, "{?!<(buxbux[.])>}");
    assert_true(ls_trainer_progress(trainer)->stopped && ls_trainer_progress(trainer)->finished);
    assert_fails(ls_trainer_step(trainer), LS_ERR_ARGUMENT, "finished");
    ls_trainer_free(trainer);
}

static void after_a_cancellation_only_the_start_of_what_was_cut_short_repeats(void **state) {
    (void)state;
    const struct {
        ls_event event;
        int64_t step;
        const char *heard;
    } cases[] = {
        {LS_EVENT_BATCH_START, 3, "{?!<(buxbuxbux[.])(b}{<buxbux[.])>}"},
        {LS_EVENT_BATCH_END, 3, "{?!<(buxbuxbux}{<[.])(buxbux[.])>}"},
        {LS_EVENT_VALIDATION_START, 5, "{?!<(buxbuxbux[.])(buxbux[}{<[.])>}"},
    };
    hash_text unbroken = hash_after_fit(listened_to(&(listener){0}));
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        listener l = {.act_on = cases[i].event, .act_at = cases[i].step, .act = cancel};
        ls_trainer *trainer = listened_to(&l);
        assert_fails(ls_trainer_fit(trainer, NULL), LS_ERR_CANCELLED, "cancelled");
        assert_string_equal(hash_after_fit(trainer).text, unbroken.text);
        assert_string_equal(l.heard, cases[i].heard);
    }
}

static void a_callback_cannot_step_and_its_failure_ends_the_fit(void **state) {
    (void)state;
    listener l = {.act_on = LS_EVENT_BATCH_END, .act_at = 1, .act = ls_trainer_step};
    ls_trainer *trainer = listened_to(&l);
    assert_fails(ls_trainer_fit(trainer, NULL), LS_ERR_ARGUMENT,
                 "ls_trainer_step() cannot be called from a callback");
    assert_string_equal(l.heard, "{?!<(bux");
    ls_trainer_free(trainer);
}

static void limits_pause_the_run_and_leave_its_schedule_alone(void **state) {
    (void)state;
    hash_text unbroken = hash_after_fit(new_trainer());
    ls_trainer *trainer = new_trainer();
    const ls_progress *progress = ls_trainer_progress(trainer);
    ls_fit_options options;
    ls_fit_options_init(&options, sizeof options);
    options.stop_after = 4;
    for (int again = 0; again < 2; again++) {
        assert_ok(ls_trainer_fit(trainer, &options));
        assert_true(progress->step == 4 && !progress->finished);
    }
    options.stop_after = 0;
    options.max_seconds = 1e-12; /* which still allows one step */
    assert_ok(ls_trainer_fit(trainer, &options));
    assert_int_equal(progress->step, 5);
    assert_string_equal(hash_after_fit(trainer).text, unbroken.text);
}

static ls_status meddle(void *user, ls_trainer *trainer, ls_event event) {
    (void)user, (void)event;
    float probabilities[3];
    return ls_trainer_predict(trainer, &(ls_text){"good film", 9}, NULL, 1, probabilities);
}

static void the_plain_loop_gives_the_bits_of_fit_whatever_callbacks_compute(void **state) {
    (void)state;
    ls_trainer *plain = new_trainer(), *fitted = new_trainer();
    assert_fails(ls_trainer_update(plain), LS_ERR_ARGUMENT, "must follow");
    for (int step = 0; step < plan.recipe.max_steps; step++) {
        for (int again = 0; again <= step % 2; again++)
            assert_ok(ls_trainer_backward(plain));
        assert_ok(ls_trainer_update(plain));
    }
    add_callback(fitted, meddle, NULL);
    assert_string_equal(hash_after_fit(fitted).text, hash_weights(plain).text);
    ls_trainer_free(plain);
}

static void test_and_predict_agree_with_the_saved_model(void **state) {
    (void)state;
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_fit(trainer, NULL));
    hash_weights(trainer);
    ls_model *saved = load_model(scratch_path("hashed").text);
    ls_context *context;
    assert_ok(ls_context_create(&context, saved, NULL));
    const ls_text texts[] = {text_of("why so dull"), text_of("")};
    float got[6], wanted[6];
    assert_ok(ls_trainer_predict(trainer, texts, NULL, 2, got));
    assert_ok(ls_predict(context, texts, 2, NULL, wanted));
    assert_same_bits(got, wanted, 6, "probabilities");

    ls_metrics *tested, *evaluated;
    assert_ok(ls_trainer_evaluate(&tested, trainer, plan.eval));
    assert_ok(ls_evaluate(&evaluated, context, plan.eval, NULL));
    assert_true(ls_metrics_value(tested, "loss") == ls_metrics_value(evaluated, "loss"));
    assert_true(ls_metrics_value(tested, "loss") == ls_metrics_value(ls_trainer_metrics(trainer), "loss"));
    ls_metrics_free(tested);
    ls_metrics_free(evaluated);
    ls_context_free(context);
    ls_model_free(saved);
    ls_trainer_free(trainer);
}

enum {
    WANDERING_STEPS = 40
};

/* Lightning's rule, on merits that should rise. Returns the step that it stops at. */
static int stopping_step(const double *merits, int patience, double min_delta) {
    double best = -INFINITY;
    for (int step = 1, waited = 0; step < WANDERING_STEPS; step++) {
        waited = merits[step] - min_delta > best ? 0 : waited + 1;
        best = waited ? best : merits[step];
        if (waited == patience)
            return step;
    }
    return WANDERING_STEPS;
}

static void patience_and_keep_best_follow_the_metric(void **state) {
    (void)state;
    plan.recipe.max_steps = WANDERING_STEPS;
    plan.recipe.learning_rate = 0.03;
    plan.recipe.eval_every = 1;
    double merits[2][WANDERING_STEPS + 1];
    hash_text hashes[WANDERING_STEPS + 1];
    ls_trainer *trainer = new_trainer();
    for (int step = 1; step <= WANDERING_STEPS; step++) {
        assert_ok(ls_trainer_step(trainer));
        assert_ok(ls_trainer_validate(trainer));
        merits[0][step] = -ls_metrics_value(ls_trainer_metrics(trainer), "loss");
        merits[1][step] = ls_metrics_value(ls_trainer_metrics(trainer), "accuracy");
        hashes[step] = hash_weights(trainer);
    }
    ls_trainer_free(trainer);

    int went_back = 0;
    for (int choice = 0; choice < 16; choice++) {
        const double *merit = merits[choice & 1];
        plan.recipe.monitor = choice & 1 ? "accuracy" : "loss";
        plan.recipe.patience = choice & 2 ? 4 : 1;
        plan.recipe.min_delta = choice & 4 ? 0.05 : 0;
        plan.recipe.keep_best = choice & 8;
        int last = stopping_step(merit, plan.recipe.patience, plan.recipe.min_delta), best = 1;
        for (int step = 2; step <= last; step++)
            best = merit[step] > merit[best] ? step : best;
        trainer = new_trainer();
        assert_ok(ls_trainer_fit(trainer, NULL));
        assert_int_equal(ls_trainer_progress(trainer)->step, last);
        assert_int_equal(ls_trainer_progress(trainer)->best_step, best);
        assert_ok(ls_trainer_validate(trainer));
        int kept = plan.recipe.keep_best ? best : last;
        assert_true(ls_metrics_value(ls_trainer_metrics(trainer), "loss") == -merits[0][kept]);
        assert_string_equal(hash_after_fit(trainer).text, hashes[kept].text);
        went_back += kept < last;
    }
    assert_true(went_back > 0);
}

static void decisions_need_validation_data(void **state) {
    (void)state;
    ls_trainer *trainer;
    plan.recipe.eval_fraction = 0.23;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "not both");
    ls_dataset_free(plan.eval);
    plan.eval = NULL;
    plan.recipe.patience = 2;
    trainer = new_trainer();
    const ls_progress *progress = ls_trainer_progress(trainer);
    assert_true(progress->eval_size == 5 && progress->train_size == 17 && progress->steps_per_epoch == 5);
    ls_trainer_free(trainer);
    plan.recipe.eval_fraction = 0;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "early stopping needs evaluation data");
    plan.recipe.monitor = "bleu";
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "no metric \"bleu\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(events_come_in_the_documented_order),
        PLANNED_TEST(a_callback_can_end_the_run_which_is_then_validated),
        PLANNED_TEST(after_a_cancellation_only_the_start_of_what_was_cut_short_repeats),
        PLANNED_TEST(a_callback_cannot_step_and_its_failure_ends_the_fit),
        PLANNED_TEST(limits_pause_the_run_and_leave_its_schedule_alone),
        PLANNED_TEST(the_plain_loop_gives_the_bits_of_fit_whatever_callbacks_compute),
        PLANNED_TEST(test_and_predict_agree_with_the_saved_model),
        PLANNED_TEST(patience_and_keep_best_follow_the_metric),
        PLANNED_TEST(decisions_need_validation_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
