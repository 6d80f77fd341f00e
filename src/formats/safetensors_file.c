#include "formats/safetensors_file.h"

#include "core/memory.h"
#include "formats/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_HEADER_BYTES = 100000000 /* the format's own limit */
};

/* 0 for a type that is not listed, whose size then goes unchecked. */
static unsigned dtype_size(const char *dtype) {
    static const struct {
        const char *name;
        unsigned size;
    } types[] = {{"F32", 4}, {"F16", 2}, {"BF16", 2},    {"F64", 8},     {"I64", 8},
                 {"U64", 8}, {"I32", 4}, {"U32", 4},     {"I16", 2},     {"U16", 2},
                 {"I8", 1},  {"U8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"BOOL", 1}};
    for (size_t i = 0; i < LS_COUNT(types); i++)
        if (strcmp(dtype, types[i].name) == 0)
            return types[i].size;
    return 0;
}

ls_status ls_safetensors_file_read(const ls_safetensors_file *file, uint64_t offset, void *data,
                                   size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return ls_fail_errno("read", file->path);
        if (count == 0)
            return ls_fail(LS_ERR_FORMAT, "%s was truncated while it was in use", file->path);
        if (count > 0)
            done += (size_t)count;
    }
    return LS_OK;
}

static ls_status read_header_size(const ls_safetensors_file *file, uint64_t *size) {
    static const char lfs_pointer[] = "version https://git-lfs";
    char start[sizeof lfs_pointer] = {0};
    LS_TRY(ls_safetensors_file_read(file, 0, start, (size_t)LS_MIN(file->size, sizeof start - 1)));
    if (strcmp(start, lfs_pointer) == 0)
        return ls_fail(LS_ERR_FORMAT,
                       "%s is a Git LFS pointer, not the weights; run `git lfs pull` in its repository",
                       file->path);
    if (file->size < sizeof *size)
        return ls_fail(LS_ERR_FORMAT, "%s is truncated: it has only %" PRIu64 " bytes", file->path,
                       file->size);
    memcpy(size, start, sizeof *size);
    if (*size > MAX_HEADER_BYTES)
        return ls_fail(LS_ERR_FORMAT,
                       "%s is not a safetensors file: it claims a header of %" PRIu64
                       " bytes, and the limit is %d",
                       file->path, *size, MAX_HEADER_BYTES);
    if (*size > file->size - sizeof *size)
        return ls_fail(LS_ERR_FORMAT, "%s is truncated: it ends inside its header, after %" PRIu64 " bytes",
                       file->path, file->size);
    return LS_OK;
}

static ls_status parse_header(ls_safetensors_file *file, size_t size) {
    char *text = ls_alloc(size, 1);
    if (!text)
        return ls_fail_nomem();
    json_error_t error;
    ls_status status = ls_safetensors_file_read(file, sizeof(uint64_t), text, size);
    if (status == LS_OK)
        status = ls_json_parse(&file->header, (ls_text){text, size}, JSON_REJECT_DUPLICATES, &error);
    ls_free(text);
    LS_TRY(status);
    if (!file->header)
        return ls_fail(LS_ERR_FORMAT, "%s has a malformed header: %s", file->path, error.text);
    if (!json_is_object(file->header))
        return ls_fail(LS_ERR_FORMAT, "%s has a malformed header: it is not a JSON object", file->path);
    return LS_OK;
}

static bool is_count(const json_t *value) {
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static ls_status refuse(const ls_stored_tensor *tensor, const char *reason) {
    return ls_fail(LS_ERR_FORMAT, "%s: tensor %.200s %s", tensor->path, tensor->name, reason);
}

static ls_status parse_shape(ls_stored_tensor *tensor, const json_t *shape) {
    if (!json_is_array(shape))
        return refuse(tensor, "has no shape");
    tensor->rank = json_array_size(shape);
    if (tensor->rank > LS_MAX_RANK)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s: tensor %.200s has %zu dimensions, and the limit is %d",
                       tensor->path, tensor->name, tensor->rank, LS_MAX_RANK);
    tensor->elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        const json_t *side = json_array_get(shape, axis);
        if (!is_count(side))
            return refuse(tensor, "has a dimension that is not a count");
        if (__builtin_mul_overflow(tensor->elements, json_integer_value(side), &tensor->elements) ||
            tensor->elements > SIZE_MAX / sizeof(uint64_t))
            return refuse(tensor, "has more elements than any file holds");
        tensor->shape[axis] = (size_t)json_integer_value(side);
    }
    return LS_OK;
}

