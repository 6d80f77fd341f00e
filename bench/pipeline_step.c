/* lockstep's worker for pipeline.py. A request takes one step, unless it has a word, which only asks for the
 * record. */
#include "core/files.h"
#include "support.h"

enum {
    REPORTED_STEP = 2 /* whose loss follows an update, and which every worker reaches */
};

static ls_model *model_of(const char *name, const char *tokenizer) {
    if (!ls_is_file(name))
        return load_model(name);
    char folder[PATH_MAX];
    ls_model *model;
    if (*tokenizer)
        check(ls_hub_resolve(tokenizer, NULL, folder, sizeof folder));
    check(ls_model_load_config(&model, name, *tokenizer ? folder : NULL));
    return model;
}

static void serve(ls_trainer *trainer) {
    const ls_progress *run = ls_trainer_progress(trainer);
    const ls_layout *layout = ls_trainer_layout(trainer);
    double loss = 0;
    for (request asked; next_request(&asked);) {
        double started = now();
        if (!*asked.piece)
            check(ls_trainer_step(trainer));
        double seconds = now() - started;
        if (run->step == REPORTED_STEP)
            loss = run->loss;
        reply(&asked, seconds, resident_peak_bytes(), "\"loss\": %.9g, \"balance\": \"%s\"", loss,
              layout->balance ? layout->balance : "");
    }
}

int main(int argc, char **argv) {
    if (argc != 6 && argc != 8) {
        fprintf(stderr, "usage: pipeline_step MODEL TOKENIZER TEXT BATCH_SIZE BLOCK_LENGTH [ORDER CHUNKS]\n");
        return 2;
    }
    ls_recipe recipe = language_recipe(argv[4], argv[5]);
    recipe.learning_rate = 5e-5;
    recipe.epoch_size = (int64_t)recipe.batch_size * 32; /* so that no batch is short */
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = 2;
    if (argc == 8) {
        layout.stages = 2;
        layout.pipeline = argv[6];
        layout.chunks = (int32_t)positive(argv[7]);
    }
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, model_of(argv[1], argv[2]), one_document(argv[3]), NULL, &recipe,
                            &layout));
    serve(trainer);
    return 0;
}
