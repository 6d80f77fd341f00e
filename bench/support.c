#include "support.h"

#include <limits.h>

ls_model *load_model(const char *name) {
    char folder[PATH_MAX];
    ls_model *model;
    check(ls_hub_resolve(name, NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));
    return model;
}

ls_dataset *table_data(const char *path, size_t samples) {
    ls_table *table;
    ls_dataset *data;
    const ls_text *fields;
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    check(ls_table_open(&table, path, NULL));
    check(ls_table_infer_columns(table, &text, &label));
    check(ls_dataset_create(&data, path));
    for (check(ls_table_next(table, &fields)); fields && ls_dataset_size(data) < samples;
         check(ls_table_next(table, &fields)))
        check(ls_dataset_add(data, fields[text], fields[label], ls_table_line(table)));
    ls_table_close(table);
    return data;
}
