/* Each task, from a file to a saved model and back. */
#include "support/command.h"

#include <stdio.h>

static const char ENCODER[] = LS_FIXTURES "/bert-embedder";

static const char *const WORDS[] = {"good", "bad", "film", "book", "day", "the", "man"};

static const char *word(size_t i) {
    return WORDS[i % LS_COUNT(WORDS)];
}

static FILE *create(const char *name, const char *header) {
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    fputs(header, file);
    return file;
}

static int write_files(void **state) {
    (void)state;
    FILE *pairs = create("pairs.csv", "hypothesis,label,premise\n"), *scored = create("scored.csv", ""),
         *lists = create("lists.jsonl", ""), *joined = create("joined.csv", "text,topics\n"),
         *conll = create("words.conll", ""), *words = create("words.jsonl", ""),
         *triples = create("triples.tsv", "query\tpositive\tnegative_1\tnegative_2\n");
    for (size_t i = 0; i < 14; i++) {
        const char *a = word(i), *b = word(i / 2 + 1), *c = word(3 * i + 2);
        fprintf(pairs, "%s %s,%s,%s %s\n", a, b, i % 2 ? "yes" : "no", c, a);
        fprintf(scored, "A %s %s is %zu.,The %s was %s %zu.,%g\n", a, b, i, c, a, i, (double)i / 4);
        fprintf(lists, "{\"text\": \"%s %s\", \"labels\": [%s]}\n", a, b,
                i % 3 == 0   ? ""
                : i % 3 == 1 ? "\"x\""
                             : "\"x\", \"y\"");
        fprintf(joined, "%s %s,%s\n", a, b, i % 3 == 0 ? "" : i % 3 == 1 ? "x" : "x | y");
        fprintf(conll, "%s\tB-A\n%s\tI-A\n%s\t%s\n\n", a, b, c, i % 2 ? "O" : "B-B");
        fprintf(words, "{\"tokens\": [\"%s\", \"%s\", \"%s\"], \"ner_tags\": [\"B-A\", \"I-A\", \"%s\"]}\n",
                a, b, c, i % 2 ? "O" : "B-B");
        fprintf(triples, "%s %zu\t%s %zu\t%s %s\t%s\n", a, i, b, i + 20, c, b, c);
    }
    FILE *files[] = {pairs, scored, lists, joined, conll, words, triples};
    for (size_t i = 0; i < LS_COUNT(files); i++)
        assert_int_equal(fclose(files[i]), 0);
    return 0;
}

static json_t *object_of(const outcome *result) {
    json_t *object = json_loads(assert_succeeds(result)->out, 0, NULL);
    assert_true(json_is_object(object));
    return object;
}

#define TRAIN(file, ...)                                                                                     \
    run_lockstep("train", "--model", ENCODER, "--train", file, "--eval", file, "--out=model", "--overwrite", \
                 "--json", "--max-steps=4", "--batch-size=4", "--group-size=1", "--lr=1e-3", __VA_ARGS__)

/* Returns what train printed. `choice` is how it names the columns. */
static json_t *train_reproducibly(const char *file, const char *task_flag, const char *choice,
                                  const char *metric) {
    const outcome *result = TRAIN(file, task_flag, "--threads=1");
    json_t *run = object_of(result);
    assert_contains(result->err, choice);
    number_at(json_object_get(run, "eval"), metric);

    json_t *other = object_of(TRAIN(file, task_flag, "--threads=3", "--micro-batch=1"));
    assert_string_equal(string_at(run, "weights_hash"), string_at(other, "weights_hash"));
    json_t *saved = object_of(run_lockstep("eval", "--model=model", file, "--json"));
    assert_true(json_equal(saved, json_object_get(run, "eval")));
    json_decref(saved);
    json_decref(other);
    return run;
}

/* Also releases both. */
static void assert_weights(json_t *run, json_t *other, bool same) {
    assert_int_equal(strcmp(string_at(run, "weights_hash"), string_at(other, "weights_hash")) == 0, same);
    json_decref(run);
    json_decref(other);
}

#define PREDICT(...) parse_lines(assert_succeeds(run_lockstep("predict", "--model=model", __VA_ARGS__))->out)

