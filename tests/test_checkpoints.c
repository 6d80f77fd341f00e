/* Pausing and resuming in a folder: the same bytes, and what is refused or survived. */
#include "formats/checksums.h"
#include "support/command.h"
#include "support/runs.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static ls_folder_options folder_options;

static int set_up(void **state) {
    ls_remove_tree(scratch_path("run").text);
    ls_folder_options_init(&folder_options, sizeof folder_options);
    folder_options.resume = true;
    return plan_set_up(state);
}

static ls_status try_open(ls_trainer *trainer) {
    ls_path folder = scratch_path("run");
    return ls_trainer_open(trainer, folder.text, &folder_options);
}

static ls_trainer *opened(void) {
    ls_trainer *trainer = new_trainer();
    assert_ok(try_open(trainer));
    return trainer;
}

static ls_status fit_until(ls_trainer *trainer, int64_t step, int64_t checkpoint_every) {
    return ls_trainer_fit(
        trainer, &(ls_fit_options){sizeof(ls_fit_options), step, .checkpoint_every = checkpoint_every});
}

static void run_until(int64_t step, int64_t checkpoint_every) {
    ls_trainer *trainer = opened();
    assert_ok(fit_until(trainer, step, checkpoint_every));
    ls_trainer_free(trainer);
}

static void assert_open_fails(ls_status status, const char *words) {
    ls_trainer *trainer = new_trainer();
    assert_fails(try_open(trainer), status, words);
    assert_fails(ls_trainer_step(trainer), LS_ERR_ARGUMENT, "failed ls_trainer_open");
    ls_trainer_free(trainer);
}

static bool exists(const char *name) {
    return access(scratch_path(name).text, F_OK) == 0;
}

/* Finishes the folder's run, and compares it with one that had no folder and no pause. */
static void assert_ends_as_unbroken(void) {
    run_until(0, 0);
    hash_after_fit(new_trainer());
    assert_true(same_scratch_files("run/model.safetensors", "hashed/model.safetensors"));
    assert_true(same_scratch_files("run/metrics.csv", "hashed/metrics.csv"));
    assert_true(same_scratch_files("run/metrics.svg", "hashed/metrics.svg"));
    assert_false(exists("run/checkpoints") || exists("run/.lockstep.lock"));
}

static void a_run_resumed_at_any_step_under_any_layout_ends_as_the_unbroken_one(void **state) {
    (void)state;
    const struct {
        const char *optimizer, *precision, *sampler, *frozen;
        double momentum;
    } cases[] = {{"adamw", "f32", "random", NULL, 0},         {"adam", "f16", "balanced", "key", 0},
                 {"sgd", "bf16", "bucketed", "layer.0", 0.9}, {"sgd", "f32", "sequential", NULL, 0},
                 {"lars", "f32", "random", NULL, 0.9},        {"lamb", "f16", "random", "embeddings", 0}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_optimizer_options options;
        ls_optimizer_options_init(&options, sizeof options);
        options.momentum = cases[i].momentum;
        plan.recipe.optimizer = cases[i].optimizer;
        plan.recipe.optimizer_options = &options;
        plan.recipe.precision = cases[i].precision;
        plan.recipe.sampler = cases[i].sampler;
        plan.recipe.frozen = &cases[i].frozen;
        plan.recipe.frozen_count = cases[i].frozen != NULL;
        plan.recipe.weight_decay = i % 3 ? 0.1 : 0;
        ls_remove_tree(scratch_path("run").text);
        for (int32_t step = 1 + (int32_t)i % 2; step < plan.recipe.max_steps; step += i ? 3 : 1) {
            plan.layout =
                (ls_layout){sizeof(ls_layout), step % 5 ? NULL : "portable", 1 + step % 3,
                            step % 2 * 2,      .no_fuse = step % 4 == 0,     .recompute = step % 3 == 1};
            run_until(step, 0);
        }
        assert_ends_as_unbroken();
    }
}

