/* What a recipe says of samples, classes and single tensors reaches the step, and a memory limit does not. */
#include "support/runs.h"
#include "train/trainer.h"

#include <math.h>

/* The largest change that the planned run made to a tensor. */
static double moved(const char *name) {
    ls_path folders[] = {fixture_path("bert-classifier"), scratch_path("hashed")};
    ls_safetensors *files[2];
    const ls_stored_tensor *tensors[2];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(ls_safetensors_open(&files[i], folders[i].text));
        assert_non_null(tensors[i] = ls_safetensors_find(files[i], name));
    }
    double largest = 0;
    for (size_t i = 0; i < tensors[0]->elements; i++)
        largest =
            fmax(largest, fabsf(ls_safetensors_view(tensors[0])[i] - ls_safetensors_view(tensors[1])[i]));
    ls_safetensors_close(files[0]);
    ls_safetensors_close(files[1]);
    return largest;
}

#define LAYER(number, rest) "bert.encoder.layer." #number "." rest

static void frozen_tensors_are_saved_unchanged_and_the_rest_train(void **state) {
    (void)state;
    const char *const frozen[] = {"embeddings", "layer.0", "self.qu*"};
    plan.recipe.frozen = frozen;
    plan.recipe.frozen_count = LS_COUNT(frozen);
    plan.recipe.weight_decay = 0.1;
    plan.recipe.precision = "bf16"; /* under which the packed copies are no source for the saved values */
    hash_after_fit(new_trainer());
    assert_true(moved("bert.embeddings.word_embeddings.weight") == 0);
    assert_true(moved(LAYER(0, "attention.self.value.weight")) == 0 &&
                moved(LAYER(0, "output.dense.bias")) == 0);
    assert_true(moved(LAYER(1, "attention.self.query.weight")) == 0);
    assert_true(moved(LAYER(1, "attention.self.key.weight")) > 0 && moved("classifier.weight") > 0);

    ls_trainer *trainer;
    plan.recipe.frozen_count = 1;
    plan.recipe.frozen = (const char *const[]){"embed"};
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "\"embed\" matches no tensor");
    plan.recipe.frozen = (const char *const[]){"*"};
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "every tensor is frozen");
}

/* Adam's first step moves each element by its rate. */
static void each_tensor_moves_at_its_layers_or_its_groups_rate(void **state) {
    (void)state;
    ls_parameter_group groups[2];
    for (size_t i = 0; i < 2; i++) {
        ls_parameter_group_init(&groups[i], sizeof groups[i]);
        groups[i].pattern = i ? "1.attention.self.value" : "value";
        groups[i].learning_rate = i ? 0.07 : 0.03;
    }
    plan.recipe.groups = groups;
    plan.recipe.group_count = 2;
    plan.recipe.max_steps = 1;
    plan.recipe.learning_rate = 0.08;
    plan.recipe.head_learning_rate = 0.1;
    plan.recipe.layer_decay = 0.5;
    hash_after_fit(new_trainer());
    const struct {
        const char *name;
        double rate;
    } wanted[] = {
        {"classifier.weight", 0.1},
        {"bert.pooler.dense.weight", 0.08},
        {LAYER(1, "output.dense.weight"), 0.04},
        {LAYER(0, "attention.self.key.weight"), 0.02},
        {"bert.embeddings.LayerNorm.bias", 0.01},
        {LAYER(0, "attention.self.value.weight"), 0.03},
        {LAYER(1, "attention.self.value.bias"), 0.07},
    };
    for (size_t i = 0; i < LS_COUNT(wanted); i++)
        assert_close(moved(wanted[i].name), wanted[i].rate, 1e-5, wanted[i].name);
}

