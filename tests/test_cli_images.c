/* The command on folders of images. */
#include "formats/safetensors.h"
#include "support/command.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#define KINDS LS_FIXTURES "/images/kinds"
#define RESNET "resnet"
#define VIT "vit"

static void copy_image(const char *from, const char *to) {
    ls_path path;
    char *bytes;
    size_t size;
    assert_ok(ls_path_format(&path, KINDS "/%s", from));
    assert_ok(ls_read_file(path.text, SIZE_MAX, &bytes, &size));
    scratch_file(to, bytes, size);
    ls_free(bytes);
}

static void make_model(const char *name, const char *config) {
    write_scratch("bare/config.json", config);
    assert_succeeds(run_lockstep("train", "--model", "bare/config.json", "--train", "classes", "--max-steps",
                                 "2", "--out", name));
}

/* Every fixture, with its extension as its class, and two small models of them. */
static int make_classes(void **state) {
    (void)state;
    DIR *kinds = opendir(KINDS);
    for (const struct dirent *entry; kinds && (entry = readdir(kinds));) {
        ls_path to;
        if (entry->d_name[0] == '.')
            continue;
        assert_ok(ls_path_format(&to, "classes/%s/%s", strrchr(entry->d_name, '.') + 1, entry->d_name));
        copy_image(entry->d_name, to.text);
    }
    make_model(RESNET, "{\"model_type\": \"resnet\", \"image_size\": 24, \"embedding_size\": 4, \"depths\": "
                       "[1, 1], \"hidden_sizes\": [8, 12]}");
    make_model(VIT, "{\"model_type\": \"vit\", \"image_size\": 16, \"patch_size\": 8, \"hidden_size\": 8, "
                    "\"intermediate_size\": 16, \"num_hidden_layers\": 1, \"num_attention_heads\": 2}");
    return kinds ? closedir(kinds) : -1;
}

#define TRAIN(model, ...)                                                                                    \
    assert_succeeds(run_lockstep("train", "--model", model, "--train", "classes", "--max-steps", "50",       \
                                 "--batch-size", "9", "--group-size", "2", "--eval-fraction", "0.2",         \
                                 "--sampler", "balanced", "--class-weight", "png=2", "--json", "--out",      \
                                 __VA_ARGS__))

static ls_path hash_of(const outcome *result) {
    json_t *run = json_loads(result->out, 0, NULL);
    ls_path hash;
    assert_ok(ls_path_format(&hash, "%s", string_at(run, "weights_hash")));
    json_decref(run);
    return hash;
}

static void training_gives_the_same_bytes_under_every_layout(void **state) {
    (void)state;
    const char *const models[] = {RESNET, VIT};
    for (size_t i = 0; i < LS_COUNT(models); i++) {
        const char *model = models[i];
        ls_path wanted = hash_of(TRAIN(model, "one", "--overwrite", "--threads", "1"));
        assert_string_equal(
            wanted.text,
            hash_of(TRAIN(model, "one", "--overwrite", "--threads", "3", "--micro-batch", "2")).text);
        TRAIN(model, "one", "--overwrite", "--stop-after", "23", "--micro-batch", "4", "--recompute");
        assert_int_equal(setenv("LOCKSTEP_ISA", "portable", 1), 0);
        assert_string_equal(wanted.text, hash_of(TRAIN(model, "one", "--resume")).text);
        assert_int_equal(unsetenv("LOCKSTEP_ISA"), 0);
    }
}

static void frozen_statistics_give_the_same_bytes_under_every_layout(void **state) {
    (void)state;
    ls_path wanted = hash_of(TRAIN(RESNET, "frozen", "--freeze", "running_*", "--threads", "1"));
    assert_string_equal(wanted.text, hash_of(TRAIN(RESNET, "frozen", "--freeze", "running_*", "--overwrite",
                                                   "--micro-batch", "2", "--recompute"))
                                         .text);
}

