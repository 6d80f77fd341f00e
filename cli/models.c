#include "models.h"

#include "message.h"
#include "progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct download {
    progress meter;
    uint64_t resumed_at; /* bytes that an earlier run left */
    bool under_way;
} download;

static bool on_download(void *user, const char *file, uint64_t done, uint64_t total) {
    download *state = user;
    if (!state->under_way) {
        *state = (download){progress_start(), done, true};
        state->meter.head_start = total ? (double)done / (double)total : 0;
    }
    if (done == total) {
        if (total < 1000000)
            note("Downloaded %s (%" PRIu64 " kB)", file, (total + 999) / 1000);
        else
            note("Downloaded %s (%.1f MB)", file, (double)total / 1e6);
        state->under_way = false;
    } else if (progress_is_due(&state->meter)) {
        char detail[80];
        snprintf(detail, sizeof detail, "%.1f of %.1f MB, %.1f MB/s", (double)done / 1e6, (double)total / 1e6,
                 ((double)done - (double)state->resumed_at) / 1e6 / progress_seconds(&state->meter));
        buffer title = {0};
        buffer_add_printable(&title, file);
        progress_show(&state->meter, title.data, total ? (double)done / (double)total : -1, detail);
        buffer_free(&title);
    }
    return true;
}

static bool is_configuration(const char *path) {
    const char *extension = strrchr(path, '.');
    struct stat found;
    return extension && strcmp(extension, ".json") == 0 &&
           (stat(path, &found) != 0 || !S_ISDIR(found.st_mode));
}

model_folder find_model(const char *name, ls_hub_options options) {
    download state = {0};
    options.progress = on_download;
    options.user = &state;
    model_folder folder;
    if (is_configuration(name) && strlen(name) < sizeof folder.path)
        snprintf(folder.path, sizeof folder.path, "%s", name);
    else
        check(ls_hub_resolve(name, &options, folder.path, sizeof folder.path));
    return folder;
}

static ls_model *open_model(const char *path, const char *tokenizer_folder) {
    ls_model *model;
    check(is_configuration(path) ? ls_model_load_config(&model, path, tokenizer_folder)
                                 : ls_model_load(&model, path));
    for (size_t i = 0; ls_model_warning(model, i); i++)
        warning("%s", ls_model_warning(model, i));
    return model;
}

ls_model *load_model(const char *folder) {
    return open_model(folder, NULL);
}

ls_model *load_model_to_train(const char *path, const char *tokenizer, ls_hub_options options) {
    if (!tokenizer)
        return load_model(path);
    if (!is_configuration(path))
        fail(EXIT_BAD_INPUT,
             "--tokenizer is for training from a config.json; a model with weights keeps its own");
    options.tokenizer_only = true;
    options.revision = NULL;
    return open_model(path, find_model(tokenizer, options).path);
}

json_t *training_columns(const char *folder) {
    buffer path = {0};
    buffer_printf(&path, "%s/run.json", folder);
    json_t *run = json_load_file(path.data, 0, NULL);
    json_t *columns =
        json_incref(json_object_get(json_object_get(json_object_get(run, "data"), "train"), "columns"));
    json_decref(run);
    buffer_free(&path);
    return columns;
}

ls_layout resolve_layout(const settings *given) {
    ls_layout layout = given->layout;
    if (layout.trace &&
        (strcmp(layout.trace, "-") == 0 || (given->out && strcmp(layout.trace, given->out) == 0)))
        fail(EXIT_BAD_INPUT, "--trace needs a file of its own, not %s", layout.trace);
    check(ls_layout_resolve(&layout));
    return layout;
}

runner runner_open(const settings *given) {
    ls_layout layout = resolve_layout(given);
    runner engine = {.folder = find_model(given->model, given->hub)};
    engine.model = load_model(engine.folder.path);
    check(ls_context_create(&engine.context, engine.model, &layout));
    return engine;
}

size_t runner_max_length(const runner *engine, const settings *given) {
    return given->text.max_length ? (size_t)given->text.max_length : ls_model_max_length(engine->model);
}

uint64_t runner_cut(const runner *engine) {
    return engine->cut_earlier + ls_context_truncated_count(engine->context);
}

void runner_close(runner *engine, const settings *given) {
    uint64_t cut = runner_cut(engine);
    if (cut)
        warning("%" PRIu64 " text%s cut at the maximum length, %zu tokens (--max-length)", cut,
                cut == 1 ? " was" : "s were", runner_max_length(engine, given));
    ls_context_free(engine->context);
    ls_model_free(engine->model);
}
