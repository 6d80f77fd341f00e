/* ResNet and ViT, on tiny models, against what tools/record_vision.py recorded from transformers. */
#include "support/models.h"
#include "support/plans.h"
#include "support/whole_pass.h"
#include "train/trainer.h"

#include <math.h>

typedef struct fixture {
    ls_model *model;
    ls_safetensors *recorded;
    id_batch batch;
} fixture;

static fixture open_fixture(const char *name) {
    fixture f = {.model = load_fixture(ls_scope_format("vision/%s", name).text)};
    assert_ok(ls_safetensors_open(&f.recorded,
                                  fixture_path(ls_scope_format("vision/%s/recorded", name).text).text));
    json_t *batch = load_json(fixture_path("vision").text, "batch.json");
    f.batch = id_batch_of(batch);
    json_decref(batch);
    return f;
}

static void close_fixture(fixture *f) {
    ls_safetensors_close(f->recorded);
    ls_model_free(f->model);
}

static void assert_recorded(const fixture *f, const char *name, const float *got, size_t size) {
    const ls_stored_tensor *tensor = ls_safetensors_find(f->recorded, name);
    if (!tensor || !got || tensor->elements != size) {
        fail_msg("%s is missing on one side, or has another size", name);
        return;
    }
    const float *wanted = ls_safetensors_view(tensor);
    for (size_t i = 0; i < size; i++)
        assert_close(got[i], wanted[i], 1e-5 + 1e-4 * fabsf(wanted[i]), name);
}

static void logits_match_transformers_alone_or_in_a_batch(void **state) {
    static const ls_layout layouts[] = {
        {.threads = 1},
        {.threads = 3, .micro_batch = 1},
        {.threads = 2, .micro_batch = 3, .no_fuse = true},
    };
    fixture f = open_fixture(*state);
    whole_job job = whole_job_of(f.model, &f.batch);
    float *logits = infer_logits(&job, layouts, LS_COUNT(layouts));
    assert_recorded(&f, "logits", logits, whole_logit_count(&job));
    ls_free(logits);
    close_fixture(&f);
}

static void gradients_match_transformers(void **state) {
    fixture f = open_fixture(*state);
    whole_job job = whole_job_of(f.model, &f.batch);
    whole_gradients gradients = whole_gradients_compute(&job, (ls_layout){.threads = 1});
    assert_recorded(&f, "loss", &gradients.loss, 1);
    for (size_t i = 0; i < gradients.count; i++) {
        const ls_parameter *p = &f.model->graph.parameters[i];
        for (size_t part = 0; part < p->parts && !ls_role_is_statistic(p->role); part++)
            assert_recorded(&f, p->names[part], gradients.of[i] + ls_part_start(p, part) * p->width,
                            ls_part_size(p, part));
    }
    whole_gradients_release(&gradients);
    close_fixture(&f);
}

typedef struct nudge {
    const ls_model *model;
    size_t parameter;
    float step; /* of its first element */
} nudge;

static ls_status read_nudged(const void *user, size_t parameter, float *values) {
    const nudge *by = user;
    LS_TRY(ls_stored_read(&by->model->stored[parameter], values));
    values[0] += parameter == by->parameter ? by->step : 0;
    return LS_OK;
}

static double loss_at_inference(const fixture *f, size_t parameter, float step) {
    whole_job job = whole_job_of(f->model, &f->batch);
    job.weights = (ls_weight_source){.read = read_nudged, .user = &(nudge){f->model, parameter, step}};
    float *logits = infer_logits(&job, &(ls_layout){.threads = 1}, 1);
    size_t labels = f->model->label_count;
    double loss = 0;
    for (size_t s = 0; s < f->batch.samples; s++) {
        double total = 0;
        for (size_t label = 0; label < labels; label++)
            total += exp((double)logits[s * labels + label]);
        loss += log(total) - logits[s * labels + (size_t)f->batch.labels[s]];
    }
    ls_free(logits);
    return loss / (double)f->batch.samples;
}

static void frozen_statistics_give_the_loss_and_the_slopes_of_inference(void **state) {
    const float step = 1e-3F;
    fixture f = open_fixture(*state);
    ls_parameter *parameters = f.model->graph.parameters;
    for (size_t i = 0; i < f.model->graph.parameter_count; i++)
        parameters[i].frozen[0] = ls_role_is_statistic(parameters[i].role);
    whole_job job = whole_job_of(f.model, &f.batch);
    whole_gradients gradients = whole_gradients_compute(&job, (ls_layout){.threads = 1});
    assert_close(gradients.loss, loss_at_inference(&f, 0, 0), 1e-5, "loss");
    for (size_t i = 0; i < gradients.count; i++) {
        if (parameters[i].frozen[0])
            continue;
        double slope = (loss_at_inference(&f, i, step) - loss_at_inference(&f, i, -step)) / (2 * step);
        assert_close(gradients.of[i][0], slope, 2e-4 + 0.02 * fabs(slope), parameters[i].names[0]);
    }
    whole_gradients_release(&gradients);
    close_fixture(&f);
}

