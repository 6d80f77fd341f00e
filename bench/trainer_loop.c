/* The sides of trainer_parity.py. `fit` and `plain` make a whole run, with ls_trainer_fit() or a plain loop,
 * and print its record. `resident` is a worker that takes STEPS steps for each request, in the way that it
 * names. */
#include "allocations.h"
#include "device/cpu/instruments.h"
#include "small_models.h"
#include "support.h"
#include "train/tensors.h"

#include <stdlib.h>

#define MINILM "sentence-transformers/all-MiniLM-L6-v2"

enum {
    MINILM_SAMPLES = 256,
    RESIDENT_STEPS = 10000000 /* more than any comparison takes */
};

static ls_dataset *banking77(const char *data) {
    ls_path table;
    check(ls_path_format(&table, "%s/banking77/train.csv", data));
    return table_data(table.text, MINILM_SAMPLES);
}

/* One small batch, so that steps are short and alike. That only enlarges the trainer's share of them. */
static ls_dataset *two_texts(void) {
    static const char *const rows[][2] = {{"When will my new card arrive?", "card"},
                                          {"Why was my transfer declined?", "transfer"}};
    ls_dataset *data;
    check(ls_dataset_create(&data, "two texts"));
    for (size_t i = 0; i < LS_COUNT(rows); i++)
        check(ls_dataset_add(data, (ls_text){rows[i][0], strlen(rows[i][0])},
                             (ls_text){rows[i][1], strlen(rows[i][1])}, i + 1));
    return data;
}

static ls_trainer *minilm_trainer(ls_dataset *data, ls_recipe recipe, const ls_layout *layout) {
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, load_model(MINILM), data, NULL, &recipe, layout));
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

static void add_callback(ls_trainer *trainer) {
    static size_t events;
    check(
        ls_trainer_add_callback(trainer, &(ls_callback){sizeof(ls_callback), count_event, .user = &events}));
}

/* Returns the seconds that it took to reach `last_step`, without those of tuning. */
static double train(ls_trainer *trainer, bool fits, int64_t last_step) {
    double started = ls_device_clock(trainer->frame.device);
    if (fits) {
        ls_fit_options options;
        ls_fit_options_init(&options, sizeof options);
        options.stop_after = last_step;
        check(ls_trainer_fit(trainer, &options));
    } else {
        while (ls_trainer_progress(trainer)->step < last_step) {
            check(ls_trainer_backward(trainer));
            check(ls_trainer_update(trainer));
        }
    }
    return ls_device_clock(trainer->frame.device) - started;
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

static void whole_run(ls_trainer *trainer, bool fits) {
    take_peak_bytes();
    if (fits)
        add_callback(trainer);
    double seconds = train(trainer, fits, trainer->progress.total_steps);
    size_t peak = take_peak_bytes();
    printf("{\"bits\": \"%016" PRIx64 "\", \"seconds_between_steps\": %.9f, \"peak_bytes\": %zu}\n",
           hash_result(trainer), seconds - (trainer->progress.seconds - trainer->first_step_seconds), peak);
}

/* Both sides drive one trainer, since where its arrays lie in memory can be worth a percent. A piece of `fit`
 * is a whole call, so it also pays for starting and pausing, which a real run does once. */
static void serve(ls_trainer *trainer, int64_t steps) {
    add_callback(trainer);
    for (request asked; next_request(&asked);) {
        bool fits = strcmp(asked.piece, "fit") == 0;
        int64_t first_step = trainer->progress.step;
        double seconds = train(trainer, fits, first_step + steps);
        reply(&asked, seconds, take_peak_bytes(),
              "\"layout\": {\"loop\": \"%s\", \"tune\": %s}, \"recipe\": {\"steps\": %" PRId64 "}",
              fits ? "fit" : "plain", trainer->layout.tune ? "true" : "false",
              trainer->progress.step - first_step);
    }
}

int main(int argc, char **argv) {
    bool tunes = argc == 7 && strcmp(argv[6], "tune") == 0;
    if (argc != 6 && !tunes) {
        fputs("usage: trainer_loop lstm|mlp|cnn|minilm fit|plain|resident DATA_FOLDER STEPS THREADS [tune]\n",
              stderr);
        return 2;
    }
    const char *model = argv[1], *data = argv[3];
    bool resides = strcmp(argv[2], "resident") == 0;
    int64_t steps = (int64_t)positive(argv[4]);
    ls_recipe recipe;
    ls_layout layout;
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);
    recipe.max_steps = resides ? RESIDENT_STEPS : steps + 1;
    layout.threads = (int32_t)positive(argv[5]);
    layout.tune = tunes;

    ls_trainer *trainer = strcmp(model, "minilm") == 0
                              ? minilm_trainer(resides ? two_texts() : banking77(data), recipe, &layout)
                              : small_trainer(model, data, recipe, &layout);
    check(ls_trainer_step(trainer)); /* a warm-up, which faults the memory in */
    if (resides)
        serve(trainer, steps);
    else
        whole_run(trainer, strcmp(argv[2], "fit") == 0);
    ls_trainer_free(trainer);
    return 0;
}
