/* Labels, recipes and saving: what a trainer accepts, warns of and refuses. */
#include "formats/safetensors.h"
#include "support/models.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

/* The state of one test. bert-classifier's labels are praise, complaint and question. */
static ls_model *model;
static ls_dataset *train, *eval;
static ls_recipe recipe;
static ls_layout layout;
static ls_trainer *trainer;

static int set_up(void **state) {
    (void)state;
    model = load_fixture("bert-classifier");
    train = DATASET("train.csv", "good", "praise", "bad", "complaint", "why", "question");
    eval = NULL;
    trainer = NULL;
    ls_recipe_init(&recipe, sizeof recipe);
    ls_layout_init(&layout, sizeof layout);
    recipe.max_steps = 3;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    ls_trainer_free(trainer);
    ls_dataset_free(train);
    ls_dataset_free(eval);
    ls_model_free(model);
    return 0;
}

static void use_model(const char *fixture) {
    ls_model_free(model);
    model = load_fixture(fixture);
}

static void use_data(ls_dataset *data) {
    ls_dataset_free(train);
    train = data;
}

static ls_status create(void) {
    ls_trainer_free(trainer);
    return ls_trainer_create(&trainer, model, train, eval, &recipe, &layout);
}

static void assert_only_warning(const char *words) {
    assert_non_null(ls_trainer_warning(trainer, 0));
    if (!strstr(ls_trainer_warning(trainer, 0), words))
        fail_msg("wanted \"%s\" in \"%s\"", words, ls_trainer_warning(trainer, 0));
    assert_null(ls_trainer_warning(trainer, 1));
}

/* Saves the untrained model as "saved", and compares its labels, joined by commas. */
static void assert_labels(const char *wanted) {
    ls_path folder = scratch_path("saved");
    assert_ok(create());
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    ls_model *saved = load_model(folder.text);
    char got[256] = "";
    for (size_t id = 0, used = 0; id < ls_model_label_count(saved); id++)
        used +=
            (size_t)snprintf(got + used, sizeof got - used, "%s%s", id ? "," : "", ls_model_label(saved, id));
    assert_string_equal(got, wanted);
    ls_model_free(saved);
}

static bool saved_head_starts_as_the_models(void) {
    ls_path saved = scratch_path("saved"), original = fixture_path("bert-classifier");
    ls_safetensors *before, *after;
    assert_ok(ls_safetensors_open(&before, original.text));
    assert_ok(ls_safetensors_open(&after, saved.text));
    const ls_stored_tensor *old = ls_safetensors_find(before, "classifier.weight");
    const ls_stored_tensor *new = ls_safetensors_find(after, "classifier.weight");
    bool same = memcmp((const void *)ls_safetensors_view(old), (const void *)ls_safetensors_view(new),
                       LS_MIN(old->elements, new->elements) * sizeof(float)) == 0;
    ls_safetensors_close(before);
    ls_safetensors_close(after);
    return same;
}

static void new_labels_go_in_byte_order_or_by_number(void **state) {
    (void)state;
    use_model("bert-legacy"); /* which has no pooler either */
    use_data(DATASET("t", "a", "pear", "b", " apple\t", "c", "Zebra", "d", "10", "e", "9"));
    assert_labels("10,9,Zebra,apple,pear");
    use_data(DATASET("t", "a", "10", "b", "9", "c", "-1", "d", "9"));
    assert_labels("-1,9,10");
    assert_null(ls_trainer_warning(trainer, 0));
}

static void a_models_labels_keep_their_ids_and_weights(void **state) {
    (void)state;
    use_data(DATASET("t", "why", "question", "bad", "complaint"));
    assert_labels("praise,complaint,question");
    assert_true(saved_head_starts_as_the_models());
    assert_null(ls_trainer_warning(trainer, 0));

    use_data(DATASET("t", "why", "question", "hi", "greeting"));
    assert_labels("praise,complaint,question,greeting");
    assert_true(saved_head_starts_as_the_models());
    assert_only_warning("adds 1 label");

    use_data(DATASET("t", "why", "2", "good", "0"));
    assert_labels("praise,complaint,question");
    assert_only_warning("so 0 is \"praise\"");
    recipe.new_head = true;
    assert_labels("0,2");
}

