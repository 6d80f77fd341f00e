/* The records and the output of the programs that `verify` and `parity` run. None is started: a stand-in
 * leaves behind what one would. */
#include "commands/commands.h"
#include "diff/comparison.h"
#include "fuzz/fuzz.h"
#include "parity/shell.h"
#include "parity/summary.h"
#include "report.h"
#include "verify/layouts.h"
#include "verify/replay.h"
#include "verify/survey.h"

#define FINISHED LS_FIXTURES "/stored/finished"

static struct {
    ls_text output;
    int status;
    const char *folder, *next_folder; /* what a run leaves in its --out */
} child;

void __wrap_children_begin(void (*clean_up)(void));
void __wrap_children_begin(void (*clean_up)(void)) {
    (void)clean_up;
}

/* The real one would copy a pipe or a device that a record names. */
char *__wrap_workshop_lasting_input(const char *path);
char *__wrap_workshop_lasting_input(const char *path) {
    return strdup(path);
}

int __wrap_child_start(const child_request *request);
int __wrap_child_start(const child_request *request) {
    static ls_path log;
    unlink(log.text);
    assert_ok(ls_path_format(&log, "workshop%s", strrchr(request->log, '/')));
    log = scratch_file(log.text, child.output.data, child.output.size);
    const char *const *last = request->arguments;
    while (last[1])
        last++;
    if (word_is_flag(*last, "--out")) {
        const char *out = *last + strlen("--out=");
        unlink(out);
        FUZZ_CHECK(symlink(child.folder, out) == 0);
        child.folder = child.next_folder;
    }
    return 0;
}

ending __wrap_child_await(void);
ending __wrap_child_await(void) {
    return (ending){.kind = ENDING_EXITED, .code = child.status, .seconds = 1};
}

/* The script is the path of the record that it leaves. */
bool __wrap_shell_measure(shell_run *run, const char *script, const char *record_path, double limit_seconds);
bool __wrap_shell_measure(shell_run *run, const char *script, const char *record_path, double limit_seconds) {
    (void)limit_seconds;
    *run = (shell_run){.status = child.status << 8, .seconds = 1, .peak_bytes = 1};
    run->tail_size = LS_MIN(child.output.size, sizeof run->tail - 1);
    memcpy(run->tail, child.output.data, run->tail_size);
    return symlink(script, record_path) == 0;
}

static void compare_with_finished(const fuzz_input *given) {
    const char *varied[] = {"versions", "recipe", "layout", "data", "max-length", "config"};
    parity_settings asked = PARITY_DEFAULTS;
    asked.a = given->file.text;
    asked.b = FINISHED "/run.json";
    asked.confidence = "50%";
    asked.warmup = 0;
    asked.pairs = 2;
    asked.varied = (string_list){varied, LS_COUNT(varied)};
    asked.recorded_time = fuzz_name_has(given, "timed");
    comparison work = compare_commands(&asked);
    print_comparison(&work);
    print_json(comparison_to_json(&work));
    comparison_free(&work);
}

static ls_path run_of(const fuzz_input *given) {
    ls_path folder = given->file;
    *strrchr(folder.text, '/') = '\0';
    return folder;
}

static void replay(const fuzz_input *given) {
    const char *named = given->file.text;
    json_t *result = replay_run(&(verify_settings){.job = {&named, 1}});
    print_replay(result);
    print_json(result);
}

static user_job read_job(void) {
    static const char *const arguments[] = {"--model=m", "--train=t", "--threads=1", "--chunks", "2"};
    return user_job_read(&train_command, arguments, LS_COUNT(arguments));
}

static void survey(const fuzz_input *given) {
    const char *other = "--no-fuse";
    user_job job = read_job();
    json_t *record = json_load_file(given->file.text, 0, NULL);
    words suggested = layouts_suggest(&job, record);
    words_free(&suggested);
    json_decref(record);
    json_t *result = survey_layouts(&job, &(verify_settings){.layouts = {&other, 1}});
    print_survey(result);
    print_json(result);
    user_job_free(&job);
}

/* The body is the text of a --layout, and then what a failing run prints. */
static void fail_under_layout(const fuzz_input *given) {
    char *text = ls_copy_string(given->body.data, given->body.size);
    text[strcspn(text, "\n")] = '\0';
    user_job job = read_job();
    layout way = layout_read(&job, text);
    attempt result = workshop_run(&way.before, &job.recipe, 0);
    FUZZ_CHECK(!result.succeeded && *result.why);
    free(result.why);
    layout_free(&way);
    user_job_free(&job);
    ls_free(text);
}

static void diff(const fuzz_input *given) {
    json_t *found = compare_paths(run_of(given).text, FINISHED, NULL);
    print_diff(found, false);
    print_json(found);
}

static bool survives_with(void (*work)(const fuzz_input *), const fuzz_input *given, const char *first,
                          const char *later) {
    child.folder = first;
    child.next_folder = later;
    return fuzz_survives(work, given);
}

bool fuzz_child_output_accepted(const fuzz_input *given) {
    static bool is_open;
    if (!is_open) {
        setenv("TMPDIR", scratch_path("").text, 1);
        workshop_open(scratch_path("workshop").text);
        is_open = true;
    }
    bool fails = fuzz_name_has(given, "output");
    child.status = fails ? 127 : 0;
    child.output = fails ? given->body : text_of("");
    if (fails)
        return fuzz_survives(fail_under_layout, given) && !fuzz_survives(compare_with_finished, given);
    if (fuzz_name_has(given, "record"))
        return fuzz_survives(compare_with_finished, given);
    ls_path own = run_of(given);
    if (!fuzz_name_has(given, "finished"))
        return survives_with(survey, given, own.text, FINISHED) && fuzz_survives(diff, given);
    survives_with(replay, given, FINISHED, FINISHED);
    return survives_with(replay, given, own.text, own.text);
}
