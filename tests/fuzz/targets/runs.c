/* What training and tuning store: checkpoints, run.json and the tuning cache. */
#include "device/cpu/findings.h"
#include "formats/checksums.h"
#include "fuzz/fuzz.h"

#define CHECKPOINT "checkpoints/step-000005"

static bool read_finding(const fuzz_input *input) {
    ls_findings findings = {.folder = input->folder};
    json_t *stored = load_json(fixture_path("stored/tuning").text, input->name);
    ls_label_add(&findings.machine, "%s", json_string_value(json_object_get(stored, "machine")));
    ls_blocking blocking;
    bool found =
        ls_findings_read(&findings, json_string_value(json_object_get(stored, "subject")), &blocking);
    json_decref(stored);
    return found;
}

/* These two and the recipe are those of tools/record-stored.sh. They are kept for the next input. */
static ls_model *model;
static ls_dataset *samples;

static void load_run(void) {
    model = load_fixture("stored/base");
    ls_table *table;
    const ls_text *fields;
    assert_ok(ls_table_open(&table, fixture_path("stored/train.csv").text, NULL));
    assert_ok(ls_dataset_create(&samples, "train.csv"));
    while (ls_table_next(table, &fields) == LS_OK && fields)
        assert_ok(ls_dataset_add(samples, fields[0], fields[1], ls_table_line(table)));
    ls_table_close(table);
}

static bool resume(const fuzz_input *input, bool is_lora) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = 4;
    recipe.max_steps = 6;
    recipe.keep_best = true;
    recipe.lora_rank = is_lora ? 2 : 0;
    if (!model)
        load_run();
    ls_trainer *trainer;
    ls_layout layout = {sizeof layout, .threads = 1};
    ls_folder_options options = {sizeof options, .resume = true};
    assert_ok(ls_trainer_create(&trainer, model, samples, samples, &recipe, &layout));
    bool resumed = fuzz_ok(ls_trainer_open(trainer, input->folder.text, &options)) &&
                   ls_trainer_progress(trainer)->step > 0 && fuzz_ok(ls_trainer_fit(trainer, NULL));
    ls_trainer_free(trainer);
    return resumed;
}

static bool accepts(const fuzz_input *input) {
    ls_path checkpoint;
    assert_ok(ls_path_format(&checkpoint, "%s/" CHECKPOINT, input->folder.text));
    if (!ls_is_folder(checkpoint.text) && strcmp(input->name, "run.json") != 0)
        return read_finding(input);
    /* Otherwise no change would get past the checksums. */
    if (fuzz_name_has(input, CHECKPOINT) && !fuzz_name_has(input, LS_CHECKSUMS_FILE)) {
        ls_remove_matching(checkpoint.text, (const char *const[]){LS_CHECKSUMS_FILE, NULL});
        assert_ok(ls_checksums_write(checkpoint.text, "checkpoint.json"));
    }
    return resume(input, fuzz_name_has(input, "adapter"));
}

const fuzz_target fuzz_runs = {
    .name = "runs",
    .accepts = accepts,
    .changes_folder = true,
    .seeds =
        (const fuzz_seeds[]){{"stored/paused", CHECKPOINT "/{check*,run.json,*.bin,optimizer.safetensors}"},
                             {"stored/lora-paused", CHECKPOINT "/adapter/*.safetensors"},
                             {"stored/{paused,finished}", "run.json"},
                             {"stored/tuning", "*.json"},
                             {0}}};
