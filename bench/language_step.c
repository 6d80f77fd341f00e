/* lockstep's worker for language_training.py. A request takes one step or, if it names a folder, saves. */
#include "support.h"

int main(int argc, char **argv) {
    if (argc != 6) {
        fprintf(stderr, "usage: language_step MODEL TEXT BATCH_SIZE BLOCK_LENGTH THREADS\n");
        return 2;
    }
    ls_recipe recipe = language_recipe(argv[3], argv[4]);
    recipe.epoch_size = recipe.batch_size; /* so that no batch is short */
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = (int32_t)positive(argv[5]);
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, load_model(argv[1]), one_document(argv[2]), NULL, &recipe, &layout));
    for (request asked; next_request(&asked);) {
        double started = now();
        check(*asked.piece ? ls_trainer_save(trainer, asked.piece, false) : ls_trainer_step(trainer));
        reply(&asked, now() - started, resident_peak_bytes(),
              "\"recipe\": {\"batch_size\": %d, \"max_length\": %d}, \"layout\": {\"threads\": %d}",
              recipe.batch_size, recipe.max_length, layout.threads);
    }
    return 0;
}
