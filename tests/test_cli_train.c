/* train, from flags to the saved folder. */
#include "support/command.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";

#define TRAIN "train", "--model", CLASSIFIER, "--train", "train.jsonl"

static int write_training_file(void **state) {
    (void)state;
    json_t *recorded = load_recording("bert-classifier/training.json");
    write_records("train.jsonl", json_object_get(recorded, "texts"), json_object_get(recorded, "labels"));
    json_decref(recorded);
    return 0;
}

static json_t *object_of(const outcome *result) {
    json_t *object = json_loads(assert_succeeds(result)->out, 0, NULL);
    assert_true(json_is_object(object));
    return object;
}

static bool scratch_exists(const char *name) {
    return access(scratch_path(name).text, F_OK) == 0;
}

static void assert_hash_of_file(const char *hash, const char *name) {
    size_t size;
    char *bytes = read_scratch(name, &size), want[33];
    XXH128_hash_t sum = XXH3_128bits(bytes, size);
    snprintf(want, sizeof want, "%016llx%016llx", (unsigned long long)sum.high64,
             (unsigned long long)sum.low64);
    assert_string_equal(hash, want);
    ls_free(bytes);
}

static void flags_reproduce_the_run_recorded_from_pytorch(void **state) {
    (void)state;
    json_t *recorded = load_recording("bert-classifier/training.json");
    json_t *run = object_of(run_lockstep(TRAIN, "--eval=train.jsonl", "--out=model", "--json",
                                         "--task=classify", "--batch-size=8", "--max-steps=30", "--lr=2e-3",
                                         "--warmup-steps=3", "--weight-decay=0.01", "--max-grad-norm=1",
                                         "--optimizer=adamw", "--schedule=linear", "--dropout=0",
                                         "--sampler=sequential", "--precision=f32", "--device=cpu"));
    assert_int_equal(number_at(run, "steps"), 30);
    assert_int_equal(number_at(run, "samples"), 220);
    assert_true(number_at(run, "tokens") > 220 && number_at(run, "seconds") > 0);
    assert_float_equal(number_at(run, "loss"),
                       json_number_value(json_array_get(json_object_get(recorded, "losses"), 29)), 1e-3);
    assert_hash_of_file(string_at(run, "weights_hash"), "model/model.safetensors");
    assert_true(scratch_exists("model/run.json") && scratch_exists("model/metrics.csv"));

    json_t *again = object_of(run_lockstep("eval", "--model=model", "train.jsonl", "--json"));
    assert_true(json_equal(again, json_object_get(run, "eval")));
    json_decref(again);
    json_decref(run);
    json_decref(recorded);
}

static json_t *hash_with(const char *flag) {
    json_t *run = object_of(
        run_lockstep(TRAIN, "--out=varied", "--overwrite", "--json", "--epochs=2", "--batch-size=12", flag));
    json_t *hash = json_incref(json_object_get(run, "weights_hash"));
    json_decref(run);
    return hash;
}

static void recipe_flags_change_the_weights_and_layout_flags_do_not(void **state) {
    (void)state;
    static const char *const layout[] = {"--threads=3",
                                         "--micro-batch=4",
                                         "--no-fuse",
                                         "--recompute",
                                         "--max-memory=1G",
                                         "--checkpoint-every=3",
                                         "--checkpoint-interval=0:00:00"};
    static const char *const recipe[] = {"--seed=7",
                                         "--epochs=1",
                                         "--group-size=2",
                                         "--max-length=8",
                                         "--schedule=cosine",
                                         "--weight-decay=0.3",
                                         "--dropout=0.3",
                                         "--max-grad-norm=0.01",
                                         "--sampler=balanced",
                                         "--sampler=bucketed",
                                         "--subset=subset.txt",
                                         "--eval-fraction=0.2",
                                         "--class-weight=praise=2",
                                         "--label-smoothing=0.1",
                                         "--freeze=embeddings",
                                         "--lr-for=layer.1=0",
                                         "--weight-decay-for=bias=0.5",
                                         "--layer-decay=0.5",
                                         "--beta2=0.9",
                                         "--max-grad-value=1e-4",
                                         "--schedule=step",
                                         "--precision=bf16"};
    write_scratch("subset.txt", "\xEF\xBB\xBF"
                                "3\r\n 1 \r\n\r\n22\r\n2\r\n");
    json_t *usual = hash_with("--threads=1");
    for (size_t i = 0; i < LS_COUNT(layout) + LS_COUNT(recipe); i++) {
        const char *flag = i < LS_COUNT(layout) ? layout[i] : recipe[i - LS_COUNT(layout)];
        json_t *hash = hash_with(flag);
        if ((bool)json_equal(hash, usual) != (i < LS_COUNT(layout)))
            fail_msg("%s", flag);
        json_decref(hash);
    }
    json_decref(usual);
}

static void the_evaluation_file_may_order_its_columns_differently(void **state) {
    (void)state;
    write_scratch("first.csv", "text,label\ngood film,a\nbad book,b\n");
    write_scratch("second.csv", "label,id,text\na,1,good food\nb,2,bad day\nb,3,so dull\n");
    const outcome *result = assert_succeeds(
        run_lockstep("train", "--model", CLASSIFIER, "--train=first.csv", "--eval=second.csv",
                     "--text-column=1", "--label-column=2", "--out=ordered", "--max-steps=1"));
    assert_contains(result->out, " of 3)\n");
    assert_contains(result->err, "Recipe: 1 epoch (1 step), batch size 32");
}

static void assert_refused_early(const outcome *result, const char *words) {
    assert_null(strstr(assert_refused(result, 2, words)->err, "Recipe"));
    assert_false(scratch_exists("never"));
}

