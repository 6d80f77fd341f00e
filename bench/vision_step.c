/* A resident worker of vision.py: vision_step MODEL train|infer IMAGES THREADS
 * Runs an image classifier on made-up pixels of the model's own size, so that no time goes to decoding. */
#include "support.h"
#include "train/trainer.h"

static ls_status read_stored(const void *model, size_t parameter, float *values) {
    return ls_stored_read(&((const ls_model *)model)->stored[parameter], values);
}

static ls_samples made_up_images(const ls_model *model, size_t count) {
    ls_samples images = {0};
    for (size_t v = 1; v < model->graph.node_count; v++)
        if (model->graph.nodes[v].op == &ls_op_input && model->graph.nodes[v].attr.input == LS_INPUT_FEATURES)
            images.features.width = model->graph.nodes[v].type.width;
    for (size_t i = 0; i < count; i++) {
        check(ls_samples_add_features(&images, 1, NULL, NULL));
        images.labels[i] = (int32_t)(i % model->label_count);
    }
    for (size_t i = 0; i < count * images.features.width; i++)
        images.features.values[i] =
            (float)(ls_random_bits((ls_random_key){{1, 2}}, i, 0) >> 40) * 0x1p-23F - 1;
    return images;
}

static void answer(const request *asked, double started, const ls_layout *layout) {
    reply(asked, now() - started, resident_peak_bytes(), "\"layout\": {\"threads\": %d}", layout->threads);
}

static void serve_inference(const ls_model *model, ls_samples images, const ls_layout *layout) {
    const ls_kernels *kernels;
    ls_frame frame = {0};
    ls_plan plan;
    check(ls_kernels_choose(&kernels, NULL));
    check(ls_cpu_device_create(&frame.device, kernels, (size_t)layout->threads));
    check(ls_model_weights(model, frame.device, LS_FLOAT32, &frame.weights));
    check(ls_compile(&plan, &model->graph,
                     &(ls_plan_options){.outputs = {model->head.logits}, .output_count = 1, .fuse = true}));
    ls_batch batch = ls_samples_chunk(&images, 0, (ls_chunk_limits){1, images.count, SIZE_MAX});
    for (request asked; next_request(&asked);) {
        double started = now();
        check(ls_frame_forward(&frame, &plan, &batch, (ls_pass){0}));
        answer(&asked, started, layout);
    }
}

/* One group holds the whole batch, as PyTorch's BatchNorm has it. */
static void serve_training(const ls_model *model, ls_samples images, const ls_layout *layout) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = recipe.group_size = (int32_t)images.count;
    recipe.learning_rate = 1e-5;
    recipe.max_steps = 1000000;
    recipe.warmup_steps = 0;
    ls_subject subject = {.graph = model->graph,
                          .losses = model->head.losses,
                          .samples = images,
                          .first_weights = {.read = read_stored, .user = model}};
    ls_trainer *trainer;
    check(ls_trainer_create_for(&trainer, &subject, &recipe, layout));
    for (request asked; next_request(&asked);) {
        double started = now();
        check(ls_trainer_step(trainer));
        answer(&asked, started, layout);
    }
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: vision_step MODEL train|infer IMAGES THREADS\n", stderr);
        return 2;
    }
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = (int32_t)strtol(argv[4], NULL, 10);
    const ls_model *model = load_model(argv[1]);
    ls_samples images = made_up_images(model, strtoul(argv[3], NULL, 10));
    (strcmp(argv[2], "train") == 0 ? serve_training : serve_inference)(model, images, &layout);
    return 0;
}
