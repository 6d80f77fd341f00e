/* Shared by the two training examples. */
#ifndef EXAMPLES_LABELLED_H
#define EXAMPLES_LABELLED_H

#include <lockstep/lockstep.h>

#include <stdio.h>
#include <stdlib.h>

static inline void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(EXIT_FAILURE);
    }
}

static inline ls_dataset *read_dataset(const char *path) {
    ls_table *table;
    ls_dataset *dataset;
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    check(ls_table_open(&table, path, NULL));
    check(ls_table_infer_columns(table, &text, &label));
    check(ls_dataset_create(&dataset, path));
    for (;;) {
        const ls_text *fields;
        check(ls_table_next(table, &fields));
        if (!fields)
            break;
        check(ls_dataset_add(dataset, fields[text], fields[label], ls_table_line(table)));
    }
    ls_table_close(table);
    return dataset;
}

/* `name` is a folder, or a model's name on the hub. */
static inline ls_model *load_model(const char *name) {
    char folder[4096];
    ls_model *model;
    check(ls_hub_resolve(name, NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));
    return model;
}

#endif
