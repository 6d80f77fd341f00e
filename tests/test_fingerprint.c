/* Telling models apart: fingerprints and revisions. */
#include "support/command.h"
#include "support/models.h"

#include <stdio.h>
#include <unistd.h>

#define COMMIT "0123456789abcdef0123456789abcdef01234567"

typedef struct fingerprint {
    char text[LS_FINGERPRINT_SIZE];
} fingerprint;

static fingerprint fingerprint_of(ls_path folder) {
    fingerprint result;
    ls_model *model = load_model(folder.text);
    assert_ok(ls_model_fingerprint(model, result.text));
    assert_int_equal(strspn(result.text, "0123456789abcdef"), 32);
    ls_model_free(model);
    return result;
}

static ls_path copy_whole(const char *fixture, const char *copy) {
    ls_path from = fixture_path(fixture);
    assert_succeeds(
        command_wait(command_start((launch){ARGUMENTS("-r", from.text, copy), .program = "/bin/cp"})));
    return scratch_path(copy);
}

/* Changes one bit of weights or a vocabulary, or adds a line break to JSON. The file gets a new inode. */
static void touch_up(const char *folder, const char *file) {
    ls_path name;
    assert_ok(ls_path_format(&name, "%s/%s", folder, file));
    size_t size;
    char *bytes = read_scratch(name.text, &size);
    if (!strstr(file, ".json"))
        bytes[size - 4] ^= 1;
    else
        bytes[size++] = '\n';
    assert_int_equal(unlink(scratch_path(name.text).text), 0);
    scratch_file(name.text, bytes, size);
    ls_free(bytes);
}

static void the_place_and_unused_files_do_not_matter(void **state) {
    (void)state;
    ls_path copy = copy_whole("bert-pooling", "moved");
    write_scratch("moved/README.md", "A model");
    write_scratch("moved/vocab.txt", "unused\n");
    assert_string_equal(fingerprint_of(copy).text, fingerprint_of(fixture_path("bert-pooling")).text);
}

static void assert_each_matters(const char *fixture, const char *const *files) {
    ls_path copy = copy_whole(fixture, fixture);
    for (; *files; files++) {
        fingerprint before = fingerprint_of(copy);
        touch_up(fixture, *files);
        if (strcmp(fingerprint_of(copy).text, before.text) == 0)
            fail_msg("%s/%s does not count", fixture, *files);
    }
}

static void every_file_that_is_read_matters(void **state) {
    (void)state;
    assert_each_matters("bert-pooling",
                        ARGUMENTS("config.json", "model.safetensors", "tokenizer.json",
                                  "tokenizer_config.json", "modules.json", "sentence_bert_config.json",
                                  "config_sentence_transformers.json", "1_Pooling/config.json",
                                  "2_Dense/config.json", "2_Dense/model.safetensors"));
    assert_each_matters("bert-legacy", ARGUMENTS("vocab.txt", "model-00001-of-00002.safetensors",
                                                 "model-00002-of-00002.safetensors"));
}

static void a_vocabulary_with_merges_matters(void **state) {
    (void)state;
    copy_fixture("tokenizers/gpt2-merges", "merges");
    ls_path copy = copy_fixture("architectures/roberta", "merges");
    assert_int_equal(unlink(scratch_path("merges/tokenizer.json").text), 0);
    fingerprint first = fingerprint_of(copy);
    touch_up("merges", "vocab.json");
    fingerprint second = fingerprint_of(copy);
    write_scratch("merges/merges.txt", "#version: 0.2\n");
    assert_string_not_equal(second.text, first.text);
    assert_string_not_equal(fingerprint_of(copy).text, second.text);
}

static void the_weights_are_those_that_were_loaded(void **state) {
    (void)state;
    ls_model *model = load_model(copy_whole("bert-classifier", "replaced").text);
    touch_up("replaced", "model.safetensors");
    fingerprint loaded;
    assert_ok(ls_model_fingerprint(model, loaded.text));
    assert_string_equal(loaded.text, fingerprint_of(fixture_path("bert-classifier")).text);
    ls_model_free(model);
}

static void only_a_snapshot_has_a_revision(void **state) {
    (void)state;
    ls_model *model = load_model(copy_fixture("bert-classifier", "models--a--b/snapshots/" COMMIT).text);
    assert_string_equal(ls_model_revision(model), COMMIT);
    ls_model_free(model);
    static const char *const others[] = {"snapshots/" COMMIT, "models--a--b/snapshots/main",
                                         "models--a--b/snapshots/" COMMIT "/inner"};
    for (size_t i = 0; i < LS_COUNT(others); i++) {
        model = load_model(copy_fixture("bert-classifier", others[i]).text);
        assert_null(ls_model_revision(model));
        ls_model_free(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_place_and_unused_files_do_not_matter),
        cmocka_unit_test(every_file_that_is_read_matters),
        cmocka_unit_test(a_vocabulary_with_merges_matters),
        cmocka_unit_test(the_weights_are_those_that_were_loaded),
        cmocka_unit_test(only_a_snapshot_has_a_revision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