static void wholly_other_labels_get_a_new_last_layer(void **state) {
    (void)state;
    use_data(DATASET("t", "a", "no", "b", "yes", "c", "maybe"));
    assert_labels("maybe,no,yes");
    assert_false(saved_head_starts_as_the_models());
    assert_only_warning("last layer is replaced");
}

static void labels_that_differ_slightly_get_a_warning(void **state) {
    (void)state;
    use_model("bert-embedder");
    use_data(DATASET("t", "a", "Éclair shop", "b", "other", "c", "éclair  SHOP"));
    assert_labels("other,Éclair shop,éclair  SHOP");
    assert_only_warning("\"Éclair shop\" and \"éclair  SHOP\" differ only in case, spacing");
    use_data(DATASET("t", "a", "card", "b", "card.", "c", ".", "d", ","));
    assert_labels(",,.,card,card.");
    assert_only_warning("\"card\" and \"card.\" differ only in");
    use_data(DATASET("t", "a", "1.0", "b", "1", "c", "0"));
    assert_labels("0,1,1.0");
    assert_only_warning("\"1\" and \"1.0\"");
}

static void a_stray_label_gets_a_warning(void **state) {
    (void)state;
    for (uint64_t line = 5; line < 25; line++)
        assert_ok(ls_dataset_add(train, text_of("a"), text_of(line % 2 ? "praise" : "question"), line));
    assert_ok(create());
    assert_only_warning("train.csv, line 3: no other sample has the label \"complaint\"");
}

static void bad_labels_are_refused_with_their_line(void **state) {
    (void)state;
    assert_fails(ls_dataset_add(train, text_of("a"), text_of(" \xC2\xA0"), 7), LS_ERR_BAD_ROW,
                 "train.csv, line 7: the label is empty");
    assert_fails(ls_dataset_add(train, text_of("caf\xC3"), text_of("a"), 8), LS_ERR_BAD_ROW,
                 "line 8: the text is not valid UTF-8");
    assert_int_equal(ls_dataset_size(train), 3);

    eval = DATASET("test.csv", "good", "praise", "hm", "Question");
    assert_fails(create(), LS_ERR_FORMAT,
                 "test.csv, line 3: the label \"Question\" is not in train.csv; \"question\" is");
    assert_null(trainer);
    use_model("bert-embedder");
    use_data(DATASET("train.csv", "a", "same", "b", "same"));
    assert_fails(create(), LS_ERR_FORMAT, "needs at least two");
    use_data(dataset_of("empty.csv", (const char *const[]){NULL}));
    assert_fails(create(), LS_ERR_FORMAT, "empty.csv has no samples");
}

#define assert_refused(setting, value, status, words)                                                        \
    do {                                                                                                     \
        ls_recipe good = recipe;                                                                             \
        recipe.setting = value;                                                                              \
        assert_fails(create(), status, words);                                                               \
        recipe = good;                                                                                       \
    } while (0)

static void bad_settings_are_refused_by_name(void **state) {
    (void)state;
    assert_refused(batch_size, 0, LS_ERR_ARGUMENT, "the batch size is 0");
    assert_refused(learning_rate, NAN, LS_ERR_ARGUMENT, "the learning rate is nan");
    assert_refused(dropout, 1, LS_ERR_ARGUMENT, "the dropout rate is 1");
    assert_refused(max_steps, 0, LS_ERR_ARGUMENT, "number of steps is 0");
    assert_refused(max_length, 81, LS_ERR_ARGUMENT, "from 3 to 80 tokens");
    assert_refused(schedule, "zigzag", LS_ERR_UNSUPPORTED, "schedule \"zigzag\"");
    assert_refused(decay_every, 5, LS_ERR_ARGUMENT, "for the step schedule");
    assert_refused(optimizer, "sgd", LS_ERR_ARGUMENT, "sgd needs a learning rate");
    assert_refused(precision, "int4", LS_ERR_UNSUPPORTED, "precision \"int4\"");
    assert_refused(size, 0, LS_ERR_ARGUMENT, "ls_recipe_init");
    layout.micro_batch = 6;
    assert_fails(create(), LS_ERR_ARGUMENT, "multiple of the group size, 4");
    layout.isa = "neon";
    assert_fails(create(), LS_ERR_UNSUPPORTED, "\"neon\"");
}

