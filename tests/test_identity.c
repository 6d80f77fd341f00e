/* The same bits however a job is run. The model is made here, with sizes that cross every block boundary. */
#include "core/float_env.h"
#include "support/models.h"
#include "train/trainer.h"

#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <unistd.h>
#include <xxhash.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum {
    TEXTS = 23,
    LONGEST = 280,
    STEPS = 50,
    WIDTH = 24
};

static ls_model *model;
static ls_dataset *data;
static ls_text texts[TEXTS];

static ls_status random_tensor(void *user, size_t index, const float **values) {
    const ls_stored_tensor *tensor = (const ls_stored_tensor *)user + index;
    *values = random_floats(tensor->elements, index, tensor->rank == 2 ? 0.2 : 0.7);
    return LS_OK;
}

static void write_random_weights(const char *folder) {
    json_t *config = load_json(folder, "config.json");
    ls_graph graph = {0};
    ls_bert.encode(&(ls_builder){.graph = &graph, .config = config, .folder = folder});
    ls_stored_tensor *tensors = guarded(graph.parameter_count * LS_MAX_PARTS * sizeof *tensors);
    size_t count = 0;
    for (const ls_parameter *p = graph.parameters; p < graph.parameters + graph.parameter_count; p++)
        for (size_t part = 0; part < p->parts; part++)
            tensors[count++] =
                (ls_stored_tensor){.name = p->names[part],
                                   .rank = p->role == LS_ROLE_MATRIX ? 2 : 1,
                                   .shape = {p->role == LS_ROLE_MATRIX ? p->part_height : p->width, p->width},
                                   .elements = p->part_height * p->width};
    ls_path path = scratch_path("model/model.safetensors");
    char hash[LS_HASH_TEXT_SIZE];
    int fd = open(path.text, O_WRONLY | O_TRUNC);
    assert_ok(ls_safetensors_write(fd, path.text, tensors, count, random_tensor, tensors, hash));
    close(fd);
    ls_graph_release(&graph);
    json_decref(config);
}

static int set_up(void **state) {
    (void)state;
    ls_path folder = copy_fixture("bert-classifier", "model");
    change_json(folder.text, "config.json",
                "{\"architectures\": [\"BertModel\"], \"hidden_size\": 24, \"num_attention_heads\": 2, "
                "\"intermediate_size\": 778, \"max_position_embeddings\": 280, \"hidden_dropout_prob\": 0.1, "
                "\"attention_probs_dropout_prob\": 0.1}");
    change_json(folder.text, "tokenizer_config.json", "{\"model_max_length\": 512}");
    write_random_weights(folder.text);
    model = load_model(folder.text);

    assert_ok(ls_dataset_create(&data, "letters"));
    for (uint32_t i = 0; i < TEXTS; i++) {
        size_t words = i % 11 == 3 ? LONGEST : i * i % 19;
        char *text = guarded(2 * words);
        for (size_t w = 0; w < words; w++) {
            text[2 * w] = (char)('a' + ls_random_bits((ls_random_key){{i, 0}}, w, 0) % 26);
            text[2 * w + 1] = ' ';
        }
        texts[i] = (ls_text){text, 2 * words};
        assert_ok(ls_dataset_add(data, texts[i], (ls_text){&"xyz"[i % 3], 1}, i));
    }
    return 0;
}

static int tear_down(void **state) {
    ls_dataset_free(data);
    ls_model_free(model);
    return release_guarded(state);
}

static ls_layout layout_of(const char *isa, int32_t threads, int32_t micro_batch, bool no_fuse) {
    return (ls_layout){sizeof(ls_layout), isa, threads, micro_batch, .no_fuse = no_fuse};
}

static ls_recipe usual_recipe(void) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.max_steps = STEPS;
    recipe.batch_size = 10; /* the last group and the last batch are short */
    recipe.learning_rate = 2e-3;
    recipe.weight_decay = 0.01;
    recipe.schedule = "cosine";
    return recipe;
}

static uint64_t hash_buffer(const ls_trainer *trainer, ls_operand operand, size_t floats, uint64_t seed) {
    float *values = ls_alloc(floats, sizeof *values);
    assert_ok(
        trainer->frame.device->download(trainer->frame.device, values, operand, floats * sizeof *values));
    uint64_t hash = XXH3_64bits_withSeed(values, floats * sizeof *values, seed);
    ls_free(values);
    return hash;
}

