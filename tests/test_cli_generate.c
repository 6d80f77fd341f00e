/* `lockstep generate`, as a user runs it. */
#include "support/command.h"
#include "support/models.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static const char GPT2[] = LS_FIXTURES "/architectures/gpt2";

#define GENERATE "generate", "--model", GPT2, "--threads=1"
#define SAMPLED GENERATE, "--max-new-tokens=30", "--temperature=2", "--top-k=100", "--seed=3", "--stop=e"

static json_t *lines_of(const outcome *result) {
    return parse_lines(assert_succeeds(result)->out);
}

static void a_prompt_is_continued_greedily(void **state) {
    (void)state;
    json_t *recorded = load_json(GPT2, "recorded.json");
    const char *prompt = string_at(recorded, "prompt");
    json_t *lines = lines_of(run_lockstep(GENERATE, "--prompt", prompt, "--max-new-tokens=40", "--json"));
    const json_t *result = json_array_get(lines, 0);
    assert_true(json_equal(json_object_get(result, "ids"), json_object_get(recorded, "greedy")));
    assert_string_equal(string_at(result, "ending"), "length");

    char *wanted = ls_format("%s\n", string_at(result, "text"));
    assert_string_equal(
        assert_succeeds(run_lockstep(GENERATE, "--prompt", prompt, "--max-new-tokens=40"))->out, wanted);
    ls_free(wanted);
    json_decref(lines);
    json_decref(recorded);
}

static void a_row_of_a_file_is_what_its_prompt_gives_alone(void **state) {
    (void)state;
    const char *const prompts[] = {"so: the cat", "so: ", "so: 12345678901234567890", "so: on"};
    write_scratch("rows.csv", "id,text\na,the cat\nb,\nc,12345678901234567890\nd,on\n");
    json_t *rows = lines_of(run_lockstep(SAMPLED, "--prompt=so: ", "rows.csv", "--keep-columns=id"));
    assert_int_equal(json_array_size(rows), LS_COUNT(prompts));
    for (size_t i = 0; i < LS_COUNT(prompts); i++) {
        json_t *row = json_array_get(rows, i);
        assert_int_equal(string_at(row, "id")[0], "abcd"[i]);
        json_object_del(row, "id");
        json_t *alone = lines_of(run_lockstep(SAMPLED, "--prompt", prompts[i], "--json", "--no-cache"));
        assert_true(json_equal(row, json_array_get(alone, 0)));
        json_decref(alone);
    }
    json_decref(rows);
}

static void a_prompt_past_the_limit_is_named(void **state) {
    (void)state;
    char *rows = ls_format("the cat\n%0129d\nsat\n", 0), *prompt = ls_format("%0129d", 0);
    write_scratch("long.txt", rows);
    const outcome *result = run_lockstep(GENERATE, "long.txt");
    assert_refused(result, 2, "the prompt is longer than the model's limit of 128 tokens");
    assert_contains(result->err, "long.txt");
    assert_contains(result->err, "line 2");
    json_t *lines = lines_of(run_lockstep(GENERATE, "long.txt", "--skip-bad-rows"));
    assert_int_equal(json_array_size(lines), 2);
    json_decref(lines);
    assert_contains(assert_succeeds(run_lockstep(GENERATE, "long.txt", "--max-length=100"))->err,
                    "1 text was cut");
    assert_refused(run_lockstep(GENERATE, "--prompt", prompt), 2, "--prompt: the prompt is longer");
    assert_contains(assert_succeeds(run_lockstep(GENERATE, "--prompt", prompt + 1))->err,
                    "no more positions");
    ls_free(rows);
    ls_free(prompt);
}