static void a_recipe_from_an_older_header_gets_the_later_defaults(void **state) {
    (void)state;
    memset(&recipe, 0x55, sizeof recipe);
    ls_recipe_init(&recipe, offsetof(ls_recipe, batch_size));
    assert_int_equal(recipe.batch_size, 0x55555555);
    assert_ok(create());
    assert_int_equal(ls_trainer_recipe(trainer)->batch_size, 32);
}

static void schedules_follow_transformers(void **state) {
    (void)state;
    const struct {
        const char *name;
        double factors[6];
    } schedules[] = {
        {"linear", {0, 0.5, 1, 0.75, 0.5, 0.25}},
        {"cosine", {0, 0.5, 1, 0.5 + M_SQRT1_2 / 2, 0.5, 0.5 - M_SQRT1_2 / 2}},
        {"constant", {0, 0.5, 1, 1, 1, 1}},
    };
    recipe.max_steps = LS_AUTO;
    recipe.batch_size = 2;
    recipe.epochs = 2.6;       /* 6 steps */
    recipe.warmup_steps = 0.2; /* 2 steps */
    recipe.learning_rate = 0.01;
    for (size_t i = 0; i < LS_COUNT(schedules); i++) {
        recipe.schedule = schedules[i].name;
        assert_ok(create());
        for (size_t step = 0; step < 6; step++) {
            assert_ok(ls_trainer_step(trainer));
            assert_close(ls_trainer_progress(trainer)->learning_rate, 0.01 * schedules[i].factors[step], 1e-9,
                         recipe.schedule);
        }
        assert_int_equal(ls_trainer_progress(trainer)->samples, 9);
        assert_fails(ls_trainer_step(trainer), LS_ERR_ARGUMENT, "all 6 steps are done");
    }
}

static void a_trainers_own_recipe_repeats_its_run(void **state) {
    (void)state;
    assert_ok(create());
    ls_trainer *again;
    assert_ok(ls_trainer_create(&again, model, train, NULL, ls_trainer_recipe(trainer),
                                ls_trainer_layout(trainer)));
    train_to_the_end(trainer);
    train_to_the_end(again);
    assert_true(ls_trainer_progress(again)->loss == ls_trainer_progress(trainer)->loss);
    ls_trainer_free(again);
}

static void a_run_keeps_its_folder_when_the_program_changes_directory(void **state) {
    (void)state;
    ls_path before;
    assert_non_null(getcwd(before.text, sizeof before.text));
    assert_ok(ls_make_folders(scratch_path("elsewhere").text));
    assert_ok(create());
    assert_int_equal(chdir(scratch_path("").text), 0);
    assert_ok(ls_trainer_open(trainer, "relative", NULL));
    assert_int_equal(chdir("elsewhere"), 0);
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_false(ls_is_folder("relative"));
    assert_true(ls_is_file("../relative/model.safetensors"));
    assert_int_equal(chdir(before.text), 0);
}

static void divergence_stops_the_run_and_names_a_tensor(void **state) {
    (void)state;
    recipe.learning_rate = 1e30;
    recipe.warmup_steps = 0;
    assert_ok(create());
    assert_ok(ls_trainer_step(trainer));
    assert_fails(ls_trainer_step(trainer), LS_ERR_NUMERIC,
                 "step 2: the gradient of classifier.bias is not finite");
    assert_int_equal(ls_trainer_progress(trainer)->step, 1);
}

