/* Where the time goes: profile MODEL train|infer SAMPLES TOKENS|TABLE [THREADS]
 * Times every launch of a classifier on made-up texts of one length or on a labelled table's, and lists each
 * kind with its arithmetic rate. */
#include "graph/ops.h"
#include "support.h"
#include "train/trainer.h"

#include <limits.h>
#include <lockstep/lockstep.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_KINDS = 128,
    MIN_TOKENS = 6000 /* to time */
};

typedef struct kind {
    char name[128];
    double seconds, operations;
    double best_rate; /* of one launch: what the code does when the machine is quiet */
} kind;

static kind kinds[MAX_KINDS];
static size_t kind_count;
static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);

/* Names the launch, and returns the floating-point operations of its products. */
static double describe(const ls_launch *launch, char *name, size_t size) {
    const ls_node *node = launch->stages[0].node;
    size_t used = 0, k = node->in_type[0].width;
    for (size_t s = 0; s < launch->count && used < size; s++)
        used += (size_t)snprintf(name + used, size - used, "%s%s", s ? "+" : "",
                                 launch->stages[s].node->op->name);
    if (node->op->kind == LS_OP_STATE || used >= size)
        return 0;
    double rows = (double)ls_row_count(launch->pass, node->in_type[0]);
    if (node->attr.heads) { /* as if every text had the mean length */
        double queries = node->attr.first_row_only ? 1 : rows / (double)launch->pass->samples;
        return (node->in[1] ? 10 : 4) * queries * rows * (double)k / 3;
    }
    if (node->op->kind != LS_OP_PRODUCT && strcmp(node->op->name, "weight_sum") != 0)
        return 0;
    size_t n = node->op->kind == LS_OP_PRODUCT ? node->type.width : node->in_type[1].width;
    snprintf(name + used, size - used, " %s x %zu x %zu",
             node->in_type[0].rows == LS_ROWS_TOKEN ? "tokens" : "samples", k, n);
    return 2 * rows * (double)(k * n);
}

static ls_status timed_launch(ls_device *device, const ls_launch *launch) {
    double started = now();
    ls_status status = real_launch(device, launch);
    kind next = {.seconds = now() - started};
    next.operations = describe(launch, next.name, sizeof next.name);
    size_t i = 0;
    while (i < kind_count && i < MAX_KINDS - 1 && strcmp(kinds[i].name, next.name) != 0)
        i++;
    kind_count = LS_MAX(kind_count, i + 1);
    next.best_rate = LS_MAX(kinds[i].best_rate, next.operations / next.seconds);
    next.seconds += kinds[i].seconds;
    next.operations += kinds[i].operations;
    kinds[i] = next;
    return status;
}

static int by_time(const void *a, const void *b) {
    return ((const kind *)a)->seconds < ((const kind *)b)->seconds ? 1 : -1;
}

static ls_dataset *made_up_data(size_t samples, size_t tokens) {
    ls_dataset *data;
    check(ls_dataset_create(&data, "made-up texts"));
    char *text = ls_alloc(2 * tokens, 1);
    check(text ? LS_OK : ls_fail_nomem());
    for (size_t s = 0; s < samples; s++) {
        for (size_t t = 0; t < tokens; t++) {
            text[2 * t] = (char)('a' + ls_random_bits((ls_random_key){{1, 2}}, s * tokens + t, 0) % 26);
            text[2 * t + 1] = ' ';
        }
        check(ls_dataset_add(data, (ls_text){text, 2 * tokens}, (ls_text){s % 2 ? "a" : "b", 1}, s));
    }
    ls_free(text);
    return data;
}

static void run_once(ls_trainer *trainer, bool training) {
    check(training ? ls_trainer_step(trainer) : ls_trainer_validate(trainer));
}

int main(int argc, char **argv) {
    if (argc < 5) {
        fputs("usage: profile MODEL train|infer SAMPLES TOKENS|TABLE [THREADS]\n", stderr);
        return 2;
    }
    bool training = strcmp(argv[2], "train") == 0;
    ls_recipe recipe;
    ls_layout layout;
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);
    recipe.batch_size = (int32_t)strtol(argv[3], NULL, 10);
    recipe.max_length = (int32_t)strtol(argv[4], NULL, 10);
    recipe.max_steps = 1000000;
    layout.threads = argc > 5 ? (int32_t)strtol(argv[5], NULL, 10) : 0;

    ls_model *model = load_model(argv[1]);
    ls_trainer *trainer;
    size_t samples = (size_t)recipe.batch_size, tokens = (size_t)recipe.max_length;
    ls_dataset *train = tokens ? made_up_data(LS_MAX(samples, 2), tokens) : table_data(argv[4], SIZE_MAX);
    ls_dataset *eval = tokens ? made_up_data(samples, tokens) : table_data(argv[4], samples);
    check(ls_trainer_create(&trainer, model, train, eval, &recipe, &layout));
    run_once(trainer, training);

    real_launch = trainer->frame.device->launch;
    trainer->frame.device->launch = timed_launch;
    double started = now(), runs = 0, operations = 0;
    for (size_t runs_wanted = ls_ceil_div(MIN_TOKENS, trainer->tuning.eval.tokens.count); runs_wanted > 0;
         runs_wanted--) {
        run_once(trainer, training);
        runs++;
    }
    double seconds = now() - started;
    qsort(kinds, kind_count, sizeof *kinds, by_time);
    printf("%9s %6s %8s %6s  %s\n", "ms", "share", "GFLOP/s", "best", "launch");
    for (const kind *k = kinds; k < kinds + kind_count; k++) {
        operations += k->operations;
        if (k->seconds > seconds / 500)
            printf("%9.3f %5.1f%% %8.1f %6.1f  %s\n", k->seconds / runs * 1e3, k->seconds / seconds * 100,
                   k->operations / k->seconds * 1e-9, k->best_rate * 1e-9, k->name);
    }
    printf("%9.3f %5.1f%% %8.1f         in all\n", seconds / runs * 1e3, 100.0, operations / seconds * 1e-9);
    ls_trainer_free(trainer);
    ls_dataset_free(train);
    ls_dataset_free(eval);
    ls_model_free(model);
    return 0;
}
