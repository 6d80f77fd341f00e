/* Any pipeline gives the bits of none. Those are checked against oracles elsewhere. */
#include "support/task_runs.h"
#include "support/team_run.h"
#include "tasks/context.h"

enum {
    LONG_RUN = 50,
    SHORT_RUN = 4
};

/* Five groups to a batch, and an epoch's last batch has fewer groups than chunks. */
static int set_up(void **state) {
    plan_set_up(state);
    plan.recipe.batch_size = 10;
    plan.recipe.max_steps = SHORT_RUN;
    plan.recipe.weight_decay = 0.01;
    return 0;
}

static uint64_t hash_with(ls_layout layout, size_t ranks) {
    layout.size = sizeof layout;
    layout.threads = LS_MAX(layout.threads, 1);
    plan.layout = layout;
    return hash_of_team((team_run){0}, ranks);
}

static void assert_same_bits_with(const ls_layout *layouts, size_t count, const char *what) {
    uint64_t wanted = hash_with((ls_layout){0}, 1);
    for (size_t i = 0; i < count; i++)
        if (hash_with(layouts[i], 1) != wanted)
            fail_msg("%s: layout %zu differs from no pipeline", what, i);
}

static size_t count_blocks(void) {
    plan.layout = (ls_layout){sizeof plan.layout, .threads = 1};
    ls_trainer *trainer = new_trainer();
    size_t blocks = trainer->plan.blocks;
    ls_trainer_free(trainer);
    return blocks;
}

/* With a stage for each block, every cut is tried at once. */
static void assert_stages_change_nothing(const char *what) {
    int32_t blocks = (int32_t)count_blocks();
    assert_in_range(blocks, 3, LS_MAX_PIPELINE);
    const ls_layout layouts[] = {
        {.stages = blocks, .chunks = 3},
        {.stages = blocks, .chunks = 2, .pipeline = "fill-drain", .recompute_except_last = true},
        {.stages = 2, .pipeline = "1f1b", .balance = "memory"},
    };
    assert_same_bits_with(layouts, LS_COUNT(layouts), what);
}

static void fifty_steps_with_dropout_keep_their_bits(void **state) {
    (void)state;
    plan.recipe.max_steps = LONG_RUN;
    plan.recipe.eval_every = 25;
    const ls_layout layouts[] = {{.stages = 2}, {.stages = 3, .chunks = 3, .pipeline = "1f1b", .threads = 4}};
    assert_same_bits_with(layouts, LS_COUNT(layouts), "classify");
}

static void small_first_and_last_chunks_keep_the_bits(void **state) {
    (void)state;
    plan.recipe.batch_size = 16;
    plan.recipe.group_size = 1;
    const ls_layout layouts[] = {{.stages = 2, .chunks = 8}, {.stages = 2, .chunks = 6}};
    assert_same_bits_with(layouts, LS_COUNT(layouts), "classify");
}

static void every_order_chunk_count_and_recomputation_keeps_the_bits(void **state) {
    (void)state;
    static const char *const orders[] = {"fill-drain", "1f1b", "deferred"};
    static const int32_t chunks[] = {1, 2, 3, 5};
    ls_layout layouts[3 * LS_COUNT(orders) * LS_COUNT(chunks)];
    for (size_t i = 0; i < LS_COUNT(layouts); i++)
        layouts[i] = (ls_layout){.stages = (int32_t)(1 + i % 5 % 3),
                                 .chunks = chunks[i % 4],
                                 .pipeline = orders[i / 4 % 3],
                                 .recompute = i / 12 == 1,
                                 .recompute_except_last = i / 12 == 2,
                                 .no_fuse = i % 7 == 0};
    use_task("lm", "architectures/gpt2", "texts"); /* whose table the first and last stages share */
    plan.recipe.max_length = 8;
    plan.recipe.max_steps = 2;
    assert_same_bits_with(layouts, LS_COUNT(layouts), "lm");
}

static void every_balance_keeps_the_bits(void **state) {
    (void)state;
    size_t blocks = count_blocks();
    uint64_t wanted = hash_with((ls_layout){0}, 1);
    for (size_t first = 1; first < blocks; first++) {
        char balance[48];
        snprintf(balance, sizeof balance, "%zu,%zu", first, blocks - first);
        assert_int_equal(hash_with((ls_layout){.stages = 2, .balance = balance}, 1), wanted);
    }
    assert_int_equal(hash_with((ls_layout){.stages = 2, .micro_batch = 4}, 1), wanted);
}

static void every_family_and_task_keeps_its_bits(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"multi-label", "architectures/albert", "labels"}, /* whose layers share their weights */
        {"regress", "architectures/mpnet", "scored"},
        {"regress", "architectures/modernbert", "scored"},
        {"regress", "architectures/distilbert", "scored"},
        {"tag", "architectures/mobilebert", "words"},
        {"embed", "bert-embedder", "scored"},
        {"embed", "bert-embedder", "pairs"}, /* in-batch negatives */
        {"lm", "architectures/llama", "texts"},
        {"lm", "architectures/qwen3", "texts"},
        {"seq2seq", "seq2seq/bart", "pairs"}, /* whose encoder's result skips stages */
        {"seq2seq", "seq2seq/t5", "pairs"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        use_task(cases[i][0], cases[i][1], cases[i][2]);
        plan.recipe.max_length = strcmp(plan.recipe.task, "lm") == 0 ? 8 : 0;
        assert_stages_change_nothing(cases[i][1]);
    }
}

