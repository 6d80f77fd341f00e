/* The example programs, which also shows that the shared library exports what they need. */
#include "support/command.h"
#include "support/mpirun.h"
#include "support/runs.h"

#include <stdlib.h>

static const char EMBEDDER[] = LS_FIXTURES "/bert-embedder";

static const outcome *run_example(const char *program, const char *const *arguments) {
    return assert_succeeds(command_wait(command_start((launch){.arguments = arguments, .program = program})));
}

/* Of the recorded texts 0 and 3. */
static double reference_cosine(const json_t *expected) {
    const json_t *vectors = json_object_get(expected, "embeddings");
    const json_t *first = json_array_get(vectors, 0), *second = json_array_get(vectors, 3);
    double cosine = 0; /* This model's vectors have unit length. */
    for (size_t i = 0; i < json_array_size(first); i++)
        cosine += json_number_value(json_array_get(first, i)) * json_number_value(json_array_get(second, i));
    return cosine;
}

static void the_embedding_example_gives_the_reference_similarity(void **state) {
    (void)state;
    json_t *expected = load_recording("bert-embedder/expected.json");
    const json_t *texts = json_object_get(expected, "texts");
    const outcome *result = run_example(LS_BINARY_DIR "/example_embed",
                                        ARGUMENTS(EMBEDDER, json_string_value(json_array_get(texts, 0)),
                                                  json_string_value(json_array_get(texts, 3))));
    assert_float_equal(strtod(result->out, NULL), reference_cosine(expected), 1e-4);
    json_decref(expected);
}

static void the_search_example_ranks_lines_by_the_reference_similarity(void **state) {
    (void)state;
    json_t *expected = load_recording("bert-embedder/expected.json");
    const json_t *texts = json_object_get(expected, "texts");
    const char *query = json_string_value(json_array_get(texts, 0)),
               *other = json_string_value(json_array_get(texts, 3));
    char *lines = ls_format("%s\r\n\n%s", other, query), *best = ls_format("1.0000\t%s\n", query), *rest;
    write_scratch("lines.txt", lines);
    const char *out =
        run_example(LS_BINARY_DIR "/example_search", ARGUMENTS(EMBEDDER, "lines.txt", query))->out;
    assert_memory_equal(out, best, strlen(best));
    assert_float_equal(strtod(out + strlen(best), &rest), reference_cosine(expected), 1e-4);
    assert_contains(rest, other);
    assert_int_equal(strlen(rest), strlen(other) + 2);
    ls_free(lines);
    ls_free(best);
    json_decref(expected);
}

static const char OWN_MODEL[] = LS_BINARY_DIR "/example_own_model";

static void assert_same_run(const outcome *result, const char *folder, const char *layout) {
    assert_contains(assert_succeeds(result)->out, "sorted: 1 1 3 4 5 9\n");
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/model.safetensors", folder));
    assert_true(same_scratch_files(path.text, "alone/model.safetensors"));
    assert_ok(ls_path_format(&path, "%s/metrics.csv", folder));
    assert_true(same_scratch_files(path.text, "alone/metrics.csv"));
    assert_ok(ls_path_format(&path, "%s/run.json", folder));
    char *record = read_scratch(path.text, NULL);
    assert_contains(record, layout);
    ls_free(record);
}

static void the_own_model_learns_the_same_bytes_in_stages_and_on_ranks(void **state) {
    assert_same_run(run_example(OWN_MODEL, ARGUMENTS("alone")), "alone", "\"pipeline\": null");
    assert_same_run(run_example(OWN_MODEL, ARGUMENTS("staged", "--stages")), "staged", "\"stages\": 2");
    need_mpi();
    set_up_mpi(state);
    assert_same_run(run_mpirun("-n", "2", OWN_MODEL, "ranked", "--ranks"), "ranked", "\"ranks\": 2");
}

static void both_training_examples_write_the_same_weights_as_the_command(void **state) {
    (void)state;
    write_scratch(
        "train.csv",
        "text,label\ngood film,yes\nbad film,no\ngreat book,yes\ndull book,no\nfine day,yes\nsad day,no\n");
    run_example(LS_BINARY_DIR "/example_train", ARGUMENTS(EMBEDDER, "train.csv", "fitted"));
    run_example(LS_BINARY_DIR "/example_train_loop", ARGUMENTS(EMBEDDER, "train.csv", "looped"));
    assert_succeeds(run_lockstep("train", "--model", EMBEDDER, "--train=train.csv", "--eval-fraction=0.2",
                                 "--keep-best", "--out=command"));
    assert_true(same_scratch_files("fitted/model.safetensors", "command/model.safetensors"));
    assert_true(same_scratch_files("looped/model.safetensors", "command/model.safetensors"));
    assert_true(same_scratch_files("looped/metrics.csv", "command/metrics.csv"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_embedding_example_gives_the_reference_similarity),
        cmocka_unit_test(both_training_examples_write_the_same_weights_as_the_command),
        cmocka_unit_test(the_search_example_ranks_lines_by_the_reference_similarity),
        cmocka_unit_test(the_own_model_learns_the_same_bytes_in_stages_and_on_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
