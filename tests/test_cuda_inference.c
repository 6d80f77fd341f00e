/* Embeddings, predictions and generation on the CUDA device have the CPU's bits, in every precision. */
#include "core/hash.h"
#include "support/cuda.h"
#include "support/models.h"

enum {
    TEXTS = 4,
    MOST_OUTPUTS = 256
};

static const char *const precisions[] = {"f32", "bf16", "f16", "int8"};

static const ls_text texts[TEXTS] = {
    {"the old river bank", 18}, {"cat", 3}, {"we like dogs", 12}, {"the cat , the dogs and we", 25}};

typedef uint64_t work(ls_context *context, const ls_model *model, const char *precision);

static uint64_t embed_or_predict(ls_context *context, const ls_model *model, const char *precision) {
    float outputs[TEXTS * MOST_OUTPUTS] = {0};
    ls_inference_options options = {sizeof options, .precision = precision};
    assert_true(ls_model_embedding_size(model) <= MOST_OUTPUTS);
    assert_ok(
        (ls_model_label_count(model) ? ls_predict : ls_embed)(context, texts, TEXTS, &options, outputs));
    assert_true(outputs[0] != 0);
    return XXH3_64bits(outputs, sizeof outputs);
}

/* Prompts may take turns in any order, so their hashes are added. */
static ls_status add_logits(void *user, const ls_continuation *so_far) {
    *(uint64_t *)user += XXH3_64bits_withSeed(so_far->logits, so_far->logit_count * sizeof(float),
                                              so_far->id_count * TEXTS + so_far->index);
    return LS_OK;
}

static uint64_t generate(ls_context *context, const ls_model *model, const char *precision) {
    (void)model;
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = 5;
    options.temperature = 1;
    options.precision = precision;
    options.ignore_end_of_text = true;
    uint64_t hash = 0;
    assert_ok(ls_generate(context, texts, TEXTS, &options, add_logits, &hash));
    assert_true(hash != 0);
    return hash;
}

/* One model serves all the contexts, and so keeps its weights in each memory. */
static void assert_cpus_bits(const char *fixture, work *run, ls_layout layout) {
    ls_model *model = load_fixture(fixture);
    ls_context *cpu, *gpu;
    layout.size = sizeof layout;
    layout.threads = 1;
    layout.device = "cuda";
    assert_ok(ls_context_create(&cpu, model, &(ls_layout){sizeof layout, .threads = 1}));
    assert_ok(ls_context_create(&gpu, model, &layout));
    for (size_t i = 0; i < LS_COUNT(precisions); i++)
        if (run(gpu, model, precisions[i]) != run(cpu, model, precisions[i]))
            fail_msg("%s in %s differs from the CPU", fixture, precisions[i]);
    ls_context_free(cpu);
    ls_context_free(gpu);
    ls_model_free(model);
}

static void encoders_have_the_cpus_bits(void **state) {
    (void)state;
    assert_cpus_bits("bert-embedder-current", embed_or_predict, (ls_layout){0});
    assert_cpus_bits("bert-pooling", embed_or_predict, (ls_layout){.micro_batch = 3});
    assert_cpus_bits("distilbert-classifier", embed_or_predict, (ls_layout){.no_fuse = true});
    assert_cpus_bits("bert-classifier", embed_or_predict, (ls_layout){.stages = 2, .balance = "memory"});
}

static void generation_has_the_cpus_bits(void **state) {
    (void)state;
    assert_cpus_bits("architectures/gpt2", generate, (ls_layout){0});
    assert_cpus_bits("architectures/qwen3", generate, (ls_layout){.micro_batch = 2});
    assert_cpus_bits("seq2seq/t5", generate, (ls_layout){0});
    assert_cpus_bits("seq2seq/bart", generate, (ls_layout){0});
}

int main(void) {
    use_cuda();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoders_have_the_cpus_bits),
        cmocka_unit_test(generation_has_the_cpus_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
