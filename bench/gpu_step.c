/* lockstep's side of gpu.py: a resident worker that trains on a GPU for one epoch at each request. */
#include "support.h"

enum {
    RESIDENT_STEPS = 1000000 /* more than any comparison takes */
};

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: gpu_step CONFIG.json TABLE BATCH_SIZE\n", stderr);
        return 2;
    }
    ls_model *model;
    ls_recipe recipe;
    ls_layout layout;
    ls_trainer *trainer;
    check(ls_model_load_config(&model, argv[1], NULL));
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);
    recipe.batch_size = (int32_t)positive(argv[3]);
    recipe.sampler = "sequential";
    recipe.max_steps = RESIDENT_STEPS;
    layout.device = "cuda";
    check(ls_trainer_create(&trainer, model, table_data(argv[2], SIZE_MAX), NULL, &recipe, &layout));
    int64_t steps = ls_trainer_progress(trainer)->steps_per_epoch;
    for (request asked; next_request(&asked);) {
        double started = now();
        for (int64_t step = 0; step < steps; step++)
            check(ls_trainer_step(trainer)); /* which returns once the GPU has finished */
        reply(&asked, (now() - started) / (double)steps, resident_peak_bytes(),
              "\"recipe\": {\"batch_size\": %d, \"steps\": %d}", recipe.batch_size, (int)steps);
    }
    ls_trainer_free(trainer);
    ls_model_free(model);
    return 0;
}
