/* Any number of ranks gives the bits of one process. Those of one process are checked against oracles
 * elsewhere. */
#include "core/cores.h"
#include "data/shares.h"
#include "graph/ops.h"
#include "support/tags.h"
#include "support/task_runs.h"
#include "support/team_run.h"

#include <lockstep/image.h>
#include <math.h>

enum {
    ROWS = TASK_ROWS,
    LONG_RUN = 50,
    SHORT_RUN = 9
};

static const size_t rank_counts[] = {2, 3, 7};

/* Five groups to a batch, and an epoch's last batch has one sample or, of the plan's 22, two. */
static int set_up(void **state) {
    plan_set_up(state);
    plan.recipe.batch_size = 10;
    plan.recipe.max_steps = SHORT_RUN;
    plan.recipe.weight_decay = 0.01;
    return 0;
}

static void assert_ranks_change_nothing(team_run run, const char *what) {
    uint64_t wanted = hash_of_team(run, 1);
    for (size_t i = 0; i < LS_COUNT(rank_counts); i++)
        if (hash_of_team(run, rank_counts[i]) != wanted)
            fail_msg("%s: %zu ranks differ from one", what, rank_counts[i]);
}

static void fifty_steps_with_dropout_keep_their_bits(void **state) {
    (void)state;
    plan.recipe.max_steps = LONG_RUN;
    plan.recipe.eval_every = 25;
    assert_ranks_change_nothing((team_run){0}, "classify");
}

static ls_status stride_through(void *user, int64_t epoch, size_t *order, size_t count) {
    (void)user;
    for (size_t i = 0; i < count; i++)
        order[i] = (i * 5 + (size_t)epoch) % ROWS;
    return LS_OK;
}

static void every_sampler_and_optimizer_keeps_its_bits(void **state) {
    (void)state;
    static const size_t subset[] = {20, 3, 3, 8, 1, 15, 16, 17, 2, 9, 11, 0, 5};
    static const char *const cases[][3] = {{"sequential", "sgd", "f32"},       {"subset", "adam", "f32"},
                                           {"balanced", "lars", "f32"},        {"bucketed", "lamb", "f32"},
                                           {"no-duplicates", "adamw", "bf16"}, {"custom", "lamb", "bf16"},
                                           {"weighted", "adamw", "f16"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_recipe *recipe = &plan.recipe;
        recipe->sampler = cases[i][0];
        recipe->optimizer = cases[i][1];
        recipe->precision = cases[i][2];
        recipe->subset = strcmp(recipe->sampler, "subset") == 0 ? subset : NULL;
        recipe->subset_count = recipe->subset ? LS_COUNT(subset) : 0;
        recipe->custom_sampler = strcmp(recipe->sampler, "custom") == 0 ? stride_through : NULL;
        if (strcmp(recipe->sampler, "weighted") == 0)
            assert_ok(ls_dataset_set_weight(plan.train, 4, 9));
        assert_ranks_change_nothing((team_run){0}, recipe->sampler);
    }
}

static void every_task_keeps_its_bits(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"multi-label", "architectures/albert", "labels"}, /* whose layers share their weights */
        {"regress", "architectures/mpnet", "scored"},
        {"tag", "bert-classifier", "words"},
        {"embed", "bert-embedder", "scored"},
        {"embed", "bert-embedder", "pairs"},
        {"lm", "architectures/gpt2", "texts"},
        {"seq2seq", "seq2seq/flan-t5", "pairs"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        use_task(cases[i][0], cases[i][1], cases[i][2]);
        plan.recipe.max_length = strcmp(plan.recipe.task, "lm") == 0 ? 16 : 0;
        assert_ranks_change_nothing((team_run){0}, plan.recipe.task);
    }
}

static void images_keep_their_crops_and_statistics(void **state) {
    (void)state;
    if (!LS_IMAGES)
        skip();
    use_task("image", "vision/resnet-basic", "images");
    plan.recipe.dropout = LS_AUTO;
    plan.recipe.max_steps = 4;
    plan.recipe.batch_size = 9;
    assert_ranks_change_nothing((team_run){0}, "image");
}

static void frozen_tensors_and_lora_keep_their_bits(void **state) {
    (void)state;
    plan.recipe.frozen = (const char *const[]){"key", "position_embeddings"};
    plan.recipe.frozen_count = 2;
    assert_ranks_change_nothing((team_run){0}, "frozen");
    plan.recipe.frozen_count = 0;
    plan.recipe.lora_rank = 2;
    assert_ranks_change_nothing((team_run){0}, "LoRA");
}