static void a_saved_folder_keeps_its_length_and_its_record(void **state) {
    (void)state;
    ls_path folder = scratch_path("deep/er/model"), weights = scratch_path("deep/er/model/model.safetensors");
    use_data(DATASET("t", "a b c d e f g", "praise", "a b c", "question", "a b c d", "question"));
    recipe.max_length = 5;
    assert_ok(create());
    assert_only_warning("2 of 3 texts were cut at the maximum length of 5 tokens");
    train_to_the_end(trainer);
    assert_ok(ls_trainer_save(trainer, folder.text, false));
    ls_model *saved = load_model(folder.text);
    assert_int_equal(ls_model_max_length(saved), 5);
    ls_model_free(saved);

    char *bytes, hash[LS_HASH_TEXT_SIZE];
    size_t size;
    assert_ok(ls_read_file(weights.text, SIZE_MAX, &bytes, &size));
    XXH128_hash_t wanted = XXH3_128bits(bytes, size);
    snprintf(hash, sizeof hash, "%016llx%016llx", (unsigned long long)wanted.high64,
             (unsigned long long)wanted.low64);
    assert_string_equal(ls_trainer_weights_hash(trainer), hash);
    ls_free(bytes);

    json_t *run = load_json(folder.text, "run.json");
    int length, samples, numerics;
    const char *recorded_hash;
    assert_int_equal(json_unpack(run, "{s:{s:i}, s:{s:{s:i}}, s:{s:i}, s:{s:s}}", "recipe", "max_length",
                                 &length, "data", "train", "samples", &samples, "versions", "numerics",
                                 &numerics, "result", "weights_hash", &recorded_hash),
                     0);
    assert_true(length == 5 && samples == 3 && numerics == ls_numerics_version());
    assert_string_equal(recorded_hash, hash);
    json_decref(run);

    ls_path metrics = scratch_path("deep/er/model/metrics.csv");
    assert_ok(ls_read_file(metrics.text, SIZE_MAX, &bytes, &size));
    assert_true(strtof(strstr(bytes, "\n3,") + 3, NULL) == ls_trainer_progress(trainer)->loss);
    ls_free(bytes);
}

