#include "train/record.h"

#include "device/cpu/instruments.h"

/* A path need not be UTF-8, and is then recorded as null. */
static json_t *describe_dataset(const ls_dataset *dataset) {
    if (!dataset)
        return json_null();
    char fingerprint[LS_HASH_TEXT_SIZE];
    ls_dataset_fingerprint(dataset, fingerprint);
    return json_pack("{s:o?, s:o, s:I, s:s}", "name", json_string(dataset->name), "columns",
                     json_deep_copy(dataset->columns), "samples", (json_int_t)dataset->count, "fingerprint",
                     fingerprint);
}

static json_t *automatic_as_null(double value) {
    return value == LS_AUTO ? json_null() : json_real(value);
}

static json_t *describe_subset(const ls_recipe *r) {
    char fingerprint[LS_HASH_TEXT_SIZE];
    ls_hash_text(fingerprint, XXH3_128bits(r->subset, r->subset_count * sizeof *r->subset));
    return json_pack("{s:I, s:s}", "samples", (json_int_t)r->subset_count, "fingerprint", fingerprint);
}

/* Takes over `value`. Nonzero on failure, like jansson's own. */
static int append_under(json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_array_append_new(json_object_get(object, key), value);
}

static int add_lists(json_t *to, const ls_course *course) {
    const ls_recipe *r = &course->recipe;
    int failed = r->subset ? json_object_set_new(to, "subset", describe_subset(r)) : 0;
    for (size_t i = 0; i < r->class_weight_count; i++)
        failed |= append_under(to, "class_weights",
                               json_pack("[s, f]", r->class_weights[i].label, r->class_weights[i].weight));
    for (size_t i = 0; i < r->frozen_count; i++)
        failed |= append_under(to, "frozen", json_string(r->frozen[i]));
    for (size_t i = 0; i < r->group_count; i++) {
        ls_parameter_group group;
        failed |= ls_course_group(course, i, &group) != LS_OK ||
                  append_under(to, "groups",
                               json_pack("{s:s, s:o, s:o}", "pattern", group.pattern, "lr",
                                         automatic_as_null(group.learning_rate), "weight_decay",
                                         automatic_as_null(group.weight_decay)));
    }
    return failed;
}

/* A setting that is not in use is left out, so that records from before it existed still compare equal. */
static int add_settings_in_use(json_t *to, const ls_trainer *trainer) {
    const ls_recipe *r = &trainer->course.recipe;
    bool decides = r->patience || r->keep_best, steps_down = strcmp(r->schedule, "step") == 0;
    const struct {
        bool used;
        const char *key;
        json_t *value;
    } settings[] = {
        {trainer->sampler.epoch_size != trainer->sampler.training_count, "epoch_size",
         json_integer(r->epoch_size)},
        {r->no_sharding, "unsharded_ranks", json_integer((json_int_t)ls_ranks_count(trainer->layout.ranks))},
        {r->eval_fraction > 0, "eval_fraction", json_real(r->eval_fraction)},
        {r->label_smoothing > 0, "label_smoothing", json_real(r->label_smoothing)},
        {r->balance_classes, "balance_classes", json_true()},
        {steps_down, "decay_every", json_integer(r->decay_every)},
        {steps_down, "decay_factor", json_real(r->decay_factor)},
        {r->layer_decay != 1, "layer_decay", json_real(r->layer_decay)},
        {decides, "eval_every", json_integer(r->eval_every)},
        {decides, "monitor", json_string(r->monitor)},
        {r->patience, "patience", json_integer(r->patience)},
        {r->patience, "min_delta", json_real(r->min_delta)},
        {r->keep_best, "keep_best", json_true()},
    };
    int failed = 0;
    for (size_t i = 0; i < LS_COUNT(settings); i++) {
        if (settings[i].used)
            failed |= json_object_set(to, settings[i].key, settings[i].value);
        json_decref(settings[i].value);
    }
    return failed;
}

static json_t *describe_recipe(const ls_trainer *trainer) {
    const ls_recipe *r = &trainer->course.recipe;
    json_t *all =
        json_pack("{s:s, s:b, s:i, s:s, s:I}", "task", r->task, "new_head", r->new_head, "max_length",
                  r->max_length, "precision", r->precision, "seed", (json_int_t)r->seed);
    int failed = json_object_update_new(
        all, json_pack("{s:f, s:I, s:i, s:i, s:s, s:o}", "epochs", r->epochs, "steps",
                       (json_int_t)trainer->course.total_steps, "batch_size", r->batch_size, "group_size",
                       r->group_size, "sampler", r->sampler, "dropout", automatic_as_null(r->dropout)));
    failed |= json_object_update_new(all, ls_update_rule_describe(&trainer->course.rule));
    failed |=
        json_object_update_new(all, json_pack("{s:f, s:f, s:s, s:I, s:f, s:f}", "lr", r->learning_rate,
                                              "head_lr", r->head_learning_rate, "schedule", r->schedule,
                                              "warmup_steps", (json_int_t)r->warmup_steps, "weight_decay",
                                              r->weight_decay, "max_grad_norm", r->max_grad_norm));
    if (trainer->tuning.task.settings)
        failed |= json_object_update(all, trainer->tuning.task.settings);
    if (!failed && !add_settings_in_use(all, trainer) && !add_lists(all, &trainer->course))
        return all;
    json_decref(all);
    return NULL;
}

