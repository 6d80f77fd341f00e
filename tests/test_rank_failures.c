/* Whatever befalls one rank, all end alike and none waits for ever: on_ranks() asserts both. */
#include "support/team_run.h"

#include <math.h>

static void change_rate_on_rank_2(size_t rank, run_plan *own) {
    own->recipe.learning_rate = rank == 2 ? 0.5 : 0.25;
}

static void change_validation_on_rank_1(size_t rank, run_plan *own) {
    own->recipe.eval_every = 2 + (int64_t)rank;
}

static ls_dataset *other_data;

static void change_data_on_rank_1(size_t rank, run_plan *own) {
    own->train = rank == 1 ? other_data : own->train;
}

static void spoil_layout_on_rank_1(size_t rank, run_plan *own) {
    own->layout.threads = rank == 1 ? -1 : 1;
}

static void spoil_recipe_on_rank_0(size_t rank, run_plan *own) {
    own->recipe.optimizer = rank == 0 ? "magic" : NULL;
}

static ls_status test_on_own_data(ls_trainer *trainer) {
    ls_metrics *metrics;
    return ls_trainer_evaluate(&metrics, trainer, rank_of(trainer) ? other_data : plan.eval);
}

static void a_mismatch_between_ranks_is_named(void **state) {
    (void)state;
    assert_fails(run_team(&(team_run){.vary = change_rate_on_rank_2}, 3), LS_ERR_ARGUMENT,
                 "rank 2: its run is not that of rank 0: lr is 0.25 there and 0.5 here");
    assert_fails(run_team(&(team_run){.vary = change_validation_on_rank_1}, 2), LS_ERR_ARGUMENT,
                 "eval_every is 2 there and 3 here");
    assert_fails(run_team(&(team_run){.vary = spoil_layout_on_rank_1}, 3), LS_ERR_ARGUMENT,
                 "rank 1: threads is -1");
    assert_fails(run_team(&(team_run){.vary = spoil_recipe_on_rank_0}, 2), LS_ERR_UNSUPPORTED, "rank 0: ");

    const char *first = ls_model_label(plan.model, 0), *second = ls_model_label(plan.model, 1);
    other_data = DATASET("other.csv", "a cat", first, "a dog", second);
    assert_fails(run_team(&(team_run){.vary = change_data_on_rank_1}, 2), LS_ERR_ARGUMENT,
                 "there and other.csv (2 samples");
    assert_fails(run_team(&(team_run){.drive = test_on_own_data}, 2), LS_ERR_ARGUMENT,
                 "different data to evaluate");
    ls_dataset_free(other_data);
}

static void more_ranks_than_groups_get_a_warning(void **state) {
    (void)state;
    team_run run = {.stop_after = 1};
    assert_ok(run_team(&run, 2));
    assert_null(strstr(run.last_warning, "ranks"));
    assert_ok(run_team(&run, 3));
    assert_non_null(
        strstr(run.last_warning, "there are 3 ranks, but a batch of 4 makes only 2 groups of 2, so 1 will"));
}

/* The usual way to shard an order: every so-many-th index. */
static ls_status deal_out(void *ranks, int64_t epoch, size_t *order, size_t count) {
    for (size_t i = 0; i < count; i++)
        order[i] = ((i * ls_ranks_count(ranks) + ls_ranks_index(ranks)) * 3 + (size_t)epoch) % 22;
    return LS_OK;
}

static ls_status differ_from_the_third_epoch(void *ranks, int64_t epoch, size_t *order, size_t count) {
    return deal_out(epoch < 2 ? NULL : ranks, epoch, order, count);
}

static void tell_sampler_its_rank(size_t rank, run_plan *own) {
    (void)rank;
    own->recipe.custom_sampler_user = own->layout.ranks;
}

