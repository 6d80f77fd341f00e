/* Both sides of tuning.py, as one resident worker. A request names `tuned` or `untuned`, and gets the median
 * time of some embeddings, or training steps, of made-up texts. */
#include "device/cpu/instruments.h"
#include "support.h"
#include "tasks/context.h"
#include "train/trainer.h"

#include <string.h>

static const double PIECE_SECONDS = 0.05; /* or one call, if that takes longer */
static const double TUNE_SECONDS = 60;

typedef struct job {
    ls_context *context; /* or */
    ls_trainer *trainer;
    const ls_text *texts;
    size_t count;
    ls_inference_options options;
    float *embeddings;
} job;

static void work(void *user) {
    job *own = user;
    check(own->trainer ? ls_trainer_step(own->trainer)
                       : ls_embed(own->context, own->texts, own->count, &own->options, own->embeddings));
}

/* Each letter is a token, so every text is cut to `tokens`. */
static ls_text *made_up_texts(size_t count, size_t tokens) {
    ls_text *texts = needed(ls_alloc(count, sizeof *texts));
    for (size_t s = 0; s < count; s++) {
        char *text = needed(ls_alloc(2 * tokens, 1));
        for (size_t t = 0; t < tokens; t++) {
            text[2 * t] = (char)('a' + ls_random_bits((ls_random_key){{1, 2}}, s * tokens + t, 0) % 26);
            text[2 * t + 1] = ' ';
        }
        texts[s] = (ls_text){text, 2 * tokens};
    }
    return texts;
}

static void start_training(job *own, const ls_model *model, const ls_layout *layout) {
    ls_dataset *data;
    check(ls_dataset_create(&data, "made-up texts"));
    for (size_t s = 0; s < own->count; s++)
        check(ls_dataset_add(data, own->texts[s], (ls_text){s % 2 ? "a" : "b", 1}, s + 1));
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = (int32_t)own->count;
    recipe.max_length = own->options.max_length;
    recipe.max_steps = 1000000;
    check(ls_trainer_create(&own->trainer, model, data, NULL, &recipe, layout));
    ls_dataset_free(data);
}

int main(int argc, char **argv) {
    if (argc != 6) {
        fputs("usage: tuning_worker MODEL embed|train TEXTS TOKENS THREADS\n", stderr);
        return 2;
    }
    ls_model *model = load_model(argv[1]);
    job own = {.count = positive(argv[3])};
    ls_inference_options_init(&own.options, sizeof own.options);
    own.options.max_length = (int32_t)positive(argv[4]);
    own.texts = made_up_texts(own.count, positive(argv[4]));
    own.embeddings = needed(ls_alloc(own.count * ls_model_embedding_size(model), sizeof(float)));
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = (int32_t)positive(argv[5]);
    if (strcmp(argv[2], "train") == 0)
        start_training(&own, model, &layout);
    else
        check(ls_context_create(&own.context, model, &layout));

    /* Both sides run on one device, since where its threads and arrays lie can be worth more than tuning. */
    ls_device *device = (own.trainer ? &own.trainer->frame : &own.context->frame)->device, *lenders[2];
    const ls_kernels *kernels;
    check(ls_kernels_choose(&kernels, NULL));
    for (size_t tuned = 0; tuned < 2; tuned++) {
        check(ls_cpu_device_create(&lenders[tuned], kernels, 1));
        check(ls_cpu_equip(lenders[tuned], tuned ? TUNE_SECONDS : 0, NULL));
        ls_device_lend_instruments(lenders[tuned], device, 0);
        work(&own);
    }

    size_t calls = 1 + (size_t)(PIECE_SECONDS / median_seconds(work, &own, 1));
    for (request asked; next_request(&asked);) {
        bool tuned = strcmp(asked.piece, "tuned") == 0;
        ls_device_lend_instruments(lenders[tuned], device, 0);
        reply(&asked, median_seconds(work, &own, calls), resident_peak_bytes(), "\"layout\": {\"tune\": %s}",
              tuned ? "true" : "false");
    }
    return 0;
}
