/* What train.c does, as a plain loop over the calls that ls_trainer_fit() makes.
 *
 *     build/example_train_loop sentence-transformers/all-MiniLM-L6-v2 train.csv model */
#include "labelled.h"

#include <inttypes.h>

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
    check(ls_trainer_open(trainer, argv[3], NULL));

    const ls_progress *progress = ls_trainer_progress(trainer);
    while (progress->step < progress->total_steps) {
        check(ls_trainer_backward(trainer)); /* The progress now has the batch's loss and gradient norm. */
        check(ls_trainer_update(trainer));
        if (progress->step % progress->steps_per_epoch != 0)
            continue;
        check(ls_trainer_validate(trainer));
        printf("step %" PRId64 ": accuracy %.3f\n", progress->step,
               ls_metrics_value(ls_trainer_metrics(trainer), "accuracy"));
    }
    check(ls_trainer_finish(trainer));

    ls_trainer_free(trainer);
    ls_model_free(model);
    return EXIT_SUCCESS;
}