static void the_loss_scale_survives_among_overflowed_steps(void **state) {
    (void)state;
    plan.recipe.precision = "f16";
    plan.recipe.batch_size = 1; /* whose gradients are large enough to overflow at the first scale */
    plan.recipe.new_head = true;
    ls_path folder = copy_fixture("bert-classifier", "loud");
    change_json(folder.text, "config.json", "{\"initializer_range\": 5}");
    ls_model_free(plan.model);
    plan.model = load_model(folder.text);
    for (int64_t step = 1; step < 8; step++)
        run_until(step, 0);
    ls_trainer *trainer = opened();
    assert_true(ls_trainer_progress(trainer)->loss_scale < 65536);
    ls_trainer_free(trainer);
    assert_ends_as_unbroken();
}

static void patience_and_the_best_weights_survive(void **state) {
    (void)state;
    plan.recipe.max_steps = 60;
    plan.recipe.learning_rate = 0.03;
    plan.recipe.eval_every = 1;
    plan.recipe.patience = 3;
    plan.recipe.keep_best = true;
    for (bool finished = false; !finished;) {
        ls_trainer *trainer = opened();
        const ls_progress *progress = ls_trainer_progress(trainer);
        assert_ok(fit_until(trainer, progress->step + 1, 0));
        finished = progress->finished;
        assert_true(!finished || (progress->stopped && progress->best_step == progress->step - 3));
        ls_trainer_free(trainer);
    }
    assert_ends_as_unbroken();
}

typedef struct tally {
    int batches, validations, epochs;
} tally;

/* Asks for a checkpoint, and cancels as the second epoch's validation starts. */
static ls_status count(void *user, ls_trainer *trainer, ls_event event) {
    tally *t = user;
    t->batches += event == LS_EVENT_BATCH_END;
    t->validations += event == LS_EVENT_VALIDATION_END;
    t->epochs += event == LS_EVENT_EPOCH_START;
    const ls_progress *progress = ls_trainer_progress(trainer);
    if (event == LS_EVENT_BATCH_START && progress->step == 2)
        return ls_trainer_checkpoint(trainer);
    return event == LS_EVENT_VALIDATION_START && progress->step == 12 && progress->checkpoint_step < 12
               ? LS_ERR_CANCELLED
               : LS_OK;
}

static ls_trainer *counted(tally *t, size_t size) {
    ls_trainer *trainer = new_trainer();
    *t = (tally){0};
    assert_ok(
        ls_trainer_add_callback(trainer, &(ls_callback){sizeof(ls_callback), count, t, t, size, "tally"}));
    return trainer;
}

static void a_callbacks_state_is_restored_and_a_cut_validation_is_made_up(void **state) {
    (void)state;
    tally t;
    ls_trainer *trainer = counted(&t, sizeof t);
    assert_ok(try_open(trainer));
    assert_fails(ls_trainer_fit(trainer, NULL), LS_ERR_CANCELLED, "cancelled");
    assert_true(exists("run/checkpoints/step-000003") && exists("run/checkpoints/step-000012"));
    ls_trainer_free(trainer);

    trainer = counted(&t, sizeof t.batches);
    assert_fails(try_open(trainer), LS_ERR_ARGUMENT, "\"tally\" has changed its size");
    ls_trainer_free(trainer);
    trainer = counted(&t, sizeof t);
    assert_ok(try_open(trainer));
    assert_true(t.batches == 12 && t.validations == 1 && t.epochs == 2);
    hash_after_fit(trainer);
    assert_true(t.batches == 14 && t.validations == 3 && t.epochs == 3);
    assert_ends_as_unbroken();
}

static ls_status rotate(void *user, int64_t epoch, size_t *order, size_t size) {
    for (size_t i = 0; i < size; i++)
        order[i] = (i + (size_t)epoch + *(size_t *)user) % size;
    return LS_OK;
}

