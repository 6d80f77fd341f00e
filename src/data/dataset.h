/* The inside of a data set. */
#ifndef LS_DATA_DATASET_H
#define LS_DATA_DATASET_H

#include "formats/json.h"
#include "formats/safetensors.h"

#include <lockstep/dataset.h>

/* A data set holds one of these kinds. */
typedef enum ls_sample_kind {
    LS_SAMPLES_OF_TEXTS,
    LS_SAMPLES_OF_IMAGES,
    LS_SAMPLES_OF_NUMBERS
} ls_sample_kind;

/* "texts", "images" or "numbers" */
const char *ls_sample_kind_name(ls_sample_kind kind);

/* A sample of numbers has the bytes of these, unaligned, for its texts. */
enum {
    LS_SAMPLE_IDS,
    LS_SAMPLE_FEATURES,
    LS_SAMPLE_LABELS,
    LS_SAMPLE_TARGETS,
    LS_SAMPLE_ARRAYS
};

struct ls_sample;
LS_NODISCARD ls_status ls_sample_arrays(ls_text arrays[LS_SAMPLE_ARRAYS], const struct ls_sample *sample);

/* A text, or a label, in the data set's bytes. A NUL follows it. */
typedef struct ls_field {
    size_t start, size;
    uint64_t line;
} ls_field;

typedef struct ls_record {
    size_t first_text, text_count; /* at least one */
    size_t first_label, label_count;
    uint64_t line;
    double weight, score;
    bool has_score;
} ls_record;

/* What decoding a data set's images showed. */
typedef struct ls_image_survey {
    size_t peak_bytes, longest_side; /* of any one */
    size_t clipped, first_clipped;   /* how many lost their 16-bit greys, and the first such sample */
} ls_image_survey;

struct ls_dataset {
    char *name;
    ls_sample_kind kind;
    json_t *columns; /* lists of names, by role */
    char *bytes;
    size_t byte_count, byte_capacity;
    ls_field *texts, *labels; /* of all the samples, in order */
    size_t text_count, text_capacity, label_count, label_capacity;
    ls_record *records;
    size_t count, capacity;
    bool has_weights; /* one was set */
    char **files;     /* NULL, or each sample's image. Its one text is then the hash of the file's contents */
    size_t file_capacity;
    ls_image_survey survey;
};

static inline ls_text ls_dataset_text(const ls_dataset *dataset, size_t sample, size_t which) {
    const ls_field *field = &dataset->texts[dataset->records[sample].first_text + which];
    return (ls_text){dataset->bytes + field->start, field->size};
}

/* `index` counts the labels of all the samples. */
static inline const char *ls_dataset_label(const ls_dataset *dataset, size_t index) {
    return dataset->bytes + dataset->labels[index].start;
}

/* Adds an image that has been checked. */
LS_NODISCARD ls_status ls_dataset_add_file(ls_dataset *dataset, const char *path, const char *hash,
                                           const char *label);

typedef struct ls_place {
    char text[1024];
} ls_place;

/* For messages: "<name>, line <the label's>", or the path of its image. */
ls_place ls_dataset_label_place(const ls_dataset *dataset, size_t index);

/* Fails as LS_ERR_FORMAT, with "<name>, line <the sample's>: <message>". */
LS_PRINTF(3) ls_status ls_dataset_refuse(const ls_dataset *dataset, size_t sample, const char *format, ...);

/* A hash of the texts, labels, scores and weights in order, whatever file they came from. */
void ls_dataset_fingerprint(const ls_dataset *dataset, char hash[LS_HASH_TEXT_SIZE]);

#endif
