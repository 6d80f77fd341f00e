/* The configuration and the tokenizer of the model that a trainer will save. */
#include "core/files.h"
#include "train/trainer.h"

#include <stdio.h>

enum {
    MAX_TOKENIZER_BYTES = 256 << 20
};

static ls_status keep_text(ls_classifier *classifier, const char *name, const char *text, size_t size) {
    bool kept = text && json_object_set_new(classifier->files, name, json_stringn_nocheck(text, size)) == 0;
    return kept ? LS_OK : ls_fail_nomem();
}

/* Takes over `content`, and lays `changes` over it. */
static ls_status keep_changed(ls_classifier *classifier, const char *name, json_t *content, json_t *changes) {
    char *text = NULL;
    if (json_object_update_new(content, changes) == 0)
        text = ls_json_dump(content);
    json_decref(content);
    ls_status status = keep_text(classifier, name, text, text ? strlen(text) : 0);
    ls_free(text);
    return status;
}

static ls_status describe_config(ls_classifier *classifier) {
    json_t *by_id = json_object(), *by_name = json_object();
    int failed = 0;
    for (size_t id = 0; id < classifier->labels.count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        failed |= json_object_set_new(by_id, key, json_string(classifier->labels.names[id]));
        failed |= json_object_set_new(by_name, classifier->labels.names[id], json_integer((json_int_t)id));
    }
    json_t *changes = json_pack("{s:[s], s:o, s:o, s:s, s:s, s:s}", "architectures",
                                classifier->model->architecture->classifier_class, "id2label", by_id, "label2id",
                                by_name, "problem_type", "single_label_classification", "dtype", "float32",
                                "torch_dtype", "float32");
    json_t *config = failed ? NULL : json_deep_copy(classifier->model->config);
    const char *const outdated[] = {"_name_or_path", "num_labels", "_num_labels", "finetuning_task"};
    for (size_t i = 0; i < LS_COUNT(outdated); i++)
        json_object_del(config, outdated[i]);
    return keep_changed(classifier, "config.json", config, changes);
}

static ls_status describe_tokenizer(ls_classifier *classifier, int32_t max_length) {
    const char *folder = classifier->model->absolute_folder;
    json_t *content;
    LS_TRY(ls_json_load(&content, folder, "tokenizer_config.json", JSON_OBJECT, false));
    LS_TRY(keep_changed(classifier, "tokenizer_config.json", content ? content : json_object(),
                        json_pack("{s:i}", "model_max_length", max_length)));
    /* A length left in tokenizer.json would override that one for readers of this file alone. */
    LS_TRY(ls_json_load(&content, folder, "tokenizer.json", JSON_OBJECT, false));
    if (content)
        LS_TRY(keep_changed(classifier, "tokenizer.json", content,
                            json_pack("{s:n, s:n}", "truncation", "padding")));

    const char *const copied[] = {"vocab.txt", "special_tokens_map.json", "added_tokens.json"};
    for (size_t i = 0; i < LS_COUNT(copied); i++) {
        ls_path path;
        char *text;
        size_t size;
        LS_TRY(ls_path_format(&path, "%s/%s", folder, copied[i]));
        if (!ls_is_file(path.text))
            continue;
        LS_TRY(ls_read_file(path.text, MAX_TOKENIZER_BYTES, &text, &size));
        ls_status status = keep_text(classifier, copied[i], text, size);
        ls_free(text);
        LS_TRY(status);
    }
    if (!json_object_get(classifier->files, "tokenizer.json") && !json_object_get(classifier->files, "vocab.txt"))
        return ls_fail(LS_ERR_NOT_FOUND, "%s no longer holds the model's tokenizer", folder);
    return LS_OK;
}

ls_status ls_prepare_model_files(ls_classifier *classifier, int32_t max_length) {
    classifier->files = json_object();
    LS_TRY(describe_tokenizer(classifier, max_length));
    return describe_config(classifier);
}
