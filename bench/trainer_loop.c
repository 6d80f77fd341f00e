/* One side of trainer_parity.py: trains with ls_trainer_fit() or with a plain loop, and prints a run record.
 */
#include "allocations.h"
#include "small_models.h"
#include "support.h"
#include "train/tensors.h"

#include <stdlib.h>

#define MINILM "sentence-transformers/all-MiniLM-L6-v2"

enum {
    MINILM_SAMPLES = 256
};

static ls_trainer *minilm_trainer(const char *data, ls_recipe recipe, const ls_layout *layout) {
    ls_path table;
    check(ls_path_format(&table, "%s/banking77/train.csv", data));
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, load_model(MINILM), table_data(table.text, MINILM_SAMPLES), NULL,
                            &recipe, layout));
    return trainer;
}

/* As in Lightning's benchmark: Adam at a constant rate, with no clipping. */
static ls_trainer *small_trainer(const char *name, const char *data, ls_recipe recipe,
                                 const ls_layout *layout) {
    static small_model model;
    check(small_model_load(&model, name, data, recipe.seed));
    recipe.optimizer = "adam";
    recipe.schedule = "constant";
    recipe.warmup_steps = recipe.max_grad_norm = 0;
    recipe.learning_rate = model.learning_rate;
    recipe.batch_size = (int32_t)model.batch_size;
    recipe.group_size = (int32_t)model.group_size;
    ls_subject subject = {model.graph, model.losses, model.samples, .first_weights = model.weights};
    ls_trainer *trainer;
    check(ls_trainer_create_for(&trainer, &subject, &recipe, layout));
    return trainer;
}

static ls_status count_event(void *user, ls_trainer *trainer, ls_event event) {
    (void)trainer, (void)event;
    ++*(size_t *)user;
    return LS_OK;
}

static void train_with_fit(ls_trainer *trainer) {
    static size_t events;
    check(
        ls_trainer_add_callback(trainer, &(ls_callback){sizeof(ls_callback), count_event, .user = &events}));
    check(ls_trainer_fit(trainer, NULL));
}

static void train_with_loop(ls_trainer *trainer) {
    for (const ls_progress *progress = ls_trainer_progress(trainer);
         progress->step < progress->total_steps;) {
        check(ls_trainer_backward(trainer));
        check(ls_trainer_update(trainer));
    }
}

/* Of every weight, running statistic and step's loss. */
static uint64_t hash_result(const ls_trainer *trainer) {
    uint64_t hash = 0;
    for (size_t step = 0; step < trainer->history.step_count; step++)
        hash = XXH3_64bits_withSeed(&trainer->history.steps[step].loss, sizeof(float), hash);
    ls_device *device = trainer->frame.device;
    for (const ls_weight *w = trainer->weights.list; w < trainer->weights.list + trainer->weights.count;
         w++) {
        size_t bytes = ls_changing_floats(w) * sizeof(float);
        void *values = ls_alloc(bytes, 1);
        check(values ? device->download(device, values, w->views[LS_VIEW_VALUE], bytes) : ls_fail_nomem());
        hash = XXH3_64bits_withSeed(values, bytes, hash);
        ls_free(values);
    }
    return hash;
}

int main(int argc, char **argv) {
    if (argc != 6) {
        fputs("usage: trainer_loop lstm|mlp|cnn|minilm fit|loop DATA_FOLDER STEPS THREADS\n", stderr);
        return 2;
    }
    ls_recipe recipe;
    ls_layout layout;
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);
    recipe.max_steps = strtol(argv[4], NULL, 10) + 1;
    layout.threads = (int32_t)strtol(argv[5], NULL, 10);
    ls_trainer *trainer = strcmp(argv[1], "minilm") == 0 ? minilm_trainer(argv[3], recipe, &layout)
                                                         : small_trainer(argv[1], argv[3], recipe, &layout);
    bool fits = strcmp(argv[2], "fit") == 0;
    check(ls_trainer_step(trainer)); /* a warm-up, which faults the memory in */
    take_peak_bytes();
    double started = now();
    (fits ? train_with_fit : train_with_loop)(trainer);
    double seconds = now() - started;
    size_t peak = take_peak_bytes();

    printf(
        "{\"layout\": {\"loop\": \"%s\", \"threads\": %d}, \"recipe\": {\"steps\": %" PRId64
        ", \"bits\": \"%016" PRIx64 "\"}, "
        "\"result\": {\"seconds\": %.9f, \"seconds_in_steps\": %.9f, \"peak_bytes\": %zu, \"loss\": %g}}\n",
        fits ? "fit" : "plain", trainer->layout.threads, recipe.max_steps, hash_result(trainer), seconds,
        trainer->progress.seconds - trainer->first_step_seconds, peak, trainer->progress.loss);
    ls_trainer_free(trainer);
    return 0;
}
