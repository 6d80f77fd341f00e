/* Writing a trainer's weights as a Hugging Face folder. */
#include "core/float_env.h"
#include "formats/staging.h"
#include "train/trainer.h"

#include <math.h>

enum {
    HEADER_BYTES_PER_TENSOR = 256,
    BYTES_PER_STEP = 80,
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
    "special_tokens_map.json",
    "added_tokens.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "run.json",
    "metrics.csv",
    NULL,
};

static ls_status refuse_existing(const char *folder) {
    ls_status status = ls_staging_check_absent(folder, model_files);
    return status == LS_OK ? LS_OK : ls_fail(status, "%s already holds a model: %s", folder, ls_last_error());
}

static uint64_t saved_bytes(const ls_trainer *trainer) {
    uint64_t bytes = SMALL_FILE_BYTES + (uint64_t)trainer->course.total_steps * BYTES_PER_STEP;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_parameter *parameter = trainer->weights.list[i].parameter;
        bytes += ls_parameter_size(parameter) * sizeof(float) + parameter->parts * HEADER_BYTES_PER_TENSOR;
    }
    for (void *file = json_object_iter(trainer->files); file;
         file = json_object_iter_next(trainer->files, file))
        bytes += json_string_length(json_object_iter_value(file));
    return bytes;
}

ls_status ls_trainer_check_output(const ls_trainer *trainer, const char *folder, bool overwrite) {
    LS_REQUIRE(trainer && folder && *folder);
    if (!overwrite)
        LS_TRY(refuse_existing(folder));
    return ls_staging_check_room(folder, saved_bytes(trainer));
}

/* One entry for each part of each parameter. */
typedef struct tensor_list {
    ls_device *device;
    ls_stored_tensor *tensors;
    ls_operand *places;
    size_t count;
    float *values; /* room for the largest */
} tensor_list;

static ls_status list_tensors(tensor_list *list, const ls_weights *weights) {
    list->tensors = ls_alloc(weights->count * LS_MAX_PARTS, sizeof *list->tensors);
    list->places = ls_alloc(weights->count * LS_MAX_PARTS, sizeof *list->places);
    if (!list->tensors || !list->places)
        return ls_fail_nomem();
    size_t largest = 0;
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++) {
        const ls_parameter *p = weight->parameter;
        size_t elements = p->part_height * p->width;
        largest = LS_MAX(largest, elements);
        for (size_t part = 0; part < p->parts; part++, list->count++) {
            ls_stored_tensor *tensor = &list->tensors[list->count];
            *tensor = (ls_stored_tensor){.name = p->names[part], .elements = elements};
            if (p->role == LS_ROLE_MATRIX)
                tensor->shape[tensor->rank++] = p->part_height;
            tensor->shape[tensor->rank++] = p->width;
            list->places[list->count] =
                ls_operand_at(weight->views[LS_VIEW_VALUE], part * elements * sizeof(float));
        }
    }
    list->values = ls_alloc(largest, sizeof *list->values);
    return list->values ? LS_OK : ls_fail_nomem();
}

static ls_status fetch_tensor(void *user, size_t index, const float **values) {
    const tensor_list *list = user;
    const ls_stored_tensor *tensor = &list->tensors[index];
    *values = list->values;
    LS_TRY(list->device->download(list->device, list->values, list->places[index],
                                  tensor->elements * sizeof(float)));
    for (size_t i = 0; i < tensor->elements; i++)
        if (!isfinite(list->values[i]))
            return ls_fail(LS_ERR_NUMERIC, "%s is not finite, so the model is not saved", tensor->name);
    return LS_OK;
}

static ls_status stage_weights(ls_staging *staging, const ls_trainer *trainer, char hash[LS_HASH_TEXT_SIZE]) {
    LS_TRY(ls_staging_add(staging, "model.safetensors"));
    tensor_list list = {.device = trainer->frame.device};
    ls_status status = list_tensors(&list, &trainer->weights);
    if (status == LS_OK)
        status = ls_safetensors_write(staging->fd, staging->path.text, list.tensors, list.count, fetch_tensor,
                                      &list, hash);
    ls_free(list.tensors);
    ls_free(list.places);
    ls_free(list.values);
    return status;
}

static ls_status stage_text(ls_staging *staging, const char *name, const char *text, size_t size) {
    LS_TRY(ls_staging_add(staging, name));
    return ls_write_all(staging->fd, text, size, staging->path.text);
}

/* Takes over `text`. */
static ls_status stage_made_text(ls_staging *staging, const char *name, char *text) {
    ls_status status = text ? stage_text(staging, name, text, strlen(text)) : ls_fail_nomem();
    ls_free(text);
    return status;
}

static ls_status save(ls_staging *staging, ls_trainer *trainer, bool overwrite) {
    char hash[LS_HASH_TEXT_SIZE];
    LS_TRY(stage_weights(staging, trainer, hash));
    json_t *run = ls_describe_run(trainer, hash);
    char *run_text = run ? ls_json_dump(run) : NULL;
    json_decref(run);
    LS_TRY(stage_made_text(staging, "run.json", run_text));
    LS_TRY(stage_made_text(staging, "metrics.csv", ls_describe_history(trainer)));
    for (void *file = json_object_iter(trainer->files); file;
         file = json_object_iter_next(trainer->files, file)) {
        const json_t *text = json_object_iter_value(file);
        LS_TRY(stage_text(staging, json_object_iter_key(file), json_string_value(text),
                          json_string_length(text)));
    }
    if (!overwrite)
        LS_TRY(refuse_existing(staging->folder)); /* another run may have finished meanwhile */
    LS_TRY(ls_staging_commit(staging));
    memcpy(trainer->weights_hash, hash, sizeof hash);
    return LS_OK;
}

ls_status ls_trainer_save(ls_trainer *trainer, const char *folder, bool overwrite) {
    LS_TRY(ls_trainer_check_output(trainer, folder, overwrite));
    ls_staging staging;
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_staging_begin(&staging, folder, model_files);
    if (status == LS_OK)
        status = save(&staging, trainer, overwrite);
    ls_staging_end(&staging);
    return ls_float_env_leave(&callers, status);
}