static void whatever_changed_is_named_and_nothing_is_touched(void **state) {
    (void)state;
    size_t shift = 0;
    plan.recipe.custom_sampler = rotate;
    plan.recipe.custom_sampler_user = &shift;
    run_until(3, 0);
    run_plan same = plan;
    plan.recipe.seed = 7;
    plan.recipe.label_smoothing = 0.1;
    assert_open_fails(LS_ERR_ARGUMENT,
                      "seed was 42 and is now 7; label_smoothing was not set and is now 0.1");
    plan = same;
    plan.eval = NULL;
    assert_open_fails(LS_ERR_ARGUMENT, "the evaluation data was");
    plan = same;
    plan.train = DATASET("new.csv", "good", "praise", "bad", "complaint");
    assert_open_fails(LS_ERR_ARGUMENT, "and is now new.csv (2 samples");
    ls_dataset_free(plan.train);
    plan = same;
    ls_path moved = copy_fixture("bert-classifier", "moved");
    plan.model = load_model(moved.text);
    ls_trainer_free(opened());
    ls_model_free(plan.model);
    change_json(moved.text, "config.json", "{\"layer_norm_eps\": 1e-6}");
    plan.model = load_model(moved.text);
    assert_open_fails(LS_ERR_ARGUMENT, "the model was");
    ls_model_free(plan.model);
    plan = same;
    shift = 1;
    assert_open_fails(LS_ERR_ARGUMENT, "another order for epoch 0");
    shift = 0;
    folder_options.resume = false;
    assert_open_fails(LS_ERR_EXISTS, "a checkpoint at step 3");
    folder_options.resume = true;
    assert_ends_as_unbroken();
}

static void damage(const char *path, int how) {
    char *bytes;
    size_t size;
    assert_ok(ls_read_file(path, SIZE_MAX, &bytes, &size));
    bytes[size / 2] ^= how == 0;
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(bytes, 1, size - (how == 1), file), size - (how == 1));
    fclose(file);
    if (how == 2)
        unlink(path);
    ls_free(bytes);
}

static void any_damage_to_the_newest_falls_back_to_the_one_before(void **state) {
    (void)state;
    static const char *const files[] = {
        "model.safetensors", "optimizer.safetensors", "best.safetensors", "checkpoint.json", "run.json",
        "steps.bin",         "validations.bin",       "checksums.xxh128"};
    plan.recipe.keep_best = true;
    run_until(7, 0);
    for (size_t i = 0; i < 3 * LS_COUNT(files); i++) {
        run_until(9, 0);
        ls_path path;
        assert_ok(
            ls_path_format(&path, "%s/%s", scratch_path("run/checkpoints/step-000009").text, files[i / 3]));
        damage(path.text, (int)(i % 3));
        ls_trainer *trainer = opened();
        assert_int_equal(ls_trainer_progress(trainer)->step, 7);
        assert_contains(ls_trainer_warning(trainer, 1), "step-000009 is damaged");
        ls_trainer_free(trainer);
        char *log = read_scratch("run/metrics.csv", NULL);
        assert_true(strstr(log, "\n7,") && !strstr(log, "\n8,") &&
                    exists("run/checkpoints/step-000009.damaged"));
        ls_free(log);
    }
    damage(scratch_path("run/checkpoints/step-000007/steps.bin").text, 0);
    ls_trainer *trainer = opened();
    assert_contains(ls_trainer_warning(trainer, 1), "goes back to its start");
    ls_trainer_free(trainer);
    assert_ends_as_unbroken();
}

static void rewrite(const char *file, const char *changes) {
    ls_path folder = scratch_path("run/checkpoints/step-000003");
    change_json(folder.text, file, changes);
    unlink(scratch_path("run/checkpoints/step-000003/" LS_CHECKSUMS_FILE).text);
    assert_ok(ls_checksums_write(folder.text, "checkpoint.json"));
}

static void older_numerics_resume_with_a_warning_and_a_newer_format_is_refused(void **state) {
    (void)state;
    run_until(3, 0);
    rewrite("run.json", "{\"versions\": {\"format\": 1, \"lockstep\": \"0.0.1\", \"numerics\": 0}}");
    ls_trainer *trainer = opened();
    assert_contains(ls_trainer_warning(trainer, 1), "numerics version 0");
    ls_trainer_free(trainer);
    rewrite("checkpoint.json", "{\"updates\": -1}");
    assert_open_fails(LS_ERR_FORMAT, "inconsistent");
    rewrite("checkpoint.json", "{\"format\": 2}");
    assert_open_fails(LS_ERR_UNSUPPORTED, "from a newer lockstep");
}

