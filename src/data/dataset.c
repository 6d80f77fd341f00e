#include "data/dataset.h"

#include "core/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>
#include <xxhash.h>

enum {
    MAX_LABEL_BYTES = 1024
};

ls_status ls_dataset_create(ls_dataset **out, const char *name) {
    LS_REQUIRE(out);
    *out = ls_alloc(1, sizeof **out);
    if (*out && ((*out)->name = ls_format("%s", name ? name : "the data")))
        return LS_OK;
    ls_free(*out);
    *out = NULL;
    return ls_fail_nomem();
}

void ls_dataset_free(ls_dataset *dataset) {
    if (!dataset)
        return;
    ls_free(dataset->name);
    ls_free(dataset->bytes);
    ls_free(dataset->records);
    ls_free(dataset);
}

/* Returns false unless `text` is UTF-8. *trimmed is the text without the white space around it. */
static bool check_and_trim(ls_text text, ls_text *trimmed) {
    *trimmed = (ls_text){text.data, 0};
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t c;
        utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &c);
        if (length < 0)
            return false;
        if (!(c >= '\t' && c <= '\r') && utf8proc_category(c) != UTF8PROC_CATEGORY_ZS) {
            if (trimmed->size == 0)
                trimmed->data = text.data + at;
            trimmed->size = (size_t)(text.data + at + length - trimmed->data);
        }
        at += (size_t)length;
    }
    return true;
}

static const char *fault_of(ls_text text, ls_text *label) {
    ls_text unused;
    if (!check_and_trim(text, &unused))
        return "the text is not valid UTF-8";
    if (!check_and_trim(*label, label))
        return "the label is not valid UTF-8";
    if (label->size == 0)
        return "the label is empty";
    if (label->size > MAX_LABEL_BYTES)
        return "the label is longer than 1024 bytes; is this the right column?";
    return memchr(label->data, 0, label->size) ? "the label contains a NUL character" : NULL;
}

ls_status ls_dataset_add(ls_dataset *dataset, ls_text text, ls_text label, uint64_t line) {
    LS_REQUIRE(dataset && (text.data || !text.size) && (label.data || !label.size));
    const char *fault = fault_of(text, &label);
    if (fault)
        return ls_fail(LS_ERR_BAD_ROW, "%s, line %" PRIu64 ": %s", dataset->name, line, fault);
    size_t start = dataset->byte_count, end = start + text.size + label.size + 1;
    LS_TRY(LS_RESERVE(dataset->bytes, dataset->byte_capacity, end));
    LS_TRY(LS_RESERVE(dataset->records, dataset->capacity, dataset->count + 1));
    if (text.size)
        memcpy(dataset->bytes + start, text.data, text.size);
    memcpy(dataset->bytes + start + text.size, label.data, label.size);
    dataset->bytes[end - 1] = '\0';
    dataset->byte_count = end;
    dataset->records[dataset->count++] = (ls_record){start, text.size, line};
    return LS_OK;
}

size_t ls_dataset_size(const ls_dataset *dataset) {
    return dataset->count;
}

void ls_dataset_fingerprint(const ls_dataset *dataset, char hash[LS_HASH_TEXT_SIZE]) {
    uint64_t boundaries = 0;
    for (size_t i = 0; i < dataset->count; i++) {
        ls_text text = ls_dataset_text(dataset, i);
        boundaries = XXH3_64bits_withSeed(text.data, text.size, boundaries);
    }
    XXH128_hash_t whole = XXH3_128bits_withSeed(dataset->bytes, dataset->byte_count, boundaries);
    snprintf(hash, LS_HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, whole.high64, whole.low64);
}