static void lay_out_by_rank(size_t rank, run_plan *own) {
    own->layout.threads = rank == 0 ? 2 : 1;
    own->layout.micro_batch = rank == 1 ? 0 : 2;
    own->layout.no_fuse = rank == 1;
    own->layout.recompute = rank == 0;
    own->layout.isa = rank == 2 ? "portable" : NULL;
}

static void ranks_may_each_have_a_layout_of_their_own(void **state) {
    (void)state;
    assert_int_equal(hash_of_team((team_run){.vary = lay_out_by_rank}, 3), hash_of_team((team_run){0}, 1));
    use_task("embed", "bert-embedder", "pairs");
    assert_int_equal(hash_of_team((team_run){.vary = lay_out_by_rank}, 3), hash_of_team((team_run){0}, 1));
}

static ls_status overflow_and_misguess(void *user, ls_trainer *trainer, ls_event event) {
    (void)user;
    if (event == LS_EVENT_TRAIN_START)
        trainer->gradients.scale.exponent = 24;
    if (event == LS_EVENT_BATCH_START && trainer->layout.ranks)
        trainer->gradients.grid_exponent = 4;
    return LS_OK;
}

static ls_status fit_with_skipped_steps(ls_trainer *trainer) {
    LS_TRY(ls_trainer_fit(trainer, NULL));
    bool both = isinf(trainer->history.steps[0].grad_norm) && isfinite(trainer->progress.grad_norm);
    return both ? LS_OK : ls_fail(LS_ERR_INTERNAL, "the run must skip its first step, and not its last");
}

static void all_ranks_skip_and_repeat_the_same_steps(void **state) {
    (void)state;
    plan.recipe.precision = "f16";
    plan.recipe.max_steps = 14;
    assert_ranks_change_nothing(
        (team_run){.on_event = overflow_and_misguess, .drive = fit_with_skipped_steps}, "f16");
}

static ls_status read_pattern(const void *user, size_t parameter, float *values) {
    (void)user;
    for (size_t i = 0; i < (parameter == 0 ? 40 * 40 : 40); i++)
        values[i] = 0.5F + 0.01F * (float)((i * i + parameter) % 23);
    return LS_OK;
}

static ls_status create_with_batch_norm(ls_trainer **out, const run_plan *own) {
    ls_subject subject = {.samples.features.width = 40, .first_weights.read = read_pattern};
    ls_graph *g = &subject.graph;
    ls_value weight = ls_graph_declare(g, &(ls_parameter){{"matrix"}, 1, 40, 40, .role = LS_ROLE_MATRIX}),
             vectors[4];
    static const ls_role roles[] = {LS_ROLE_SCALE, LS_ROLE_BIAS, LS_ROLE_RUNNING_MEAN,
                                    LS_ROLE_RUNNING_VARIANCE};
    for (size_t i = 0; i < LS_COUNT(roles); i++)
        vectors[i] = ls_graph_declare(g, &(ls_parameter){{"vector"}, 1, 1, 40, .role = roles[i]});
    ls_value x = ls_linear(g, ls_float_input(g, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, 40), weight, 0);
    ls_batch_norm_parameters norm = {
        .gamma = vectors[0], .beta = vectors[1], .running_mean = vectors[2], .running_variance = vectors[3]};
    x = ls_batch_norm(g, x, norm, 1e-5F, 0.1F);
    subject.losses = ls_cross_entropy(g, x, ls_batch_input(g, LS_INPUT_LABELS));
    for (size_t row = 0; row < 23; row++) {
        float features[40];
        for (size_t i = 0; i < LS_COUNT(features); i++)
            features[i] = (float)((row * 7 + i * i) % 11) / 10;
        LS_TRY(ls_samples_add_features(&subject.samples, 1, features, NULL));
        subject.samples.labels[row] = (int32_t)row;
    }
    return ls_trainer_create_for(out, &subject, &own->recipe, &own->layout);
}

/* Batches of 9 and 5, in groups of 2. */
static void batch_norm_keeps_its_statistics_and_its_lone_sample(void **state) {
    (void)state;
    plan.recipe.batch_size = 9;
    assert_ranks_change_nothing((team_run){.create = create_with_batch_norm}, "BatchNorm");
}

