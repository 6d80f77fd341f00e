/* Each job runs once for each allocation or file operation that it makes, with that one failing, and once
 * more with all from there on failing. It must give the clean result, or a status and a message; leak
 * nothing; and lose nothing that was stored. Only a sample of the calls is tried, unless LOCKSTEP_TRIALS=all.
 */
#include "core/hash.h"
#include "faults/faults.h"
#include "support/command.h"
#include "support/runs.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    SAMPLED_CALLS = 12
};

typedef struct job {
    const char *name;
    void (*prepare)(void);
    ls_status (*run)(void);
    const char *(*inspect)(ls_status status); /* what is wrong afterwards, or NULL */
    const char *fixture;
} job;

static const job *current;
static uint64_t digest, clean_digest; /* of the results */
static char message[LS_MESSAGE_SIZE];
static ls_path folder;

static void take_in(const void *data, size_t size) {
    digest = XXH3_64bits_withSeed(data, size, digest);
}

static const char *inspect_digest(ls_status status) {
    return status == LS_OK && digest != clean_digest ? "it succeeded with another result" : NULL;
}

static void write_table(void) {
    write_scratch(current->name, current->fixture);
    folder = scratch_path(current->name);
}

static ls_status read_rows(ls_table *table) {
    for (const ls_text *fields;;) {
        LS_TRY(ls_table_next(table, &fields));
        if (!fields)
            return LS_OK;
        for (size_t i = 0; i < ls_table_column_count(table); i++)
            take_in(fields[i].data, fields[i].size);
    }
}

static ls_status read_table(void) {
    ls_table *table;
    LS_TRY(ls_table_open(&table, folder.text, NULL));
    ls_status status = read_rows(table);
    ls_table_close(table);
    return status;
}

static void find_model(void) {
    folder = fixture_path(current->fixture);
}

static ls_status take_in_piece(void *user, const ls_continuation *continuation) {
    (void)user;
    take_in(continuation->logits, continuation->logit_count * sizeof(float));
    take_in(continuation->piece.data, continuation->piece.size);
    return LS_OK;
}

static ls_status infer(ls_context *context, const ls_model *model) {
    ls_text text = text_of("The cat's h\xC3\xA0t, 12");
    float outputs[256] = {0};
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = 2;
    if (strcmp(ls_model_task(model), "seq2seq") == 0 || strcmp(ls_model_task(model), "lm") == 0)
        return ls_generate(context, &text, 1, &options, take_in_piece, NULL);
    LS_TRY((ls_model_label_count(model) ? ls_predict : ls_embed)(context, &text, 1, NULL, outputs));
    take_in(outputs, sizeof outputs);
    return LS_OK;
}

static ls_status load_and_infer(void) {
    ls_model *model;
    ls_context *context = NULL;
    char fingerprint[LS_FINGERPRINT_SIZE] = "";
    LS_TRY(ls_model_load(&model, folder.text));
    ls_status status = ls_model_fingerprint(model, fingerprint);
    take_in(fingerprint, sizeof fingerprint);
    if (status == LS_OK)
        status = ls_context_create(&context, model, &plan.layout);
    if (status == LS_OK)
        status = infer(context, model);
    ls_context_free(context);
    ls_model_free(model);
    return status;
}

static const ls_sample numbers = {(const int32_t[]){2, 0}, 2, .labels = (const int32_t[]){1, 2},
                                  .label_count = 2};

static ls_status make_own_model(ls_model **out, const char *weights) {
    ls_graph *g;
    LS_TRY(ls_graph_create(&g));
    ls_tensor table = ls_graph_matrix(g, "table", 3, 4, 1), x = ls_graph_embed_ids(g, table);
    for (int i = 0; i < 40; i++) /* so that the graph's arrays grow */
        x = ls_graph_activate(g, x, "tanh");
    x = ls_graph_linear(g, x, table, 0);
    ls_status status = ls_model_create(out, g, x, ls_graph_cross_entropy(g, x), weights);
    ls_graph_free(g);
    return status;
}