/* The ninth image joins the group before it. */
static void images_and_batch_norm_keep_their_bits(void **state) {
    (void)state;
    if (!LS_IMAGES)
        skip();
    plan.recipe.max_steps = 2;
    plan.recipe.batch_size = 9;
    use_task("image", "vision/resnet-basic", "images");
    assert_stages_change_nothing("ResNet");
    use_task("image", "vision/vit", "images");
    assert_stages_change_nothing("ViT");
    plan.recipe.frozen = (const char *const[]){"vit"}; /* the first stages then have no backward pass */
    plan.recipe.frozen_count = 1;
    assert_stages_change_nothing("a frozen ViT");
}

static void reduced_precision_and_lora_keep_their_bits(void **state) {
    (void)state;
    plan.recipe.precision = "bf16";
    assert_stages_change_nothing("bf16");
    plan.recipe.precision = "f16";
    assert_stages_change_nothing("f16");
    plan.recipe.precision = "f32";
    plan.recipe.lora_rank = 2;
    assert_stages_change_nothing("LoRA");
}

static void two_ranks_of_two_stages_keep_the_bits(void **state) {
    (void)state;
    static const char *const cases[][3] = {{"lm", "architectures/gpt2", "texts"},
                                           {"embed", "bert-embedder", "pairs"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        use_task(cases[i][0], cases[i][1], cases[i][2]);
        plan.recipe.max_length = 8;
        assert_int_equal(hash_with((ls_layout){.stages = 2}, 2), hash_with((ls_layout){0}, 1));
    }
}

static void a_run_resumes_with_other_stages(void **state) {
    (void)state;
    plan.recipe.max_steps = 6;
    uint64_t wanted = hash_of_team((team_run){.folder = "whole"}, 1);
    plan.layout.stages = 3;
    hash_of_team((team_run){.folder = "moved", .stop_after = 2}, 1);
    plan.layout.stages = 0;
    hash_of_team((team_run){.folder = "moved", .stop_after = 4}, 1);
    plan.layout.stages = 2;
    assert_int_equal(hash_of_team((team_run){.folder = "moved"}, 1), wanted);
    assert_true(same_scratch_files("whole/checkpoints/step-000006/optimizer.safetensors",
                                   "moved/checkpoints/step-000006/optimizer.safetensors"));
}

/* Embeddings, predictions and metrics, by turns from one context. */
static uint64_t hash_of_inference(ls_layout layout) {
    enum {
        TEXTS = 23,
        ROOM = 64
    };
    static const char words[] = "we like the old river bank , the cat and the dogs we like";
    ls_text texts[TEXTS];
    float rows[2][TEXTS * ROOM] = {0};
    for (size_t i = 0; i < TEXTS; i++)
        texts[i] = (ls_text){words + i, 1 + i * 7 % 30};
    assert_in_range(ls_model_embedding_size(plan.model), 1, ROOM);
    layout.size = sizeof layout;
    ls_context *context;
    ls_metrics *metrics;
    assert_ok(ls_context_create(&context, plan.model, &layout));
    assert_ok(ls_embed(context, texts, 1, NULL, rows[0]));
    assert_ok(ls_predict(context, texts, TEXTS, NULL, rows[1]));
    assert_ok(ls_embed(context, texts + 1, TEXTS - 1, NULL, rows[0] + ROOM));
    assert_ok(ls_evaluate(&metrics, context, plan.eval, NULL));
    assert_true(!layout.stages || context->pipeline->seconds > 0);
    uint64_t hash =
        XXH3_64bits_withSeed(metrics->values, sizeof metrics->values, XXH3_64bits(rows, sizeof rows));
    ls_metrics_free(metrics);
    ls_context_free(context);
    return hash;
}

static void inference_keeps_its_bits(void **state) {
    (void)state;
    uint64_t wanted = hash_of_inference((ls_layout){0});
    assert_int_equal(hash_of_inference((ls_layout){.stages = 2}), wanted);
    assert_int_equal(hash_of_inference((ls_layout){.stages = 3, .chunks = 20, .balance = "memory"}), wanted);
    assert_int_equal(hash_of_inference((ls_layout){.stages = 2, .micro_batch = 1}), wanted);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)
    const struct CMUnitTest tests[] = {
        TEST(fifty_steps_with_dropout_keep_their_bits),
        TEST(small_first_and_last_chunks_keep_the_bits),
        TEST(every_order_chunk_count_and_recomputation_keeps_the_bits),
        TEST(every_balance_keeps_the_bits),
        TEST(every_family_and_task_keeps_its_bits),
        TEST(images_and_batch_norm_keep_their_bits),
        TEST(reduced_precision_and_lora_keep_their_bits),
        TEST(two_ranks_of_two_stages_keep_the_bits),
        TEST(a_run_resumes_with_other_stages),
        TEST(inference_keeps_its_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
