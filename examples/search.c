/* Semantic search: prints the three lines of a file that come closest in meaning to a query.
 *
 *     build/example_search sentence-transformers/all-MiniLM-L6-v2 notes.txt "I lost my card" */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHOWN = 3
};

typedef struct hit {
    double score;
    size_t index;
} hit;

static void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *must(void *result, const char *what) {
    if (!result) {
        perror(what);
        exit(EXIT_FAILURE);
    }
    return result;
}

/* Appends the lines that are not empty to *texts, and returns how many that then has. */
static size_t read_lines(ls_text **texts, size_t count, const char *path) {
    FILE *file = must(fopen(path, "r"), path);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) >= 0;) {
        size_t size = strcspn(line, "\r\n");
        if (size == 0)
            continue;
        *texts = must(realloc(*texts, (count + 1) * sizeof **texts), "realloc");
        (*texts)[count++] = (ls_text){must(strndup(line, size), "strndup"), size};
    }
    must(ferror(file) ? NULL : file, path);
    free(line);
    fclose(file);
    return count;
}

static double cosine(const float *a, const float *b, size_t size) {
    double ab = 0, aa = 0, bb = 0;
    for (size_t i = 0; i < size; i++) {
        ab += (double)a[i] * b[i];
        aa += (double)a[i] * a[i];
        bb += (double)b[i] * b[i];
    }
    return ab / sqrt(aa * bb);
}

static int best_first(const void *a, const void *b) {
    const hit *x = a, *y = b;
    return x->score != y->score ? (x->score < y->score ? 1 : -1) : (x->index > y->index ? 1 : -1);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL FILE QUERY\n", argv[0]);
        return EXIT_FAILURE;
    }
    char folder[4096];
    ls_model *model;
    ls_context *context;
    check(ls_hub_resolve(argv[1], NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));
    check(ls_context_create(&context, model, NULL));

    ls_text *texts = must(malloc(sizeof *texts), "malloc"); /* the query, then the lines */
    texts[0] = (ls_text){argv[3], strlen(argv[3])};
    size_t count = read_lines(&texts, 1, argv[2]), size = ls_model_embedding_size(model);
    float *embeddings = must(calloc(count, size * sizeof(float)), "calloc");
    check(ls_embed(context, texts, count, NULL, embeddings));

    hit *hits = must(calloc(count, sizeof *hits), "calloc");
    for (size_t i = 1; i < count; i++)
        hits[i - 1] = (hit){cosine(embeddings, embeddings + i * size, size), i};
    qsort(hits, count - 1, sizeof *hits, best_first);
    for (size_t i = 0; i < SHOWN && i < count - 1; i++)
        printf("%.4f\t%s\n", hits[i].score, texts[hits[i].index].data);

    for (size_t i = 1; i < count; i++)
        free((char *)texts[i].data);
    free(texts);
    free(hits);
    free(embeddings);
    ls_context_free(context);
    ls_model_free(model);
    return EXIT_SUCCESS;
}
