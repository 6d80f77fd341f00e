/* What only the command reads. Here are a job's journal and stamp, the errors for `flaky` and the logs for
 * `diff`; settings.c and children.c have the rest. */
#include "diff/parting.h"
#include "flaky/errors.h"
#include "fuzz/fuzz.h"
#include "job_recipe.h"
#include "journal.h"
#include "stamp.h"

#include <fcntl.h>
#include <sys/xattr.h>

/* Gives each line the checksum that lets it be parsed. */
static void seal_lines(const fuzz_input *given) {
    FILE *file = fopen(given->file.text, "we");
    assert_non_null(file);
    const char *end = given->body.data + given->body.size;
    for (const char *line = given->body.data, *stop; (stop = memchr(line, '\n', (size_t)(end - line)));
         line = stop + 1) {
        const char *content = stop - line > DIGEST_DIGITS ? line + DIGEST_DIGITS + 1 : line;
        fprintf(file, "%s ", digest_of(content, (size_t)(stop - content)).text);
        fwrite(content, 1, (size_t)(stop + 1 - content), file);
    }
    fclose(file);
}

static void read_journal(const fuzz_input *given) {
    for (int pass = 0; pass < 2; pass++) {
        journal log;
        mark next;
        journal_open(&log, strdup(given->file.text), "the output");
        json_t *heading = journal_heading(&log), *now = json_pack("{si sn}", "--max-length", 1, "--prompt");
        buffer changes = {0};
        job_recipe_add_changes(&changes, json_object_get(heading, "recipe"), now);
        buffer_free(&changes);
        json_decref(now);
        json_decref(heading);
        while (journal_next(&log, &next))
            FUZZ_CHECK(next.journal_size <= log.size);
        journal_remove(&log);
        seal_lines(given);
    }
}

static void read_errors(const fuzz_input *given) {
    reported_errors all = {0};
    observations_init(&all.seen);
    for (size_t run = 0; run < FEWEST_TOLERANCE_RUNS; run++)
        errors_read(&all, given->file.text, run, 1);
    json_decref(errors_conclude(&all, 0.01));
    errors_free(&all);
}

static void read_logs(const fuzz_input *given) {
    json_decref(find_parting(given->folder.text, fixture_path("stored/finished").text));
}

/* Some file systems have no attributes. */
static void read_stamp(const fuzz_input *given) {
    stamp made;
    int fd = open(given->file.text, O_RDONLY | O_CLOEXEC);
    if (fsetxattr(fd, "user.lockstep.job", given->body.data, given->body.size, 0) == 0 &&
        stamp_read(fd, &made))
        FUZZ_CHECK(*made.output.text);
    close(fd);
}

static bool accepts(const fuzz_input *given) {
    if (fuzz_name_has(given, ".json") || fuzz_name_has(given, "output"))
        return fuzz_child_output_accepted(given);
    void (*reader)(const fuzz_input *) = fuzz_name_has(given, "progress")  ? read_journal
                                         : fuzz_name_has(given, "stamp")   ? read_stamp
                                         : fuzz_name_has(given, "errors")  ? read_errors
                                         : fuzz_name_has(given, "metrics") ? read_logs
                                                                           : NULL;
    return reader ? fuzz_survives(reader, given) : fuzz_settings_accepted(given);
}

const fuzz_target fuzz_command = {
    .name = "command",
    .accepts = accepts,
    .seeds = (const fuzz_seeds[]){{"stored/job", "*-progress"},
                                  {"stored/finished", "metrics.csv"},
                                  {"stored", "{stamp.txt,finished/run.json,paused/run.json}"},
                                  {0}}};