/* A zero-width space has no token, and so no target. */
static void a_rank_without_targets_is_harmless(void **state) {
    (void)state;
    use_task("tag", "bert-classifier", "words");
    word_list none = words_of("\xE2\x80\x8B"), tags = words_of("O");
    for (size_t i = 0; i < 3; i++)
        add_sentence(plan.train, &none, &tags, &(uint64_t){1});
    plan.recipe.sampler = "sequential"; /* the last batch is one sample with targets, and these */
    plan.recipe.max_steps = 3;
    team_run run = {0};
    assert_ok(run_team(&run, 2));
    assert_int_equal(run.progress.samples, ROWS + 3);
    assert_true(isfinite(run.progress.loss) && run.progress.loss > 0 && run.progress.grad_norm > 0);
    assert_int_equal(run.hash, hash_of_team((team_run){0}, 1));
}

static ls_status validate_each_row_once(ls_trainer *trainer) {
    LS_TRY(ls_trainer_validate(trainer));
    const ls_metrics *metrics = ls_trainer_metrics(trainer);
    uint64_t support = 0;
    for (size_t i = 0; i < metrics->class_count; i++)
        support += ls_metrics_class(metrics, i)->support;
    bool shared = trainer->frame.pass.samples < ROWS; /* the latest chunk that this rank ran */
    return shared && metrics->samples == ROWS && support == ROWS + ROWS / 2
               ? LS_OK
               : ls_fail(LS_ERR_INTERNAL, "miscounted");
}

static void twenty_one_rows_on_two_ranks_count_as_twenty_one(void **state) {
    (void)state;
    use_task("multi-label", "bert-classifier", "labels");
    assert_ok(run_team(&(team_run){.drive = validate_each_row_once}, 2));
}

static void early_stopping_ends_every_rank_with_the_best_weights(void **state) {
    (void)state;
    plan.recipe.max_steps = LONG_RUN;
    plan.recipe.learning_rate = 0.3;
    plan.recipe.eval_every = 1;
    plan.recipe.patience = 2;
    plan.recipe.keep_best = true;
    team_run run = {0};
    assert_ok(run_team(&run, 3));
    assert_true(run.progress.stopped && run.progress.best_step < run.progress.step);
    assert_int_equal(run.hash, hash_of_team((team_run){0}, 1));
}

static void a_run_moves_between_rank_counts_with_the_same_files(void **state) {
    (void)state;
    plan.recipe.custom_sampler = stride_through;
    plan.recipe.keep_best = true;
    plan.recipe.precision = "f16";
    uint64_t wanted = hash_of_team((team_run){.folder = "whole"}, 1);
    hash_of_team((team_run){.folder = "moved", .stop_after = 4}, 2);
    hash_of_team((team_run){.folder = "moved", .stop_after = 7}, 3);
    assert_int_equal(hash_of_team((team_run){.folder = "moved"}, 1), wanted);
    hash_of_team((team_run){.folder = "grown", .stop_after = 8}, 1);
    assert_int_equal(hash_of_team((team_run){.folder = "grown"}, 7), wanted);
    assert_true(same_scratch_files("whole/model.safetensors", "moved/model.safetensors"));
    assert_true(same_scratch_files("whole/metrics.csv", "grown/metrics.csv"));
    assert_true(same_scratch_files("whole/checkpoints/step-000009/optimizer.safetensors",
                                   "grown/checkpoints/step-000009/optimizer.safetensors"));
    assert_int_equal(hash_of_team((team_run){.folder = "grown"}, 2),
                     hash_of_team((team_run){.folder = "whole"}, 1));
}

static size_t touched[MOST_RANKS], sharded;

static ls_status count_touched_state(ls_trainer *trainer) {
    LS_TRY(ls_trainer_step(trainer));
    size_t rank = rank_of(trainer);
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_weight *weight = &trainer->weights.list[i];
        size_t size = weight->sparse ? 0 : ls_parameter_size(weight->parameter);
        ls_range own = trainer->gradients.shards.rows[i];
        for (size_t at = 0; at < size; at++) {
            float mean;
            LS_TRY(trainer->frame.device->download(
                trainer->frame.device, &mean, ls_operand_at(trainer->updater.states[i][0], at * sizeof mean),
                sizeof mean));
            if (mean != 0 &&
                (at / weight->parameter->width < own.begin || at / weight->parameter->width >= own.end))
                return ls_fail(LS_ERR_INTERNAL, "a rank keeps another's state");
        }
        touched[rank] += size ? (own.end - own.begin) * weight->parameter->width : 0;
        if (rank == 0)
            sharded += size;
    }
    return LS_OK;
}