static void a_saved_batch_norm_has_the_count_that_transformers_expects(void **state) {
    (void)state;
    ls_safetensors *saved;
    assert_ok(ls_safetensors_open(&saved, scratch_path(RESNET).text));
    const ls_stored_tensor *count =
        ls_safetensors_find(saved, "resnet.embedder.embedder.normalization.num_batches_tracked");
    assert_true(count && count->rank == 0 && strcmp(count->dtype, "I64") == 0);
    ls_safetensors_close(saved);
}

#define STEP(...)                                                                                            \
    run_lockstep("train", "--train", "classes", "--max-steps", "2", "--out", "step", "--overwrite",          \
                 "--model", __VA_ARGS__)

static void what_would_quietly_spoil_a_run_is_remarked(void **state) {
    (void)state;
    assert_contains(assert_succeeds(STEP(RESNET, "--batch-size", "1"))->err, "very few images");
    assert_contains(assert_succeeds(STEP(RESNET, "--sampler", "sequential"))->err, "one class each");
    assert_null(strstr(assert_succeeds(STEP(VIT, "--batch-size", "1"))->err, "BatchNorm"));
    const char *usual = assert_succeeds(STEP(RESNET))->err;
    assert_null(strstr(usual, "BatchNorm"));
    assert_contains(usual, "colour0-depth16-interlaced.png is a 16-bit grey PNG");
    assert_refused(STEP(RESNET, "--max-length", "64"), 2, "takes no maximum length");
}

static void crops_and_flips_can_each_be_turned_off(void **state) {
    (void)state;
    ls_path usual = hash_of(assert_succeeds(STEP(VIT, "--json")));
    assert_string_not_equal(usual.text, hash_of(assert_succeeds(STEP(VIT, "--json", "--no-crops"))).text);
    assert_string_not_equal(usual.text, hash_of(assert_succeeds(STEP(VIT, "--json", "--no-flips"))).text);
}

static long needed_mib(const outcome *refusal) {
    return strtol(strstr(assert_refused(refusal, 2, "needs ")->err, "needs ") + strlen("needs "), NULL, 10);
}

static void smaller_groups_of_images_need_less_memory(void **state) {
    (void)state;
    long whole = needed_mib(STEP(RESNET, "--image-size=1024", "--max-memory=1M", "--group-size=32"));
    long halved = needed_mib(STEP(RESNET, "--image-size=1024", "--max-memory=1M", "--group-size=16"));
    assert_in_range(halved, whole / 2, whole * 2 / 3);
}

static void a_saved_model_keeps_its_size_and_scores_as_in_training(void **state) {
    (void)state;
    json_t *run = json_loads(
        assert_succeeds(run_lockstep("train", "--model", RESNET, "--train", "classes", "--eval", "classes",
                                     "--max-steps", "2", "--image-size", "20", "--out", "sized", "--json"))
            ->out,
        0, NULL);
    json_t *again = json_loads(
        assert_succeeds(run_lockstep("eval", "--model", "sized", "classes", "--json"))->out, 0, NULL);
    assert_true(json_equal(json_object_get(run, "eval"), again));
    char *saved = read_scratch("sized/preprocessor_config.json", NULL);
    assert_contains(saved, "\"shortest_edge\": 20");
    ls_free(saved);
    json_decref(run);
    json_decref(again);
}

static void results_name_their_files_and_do_not_depend_on_the_batch(void **state) {
    (void)state;
    const char *const commands[] = {"predict", "embed"};
    for (size_t i = 0; i < LS_COUNT(commands); i++) {
        json_t *all =
            parse_lines(assert_succeeds(run_lockstep(commands[i], "--model", RESNET, "classes"))->out);
        json_t *one = parse_lines(
            assert_succeeds(run_lockstep(commands[i], "--model", RESNET, "classes/jpg/grey.jpg"))->out);
        assert_int_equal(json_array_size(all),
                         count_scratch_entries("classes/jpg") + count_scratch_entries("classes/png"));
        assert_string_equal(string_at(json_array_get(all, 0), "file"), "classes/jpg/cmyk.jpg");
        assert_true(json_equal(json_array_get(all, 1), json_array_get(one, 0)));
        assert_true(i == 0 || json_array_size(json_object_get(json_array_get(one, 0), "embedding")) > 0);
        json_decref(all);
        json_decref(one);
    }
}