static void bad_input_is_refused_before_training(void **state) {
    (void)state;
    write_scratch("unlabelled.csv", "text,label\ngood,a\nbad,\nfine,b\n");
    write_scratch("novel.csv", "text,label\ngood,rumour\n");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--label-column=mood"), "no column \"mood\"");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--text-column=text", "--text-column=label"),
                         "both the text and the label");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--train=unlabelled.csv"), "line 3");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--eval=novel.csv"), "rumour");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--eval=absent.csv"), "absent.csv");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--train=-", "--eval=-"), "standard input");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--task=seq2seq"), "seq2seq");
    write_scratch("far.txt", "1\n45\n");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--subset=far.txt"), "far.txt, line 2");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--sampler=weighted"), "--weight-column");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--class-weight=3"), "NAME=0.5");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--max-time=1:30"), "1:30:00");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--max-memory=800"), "with its unit");
    assert_refused_early(run_lockstep(TRAIN, "--out=never", "--max-memory=2M"), "this run needs");
    assert_refused_early(run_lockstep(TRAIN, "--out=novel.csv/model"), "novel.csv");

    const outcome *result =
        run_lockstep(TRAIN, "--out=skipped", "--train=unlabelled.csv", "--skip-bad-rows", "--max-steps=1");
    assert_contains(assert_succeeds(result)->err, "skipped 1 bad row\n");
}

static void a_model_is_replaced_only_when_asked(void **state) {
    (void)state;
    json_t *run = object_of(run_lockstep(TRAIN, "--out=kept", "--max-steps=1", "--json"));
    assert_refused_early(run_lockstep(TRAIN, "--out=kept", "--max-steps=2"), "--overwrite");
    assert_hash_of_file(string_at(run, "weights_hash"), "kept/model.safetensors");
    json_decref(run);
}

static void warnings_survive_quiet(void **state) {
    (void)state;
    write_scratch("cased.csv", "text,label\ngood,Spam\nbad,spam\n");
    const outcome *result =
        assert_succeeds(run_lockstep(TRAIN, "--train=cased.csv", "--out=cased", "--max-steps=1", "--quiet"));
    assert_contains(result->err, "Spam");
    for (const char *line = result->err; *line; line += strcspn(line, "\n") + 1)
        assert_memory_equal(line, "lockstep: warning: ", 19);
}

static void predict_and_eval_read_the_columns_of_the_training(void **state) {
    (void)state;
    write_scratch("mail.csv", "Export\nSubject,Complaint,Team,text\nhi,good film,a,x\nho,bad book,b,y\n");
    const outcome *result =
        run_lockstep(TRAIN, "--train=mail.csv", "--out=mail", "--max-steps=1", "--text-column=Subject",
                     "--text-column=Complaint", "--label-column=Team");
    assert_contains(assert_succeeds(result)->err, "2 samples in 2 classes");
    assert_contains(assert_succeeds(run_lockstep("eval", "--model=mail", "mail.csv"))->err,
                    "\"Subject\" + \"Complaint\", labels from \"Team\"\n");
    assert_contains(
        assert_succeeds(run_lockstep("predict", "--model=mail", "mail.csv", "--text-column=4"))->err,
        "column \"text\"\n");

    write_scratch("joined.txt", "hi good film\n");
    json_t *want = parse_lines(assert_succeeds(run_lockstep("predict", "--model=mail", "joined.txt"))->out);
    write_scratch("new", "Complaint,Subject\ngood film,hi\n");
    launch piped = {ARGUMENTS("predict", "--model=mail", "-"),
                    .input = open(scratch_path("new").text, O_RDONLY)};
    json_t *got = parse_lines(assert_succeeds(command_wait(command_start(piped)))->out);
    assert_true(json_equal(got, want));
    json_decref(got);
    json_decref(want);

    write_scratch("other.csv", "text\ngood film\n");
    result = assert_succeeds(run_lockstep("predict", "--model=mail", "other.csv"));
    assert_contains(result->err, "no column \"Subject\"");
    assert_contains(result->err, "text from column \"text\"");
}

static void empty_texts_and_malformed_labels_are_reported(void **state) {
    (void)state;
    write_scratch("some.csv", "text,label\ngood,a\n,b\n ,a\n");
    assert_contains(
        assert_succeeds(run_lockstep(TRAIN, "--train=some.csv", "--out=some", "--max-steps=1"))->err,
        "2 empty texts, first at line 3");
    write_scratch("all.csv", "text,label\n,a\n,b\n");
    assert_refused_early(run_lockstep(TRAIN, "--train=all.csv", "--out=never"), "every text");
    write_scratch("none.json", "[]");
    assert_refused_early(run_lockstep(TRAIN, "--train=none.json", "--out=never"), "is empty");
    write_scratch("multi.jsonl", "{\"text\":\"x\",\"label\":\"[1]\"}\n{\"text\":\"y\",\"label\":{}}\n");
    assert_refused_early(run_lockstep(TRAIN, "--train=multi.jsonl", "--out=never"),
                         "line 2: the label \"{}\" in column \"label\" is neither a label nor a list");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_reproduce_the_run_recorded_from_pytorch),
        cmocka_unit_test(recipe_flags_change_the_weights_and_layout_flags_do_not),
        cmocka_unit_test(the_evaluation_file_may_order_its_columns_differently),
        cmocka_unit_test(bad_input_is_refused_before_training),
        cmocka_unit_test(a_model_is_replaced_only_when_asked),
        cmocka_unit_test(warnings_survive_quiet),
        cmocka_unit_test(predict_and_eval_read_the_columns_of_the_training),
        cmocka_unit_test(empty_texts_and_malformed_labels_are_reported),
    };
    return cmocka_run_group_tests(tests, write_training_file, NULL);
}
