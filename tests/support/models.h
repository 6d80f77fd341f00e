/* Loading the tiny models and what was recorded from transformers for them. */
#ifndef LS_TEST_MODELS_H
#define LS_TEST_MODELS_H

#include "support/numbers.h"

#include <jansson.h>
#include <lockstep/lockstep.h>

ls_path fixture_path(const char *name);
ls_model *load_model(const char *folder);
ls_model *load_fixture(const char *name);
json_t *load_json(const char *folder, const char *file);

/* A copy of a fixture's top-level files in the scratch folder `copy`. */
ls_path copy_fixture(const char *name, const char *copy);

/* The same with its subfolders, in place of all that `copy` held. */
ls_path copy_whole_fixture(const char *name, const char *copy);

/* Lays the JSON object `changes` over folder/file, which may be absent. */
void change_json(const char *folder, const char *file, const char *changes);

/* The texts of a JSON array. Release the list with ls_free(). */
ls_text *texts_of(const json_t *array);

/* A data set of the "texts" and "labels" of `recorded`. */
ls_dataset *recorded_dataset(const json_t *recorded);

/* A data set called `name`, from a text and a label in turn, then NULL. The samples' lines count from 2. */
ls_dataset *dataset_of(const char *name, const char *const *fields);
#define DATASET(name, ...) dataset_of(name, (const char *const[]){__VA_ARGS__, NULL})

/* `rows` is an array of arrays of `width` numbers. */
void assert_rows_close(const float *got, const json_t *rows, size_t width, double tolerance);

void train_to_the_end(ls_trainer *trainer);

#endif