static void an_untidy_folder_is_read_and_its_faults_are_named(void **state) {
    (void)state;
    copy_image("grey.jpg", "untidy/cat/A.JPG");
    copy_image("cmyk.jpg", "untidy/cat/2024/caf\xE9.jpeg");
    copy_image("exif.png", "untidy/dog/misnamed.jpg");
    const char *const junk[] = {"untidy/.DS_Store", "untidy/cat/._A.JPG", "untidy/dog/Thumbs.db",
                                "untidy/bird/notes.txt"};
    for (size_t i = 0; i < LS_COUNT(junk); i++)
        write_scratch(junk[i], "junk");
    write_scratch("untidy/dog/moving.gif", "GIF89a");
    assert_int_equal(symlink("..", scratch_path("untidy/dog/loop").text), 0);

    const char *fault = "untidy/dog/moving.gif: the file is GIF";
    assert_refused(run_lockstep("predict", "--model", RESNET, "untidy", "--out", "x.csv"), 2, fault);
    assert_refused(run_lockstep("train", "--model", RESNET, "--train", "untidy", "--out", "u"), 2, fault);
    const outcome *result =
        assert_succeeds(run_lockstep("train", "--model", RESNET, "--train", "untidy", "--out", "u",
                                     "--max-steps", "1", "--skip-bad-rows"));
    const char *const warnings[] = {fault, "left out 1 file", "untidy/bird has no images",
                                    "untidy/dog/loop leads back"};
    for (size_t i = 0; i < LS_COUNT(warnings); i++)
        assert_contains(result->err, warnings[i]);
    json_t *lines = parse_lines(
        assert_succeeds(run_lockstep("predict", "--model", "u", "untidy/", "--skip-bad-rows"))->out);
    assert_int_equal(json_array_size(lines), 3);
    json_decref(lines);
    assert_succeeds(run_lockstep("predict", "--model", "u", "untidy", "--skip-bad-rows", "--shard", "2/3",
                                 "--out", "2.jsonl"));
    char *shard = read_scratch("2.jsonl", NULL);
    assert_contains(shard, "untidy/cat/A.JPG");
    ls_free(shard);
    assert_refused(run_lockstep("eval", "--model", "u", "classes"), 2,
                   "classes/jpg/cmyk.jpg: the label \"jpg\" is not in");
}

static void the_wrong_level_or_the_wrong_model_is_explained(void **state) {
    (void)state;
    copy_image("grey.jpg", "splits/train/cat/1.jpg");
    copy_image("cmyk.jpg", "splits/test/cat/1.jpg");
    assert_refused(run_lockstep("train", "--model", RESNET, "--train", "splits", "--out", "w"), 2,
                   "such as splits/train");
    assert_refused(run_lockstep("eval", "--model", RESNET, "classes/jpg"), 2, "a folder for each class");
    assert_refused(run_lockstep("train", "--model", (LS_FIXTURES "/bert-classifier"), "--train", "classes",
                                "--out", "w"),
                   2, "reads texts");
    assert_refused(run_lockstep("predict", "--model", RESNET, "classes", "--text-column", "a"), 2,
                   "not a table");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_gives_the_same_bytes_under_every_layout),
        cmocka_unit_test(frozen_statistics_give_the_same_bytes_under_every_layout),
        cmocka_unit_test(a_saved_batch_norm_has_the_count_that_transformers_expects),
        cmocka_unit_test(what_would_quietly_spoil_a_run_is_remarked),
        cmocka_unit_test(crops_and_flips_can_each_be_turned_off),
        cmocka_unit_test(smaller_groups_of_images_need_less_memory),
        cmocka_unit_test(a_saved_model_keeps_its_size_and_scores_as_in_training),
        cmocka_unit_test(results_name_their_files_and_do_not_depend_on_the_batch),
        cmocka_unit_test(an_untidy_folder_is_read_and_its_faults_are_named),
        cmocka_unit_test(the_wrong_level_or_the_wrong_model_is_explained),
    };
    return LS_IMAGES ? cmocka_run_group_tests(tests, make_classes, NULL) : 0;
}
