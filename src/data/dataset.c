#include "data/dataset.h"

#include "core/memory.h"
#include "kernels/exact.h"
#include "text/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum {
    MAX_LABEL_BYTES = 1024
};

ls_status ls_dataset_create(ls_dataset **out, const char *name) {
    LS_REQUIRE(out);
    *out = ls_alloc(1, sizeof **out);
    if (*out) {
        (*out)->name = ls_format("%s", name ? name : "the data");
        (*out)->columns = json_pack("{s:[], s:[]}", "text", "label");
        if ((*out)->name && (*out)->columns)
            return LS_OK;
    }
    ls_dataset_free(*out);
    *out = NULL;
    return ls_fail_nomem();
}

void ls_dataset_free(ls_dataset *dataset) {
    if (!dataset)
        return;
    ls_free(dataset->name);
    json_decref(dataset->columns);
    ls_free(dataset->bytes);
    ls_free(dataset->records);
    ls_free(dataset);
}

static ls_text trim(ls_text text) {
    while (text.size) {
        size_t first = 0;
        if (!(ls_utf8_next(text.data, &first) & LS_CHAR_SPACE))
            break;
        text = (ls_text){text.data + first, text.size - first};
    }
    for (size_t end = text.size; end > 0 && ls_utf8_previous(text.data, &end) & LS_CHAR_SPACE;)
        text.size = end;
    return text;
}

/* Trims the label. NULL if the sample is good. */
static const char *fault_of(ls_text text, ls_text *label) {
    if (ls_utf8_valid_size(text) < text.size)
        return "the text is not valid UTF-8";
    if (ls_utf8_valid_size(*label) < label->size)
        return "the label is not valid UTF-8";
    *label = trim(*label);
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
    dataset->records[dataset->count++] = (ls_record){start, text.size, line, .weight = 1};
    return LS_OK;
}

ls_status ls_dataset_set_weight(ls_dataset *dataset, size_t index, double weight) {
    LS_REQUIRE(dataset && index < dataset->count);
    ls_record *record = &dataset->records[index];
    if (!isfinite(weight) || weight < 0)
        return ls_fail(LS_ERR_BAD_ROW, "%s, line %" PRIu64 ": the weight is %g, but it must be finite and not negative",
                       dataset->name, record->line, weight);
    record->weight = fabs(weight); /* -0 has the fingerprint of 0 */
    dataset->has_weights = true;
    return LS_OK;
}

ls_status ls_dataset_note_column(ls_dataset *dataset, const char *role, const char *name) {
    LS_REQUIRE(dataset && role && name);
    json_t *names = json_object_get(dataset->columns, role);
    if ((!names && strcmp(role, "weight") != 0) || ls_utf8_valid_size((ls_text){name, strlen(name)}) < strlen(name))
        return ls_fail(LS_ERR_ARGUMENT, "a column's role must be \"text\", \"label\" or \"weight\", and its name UTF-8");
    int failed = names ? json_array_append_new(names, json_string(name))
                       : json_object_set_new(dataset->columns, role, json_pack("[s]", name));
    return failed ? ls_fail_nomem() : LS_OK;
}

size_t ls_dataset_size(const ls_dataset *dataset) {
    return dataset->count;
}

void ls_dataset_fingerprint(const ls_dataset *dataset, char hash[LS_HASH_TEXT_SIZE]) {
    uint64_t boundaries = 0;
    for (size_t i = 0; i < dataset->count; i++) {
        ls_text text = ls_dataset_text(dataset, i);
        boundaries = XXH3_64bits_withSeed(text.data, text.size, boundaries);
        if (dataset->has_weights) {
            uint64_t bits = ls_double_bits(dataset->records[i].weight);
            boundaries = XXH3_64bits_withSeed(&bits, sizeof bits, boundaries);
        }
    }
    XXH128_hash_t whole = XXH3_128bits_withSeed(dataset->bytes, dataset->byte_count, boundaries);
    snprintf(hash, LS_HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, whole.high64, whole.low64);
}