static void place_own_model(void) {
    folder = scratch_path("own");
}

static ls_status train_own_model(const ls_model *model) {
    ls_dataset *data;
    ls_trainer *learner = NULL;
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.max_steps = 2;
    LS_TRY(ls_dataset_create(&data, "numbers"));
    ls_status status = ls_dataset_add_sample(data, &numbers, 1);
    if (status == LS_OK)
        status = ls_trainer_create(&learner, model, data, data, &recipe, &plan.layout);
    if (status == LS_OK)
        status = ls_trainer_fit(learner, NULL);
    if (status == LS_OK)
        status = ls_trainer_save(learner, folder.text, true);
    ls_trainer_free(learner);
    ls_dataset_free(data);
    return status;
}

static ls_status define_train_and_run(void) {
    ls_model *model;
    ls_context *context = NULL;
    float logits[6] = {0};
    LS_TRY(make_own_model(&model, NULL));
    ls_status status = train_own_model(model);
    ls_model_free(model);
    LS_TRY(status);
    LS_TRY(make_own_model(&model, folder.text));
    status = ls_context_create(&context, model, &plan.layout);
    if (status == LS_OK)
        status = ls_predict_samples(context, &numbers, 1, NULL, logits, LS_COUNT(logits));
    take_in(logits, sizeof logits);
    ls_context_free(context);
    ls_model_free(model);
    return status;
}

/* The run of tools/record-stored.sh, so that the stored files are both its start and its oracle. */
static int load_run(void **state) {
    (void)state;
    ls_table *table;
    const ls_text *fields;
    plan.model = load_fixture("stored/base");
    assert_ok(ls_table_open(&table, fixture_path("stored/train.csv").text, NULL));
    assert_ok(ls_dataset_create(&plan.train, "train.csv"));
    while (ls_table_next(table, &fields) == LS_OK && fields)
        assert_ok(ls_dataset_add(plan.train, fields[0], fields[1], ls_table_line(table)));
    ls_table_close(table);
    plan.eval = plan.train;
    ls_recipe_init(&plan.recipe, sizeof plan.recipe);
    plan.recipe.batch_size = 4;
    plan.recipe.max_steps = 6;
    plan.recipe.keep_best = true;
    plan.layout = (ls_layout){sizeof plan.layout, .threads = 1};
    copy_whole_fixture("stored/finished", "finished");
    copy_whole_fixture("stored/base", "base");
    return 0;
}

static int free_run(void **state) {
    (void)state;
    ls_dataset_free(plan.train);
    ls_model_free(plan.model);
    return 0;
}

static int64_t stored_step; /* that a checkpoint or the model is known to have */
static ls_trainer *trainer;

static void lay_out_run(void) {
    folder = scratch_path("out");
    ls_remove_tree(folder.text);
    if (current->fixture)
        copy_whole_fixture(current->fixture, "out");
    stored_step = strstr(current->name, "resume") ? 5 : 0;
}

static ls_status open_run(void) {
    LS_TRY(try_trainer(&trainer));
    return ls_trainer_open(trainer, folder.text,
                           &(ls_folder_options){sizeof(ls_folder_options), .resume = true});
}

static ls_status train(void) {
    ls_status status = open_run();
    if (status == LS_OK) {
        status = ls_trainer_fit(trainer, &(ls_fit_options){sizeof(ls_fit_options), .checkpoint_every = 4});
        stored_step = LS_MAX(stored_step, ls_trainer_progress(trainer)->checkpoint_step);
    }
    ls_trainer_free(trainer);
    return status;
}

static bool holds_model_of(const char *original) {
    static const char *const files[] = {"config.json", "model.safetensors", "tokenizer.json",
                                        "tokenizer_config.json", "metrics.csv"};
    for (size_t i = 0; i < LS_COUNT(files); i++) {
        ls_path wanted, got;
        assert_ok(ls_path_format(&wanted, "%s/%s", original, files[i]));
        assert_ok(ls_path_format(&got, "out/%s", files[i]));
        bool exists = ls_is_file(scratch_path(wanted.text).text);
        if (exists != ls_is_file(scratch_path(got.text).text) ||
            (exists && !same_scratch_files(wanted.text, got.text)))
            return false;
    }
    return true;
}

