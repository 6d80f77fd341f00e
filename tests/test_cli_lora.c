/* LoRA against PEFT's recorded run, and under other layouts. */
#include "formats/safetensors.h"
#include "support/command.h"
#include "support/runs.h"

static void use_lora(void) {
    plan.recipe.lora_rank = 3;
    plan.recipe.lora_alpha = 5;
}

static float *predictions_of(const char *folder, const json_t *texts) {
    ls_model *model = load_model(folder);
    ls_text *list = texts_of(texts);
    float *got = ls_alloc(json_array_size(texts) * ls_model_label_count(model), sizeof *got);
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    assert_ok(ls_predict(context, list, json_array_size(texts), NULL, got));
    ls_context_free(context);
    ls_free(list);
    ls_model_free(model);
    return got;
}

static void training_and_the_merged_model_follow_peft(void **state) {
    (void)state;
    json_t *recorded = load_recording("lora.json");
    use_lora();
    plan.recipe.sampler = "sequential";
    plan.recipe.dropout = 0;
    plan.recipe.batch_size = (int32_t)number_at(recorded, "batch_size");
    plan.recipe.max_steps = (int64_t)number_at(recorded, "steps");
    plan.recipe.learning_rate = number_at(recorded, "learning_rate");
    plan.recipe.warmup_steps = number_at(recorded, "warmup_steps");
    plan.recipe.weight_decay = number_at(recorded, "weight_decay");
    ls_trainer *trainer = new_trainer();
    for (size_t step = 0; step < (size_t)plan.recipe.max_steps; step++) {
        assert_ok(ls_trainer_step(trainer));
        assert_close(ls_trainer_progress(trainer)->loss,
                     json_number_value(json_array_get(json_object_get(recorded, "losses"), step)), 1e-5,
                     "loss");
    }
    hash_weights(trainer);
    float *got = predictions_of(scratch_path("hashed").text, json_object_get(recorded, "texts"));
    assert_rows_close(got, json_object_get(recorded, "probabilities"), ls_model_label_count(plan.model),
                      1e-5);
    ls_free(got);
    ls_trainer_free(trainer);
    json_decref(recorded);
}

static bool has_changed(const ls_safetensors *before, const ls_safetensors *after, const char *name) {
    const ls_stored_tensor *a = ls_safetensors_find(before, name), *b = ls_safetensors_find(after, name);
    assert_true(a && b);
    return memcmp(ls_safetensors_view(a), ls_safetensors_view(b), a->elements * sizeof(float)) != 0;
}

static void only_the_targets_and_the_head_change(void **state) {
    (void)state;
    use_lora();
    plan.recipe.lora_targets = (const char *const[]){"layer.0.*.value"};
    plan.recipe.lora_target_count = 1;
    hash_after_fit(new_trainer());
    ls_safetensors *before, *after, *adapter;
    assert_ok(ls_safetensors_open(&before, fixture_path("bert-classifier").text));
    assert_ok(ls_safetensors_open(&after, scratch_path("hashed").text));
    assert_true(has_changed(before, after, "bert.encoder.layer.0.attention.self.value.weight"));
    assert_true(has_changed(before, after, "classifier.weight"));
    assert_false(has_changed(before, after, "bert.encoder.layer.0.attention.self.value.bias"));
    assert_false(has_changed(before, after, "bert.encoder.layer.0.attention.self.key.weight"));
    assert_false(has_changed(before, after, "bert.encoder.layer.1.attention.self.value.weight"));
    assert_false(has_changed(before, after, "bert.embeddings.word_embeddings.weight"));
    assert_null(ls_safetensors_find(after, "bert.encoder.layer.0.attention.self.value.lora_A.weight"));

    assert_ok(
        ls_safetensors_open_file(&adapter, scratch_path("hashed/adapter").text, "adapter_model.safetensors"));
    const ls_stored_tensor *a = ls_safetensors_find(
        adapter, "base_model.model.bert.encoder.layer.0.attention.self.value.lora_A.weight");
    assert_true(a && a->shape[0] == 3);
    assert_non_null(ls_safetensors_find(adapter, "base_model.model.classifier.bias"));
    json_t *config = load_json(scratch_path("hashed/adapter").text, "adapter_config.json"),
           *targets = json_object_get(config, "target_modules");
    assert_int_equal(json_array_size(targets), 1);
    assert_string_equal(json_string_value(json_array_get(targets, 0)),
                        "encoder.layer.0.attention.self.value");
    json_decref(config);
    ls_safetensors_close(adapter);
    ls_safetensors_close(after);
    ls_safetensors_close(before);
}

static void layouts_give_the_same_bits(void **state) {
    (void)state;
    use_lora();
    plan.recipe.lora_dropout = 0.2;
    plan.recipe.max_steps = 50;
    hash_text first = hash_after_fit(new_trainer());
    plan.layout.threads = 3;
    plan.layout.micro_batch = 2;
    assert_string_equal(hash_after_fit(new_trainer()).text, first.text);
    plan.layout.no_fuse = plan.layout.recompute = true;
    plan.layout.isa = "portable";
    assert_string_equal(hash_after_fit(new_trainer()).text, first.text);
    plan.recipe.lora_dropout = 0;
    assert_string_not_equal(hash_after_fit(new_trainer()).text, first.text);
}

static const outcome *train(const char *out, const char *rank, const char *flag, const char *value) {
    return run_lockstep("train", "--model", fixture_path("bert-classifier").text, "--train", "train.jsonl",
                        "--eval", "train.jsonl", "--keep-best", "--out", out, "--max-steps", "9",
                        "--batch-size", "4", "--lora-rank", rank, "--resume", flag, value);
}

static void a_resumed_run_ends_with_the_same_model_and_adapter(void **state) {
    (void)state;
    json_t *recorded = load_recording("bert-classifier/training.json");
    write_records("train.jsonl", json_object_get(recorded, "texts"), json_object_get(recorded, "labels"));
    json_decref(recorded);
    assert_succeeds(train("whole", "2", "--threads", "1"));
    assert_succeeds(train("paused", "2", "--stop-after", "7"));
    assert_refused(train("paused", "4", "--threads", "2"), 2, "lora_rank");
    for (int again = 0; again < 2; again++) {
        assert_succeeds(train("paused", "2", "--threads", "2"));
        assert_true(same_scratch_files("whole/model.safetensors", "paused/model.safetensors"));
        assert_true(same_scratch_files("whole/adapter/adapter_model.safetensors",
                                       "paused/adapter/adapter_model.safetensors"));
    }
    assert_refused(train("other", "2", "--lora-target", "q_proj"), 2, "\"q_proj\" matches no linear layer");
}

static void settings_without_a_rank_are_refused(void **state) {
    (void)state;
    ls_trainer *trainer;
    plan.recipe.lora_alpha = 16;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "need a rank");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(training_and_the_merged_model_follow_peft),
        PLANNED_TEST(only_the_targets_and_the_head_change),
        PLANNED_TEST(layouts_give_the_same_bits),
        PLANNED_TEST(a_resumed_run_ends_with_the_same_model_and_adapter),
        PLANNED_TEST(settings_without_a_rank_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
