#include "core/files.h"
#include "core/memory.h"
#include "formats/safetensors_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct slot {
    const ls_stored_tensor *tensor;
    size_t bytes;
} slot;

typedef struct writer {
    int fd;
    const char *path;
    XXH3_state_t *hash;
} writer;

static bool is_counter(const ls_stored_tensor *tensor) {
    return tensor->dtype && strcmp(tensor->dtype, "I64") == 0;
}

/* Counters come first, which keeps them aligned. */
static int by_name(const void *left, const void *right) {
    const slot *a = left, *b = right;
    if (is_counter(a->tensor) != is_counter(b->tensor))
        return is_counter(a->tensor) ? -1 : 1;
    return strcmp(a->tensor->name, b->tensor->name);
}

static ls_status put(writer *out, const void *data, size_t size) {
    XXH3_128bits_update(out->hash, data, size);
    return ls_write_all(out->fd, data, size, out->path);
}

static ls_status describe(json_t *header, const slot *item, size_t offset) {
    const ls_stored_tensor *tensor = item->tensor;
    if (json_object_get(header, tensor->name))
        return ls_fail(LS_ERR_ARGUMENT, "the tensor name %.200s is used twice", tensor->name);
    json_t *shape = json_array();
    int failed = 0;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)tensor->shape[axis]));
    json_int_t begin = (json_int_t)offset, end = begin + (json_int_t)item->bytes;
    json_t *fields = json_pack("{ss so s[II]}", "dtype", is_counter(tensor) ? "I64" : "F32", "shape", shape,
                               "data_offsets", begin, end);
    failed |= json_object_set_new(header, tensor->name, fields);
    return failed ? ls_fail_nomem() : LS_OK;
}

/* Spaces pad the JSON to a multiple of 8 bytes, which aligns the tensors. */
static ls_status put_json(writer *out, const json_t *header) {
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t padded = ls_round_up(length, 8);
    char *bytes = ls_alloc(sizeof padded + padded, 1);
    if (!bytes)
        return ls_fail_nomem();
    memcpy(bytes, &padded, sizeof padded);
    memset(bytes + sizeof padded, ' ', padded);
    bool dumped = length > 0 && json_dumpb(header, bytes + sizeof padded, length, JSON_COMPACT) == length;
    ls_status status = dumped ? put(out, bytes, sizeof padded + padded) : ls_fail_nomem();
    ls_free(bytes);
    return status;
}

static ls_status put_header(writer *out, const slot *slots, size_t count) {
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    ls_status status = header ? LS_OK : ls_fail_nomem();
    for (size_t i = 0, offset = 0; i < count && status == LS_OK; offset += slots[i++].bytes)
        status = describe(header, &slots[i], offset);
    if (status == LS_OK)
        status = put_json(out, header);
    json_decref(header);
    return status;
}

static ls_status put_file(writer *out, slot *slots, const ls_stored_tensor *tensors, size_t count,
                          ls_tensor_source *source, void *user) {
    for (size_t i = 0; i < count; i++) {
        slots[i] = (slot){&tensors[i], is_counter(&tensors[i]) ? sizeof(int64_t) : sizeof(float)};
        for (size_t axis = 0; axis < tensors[i].rank; axis++)
            slots[i].bytes *= tensors[i].shape[axis];
    }
    qsort(slots, count, sizeof *slots, by_name);
    XXH3_128bits_reset(out->hash);
    LS_TRY(put_header(out, slots, count));
    for (size_t i = 0; i < count; i++) {
        if (is_counter(slots[i].tensor)) {
            LS_TRY(put(out, &(int64_t){0}, sizeof(int64_t)));
            continue;
        }
        const float *values;
        LS_TRY(source(user, (size_t)(slots[i].tensor - tensors), &values));
        LS_TRY(put(out, values, slots[i].bytes));
    }
    return LS_OK;
}

ls_status ls_safetensors_write(int fd, const char *path, const ls_stored_tensor *tensors, size_t count,
                               ls_tensor_source *source, void *user, char hash[LS_HASH_TEXT_SIZE]) {
    writer out = {fd, path, XXH3_createState()};
    slot *slots = ls_alloc(count, sizeof *slots);
    ls_status status =
        out.hash && slots ? put_file(&out, slots, tensors, count, source, user) : ls_fail_nomem();
    if (status == LS_OK)
        ls_hash_text(hash, XXH3_128bits_digest(out.hash));
    XXH3_freeState(out.hash);
    ls_free(slots);
    return status;
}