static void bad_usage_is_refused(void **state) {
    (void)state;
    assert_refused(run_lockstep(GENERATE), 2, "give --prompt TEXT, or a FILE");
    assert_refused(run_lockstep(GENERATE, "--prompt=a", "--out=a.jsonl"), 2, "need a FILE");
    assert_refused(run_lockstep(GENERATE, "--prompt=a", "--top-p=2"), 2, "from 0 to 1");
    assert_refused(run_lockstep(GENERATE, "--prompt=\xff"), 2, "UTF-8");
    const char encoder[] = LS_FIXTURES "/bert-classifier";
    assert_refused(run_lockstep("generate", "--model", encoder, "--prompt=a"), 2, "needs a language model");
}

#define ANY_BYTES GENERATE, "--prompt=a", "--temperature=1000", "--ignore-eos", "--max-new-tokens=120"

static size_t count_controls(const char *text, size_t size) {
    size_t count = 0;
    for (const unsigned char *at = (const void *)text, *end = at + size; at < end; at++)
        count += (*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0);
    return count;
}

static void a_terminal_gets_no_control_characters(void **state) {
    (void)state;
    size_t size;
    assert_succeeds(run_lockstep(ANY_BYTES));
    char *piped = read_scratch(".out", &size);
    assert_true(count_controls(piped, size) > 5);
    ls_free(piped);

    int reader = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_true(reader >= 0 && unlockpt(reader) == 0);
    char name[64], shown[4096] = "";
    assert_int_equal(ptsname_r(reader, name, sizeof name), 0);
    int terminal = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    struct termios modes;
    assert_int_equal(tcgetattr(terminal, &modes), 0);
    cfmakeraw(&modes); /* so that it adds no carriage returns */
    assert_int_equal(tcsetattr(terminal, TCSANOW, &modes), 0);
    assert_succeeds(command_wait(command_start((launch){ARGUMENTS(ANY_BYTES), .output = terminal})));
    size = 0;
    for (ssize_t got; (got = read(reader, shown + size, sizeof shown - 1 - size)) > 0;)
        size += (size_t)got;
    close(reader);
    assert_contains(shown, "\\x");
    assert_int_equal(count_controls(shown, size), 0);
}

static void a_closed_pipe_or_an_interrupt_ends_it_quietly(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    const outcome *result = command_wait(command_start((launch){ARGUMENTS(ANY_BYTES), .output = ends[1]}));
    assert_int_equal(result->signal, SIGPIPE);
    assert_string_equal(result->err, "");

    /* The results are more than a pipe holds, so the command is still running after the first. */
    char rows[2 * 400 + 1] = "", first;
    for (size_t i = 0; i + 1 < sizeof rows; i++)
        rows[i] = i % 2 ? '\n' : 'a';
    write_scratch("many.txt", rows);
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t child = command_start((launch){ARGUMENTS(ANY_BYTES, "many.txt", "--quiet"), .output = ends[1]});
    assert_int_equal(read(ends[0], &first, 1), 1);
    kill(child, SIGINT);
    result = command_wait(child);
    close(ends[0]);
    assert_int_equal(result->signal, SIGINT);
    assert_string_equal(result->err, "");
}

static void the_run_record_tells_recipe_from_layout(void **state) {
    (void)state;
    setenv("LOCKSTEP_RECORD", "record.json", 1);
    const outcome *result = run_lockstep(SAMPLED, "--prompt=a", "--no-cache");
    unsetenv("LOCKSTEP_RECORD");
    assert_succeeds(result);
    json_t *record = load_json(scratch_path("").text, "record.json");
    assert_true(number_at(json_object_get(record, "recipe"), "top_k") == 100);
    assert_true(json_is_false(json_object_get(json_object_get(record, "layout"), "cache")));
    json_decref(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_is_continued_greedily),
        cmocka_unit_test(a_row_of_a_file_is_what_its_prompt_gives_alone),
        cmocka_unit_test(a_prompt_past_the_limit_is_named),
        cmocka_unit_test(bad_usage_is_refused),
        cmocka_unit_test(a_terminal_gets_no_control_characters),
        cmocka_unit_test(a_closed_pipe_or_an_interrupt_ends_it_quietly),
        cmocka_unit_test(the_run_record_tells_recipe_from_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
