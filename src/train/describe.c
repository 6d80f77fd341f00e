/* The text files of a saved folder: the configuration, the tokenizer, run.json and metrics.csv. */
#include "core/files.h"
#include "train/trainer.h"

#include <locale.h>
#include <stdio.h>

enum {
    MAX_TOKENIZER_BYTES = 256 << 20
};

static ls_status keep_text(ls_trainer *trainer, const char *name, const char *text, size_t size) {
    bool kept = text && json_object_set_new(trainer->files, name, json_stringn_nocheck(text, size)) == 0;
    return kept ? LS_OK : ls_fail_nomem();
}

/* Takes over `content`, and lays `changes` over it. */
static ls_status keep_changed(ls_trainer *trainer, const char *name, json_t *content, json_t *changes) {
    char *text = NULL;
    if (json_object_update_new(content, changes) == 0)
        text = ls_json_dump(content);
    json_decref(content);
    ls_status status = keep_text(trainer, name, text, text ? strlen(text) : 0);
    ls_free(text);
    return status;
}

static ls_status describe_config(ls_trainer *trainer) {
    json_t *by_id = json_object(), *by_name = json_object();
    int failed = 0;
    for (size_t id = 0; id < trainer->labels.count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        failed |= json_object_set_new(by_id, key, json_string(trainer->labels.names[id]));
        failed |= json_object_set_new(by_name, trainer->labels.names[id], json_integer((json_int_t)id));
    }
    json_t *changes = json_pack("{s:[s], s:o, s:o, s:s, s:s, s:s}", "architectures",
                                trainer->model->architecture->classifier_class, "id2label", by_id, "label2id",
                                by_name, "problem_type", "single_label_classification", "dtype", "float32",
                                "torch_dtype", "float32");
    json_t *config = failed ? NULL : json_deep_copy(trainer->model->config);
    const char *const outdated[] = {"_name_or_path", "num_labels", "_num_labels", "finetuning_task"};
    for (size_t i = 0; i < LS_COUNT(outdated); i++)
        json_object_del(config, outdated[i]);
    return keep_changed(trainer, "config.json", config, changes);
}

static ls_status describe_tokenizer(ls_trainer *trainer) {
    const char *folder = trainer->model->absolute_folder;
    json_t *content;
    LS_TRY(ls_json_load(&content, folder, "tokenizer_config.json", JSON_OBJECT, false));
    LS_TRY(keep_changed(trainer, "tokenizer_config.json", content ? content : json_object(),
                        json_pack("{s:i}", "model_max_length", trainer->course.recipe.max_length)));
    /* A length left in tokenizer.json would override that one for readers of this file alone. */
    LS_TRY(ls_json_load(&content, folder, "tokenizer.json", JSON_OBJECT, false));
    if (content)
        LS_TRY(keep_changed(trainer, "tokenizer.json", content,
                            json_pack("{s:n, s:n}", "truncation", "padding")));

    const char *const copied[] = {"vocab.txt", "special_tokens_map.json", "added_tokens.json"};
    for (size_t i = 0; i < LS_COUNT(copied); i++) {
        ls_path path;
        char *text;
        size_t size;
        LS_TRY(ls_path_format(&path, "%s/%s", folder, copied[i]));
        if (!ls_is_file(path.text))
            continue;
        LS_TRY(ls_read_file(path.text, MAX_TOKENIZER_BYTES, &text, &size));
        ls_status status = keep_text(trainer, copied[i], text, size);
        ls_free(text);
        LS_TRY(status);
    }
    if (!json_object_get(trainer->files, "tokenizer.json") && !json_object_get(trainer->files, "vocab.txt"))
        return ls_fail(LS_ERR_NOT_FOUND, "%s no longer holds the model's tokenizer", folder);
    return LS_OK;
}

ls_status ls_describe_model(ls_trainer *trainer) {
    trainer->files = json_object();
    LS_TRY(describe_tokenizer(trainer));
    return describe_config(trainer);
}

