/* Defines a small transformer, teaches it to sort digits, and runs it. All of these write the same bytes, and
 * any of them continues a run that another began:
 *
 *     build/example_own_model sorter
 *     build/example_own_model sorter --stages
 *     mpirun -n 2 build/example_own_model sorter --ranks
 *
 * For --ranks, compile it with mpicc -DWITH_MPI. */
#include <lockstep/lockstep.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum {
    DIGITS = 10,
    LONGEST = 6,
    WIDTH = 32,
    HEADS = 4,
    LAYERS = 2,
    SAMPLES = 4000
};

static void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(EXIT_FAILURE);
    }
}

/* The model */

typedef struct name {
    char text[64];
} name;

static name name_in(int layer, const char *part, const char *tensor) {
    name made;
    snprintf(made.text, sizeof made.text, "layer.%d.%s.%s", layer, part, tensor);
    return made;
}

static ls_tensor linear(ls_graph *g, ls_tensor x, int layer, const char *part, size_t inputs,
                        size_t outputs) {
    ls_tensor weight = ls_graph_matrix(g, name_in(layer, part, "weight").text, outputs, inputs, 0.1F);
    ls_tensor bias = ls_graph_vector(g, name_in(layer, part, "bias").text, outputs, 0);
    return ls_graph_linear(g, x, weight, bias);
}

static ls_tensor norm(ls_graph *g, ls_tensor x, int layer, const char *part) {
    return ls_graph_rms_norm(g, x, ls_graph_vector(g, name_in(layer, part, "weight").text, WIDTH, 1), 1e-6F);
}

static ls_tensor add_layer(ls_graph *g, ls_tensor x, int layer) {
    size_t width = WIDTH;
    ls_tensor y = linear(g, x, layer, "qkv", width, 3 * width);
    y = linear(g, ls_graph_attention(g, y, HEADS, false, 0), layer, "out", width, width);
    x = norm(g, ls_graph_add(g, x, y), layer, "attention_norm");
    y = ls_graph_activate(g, linear(g, x, layer, "up", width, 2 * width), "gelu");
    y = ls_graph_dropout(g, linear(g, y, layer, "down", 2 * width, width), 0.1F);
    return norm(g, ls_graph_add(g, x, y), layer, "output_norm");
}

/* With the weights in `folder`, or fresh ones if that is NULL. */
static ls_model *make_model(const char *folder) {
    ls_graph *g;
    check(ls_graph_create(&g));
    ls_tensor digits = ls_graph_matrix(g, "digits", DIGITS, WIDTH, 0.3F);
    ls_tensor places = ls_graph_embed_positions(g, ls_graph_matrix(g, "places", LONGEST, WIDTH, 0.3F));
    ls_tensor x = ls_graph_add(g, ls_graph_embed_ids(g, digits), places);
    for (int layer = 0; layer < LAYERS; layer++)
        x = add_layer(g, x, layer);
    ls_tensor logits = ls_graph_linear(g, x, digits, 0); /* tied to the embeddings */

    ls_model *model;
    check(ls_model_create(&model, g, logits, ls_graph_cross_entropy(g, logits), folder));
    ls_graph_free(g);
    return model;
}

/* The data */

static int ascending(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static ls_dataset *make_data(void) {
    ls_dataset *data;
    check(ls_dataset_create(&data, "digits"));
    uint32_t random = 1;
    for (uint64_t line = 1; line <= SAMPLES; line++) {
        int32_t digits[LONGEST], sorted[LONGEST];
        size_t length = LONGEST - line % 3;
        for (size_t i = 0; i < length; i++) {
            random = random * 1664525 + 1013904223;
            digits[i] = sorted[i] = (int32_t)(random >> 16) % DIGITS;
        }
        qsort(sorted, length, sizeof *sorted, ascending);
        ls_sample sample = {.ids = digits, .id_count = length, .labels = sorted, .label_count = length};
        check(ls_dataset_add_sample(data, &sample, line));
    }
    return data;
}

/* Training and running */

static ls_status report(void *user, ls_trainer *trainer, ls_event event) {
    if (event == LS_EVENT_VALIDATION_END && ls_ranks_index(user) == 0)
        printf("step %" PRId64 ": accuracy %.3f\n", ls_trainer_progress(trainer)->step,
               ls_metrics_value(ls_trainer_metrics(trainer), "accuracy"));
    return LS_OK;
}

static void train(const char *folder, const ls_layout *layout) {
    ls_model *model = make_model(NULL);
    ls_dataset *data = make_data();
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.epochs = 4;
    recipe.learning_rate = 0.01;
    recipe.eval_fraction = 0.1;
    ls_trainer *trainer;
    check(ls_trainer_create(&trainer, model, data, NULL, &recipe, layout));
    ls_dataset_free(data);

    ls_callback callback;
    ls_callback_init(&callback, sizeof callback);
    callback.on_event = report;
    callback.user = layout->ranks;
    check(ls_trainer_add_callback(trainer, &callback));

    ls_folder_options options;
    ls_folder_options_init(&options, sizeof options);
    options.resume = true;
    check(ls_trainer_open(trainer, folder, &options));
    check(ls_trainer_fit(trainer, NULL));
    ls_trainer_free(trainer);
    ls_model_free(model);
}

static void sort_some(const char *folder) {
    ls_model *model = make_model(folder);
    ls_context *context;
    check(ls_context_create(&context, model, NULL));
    const int32_t digits[LONGEST] = {3, 1, 4, 1, 5, 9};
    float logits[LONGEST][DIGITS];
    check(ls_predict_samples(context, &(ls_sample){.ids = digits, .id_count = LONGEST}, 1, NULL, *logits,
                             sizeof logits / sizeof(float)));
    printf("3 1 4 1 5 9 sorted:");
    for (size_t place = 0; place < LONGEST; place++) {
        int best = 0;
        for (int digit = 1; digit < DIGITS; digit++)
            best = logits[place][digit] > logits[place][best] ? digit : best;
        printf(" %d", best);
    }
    printf("\n");
    ls_context_free(context);
    ls_model_free(model);
}

int main(int argc, char **argv) {
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    bool understood = argc >= 2;
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "--stages") == 0) {
            layout.stages = 2;
#ifdef WITH_MPI
        } else if (strcmp(argv[i], "--ranks") == 0 && !layout.ranks) {
            MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
            check(ls_ranks_create(&layout.ranks, NULL));
#endif
        } else {
            understood = false;
        }
    }
    if (understood) {
        train(argv[1], &layout);
        if (ls_ranks_index(layout.ranks) == 0)
            sort_some(argv[1]);
    } else {
        fprintf(stderr, "usage: %s OUT [--stages] [--ranks]\n", argv[0]);
    }
#ifdef WITH_MPI
    if (layout.ranks) {
        ls_ranks_free(layout.ranks);
        MPI_Finalize();
    }
#endif
    return understood ? EXIT_SUCCESS : EXIT_FAILURE;
}
