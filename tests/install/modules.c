/* Asks for ranks and for a GPU, and prints the refusals, which say whether each module was found. */
#include <lockstep/lockstep.h>

#include <stdio.h>

int main(int argc, char **argv) {
    ls_ranks *ranks;
    puts(ls_ranks_create(&ranks, NULL) == LS_OK ? "ranks work" : ls_last_error());
    ls_ranks_free(ranks);

    ls_model *model;
    if (argc != 2 || ls_model_load(&model, argv[1]) != LS_OK)
        return 1;
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.device = "cuda";
    ls_context *context;
    puts(ls_context_create(&context, model, &layout) == LS_OK ? "a GPU works" : ls_last_error());
    ls_context_free(context);
    ls_model_free(model);
    return 0;
}
