#include "formats/safetensors.h"

#include "core/files.h"
#include "core/memory.h"
#include "formats/safetensors_file.h"
#include "formats/safetensors_index.h"

#include <lockstep/inspect.h>
#include <stdlib.h>
#include <string.h>

typedef struct named_tensor {
    const char *name;
    const ls_stored_tensor *tensor;
} named_tensor;

struct ls_safetensors {
    ls_safetensors_file *files[LS_MAX_SHARDS];
    size_t file_count;
    named_tensor *tensors; /* sorted by name */
    size_t count, capacity;
};

static int by_name(const void *left, const void *right) {
    const named_tensor *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static bool holds(const char *folder, const char *name) {
    ls_path path;
    return ls_path_format(&path, "%s/%s", folder, name) == LS_OK && ls_is_file(path.text);
}

/* With no folder, `name` is the whole path. */
static ls_status add_file(ls_safetensors *weights, const char *folder, const char *name) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s%s%s", folder ? folder : "", folder ? "/" : "", name));
    ls_safetensors_file *file;
    LS_TRY(ls_safetensors_file_open(&file, path.text));
    weights->files[weights->file_count++] = file;
    LS_TRY(LS_RESERVE(weights->tensors, weights->capacity, weights->count + file->count));
    for (size_t i = 0; i < file->count; i++) {
        const ls_stored_tensor *tensor = &file->entries[i].tensor;
        weights->tensors[weights->count++] = (named_tensor){tensor->name, tensor};
    }
    return LS_OK;
}

/* Every tensor must be where the index says. That also rules out one name in two shards. */
static ls_status add_shard(ls_safetensors *weights, const char *folder, const ls_shard_index *index,
                           const char *shard) {
    if (!holds(folder, shard))
        return ls_fail(LS_ERR_NOT_FOUND, "%s/" LS_INDEX_FILE " names the shard %s, which is missing", folder,
                       shard);
    size_t first = weights->count;
    LS_TRY(add_file(weights, folder, shard));
    for (size_t i = first; i < weights->count; i++) {
        const char *name = weights->tensors[i].name;
        const char *listed = json_string_value(json_object_get(index->weight_map, name));
        if (!listed || strcmp(listed, shard) != 0)
            return ls_fail(LS_ERR_FORMAT, "%s/%s holds tensor %.200s, but " LS_INDEX_FILE " puts it in %s",
                           folder, shard, name, listed ? listed : "no shard");
    }
    return LS_OK;
}

static void sort_tensors(ls_safetensors *weights) {
    if (weights->count > 0)
        qsort(weights->tensors, weights->count, sizeof *weights->tensors, by_name);
}

static ls_status add_shards(ls_safetensors *weights, const char *folder, const ls_shard_index *index) {
    for (size_t i = 0; i < index->shard_count; i++)
        LS_TRY(add_shard(weights, folder, index, index->shards[i]));
    sort_tensors(weights);
    const char *name;
    json_t *shard;
    json_object_foreach(index->weight_map, name, shard) {
        if (!ls_safetensors_find(weights, name))
            return ls_fail(LS_ERR_FORMAT, "%s/" LS_INDEX_FILE " puts tensor %.200s in %s, which lacks it",
                           folder, name, json_string_value(shard));
    }
    return LS_OK;
}

static ls_status load(ls_safetensors *weights, const char *folder, const char *name) {
    if (name || holds(folder, LS_WEIGHTS_FILE)) {
        LS_TRY(add_file(weights, folder, name ? name : LS_WEIGHTS_FILE));
        sort_tensors(weights);
        return LS_OK;
    }
    if (holds(folder, LS_INDEX_FILE)) {
        ls_shard_index index;
        ls_status status = ls_shard_index_load(&index, folder);
        if (status == LS_OK)
            status = add_shards(weights, folder, &index);
        ls_shard_index_release(&index);
        return status;
    }
    if (holds(folder, LS_PICKLE_FILE) || holds(folder, LS_PICKLE_FILE ".index.json"))
        return ls_fail(LS_ERR_UNSUPPORTED, "%s " LS_PICKLE_ADVICE, folder);
    return ls_fail(LS_ERR_NOT_FOUND, "%s has no weights: neither " LS_WEIGHTS_FILE " nor " LS_INDEX_FILE,
                   folder);
}

ls_status ls_safetensors_open(ls_safetensors **out, const char *folder) {
    return ls_safetensors_open_file(out, folder, NULL);
}

ls_status ls_safetensors_open_file(ls_safetensors **out, const char *folder, const char *name) {
    *out = ls_alloc(1, sizeof **out);
    if (!*out)
        return ls_fail_nomem();
    ls_status status = load(*out, folder, name);
    if (status != LS_OK) {
        ls_safetensors_close(*out);
        *out = NULL;
    }
    return status;
}

void ls_safetensors_close(ls_safetensors *weights) {
    if (!weights)
        return;
    for (size_t i = 0; i < weights->file_count; i++)
        ls_safetensors_file_close(weights->files[i]);
    ls_free(weights->tensors);
    ls_free(weights);
}

const ls_stored_tensor *ls_safetensors_find(const ls_safetensors *weights, const char *name) {
    if (weights->count == 0)
        return NULL;
    named_tensor key = {.name = name};
    const named_tensor *found = bsearch(&key, weights->tensors, weights->count, sizeof key, by_name);
    return found ? found->tensor : NULL;
}

ls_status ls_list_tensors(const char *path, ls_status (*visit)(void *user, const ls_listed_tensor *tensor),
                          void *user) {
    LS_REQUIRE(path && visit);
    ls_safetensors *weights;
    LS_TRY(ls_is_folder(path) ? ls_safetensors_open(&weights, path)
                              : ls_safetensors_open_file(&weights, NULL, path));
    ls_status status = LS_OK;
    for (size_t i = 0; i < weights->count && status == LS_OK; i++) {
        const ls_stored_tensor *stored = weights->tensors[i].tensor;
        const ls_safetensors_entry *entry = (const ls_safetensors_entry *)stored;
        ls_listed_tensor listed = {
            .name = stored->name,
            .dtype = stored->dtype,
            .note = json_string_value(json_object_get(entry->file->metadata, stored->name)),
            .rank = stored->rank,
            .shape = stored->shape,
            .path = stored->path,
            .offset = entry->begin,
            .size = entry->end - entry->begin};
        status = visit(user, &listed);
    }
    ls_safetensors_close(weights);
    return status;
}