static void class_weights_and_smoothing_give_pytorchs_loss(void **state) {
    (void)state;
    const ls_text texts[] = {text_of("good"), text_of("fine"), text_of("bad"), text_of("why")};
    const size_t labels[] = {0, 0, 1, 2};
    const double weights[] = {4.0 / 6, 5 * 4.0 / 3, 4.0 / 3}, smoothing = 0.2;
    ls_dataset_free(plan.train);
    plan.train = DATASET("t", "good", "praise", "fine", "praise", "bad", "complaint", "why", "question");
    plan.recipe.dropout = 0;
    plan.recipe.label_smoothing = smoothing;
    plan.recipe.balance_classes = true;
    plan.recipe.class_weights = &(ls_class_weight){"complaint", 5};
    plan.recipe.class_weight_count = 1;
    ls_trainer *trainer = new_trainer();
    float p[4][3];
    assert_ok(ls_trainer_predict(trainer, texts, NULL, 4, p[0]));
    double loss = 0, total = 0;
    for (size_t s = 0; s < 4; s++) {
        total += weights[labels[s]];
        for (size_t c = 0; c < 3; c++)
            loss -= weights[c] * ((c == labels[s]) * (1 - smoothing) + smoothing / 3) * log((double)p[s][c]);
    }
    assert_ok(ls_trainer_backward(trainer));
    assert_close(ls_trainer_progress(trainer)->loss, loss / total, 1e-5, "loss");
    ls_trainer_free(trainer);

    plan.recipe.class_weights = &(ls_class_weight){"Complaint", 5};
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "\"Complaint\", which is not in t");
}

static ls_status every_third(void *user, int64_t epoch, size_t *order, size_t count) {
    (void)user;
    for (size_t i = 0; i < count; i++)
        order[i] = (3 * i + (size_t)epoch) % 22;
    return LS_OK;
}

static void the_batches_are_the_samplers_order_untouched(void **state) {
    (void)state;
    plan.recipe.custom_sampler = every_third;
    plan.recipe.epoch_size = 20;
    plan.recipe.batch_size = 8;
    ls_trainer *trainer = new_trainer();
    const ls_samples *all = &trainer->subject.samples, *batch = &trainer->batch;
    for (size_t step = 0; step < 6; step++) {
        assert_ok(ls_trainer_step(trainer));
        assert_int_equal(batch->count, step % 3 == 2 ? 4 : 8);
        for (size_t s = 0; s < batch->count; s++) {
            size_t index = (3 * (step % 3 * 8 + s) + step / 3) % 22,
                   length = all->offsets[index + 1] - all->offsets[index];
            assert_int_equal(batch->offsets[s + 1] - batch->offsets[s], length);
            assert_memory_equal(batch->tokens.ids + batch->offsets[s], all->tokens.ids + all->offsets[index],
                                length * sizeof(int32_t));
        }
    }
    ls_trainer_free(trainer);
}

static void every_memory_limit_that_is_accepted_gives_the_same_bits(void **state) {
    (void)state;
    plan.recipe.batch_size = 22;
    plan.recipe.max_steps = 2;
    ls_dataset_free(plan.eval);
    plan.eval = NULL;
    hash_text unlimited = hash_after_fit(new_trainer());
    bool whole = false, chunked = false, recomputed = false;
    uint64_t activations = UINT64_MAX;
    ls_trainer *trainer;
    for (plan.layout.max_memory = 41 << 20; try_trainer(&trainer) == LS_OK;
         plan.layout.max_memory -= 64 << 10) {
        const ls_layout *chosen = ls_trainer_layout(trainer);
        assert_ok(ls_trainer_backward(trainer));
        if (ls_trainer_progress(trainer)->activation_bytes == activations) {
            ls_trainer_free(trainer);
            continue;
        }
        activations = ls_trainer_progress(trainer)->activation_bytes;
        *(chosen->recompute ? &recomputed : chosen->micro_batch ? &chunked : &whole) = true;
        assert_string_equal(hash_after_fit(trainer).text, unlimited.text);
    }
    assert_non_null(strstr(ls_last_error(), "even with recomputation"));
    assert_true(whole && chunked && recomputed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(frozen_tensors_are_saved_unchanged_and_the_rest_train),
        PLANNED_TEST(each_tensor_moves_at_its_layers_or_its_groups_rate),
        PLANNED_TEST(class_weights_and_smoothing_give_pytorchs_loss),
        PLANNED_TEST(the_batches_are_the_samplers_order_untouched),
        PLANNED_TEST(every_memory_limit_that_is_accepted_gives_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