static size_t count_entries(const char *path) {
    size_t count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* With a trainer of its own, which it frees. */
static ls_status open_folder(const char *folder, bool overwrite) {
    ls_trainer *other;
    assert_ok(ls_trainer_create(&other, model, train, eval, &recipe, &layout));
    ls_status status = ls_trainer_open(
        other, folder, &(ls_folder_options){sizeof(ls_folder_options), .overwrite = overwrite});
    ls_trainer_free(other);
    return status;
}

static void a_model_is_replaced_only_when_asked_and_then_wholly(void **state) {
    (void)state;
    ls_path folder = copy_fixture("bert-legacy", "old"), notes = scratch_file("old/notes.txt", "mine", 4);
    ls_path shard = scratch_path("old/model-00001-of-00002.safetensors"),
            vocabulary = scratch_path("old/vocab.txt");
    assert_ok(create());
    assert_fails(open_folder(folder.text, false), LS_ERR_EXISTS, "already holds a model");
    assert_fails(ls_trainer_save(trainer, folder.text, false), LS_ERR_EXISTS, "already holds a model");
    assert_true(ls_is_file(shard.text));

    assert_ok(ls_trainer_save(trainer, folder.text, true));
    assert_false(ls_is_file(shard.text) || ls_is_file(vocabulary.text));
    assert_true(ls_is_file(notes.text));
    ls_model *saved = load_model(folder.text);
    assert_int_equal(ls_model_label_count(saved), 3);
    ls_model_free(saved);
}

static void an_output_that_cannot_be_written_is_refused_beforehand(void **state) {
    (void)state;
    ls_path file = scratch_file("plain", "x", 1), below = scratch_path("plain/model"),
            fresh = scratch_path("fresh/model");
    assert_ok(create());
    assert_fails(open_folder(file.text, true), LS_ERR_ARGUMENT, "is not a folder");
    assert_fails(open_folder(below.text, true), LS_ERR_ARGUMENT, "is not a folder");

    struct rlimit usual, small;
    getrlimit(RLIMIT_FSIZE, &usual);
    small = (struct rlimit){50000, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    ls_status status = open_folder(fresh.text, false);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(status, LS_ERR_IO, "File too large");

    assert_false(ls_is_folder(fresh.text));
    assert_ok(open_folder(fresh.text, false));
}

static void a_lone_shard_counts_as_a_model(void **state) {
    (void)state;
    scratch_file("shard/model-00001-of-00002.safetensors", "x", 1);
    ls_path folder = scratch_path("shard");
    assert_ok(create());
    assert_fails(ls_trainer_save(trainer, folder.text, false), LS_ERR_EXISTS, "model-00001-of-00002");
}

static int renames_before_failure = -1;

/* Stands in for the C library's, in this program. */
int renameat(int oldfd, const char *old, int newfd, const char *new) {
    if (renames_before_failure-- != 0)
        return renameat2(oldfd, old, newfd, new, 0);
    errno = EIO;
    return -1;
}

static void a_save_that_fails_at_any_point_leaves_the_old_model(void **state) {
    (void)state;
    ls_path folder = copy_fixture("distilbert-classifier", "kept");
    size_t entries = count_entries(folder.text);
    assert_ok(create());
    for (int failing = 0; failing < 12; failing++) { /* 4 files move out, and 8 in */
        renames_before_failure = failing;
        assert_fails(ls_trainer_save(trainer, folder.text, true), LS_ERR_IO, "Input/output error");
        assert_int_equal(count_entries(folder.text), entries);
        ls_model *kept = load_model(folder.text);
        assert_string_equal(ls_model_architecture(kept), "distilbert");
        ls_model_free(kept);
    }
    assert_string_equal(ls_trainer_weights_hash(trainer), "");
}

static void whole_numbers_in_the_tokenizers_settings_stay_whole(void **state) {
    (void)state;
    const char *settings = "{\"model_max_length\": 1000000000000000019884624838656, \"stride\": 0}";
    ls_path folder = copy_fixture("bert-classifier", "unlimited"), saved = scratch_path("saved");
    scratch_file("unlimited/tokenizer_config.json", settings, strlen(settings));
    ls_model_free(model);
    model = load_model(folder.text);
    assert_labels("praise,complaint,question");
    json_t *written = load_json(saved.text, "tokenizer_config.json");
    assert_true(json_is_integer(json_object_get(written, "stride")));
    assert_int_equal(json_integer_value(json_object_get(written, "model_max_length")), 80);
    json_decref(written);
}

static void a_new_head_learns_faster_unless_a_rate_is_given(void **state) {
    (void)state;
    assert_ok(create());
    assert_true(ls_trainer_recipe(trainer)->head_learning_rate == ls_trainer_recipe(trainer)->learning_rate);
    recipe.new_head = true;
    assert_ok(create());
    assert_true(ls_trainer_recipe(trainer)->head_learning_rate > ls_trainer_recipe(trainer)->learning_rate);
    recipe.learning_rate = 3e-5;
    assert_ok(create());
    assert_true(ls_trainer_recipe(trainer)->head_learning_rate == 3e-5);

    ls_path saved = scratch_path("saved");
    recipe.new_head = false;
    for (int moves = 0; moves < 2; moves++) {
        recipe.learning_rate = moves ? 0 : 0.1;
        recipe.head_learning_rate = moves ? 0.1 : 0;
        assert_ok(create());
        train_to_the_end(trainer);
        assert_ok(ls_trainer_save(trainer, saved.text, true));
        assert_int_equal(saved_head_starts_as_the_models(), !moves);
    }
}

static void a_short_run_is_not_all_warm_up(void **state) {
    (void)state;
    recipe.max_steps = 1;
    assert_ok(create());
    train_to_the_end(trainer);
    assert_true(ls_trainer_progress(trainer)->learning_rate > 0);
    recipe.warmup_steps = 500;
    assert_ok(create());
    assert_only_warning("covers the whole run");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(new_labels_go_in_byte_order_or_by_number),
        TEST(a_models_labels_keep_their_ids_and_weights),
        TEST(wholly_other_labels_get_a_new_last_layer),
        TEST(labels_that_differ_slightly_get_a_warning),
        TEST(a_stray_label_gets_a_warning),
        TEST(bad_labels_are_refused_with_their_line),
        TEST(bad_settings_are_refused_by_name),
        TEST(a_recipe_from_an_older_header_gets_the_later_defaults),
        TEST(schedules_follow_transformers),
        TEST(a_trainers_own_recipe_repeats_its_run),
        TEST(a_run_keeps_its_folder_when_the_program_changes_directory),
        TEST(divergence_stops_the_run_and_names_a_tensor),
        TEST(a_saved_folder_keeps_its_length_and_its_record),
        TEST(a_model_is_replaced_only_when_asked_and_then_wholly),
        TEST(an_output_that_cannot_be_written_is_refused_beforehand),
        TEST(a_lone_shard_counts_as_a_model),
        TEST(a_save_that_fails_at_any_point_leaves_the_old_model),
        TEST(whole_numbers_in_the_tokenizers_settings_stay_whole),
        TEST(a_new_head_learns_faster_unless_a_rate_is_given),
        TEST(a_short_run_is_not_all_warm_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
