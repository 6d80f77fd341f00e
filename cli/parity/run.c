#include "parity/run.h"

#include "children.h"
#include "message.h"
#include "parity/shell.h"
#include "progress.h"
#include "record.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_RECORD = 1 << 20
};

/* A private folder that lasts for one run. Signals are held meanwhile, so that it is never left behind. */
typedef struct mailbox {
    char *folder;
    buffer file;
} mailbox;

static void mailbox_open(mailbox *box) {
    *box = (mailbox){.folder = make_work_folder(NULL, "lockstep-parity")};
    buffer_printf(&box->file, "%s/record.json", box->folder);
}

/* Returns the record, or else NULL with `problem` filled in if there is something else in its place. */
static json_t *mailbox_read(const mailbox *box, buffer *problem) {
    struct stat file;
    if (stat(box->file.data, &file) != 0)
        return NULL;
    if (!S_ISREG(file.st_mode) || file.st_size > LARGEST_RECORD) {
        buffer_printf(problem, "it must be a file of at most %d bytes", LARGEST_RECORD);
        return NULL;
    }
    json_error_t error;
    json_t *record = json_load_file(box->file.data, JSON_DECODE_ANY, &error);
    if (json_is_object(record))
        return record;
    if (record)
        buffer_add_string(problem, "it must be a JSON object");
    else
        buffer_printf(problem, "line %d: %s", error.line, error.text);
    json_decref(record);
    return NULL;
}

static void mailbox_close(mailbox *box) {
    int cause = errno;
    remove(box->file.data);
    rmdir(box->folder);
    free(box->folder);
    buffer_free(&box->file);
    errno = cause;
}

/* Without `record`, the command is not asked for one. */
static bool run_command(shell_run *run, const char *name, const char *script, double limit_seconds,
                        json_t **record) {
    mailbox box;
    buffer problem = {0};
    process_hold_signals(shell_cancel, NULL);
    if (record)
        mailbox_open(&box);
    bool started = shell_measure(run, script, record ? box.file.data : NULL, limit_seconds);
    if (record) {
        *record = started && !run->stopped ? mailbox_read(&box, &problem) : NULL;
        mailbox_close(&box);
    }
    process_release_signals();
    if (!started)
        fail_with_errno("start", name);
    shell_check(run, name, script);
    if (problem.data)
        fail(EXIT_BAD_INPUT, "%s wrote a bad record to $" RECORD_VARIABLE ": %s", name, problem.data);
    return !run->stopped;
}

static double recorded_figure(const json_t *record, const char *field, const char *flag_name,
                              const char *name) {
    double figure = json_number_value(json_object_get(json_object_get(record, "result"), field));
    if (!record)
        fail(EXIT_BAD_INPUT, "%s needs result.%s, but %s wrote no record to $" RECORD_VARIABLE, flag_name,
             field, name);
    if (figure <= 0)
        fail(EXIT_BAD_INPUT, "%s needs a number above 0 in result.%s, but the record of %s has none",
             flag_name, field, name);
    return figure;
}

bool run_side(const parity_settings *given, side which, double limit_seconds, double figures[QUANTITIES],
              json_t **record) {
    const char *name = which == SIDE_A ? "--a" : "--b", *script = which == SIDE_A ? given->a : given->b;
    progress clock = progress_start();
    shell_run run;
    if (given->prepare && !run_command(&run, "--prepare", given->prepare, limit_seconds, NULL))
        return false;
    if (!run_command(&run, name, script, limit_seconds - progress_seconds(&clock), record))
        return false;
    figures[TIME] =
        given->recorded_time ? recorded_figure(*record, "seconds", "--recorded-time", name) : run.seconds;
    figures[MEMORY] = given->recorded_memory
                          ? recorded_figure(*record, "peak_bytes", "--recorded-memory", name)
                          : run.peak_bytes;
    return true;
}