ls_status ls_record_define(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval) {
    const ls_model *model = trainer->tuning.task.model;
    json_t *origin = json_null();
    if (model) {
        char fingerprint[LS_FINGERPRINT_SIZE];
        LS_TRY(ls_model_fingerprint(model, fingerprint));
        origin = json_pack("{s:o?, s:s?, s:s}", "folder", json_string(model->absolute_folder), "revision",
                           ls_model_revision(model), "fingerprint", fingerprint);
    }
    trainer->definition =
        json_pack("{s:o, s:o, s:{s:o, s:o}}", "model", origin, "recipe", describe_recipe(trainer), "data",
                  "train", describe_dataset(train), "eval", describe_dataset(eval));
    return trainer->definition ? LS_OK : ls_fail_nomem();
}

static json_t *positive_or_null(int64_t value) {
    return value > 0 ? json_integer(value) : json_null();
}

static json_t *describe_result(const ls_trainer *trainer, const char *weights_hash, bool finished) {
    const ls_progress *p = &trainer->progress;
    const ls_history *history = &trainer->history;
    return json_pack("{s:b, s:b, s:I, s:I, s:I, s:f, s:f, s:f, s:o, s:I, s:I, s:f, s:f, s:s?}", "finished",
                     finished, "stopped_early", p->stopped, "steps", (json_int_t)p->step, "samples",
                     (json_int_t)p->samples, "tokens", (json_int_t)p->tokens, "seconds", p->seconds,
                     "first_step_seconds", trainer->first_step_seconds, "loss",
                     (double)(history->step_count ? history->steps[history->step_count - 1].loss : p->loss),
                     "best_step", positive_or_null(p->best_step), "activation_bytes",
                     (json_int_t)p->activation_bytes, "bytes_sent", (json_int_t)p->bytes_sent,
                     "seconds_waiting", p->seconds_waiting, "seconds_tuning",
                     ls_device_tuning_seconds(trainer->frame.device), "weights_hash", weights_hash);
}

static json_t *describe_pipeline(const ls_layout *l) {
    if (!l->stages || !l->chunks)
        return json_null();
    return json_pack("{s:i, s:i, s:s, s:s, s:b}", "stages", l->stages, "chunks", l->chunks, "balance",
                     l->balance, "order", l->pipeline, "recompute_except_last", l->recompute_except_last);
}

char *ls_record_text(const ls_trainer *trainer, const char *weights_hash, bool finished) {
    const ls_layout *l = &trainer->layout;
    json_t *layout =
        json_pack("{s:s, s:s, s:I, s:i, s:o, s:b, s:b, s:o}", "device", l->device, "isa", l->isa, "ranks",
                  (json_int_t)ls_ranks_count(l->ranks), "threads", l->threads, "micro_batch",
                  positive_or_null(l->micro_batch), "fuse", !l->no_fuse, "recompute", l->recompute,
                  "max_memory", positive_or_null((int64_t)l->max_memory));
    json_t *record = json_pack("{s:{s:i, s:s, s:i}}", "versions", "format", LS_RECORD_FORMAT, "lockstep",
                               ls_version(), "numerics", ls_numerics_version());
    int failed = json_object_update(record, trainer->definition);
    failed |= json_object_set_new(layout, "tune", json_boolean(l->tune));
    failed |= json_object_set_new(layout, "profile", json_boolean(l->profile));
    failed |= json_object_set_new(layout, "pipeline", describe_pipeline(l));
    failed |= json_object_set_new(record, "layout", layout);
    failed |= json_object_set_new(record, "result", describe_result(trainer, weights_hash, finished));
    char *text = failed ? NULL : ls_json_dump(record);
    json_decref(record);
    return text;
}

ls_status ls_record_load(json_t **out, const char *folder) {
    ls_status status = ls_json_load(out, folder, LS_RECORD_FILE, JSON_OBJECT, false);
    if (!json_object_get(json_object_get(*out, "versions"), "lockstep")) {
        json_decref(*out);
        *out = NULL;
    }
    return status == LS_ERR_NOMEM || status == LS_ERR_IO ? status : LS_OK;
}

ls_status ls_record_adopt(ls_trainer *trainer, const json_t *record, const char *folder) {
    ls_progress *p = &trainer->progress;
    json_int_t step, samples, tokens;
    json_t *best_step;
    int numerics, stopped;
    double loss;
    bool whole;
    LS_TRY(ls_json_unpack(&whole, record, "{s:{s:i}, s:{s:b, s:I, s:I, s:I, s:F, s:F, s:F, s:o}}", "versions",
                          "numerics", &numerics, "result", "stopped_early", &stopped, "steps", &step,
                          "samples", &samples, "tokens", &tokens, "seconds", &p->seconds,
                          "first_step_seconds", &trainer->first_step_seconds, "loss", &loss, "best_step",
                          &best_step));
    if (!whole || step < 0 || step > p->total_steps)
        return ls_fail(LS_ERR_FORMAT, "%s/" LS_RECORD_FILE " does not say where the run stands", folder);
    p->step = step;
    p->samples = (uint64_t)samples;
    p->tokens = (uint64_t)tokens;
    p->loss = (float)loss;
    p->best_step = json_integer_value(best_step);
    p->stopped = stopped;
    if (numerics == ls_numerics_version() || ls_record_is_finished(record))
        return LS_OK;
    return ls_warn(
        &trainer->warnings,
        "%s was written with numerics version %d, and this lockstep has %d: the run continues, but its "
        "bits will not be those of an unbroken one",
        folder, numerics, ls_numerics_version());
}
