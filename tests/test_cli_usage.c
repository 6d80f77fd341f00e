/* Help, flags, info and download. */
#include "support/command.h"

#include <lockstep/lockstep.h>

#include <stdio.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";

static void every_command_has_help_that_fits_a_terminal(void **state) {
    (void)state;
    static const char *const names[] = {"train",  "eval",     "predict", "embed", "tokenize",
                                        "parity", "download", "info",    "serve"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        assert_contains(assert_succeeds(run_lockstep("--help"))->out, names[i]);
        char *page = ls_format("%s", assert_succeeds(run_lockstep("help", names[i]))->out);
        assert_string_equal(assert_succeeds(run_lockstep(names[i], "--help"))->out, page);
        assert_contains(page, "Examples:");
        for (const char *line = page; *line; line += strcspn(line, "\n") + 1)
            assert_in_range(strcspn(line, "\n"), 0, 80);
        ls_free(page);
    }
}

static void help_gives_the_defaults_of_the_library(void **state) {
    (void)state;
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    char line[64];
    snprintf(line, sizeof line, "samples in a step (default: %d)", recipe.batch_size);
    const outcome *result = assert_succeeds(run_lockstep("train", "-h"));
    assert_contains(result->out, line);
    assert_null(strstr(result->out, "(default: -1"));
}

static void the_manual_page_and_the_completions_have_flags_defaults_and_choices(void **state) {
    (void)state;
    const char *page = assert_succeeds(run_lockstep("help", "--man"))->out;
    assert_contains(page, ".SH lockstep train\n");
    assert_contains(
        page, ".TP\n\\fB\\-\\-revision\\fR \\fIR\\fR\na branch, tag or commit on the hub (default: main)\n");
    assert_null(strstr(page, "\n'")); /* which roff would take for a request */

    static const char *const shells[] = {"--completion=bash", "--completion=zsh", "--completion=fish"};
    for (size_t i = 0; i < LS_COUNT(shells); i++) {
        const char *script = assert_succeeds(run_lockstep("help", shells[i]))->out;
        assert_contains(script, "batch-size");
        assert_contains(script, "adamw adam sgd lars lamb");
    }
    assert_refused(run_lockstep("help", "--completion", "csh"), 2, "takes bash, zsh or fish, not 'csh'");
    assert_refused(run_lockstep("help", "--completion"), 2, "--completion needs a value");
}

static void misspelt_names_get_a_hint(void **state) {
    (void)state;
    assert_refused(run_lockstep("trian"), 2, "did you mean train?");
    assert_refused(run_lockstep("version"), 2, "did you mean --version?");
    assert_refused(run_lockstep("train", "--epoch=3"), 2, "no flag --epoch; did you mean --epochs?");
    assert_refused(run_lockstep("train", "--batch_size", "3"), 2, "did you mean --batch-size?");
    assert_refused(run_lockstep("embed", "--lr", "1"), 2,
                   "embed has no flag --lr; see 'lockstep help embed'");
}

static void numbers_are_read_strictly(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"--epochs", "-1"},
        {"--lr", "-1"},
        {"--dropout", "-1"},
        {"--max-steps", "-1"},
        {"--lr", "nan"},
        {"--lr", "inf"},
        {"--lr", "1e999"},
        {"--lr", "0,5"},
        {"--lr", "0x1p3"},
        {"--lr", ""},
        {"--lr", "1e"},
        {"--batch-size", "0"},
        {"--batch-size", "1.5"},
        {"--batch-size", " 8"},
        {"--threads", "4294967297"},
        {"--seed", "-1"},
        {"--seed", "18446744073709551616"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        const outcome *result =
            assert_refused(run_lockstep("train", cases[i][0], cases[i][1]), 2, cases[i][0]);
        assert_contains(result->err, cases[i][1]);
    }
}

static void incomplete_command_lines_say_what_is_missing(void **state) {
    (void)state;
    assert_refused(run_lockstep("train", "--model", "m", "--train", "t.csv"), 2, "train needs --out");
    assert_refused(run_lockstep("embed", "--model", "m"), 2, "embed needs FILE");
    assert_refused(run_lockstep("embed", "--model", "--quiet", "a"), 2, "--model needs a value");
    assert_refused(run_lockstep("embed", "--model", "m", "a", "b"), 2, "unexpected argument 'b'");
    assert_refused(run_lockstep("embed", "--quiet=no"), 2, "--quiet takes no value");
    assert_refused(run_lockstep("embed", "--out="), 2, "--out cannot be empty");
    assert_refused(run_lockstep("embed", "--delimiter", ";;"), 2, "one ASCII character");
}

static void missing_files_and_models_are_bad_input(void **state) {
    (void)state;
    write_scratch("one.txt", "good\n");
    assert_refused(run_lockstep("predict", "--model", CLASSIFIER, "--", "--absent.csv"), 2, "--absent.csv");
    assert_refused(run_lockstep("predict", "--model", "./absent", "one.txt"), 2, "absent");
    assert_refused(run_lockstep("download", "nobody/nothing"), 2, "nobody/nothing");
}

static void messages_cannot_drive_the_terminal(void **state) {
    (void)state;
    const outcome *result = run_lockstep("a\033[2J\r\n\xC2\x9B\xE2\x80\xAE\xFF\xC3\xA9");
    assert_refused(result, 2, "'a\\x1b[2J\\x0d\\x0a\\u009b\\u202e\\xff\xC3\xA9'");
}

static void info_describes_the_build_and_a_model(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep("--version"))->out, ls_version());
    assert_contains(assert_succeeds(run_lockstep("info", "--model", CLASSIFIER))->out,
                    "praise, complaint, question");

    json_t *lines = parse_lines(assert_succeeds(run_lockstep("info", "--model", CLASSIFIER, "--json"))->out);
    const json_t *facts = json_array_get(lines, 0), *model = json_object_get(facts, "model");
    assert_int_equal(number_at(facts, "numerics_version"), ls_numerics_version());
    assert_true(number_at(facts, "threads") >= 1);
    assert_string_equal(string_at(model, "architecture"), "bert");
    assert_int_equal(number_at(model, "embedding_size"), 40);
    assert_int_equal(json_array_size(json_object_get(model, "labels")), 3);
    json_decref(lines);
}

static void download_prints_the_folder(void **state) {
    (void)state;
    assert_string_equal(assert_succeeds(run_lockstep("download", CLASSIFIER))->out,
                        LS_FIXTURES "/bert-classifier\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_has_help_that_fits_a_terminal),
        cmocka_unit_test(help_gives_the_defaults_of_the_library),
        cmocka_unit_test(the_manual_page_and_the_completions_have_flags_defaults_and_choices),
        cmocka_unit_test(misspelt_names_get_a_hint),
        cmocka_unit_test(numbers_are_read_strictly),
        cmocka_unit_test(incomplete_command_lines_say_what_is_missing),
        cmocka_unit_test(missing_files_and_models_are_bad_input),
        cmocka_unit_test(messages_cannot_drive_the_terminal),
        cmocka_unit_test(info_describes_the_build_and_a_model),
        cmocka_unit_test(download_prints_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