/* Of the weights, the optimizer's state, every step's loss, rate and norm, and the evaluation's loss. */
static uint64_t hash_state(ls_trainer *trainer) {
    float records[STEPS][3];
    for (size_t i = 0; i < trainer->history.step_count; i++) {
        const ls_step_record *step = &trainer->history.steps[i];
        memcpy(records[i], (float[]){step->loss, step->learning_rate, step->grad_norm}, sizeof records[i]);
    }
    uint64_t hash = XXH3_64bits(records, trainer->history.step_count * sizeof *records);
    for (size_t i = 0; i < trainer->weights.count; i++) {
        size_t size = ls_parameter_size(trainer->weights.list[i].parameter);
        hash = hash_buffer(trainer, trainer->weights.list[i].views[LS_VIEW_VALUE], size, hash);
        hash = hash_buffer(trainer, trainer->updater.states[i][0], size, hash);
        hash = hash_buffer(trainer, trainer->updater.states[i][1], size, hash);
    }
    assert_ok(ls_trainer_validate(trainer));
    double loss = ls_metrics_value(ls_trainer_metrics(trainer), "loss");
    return XXH3_64bits_withSeed(&loss, sizeof loss, hash);
}

static ls_trainer *start(ls_recipe recipe, ls_layout layout) {
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, data, &recipe, &layout));
    return trainer;
}

static uint64_t finish(ls_trainer *trainer) {
    train_to_the_end(trainer);
    uint64_t hash = hash_state(trainer);
    ls_trainer_free(trainer);
    return hash;
}

/* If a change moves this hash, it has moved users' bits: raise ls_numerics_version() with it. */
#define PINNED_NUMERICS 1
#define PINNED_HASH 0x4041dd4964ab7639

static void fifty_steps_give_the_pinned_bits(void **state) {
    (void)state;
    assert_int_equal(ls_numerics_version(), PINNED_NUMERICS);
    assert_int_equal(finish(start(usual_recipe(), layout_of(NULL, 2, 0, false))), PINNED_HASH);
}

static void every_layout_gives_the_pinned_bits(void **state) {
    (void)state;
    const ls_layout layouts[] = {
        layout_of(NULL, 1, 0, false), layout_of(NULL, 3, 4, false),       layout_of(NULL, 2, 8, true),
        layout_of(NULL, 7, 0, true),  layout_of("portable", 2, 0, false),
    };
    for (size_t i = 0; i < LS_COUNT(layouts); i++)
        assert_int_equal(finish(start(usual_recipe(), layouts[i])), PINNED_HASH);
}

static ls_recipe short_recipe(void) {
    ls_recipe recipe = usual_recipe();
    recipe.max_steps = 4;
    return recipe;
}

static void the_recipe_does_change_the_bits(void **state) {
    (void)state;
    ls_recipe changed[] = {short_recipe(), short_recipe(), short_recipe(), short_recipe()};
    changed[0].seed++;
    changed[1].group_size = 2;
    changed[2].dropout = 0;
    changed[3].sampler = "sequential";
    ls_layout layout = layout_of(NULL, 0, 0, false);
    uint64_t usual = finish(start(short_recipe(), layout));
    for (size_t i = 0; i < LS_COUNT(changed); i++)
        assert_int_not_equal(finish(start(changed[i], layout)), usual);
}

static void a_batch_of_many_spans_equals_its_chunks(void **state) {
    (void)state;
    ls_recipe recipe = short_recipe();
    recipe.batch_size = TEXTS;
    recipe.group_size = 3;
    recipe.weight_decay = 0; /* so that unused rows of the table are passed over */
    uint64_t whole = finish(start(recipe, layout_of(NULL, 2, 0, false)));
    for (int32_t micro_batch = 3; micro_batch < TEXTS; micro_batch += 6)
        assert_int_equal(finish(start(recipe, layout_of(NULL, 3, micro_batch, false))), whole);
}

static void huge_gradients_move_to_a_coarser_grid_whatever_was_guessed(void **state) {
    (void)state;
    ls_recipe recipe = short_recipe();
    ls_model *usual = model;
    ls_path folder = scratch_path("model");
    change_json(folder.text, "config.json", "{\"initializer_range\": 30}"); /* of the new head */
    model = load_model(folder.text);
    ls_trainer *plain = start(recipe, layout_of(NULL, 1, 0, false)),
               *misled = start(recipe, layout_of(NULL, 2, 4, false));
    int coarsest = LS_FINEST_GRID;
    for (int64_t step = 0; step < recipe.max_steps; step++) {
        misled->gradients.grid_exponent = step % 2 ? LS_FINEST_GRID : 4;
        assert_ok(ls_trainer_step(plain));
        assert_ok(ls_trainer_step(misled));
        coarsest = LS_MAX(coarsest, plain->gradients.grid_exponent);
    }
    assert_true(coarsest > LS_FINEST_GRID);
    assert_int_equal(finish(misled), finish(plain));
    ls_model_free(model);
    model = usual;
}

