/* The example programs, which also shows that the shared library exports what they need. */
#include "support/command.h"
#include "support/runs.h"

#include <stdlib.h>

static const char EMBEDDER[] = LS_FIXTURES "/bert-embedder";

static const outcome *run_example(const char *program, const char *const *arguments) {
    return assert_succeeds(command_wait(command_start((launch){.arguments = arguments, .program = program})));
}

static void the_embedding_example_gives_the_reference_similarity(void **state) {
    (void)state;
    json_t *expected = load_recording("bert-embedder/expected.json");
    const json_t *texts = json_object_get(expected, "texts"),
                 *vectors = json_object_get(expected, "embeddings");
    const json_t *first = json_array_get(vectors, 0), *second = json_array_get(vectors, 3);
    double cosine = 0; /* This model's vectors have unit length. */
    for (size_t i = 0; i < json_array_size(first); i++)
        cosine += json_number_value(json_array_get(first, i)) * json_number_value(json_array_get(second, i));

    const outcome *result = run_example(LS_BINARY_DIR "/example_embed",
                                        ARGUMENTS(EMBEDDER, json_string_value(json_array_get(texts, 0)),
                                                  json_string_value(json_array_get(texts, 3))));
    assert_float_equal(strtod(result->out, NULL), cosine, 1e-4);
    json_decref(expected);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
