#include "train/save.h"

#include "core/float_env.h"
#include "train/adapter.h"
#include "train/errands.h"
#include "train/record.h"
#include "train/tensors.h"

#include <sys/stat.h>

enum {
    HEADER_BYTES_PER_TENSOR = 256,
    LOG_BYTES_PER_STEP = 256,
    SMALL_FILE_BYTES = 64 << 10
};

/* Whatever would be replaced by a saved model, or would change how it loads. */
static const char *const model_files[] = {
    "config.json", /* which marks a folder as a model */
    "model.safetensors",
    "model.safetensors.index.json",
    "model-[0-9]*-of-[0-9]*.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "generation_config.json",
    "preprocessor_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    LS_ADAPTER_FOLDER,
    "1_Pooling/",
    "[0-9]_Dense/",
    "1[0-9]_Dense/",
    "[0-9]_Normalize/",
    "1[0-9]_Normalize/",
    LS_RECORD_FILE,
    LS_LOG_FILES,
    NULL,
};

bool ls_holds_model(const char *folder) {
    ls_path marker;
    struct stat info;
    return ls_path_format(&marker, "%s/%s", folder, model_files[0]) == LS_OK &&
           lstat(marker.text, &info) == 0;
}

ls_status ls_refuse_existing(const char *folder) {
    ls_status status = ls_staging_check_absent(folder, model_files);
    return status != LS_ERR_EXISTS ? status
                                   : ls_fail(status, "%s already holds a model: %s", folder, ls_last_error());
}

ls_status ls_check_room_for_model(const ls_trainer *trainer, const char *folder) {
    uint64_t bytes = SMALL_FILE_BYTES + (uint64_t)trainer->progress.step * LOG_BYTES_PER_STEP;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_parameter *parameter = trainer->weights.list[i].parameter;
        bytes += ls_parameter_size(parameter) * sizeof(float) + parameter->parts * HEADER_BYTES_PER_TENSOR;
    }
    const char *name;
    const json_t *text;
    json_object_foreach(trainer->tuning.files, name, text) bytes += json_string_length(text);
    return ls_staging_check_room(folder, bytes);
}

ls_status ls_stage_made_text(ls_staging *staging, const char *name, char *text) {
    ls_status status = text ? ls_staging_add_bytes(staging, name, text, strlen(text)) : ls_fail_nomem();
    ls_free(text);
    return status;
}

ls_status ls_stage_model(ls_staging *staging, const ls_trainer *trainer, bool finished,
                         char hash[LS_HASH_TEXT_SIZE]) {
    LS_TRY(ls_stage_tensors(staging, trainer, LS_TENSORS_WEIGHTS, hash));
    char adapter_hash[LS_HASH_TEXT_SIZE];
    if (trainer->tuning.task.lora.count)
        LS_TRY(ls_stage_tensors(staging, trainer, LS_TENSORS_ADAPTER, adapter_hash));
    LS_TRY(ls_stage_made_text(staging, LS_RECORD_FILE, ls_record_text(trainer, hash, finished)));
    const char *name;
    const json_t *text;
    json_object_foreach(trainer->tuning.files, name, text)
        LS_TRY(ls_staging_add_bytes(staging, name, json_string_value(text), json_string_length(text)));
    return LS_OK;
}

ls_status ls_save_model(ls_trainer *trainer, const char *folder, bool finished) {
    ls_staging staging;
    char hash[LS_HASH_TEXT_SIZE];
    ls_status status = ls_staging_begin(&staging, folder, model_files);
    if (status == LS_OK)
        status = ls_stage_model(&staging, trainer, finished, hash);
    if (status == LS_OK)
        status = ls_logs_stage(&staging, &trainer->history);
    if (status == LS_OK)
        status = ls_staging_commit(&staging);
    ls_staging_end(&staging);
    if (status == LS_OK)
        memcpy(trainer->weights_hash, hash, sizeof hash);
    return status;
}

typedef struct destination {
    const char *folder;
    bool overwrite;
} destination;

static ls_status save(ls_trainer *trainer, const void *argument) {
    const destination *to = argument;
    LS_TRY(ls_check_room_for_model(trainer, to->folder));
    ls_lock lock;
    LS_TRY(ls_lock_take(&lock, to->folder));
    ls_status status = to->overwrite ? LS_OK : ls_refuse_existing(to->folder);
    if (status == LS_OK)
        status = ls_save_model(trainer, to->folder, trainer->progress.finished);
    ls_lock_release(&lock);
    return status;
}

ls_status ls_trainer_save(ls_trainer *trainer, const char *folder, bool overwrite) {
    LS_REQUIRE(trainer && !trainer->broken && folder && *folder);
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_on_first_rank(trainer, save, &(destination){folder, overwrite});
    if (status == LS_OK)
        ls_ranks_broadcast(trainer->layout.ranks, trainer->weights_hash, sizeof trainer->weights_hash, 0);
    return ls_trainer_leave(trainer, &callers, status);
}
