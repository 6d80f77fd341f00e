/* How the command reads data for the tasks that write text. */
#include "support/command.h"
#include "support/models.h"

#include <lockstep/table.h>

static const char GPT2[] = LS_FIXTURES "/architectures/gpt2";
static const char T5[] = LS_FIXTURES "/seq2seq/t5";
static const char LLAMA[] = LS_FIXTURES "/architectures/llama";

static void a_text_file_is_one_document_with_its_blank_lines(void **state) {
    (void)state;
    write_scratch("book.txt", "a\tb\r\n\r\n  \r\nthe cat, the dog\r\n");
    write_scratch("book.jsonl", "{\"text\": \"a\\tb\\n\\n  \\nthe cat, the dog\\n\"}\n");
    char *wanted =
        ls_format("%s", assert_succeeds(run_lockstep("eval", "--model", GPT2, "book.jsonl", "--json"))->out);
    const outcome *result = assert_succeeds(run_lockstep("eval", "--model", GPT2, "book.txt", "--json"));
    assert_contains(wanted, "perplexity");
    assert_string_equal(result->out, wanted);
    assert_null(strstr(result->err, "blank"));
    ls_free(wanted);
}

static void a_decoder_keeps_its_task_unless_the_data_has_labels(void **state) {
    (void)state;
    write_scratch("texts.csv", "id,text\n1,the cat sat\n2,the dog ran\n");
    write_scratch("labelled.csv", "text,label\nthe cat sat,a\nthe dog ran,b\n");
    assert_succeeds(
        run_lockstep("train", "--model", GPT2, "--train", "texts.csv", "--max-steps", "1", "--out", "lm"));
    assert_contains(assert_succeeds(run_lockstep("predict", "--model", "lm", "texts.csv"))->out,
                    "\"perplexity\"");
    assert_succeeds(run_lockstep("train", "--model", GPT2, "--train", "labelled.csv", "--max-steps", "1",
                                 "--out", "classifier"));
    assert_contains(assert_succeeds(run_lockstep("predict", "--model", "classifier", "texts.csv"))->out,
                    "\"label\"");
    assert_refused(run_lockstep("eval", "--model", "lm", "labelled.csv", "--label-column", "label"), 2,
                   "takes no --label-column");
}

static void seq2seq_finds_its_columns_and_keeps_its_prompt(void **state) {
    (void)state;
    write_scratch("pairs.csv", "id,summary,article\n1,a cat,the cat sat down\n2,a dog,the dog ran off\n");
    assert_contains(assert_succeeds(run_lockstep("train", "--model", T5, "--train", "pairs.csv", "--prompt",
                                                 "in short: ", "--max-steps", "1", "--out", "t5"))
                        ->err,
                    "text from column \"article\", targets from \"summary\"");
    char *wanted =
        ls_format("%s", assert_succeeds(run_lockstep("eval", "--model", "t5", "pairs.csv", "--json"))->out);
    assert_string_equal(wanted,
                        assert_succeeds(run_lockstep("eval", "--model", "t5", "pairs.csv", "--json",
                                                     "--prompt", "in short: ", "--label-column", "summary"))
                            ->out);
    assert_string_not_equal(
        wanted,
        assert_succeeds(run_lockstep("eval", "--model", "t5", "pairs.csv", "--json", "--prompt", ""))->out);
    ls_free(wanted);
    write_scratch("new.csv", "id,article\n1,\n2,the cat\n");
    assert_contains(
        assert_succeeds(run_lockstep("predict", "--model", "t5", "new.csv", "--max-new-tokens", "3"))->out,
        "{\"text\": null}\n{\"text\": \"");
}

static void a_document_may_be_one_line_past_the_limit_of_a_record(void **state) {
    (void)state;
    size_t size = 17 << 20;
    char *text = ls_alloc(size + 2, 1);
    for (size_t at = 0; at + 3 <= size; at += 3) /* so that characters straddle the pieces that are read */
        memcpy(text + at, "\u20AC", 4);
    write_scratch("line.txt", text);
    ls_table_options options;
    ls_table_options_init(&options, sizeof options);
    options.whole_text = true;
    ls_table *table;
    const ls_text *fields;
    assert_ok(ls_table_open(&table, scratch_path("line.txt").text, &options));
    assert_ok(ls_table_next(table, &fields));
    assert_true(fields[0].size == strlen(text) && memcmp(fields[0].data, text, fields[0].size) == 0);
    assert_ok(ls_table_next(table, &fields));
    assert_null(fields);
    ls_table_close(table);
    ls_free(text);
}

static void a_documents_bad_line_is_named_or_left_out(void **state) {
    (void)state;
    write_scratch("good.txt", "the cat\nthe dog\n");
    write_scratch("bad.txt", "\xEF\xBB\xBFthe cat\r\nno\xFF\r\nthe dog\r\n\xFF");
    assert_refused(run_lockstep("eval", "--model", GPT2, "bad.txt"), 2, "bad.txt, line 2: not valid UTF-8");
    char *wanted = ls_format("%s", assert_succeeds(run_lockstep("eval", "--model", GPT2, "good.txt"))->out);
    assert_string_equal(
        assert_succeeds(run_lockstep("eval", "--model", GPT2, "bad.txt", "--skip-bad-rows"))->out, wanted);
    ls_free(wanted);
}