static void a_sampler_that_differs_between_ranks_is_refused_with_both_ways_out(void **state) {
    (void)state;
    team_run run = {.vary = tell_sampler_its_rank};
    plan.recipe.custom_sampler = differ_from_the_third_epoch;
    assert_fails(run_team(&run, 2), LS_ERR_ARGUMENT, "different orders for epoch 2");
    assert_non_null(strstr(ls_last_error(), "drop the function"));
    assert_non_null(strstr(ls_last_error(), "no_sharding"));
    assert_int_equal(run.progress.step, 12);
}

static void without_sharding_each_ranks_order_is_used_as_given(void **state) {
    (void)state;
    plan.recipe.no_sharding = true;
    assert_fails(run_team(&(team_run){0}, 2), LS_ERR_ARGUMENT, "no_sharding is for a sampler function");
    plan.recipe.custom_sampler = deal_out;
    team_run run = {.vary = tell_sampler_its_rank, .folder = "unsharded", .stop_after = 7};
    assert_ok(run_team(&run, 3));
    assert_fails(run_team(&run, 2), LS_ERR_ARGUMENT, "unsharded_ranks was 3 and is now 2");
    run.stop_after = 0;
    assert_ok(run_team(&run, 3));
    plan.recipe.no_sharding = false;
    assert_int_equal(run.hash, hash_of_team((team_run){.folder = "one order"}, 1));
}

/* What is to happen on one rank, at the first such event from step 3 on. */
static struct {
    size_t rank;
    ls_event event;
    ls_status (*act)(ls_trainer *trainer);
} mishap;

static ls_status meet_mishap(void *user, ls_trainer *trainer, ls_event event) {
    (void)user;
    if (rank_of(trainer) != mishap.rank || event != mishap.event || trainer->progress.step < 3)
        return LS_OK;
    mishap.event = 0;
    return mishap.act(trainer);
}

static ls_status run_with_mishap(team_run *run, size_t rank, ls_event event, ls_status (*act)(ls_trainer *)) {
    mishap.rank = rank;
    mishap.event = event;
    mishap.act = act;
    run->on_event = meet_mishap;
    return run_team(run, 3);
}

static const ls_event events[] = {
    LS_EVENT_EPOCH_START,      LS_EVENT_BATCH_START,          LS_EVENT_BEFORE_UPDATE, LS_EVENT_BATCH_END,
    LS_EVENT_VALIDATION_START, LS_EVENT_VALIDATION_BATCH_END, LS_EVENT_EPOCH_END};

static ls_status refuse(ls_trainer *trainer) {
    (void)trainer;
    return ls_fail(LS_ERR_IO, "the disk is on fire");
}

static void an_error_on_one_rank_is_the_error_of_all(void **state) {
    (void)state;
    for (size_t i = 0; i < LS_COUNT(events); i++) {
        char wanted[64];
        snprintf(wanted, sizeof wanted, "rank %zu: the disk is on fire", i % 3);
        assert_int_equal(run_with_mishap(&(team_run){0}, i % 3, events[i], refuse), LS_ERR_IO);
        assert_string_equal(ls_last_error(), wanted);
    }
}

static ls_status cancel(ls_trainer *trainer) {
    ls_trainer_cancel(trainer);
    return LS_OK;
}

static ls_status fit_through_a_pause(ls_trainer *trainer) {
    ls_status status = ls_trainer_fit(trainer, NULL);
    return status == LS_ERR_CANCELLED ? ls_trainer_fit(trainer, NULL)
                                      : ls_fail(LS_ERR_INTERNAL, "it never paused");
}

/* The third rank has no groups. */
static void cancelling_one_rank_pauses_all_and_loses_nothing(void **state) {
    (void)state;
    uint64_t wanted = hash_of_team((team_run){0}, 1);
    for (size_t i = 0; i < LS_COUNT(events); i++) {
        team_run run = {.drive = fit_through_a_pause};
        assert_ok(run_with_mishap(&run, (i + 1) % 3, events[i], cancel));
        assert_int_equal(run.hash, wanted);
    }
    team_run run = {.folder = "paused"};
    assert_fails(run_with_mishap(&run, 1, LS_EVENT_BATCH_END, cancel), LS_ERR_CANCELLED, "cancelled");
    assert_int_equal(run.progress.checkpoint_step, 3);
}

