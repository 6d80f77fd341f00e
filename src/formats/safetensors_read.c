#include "core/memory.h"
#include "formats/safetensors_file.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

/* Widening works on bits, so a NaN keeps its payload and the rounding and flush modes do not matter. */
static uint32_t widen_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return sign | 0x7F800000 | magnitude << 13;
    if (magnitude >= 0x0400)
        return sign | ((magnitude << 13) + ((127 - 15) << 23));
    float subnormal = (float)magnitude * 0x1p-24f;
    uint32_t bits;
    memcpy(&bits, &subnormal, sizeof bits);
    return sign | bits;
}

/* The 16-bit values are read into the upper half of `values`. Widening from the front then overwrites only
 * those that it has already taken. */
static ls_status read_widened(const ls_safetensors_entry *entry, bool bfloat, float *values) {
    enum {
        BLOCK = 1024
    };
    size_t count = entry->tensor.elements;
    char *stored = (char *)values + count * sizeof(uint16_t);
    LS_TRY(ls_safetensors_file_read(entry->file, entry->begin, stored, count * sizeof(uint16_t)));
    for (size_t start = 0; start < count; start += BLOCK) {
        size_t length = LS_MIN(BLOCK, count - start);
        uint16_t narrow[BLOCK];
        uint32_t wide[BLOCK];
        memcpy(narrow, stored + start * sizeof *narrow, length * sizeof *narrow);
        for (size_t i = 0; i < length; i++)
            wide[i] = bfloat ? (uint32_t)narrow[i] << 16 : widen_f16(narrow[i]);
        memcpy(values + start, wide, length * sizeof *wide);
    }
    return LS_OK;
}

ls_status ls_safetensors_read(const ls_stored_tensor *tensor, float *values) {
    const ls_safetensors_entry *entry = (const ls_safetensors_entry *)tensor;
    if (strcmp(tensor->dtype, "F32") == 0)
        return ls_safetensors_file_read(entry->file, entry->begin, values, tensor->elements * sizeof *values);
    if (strcmp(tensor->dtype, "F16") == 0)
        return read_widened(entry, false, values);
    if (strcmp(tensor->dtype, "BF16") == 0)
        return read_widened(entry, true, values);
    return ls_fail(LS_ERR_UNSUPPORTED, "%s: tensor %.200s is %.20s, but weights must be F32, F16 or BF16",
                   tensor->path, tensor->name, tensor->dtype);
}

/* Threads that race each map the file, and the losers drop their mapping. */
static const char *map_file(ls_safetensors_file *file) {
    void *known = atomic_load(&file->mapping);
    if (known || file->size > SIZE_MAX / 2)
        return known;
    void *made = mmap(NULL, (size_t)file->size, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (made == MAP_FAILED)
        return NULL;
    if (atomic_compare_exchange_strong(&file->mapping, &known, made))
        return made;
    munmap(made, (size_t)file->size);
    return known;
}

const float *ls_safetensors_view(const ls_stored_tensor *tensor) {
    const ls_safetensors_entry *entry = (const ls_safetensors_entry *)tensor;
    if (strcmp(tensor->dtype, "F32") != 0 || entry->begin % sizeof(float) != 0)
        return NULL;
    const char *mapping = map_file(entry->file);
    return mapping ? (const float *)(mapping + entry->begin) : NULL;
}
