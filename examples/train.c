/* Fine-tunes a classifier on a table of labelled texts, with the default recipe.
 *
 *     build/example_train sentence-transformers/all-MiniLM-L6-v2 train.csv model */
#include <lockstep/lockstep.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(EXIT_FAILURE);
    }
}

static ls_dataset *read_dataset(const char *path) {
    ls_table *table;
    ls_dataset *dataset;
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    check(ls_table_open(&table, path, NULL));
    check(ls_table_infer_columns(table, &text, &label));
    check(ls_dataset_create(&dataset, path));
    for (;;) {
        const ls_text *fields;
        check(ls_table_next(table, &fields));
        if (!fields)
            break;
        check(ls_dataset_add(dataset, fields[text], fields[label], ls_table_line(table)));
    }
    ls_table_close(table);
    return dataset;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL FILE OUT\n", argv[0]);
        return EXIT_FAILURE;
    }
    char folder[4096];
    ls_model *model;
    check(ls_hub_resolve(argv[1], NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));

    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe); /* Change any field here, such as recipe.epochs. */
    ls_dataset *dataset = read_dataset(argv[2]);
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, model, dataset, NULL, &recipe, NULL));
    ls_dataset_free(dataset);
    for (size_t i = 0; ls_trainer_warning(trainer, i); i++)
        fprintf(stderr, "warning: %s\n", ls_trainer_warning(trainer, i));
    check(ls_trainer_check_output(trainer, argv[3], /*overwrite=*/false));

    const ls_progress *progress = ls_trainer_progress(trainer);
    while (progress->step < progress->total_steps) {
        check(ls_trainer_step(trainer));
        if (progress->step % progress->steps_per_epoch == 0)
            printf("step %" PRId64 ": loss %.4f\n", progress->step, progress->loss);
    }
    check(ls_trainer_save(trainer, argv[3], /*overwrite=*/false));

    ls_trainer_free(trainer);
    ls_model_free(model);
    return EXIT_SUCCESS;
}
