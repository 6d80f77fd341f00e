/* What only the command reads: its flags, a job's journal, the errors for `flaky` and the logs for `diff`. */
#include "commands/commands.h"
#include "diff/parting.h"
#include "flaky/errors.h"
#include "fuzz/fuzz.h"
#include "journal.h"

enum {
    MOST_ARGUMENTS = 64
};

/* An argument on each line, for the command that the input's name ends with. Nothing is run. */
static void read_flags(const fuzz_input *input) {
    static const command *const commands[] = {&train_command, &generate_command, &embed_command,
                                              &flaky_command, &parity_command,   &diff_command};
    char *text = ls_copy_string(input->body.data, input->body.size), *rest = text;
    char *arguments[MOST_ARGUMENTS + 1] = {0};
    for (size_t i = 0; i < MOST_ARGUMENTS && rest && *rest; i++)
        arguments[i] = strsep(&rest, "\n");
    settings given;
    settings_init(&given);
    for (size_t i = 0; i < LS_COUNT(commands); i++)
        if (fuzz_name_has(input, commands[i]->name))
            flags_parse(commands[i], arguments, &given);
    free(given.parity.varied.items);
    settings_free(&given);
    ls_free(text);
}

/* Gives each line the checksum that lets it be parsed. */
static void seal_lines(const fuzz_input *input) {
    FILE *file = fopen(input->file.text, "we");
    assert_non_null(file);
    const char *end = input->body.data + input->body.size;
    for (const char *line = input->body.data, *stop; (stop = memchr(line, '\n', (size_t)(end - line)));
         line = stop + 1) {
        const char *content = stop - line > DIGEST_DIGITS ? line + DIGEST_DIGITS + 1 : line;
        fprintf(file, "%s ", digest_of(content, (size_t)(stop - content)).text);
        fwrite(content, 1, (size_t)(stop + 1 - content), file);
    }
    fclose(file);
}

static void read_journal(const fuzz_input *input) {
    for (int pass = 0; pass < 2; pass++) {
        journal log;
        mark next;
        journal_open(&log, strdup(input->file.text), "the output");
        json_decref(journal_heading(&log));
        while (journal_next(&log, &next))
            FUZZ_CHECK(next.journal_size <= log.size);
        journal_remove(&log);
        seal_lines(input);
    }
}

static void read_errors(const fuzz_input *input) {
    reported_errors all = {0};
    observations_init(&all.seen);
    for (size_t run = 0; run < FEWEST_TOLERANCE_RUNS; run++)
        errors_read(&all, input->file.text, run, 1);
    json_decref(errors_conclude(&all, 0.01));
    errors_free(&all);
}

static void read_logs(const fuzz_input *input) {
    json_decref(find_parting(input->folder.text, fixture_path("stored/finished").text));
}

static bool accepts(const fuzz_input *input) {
    return fuzz_survives(fuzz_name_has(input, "flags")      ? read_flags
                         : fuzz_name_has(input, "progress") ? read_journal
                         : fuzz_name_has(input, "errors")   ? read_errors
                                                            : read_logs,
                         input);
}

const fuzz_target fuzz_command = {
    "command", accepts,
    (const fuzz_seeds[]){{"stored/job", "*-progress"}, {"stored/finished", "metrics.csv"}, {0}}};