static void pairs_are_found_by_name_and_remembered(void **state) {
    (void)state;
    json_t *run = train_reproducibly(
        "pairs.csv", "--task=classify",
        "text from column \"premise\", paired with \"hypothesis\", labels from \"label\"", "accuracy");
    assert_true(json_is_null(json_object_get(run, "eval_before")));
    assert_weights(run, object_of(TRAIN("pairs.csv", "--text-column=1", "--pair-column=3")), false);

    write_scratch("new.csv", "premise,hypothesis\ngood film,bad book\n,\n");
    json_t *remembered = PREDICT("new.csv"),
           *named = PREDICT("new.csv", "--text-column=2", "--pair-column=1"),
           *swapped = PREDICT("new.csv", "--text-column=1", "--pair-column=2");
    assert_true(json_equal(remembered, named) && !json_equal(remembered, swapped));
    json_decref(remembered);
    json_decref(named);
    json_decref(swapped);

    write_scratch("single.csv", "text,label\ngood film,yes\n");
    assert_refused(run_lockstep("predict", "--model=model", "single.csv"), 2, "trained on pairs");
    assert_refused(run_lockstep("eval", "--model=model", "single.csv"), 2, "trained on pairs");
    assert_refused(TRAIN("pairs.csv", "--eval=single.csv"), 2, "the training data has pairs");
    assert_refused(TRAIN("pairs.csv", "--text-column=1", "--pair-column=1"), 2, "both the text and the pair");
}

static void label_sets_read_alike_as_arrays_and_as_split_fields(void **state) {
    (void)state;
    json_t *split =
        train_reproducibly("joined.csv", "--label-separator=|", "labels from \"topics\"", "micro_f1");
    assert_weights(split, train_reproducibly("lists.jsonl", "--task=classify", "multi-label", "micro_f1"),
                   true);

    write_scratch("json.csv", "text,labels\ngood,\"[\"\"it's\"\", \"\"y\"\"]\"\nbad,[]\nfilm,y\n");
    write_scratch("python.csv", "text,labels\ngood,\"[\"\"it's\"\", 'y']\"\nbad,[]\nfilm,['y']\n");
    json_t *run = object_of(TRAIN("json.csv", "--quiet"));
    assert_int_equal(json_array_size(json_object_get(json_object_get(run, "eval"), "classes")), 2);
    assert_weights(run, object_of(TRAIN("python.csv", "--quiet")), true);
    write_scratch("ids.csv", "text,labels\ngood,\"[3, 7]\"\nbad,[7]\n");
    write_scratch("numpy.csv", "text,labels\ngood,[3 7]\nbad,['7' '7']\n");
    run = object_of(TRAIN("ids.csv", "--task=multi-label"));
    assert_weights(run, object_of(TRAIN("numpy.csv", "--task=multi-label")), true);
    assert_null(strstr(assert_succeeds(TRAIN("ids.csv", "--task=classify"))->err, "multi-label"));

    write_scratch("hot.jsonl",
                  "{\"text\": \"a\", \"labels\": [2]}\n{\"text\": \"b\", \"labels\": [0, 1.0, 0]}\n");
    assert_refused(TRAIN("hot.jsonl", "--quiet"), 2,
                   "line 2: the label \"[0,1.0,0]\" in column \"labels\" looks like a flag");
}

static void the_threshold_decides_which_labels_are_given(void **state) {
    (void)state;
    assert_succeeds(TRAIN("lists.jsonl", "--quiet"));
    write_scratch("new.csv", "id,text\n1,good film\n2,\n");
    json_t *all = PREDICT("new.csv", "--threshold=0"),
           *labels = json_object_get(json_array_get(all, 0), "labels");
    assert_int_equal(json_array_size(labels), 2);
    assert_true(json_is_null(json_object_get(json_array_get(all, 1), "labels")));
    double high = number_at(json_array_get(labels, 0), "score"),
           low = number_at(json_array_get(labels, 1), "score");
    assert_true(high > low);

    char between[48];
    snprintf(between, sizeof between, "--threshold=%.9g", (high + low) / 2);
    json_t *some = PREDICT("new.csv", between);
    json_array_remove(labels, 1);
    assert_true(json_equal(some, all));
    json_decref(some);
    json_decref(all);

    assert_succeeds(run_lockstep("predict", "--model=model", "new.csv", "--threshold=1", "--keep-columns=id",
                                 "--out=out.csv"));
    char *csv = read_scratch("out.csv", NULL);
    assert_contains(csv, "id,labels,score_x,score_y\r\n1,,0.");
    assert_contains(csv, "\r\n2,,,\r\n");
    ls_free(csv);
}