static void each_rank_keeps_its_share_of_the_state_and_sends_what_the_manual_says(void **state) {
    (void)state;
    team_run run = {.drive = count_touched_state};
    assert_ok(run_team(&run, 2));
    assert_int_equal(touched[0] + touched[1], sharded);
    assert_in_range(touched[0], sharded * 2 / 5, sharded * 3 / 5);
    size_t dense = 8 * touched[1] + 4 * touched[0], width = ls_model_embedding_size(plan.model);
    assert_in_range(run.progress.bytes_sent, dense, dense + 8 * run.progress.tokens * width + (8 << 10));
}

static size_t fullest_share(const ls_samples *batch, const size_t *cuts, size_t ranks) {
    size_t most = 0;
    for (size_t rank = 0; rank < ranks; rank++)
        most = LS_MAX(most, batch->offsets[cuts[rank + 1]] - batch->offsets[cuts[rank]]);
    return most;
}

static void no_other_cuts_balance_the_tokens_better(void **state) {
    (void)state;
    for (uint32_t seed = 0; seed < 200; seed++) {
        size_t offsets[24] = {0}, cuts[4], count = 1 + seed % 23, best = SIZE_MAX;
        for (size_t i = 0; i < count; i++)
            offsets[i + 1] = offsets[i] + 1 + ls_random_bits((ls_random_key){{seed, 0}}, i, 0) % 60;
        ls_samples batch = {.offsets = offsets, .count = count, .labels = (int32_t[23]){0}};
        for (size_t a = 0; a < count + 2; a += 2)
            for (size_t b = a; b < count + 2; b += 2) {
                size_t most =
                    fullest_share(&batch, (size_t[]){0, LS_MIN(a, count), LS_MIN(b, count), count}, 3);
                best = LS_MIN(best, most);
            }
        ls_samples_divide(&batch, 2, 3, cuts);
        assert_true(cuts[0] == 0 && cuts[3] == count);
        for (size_t rank = 1; rank < 3; rank++)
            assert_true(cuts[rank] % 2 == 0 || cuts[rank] == count);
        assert_int_equal(fullest_share(&batch, cuts, 3), best);
    }
}

static ls_core_claim claim_of(size_t host, size_t first_cpu, size_t cpus, size_t quota) {
    ls_core_claim claim = {.host = host, .quota = quota};
    for (size_t cpu = first_cpu; cpu < first_cpu + cpus; cpu++)
        CPU_SET_S(cpu, sizeof claim.mask, claim.mask);
    return claim;
}

static void the_ranks_of_a_host_divide_its_cores(void **state) {
    (void)state;
    const ls_core_claim claims[] = {
        claim_of(0, 0, 12, SIZE_MAX), claim_of(0, 0, 12, SIZE_MAX),
        claim_of(0, 0, 12, SIZE_MAX), /* unbound */
        claim_of(3, 0, 8, SIZE_MAX),  claim_of(3, 8, 8, SIZE_MAX),
        claim_of(3, 0, 8, SIZE_MAX),                               /* bound to sockets */
        claim_of(6, 0, 64, 6),        claim_of(6, 0, 64, 6),       /* in a container */
        claim_of(8, 0, 1, SIZE_MAX),  claim_of(8, 0, 1, SIZE_MAX), /* oversubscribed */
    };
    static const size_t wanted[] = {4, 4, 4, 4, 8, 4, 3, 3, 1, 1};
    for (size_t i = 0; i < LS_COUNT(claims); i++)
        assert_int_equal(ls_share_of_cores(claims, LS_COUNT(claims), i), wanted[i]);
}

#define RANKS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        RANKS_TEST(fifty_steps_with_dropout_keep_their_bits),
        RANKS_TEST(every_sampler_and_optimizer_keeps_its_bits),
        RANKS_TEST(every_task_keeps_its_bits),
        RANKS_TEST(images_keep_their_crops_and_statistics),
        RANKS_TEST(frozen_tensors_and_lora_keep_their_bits),
        RANKS_TEST(ranks_may_each_have_a_layout_of_their_own),
        RANKS_TEST(all_ranks_skip_and_repeat_the_same_steps),
        RANKS_TEST(batch_norm_keeps_its_statistics_and_its_lone_sample),
        RANKS_TEST(a_rank_without_targets_is_harmless),
        RANKS_TEST(twenty_one_rows_on_two_ranks_count_as_twenty_one),
        RANKS_TEST(early_stopping_ends_every_rank_with_the_best_weights),
        RANKS_TEST(a_run_moves_between_rank_counts_with_the_same_files),
        RANKS_TEST(each_rank_keeps_its_share_of_the_state_and_sends_what_the_manual_says),
        cmocka_unit_test(no_other_cuts_balance_the_tokens_better),
        cmocka_unit_test(the_ranks_of_a_host_divide_its_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
