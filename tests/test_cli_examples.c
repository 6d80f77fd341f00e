/* The example programs, which also shows that the shared library exports what they need. */
#include "support/command.h"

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

static void the_training_example_writes_the_same_weights_as_the_command(void **state) {
    (void)state;
    write_scratch("train.csv", "text,label\ngood film,yes\nbad film,no\ngreat book,yes\ndull book,no\n");
    run_example(LS_BINARY_DIR "/example_train", ARGUMENTS(EMBEDDER, "train.csv", "ours"));
    assert_succeeds(run_lockstep("train", "--model", EMBEDDER, "--train=train.csv", "--out=theirs"));
    size_t our_size, their_size;
    char *ours = read_scratch("ours/model.safetensors", &our_size);
    char *theirs = read_scratch("theirs/model.safetensors", &their_size);
    assert_int_equal(our_size, their_size);
    assert_memory_equal(ours, theirs, our_size);
    ls_free(ours);
    ls_free(theirs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_embedding_example_gives_the_reference_similarity),
        cmocka_unit_test(the_training_example_writes_the_same_weights_as_the_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
