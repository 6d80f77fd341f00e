/* Seeded random models, made and used through the public API. LOCKSTEP_TRIALS sets how many there are. */
#include "formats/safetensors.h"
#include "support/own_program.h"
#include "support/test.h"

#include <lockstep/lockstep.h>
#include <math.h>
#include <stdlib.h>

enum {
    USUAL_TRIALS = 40,
    SAMPLES = 5,
    MOST_FLOATS = SAMPLES * OWN_LONGEST * OWN_WIDEST,
    STEPS = 50
};

typedef struct trial {
    dice dice;
    own_program program;
    ls_sample samples[SAMPLES];
    int32_t ids[SAMPLES][OWN_LONGEST], labels[SAMPLES][OWN_LONGEST];
    float features[SAMPLES][OWN_LONGEST * OWN_FEATURES], targets[SAMPLES][OWN_LONGEST * OWN_WIDEST];
    ls_dataset *data;
    ls_model *fresh;
} trial;

static void draw_sample(trial *t, size_t s) {
    const own_step *input = &t->program.steps[t->program.input],
                   *loss = &t->program.steps[t->program.count - 1];
    size_t tokens = input->per_token ? 1 + roll(&t->dice, OWN_LONGEST) : 1,
           rows = loss->per_token ? tokens : 1;
    for (size_t i = 0; i < OWN_LONGEST; i++) {
        t->ids[s][i] = (int32_t)roll(&t->dice, OWN_IDS);
        t->labels[s][i] = i && roll(&t->dice, 4) == 0 ? -1 : (int32_t)roll(&t->dice, loss->width);
    }
    for (size_t i = 0; i < LS_COUNT(t->features[s]); i++)
        t->features[s][i] = (float)roll(&t->dice, 2000) / 1000 - 0.9995F;
    for (size_t i = 0; i < LS_COUNT(t->targets[s]); i++)
        t->targets[s][i] = (float)roll(&t->dice, 1001) / 1000;
    bool has_ids = input->op == OWN_EMBED_IDS, has_labels = loss->op == OWN_CROSS_ENTROPY;
    t->samples[s] =
        (ls_sample){t->ids[s],    has_ids ? tokens : 0,  t->features[s], has_ids ? 0 : tokens * OWN_FEATURES,
                    t->labels[s], has_labels ? rows : 0, t->targets[s],  has_labels ? 0 : rows * loss->width};
    assert_ok(ls_dataset_add_sample(t->data, &t->samples[s], s + 1));
}

/* `check` gets one in every `stride` of the trials. Returns the ops that those used, as bits. */
static unsigned run_trials(void (*check)(trial *t), uint64_t stride) {
    const char *asked = getenv("LOCKSTEP_TRIALS");
    unsigned used = 0;
    for (uint64_t seed = 0; seed < LS_MAX(asked ? strtoull(asked, NULL, 10) : 0, USUAL_TRIALS);
         seed += stride) {
        static trial t;
        t.dice = (dice){.seed = seed};
        own_program_draw(&t.program, &t.dice);
        assert_ok(ls_dataset_create(&t.data, "numbers"));
        for (size_t s = 0; s < SAMPLES; s++)
            draw_sample(&t, s);
        t.fresh = own_program_model(&t.program, NULL);
        check(&t);
        for (size_t i = 1; i < t.program.count; i++)
            used |= 1U << t.program.steps[i].op;
        ls_model_free(t.fresh);
        ls_dataset_free(t.data);
    }
    return used;
}

static ls_layout one_thread(void) {
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = 1;
    return layout;
}

static void assert_near(const trial *t, const char *what, double got, double wanted) {
    if (!(fabs(got - wanted) <= 2e-5 * (1 + fabs(wanted))))
        fail_msg("seed %llu: %s is %.9g, not %.9g", (unsigned long long)t->dice.seed, what, got, wanted);
}

static double reference_loss(trial *t) {
    double sum = 0;
    size_t scored = 0;
    for (size_t s = 0; s < SAMPLES; s++)
        sum += own_program_evaluate(&t->program, &t->samples[s], &scored);
    return sum / (double)scored;
}

static double reference_slope(trial *t, double *weight) {
    const double step = 1e-6, kept = *weight;
    *weight = kept + step;
    double above = reference_loss(t);
    *weight = kept - step;
    double below = reference_loss(t);
    *weight = kept;
    return (above - below) / (2 * step);
}

/* Makes the saved weights the program's; or, if they are `stepped`, checks them against its gradient. */
static void read_weights(trial *t, const char *folder, bool stepped) {
    ls_safetensors *file;
    assert_ok(ls_safetensors_open(&file, folder));
    for (own_step *p = t->program.steps + 1; p < t->program.steps + t->program.count; p++) {
        float saved[OWN_ELEMENTS];
        if (p->op > OWN_VECTOR)
            continue;
        assert_ok(ls_safetensors_read(ls_safetensors_find(file, p->name), saved));
        for (size_t i = 0; i < p->height * p->width; i++)
            if (stepped)
                assert_near(t, p->name, p->values[i] - saved[i], reference_slope(t, &p->values[i]));
            else
                p->values[i] = saved[i];
    }
    ls_safetensors_close(file);
}

static bool has_too_few_blocks(ls_status status) {
    return status == LS_ERR_ARGUMENT && strstr(ls_last_error(), "block");
}