static const char *inspect_run(ls_status status) {
    if (status == LS_OK && !holds_model_of("finished"))
        return "it succeeded with another model";
    const char *problem = NULL;
    if (open_run() != LS_OK)
        problem = "the run cannot be resumed";
    else if (ls_trainer_progress(trainer)->step < (status == LS_OK ? 6 : stored_step))
        problem = "a checkpoint was lost";
    else if (ls_trainer_fit(trainer, NULL) != LS_OK || !holds_model_of("finished"))
        problem = "resuming gives another model";
    ls_trainer_free(trainer);
    return problem;
}

static ls_status open_and_close(void) {
    ls_status status = open_run();
    ls_trainer_free(trainer);
    return status;
}

static const char *inspect_checkpoint(ls_status status) {
    (void)status;
    return ls_is_folder(scratch_path("out/checkpoints/step-000005").text) ? NULL : "the checkpoint was lost";
}

static ls_status save_over(void) {
    return ls_trainer_save(trainer, folder.text, true);
}

static const char *inspect_saved(ls_status status) {
    if (status == LS_OK)
        return holds_model_of("finished") ? NULL : "it succeeded with another model";
    const char *kept = strstr(message, "/.lockstep-staging-"); /* if not even undoing was possible */
    if (!kept)
        return holds_model_of("base") ? NULL : "the old model was damaged";
    ls_path old;
    assert_ok(ls_path_format(&old, "out%s/old/model.safetensors", kept));
    return same_scratch_files(ls_is_file(scratch_path(old.text).text) ? old.text : "out/model.safetensors",
                              "base/model.safetensors")
               ? NULL
               : "the old weights were lost";
}

static ls_status save_beside(void) {
    ls_status status = ls_trainer_save(trainer, folder.text, false);
    return status == LS_ERR_EXISTS ? LS_OK : status;
}

static const char *inspect_untouched(ls_status status) {
    (void)status;
    return holds_model_of("base") ? NULL : "a model was replaced without leave";
}

