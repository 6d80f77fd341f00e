/* A model's tokenizer: where it comes from, and whether it fits. */
#include "core/files.h"
#include "models/model.h"

#include <stdlib.h>

static ls_status open_folder(ls_model *model, const char *folder) {
    LS_TRY(ls_tokenizer_load(&model->tokenizer, folder));
    model->tokenizer_folder = realpath(folder, NULL);
    return model->tokenizer_folder ? LS_OK : ls_fail_nomem();
}

static ls_status open_bytes(ls_model *model) {
    if (model->architecture->family != LS_DECODER)
        return ls_fail(LS_ERR_NOT_FOUND,
                       "%s has no tokenizer, and the architecture \"%s\" needs one to be given",
                       model->folder, model->architecture->model_type);
    const json_t *vocabulary = json_object_get(model->config, "vocab_size");
    model->tokenizer_files =
        ls_byte_tokenizer_files(!vocabulary || json_number_value(vocabulary) > LS_BYTE_TOKENS);
    return model->tokenizer_files ? ls_tokenizer_from_files(&model->tokenizer, model->tokenizer_files)
                                  : ls_fail_nomem();
}

static json_t *id_or_null(int32_t id) {
    return id < 0 ? json_null() : json_integer(id);
}

/* The ids in a decoder's configuration are those of whatever tokenizer it was written for. */
static ls_status adopt_ids(ls_model *model) {
    if (model->architecture->family != LS_DECODER)
        return LS_OK;
    json_t *ids =
        json_pack("{s:o, s:o, s:n}", "bos_token_id", id_or_null(ls_tokenizer_start_id(model->tokenizer)),
                  "eos_token_id", id_or_null(ls_tokenizer_end_id(model->tokenizer)), "pad_token_id");
    return json_object_update_new(model->config, ids) == 0 ? LS_OK : ls_fail_nomem();
}

ls_status ls_model_choose_tokenizer(ls_model *model, const char *given) {
    if (model->architecture->family == LS_VISION)
        return given ? ls_fail(LS_ERR_ARGUMENT, "an image model takes no tokenizer") : LS_OK;
    if (!given && ls_folder_has_tokenizer(model->folder))
        return open_folder(model, model->folder);
    LS_TRY(given ? open_folder(model, given) : open_bytes(model));
    return adopt_ids(model);
}

ls_status ls_model_fit_tokenizer(ls_model *model) {
    if (model->architecture->family == LS_VISION)
        return LS_OK;
    if (!model->tokenizer)
        LS_TRY(open_folder(model, model->folder));
    if (model->sentence.lower_case && model->tokenizer_folder)
        LS_TRY(ls_tokenizer_open(&model->lowering_tokenizer, model->tokenizer_folder, true));
    size_t ids = ls_tokenizer_id_limit(model->tokenizer);
    if (ids > model->encoder.vocabulary)
        return ls_fail(LS_ERR_FORMAT,
                       "%s: the tokenizer has ids up to %zu, but the model's vocabulary ends at %zu",
                       model->folder, ids - 1, model->encoder.vocabulary - 1);
    if (ids < model->encoder.vocabulary / 10 * 9) /* tables are often padded, but by less */
        LS_TRY(ls_warn(&model->warnings, "%s: the tokenizer has %zu ids and the model %zu; %s", model->folder,
                       ids, model->encoder.vocabulary,
                       model->tensors ? "its vocabulary may be cut short or another model's"
                                      : "a smaller vocab_size would train faster"));
    if (model->architecture->family == LS_ENCODER && ls_tokenizer_special_count(model->tokenizer) == 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s: the tokenizer adds no [CLS] token, which the model needs",
                       model->folder);
    size_t length =
        model->sentence.max_length ? model->sentence.max_length : ls_tokenizer_max_length(model->tokenizer);
    model->max_length = LS_MIN(length, model->encoder.positions);
    return LS_OK;
}

/* Without a name, a tokenizer's class follows from the model_type beside it, which may now be another. And
 * sentence-transformers cannot run a model without a pad token. Returns whether memory sufficed. */
static bool complete_settings(json_t *settings, const ls_model *model) {
    bool names_class = !model->tensors && !json_is_string(json_object_get(settings, "tokenizer_class"));
    if (names_class &&
        json_object_set_new(settings, "tokenizer_class", ls_tokenizer_class_name(model->tokenizer)) != 0)
        return false;
    ls_text pad = ls_tokenizer_spare_padding(model->tokenizer);
    return !pad.data || json_object_set_new(settings, "pad_token", json_stringn(pad.data, pad.size)) == 0;
}

ls_status ls_model_tokenizer_json(json_t **out, const ls_model *model, const char *name) {
    if (model->tokenizer_folder)
        LS_TRY(ls_json_load(out, model->tokenizer_folder, name, JSON_OBJECT, false));
    else if (!(*out = json_deep_copy(json_object_get(model->tokenizer_files, name))))
        return json_object_get(model->tokenizer_files, name) ? ls_fail_nomem() : LS_OK;
    if (strcmp(name, "tokenizer_config.json") != 0)
        return LS_OK;
    *out = *out ? *out : json_object();
    if (*out && complete_settings(*out, model))
        return LS_OK;
    json_decref(*out);
    *out = NULL;
    return ls_fail_nomem();
}
