/* The configuration and the tokenizer of the model that a trainer will save. */
#include "core/files.h"
#include "core/utf8.h"
#include "train/trainer.h"

#include <stdio.h>

enum {
    MAX_TOKENIZER_BYTES = 256 << 20
};

static ls_status keep_text(ls_tuning *tuning, const char *name, const char *text, size_t size) {
    bool kept = text && json_object_set_new(tuning->files, name, json_stringn_nocheck(text, size)) == 0;
    return kept ? LS_OK : ls_fail_nomem();
}

/* Takes over `content`, and lays `changes` over it. */
static ls_status keep_changed(ls_tuning *tuning, const char *name, json_t *content, json_t *changes) {
    char *text = NULL;
    if (json_object_update_new(content, changes) == 0)
        text = ls_json_dump(content);
    json_decref(content);
    ls_status status = keep_text(tuning, name, text, text ? strlen(text) : 0);
    ls_free(text);
    return status;
}

static ls_status describe_config(ls_tuning *tuning) {
    json_t *config = json_deep_copy(tuning->task.model->config);
    const char *const outdated[] = {"_name_or_path", "num_labels", "_num_labels", "finetuning_task",
                                    "id2label",      "label2id",   "problem_type"};
    for (size_t i = 0; i < LS_COUNT(outdated); i++)
        json_object_del(config, outdated[i]);
    ls_status status =
        config ? tuning->task.kind->describe(&tuning->task, config, tuning->files) : ls_fail_nomem();
    if (status == LS_OK)
        return keep_changed(tuning, "config.json", config,
                            json_pack("{s:s, s:s}", "dtype", "float32", "torch_dtype", "float32"));
    json_decref(config);
    return status;
}

/* transformers reads a chat template from the tokenizer's configuration too, so it needs no file of its own.
 */
static ls_status keep_chat_template(json_t *config, const char *folder) {
    ls_path path;
    char *text;
    size_t size;
    LS_TRY(ls_path_format(&path, "%s/chat_template.jinja", folder));
    if (!ls_is_file(path.text))
        return LS_OK;
    LS_TRY(ls_read_file(path.text, MAX_TOKENIZER_BYTES, &text, &size));
    bool is_text = ls_utf8_valid_size((ls_text){text, size}) == size;
    bool kept = is_text && json_object_set_new(config, "chat_template", json_stringn(text, size)) == 0;
    ls_free(text);
    if (!is_text)
        return ls_fail(LS_ERR_FORMAT, "%s is not valid UTF-8", path.text);
    return kept ? LS_OK : ls_fail_nomem();
}

static ls_status describe_tokenizer(ls_tuning *tuning) {
    const ls_model *model = tuning->task.model;
    const char *folder = model->tokenizer_folder; /* NULL for the built-in one */
    json_t *content;
    LS_TRY(ls_model_tokenizer_json(&content, model, "tokenizer_config.json"));
    /* A language model's context does not shrink to the blocks that it was tuned on. */
    const ls_task *task = &tuning->task;
    size_t length =
        task->kind == &ls_task_lm ? LS_MAX(task->max_length, task->model->max_length) : task->max_length;
    json_t *changes = json_pack("{s:i}", "model_max_length", (int)length);
    ls_status found = folder ? keep_chat_template(changes, folder) : LS_OK;
    LS_TRY(keep_changed(tuning, "tokenizer_config.json", content ? content : json_object(), changes));
    LS_TRY(found);
    /* A length left in tokenizer.json would override that one for readers of this file alone. */
    LS_TRY(ls_model_tokenizer_json(&content, model, "tokenizer.json"));
    if (content)
        LS_TRY(keep_changed(tuning, "tokenizer.json", content,
                            json_pack("{s:n, s:n}", "truncation", "padding")));

    const char *const copied[] = {"vocab.txt",
                                  "vocab.json",
                                  "merges.txt",
                                  "spiece.model",
                                  "sentencepiece.bpe.model",
                                  "special_tokens_map.json",
                                  "added_tokens.json"};
    for (size_t i = 0; folder && i < LS_COUNT(copied); i++) {
        ls_path path;
        char *text;
        size_t size;
        LS_TRY(ls_path_format(&path, "%s/%s", folder, copied[i]));
        if (!ls_is_file(path.text))
            continue;
        LS_TRY(ls_read_file(path.text, MAX_TOKENIZER_BYTES, &text, &size));
        ls_status status = keep_text(tuning, copied[i], text, size);
        ls_free(text);
        LS_TRY(status);
    }
    if (!json_object_get(tuning->files, "tokenizer.json") && !json_object_get(tuning->files, "vocab.txt") &&
        !json_object_get(tuning->files, "vocab.json"))
        return ls_fail(LS_ERR_NOT_FOUND, "%s no longer holds the model's tokenizer", folder);
    return LS_OK;
}

ls_status ls_prepare_model_files(ls_tuning *tuning) {
    tuning->files = json_object();
    if (tuning->task.model->tokenizer)
        LS_TRY(describe_tokenizer(tuning));
    return describe_config(tuning);
}