/* The model as it is trained, with its dropout. */
static ls_head build(ls_graph *graph, const ls_model *model, ls_image_size image) {
    ls_builder b = {
        .graph = graph, .config = model->config, .folder = model->folder, .dropout = LS_AUTO, .image = image};
    ls_encoder encoder = model->architecture->encode(&b);
    return ls_head_build(&b, model->architecture, &encoder, LS_HEAD_SINGLE_LABEL, model->label_count);
}

static ls_trainer *train(const fixture *f, int32_t group_size, int64_t steps, ls_layout layout) {
    const id_batch *batch = &f->batch;
    ls_subject subject = {.samples.features.width = batch->feature_width,
                          .first_weights = whole_job_of(f->model, batch).weights};
    subject.losses = build(&subject.graph, f->model, (ls_image_size){40, 40}).losses;
    for (size_t s = 0; s < batch->samples; s++) {
        assert_ok(
            ls_samples_add_features(&subject.samples, 1, batch->features + s * batch->feature_width, NULL));
        subject.samples.labels[s] = batch->labels[s];
    }
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = (int32_t)batch->samples;
    recipe.group_size = group_size;
    recipe.max_steps = steps;
    recipe.learning_rate = 1e-3;
    layout.size = sizeof layout;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create_for(&trainer, &subject, &recipe, &layout));
    train_to_the_end(trainer);
    return trainer;
}

static const float *weight_values(const ls_trainer *trainer, size_t parameter) {
    const ls_weight *weight = &trainer->weights.list[parameter];
    size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
    float *values = guarded(bytes);
    assert_ok(
        trainer->frame.device->download(trainer->frame.device, values, weight->views[LS_VIEW_VALUE], bytes));
    return values;
}

static void one_group_keeps_pytorchs_running_statistics(void **state) {
    fixture f = open_fixture(*state);
    ls_trainer *trainer = train(&f, (int32_t)f.batch.samples, 1, (ls_layout){.threads = 1});
    size_t checked = 0;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_parameter *p = trainer->weights.list[i].parameter;
        if (!ls_role_is_statistic(p->role))
            continue;
        assert_recorded(&f, p->names[0], weight_values(trainer, i), p->width);
        checked++;
    }
    assert_true(checked > 0);
    ls_trainer_free(trainer);
    close_fixture(&f);
}

static void assert_trains_alike(const fixture *f, int64_t steps, const ls_layout *layouts, size_t count) {
    ls_trainer *wanted = train(f, 2, steps, (ls_layout){.threads = 1});
    for (size_t other = 0; other < count; other++) {
        ls_trainer *got = train(f, 2, steps, layouts[other]);
        for (size_t i = 0; i < got->weights.count; i++) {
            const ls_parameter *p = got->weights.list[i].parameter;
            assert_same_bits(weight_values(got, i), weight_values(wanted, i), ls_parameter_size(p),
                             "%s under layout %zu\n", p->names[0], other);
        }
        ls_trainer_free(got);
    }
    ls_trainer_free(wanted);
}

static void training_gives_the_same_bits_under_every_layout(void **state) {
    static const ls_layout layouts[] = {
        {.threads = 2, .micro_batch = 2, .no_fuse = true},
        {.threads = 1, .recompute = true},
    };
    fixture f = open_fixture(*state);
    assert_trains_alike(&f, 50, layouts, LS_COUNT(layouts));
    for (size_t isa = 1; ls_kernels_available(isa); isa++) /* these are slow */
        assert_trains_alike(&f, 2, &(ls_layout){.isa = ls_kernels_available(isa)->name, .threads = 3}, 1);
    close_fixture(&f);
}

static void convolutions_take_over_their_norms_with_the_same_bits_on_every_isa(void **state) {
    (void)state;
    fixture f = open_fixture("resnet-bottleneck");
    whole_job job = whole_job_of(f.model, &f.batch);
    float *wanted = infer_logits(&job, &(ls_layout){.no_fuse = true}, 1);
    float *got = guarded(whole_logit_count(&job) * sizeof *got);
    ls_plan plan;
    assert_ok(ls_compile(&plan, job.graph,
                         &(ls_plan_options){.outputs = {job.head.logits}, .output_count = 1, .fuse = true}));
    assert_int_equal(
        count_nodes(&plan, "batch_norm") + count_nodes(&plan, "add") + count_nodes(&plan, "activation"), 0);
    ls_batch batch = {.samples = f.batch.samples, .offsets = f.batch.offsets, .features = f.batch.features};
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        ls_frame frame = {0};
        assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(isa), 1));
        assert_ok(ls_model_weights(f.model, frame.device, LS_FLOAT32, &frame.weights));
        assert_ok(ls_frame_forward(&frame, &plan, &batch, (ls_pass){0}));
        assert_ok(ls_frame_output(&frame, 0, got));
        assert_same_bits(got, wanted, whole_logit_count(&job), "%s\n", ls_kernels_available(isa)->name);
        ls_device_free(frame.device);
        ls_frame_release(&frame);
    }
    ls_plan_release(&plan);
    ls_free(wanted);
    close_fixture(&f);
}