static void predicted_values_give_the_loss_of_the_validation(void **state) {
    (void)state;
    json_t *run = train_reproducibly("scored.csv", "--task=regress",
                                     "\"1\", paired with \"2\", scores from \"3\"", "spearman");
    json_t *values = PREDICT("scored.csv");
    double squares = 0;
    for (size_t i = 0; i < 14; i++) {
        double error = number_at(json_array_get(values, i), "value") - (double)i / 4;
        squares += error * error;
    }
    assert_float_equal(squares / 14, number_at(json_object_get(run, "eval"), "loss"), 1e-5);
    json_decref(values);
    json_decref(run);

    write_scratch("blank.csv", "a,b,c\n,,1\n");
    assert_string_equal(
        run_lockstep("predict", "--model=model", "blank.csv", "--text-column=a", "--pair-column=b")->out,
        "{\"value\": null}\n");
    assert_refused(run_lockstep("predict", "--model=model", "scored.csv", "--top-k=2"), 2,
                   "is for the task regress");
    assert_refused(run_lockstep("train", "--model=model", "--train=scored.csv", "--text-column=1",
                                "--label-column=3", "--out=never"),
                   2, "give --task regress");
}

static void scores_are_read_as_spreadsheets_write_them(void **state) {
    (void)state;
    write_scratch("points.csv", "text,score\ngood,0.5\nbad,-1234.25\n");
    write_scratch("commas.csv", "text;score\ngood;0,5\nday;n/a\nbad;\u2212"
                                "1.234,25\n");
    assert_refused(TRAIN("commas.csv", "--task=regress"), 2,
                   "commas.csv, line 3: the score \"n/a\" in column \"score\" is not a number");
    json_t *run = object_of(TRAIN("points.csv", "--task=regress"));
    assert_weights(run, object_of(TRAIN("commas.csv", "--task=regress", "--skip-bad-rows")), true);
    write_scratch("subset.txt", "1\n2\n");
    assert_refused(TRAIN("commas.csv", "--task=regress", "--skip-bad-rows", "--subset=subset.txt"), 2,
                   "would shift them");
    write_scratch("bare.csv", "The film was good.;4,5\nThe book was bad.;1,5\nA man had a day.;2,0\n");
    assert_refused(TRAIN("bare.csv", "--task=regress"), 2, "--delimiter");
    assert_succeeds(TRAIN("bare.csv", "--task=regress", "--delimiter=;"));
    write_scratch("doubtful.csv", "text;score\ngood;2\nbad;1,234\n");
    assert_refused(TRAIN("doubtful.csv", "--task=regress"), 2, "line 3: the score \"1,234\"");
}

static void ids_and_negatives_are_never_taken_for_half_of_a_pair(void **state) {
    (void)state;
    write_scratch("ids.csv", "1,The film was good.,4.5\n2,The book was bad.,1.5\n3,A man had a day.,2.5\n");
    const outcome *result = assert_succeeds(TRAIN("ids.csv", "--task=regress", "--label-column=3"));
    assert_contains(result->err, "text from column \"2\", scores from \"3\"");
    assert_refused(TRAIN("ids.csv", "--task=embed"), 2, "on pairs of texts");
    write_scratch("answers.csv", "positive,negative\nthe good film,a bad book\nthe long day,a dull man\n");
    assert_refused(TRAIN("answers.csv", "--task=embed"), 2, "on pairs of texts");
}

static void tags_read_alike_from_conll_and_from_json(void **state) {
    (void)state;
    json_t *run = train_reproducibly("words.conll", "--task=tag", "tags from \"tags\"", "f1");
    assert_weights(run, train_reproducibly("words.jsonl", "--task=tag", "tags from \"ner_tags\"", "f1"),
                   true);

    write_scratch("ids.jsonl", "{\"tokens\": [\"good\", \"film\"], \"ner_tags\": [0, 1]}\n");
    assert_succeeds(run_lockstep("eval", "--model=model", "ids.jsonl"));
    write_scratch("short.jsonl", "{\"tokens\": [\"good\", \"film\"], \"tags\": [\"O\"]}\n");
    assert_refused(run_lockstep("eval", "--model=model", "short.jsonl"), 2,
                   "line 1: there are 2 words but 1 tag");
    write_scratch("broken.conll", "a B-A\n\nb O\nc I-A\n");
    assert_refused(run_lockstep("eval", "--model=model", "broken.conll"), 2, "broken.conll, line 4");
    assert_refused(TRAIN("words.conll", "--quiet"), 2, "--task tag");
    assert_refused(TRAIN("words.jsonl", "--text-column=tokens", "--label-column=2"), 2, "--task tag");
}

