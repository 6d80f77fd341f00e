/* Training on the CUDA device gives the CPU's bits: the weights, and every step's loss and norm. */
#include "device/cuda/emulator/fibre.h"
#include "device/cuda/state.h"
#include "support/cuda.h"
#include "support/task_runs.h"
#include "support/team_run.h"
#include "support/toy_run.h"

/* The emulator is ten times slower under a sanitizer, for which two steps reach all the same code. */
enum {
#if defined(LS_ADDRESS_SANITIZER)
    LONG_RUN = 2,
    SHORT_RUN = 1
#else
    LONG_RUN = 50,
    SHORT_RUN = 2
#endif
};

/* It would cost more than a short run does. The long run of BERT keeps it. */
static void drop_validation(void) {
    ls_dataset_free(plan.eval);
    plan.eval = NULL;
}

static int set_up(void **state) {
    plan_set_up(state);
    plan.recipe.max_steps = SHORT_RUN;
    plan.recipe.weight_decay = 0.01;
    return 0;
}

static uint64_t hash_with(ls_layout layout, size_t ranks) {
    layout.size = sizeof layout;
    layout.threads = 1;
    plan.layout = layout;
    return hash_of_team((team_run){0}, ranks);
}

static void assert_cpus_bits(ls_layout layout, size_t ranks, const char *what) {
    layout.device = layout.device ? layout.device : "cuda";
    if (hash_with(layout, ranks) != hash_with((ls_layout){0}, 1))
        fail_msg("%s differs from the CPU", what);
}

static void use_case(const char *const names[3]) {
    use_task(names[0], names[1], names[2]);
    plan.recipe.max_length = strcmp(names[0], "lm") == 0 ? 8 : 0;
    plan.recipe.image_size = strstr(names[1], "resnet") ? 16 : 0;
    drop_validation();
}

static bool can_read(const char *const names[3]) {
    return LS_IMAGES || strcmp(names[0], "image") != 0;
}

static void fifty_steps_of_each_family_have_the_cpus_bits(void **state) {
    (void)state;
    static const char *const families[][3] = {{"lm", "architectures/llama", "texts"},
                                              {"seq2seq", "seq2seq/t5", "pairs"},
                                              {"image", "vision/resnet-basic", "images"},
                                              {"image", "vision/vit", "images"}};
    plan.recipe.max_steps = LONG_RUN;
    plan.recipe.eval_every = LONG_RUN;
    assert_cpus_bits((ls_layout){0}, 1, "BERT");
    for (size_t i = 0; i < LS_COUNT(families); i++)
        if (can_read(families[i])) {
            use_case(families[i]);
            assert_cpus_bits((ls_layout){0}, 1, families[i][1]);
        }
}

static void every_other_architecture_and_task_has_the_cpus_bits(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"multi-label", "architectures/albert", "labels"},
        {"regress", "architectures/mpnet", "scored"},
        {"regress", "architectures/modernbert", "scored"},
        {"regress", "architectures/distilbert", "scored"},
        {"regress", "architectures/roberta", "scored"},
        {"tag", "architectures/electra", "words"},
        {"tag", "architectures/mobilebert", "words"},
        {"embed", "bert-embedder", "scored"},
        {"embed", "bert-embedder", "pairs"},
        {"lm", "architectures/gpt2", "texts"},
        {"lm", "architectures/qwen3", "texts"},
        {"seq2seq", "seq2seq/bart", "pairs"},
        {"seq2seq", "seq2seq/flan-t5", "pairs"},
        {"image", "vision/resnet-bottleneck", "images"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        if (can_read(cases[i])) {
            use_case(cases[i]);
            assert_cpus_bits((ls_layout){0}, 1, cases[i][1]);
        }
}

static void layouts_precisions_and_lora_have_the_cpus_bits(void **state) {
    (void)state;
    drop_validation();
    assert_cpus_bits((ls_layout){.no_fuse = true}, 1, "no fusion");
    assert_cpus_bits((ls_layout){.micro_batch = 2, .recompute = true}, 1, "recomputed chunks");
    plan.recipe.precision = "bf16";
    assert_cpus_bits((ls_layout){0}, 1, "bf16");
    plan.recipe.precision = "f16";
    assert_cpus_bits((ls_layout){0}, 1, "f16");
    plan.recipe.precision = "f32";
    plan.recipe.lora_rank = 2;
    assert_cpus_bits((ls_layout){0}, 1, "LoRA");
}

static void steps_of_one_shape_are_replayed_as_graphs(void **state) {
    (void)state;
    plan.recipe.batch_size = 22; /* every sample, so only their order and the dropout's key change */
    plan.recipe.max_steps = 3;
    plan.layout.device = "cuda";
    ls_trainer *trainer = new_trainer();
    const ls_cuda_device *device = (const ls_cuda_device *)trainer->frame.device;
    assert_ok(ls_trainer_step(trainer));
    assert_ok(ls_trainer_step(trainer));
    uint64_t batches = device->batches, replays = device->replays;
    assert_ok(ls_trainer_step(trainer));
    assert_true(device->batches > batches);
    assert_int_equal(device->replays - replays, device->batches - batches);
    ls_trainer_free(trainer);
}