/* After the embeddings, and then in each layer on the attention and on each half's result. */
static void vit_drops_out_where_transformers_does(void **state) {
    (void)state;
    static const float rates[] = {0.11F, 0.12F, 0.11F, 0.11F, 0.12F, 0.11F, 0.11F};
    ls_model *model = load_fixture("vision/vit");
    ls_graph graph = {0};
    build(&graph, model, (ls_image_size){0});
    size_t seen = 0;
    for (size_t v = 1; v < graph.node_count; v++)
        if (graph.nodes[v].attr.dropout_rate > 0)
            assert_true(seen < LS_COUNT(rates) && graph.nodes[v].attr.dropout_rate == rates[seen++]);
    assert_int_equal(seen, LS_COUNT(rates));
    ls_graph_release(&graph);
    ls_model_free(model);
}

static void a_setting_that_is_unsupported_or_does_not_fit_is_named(void **state) {
    (void)state;
    const struct {
        const char *fixture, *changes;
        ls_status status;
        const char *words;
    } cases[] = {
        {"resnet-basic", "{\"layer_type\": \"wide\"}", LS_ERR_UNSUPPORTED, "layer_type \"wide\""},
        {"resnet-basic", "{\"num_channels\": 1}", LS_ERR_UNSUPPORTED, "num_channels must be 3"},
        {"resnet-basic", "{\"depths\": [1]}", LS_ERR_FORMAT, "depths has 1 stages, but hidden_sizes has 2"},
        {"resnet-basic", "{\"depths\": [1, -2]}", LS_ERR_FORMAT, "depths must be a list"},
        {"resnet-basic", "{\"hidden_sizes\": 7}", LS_ERR_FORMAT, "hidden_sizes must be a list"},
        {"resnet-basic", "{\"depths\": [1, 1]}", LS_ERR_FORMAT, "more layers than depths says"},
        {"resnet-bottleneck", "{\"depths\": [1, 1]}", LS_ERR_FORMAT, "more layers than depths says"},
        {"resnet-bottleneck", "{\"hidden_sizes\": [3, 18]}", LS_ERR_FORMAT, "4 or more for bottlenecks"},
        {"vit", "{\"image_size\": 36}", LS_ERR_UNSUPPORTED, "36 x 36 pixels only, not of 40 x 40"},
        {"vit", "{\"patch_size\": 41}", LS_ERR_FORMAT, "patch_size must be a number from 1 to 40"},
        {"vit", "{\"patch_size\": 8}", LS_ERR_FORMAT, "config.json implies [12, 3, 8, 8]"},
        {"vit", "{\"num_hidden_layers\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_model *model;
        ls_path folder = copy_fixture(ls_scope_format("vision/%s", cases[i].fixture).text, cases[i].fixture);
        change_json(folder.text, "config.json", cases[i].changes);
        assert_fails(ls_model_load(&model, folder.text), cases[i].status, cases[i].words);
    }
}

#define ON(test, fixture)                                                                                    \
    { #test ": " fixture, test, NULL, release_guarded, fixture }
#define FOR_MODEL(fixture)                                                                                   \
    ON(logits_match_transformers_alone_or_in_a_batch, fixture), ON(gradients_match_transformers, fixture)

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL("resnet-basic"),
        FOR_MODEL("resnet-bottleneck"),
        FOR_MODEL("resnet-downsampling"),
        FOR_MODEL("vit"),
        ON(frozen_statistics_give_the_loss_and_the_slopes_of_inference, "resnet-basic"),
        ON(one_group_keeps_pytorchs_running_statistics, "resnet-basic"),
        ON(one_group_keeps_pytorchs_running_statistics, "resnet-bottleneck"),
        ON(training_gives_the_same_bits_under_every_layout, "resnet-bottleneck"),
        ON(training_gives_the_same_bits_under_every_layout, "vit"),
        cmocka_unit_test_teardown(convolutions_take_over_their_norms_with_the_same_bits_on_every_isa,
                                  release_guarded),
        cmocka_unit_test(vit_drops_out_where_transformers_does),
        cmocka_unit_test(a_setting_that_is_unsupported_or_does_not_fit_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