static void entities_have_offsets_in_characters(void **state) {
    (void)state;
    write_scratch("plain.conll", "good X\nfilm Y\n\nbad Y\nbook X\n"); /* so every word is an entity */
    assert_succeeds(TRAIN("plain.conll", "--task=tag"));
    write_scratch(
        "mixed.jsonl",
        "{\"tokens\": \"Zo\u00EB  day\"}\n{\"tokens\": [\"Zo\u00EB's\", \"a day\"]}\n{\"tokens\": []}\n");
    json_t *lines = PREDICT("mixed.jsonl"), *spans = json_array();
    for (size_t row = 0; row < json_array_size(lines); row++) {
        const json_t *entities = json_object_get(json_array_get(lines, row), "entities");
        for (size_t i = 0; i < json_array_size(entities); i++) {
            const json_t *entity = json_array_get(entities, i);
            assert_true(strchr("XY", *string_at(entity, "label")) && number_at(entity, "score") >= 0.5);
            json_array_append_new(spans, json_sprintf("%zu %s %g %g", row, string_at(entity, "text"),
                                                      number_at(entity, "start"), number_at(entity, "end")));
        }
    }
    json_t *want = json_pack("[ssss]", "0 Zo\u00EB 0 3", "0 day 5 8", "1 Zo\u00EB's 0 5", "1 a day 6 11");
    assert_true(json_equal(spans, want));
    assert_int_equal(json_array_size(lines), 3);
    json_decref(want);
    json_decref(spans);
    json_decref(lines);
}

static void embeddings_are_evaluated_before_and_after(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"scored.csv", "scores from \"3\"", "spearman"},
        {"triples.tsv", "negatives from \"negative_1\" and \"negative_2\"", "mrr"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        json_t *run = train_reproducibly(cases[i][0], "--task=embed", cases[i][1], cases[i][2]);
        json_t *untuned = object_of(run_lockstep("eval", "--model", ENCODER, cases[i][0], "--json"));
        assert_true(json_equal(untuned, json_object_get(run, "eval_before")));
        json_decref(untuned);

        assert_contains(assert_succeeds(TRAIN(cases[i][0], "--task=embed", "--out=paused", "--stop-after=2",
                                              "--overwrite"))
                            ->err,
                        "Before tuning");
        json_t *resumed = object_of(TRAIN(cases[i][0], "--task=embed", "--out=paused", "--resume"));
        assert_true(json_is_null(json_object_get(resumed, "eval_before")));
        assert_weights(run, resumed, true);
    }
    assert_refused(run_lockstep("predict", "--model=model", "scored.csv"), 2, "only makes embeddings");
}

static void every_flag_for_embeddings_changes_the_weights(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"scored.csv", "--max-score=9"},         {"scored.csv", "--label-column=none"},
        {"triples.tsv", "--prompt=a "},          {"triples.tsv", "--pair-prompt=a "},
        {"triples.tsv", "--similarity-scale=5"}, {"triples.tsv", "--negative-column=3"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        json_t *plain = object_of(TRAIN(cases[i][0], "--task=embed"));
        assert_weights(plain, object_of(TRAIN(cases[i][0], "--task=embed", cases[i][1])), false);
    }
    assert_refused(TRAIN("triples.tsv", "--negative-column=3"), 2, "is for the task embed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairs_are_found_by_name_and_remembered),
        cmocka_unit_test(label_sets_read_alike_as_arrays_and_as_split_fields),
        cmocka_unit_test(the_threshold_decides_which_labels_are_given),
        cmocka_unit_test(predicted_values_give_the_loss_of_the_validation),
        cmocka_unit_test(scores_are_read_as_spreadsheets_write_them),
        cmocka_unit_test(ids_and_negatives_are_never_taken_for_half_of_a_pair),
        cmocka_unit_test(tags_read_alike_from_conll_and_from_json),
        cmocka_unit_test(entities_have_offsets_in_characters),
        cmocka_unit_test(embeddings_are_evaluated_before_and_after),
        cmocka_unit_test(every_flag_for_embeddings_changes_the_weights),
    };
    return cmocka_run_group_tests(tests, write_files, NULL);
}
