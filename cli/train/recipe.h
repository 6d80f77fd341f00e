/* From train's flags to a whole recipe. */
#ifndef CLI_TRAIN_RECIPE_H
#define CLI_TRAIN_RECIPE_H

#include "buffer.h"
#include "settings.h"

/* A recipe, and the lists that it points to. */
typedef struct full_recipe {
    ls_recipe recipe;
    ls_class_weight *class_weights;
    ls_parameter_group *groups;
    size_t *subset;
    json_t *names; /* owns the labels and patterns */
} full_recipe;

void recipe_assemble(full_recipe *full, const settings *given);

/* `samples` is the size of the training data. */
void recipe_read_subset(full_recipe *full, const char *path, size_t samples);

void recipe_free(full_recipe *full);

#endif