static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);
static size_t launches_left;

static ls_status launch_or_fail(ls_device *device, const ls_launch *launch) {
    if (launch->pass && launch->offsets.buffer && launches_left-- == 0)
        return ls_fail_nomem();
    return real_launch(device, launch);
}

/* Each launch of a step's plan fails once on the second rank, some with sums already under way. */
static ls_status fail_every_launch(ls_trainer *trainer) {
    ls_device *device = trainer->frame.device;
    if (rank_of(trainer) == 1) {
        real_launch = device->launch;
        device->launch = launch_or_fail;
    }
    for (size_t launch = 0; launch < trainer->plan.launch_count; launch++) {
        if (rank_of(trainer) == 1)
            launches_left = launch;
        if (ls_trainer_step(trainer) != LS_ERR_NOMEM)
            return ls_fail(LS_ERR_INTERNAL, "launch %zu did not fail", launch);
    }
    return ls_trainer_fit(trainer, NULL);
}

static void a_step_that_fails_midway_leaves_no_trace(void **state) {
    (void)state;
    assert_int_equal(hash_of_team((team_run){.drive = fail_every_launch}, 3), hash_of_team((team_run){0}, 1));
}

static ls_status stop(ls_trainer *trainer) {
    ls_trainer_stop(trainer);
    return LS_OK;
}

static void one_rank_can_stop_all_or_ask_for_a_checkpoint(void **state) {
    (void)state;
    team_run run = {0};
    assert_ok(run_with_mishap(&run, 2, LS_EVENT_BATCH_END, stop));
    assert_true(run.progress.finished && run.progress.stopped && run.progress.step == 3);
    run = (team_run){.folder = "asked", .stop_after = 5};
    assert_ok(run_with_mishap(&run, 1, LS_EVENT_BATCH_END, ls_trainer_checkpoint));
    assert_true(ls_is_folder(scratch_path("asked/checkpoints/step-000003").text));
}

static ls_status spoil_weights(ls_trainer *trainer) {
    const ls_weight *last = &trainer->weights.list[trainer->weights.count - 1];
    return trainer->frame.device->upload(trainer->frame.device, last->views[LS_VIEW_VALUE], &(float){NAN},
                                         sizeof(float));
}

static void a_nan_on_one_rank_stops_all(void **state) {
    (void)state;
    assert_fails(run_with_mishap(&(team_run){0}, 1, LS_EVENT_BATCH_START, spoil_weights), LS_ERR_NUMERIC,
                 "step 4: the gradient of");
    assert_fails(run_with_mishap(&(team_run){0}, 2, LS_EVENT_VALIDATION_START, spoil_weights), LS_ERR_NUMERIC,
                 "rank 2: the model's output is not finite");
}

static void a_folder_that_cannot_be_used_stops_all(void **state) {
    (void)state;
    scratch_file("taken/config.json", "{}", 2);
    assert_fails(run_team(&(team_run){.folder = "taken"}, 2), LS_ERR_EXISTS, "already holds a model");
    assert_fails(run_with_mishap(&(team_run){.folder = "spoilt", .stop_after = 3}, 0, LS_EVENT_BATCH_END,
                                 spoil_weights),
                 LS_ERR_NUMERIC, "so the model is not saved");
}

static ls_status cut_off(ls_trainer *trainer) {
    cut_ranks_off(trainer->layout.ranks);
    return LS_OK;
}

static void a_broken_transport_is_an_error(void **state) {
    (void)state;
    assert_fails(run_with_mishap(&(team_run){0}, 1, LS_EVENT_BATCH_END, cut_off), LS_ERR_NETWORK,
                 "has lost the others: the wire is cut");
}

static int64_t batches_seen[MOST_RANKS];

static ls_status count_batches(void *count, ls_trainer *trainer, ls_event event) {
    (void)trainer;
    *(int64_t *)count += event == LS_EVENT_BATCH_END;
    return LS_OK;
}

