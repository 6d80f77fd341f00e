#include "data/dataset.h"

#include "core/memory.h"
#include "kernels/exact.h"
#include "text/unicode.h"

#include <inttypes.h>
#include <lockstep/graph.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define MAX_SCORE 1e15 /* whose square f32 still holds */

enum {
    MAX_LABEL_BYTES = 1024,
    MAX_ARRAY_ELEMENTS = 1 << 30
};

const char *ls_sample_kind_name(ls_sample_kind kind) {
    static const char *const names[] = {[LS_SAMPLES_OF_TEXTS] = "texts",
                                        [LS_SAMPLES_OF_IMAGES] = "images",
                                        [LS_SAMPLES_OF_NUMBERS] = "numbers"};
    return names[kind];
}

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
    ls_free(dataset->texts);
    ls_free(dataset->labels);
    ls_free(dataset->records);
    for (size_t i = 0; dataset->files && i < dataset->count; i++)
        ls_free(dataset->files[i]);
    ls_free(dataset->files);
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

/* Trims a label. NULL if the field is good. */
static const char *fault_of(ls_text *field, bool is_label) {
    if (ls_utf8_valid_size(*field) < field->size)
        return is_label ? "the label is not valid UTF-8" : "the text is not valid UTF-8";
    if (!is_label)
        return NULL;
    *field = trim(*field);
    if (field->size == 0)
        return "the label is empty";
    if (field->size > MAX_LABEL_BYTES)
        return "the label is longer than 1024 bytes; is this the right column?";
    return memchr(field->data, 0, field->size) ? "the label contains a NUL character" : NULL;
}

/* Where a sample's fields were: all on `line`, or each on its own. */
typedef struct origin {
    uint64_t line;
    const uint64_t *lines;
    const char *file; /* NULL unless the sample is an image */
    ls_sample_kind kind;
} origin;

/* Copies fields to *end of the bytes and to `to`, both past what the data set counts as its own so far. */
static ls_status copy_fields(ls_dataset *dataset, ls_field *to, size_t *end, const ls_text *fields,
                             size_t count, origin from, bool are_labels) {
    for (size_t i = 0; i < count; i++) {
        ls_text field = fields[i];
        uint64_t line = from.lines ? from.lines[i] : from.line;
        LS_REQUIRE(field.data || !field.size);
        const char *fault = from.kind == LS_SAMPLES_OF_NUMBERS ? NULL : fault_of(&field, are_labels);
        if (fault && from.file)
            return ls_fail(LS_ERR_BAD_ROW, "%s: %s", from.file, fault);
        if (fault)
            return ls_fail(LS_ERR_BAD_ROW, "%s, line %" PRIu64 ": %s", dataset->name, line, fault);
        LS_TRY(LS_RESERVE(dataset->bytes, dataset->byte_capacity, *end + field.size + 1));
        if (field.size)
            memcpy(dataset->bytes + *end, field.data, field.size);
        dataset->bytes[*end + field.size] = '\0';
        to[i] = (ls_field){*end, field.size, line};
        *end += field.size + 1;
    }
    return LS_OK;
}

static ls_status add_sample(ls_dataset *dataset, const ls_text *texts, size_t text_count,
                            const ls_text *labels, size_t label_count, origin from) {
    LS_REQUIRE(dataset && texts && text_count > 0 && (labels || !label_count));
    if ((dataset->count || dataset->files) && dataset->kind != from.kind)
        return ls_fail(LS_ERR_ARGUMENT, "%s cannot hold both %s and %s", dataset->name,
                       ls_sample_kind_name(LS_MIN(dataset->kind, from.kind)),
                       ls_sample_kind_name(LS_MAX(dataset->kind, from.kind)));
    dataset->kind = from.kind;
    if (from.file)
        LS_TRY(LS_RESERVE(dataset->files, dataset->file_capacity, dataset->count + 1));
    size_t end = dataset->byte_count;
    LS_TRY(LS_RESERVE(dataset->records, dataset->capacity, dataset->count + 1));
    LS_TRY(LS_RESERVE(dataset->texts, dataset->text_capacity, dataset->text_count + text_count));
    LS_TRY(LS_RESERVE(dataset->labels, dataset->label_capacity, dataset->label_count + label_count + 1));
    LS_TRY(copy_fields(dataset, dataset->texts + dataset->text_count, &end, texts, text_count, from, false));
    LS_TRY(
        copy_fields(dataset, dataset->labels + dataset->label_count, &end, labels, label_count, from, true));
    dataset->records[dataset->count++] = (ls_record){dataset->text_count, text_count, dataset->label_count,
                                                     label_count,         from.line,  .weight = 1};
    dataset->text_count += text_count;
    dataset->label_count += label_count;
    dataset->byte_count = end;
    return LS_OK;
}

ls_status ls_dataset_add(ls_dataset *dataset, ls_text text, ls_text label, uint64_t line) {
    return add_sample(dataset, &text, 1, &label, 1, (origin){.line = line});
}

ls_status ls_dataset_add_texts(ls_dataset *dataset, const ls_text *texts, size_t text_count,
                               const ls_text *labels, size_t label_count, uint64_t line) {
    return add_sample(dataset, texts, text_count, labels, label_count, (origin){.line = line});
}

ls_status ls_dataset_add_scored(ls_dataset *dataset, const ls_text *texts, size_t text_count, double score,
                                uint64_t line) {
    LS_REQUIRE(dataset);
    if (!(fabs(score) <= MAX_SCORE))
        return ls_fail(LS_ERR_BAD_ROW,
                       "%s, line %" PRIu64 ": the score is %g, but it must be a number from -1e15 to 1e15",
                       dataset->name, line, score);
    LS_TRY(add_sample(dataset, texts, text_count, NULL, 0, (origin){.line = line}));
    dataset->records[dataset->count - 1].score = score + 0.0; /* -0 has the fingerprint of 0 */
    dataset->records[dataset->count - 1].has_score = true;
    return LS_OK;
}

