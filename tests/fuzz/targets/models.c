/* A model folder's configuration files. A model that loads must also run, or refuse to. */
#include "fuzz/fuzz.h"
#include "models/model.h"

enum {
    MOST_PIXELS = 1 << 12,
    MOST_OUTPUTS = 1 << 12
};

static ls_status ignore(void *user, const ls_continuation *continuation) {
    (void)user, (void)continuation;
    return LS_OK;
}

static void run_on_image(ls_context *context, float *outputs) {
    char *file;
    size_t size;
    assert_ok(ls_read_file(fixture_path("images/kinds/rgb.jpg").text, SIZE_MAX, &file, &size));
    fuzz_ok(ls_embed_images(context, &(ls_bytes){file, size}, 1, NULL, outputs));
    ls_free(file);
}

static void run(ls_context *context, const ls_model *model) {
    static float outputs[MOST_OUTPUTS];
    ls_text text = text_of("the cat sat");
    const char *task = ls_model_task(model);
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = 2;
    if (strcmp(task, "image") == 0)
        run_on_image(context, outputs);
    else if (strcmp(task, "lm") == 0 || strcmp(task, "seq2seq") == 0)
        fuzz_ok(ls_generate(context, &text, 1, &options, ignore, NULL));
    else if (strcmp(task, "embed") == 0)
        fuzz_ok(ls_embed(context, &text, 1, NULL, outputs));
    else
        fuzz_ok(ls_predict(context, &text, 1, NULL, outputs));
}

static bool is_small(const ls_model *model) {
    return model->preprocessor.height * model->preprocessor.width <= MOST_PIXELS &&
           LS_MAX(ls_model_embedding_size(model), ls_model_label_count(model)) <= MOST_OUTPUTS;
}

static bool accepts(const fuzz_input *input) {
    ls_model *model;
    if (!fuzz_ok(ls_model_load(&model, input->folder.text)))
        return false;
    char fingerprint[LS_FINGERPRINT_SIZE];
    fuzz_ok(ls_model_fingerprint(model, fingerprint));
    ls_context *context = NULL;
    ls_layout layout = {sizeof layout, .threads = 1};
    if (is_small(model) && fuzz_ok(ls_context_create(&context, model, &layout)))
        run(context, model);
    ls_context_free(context);
    ls_model_free(model);
    return true;
}

const fuzz_target fuzz_models = {
    .name = "models",
    .accepts = accepts,
    .seeds = (const fuzz_seeds[]){
        {"architectures/*", "config.json"},
        {"{seq2seq,vision}/*", "{,generation_,preprocessor_}config.json"},
        {"bert-{embedder-current,pooling}", "{modules.json,*sentence*.json,*/config.json}"},
        {"bert-legacy", "*.index.json"},
        {"stored/finished", "{config.json,tokenizer_config.json,model.safetensors}"},
        {0}}};
