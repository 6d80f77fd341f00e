/* The inside of a data set. */
#ifndef LS_DATA_DATASET_H
#define LS_DATA_DATASET_H

#include "formats/json.h"
#include "formats/safetensors.h"

#include <lockstep/dataset.h>

typedef struct ls_record {
    size_t start, text_size; /* in `bytes`: the text, then the label and a NUL */
    uint64_t line;
    double weight;
} ls_record;

struct ls_dataset {
    char *name;
    json_t *columns; /* lists of names, by role */
    char *bytes;
    size_t byte_count, byte_capacity;
    ls_record *records;
    size_t count, capacity;
    bool has_weights; /* one was set */
};

static inline ls_text ls_dataset_text(const ls_dataset *dataset, size_t index) {
    return (ls_text){dataset->bytes + dataset->records[index].start, dataset->records[index].text_size};
}

static inline const char *ls_dataset_label(const ls_dataset *dataset, size_t index) {
    return dataset->bytes + dataset->records[index].start + dataset->records[index].text_size;
}

/* A hash of the texts, labels and any weights in order, whatever file they came from. */
void ls_dataset_fingerprint(const ls_dataset *dataset, char hash[LS_HASH_TEXT_SIZE]);

#endif
