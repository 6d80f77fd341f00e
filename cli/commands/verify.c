#include "commands/commands.h"
#include "diff/comparison.h"
#include "report.h"
#include "verify/replay.h"
#include "verify/survey.h"
#include "verify/workshop.h"

#include "process.h"

static json_t *survey(const command *kind, const verify_settings *given) {
    user_job job = user_job_read(kind, given->job.items + 1, given->job.count - 1);
    json_t *result = survey_layouts(&job, given);
    user_job_free(&job);
    return result;
}

static void verify(const settings *given) {
    const char *first = given->verify.job.items[0];
    const command *kind = strcmp(first, train_command.name) == 0   ? &train_command
                          : strcmp(first, embed_command.name) == 0 ? &embed_command
                                                                   : NULL;
    workshop_open(given->verify.keep_path);
    json_t *result = kind ? survey(kind, &given->verify) : replay_run(&given->verify);
    workshop_close();
    bool same = is_same(result);
    if (given->json)
        print_json(json_incref(result));
    else if (kind)
        print_survey(result);
    else
        print_replay(result);
    json_decref(result);
    if (!same)
        process_exit(EXIT_CHECK_FAILED);
}

static const flag run_flags[] = {
    {"--steps", "N", FLAG_INT32, SETTING(verify.steps), .least = 1, .help = "how many steps of train to run",
     .otherwise = "10"},
    {"--rows", "N", FLAG_INT32, SETTING(verify.rows), .least = 1, .help = "how many records to embed",
     .otherwise = "256"},
    {"--layout", "FLAGS", FLAG_LIST, SETTING(verify.layouts),
     .help = "compare this one, such as '--threads 1 --no-fuse'; may be repeated",
     .otherwise = "those that this machine has"},
    {"--time-limit", "TIME", FLAG_SECONDS, SETTING(verify.time_limit), .least = 1,
     .help = "stop a run after this long, and count it as failed",
     .otherwise = "100 times the first run's time, and at least 10m"},
    {0},
};

static const flag output_flags[] = {
    {"--keep", "DIR", FLAG_NAME, SETTING(verify.keep_path),
     .help = "keep the runs and their logs in this new folder",
     .otherwise = "they are made in $TMPDIR, and removed"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print one JSON object"},
    {0},
};

static const flag_section sections[] = {
    {"Runs", {run_flags}},
    {"Output", {output_flags, message_flags}},
    {0},
};

const command verify_command = {
    .name = "verify",
    .summary = "check that every layout gives a job the same bits, or replay a run",
    .usage = "train|embed|RUN ARGUMENTS...",
    .description =
        "Runs the start of a train or embed job under each layout that this machine has, compares the "
        "bits, and lists each one's speed and memory. If bits differ it names the op, and exits with 1. "
        "Nothing is written to the job's --out.",
    .examples = "  lockstep verify train --model model --train train.csv --batch-size 64\n"
                "  lockstep verify embed --model model texts.txt --rows 1000\n"
                "  lockstep verify router/run.json --train moved/mail.tsv\n",
    .operand =
        {"a job", NULL, FLAG_LIST, SETTING(verify.job), .required = true,
         .help = "RUN is a finished run's run.json or folder. It is trained again in full, and its weights "
                 "must match. Flags of train after it say where files have moved, or give a layout."},
    .operand_rule = OPERANDS_TAKE_UNKNOWN,
    .sections = sections,
    .run = verify,
};