static ls_status parse_entry(ls_safetensors_entry *entry, const json_t *fields, uint64_t data_start) {
    ls_stored_tensor *tensor = &entry->tensor;
    tensor->dtype = json_string_value(json_object_get(fields, "dtype"));
    if (!tensor->dtype)
        return refuse(tensor, "has no dtype");
    LS_TRY(parse_shape(tensor, json_object_get(fields, "shape")));

    const json_t *offsets = json_object_get(fields, "data_offsets");
    const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
    if (json_array_size(offsets) != 2 || !is_count(begin) || !is_count(end) ||
        json_integer_value(begin) > json_integer_value(end))
        return refuse(tensor, "has invalid data_offsets");
    entry->begin = data_start + (uint64_t)json_integer_value(begin);
    entry->end = data_start + (uint64_t)json_integer_value(end);

    uint64_t item_size = dtype_size(tensor->dtype), needed = item_size * tensor->elements;
    if (item_size && needed != entry->end - entry->begin)
        return ls_fail(LS_ERR_FORMAT,
                       "%s: tensor %.200s needs %" PRIu64 " bytes for its shape in %s, but is given %" PRIu64,
                       tensor->path, tensor->name, needed, tensor->dtype, entry->end - entry->begin);
    return LS_OK;
}

static int by_position(const void *left, const void *right) {
    const ls_safetensors_entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* The format allows no overlap, no gap and nothing after the last tensor. */
static ls_status check_coverage(ls_safetensors_file *file, uint64_t data_start) {
    qsort(file->entries, file->count, sizeof *file->entries, by_position);
    uint64_t covered = data_start;
    for (size_t i = 0; i < file->count; i++) {
        const ls_safetensors_entry *entry = &file->entries[i];
        if (entry->begin < covered)
            return ls_fail(LS_ERR_FORMAT, "%s: tensors %.200s and %.200s overlap", file->path,
                           entry[-1].tensor.name, entry->tensor.name);
        if (entry->begin > covered)
            return refuse(&entry->tensor, "follows a gap that belongs to no tensor");
        covered = entry->end;
    }
    if (covered != file->size)
        return ls_fail(LS_ERR_FORMAT, "%s %s: its header describes %" PRIu64 " bytes, but it has %" PRIu64,
                       file->path, covered > file->size ? "is truncated" : "is too long", covered,
                       file->size);
    return LS_OK;
}

static ls_status load(ls_safetensors_file *file, const char *path) {
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block */
    struct stat info;
    if (file->fd < 0 || fstat(file->fd, &info) != 0)
        return ls_fail_errno("read", path);
    if (!S_ISREG(info.st_mode))
        return ls_fail(LS_ERR_FORMAT, "%s is not a regular file", path);
    file->size = (uint64_t)info.st_size;
    file->path = ls_copy_string(path, strlen(path));
    if (!file->path)
        return ls_fail_nomem();

    uint64_t header_size;
    LS_TRY(read_header_size(file, &header_size));
    LS_TRY(parse_header(file, (size_t)header_size));
    file->metadata = json_incref(json_object_get(file->header, "__metadata__"));
    json_object_del(file->header, "__metadata__");
    file->entries = ls_alloc(json_object_size(file->header), sizeof *file->entries);
    if (!file->entries)
        return ls_fail_nomem();

    uint64_t data_start = sizeof header_size + header_size;
    const char *name;
    json_t *fields;
    json_object_foreach(file->header, name, fields) {
        ls_safetensors_entry *entry = &file->entries[file->count++];
        *entry = (ls_safetensors_entry){.tensor = {.name = name, .path = file->path}, .file = file};
        LS_TRY(parse_entry(entry, fields, data_start));
    }
    return check_coverage(file, data_start);
}

ls_status ls_safetensors_file_open(ls_safetensors_file **out, const char *path) {
    *out = ls_alloc(1, sizeof **out);
    if (!*out)
        return ls_fail_nomem();
    ls_status status = load(*out, path);
    if (status != LS_OK) {
        ls_safetensors_file_close(*out);
        *out = NULL;
    }
    return status;
}

void ls_safetensors_file_close(ls_safetensors_file *file) {
    if (!file)
        return;
    if (file->mapping)
        munmap(file->mapping, (size_t)file->size);
    if (file->fd >= 0)
        close(file->fd);
    json_decref(file->header);
    json_decref(file->metadata);
    ls_free(file->entries);
    ls_free(file->path);
    ls_free(file);
}
