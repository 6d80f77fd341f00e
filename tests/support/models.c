#include "support/models.h"

#include "formats/json.h"

#include <dirent.h>
#include <math.h>

ls_path fixture_path(const char *name) {
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/%s", LS_FIXTURES, name));
    return path;
}

ls_model *load_model(const char *folder) {
    ls_model *model;
    assert_ok(ls_model_load(&model, folder));
    return model;
}

ls_model *load_fixture(const char *name) {
    ls_path folder = fixture_path(name);
    return load_model(folder.text);
}

json_t *load_json(const char *folder, const char *file) {
    json_t *content;
    assert_ok(ls_json_load(&content, folder, file, JSON_OBJECT, true));
    return content;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static ls_path copy_files(const char *name, const char *copy, bool subfolders) {
    ls_path source = fixture_path(name), from, to;
    DIR *folder = opendir(source.text);
    assert_non_null(folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *data;
        size_t size;
        assert_ok(ls_path_format(&from, "%s/%s", source.text, entry->d_name));
        assert_ok(ls_path_format(&to, "%s/%s", copy, entry->d_name));
        if (subfolders && entry->d_name[0] != '.' && ls_is_folder(from.text))
            copy_files(from.text + sizeof LS_FIXTURES, to.text, true);
        if (!ls_is_file(from.text))
            continue;
        assert_ok(ls_read_file(from.text, SIZE_MAX, &data, &size));
        scratch_file(to.text, data, size);
        ls_free(data);
    }
    if (folder)
        closedir(folder);
    return scratch_path(copy);
}

ls_path copy_fixture(const char *name, const char *copy) {
    return copy_files(name, copy, false);
}

ls_path copy_whole_fixture(const char *name, const char *copy) {
    ls_remove_tree(scratch_path(copy).text);
    return copy_files(name, copy, true);
}

void change_json(const char *folder, const char *file, const char *changes) {
    json_t *content;
    ls_path path;
    assert_ok(ls_json_load(&content, folder, file, JSON_OBJECT, false));
    content = content ? content : json_object();
    assert_int_equal(json_object_update_new(content, json_loads(changes, 0, NULL)), 0);
    assert_ok(ls_path_format(&path, "%s/%s", folder, file));
    assert_int_equal(json_dump_file(content, path.text, 0), 0);
    json_decref(content);
}

ls_text *texts_of(const json_t *array) {
    ls_text *texts = ls_alloc(json_array_size(array), sizeof *texts);
    for (size_t i = 0; i < json_array_size(array); i++)
        texts[i] = text_of(json_string_value(json_array_get(array, i)));
    return texts;
}

ls_dataset *recorded_dataset(const json_t *recorded) {
    const json_t *texts = json_object_get(recorded, "texts"), *labels = json_object_get(recorded, "labels");
    ls_dataset *dataset;
    assert_ok(ls_dataset_create(&dataset, "recorded"));
    for (size_t i = 0; i < json_array_size(texts); i++)
        assert_ok(ls_dataset_add(dataset, text_of(json_string_value(json_array_get(texts, i))),
                                 text_of(json_string_value(json_array_get(labels, i))), i + 1));
    return dataset;
}

ls_dataset *dataset_of(const char *name, const char *const *fields) {
    ls_dataset *dataset;
    assert_ok(ls_dataset_create(&dataset, name));
    for (uint64_t line = 2; fields[0]; fields += 2)
        assert_ok(ls_dataset_add(dataset, text_of(fields[0]), text_of(fields[1]), line++));
    return dataset;
}

void assert_rows_close(const float *got, const json_t *rows, size_t width, double tolerance) {
    assert_true(json_array_size(rows) > 0);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *wanted = json_array_get(rows, row);
        assert_int_equal(json_array_size(wanted), width);
        for (size_t i = 0; i < width; i++)
            if (!(fabs(got[row * width + i] - json_number_value(json_array_get(wanted, i))) <= tolerance))
                fail_msg("row %zu, element %zu: got %.9g, wanted %.9g", row, i, got[row * width + i],
                         json_number_value(json_array_get(wanted, i)));
    }
}

void train_to_the_end(ls_trainer *trainer) {
    const ls_progress *progress = ls_trainer_progress(trainer);
    while (progress->step < progress->total_steps)
        assert_ok(ls_trainer_step(trainer));
}
