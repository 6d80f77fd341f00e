#include "train/tensors.h"

#include "train/adapter.h"
#include "train/errands.h"

#include <math.h>

static const char *const file_names[] = {[LS_TENSORS_WEIGHTS] = "model.safetensors",
                                         [LS_TENSORS_BEST] = "best.safetensors",
                                         [LS_TENSORS_OPTIMIZER] = "optimizer.safetensors",
                                         [LS_TENSORS_ADAPTER] =
                                             LS_ADAPTER_FOLDER "adapter_model.safetensors"};

typedef struct place {
    size_t parameter, part, state;
    char name[2 * LS_MAX_NAME];
} place;

typedef struct tensor_list {
    const ls_trainer *trainer;
    ls_tensor_set set;
    ls_scope module; /* the subfolder whose file this is, with its slash; "" for none */
    ls_stored_tensor *tensors;
    place *places;
    size_t count;
    float *values; /* room for the largest parameter */
    size_t value_bytes;
} tensor_list;

size_t ls_changing_floats(const ls_weight *weight) {
    bool changes = !ls_wholly_frozen(weight->parameter) && weight->views[LS_VIEW_VALUE].buffer;
    return changes ? ls_parameter_size(weight->parameter) : 0;
}

size_t ls_changing_floats_before(const ls_trainer *trainer, size_t parameter) {
    size_t floats = 0;
    for (size_t i = 0; i < parameter; i++)
        floats += ls_changing_floats(&trainer->weights.list[i]);
    return floats;
}

ls_status ls_replace_weight(const ls_trainer *trainer, const ls_weight *weight, const float *values) {
    ls_device *device = trainer->frame.device;
    LS_TRY(device->upload(device, weight->views[LS_VIEW_VALUE], values,
                          ls_parameter_size(weight->parameter) * sizeof *values));
    return ls_weight_pack(device, weight, weight->views[LS_VIEW_VALUE]);
}

/* Only the weights are cut into files, and named, as a model's readers expect. */
static ls_scope module_of(const ls_trainer *trainer, ls_tensor_set set, size_t parameter) {
    const char *name = trainer->weights.list[parameter].parameter->names[0], *slash = strchr(name, '/');
    return ls_scope_format("%.*s", slash && set == LS_TENSORS_WEIGHTS ? (int)(slash + 1 - name) : 0, name);
}

static bool starts_file(const ls_trainer *trainer, ls_tensor_set set, size_t parameter) {
    ls_scope module = module_of(trainer, set, parameter);
    return parameter == 0 ||
           (*module.text && strcmp(module.text, module_of(trainer, set, parameter - 1).text) != 0);
}

static bool is_published(ls_tensor_set set) {
    return set == LS_TENSORS_WEIGHTS || set == LS_TENSORS_ADAPTER;
}