static int count_open_files(void) {
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Returns whether all was well. */
static bool try_fault(fault planned, size_t *calls) {
    current->prepare();
    int open_files = count_open_files();
    digest = 0;
    ls_clear_error();
    faults_begin(planned);
    ls_status status = current->run();
    fault_report report = faults_end();
    *calls = report.calls;
    snprintf(message, sizeof message, "%s", ls_last_error());
    if (!planned.first) {
        assert_ok(status);
        clean_digest = digest;
    }
    const char *problem = NULL;
    if (status != LS_OK && (!*message || (status != LS_ERR_NOMEM && status != LS_ERR_IO)))
        problem = "the status or the message hides the cause";
    else if (planned.first && (report.blocks > 0 || report.mapped > 0 || count_open_files() != open_files))
        problem = "it leaked";
    else
        problem = current->inspect(status);
    if (problem)
        print_error("%s, %s call %zu%s: %s (status %d: %s)\n", current->name,
                    planned.kind == FAULT_MEMORY ? "memory" : "file", planned.first,
                    planned.lasts ? " and on" : "", problem, status, message);
    return !problem;
}

static void try_jobs(const job *jobs, size_t count) {
    const char *asked = getenv("LOCKSTEP_TRIALS");
    size_t sample = !asked ? SAMPLED_CALLS : strcmp(asked, "all") == 0 ? SIZE_MAX : strtoul(asked, NULL, 10);
    size_t problems = 0;
    for (current = jobs; current < jobs + count; current++)
        for (fault_kind kind = FAULT_MEMORY; kind <= FAULT_FILES; kind++) {
            size_t calls, unused;
            assert_true(try_fault((fault){.kind = kind}, &calls) &&
                        try_fault((fault){.kind = kind}, &calls) && calls > 0);
            size_t tried = LS_MIN(sample, calls);
            for (size_t i = 1; i <= tried; i++)
                for (int lasts = 0; lasts < 2; lasts++)
                    problems += !try_fault((fault){kind, i * calls / tried, lasts}, &unused);
            if (asked)
                print_message("%s: %zu of %zu %s\n", current->name, tried, calls,
                              kind == FAULT_MEMORY ? "allocations" : "file operations");
        }
    assert_int_equal(problems, 0);
}

static void reading_a_table_fails_cleanly(void **state) {
    (void)state;
    static const job jobs[] = {
        {"a.csv", write_table, read_table, inspect_digest, "A title\n\ntext;label\n\"a\nb\";c\nd;e\n"},
        {"a.jsonl", write_table, read_table, inspect_digest, "{\"text\": \"a\\n\", \"tags\": [1, \"b\"]}\n"},
        {"unnamed", write_table, read_table, inspect_digest, "[{\"text\": \"a\"},\n{\"text\": \"b\"}]\n"},
        {"a.conll", write_table, read_table, inspect_digest, "EU B-ORG\nsays O\n\nAnn B-PER\n"},
    };
    try_jobs(jobs, LS_COUNT(jobs));
}

static void loading_and_running_a_model_fail_cleanly(void **state) {
    (void)state;
    static const job jobs[] = {
        {"classifier", find_model, load_and_infer, inspect_digest, "stored/finished"},
        {"shards", find_model, load_and_infer, inspect_digest, "bert-legacy"},
        {"embedder", find_model, load_and_infer, inspect_digest, "bert-embedder-current"},
        {"decoder", find_model, load_and_infer, inspect_digest, "architectures/llama"},
        {"seq2seq", find_model, load_and_infer, inspect_digest, "seq2seq/t5"},
    };
    try_jobs(jobs, LS_COUNT(jobs));
}

static void training_fails_cleanly_and_can_be_resumed(void **state) {
    (void)state;
    static const job jobs[] = {
        {"train", lay_out_run, train, inspect_run, NULL},
        {"resume", lay_out_run, train, inspect_run, "stored/paused"},
    };
    try_jobs(jobs, LS_COUNT(jobs));
}

/* Here a run decides what its folder holds, so a failure that passed for an absence would discard work. */
static void every_failure_while_opening_a_run_keeps_its_checkpoint(void **state) {
    (void)state;
    static const job opening = {"open to resume", lay_out_run, open_and_close, inspect_checkpoint,
                                "stored/paused"};
    current = &opening;
    size_t calls, unused;
    assert_true(try_fault((fault){.kind = FAULT_FILES}, &calls));
    for (size_t call = 1; call <= calls; call++)
        assert_true(try_fault((fault){FAULT_FILES, call, false}, &unused));
}

static void a_failed_save_keeps_the_old_model(void **state) {
    (void)state;
    static const job jobs[] = {
        {"save", lay_out_run, save_over, inspect_saved, "stored/base"},
        {"refused save", lay_out_run, save_beside, inspect_untouched, "stored/base"},
    };
    trainer = new_trainer();
    assert_ok(ls_trainer_fit(trainer, NULL));
    try_jobs(jobs, LS_COUNT(jobs));
    ls_trainer_free(trainer);
}

static void a_graph_fails_cleanly(void **state) {
    (void)state;
    static const job jobs[] = {{"graph", place_own_model, define_train_and_run, inspect_digest, NULL}};
    try_jobs(jobs, LS_COUNT(jobs));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_a_table_fails_cleanly),
        cmocka_unit_test(loading_and_running_a_model_fail_cleanly),
        cmocka_unit_test(training_fails_cleanly_and_can_be_resumed),
        cmocka_unit_test(every_failure_while_opening_a_run_keeps_its_checkpoint),
        cmocka_unit_test(a_failed_save_keeps_the_old_model),
        cmocka_unit_test(a_graph_fails_cleanly),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, load_run, free_run);
}
