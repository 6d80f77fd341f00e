#include "data/datasets.h"

#include "data/classes.h"
#include "message.h"

#include <string.h>

labelled_file labelled_file_read(const char *path, const settings *given, input_request request,
                                 bool may_widen) {
    if (request.kind == TASK_IMAGE)
        return class_folders_read(path, given);
    labelled_file file;
    labelled_reader *reader = labelled_open(&file, path, given, request, may_widen);
    check(ls_dataset_create(&file.dataset, file.name));
    json_t *names;
    const char *key;
    json_object_foreach(file.columns, key, names) {
        for (size_t i = 0; i < json_array_size(names); i++)
            check(ls_dataset_note_column(file.dataset, key, json_string_value(json_array_get(names, i))));
    }
    labelled_read(reader, file.dataset, SIZE_MAX);
    labelled_close(reader);
    return file;
}

static input_request request_for_training(const settings *given, const ls_model *model) {
    task own = task_of(model), kind = given->recipe.task ? task_named(given->recipe.task) : TASK_CLASSIFY;
    if (own == TASK_IMAGE && given->recipe.task && kind != own)
        fail(EXIT_BAD_INPUT, "the model %s reads images, so its task is image, not %s", given->model,
             task_name(kind));
    if (own != TASK_IMAGE && (kind == TASK_IMAGE || is_folder(given->file)))
        fail(EXIT_BAD_INPUT,
             "the model %s reads texts from a file; for a folder of images, choose a model such as "
             "microsoft/resnet-50",
             given->model);
    if (own == TASK_IMAGE)
        return (input_request){.kind = own};
    if (kind == TASK_CLASSIFY && given->label_separator)
        return (input_request){.kind = TASK_MULTI_LABEL};
    bool asks_for_classes = given->label_column || given->pair_columns.count;
    if (given->recipe.task || !task_writes_text(own) || (own == TASK_LM && asks_for_classes))
        return (input_request){.kind = kind};
    return (input_request){.kind = own, .may_classify = own == TASK_LM};
}

labelled_file training_file_read(const settings *given, const ls_model *model) {
    input_request request = request_for_training(given, model);
    labelled_file file = labelled_file_read(given->file, given, request, true);
    if (file.kind == TASK_MULTI_LABEL && request.kind != TASK_MULTI_LABEL)
        note("The labels are lists, so the task is multi-label");
    else if (!given->recipe.task && task_writes_text(file.kind))
        note("The task is %s, as the model's is; --task chooses another", task_name(file.kind));
    return file;
}

json_t *adopt_trained_prompt(settings *given, const ls_model *model) {
    if (given->text.prompt || task_of(model) != TASK_SEQ2SEQ)
        return NULL;
    buffer path = {0};
    buffer_printf(&path, "%s/run.json", given->model);
    json_t *run = json_load_file(path.data, 0, NULL);
    buffer_free(&path);
    given->text.prompt = json_string_value(json_object_get(json_object_get(run, "recipe"), "prompt"));
    if (given->text.prompt && *given->text.prompt)
        note("Each text gets the prompt \"%.200s\", as in the model's training; --prompt '' leaves it out",
             given->text.prompt);
    return run;
}

void warn_of_integer_labels(const labelled_file *file, const ls_model *model) {
    if (!file->has_integers || file->kind != task_of(model))
        return;
    bool by_name = false;
    for (size_t id = 0; id < ls_model_label_count(model); id++) {
        const char *name = ls_model_label(model, id);
        by_name |= is_integer_label((ls_text){name, strlen(name)});
    }
    if (!by_name)
        warning("the labels of %s are taken as ids of the model's own, so 0 is \"%.200s\"; if they mean "
                "something else, write their names",
                file->name, ls_model_label(model, 0));
    else if (file->kind == TASK_TAG)
        warning("the tags of %s are numbers, so each word counts as an entity; for the F1 of real entities, "
                "train and evaluate with names such as B-PER and O",
                file->name);
}

void labelled_file_free(labelled_file *file) {
    ls_dataset_free(file->dataset);
    json_decref(file->columns);
}
