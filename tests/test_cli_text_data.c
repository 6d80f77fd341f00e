/* How the command reads data for the tasks that write text. */
#include "support/command.h"

#include <unistd.h>

#define FIXTURE LS_FIXTURES "/architectures/gpt2"
#define GPT2 "gpt2"

static int make_model(void **state) {
    (void)state;
    json_t *config = json_load_file(FIXTURE "/config.json", 0, NULL);
    json_object_set_new(config, "architectures", json_pack("[s]", "GPT2LMHeadModel"));
    write_scratch(GPT2 "/config.json", "");
    int failed = json_dump_file(config, scratch_path(GPT2 "/config.json").text, 0);
    json_decref(config);
    return failed || symlink(FIXTURE "/tokenizer.json", scratch_path(GPT2 "/tokenizer.json").text) ||
           symlink(FIXTURE "/tokenizer_config.json", scratch_path(GPT2 "/tokenizer_config.json").text) ||
           symlink(FIXTURE "/model.safetensors", scratch_path(GPT2 "/model.safetensors").text);
}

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
    assert_contains(
        assert_succeeds(run_lockstep("train", "--model", LS_FIXTURES "/seq2seq/t5", "--train", "pairs.csv",
                                     "--prompt", "in short: ", "--max-steps", "1", "--out", "t5"))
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_file_is_one_document_with_its_blank_lines),
        cmocka_unit_test(a_decoder_keeps_its_task_unless_the_data_has_labels),
        cmocka_unit_test(seq2seq_finds_its_columns_and_keeps_its_prompt),
    };
    return cmocka_run_group_tests(tests, make_model, NULL);
}
