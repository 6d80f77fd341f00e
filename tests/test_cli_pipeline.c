/* The command with stages. */
#include "support/command.h"
#include "support/models.h"

#include <stdlib.h>

static const char model[] = LS_FIXTURES "/bert-classifier";
static const char reranker[] = LS_FIXTURES "/tasks/regressor";
static const char train_file[] = LS_SOURCE_DIR "/examples/tickets/train.csv";
static const char test_file[] = LS_SOURCE_DIR "/examples/tickets/test.csv";

#define TRAIN(...)                                                                                           \
    run_lockstep("train", "--model", model, "--train", train_file, "--max-steps", "3", "--json",             \
                 "--overwrite", "--out", __VA_ARGS__)

static json_t *result_of(const outcome *result) {
    json_t *object = json_loads(assert_succeeds(result)->out, 0, NULL);
    assert_non_null(object);
    return object;
}

/* Returns how many stints have this name. No stage's may overlap. */
static size_t count_stints(const char *file, const char *name) {
    json_t *events = json_load_file(scratch_path(file).text, 0, NULL), *event;
    double ends[4] = {0};
    size_t index, count = 0;
    json_array_foreach(events, index, event) {
        if (strcmp(string_at(event, "ph"), "X") != 0)
            continue;
        size_t track = (size_t)number_at(event, "tid");
        assert_in_range(track, 2, 3);
        assert_true(number_at(event, "ts") >= ends[track]);
        ends[track] = number_at(event, "ts") + number_at(event, "dur");
        count += strcmp(string_at(event, "name"), name) == 0;
    }
    json_decref(events);
    return count;
}

static void training_reports_its_pipeline_and_writes_the_same_model(void **state) {
    (void)state;
    json_t *plain = result_of(TRAIN("plain"));
    assert_true(json_is_null(json_object_get(plain, "pipeline")));
    const outcome *result = TRAIN("staged", "--stages", "2", "--batch-size", "32", "--trace", "trace.json");
    json_t *staged = result_of(result), *pipeline = json_object_get(staged, "pipeline");
    assert_string_equal(string_at(staged, "weights_hash"), string_at(plain, "weights_hash"));
    assert_int_equal(number_at(pipeline, "chunks"), 8);
    assert_string_equal(string_at(pipeline, "order"), "deferred");
    assert_contains(result->err, "Pipeline: 2 stages with a balance of ");
    assert_contains(result->err, string_at(pipeline, "balance"));
    assert_contains(result->err, "The stages were busy for ");
    for (size_t stage = 0; stage < 2; stage++) {
        double busy = json_number_value(json_array_get(json_object_get(pipeline, "busy"), stage));
        assert_true(busy > 0 && busy <= 1);
    }
    assert_int_equal(count_stints("trace.json", "forward"), 3 * 2 * 8);
    assert_int_equal(count_stints("trace.json", "backward"), 3 * 2 * 8);
    assert_true(count_stints("trace.json", "weights") > 0);
    json_decref(plain);
    json_decref(staged);
}

static void inference_prints_the_same_with_stages(void **state) {
    (void)state;
    assert_succeeds(TRAIN("model"));
    static const char *const commands[] = {"embed", "predict", "eval"};
    for (size_t i = 0; i < LS_COUNT(commands); i++) {
        char *plain =
            ls_format("%s", assert_succeeds(run_lockstep(commands[i], "--model", "model", test_file))->out);
        const outcome *staged = run_lockstep(commands[i], "--model", "model", test_file, "--stages", "2",
                                             "--trace", "inference.json");
        assert_string_equal(assert_succeeds(staged)->out, plain);
        assert_true(count_stints("inference.json", "forward") >= 2 * 8);
        ls_free(plain);
    }
}

#define RERANK(...) run_lockstep("rerank", "--model", reranker, "--query", "my card", test_file, __VA_ARGS__)

static void reranking_prints_the_same_with_stages(void **state) {
    (void)state;
    char *plain = ls_format("%s", assert_succeeds(RERANK("--threads", "1"))->out);
    assert_string_equal(assert_succeeds(RERANK("--stages", "3"))->out, plain);
    ls_free(plain);
}

static void the_record_of_inference_has_its_stages(void **state) {
    (void)state;
    setenv("LOCKSTEP_RECORD", "record.json", 1);
    const outcome *result = RERANK("--stages", "2");
    unsetenv("LOCKSTEP_RECORD");
    assert_succeeds(result);
    json_t *record = load_json(scratch_path("").text, "record.json");
    assert_int_equal(number_at(json_object_get(json_object_get(record, "layout"), "pipeline"), "stages"), 2);
    json_decref(record);
}

static void a_trace_replaces_only_a_trace_and_only_once_there_is_work(void **state) {
    (void)state;
    static const char rows[] = "text\nmy card is lost\n";
    write_scratch("rows.csv", rows);
    assert_refused(
        run_lockstep("predict", "--model", model, "rows.csv", "--stages", "2", "--trace", "rows.csv"), 2,
        "rows.csv holds something other than a trace");
    assert_scratch_holds("rows.csv", rows);
    assert_refused(TRAIN("same", "--stages", "2", "--trace", "same"), 2, "a file of its own");
    assert_refused(RERANK("--stages", "2", "--trace", "-"), 2, "a file of its own");

    assert_succeeds(TRAIN("first", "--stages", "2", "--trace", "kept.json"));
    assert_refused(TRAIN("no", "--stages", "2", "--chunks", "9", "--trace", "kept.json"), 2, "use at most 8");
    assert_int_equal(count_stints("kept.json", "forward"), 3 * 2 * 8);
    assert_succeeds(TRAIN("second", "--stages", "2", "--chunks", "2", "--trace", "kept.json"));
    assert_int_equal(count_stints("kept.json", "forward"), 3 * 2 * 2);
}

static void advice_on_memory_is_not_what_has_been_tried(void **state) {
    (void)state;
    assert_refused(TRAIN("no", "--stages", "2", "--max-memory", "10M"), 2, "use fewer stages");
    assert_refused(TRAIN("no", "--stages", "2", "--max-memory", "10M", "--chunks", "2"), 2, "to be chosen");
}

static void what_cannot_be_staged_is_refused(void **state) {
    (void)state;
    assert_refused(TRAIN("no", "--stages", "2", "--chunks", "2", "--micro-batch", "4"), 2, "give only one");
    assert_refused(TRAIN("no", "--stages", "2", "--chunks", "9"), 2, "use at most 8");
    assert_refused(TRAIN("no", "--stages", "2", "--trace", "absent/trace.json"), 2,
                   "cannot write absent/trace.json");
    assert_refused(run_lockstep("generate", "--model", model, "--stages", "2"), 2,
                   "generate has no flag --stages");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_reports_its_pipeline_and_writes_the_same_model),
        cmocka_unit_test(inference_prints_the_same_with_stages),
        cmocka_unit_test(reranking_prints_the_same_with_stages),
        cmocka_unit_test(the_record_of_inference_has_its_stages),
        cmocka_unit_test(a_trace_replaces_only_a_trace_and_only_once_there_is_work),
        cmocka_unit_test(advice_on_memory_is_not_what_has_been_tried),
        cmocka_unit_test(what_cannot_be_staged_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