static void a_full_disk_loses_no_earlier_checkpoint(void **state) {
    (void)state;
    ls_trainer *trainer = opened();
    assert_ok(fit_until(trainer, 4, 2));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t limit = 20000; limit < 280000;
         limit += 60000) { /* in the weights, and in the optimizer's state */
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        ls_status status = fit_until(trainer, 5, 0);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_fails(status, LS_ERR_IO, "the checkpoint of step 4 is intact");
        assert_int_equal(count_scratch_entries("run/checkpoints"), 2);
    }
    ls_trainer_free(trainer);
    trainer = opened();
    assert_true(ls_trainer_progress(trainer)->step == 4 && !ls_trainer_warning(trainer, 1));
    ls_trainer_free(trainer);
    assert_ends_as_unbroken();
}

static void two_live_runs_cannot_share_a_folder(void **state) {
    (void)state;
    ls_trainer *first = opened();
    folder_options.overwrite = true;
    assert_open_fails(LS_ERR_BUSY, "in use by another run");
    assert_fails(ls_trainer_save(first, scratch_path("run").text, true), LS_ERR_BUSY, "in use");
    ls_trainer_free(first);
    folder_options.overwrite = folder_options.resume = false; /* its logs are in nobody's way */
    assert_ends_as_unbroken();
}

static void the_last_k_stay_and_are_models(void **state) {
    (void)state;
    folder_options.keep_checkpoints = 3;
    run_until(0, 3);
    assert_int_equal(count_scratch_entries("run/checkpoints"), 3);
    assert_true(exists("run/checkpoints/step-000009") &&
                same_scratch_files("run/checkpoints/step-000014/model.safetensors", "run/model.safetensors"));
    ls_model_free(load_model(scratch_path("run/checkpoints/step-000012").text));

    folder_options.keep_checkpoints = 0;
    ls_trainer *trainer = opened();
    assert_true(ls_trainer_progress(trainer)->finished && ls_trainer_progress(trainer)->step == 14);
    hash_after_fit(trainer);
    assert_true(same_scratch_files("run/model.safetensors", "hashed/model.safetensors"));
    assert_int_equal(count_scratch_entries("run/checkpoints"), 3);
}

static void an_old_model_stays_whole_until_the_run_that_replaces_it_ends(void **state) {
    (void)state;
    run_until(0, 0);
    hash_after_fit(new_trainer());
    char *record = read_scratch("run/run.json", NULL);
    plan.recipe.seed++;
    assert_open_fails(LS_ERR_ARGUMENT, "seed was 42");
    folder_options.overwrite = true;
    run_until(5, 0);
    assert_true(same_scratch_files("run/model.safetensors", "hashed/model.safetensors") &&
                same_scratch_files("run/metrics.csv", "hashed/metrics.csv"));
    assert_scratch_holds("run/run.json", record);
    ls_free(record);
    folder_options.overwrite = false;
    assert_ends_as_unbroken();
}

static void what_is_not_this_runs_own_is_never_removed(void **state) {
    (void)state;
    scratch_file("run/checkpoints/step-000200/other.pth", "x", 1);
    folder_options.overwrite = true;
    assert_open_fails(LS_ERR_ARGUMENT, "another program's");
    assert_true(exists("run/checkpoints/step-000200/other.pth"));
    ls_remove_tree(scratch_path("run").text);

    run_until(3, 0);
    ls_model *usual = plan.model;
    plan.model = load_model(scratch_path("run/checkpoints/step-000003").text);
    folder_options.resume = false;
    assert_open_fails(LS_ERR_ARGUMENT, "copy it elsewhere");
    ls_model_free(plan.model);
    plan.model = usual;

    folder_options = (ls_folder_options){sizeof folder_options, .resume = true};
    copy_fixture("distilbert-classifier", "run");
    assert_open_fails(LS_ERR_EXISTS, "already holds a model");
    scratch_file("run/checkpoints/metrics.csv", "mine", 4);
    folder_options.overwrite = true;
    assert_open_fails(LS_ERR_ARGUMENT, "another program's");
}

