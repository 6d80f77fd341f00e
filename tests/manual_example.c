/* The program around each C example of the manual. It declares what the examples take for granted.
 * tools/check_manual.py writes the two files that it includes. Usage: manual_example MODEL */
#include <lockstep/lockstep.h>

#include <stdio.h>
#include <stdlib.h>

static void check(ls_status status) {
    if (status == LS_OK)
        return;
    fprintf(stderr, "%s\n", ls_last_error());
    exit(1);
}

enum {
    ELEMENTS = 768 * 768
};
static float a[ELEMENTS], b[ELEMENTS], w[ELEMENTS], db[ELEMENTS], dw[ELEMENTS];

static size_t read_next(void *ours, void *theirs) {
    static size_t pieces = 2;
    return ours && theirs && pieces-- ? ELEMENTS : 0;
}

static void backward(float *weight_gradient, float *bias_gradient) {
    weight_gradient[0] = bias_gradient[0] = 1;
}

#include "example_definitions.h"

int main(int argc, char **argv) {
    const ls_text question = {"Where is Ann?", 13}, passage = {"Ann is in Lima", 14};
    const ls_text texts[] = {question, passage};
    size_t count = 2;
    const int steps = 2;

    char model_folder[4096];
    ls_model *model;
    ls_context *context;
    ls_tokenizer *tokenizer;
    check(ls_hub_resolve(argv[1], NULL, model_folder, sizeof model_folder));
    check(ls_model_load(&model, model_folder));
    check(ls_context_create(&context, model, NULL));
    check(ls_tokenizer_load(&tokenizer, model_folder));

    ls_dataset *train, *eval = NULL;
    check(ls_dataset_create(&train, "train"));
    for (size_t i = 0; i < count; i++)
        check(ls_dataset_add_texts(train, &texts[i], 1, &texts[i], 1, i + 1));
    ls_recipe recipe;
    ls_layout layout;
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);

    { /* a scope in which an example may declare those names again */
#include "example_statements.h"
    }
    return 0;
}
