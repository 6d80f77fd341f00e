/* Fine-tunes a classifier on a table of labelled texts, with the library's loop and a callback. If it is
 * killed, running it again continues from the last checkpoint. train_loop.c writes the same model with a loop
 * of its own.
 *
 *     build/example_train sentence-transformers/all-MiniLM-L6-v2 train.csv model */
#include "labelled.h"

#include <inttypes.h>

static ls_status report(void *user, ls_trainer *trainer, ls_event event) {
    if (event == LS_EVENT_VALIDATION_END)
        fprintf(user, "step %" PRId64 ": accuracy %.3f\n", ls_trainer_progress(trainer)->step,
                ls_metrics_value(ls_trainer_metrics(trainer), "accuracy"));
    return LS_OK;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL FILE OUT\n", argv[0]);
        return EXIT_FAILURE;
    }
    ls_model *model = load_model(argv[1]);
    ls_dataset *dataset = read_dataset(argv[2]);
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.eval_fraction = 0.2;
    recipe.keep_best = true;
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, model, dataset, NULL, &recipe, NULL));
    ls_dataset_free(dataset);

    ls_callback callback;
    ls_callback_init(&callback, sizeof callback);
    callback.on_event = report;
    callback.user = stdout;
    check(ls_trainer_add_callback(trainer, &callback));

    ls_folder_options folder;
    ls_folder_options_init(&folder, sizeof folder);
    folder.resume = true;
    check(ls_trainer_open(trainer, argv[3], &folder));
    for (size_t i = 0; ls_trainer_warning(trainer, i); i++)
        fprintf(stderr, "warning: %s\n", ls_trainer_warning(trainer, i));
    check(ls_trainer_fit(trainer, NULL));

    ls_trainer_free(trainer);
    ls_model_free(model);
    return EXIT_SUCCESS;
}