static void a_finished_run_and_the_one_that_replaces_it_are_told_apart(void **state) {
    (void)state;
    folder_options.keep_checkpoints = 1;
    run_until(0, 0);
    plan.recipe.seed++;
    folder_options = (ls_folder_options){sizeof folder_options, .resume = true, .overwrite = true};
    run_until(5, 0);
    assert_false(exists("run/checkpoints/step-000014"));
    scratch_file("run/.lockstep.lock", "", 0); /* as if it had been killed */
    folder_options.overwrite = folder_options.resume = false;
    assert_open_fails(LS_ERR_EXISTS, "unfinished run");
    folder_options.resume = true;
    plan.recipe.seed--;
    run_until(0, 0);
    assert_true(exists("run/checkpoints/step-000005"));
    plan.recipe.seed++;
    assert_ends_as_unbroken();

    ls_model_free(plan.model);
    plan.model = load_model(scratch_path("run").text);
    folder_options.overwrite = true;
    assert_open_fails(LS_ERR_ARGUMENT, "would train it again");
}

static void a_second_checkpoint_in_one_step_holds_what_happened_between(void **state) {
    (void)state;
    ls_trainer *trainer = opened();
    assert_ok(ls_trainer_step(trainer));
    assert_ok(ls_trainer_checkpoint(trainer));
    assert_ok(ls_trainer_validate(trainer));
    ls_trainer_stop(trainer);
    assert_ok(ls_trainer_checkpoint(trainer));
    ls_trainer_free(trainer);
    trainer = opened();
    assert_true(ls_trainer_progress(trainer)->stopped && ls_trainer_progress(trainer)->best_step == 1);
    ls_trainer_free(trainer);
    damage(scratch_path("run/checkpoints/step-000001/steps.bin").text, 0);
    plan.recipe.seed++;
    assert_open_fails(LS_ERR_ARGUMENT, "seed was 42"); /* though no checkpoint can say so */
}

static ls_status stop_at_checkpoint(void *user, ls_trainer *trainer, ls_event event) {
    (void)user;
    if (event == LS_EVENT_CHECKPOINT)
        ls_trainer_stop(trainer);
    return LS_OK;
}

static void stopping_at_a_checkpoint_trains_no_further(void **state) {
    (void)state;
    ls_trainer *trainer = opened();
    add_callback(trainer, stop_at_checkpoint, NULL);
    assert_ok(fit_until(trainer, 0, 4));
    assert_true(ls_trainer_progress(trainer)->step == 4 && ls_trainer_progress(trainer)->finished);
    ls_trainer_free(trainer);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_run_resumed_at_any_step_under_any_layout_ends_as_the_unbroken_one),
        TEST(the_loss_scale_survives_among_overflowed_steps),
        TEST(patience_and_the_best_weights_survive),
        TEST(a_callbacks_state_is_restored_and_a_cut_validation_is_made_up),
        TEST(whatever_changed_is_named_and_nothing_is_touched),
        TEST(any_damage_to_the_newest_falls_back_to_the_one_before),
        TEST(older_numerics_resume_with_a_warning_and_a_newer_format_is_refused),
        TEST(a_full_disk_loses_no_earlier_checkpoint),
        TEST(two_live_runs_cannot_share_a_folder),
        TEST(the_last_k_stay_and_are_models),
        TEST(an_old_model_stays_whole_until_the_run_that_replaces_it_ends),
        TEST(what_is_not_this_runs_own_is_never_removed),
        TEST(a_finished_run_and_the_one_that_replaces_it_are_told_apart),
        TEST(a_second_checkpoint_in_one_step_holds_what_happened_between),
        TEST(stopping_at_a_checkpoint_trains_no_further),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