/* A path need not be UTF-8, and is then recorded as null. */
json_t *ls_describe_dataset(const ls_dataset *dataset) {
    char fingerprint[LS_HASH_TEXT_SIZE];
    ls_dataset_fingerprint(dataset, fingerprint);
    return json_pack("{s:o?, s:o, s:I, s:s}", "name", json_string(dataset->name), "columns",
                     json_deep_copy(dataset->columns), "samples", (json_int_t)dataset->count, "fingerprint",
                     fingerprint);
}

static json_t *describe_recipe(const ls_trainer *trainer) {
    const ls_recipe *r = &trainer->course.recipe;
    json_t *job =
        json_pack("{s:s, s:o?, s:b, s:i, s:s, s:I}", "task", r->task, "model",
                  json_string(trainer->model->absolute_folder), "new_head", r->new_head, "max_length",
                  r->max_length, "precision", r->precision, "seed", (json_int_t)r->seed);
    json_t *steps = json_pack("{s:f, s:I, s:i, s:i, s:s, s:o}", "epochs", r->epochs, "steps",
                              (json_int_t)trainer->course.total_steps, "batch_size", r->batch_size,
                              "group_size", r->group_size, "sampler", r->sampler, "dropout",
                              r->dropout < 0 ? json_null() : json_real(r->dropout));
    json_t *update =
        json_pack("{s:s, s:f, s:f, s:s, s:I, s:f, s:[f, f], s:f, s:f}", "optimizer", r->optimizer, "lr",
                  r->learning_rate, "head_lr", r->head_learning_rate, "schedule", r->schedule, "warmup_steps",
                  (json_int_t)r->warmup_steps, "weight_decay", r->weight_decay, "betas",
                  trainer->course.rule.options.beta1, trainer->course.rule.options.beta2, "epsilon",
                  trainer->course.rule.options.epsilon, "max_grad_norm", r->max_grad_norm);
    int failed = json_object_update_new(job, steps);
    if (json_object_update_new(job, update) == 0 && !failed)
        return job;
    json_decref(job);
    return NULL;
}

json_t *ls_describe_run(const ls_trainer *trainer, const char *weights_hash) {
    const ls_layout *l = &trainer->layout;
    const ls_progress *p = &trainer->progress;
    json_t *versions = json_pack("{s:i, s:s, s:i}", "format", 1, "lockstep", ls_version(), "numerics",
                                 ls_numerics_version());
    json_t *layout = json_pack(
        "{s:s, s:s, s:i, s:o, s:b}", "device", "cpu", "isa", l->isa, "threads", l->threads, "micro_batch",
        l->micro_batch ? json_integer(l->micro_batch) : json_null(), "fuse", !l->no_fuse);
    json_t *result = json_pack("{s:I, s:I, s:I, s:f, s:f, s:f, s:s}", "steps", (json_int_t)p->step, "samples",
                               (json_int_t)p->samples, "tokens", (json_int_t)p->tokens, "seconds", p->seconds,
                               "first_step_seconds", trainer->first_step_seconds, "loss", (double)p->loss,
                               "weights_hash", weights_hash);
    return json_pack("{s:o, s:o, s:o, s:O, s:o}", "versions", versions, "recipe", describe_recipe(trainer),
                     "layout", layout, "data", trainer->data, "result", result);
}

char *ls_describe_history(const ls_trainer *trainer) {
    char *text = NULL;
    size_t size;
    locale_t plain =
        newlocale(LC_ALL_MASK, "C", (locale_t)0); /* the application's might write decimal commas */
    if (!plain)
        return NULL;
    locale_t applications = uselocale(plain);
    FILE *file = open_memstream(&text, &size);
    bool written = file && fputs("step,loss,lr,grad_norm,epoch\n", file) >= 0;
    for (int64_t step = 0; written && step < trainer->progress.step; step++) {
        const ls_step_record *record = &trainer->history[step];
        written = fprintf(file, "%lld,%.9g,%.9g,%.9g,%lld\n", (long long)step + 1, record->loss,
                          record->learning_rate, record->grad_norm,
                          (long long)(step / trainer->course.steps_per_epoch) + 1) > 0;
    }
    if (file && (fclose(file) != 0 || !written)) {
        ls_free(text);
        text = NULL;
    }
    uselocale(applications);
    freelocale(plain);
    return text;
}
