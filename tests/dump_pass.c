/* For tools/check_architectures.py: dump_pass FOLDER OUT runs the model with a head in FOLDER on
 * FOLDER/batch.json, and writes the logits, the loss and each tensor's gradient to OUT as flat safetensors.
 */
#include "support/models.h"
#include "support/whole_pass.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef struct dump {
    ls_stored_tensor *tensors;
    const float **values;
    size_t count;
} dump;

static void add(dump *list, const char *name, const float *values, size_t size) {
    list->tensors[list->count] =
        (ls_stored_tensor){.name = name, .rank = 1, .shape = {size}, .elements = size};
    list->values[list->count++] = values;
}

static ls_status fetch(void *list, size_t index, const float **values) {
    *values = ((const dump *)list)->values[index];
    return LS_OK;
}

static void write_dump(const char *path, const whole_job *job, const float *logits,
                       const whole_gradients *gradients) {
    size_t most = gradients->count * LS_MAX_PARTS + 2;
    dump list = {ls_alloc(most, sizeof *list.tensors), ls_alloc(most, sizeof *list.values), 0};
    add(&list, "logits", logits, whole_logit_count(job));
    add(&list, "loss", &gradients->loss, 1);
    for (size_t i = 0; i < gradients->count; i++) {
        const ls_parameter *p = &job->graph->parameters[i];
        for (size_t part = 0; part < p->parts && gradients->of[i]; part++)
            add(&list, p->names[part], gradients->of[i] + ls_part_start(p, part) * p->width,
                ls_part_size(p, part));
    }
    char hash[LS_HASH_TEXT_SIZE];
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_ok(fd < 0 ? ls_fail_errno("write", path)
                     : ls_safetensors_write(fd, path, list.tensors, list.count, fetch, &list, hash));
    close(fd);
    ls_free(list.tensors);
    ls_free(list.values);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: dump_pass FOLDER OUT\n", stderr);
        return 2;
    }
    ls_model *model = load_model(argv[1]);
    json_t *recorded = load_json(argv[1], "batch.json");
    id_batch batch = id_batch_of(recorded);
    whole_job job = whole_job_of(model, &batch);
    ls_layout layout = {.threads = 1};
    float *logits = infer_logits(&job, &layout, 1);
    whole_gradients gradients = whole_gradients_compute(&job, layout);
    write_dump(argv[2], &job, logits, &gradients);
    whole_gradients_release(&gradients);
    ls_free(logits);
    json_decref(recorded);
    ls_model_free(model);
    return 0;
}