static ls_status create_with_counter(ls_trainer **out, const run_plan *own) {
    int64_t *count = &batches_seen[ls_ranks_index(own->layout.ranks)];
    *count = 0;
    LS_TRY(ls_trainer_create(out, own->model, own->train, own->eval, &own->recipe, &own->layout));
    return ls_trainer_add_callback(
        *out, &(ls_callback){sizeof(ls_callback), count_batches, count, count, sizeof *count, "batches"});
}

static void every_rank_gets_its_callbacks_state_back(void **state) {
    (void)state;
    assert_ok(run_team(&(team_run){.create = create_with_counter, .folder = "state", .stop_after = 2}, 1));
    assert_ok(run_team(&(team_run){.create = create_with_counter, .folder = "state", .stop_after = 3}, 2));
    assert_true(batches_seen[0] == 3 && batches_seen[1] == 3);
}

static ls_status gather_words(ls_ranks *ranks, void *user) {
    (void)user;
    static const char *const words[] = {"first", "", "the third"};
    const char *own = words[ls_ranks_index(ranks)];
    ls_bytes all[LS_COUNT(words)];
    LS_TRY(ls_ranks_gather(ranks, (ls_bytes){own, strlen(own)}, all));
    for (size_t i = 0; i < LS_COUNT(words); i++)
        if (all[i].size != strlen(words[i]) || memcmp(all[i].data, words[i], all[i].size) != 0)
            return ls_fail(LS_ERR_INTERNAL, "rank %zu's bytes are wrong", i);
    return LS_OK;
}

static void every_rank_gathers_the_bytes_of_all(void **state) {
    (void)state;
    assert_ok(on_ranks(3, gather_words, NULL));
    ls_bytes alone;
    assert_ok(ls_ranks_gather(NULL, (ls_bytes){"own", 3}, &alone));
    assert_int_equal(alone.size, 3);
}

static const char *combine_with_nobody(ls_transport *transport, int64_t *words, size_t count,
                                       ls_combination how) {
    (void)transport, (void)words, (void)count, (void)how;
    return NULL;
}

static const char *hear_an_old_version(ls_transport *transport, void *data, size_t bytes, size_t from) {
    if (from != transport->index)
        snprintf(data, bytes, "0.0.1 (numerics 0)");
    return NULL;
}

static void release_nothing(ls_transport *transport) {
    (void)transport;
}

static void another_version_of_lockstep_is_named(void **state) {
    (void)state;
    ls_transport second = {.index = 1,
                           .count = 2,
                           .combine = combine_with_nobody,
                           .broadcast = hear_an_old_version,
                           .release = release_nothing};
    ls_ranks *ranks;
    assert_fails(ls_ranks_adopt(&ranks, &second), LS_ERR_ARGUMENT, "but rank 0 runs 0.0.1 (numerics 0)");
    assert_null(ranks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(a_mismatch_between_ranks_is_named),
        PLANNED_TEST(more_ranks_than_groups_get_a_warning),
        PLANNED_TEST(a_sampler_that_differs_between_ranks_is_refused_with_both_ways_out),
        PLANNED_TEST(without_sharding_each_ranks_order_is_used_as_given),
        PLANNED_TEST(an_error_on_one_rank_is_the_error_of_all),
        PLANNED_TEST(cancelling_one_rank_pauses_all_and_loses_nothing),
        PLANNED_TEST(a_step_that_fails_midway_leaves_no_trace),
        PLANNED_TEST(one_rank_can_stop_all_or_ask_for_a_checkpoint),
        PLANNED_TEST(a_nan_on_one_rank_stops_all),
        PLANNED_TEST(a_folder_that_cannot_be_used_stops_all),
        PLANNED_TEST(a_broken_transport_is_an_error),
        PLANNED_TEST(every_rank_gets_its_callbacks_state_back),
        cmocka_unit_test(every_rank_gathers_the_bytes_of_all),
        cmocka_unit_test(another_version_of_lockstep_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