static void a_language_model_says_that_it_leaves_answers_unread(void **state) {
    (void)state;
    write_scratch("answers.csv", "input,output\nthe cat,sat down\nthe dog,ran off\n");
    assert_contains(assert_succeeds(run_lockstep("eval", "--model", GPT2, "answers.csv"))->err,
                    "does not read column \"output\"");
    const outcome *joined = run_lockstep("eval", "--model", GPT2, "answers.csv", "--text-column", "input",
                                         "--text-column", "output");
    assert_null(strstr(assert_succeeds(joined)->err, "does not read"));
}

static void short_sources_do_not_cut_what_predict_writes(void **state) {
    (void)state;
    ls_path folder = copy_fixture("seq2seq/t5", "short");
    change_json(folder.text, "tokenizer_config.json", "{\"model_max_length\": 4}");
    write_scratch("source.txt", "a\n");
    json_t *whole =
        parse_lines(assert_succeeds(run_lockstep("generate", "--model", "short", "source.txt"))->out);
    json_t *predicted =
        parse_lines(assert_succeeds(run_lockstep("predict", "--model", "short", "source.txt"))->out);
    const char *start = string_at(json_array_get(whole, 0), "text");
    assert_true(json_array_size(json_object_get(json_array_get(whole, 0), "ids")) > 8);
    assert_int_equal(strncmp(string_at(json_array_get(predicted, 0), "text"), start, strlen(start)), 0);
    json_decref(whole);
    json_decref(predicted);

    change_json(folder.text, "generation_config.json", "{\"eos_token_id\": null}");
    assert_contains(assert_succeeds(run_lockstep("predict", "--model", "short", "source.txt"))->err,
                    "had not ended after 1024 tokens");
}

static void training_keeps_a_chat_template_that_has_its_own_file(void **state) {
    (void)state;
    copy_fixture("architectures/gpt2", "chat");
    write_scratch("chat/chat_template.jinja", "{{ messages }}\n");
    write_scratch("talk.txt", "the cat\n");
    assert_succeeds(run_lockstep("train", "--model", "chat", "--train", "talk.txt", "--max-steps", "1",
                                 "--out", "tuned"));
    json_t *config = json_load_file(scratch_path("tuned/tokenizer_config.json").text, 0, NULL);
    assert_string_equal(string_at(config, "chat_template"), "{{ messages }}\n");
    json_decref(config);
}

static void lora_refuses_a_language_head_that_it_would_leave_random(void **state) {
    (void)state;
    write_scratch("classes.csv", "text,label\nthe cat sat,a\nthe dog ran,b\n");
    assert_succeeds(run_lockstep("train", "--model", LLAMA, "--train", "classes.csv", "--max-steps", "1",
                                 "--out", "headless"));
    assert_refused(run_lockstep("train", "--model", "headless", "--task", "lm", "--train", "classes.csv",
                                "--lora-rank", "2", "--out", "adapted"),
                   2, "has no lm_head.weight");
}

static void seq2seq_warns_if_targets_lack_the_end_token(void **state) {
    (void)state;
    write_scratch("pair.csv", "source,target\nthe cat sat down,a cat\n");
    ls_path folder = copy_fixture("seq2seq/t5", "bare");
#define TRAIN "train", "--model", "bare/config.json", "--train", "pair.csv", "--out", "fresh", "--overwrite"
    assert_null(strstr(assert_succeeds(run_lockstep(TRAIN))->err, "where to stop"));
    change_json(folder.text, "config.json", "{\"eos_token_id\": 5}");
    assert_contains(assert_succeeds(run_lockstep(TRAIN))->err, "will not learn where to stop");
#undef TRAIN
}

static void generating_and_training_again_keep_the_prompt_and_generating_the_column(void **state) {
    (void)state;
    write_scratch("named.csv", "before,after\nthe cat sat down,a cat\nthe dog ran off,a dog\n");
#define TRAIN "train", "--train", "named.csv", "--max-steps", "1"
    assert_succeeds(run_lockstep(TRAIN, "--model", T5, "--prompt", "in short: ", "--out", "first"));
    assert_succeeds(run_lockstep(TRAIN, "--model", "first", "--out", "second"));
#undef TRAIN
#define GENERATE "generate", "--model", "second", "named.csv", "--max-new-tokens", "3"
    char *wanted = ls_format(
        "%s",
        assert_succeeds(run_lockstep(GENERATE, "--prompt", "in short: ", "--text-column", "before"))->out);
    assert_string_equal(assert_succeeds(run_lockstep(GENERATE))->out, wanted);
    assert_string_not_equal(assert_succeeds(run_lockstep(GENERATE, "--prompt", ""))->out, wanted);
#undef GENERATE
    ls_free(wanted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_file_is_one_document_with_its_blank_lines),
        cmocka_unit_test(a_decoder_keeps_its_task_unless_the_data_has_labels),
        cmocka_unit_test(seq2seq_finds_its_columns_and_keeps_its_prompt),
        cmocka_unit_test(a_document_may_be_one_line_past_the_limit_of_a_record),
        cmocka_unit_test(a_documents_bad_line_is_named_or_left_out),
        cmocka_unit_test(a_language_model_says_that_it_leaves_answers_unread),
        cmocka_unit_test(short_sources_do_not_cut_what_predict_writes),
        cmocka_unit_test(training_keeps_a_chat_template_that_has_its_own_file),
        cmocka_unit_test(lora_refuses_a_language_head_that_it_would_leave_random),
        cmocka_unit_test(seq2seq_warns_if_targets_lack_the_end_token),
        cmocka_unit_test(generating_and_training_again_keep_the_prompt_and_generating_the_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
