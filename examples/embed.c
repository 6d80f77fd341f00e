/* Says how alike two texts are, by the cosine of their embeddings.
 *
 *     build/example_embed sentence-transformers/all-MiniLM-L6-v2 "I lost my card" "My card is gone" */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(EXIT_FAILURE);
    }
}

static double dot(const float *a, const float *b, size_t size) {
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL TEXT TEXT\n", argv[0]);
        return EXIT_FAILURE;
    }
    char folder[4096];
    ls_model *model;
    ls_context *context;
    check(ls_hub_resolve(argv[1], NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));
    check(ls_context_create(&context, model, NULL));

    ls_text texts[] = {{argv[2], strlen(argv[2])}, {argv[3], strlen(argv[3])}};
    size_t size = ls_model_embedding_size(model);
    float *embeddings = malloc(2 * size * sizeof *embeddings);
    if (!embeddings) {
        perror("malloc");
        exit(EXIT_FAILURE);
    }
    check(ls_embed(context, texts, 2, NULL, embeddings));
    const float *a = embeddings, *b = embeddings + size;
    printf("%.4f\n", dot(a, b, size) / sqrt(dot(a, a, size) * dot(b, b, size)));

    free(embeddings);
    ls_context_free(context);
    ls_model_free(model);
    return EXIT_SUCCESS;
}