static const char *saved_name(const tensor_list *list, const char *name) {
    const ls_task *task = &list->trainer->tuning.task;
    bool bare = is_published(list->set) && task->kind && task->kind->head == LS_HEAD_NONE;
    const char *prefix = bare && !*list->module.text ? task->model->architecture->prefix : list->module.text;
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

static void add_parts(tensor_list *list, size_t index, size_t state) {
    const ls_parameter *parameter = list->trainer->weights.list[index].parameter;
    bool of_state = list->set == LS_TENSORS_OPTIMIZER;
    for (size_t part = 0; part < parameter->parts; part++, list->count++) {
        place *at = &list->places[list->count];
        *at = (place){index, part, state, ""};
        snprintf(at->name, sizeof at->name, "%s%s%s%s",
                 list->set == LS_TENSORS_ADAPTER ? LS_ADAPTER_PREFIX : "",
                 saved_name(list, parameter->names[part]), of_state ? "." : "",
                 of_state ? list->trainer->updater.state_names[state] : "");
        ls_stored_tensor *tensor = &list->tensors[list->count];
        *tensor = (ls_stored_tensor){.name = at->name, .elements = ls_part_size(parameter, part)};
        tensor->rank = ls_parameter_shape(parameter, part, tensor->shape);
    }
    list->value_bytes = LS_MAX(list->value_bytes, ls_parameter_size(parameter) * sizeof(float));
}

static ls_status make_list(tensor_list *list) {
    const ls_trainer *trainer = list->trainer;
    size_t most = trainer->weights.count * LS_MAX_PARTS * LS_MAX_STATES;
    list->tensors = ls_alloc(most, sizeof *list->tensors);
    list->places = ls_alloc(most, sizeof *list->places);
    if (!list->tensors || !list->places)
        return ls_fail_nomem();
    for (size_t i = 0; i < trainer->weights.count; i++) {
        if (strcmp(module_of(trainer, list->set, i).text, list->module.text) != 0)
            continue;
        if ((list->set == LS_TENSORS_WEIGHTS && !ls_lora_term_of(&trainer->tuning.task.lora, i)) ||
            (list->set == LS_TENSORS_ADAPTER && ls_adapter_holds(trainer, i)) ||
            (list->set == LS_TENSORS_BEST && ls_changing_floats(&trainer->weights.list[i])))
            add_parts(list, i, 0);
        for (size_t state = 0; list->set == LS_TENSORS_OPTIMIZER && state < LS_MAX_STATES; state++)
            if (trainer->updater.states[i][state].buffer)
                add_parts(list, i, state);
    }
    list->values = ls_alloc_pages(list->value_bytes, true);
    return list->values ? LS_OK : ls_fail_nomem();
}

static void release_list(tensor_list *list) {
    ls_free(list->tensors);
    ls_free(list->places);
    ls_free_pages(list->values, list->value_bytes);
}

/* The floats of a tensor's parameter that come before it. */
static size_t part_offset(const tensor_list *list, size_t index) {
    const place *at = &list->places[index];
    const ls_parameter *parameter = list->trainer->weights.list[at->parameter].parameter;
    return ls_part_start(parameter, at->part) * parameter->width;
}

static float *best_at(const tensor_list *list, size_t index) {
    const place *at = &list->places[index];
    return list->trainer->monitor.best_weights + ls_changing_floats_before(list->trainer, at->parameter) +
           part_offset(list, index);
}

static ls_state_span span_of(const tensor_list *list, size_t index) {
    size_t first = part_offset(list, index);
    return (ls_state_span){list->places[index].parameter,
                           list->places[index].state,
                           {first, first + list->tensors[index].elements}};
}

/* A frozen matrix has only its packed copies, and so no buffer here. */
static ls_operand device_at(const tensor_list *list, size_t index) {
    const ls_weight *weight = &list->trainer->weights.list[list->places[index].parameter];
    return ls_operand_at(weight->views[LS_VIEW_VALUE], part_offset(list, index) * sizeof(float));
}

static ls_status fetch_tensor(void *user, size_t index, const float **values) {
    const tensor_list *list = user;
    const ls_stored_tensor *tensor = &list->tensors[index];
    const place *at = &list->places[index];
    ls_device *device = list->trainer->frame.device;
    ls_weight_source first = list->trainer->subject.first_weights;
    *values = list->values;
    if (list->set == LS_TENSORS_BEST) {
        *values = best_at(list, index);
    } else if (list->set == LS_TENSORS_OPTIMIZER) {
        LS_TRY(ls_fetch_state(list->trainer, span_of(list, index), list->values));
    } else if (device_at(list, index).buffer) {
        LS_TRY(
            device->download(device, list->values, device_at(list, index), tensor->elements * sizeof(float)));
    } else {
        LS_TRY(first.read(first.user, at->parameter, list->values));
        *values += part_offset(list, index);
    }
    if (list->set == LS_TENSORS_WEIGHTS)
        LS_TRY(ls_adapter_merge(list->trainer, at->parameter, at->part,
                                list->values + (*values - list->values)));
    for (size_t i = 0; is_published(list->set) && i < tensor->elements; i++)
        if (!isfinite((*values)[i]))
            return ls_fail(LS_ERR_NUMERIC, "%s is not finite, so the model is not saved", tensor->name);
    return LS_OK;
}

static ls_scope file_of(const tensor_list *list) {
    return ls_scope_format("%s%s", list->module.text, file_names[list->set]);
}

/* transformers warns of a BatchNorm without its count of batches, though it never uses one. */
static void add_batch_counts(tensor_list *list) {
    for (size_t i = 0, count = list->count; i < count; i++) {
        const place of = list->places[i];
        const char *dot = strrchr(of.name, '.');
        if (!dot || list->trainer->weights.list[of.parameter].parameter->role != LS_ROLE_RUNNING_MEAN)
            continue;
        char *name = list->places[list->count].name;
        snprintf(name, sizeof of.name, "%.*s.num_batches_tracked", (int)(dot - of.name), of.name);
        list->tensors[list->count++] = (ls_stored_tensor){.name = name, .dtype = "I64", .elements = 1};
    }
}

static ls_status stage_file(ls_staging *staging, tensor_list list, char hash[LS_HASH_TEXT_SIZE]) {
    LS_TRY(ls_staging_add(staging, file_of(&list).text));
    ls_status status = make_list(&list);
    if (status == LS_OK && list.set == LS_TENSORS_WEIGHTS)
        add_batch_counts(&list);
    if (status == LS_OK)
        status = ls_safetensors_write(staging->fd, staging->path.text, list.tensors, list.count, fetch_tensor,
                                      &list, hash);
    release_list(&list);
    return status;
}

ls_status ls_stage_tensors(ls_staging *staging, const ls_trainer *trainer, ls_tensor_set set,
                           char hash[LS_HASH_TEXT_SIZE]) {
    char hashes[1 + LS_MAX_MODULES][LS_HASH_TEXT_SIZE];
    size_t files = 0;
    for (size_t i = 0; i < trainer->weights.count; i++)
        if (starts_file(trainer, set, i))
            LS_TRY(stage_file(staging, (tensor_list){trainer, set, .module = module_of(trainer, set, i)},
                              hashes[files++]));
    if (files == 1)
        memcpy(hash, hashes[0], LS_HASH_TEXT_SIZE);
    else
        ls_hash_text(hash, XXH3_128bits(hashes, files * sizeof *hashes));
    return LS_OK;
}

static ls_status load_tensor(ls_trainer *trainer, const tensor_list *list, size_t index,
                             const ls_stored_tensor *stored) {
    const place *at = &list->places[index];
    const ls_weight *weight = &trainer->weights.list[at->parameter];
    if (list->set == LS_TENSORS_BEST)
        return ls_safetensors_read(stored, best_at(list, index));
    if (!ls_changing_floats(weight))
        return LS_OK;
    if (is_published(list->set)) {
        LS_TRY(ls_safetensors_read(stored, list->values + part_offset(list, index)));
        return at->part + 1 == weight->parameter->parts ? ls_replace_weight(trainer, weight, list->values)
                                                        : LS_OK;
    }
    LS_TRY(ls_safetensors_read(stored, list->values));
    return ls_store_state(trainer, span_of(list, index), list->values);
}

static ls_status load_list(ls_trainer *trainer, tensor_list *list, const ls_safetensors *file,
                           const char *folder) {
    LS_TRY(make_list(list));
    for (size_t i = 0; i < list->count; i++) {
        const ls_stored_tensor *stored = ls_safetensors_find(file, list->tensors[i].name);
        if (!stored || stored->elements != list->tensors[i].elements)
            return ls_fail(LS_ERR_FORMAT, "%s/%s lacks %s, or has it in another shape", folder,
                           file_of(list).text, list->tensors[i].name);
        LS_TRY(load_tensor(trainer, list, i, stored));
    }
    return LS_OK;
}

static ls_status load_file(ls_trainer *trainer, tensor_list list, const char *folder) {
    ls_safetensors *file;
    LS_TRY(ls_safetensors_open_file(&file, folder, file_of(&list).text));
    ls_status status = load_list(trainer, &list, file, folder);
    release_list(&list);
    ls_safetensors_close(file);
    return status;
}

ls_status ls_load_tensors(ls_trainer *trainer, ls_tensor_set set, const char *folder) {
    for (size_t i = 0; i < trainer->weights.count; i++)
        if (starts_file(trainer, set, i))
            LS_TRY(load_file(trainer, (tensor_list){trainer, set, .module = module_of(trainer, set, i)},
                             folder));
    return LS_OK;
}
