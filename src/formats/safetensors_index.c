#include "formats/safetensors_index.h"

#include "formats/inner_path.h"

#include <string.h>

static bool is_listed(const ls_shard_index *index, const char *shard) {
    for (size_t i = index->shard_count; i-- > 0;)
        if (strcmp(index->shards[i], shard) == 0)
            return true;
    return false;
}

ls_status ls_shard_index_load(ls_shard_index *index, const char *folder) {
    index->shard_count = 0;
    LS_TRY(ls_json_load(&index->root, folder, LS_INDEX_FILE, JSON_OBJECT, true));
    index->weight_map = json_object_get(index->root, "weight_map");
    if (json_object_size(index->weight_map) == 0)
        return ls_fail(LS_ERR_FORMAT, "%s/" LS_INDEX_FILE " has no weight_map, or an empty one", folder);

    const char *tensor;
    json_t *value;
    json_object_foreach(index->weight_map, tensor, value) {
        ls_text shard = {json_string_value(value), json_string_length(value)};
        if (!shard.data || !ls_is_inner_path(shard))
            return ls_fail(LS_ERR_FORMAT,
                           "%s/" LS_INDEX_FILE ": the shard of tensor %.200s is not a file inside the folder",
                           folder, tensor);
        if (is_listed(index, shard.data))
            continue;
        if (index->shard_count == LS_MAX_SHARDS)
            return ls_fail(LS_ERR_UNSUPPORTED, "%s/" LS_INDEX_FILE " names more than %d shards", folder,
                           LS_MAX_SHARDS);
        index->shards[index->shard_count++] = shard.data;
    }
    return LS_OK;
}

void ls_shard_index_release(ls_shard_index *index) {
    json_decref(index->root);
}