static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);
static ls_trainer *cancelled_trainer;
static size_t launches_before_cancel;

static ls_status launch_then_cancel(ls_device *device, const ls_launch *launch) {
    if (launches_before_cancel-- == 0)
        ls_trainer_cancel(cancelled_trainer);
    return real_launch(device, launch);
}

static void a_cancelled_step_leaves_no_trace(void **state) {
    (void)state;
    ls_trainer *trainer = cancelled_trainer = start(short_recipe(), layout_of(NULL, 2, 4, false));
    real_launch = trainer->frame.device->launch;
    trainer->frame.device->launch = launch_then_cancel;
    for (size_t launches = 0; launches < 2 * trainer->plan.launch_count; launches += 13) {
        launches_before_cancel = launches;
        assert_fails(ls_trainer_step(trainer), LS_ERR_CANCELLED, "cancelled");
    }
    trainer->frame.device->launch = real_launch;
    assert_int_equal(finish(trainer), finish(start(short_recipe(), layout_of(NULL, 1, 0, false))));
}

static void the_callers_floating_point_mode_is_ignored_and_kept(void **state) {
    (void)state;
    ls_recipe recipe = short_recipe();
    ls_layout layout = layout_of(NULL, 2, 0, false);
    uint64_t usual = finish(start(recipe, layout));
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040); /* flush subnormals */
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(0x1C) << 22 | FE_UPWARD)); /* FZ, DN and AHP */
#endif
    ls_trainer *trainer = start(recipe, layout);
    train_to_the_end(trainer);
    int mode = fegetround();
    ls_float_env_enter();
    assert_int_equal(mode, FE_UPWARD);
    assert_int_equal(finish(trainer), usual);
}

typedef struct embedding_job {
    const ls_model *model;
    ls_layout layout;
    ls_status status;
    float rows[TEXTS * WIDTH];
} embedding_job;

static void *embed_all(void *argument) {
    embedding_job *job = argument;
    ls_context *context;
    job->status = ls_context_create(&context, job->model, &job->layout);
    if (job->status == LS_OK)
        job->status = ls_embed(context, texts, TEXTS, NULL, job->rows);
    ls_context_free(context);
    return NULL;
}

static void an_embedding_is_the_same_alone_or_in_any_batch(void **state) {
    (void)state;
    ls_path folder = scratch_path("model");
    ls_model *fresh = load_model(folder.text); /* so that the threads race to load its weights */
    embedding_job jobs[] = {
        {.layout = layout_of(NULL, 1, 0, false)},
        {.layout = layout_of(NULL, 3, 5, false)},
        {.layout = layout_of(NULL, 2, 0, true)},
        {.layout = layout_of("portable", 2, 2, false)},
    };
    pthread_t threads[LS_COUNT(jobs)];
    for (size_t i = 0; i < LS_COUNT(jobs); i++) {
        jobs[i].model = fresh;
        assert_int_equal(pthread_create(&threads[i], NULL, embed_all, &jobs[i]), 0);
    }
    ls_context *context;
    float alone[TEXTS * WIDTH];
    assert_ok(ls_context_create(&context, model, NULL));
    for (size_t i = TEXTS; i-- > 0;)
        assert_ok(ls_embed(context, &texts[i], 1, NULL, alone + i * WIDTH));
    for (size_t i = 0; i < LS_COUNT(jobs); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(jobs[i].status, LS_OK);
        assert_same_bits(jobs[i].rows, alone, LS_COUNT(alone), "layout %zu\n", i);
    }
    ls_context_free(context);
    ls_model_free(fresh);
}

/* An argument picks tests by name, with * as a wildcard: an emulator has no time for them all. */
int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fifty_steps_give_the_pinned_bits),
        cmocka_unit_test(every_layout_gives_the_pinned_bits),
        cmocka_unit_test(the_recipe_does_change_the_bits),
        cmocka_unit_test(a_batch_of_many_spans_equals_its_chunks),
        cmocka_unit_test(huge_gradients_move_to_a_coarser_grid_whatever_was_guessed),
        cmocka_unit_test(a_cancelled_step_leaves_no_trace),
        cmocka_unit_test(the_callers_floating_point_mode_is_ignored_and_kept),
        cmocka_unit_test(an_embedding_is_the_same_alone_or_in_any_batch),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
