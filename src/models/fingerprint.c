/* Which model this is: a hash of its files, and its commit on the hub.
 * Fingerprints are stored, so a folder that loads today must keep the one it has. */
#include "models/model.h"

#include "core/files.h"
#include "formats/hub/names.h"
#include "formats/inner_path.h"
#include "formats/safetensors_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    PIECE_BYTES = 64 << 10
};

typedef struct hasher {
    const char *folder;
    XXH3_state_t *state;
    char *piece; /* [PIECE_BYTES] */
} hasher;

/* The name and size follow a file's bytes, so that no two lists of files give the same stream. */
static void end_file(hasher *sum, const char *name, uint64_t size) {
    uint64_t sizes[] = {strlen(name), size};
    XXH3_128bits_update(sum->state, name, strlen(name));
    XXH3_128bits_update(sum->state, sizes, sizeof sizes);
}

static bool holds(const hasher *sum, const char *name) {
    ls_path path;
    return ls_path_format(&path, "%s/%s", sum->folder, name) == LS_OK && ls_is_file(path.text);
}

/* A file that is absent adds nothing. */
static ls_status add_file(hasher *sum, const char *name) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/%s", sum->folder, name));
    if (!ls_is_file(path.text))
        return LS_OK;
    FILE *file = fopen(path.text, "rbe");
    if (!file)
        return ls_fail_errno("read", path.text);
    uint64_t size = 0;
    for (size_t count; (count = fread(sum->piece, 1, PIECE_BYTES, file)) > 0; size += count)
        XXH3_128bits_update(sum->state, sum->piece, count);
    ls_status status = ferror(file) ? ls_fail_errno("read", path.text) : LS_OK;
    fclose(file);
    end_file(sum, name, size);
    return status;
}

static ls_status add_settings(hasher *sum) {
    static const char *const names[] = {
        "config.json",  "tokenizer_config.json",     "special_tokens_map.json",           "added_tokens.json",
        "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json",
    };
    for (size_t i = 0; i < LS_COUNT(names); i++)
        LS_TRY(add_file(sum, names[i]));
    /* Only the first of these is read, and another program may add the others to a cache at any time. */
    if (holds(sum, "tokenizer.json"))
        return add_file(sum, "tokenizer.json");
    if (holds(sum, "vocab.txt"))
        return add_file(sum, "vocab.txt");
    LS_TRY(add_file(sum, "vocab.json"));
    return add_file(sum, "merges.txt");
}

static ls_status add_module_settings(hasher *sum, const json_t *module) {
    const json_t *path = json_object_get(module, "path");
    ls_text folder = {json_string_value(path), json_string_length(path)};
    if (folder.size == 0 || !ls_is_inner_path(folder))
        return LS_OK;
    ls_path name;
    LS_TRY(ls_path_format(&name, "%s/config.json", folder.data));
    return add_file(sum, name.text);
}

static ls_status add_modules(hasher *sum) {
    json_t *modules;
    LS_TRY(ls_json_load(&modules, sum->folder, "modules.json", JSON_ARRAY, false));
    ls_status status = LS_OK;
    for (size_t i = 0; i < LS_MIN(json_array_size(modules), LS_MAX_MODULES) && status == LS_OK; i++)
        status = add_module_settings(sum, json_array_get(modules, i));
    json_decref(modules);
    return status;
}

/* Through the descriptor that the model holds: these are its weights even if the name now leads to others. */
static ls_status add_weight_file(hasher *sum, const ls_safetensors_file *file) {
    for (uint64_t done = 0; done < file->size; done += PIECE_BYTES) {
        size_t count = (size_t)LS_MIN(file->size - done, PIECE_BYTES);
        LS_TRY(ls_safetensors_file_read(file, done, sum->piece, count));
        XXH3_128bits_update(sum->state, sum->piece, count);
    }
    end_file(sum, "", file->size);
    return LS_OK;
}

/* Of the files that hold a parameter, the one whose path comes next after `previous`; NULL past the last. */
static const ls_safetensors_file *next_weight_file(const ls_model *model, const char *previous) {
    const ls_safetensors_file *next = NULL;
    for (size_t i = 0; i < model->graph.parameter_count; i++) {
        for (size_t part = 0; part < model->graph.parameters[i].parts; part++) {
            const ls_safetensors_file *file =
                ((const ls_safetensors_entry *)model->stored[i].parts[part])->file;
            if (strcmp(file->path, previous) > 0 && (!next || strcmp(file->path, next->path) < 0))
                next = file;
        }
    }
    return next;
}

static ls_status add_weights(hasher *sum, const ls_model *model) {
    for (const ls_safetensors_file *file = next_weight_file(model, ""); file;
         file = next_weight_file(model, file->path))
        LS_TRY(add_weight_file(sum, file));
    return LS_OK;
}

static ls_status add_config(hasher *sum, const ls_model *model) {
    char *text = ls_json_dump(model->config);
    if (!text)
        return ls_fail_nomem();
    XXH3_128bits_update(sum->state, text, strlen(text));
    end_file(sum, "", strlen(text));
    ls_free(text);
    return LS_OK;
}

/* Whatever lies beside the file, weights included, is no part of such a model. */
static ls_status add_bare_config(hasher *sum, const ls_model *model) {
    LS_TRY(add_config(sum, model));
    LS_TRY(add_modules(sum));
    if (model->architecture->family == LS_VISION)
        return add_file(sum, LS_PREPROCESSOR_FILE);
    sum->folder = model->tokenizer_folder;
    return sum->folder ? add_settings(sum) : LS_OK;
}

static ls_status add_model(hasher *sum, const ls_model *model) {
    XXH3_128bits_reset(sum->state);
    if (model->own) {
        LS_TRY(add_config(sum, model));
        return model->tensors ? add_weights(sum, model) : LS_OK;
    }
    if (!model->tensors)
        return add_bare_config(sum, model);
    LS_TRY(add_settings(sum));
    if (model->architecture->next_token)
        LS_TRY(add_file(sum, "generation_config.json"));
    if (model->architecture->family == LS_VISION)
        LS_TRY(add_file(sum, LS_PREPROCESSOR_FILE));
    LS_TRY(add_modules(sum));
    return add_weights(sum, model);
}

ls_status ls_model_fingerprint(const ls_model *model, char out[LS_FINGERPRINT_SIZE]) {
    LS_REQUIRE(model && out);
    hasher sum = {model->absolute_folder, XXH3_createState(), ls_alloc(PIECE_BYTES, 1)};
    ls_status status = sum.state && sum.piece ? add_model(&sum, model) : ls_fail_nomem();
    if (status == LS_OK)
        ls_hash_text(out, XXH3_128bits_digest(sum.state));
    XXH3_freeState(sum.state);
    ls_free(sum.piece);
    return status;
}

/* A snapshot is .../models--NAME/snapshots/COMMIT. */
const char *ls_model_revision(const ls_model *model) {
    const char *repository = NULL, *folder = model->absolute_folder;
    for (const char *found = folder; found && (found = strstr(found, "/models--")); found++)
        repository = found;
    const char *rest = repository ? strchr(repository + 1, '/') : NULL;
    static const char snapshots[] = "/snapshots/";
    if (!rest || strncmp(rest, snapshots, strlen(snapshots)) != 0)
        return NULL;
    const char *commit = rest + strlen(snapshots);
    return ls_is_hex(commit, LS_SHA1_DIGITS) ? commit : NULL;
}