static void check_outputs(trial *t, const char *folder) {
    ls_model *model = own_program_model(&t->program, folder);
    ls_layout layout = one_thread();
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &layout));
    float all[MOST_FLOATS], alone[MOST_FLOATS], *next = all;
    assert_ok(ls_predict_samples(context, t->samples, SAMPLES, NULL, all, MOST_FLOATS));
    const own_step *output = &t->program.steps[t->program.output];
    for (const ls_sample *s = t->samples; s < t->samples + SAMPLES; s++) {
        size_t floats =
            output->width * (output->per_token ? s->id_count + s->feature_count / OWN_FEATURES : 1);
        assert_ok(ls_predict_samples(context, s, 1, NULL, alone, floats));
        assert_memory_equal(alone, next, floats * sizeof *alone);
        own_program_evaluate(&t->program, s, &(size_t){0});
        for (size_t i = 0; i < floats; i++)
            assert_near(t, "an output", *next++, output->values[i]);
    }
    ls_metrics *metrics;
    assert_ok(ls_evaluate(&metrics, context, t->data, NULL));
    assert_near(t, "the evaluation's loss", ls_metrics_value(metrics, "loss"), reference_loss(t));
    ls_metrics_free(metrics);

    layout.stages = layout.threads = 2;
    ls_context *staged;
    assert_ok(ls_context_create(&staged, model, &layout));
    ls_status status = ls_predict_samples(staged, t->samples, SAMPLES, NULL, alone, MOST_FLOATS);
    if (!has_too_few_blocks(status)) {
        assert_ok(status);
        assert_memory_equal(alone, all, (size_t)(next - all) * sizeof *all);
    }
    ls_context_free(staged);

    static const char *const precisions[] = {"bf16", "f16", "int8"};
    ls_inference_options options;
    ls_inference_options_init(&options, sizeof options);
    options.precision = precisions[roll(&t->dice, LS_COUNT(precisions))];
    assert_ok(ls_predict_samples(context, t->samples, SAMPLES, &options, alone, MOST_FLOATS));
    for (size_t i = 0; i < (size_t)(next - all); i++)
        assert_float_equal(alone[i], all[i], 0.25F * (1 + fabsf(all[i])));
    ls_context_free(context);
    ls_model_free(model);
}

/* One step of plain SGD at a rate of 1 subtracts the gradient. */
static void check_against_reference(trial *t) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.optimizer = "sgd";
    recipe.schedule = "constant";
    recipe.learning_rate = 1;
    recipe.max_steps = 1;
    recipe.warmup_steps = recipe.max_grad_norm = recipe.dropout = 0;
    ls_layout layout = one_thread();
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, t->fresh, t->data, NULL, &recipe, &layout));
    ls_path folder = scratch_path("weights");
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    read_weights(t, folder.text, false);
    check_outputs(t, folder.text);
    assert_ok(ls_trainer_step(trainer));
    assert_near(t, "the loss", ls_trainer_progress(trainer)->loss, reference_loss(t));
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    read_weights(t, folder.text, true);
    ls_trainer_free(trainer);
}

static void every_op_agrees_with_double_precision_and_finite_differences(void **state) {
    (void)state;
    assert_int_equal(run_trials(check_against_reference, 1), (1U << OWN_OPS) - 1);
}

static size_t staged_runs;

/* A pipeline may refuse a model that has too few blocks; then this returns false. */
static bool train_to_hash(const trial *t, const ls_recipe *recipe, ls_layout layout,
                          char hash[LS_HASH_TEXT_SIZE]) {
    ls_trainer *trainer;
    ls_status status = ls_trainer_create(&trainer, t->fresh, t->data, t->data, recipe, &layout);
    if (layout.stages > 1 && has_too_few_blocks(status))
        return false;
    assert_ok(status);
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_ok(ls_trainer_save(trainer, scratch_path("trained").text, true));
    memcpy(hash, ls_trainer_weights_hash(trainer), LS_HASH_TEXT_SIZE);
    ls_trainer_free(trainer);
    staged_runs += layout.stages > 1;
    return true;
}

static void check_layouts(trial *t) {
    static const char *const precisions[] = {"f32", "f32", "bf16", "f16"};
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.max_steps = STEPS;
    recipe.eval_every = STEPS / 2;
    recipe.batch_size = 4;
    recipe.group_size = 1;
    recipe.precision = precisions[roll(&t->dice, LS_COUNT(precisions))];
    ls_layout others[] = {one_thread(), one_thread(), one_thread()};
    others[0].no_fuse = true;
    others[0].micro_batch = 1;
    others[1].recompute = true;
    others[1].chunks = 2;
    others[2].stages = others[2].threads = 2;
    char wanted[LS_HASH_TEXT_SIZE], got[LS_HASH_TEXT_SIZE];
    train_to_hash(t, &recipe, one_thread(), wanted);
    for (size_t i = 0; i < LS_COUNT(others); i++)
        if (train_to_hash(t, &recipe, others[i], got) && strcmp(got, wanted) != 0)
            fail_msg("seed %llu differs under layout %zu", (unsigned long long)t->dice.seed, i);
}

static void no_layout_moves_a_bit(void **state) {
    (void)state;
    run_trials(check_layouts, 3);
    assert_true(staged_runs > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_agrees_with_double_precision_and_finite_differences),
        cmocka_unit_test(no_layout_moves_a_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