ls_status ls_dataset_add_words(ls_dataset *dataset, const ls_text *words, const ls_text *tags,
                               const uint64_t *lines, size_t count) {
    LS_REQUIRE(lines && count > 0);
    return add_sample(dataset, words, count, tags, count, (origin){.line = lines[0], .lines = lines});
}

ls_status ls_dataset_add_file(ls_dataset *dataset, const char *path, const char *hash, const char *label) {
    LS_REQUIRE(label);
    char *copy = ls_format("%s", path);
    if (!copy)
        return ls_fail_nomem();
    ls_status status =
        add_sample(dataset, &(ls_text){hash, strlen(hash)}, 1, &(ls_text){label, strlen(label)}, 1,
                   (origin){.line = dataset->count + 1, .file = path, .kind = LS_SAMPLES_OF_IMAGES});
    if (status == LS_OK)
        dataset->files[dataset->count - 1] = copy;
    else
        ls_free(copy);
    return status;
}

ls_status ls_sample_arrays(ls_text arrays[LS_SAMPLE_ARRAYS], const ls_sample *sample) {
    const struct {
        const char *name;
        const void *data;
        size_t count;
    } given[] = {[LS_SAMPLE_IDS] = {"ids", sample->ids, sample->id_count},
                 [LS_SAMPLE_FEATURES] = {"features", sample->features, sample->feature_count},
                 [LS_SAMPLE_LABELS] = {"labels", sample->labels, sample->label_count},
                 [LS_SAMPLE_TARGETS] = {"targets", sample->targets, sample->target_count}};
    for (size_t i = 0; i < LS_SAMPLE_ARRAYS; i++) {
        if (given[i].count > MAX_ARRAY_ELEMENTS)
            return ls_fail(LS_ERR_ARGUMENT, "the sample has %zu %s, and may have at most %d", given[i].count,
                           given[i].name, MAX_ARRAY_ELEMENTS);
        if (given[i].count && !given[i].data)
            return ls_fail(LS_ERR_ARGUMENT, "the sample has a count of %s, but they are NULL", given[i].name);
        arrays[i] = (ls_text){given[i].data, given[i].count * sizeof(int32_t)};
    }
    return LS_OK;
}

ls_status ls_dataset_add_sample(ls_dataset *dataset, const ls_sample *sample, uint64_t line) {
    LS_REQUIRE(dataset && sample);
    ls_text arrays[LS_SAMPLE_ARRAYS];
    LS_TRY(ls_sample_arrays(arrays, sample));
    return add_sample(dataset, arrays, LS_SAMPLE_ARRAYS, NULL, 0,
                      (origin){.line = line, .kind = LS_SAMPLES_OF_NUMBERS});
}

ls_place ls_dataset_label_place(const ls_dataset *dataset, size_t index) {
    ls_place place;
    if (dataset->files)
        snprintf(place.text, sizeof place.text, "%s", dataset->files[index]);
    else
        snprintf(place.text, sizeof place.text, "%s, line %" PRIu64, dataset->name,
                 dataset->labels[index].line);
    return place;
}

ls_status ls_dataset_refuse(const ls_dataset *dataset, size_t sample, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return ls_fail(LS_ERR_FORMAT, "%s, line %" PRIu64 ": %s", dataset->name, dataset->records[sample].line,
                   cause);
}

ls_status ls_dataset_set_weight(ls_dataset *dataset, size_t index, double weight) {
    LS_REQUIRE(dataset && index < dataset->count);
    ls_record *record = &dataset->records[index];
    if (!isfinite(weight) || weight < 0)
        return ls_fail(LS_ERR_BAD_ROW,
                       "%s, line %" PRIu64 ": the weight is %g, but it must be finite and not negative",
                       dataset->name, record->line, weight);
    record->weight = fabs(weight); /* -0 has the fingerprint of 0 */
    dataset->has_weights = true;
    return LS_OK;
}

ls_status ls_dataset_note_column(ls_dataset *dataset, const char *role, const char *name) {
    LS_REQUIRE(dataset && role && name);
    json_t *names = json_object_get(dataset->columns, role);
    if (ls_utf8_valid_size((ls_text){name, strlen(name)}) < strlen(name) ||
        ls_utf8_valid_size((ls_text){role, strlen(role)}) < strlen(role))
        return ls_fail(LS_ERR_ARGUMENT, "a column's role and its name must be UTF-8");
    int failed = names ? json_array_append_new(names, json_string(name))
                       : json_object_set_new(dataset->columns, role, json_pack("[s]", name));
    return failed ? ls_fail_nomem() : LS_OK;
}

size_t ls_dataset_size(const ls_dataset *dataset) {
    return dataset->count;
}

void ls_dataset_fingerprint(const ls_dataset *dataset, char hash[LS_HASH_TEXT_SIZE]) {
    uint64_t shape = 0; /* of all that the bytes do not show */
    for (size_t i = 0; i < dataset->text_count; i++)
        shape = XXH3_64bits_withSeed(&(uint64_t){dataset->texts[i].size}, sizeof(uint64_t), shape);
    for (size_t i = 0; i < dataset->count; i++) {
        const ls_record *r = &dataset->records[i];
        uint64_t words[] = {r->text_count, r->label_count, r->has_score + 2U * dataset->has_weights,
                            ls_double_bits(r->score), ls_double_bits(r->weight)};
        shape = XXH3_64bits_withSeed(words, sizeof words, shape);
    }
    ls_hash_text(hash, XXH3_128bits_withSeed(dataset->bytes, dataset->byte_count, shape));
}