/* With a sparse table, and in turn with decay and with frozen tensors. */
static void every_optimizer_has_the_cpus_bits(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * (size_t)OPTIMIZER_CASES; i++) {
        toy_settings settings = toy_settings_of(i / 2, 0);
        settings.decay = i % 2 ? 0 : 0.05;
        settings.freeze = i % 4 == 1;
        uint64_t wanted = toy_finish(toy_start(settings), 0, SHORT_RUN);
        settings.layout.device = "cuda";
        if (toy_finish(toy_start(settings), 0, SHORT_RUN) != wanted)
            fail_msg("%s, case %zu, differs from the CPU", settings.optimizer.name, i);
    }
}

/* The emulator has two GPUs, and neither's kernels can read the other's memory. */
static void fifty_steps_of_two_stages_on_two_gpus_have_the_cpus_bits(void **state) {
    (void)state;
    plan.recipe.max_steps = LONG_RUN;
    drop_validation();
    assert_cpus_bits((ls_layout){.stages = 2}, 1, "two stages");
}

static void stages_share_tied_weights_statistics_and_gathered_rows(void **state) {
    (void)state;
    plan.recipe.batch_size = 6;
    drop_validation();
    assert_cpus_bits((ls_layout){.stages = 2, .chunks = 1}, 1, "one chunk");
    assert_cpus_bits((ls_layout){.stages = 2, .device = "cuda:0"}, 1, "two stages on one GPU");
    static const char *const cases[][3] = {{"lm", "architectures/gpt2", "texts"},
                                           {"embed", "bert-embedder", "pairs"},
                                           {"image", "vision/resnet-basic", "images"}};
    const ls_layout layouts[] = {{.stages = 3, .pipeline = "1f1b", .balance = "memory"},
                                 {.stages = 2, .recompute_except_last = true},
                                 {.stages = 2, .balance = "memory"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        if (can_read(cases[i])) {
            use_case(cases[i]);
            assert_cpus_bits(layouts[i], 1, cases[i][1]);
        }
}

static void ranks_with_a_gpu_each_have_the_cpus_bits(void **state) {
    (void)state;
    plan.recipe.batch_size = 8;
    drop_validation();
    assert_cpus_bits((ls_layout){0}, 3, "three ranks");
    assert_cpus_bits((ls_layout){.stages = 2}, 2, "two ranks of two stages");
    use_case((const char *[]){"embed", "bert-embedder", "pairs"});
    plan.recipe.optimizer = "lamb";
    assert_cpus_bits((ls_layout){0}, 2, "in-batch negatives and LAMB");
}

/* The likeliest real machine. Most blocks then have no share of a table, and stages and ranks share the GPU.
 */
static void a_lone_gpu_of_many_processors_has_the_cpus_bits(void **state) {
    (void)state;
    setenv("LOCKSTEP_EMULATED_GPUS", "1", 1);
    setenv("LOCKSTEP_EMULATED_PROCESSORS", "132", 1);
    plan.recipe.max_steps = 1;
    plan.recipe.batch_size = 8;
    drop_validation();
    assert_cpus_bits((ls_layout){0}, 1, "a large GPU");
    unsetenv("LOCKSTEP_EMULATED_PROCESSORS");
    assert_cpus_bits((ls_layout){.stages = 2}, 2, "two ranks of two stages on one GPU");
    unsetenv("LOCKSTEP_EMULATED_GPUS");
}

static void a_run_moves_between_gpus_and_the_cpu_at_its_checkpoints(void **state) {
    (void)state;
    plan.recipe.max_steps = 3;
    drop_validation();
    uint64_t wanted = hash_of_team((team_run){.folder = "staying"}, 1);
    hash_of_team((team_run){.folder = "moving", .stop_after = 1}, 1);
    plan.layout.device = "cuda";
    hash_of_team((team_run){.folder = "moving", .stop_after = 2}, 2);
    plan.layout.device = "cpu";
    assert_int_equal(hash_of_team((team_run){.folder = "moving"}, 1), wanted);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)

int main(void) {
    use_cuda();
    const struct CMUnitTest tests[] = {
        TEST(every_optimizer_has_the_cpus_bits),
        TEST(layouts_precisions_and_lora_have_the_cpus_bits),
        TEST(steps_of_one_shape_are_replayed_as_graphs),
        TEST(every_other_architecture_and_task_has_the_cpus_bits),
        TEST(fifty_steps_of_each_family_have_the_cpus_bits),
        TEST(fifty_steps_of_two_stages_on_two_gpus_have_the_cpus_bits),
        TEST(stages_share_tied_weights_statistics_and_gathered_rows),
        TEST(ranks_with_a_gpu_each_have_the_cpus_bits),
        TEST(a_lone_gpu_of_many_processors_has_the_cpus_bits),
        TEST(a_run_moves_between_gpus_and_the_cpu_at_its_checkpoints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
