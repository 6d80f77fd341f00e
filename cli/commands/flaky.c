#include "commands/commands.h"
#include "flaky/trials.h"
#include "process.h"
#include "report.h"

static void flaky(const settings *given) {
    json_t *result = run_trials(&given->flaky);
    bool failed = json_integer_value(json_object_get(result, "failures")) > 0;
    if (given->json)
        print_json(json_incref(result));
    else
        print_trials(result);
    json_decref(result);
    if (failed)
        process_exit(EXIT_CHECK_FAILED);
}

static const flag run_flags[] = {
    {"-n", "N", FLAG_INT32, SETTING(flaky.runs), .least = 1, .help = "how many seeds to try"},
    {"--jobs", "N", FLAG_INT32, SETTING(flaky.jobs), .least = 1, .help = "how many runs at a time",
     .otherwise = "one for each core allowed"},
    {"--time-limit", "TIME", FLAG_SECONDS, SETTING(flaky.time_limit), .least = 1,
     .help = "stop a run after this long, and count it as failed", .otherwise = "10m"},
    {"--seed", "N", FLAG_NAME, SETTING(flaky.seed),
     .help = "try the same seeds as any other time with this N", .otherwise = "fresh ones"},
    {"--repeats", "N", FLAG_INT32, SETTING(flaky.repeats), .least = 1,
     .help = "how often to run each of the first five failing seeds again", .otherwise = "3"},
    {0},
};

static const flag tolerance_flags[] = {
    {"--false-failures", "RATE", FLAG_NAME, SETTING(flaky.false_failures),
     .help = "the share of good runs that the proposed atol and rtol may fail", .otherwise = "1e-5"},
    {0},
};

static const flag output_flags[] = {
    {"--logs", "DIR", FLAG_NAME, SETTING(flaky.logs), .help = "where the failing runs' output is kept",
     .otherwise = "a new folder in $TMPDIR"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print one JSON object"},
    {0},
};

static const flag_section sections[] = {
    {"Runs", {run_flags}},
    {"Tolerance (if the command writes ACTUAL EXPECTED lines to $LOCKSTEP_ERRORS)", {tolerance_flags}},
    {"Output", {output_flags, message_flags}},
    {0},
};

const command flaky_command = {
    .name = "flaky",
    .summary = "measure how often a command fails, over seeds",
    .usage = "-n N [FLAGS] -- COMMAND...",
    .description =
        "Runs COMMAND on N seeds, and reports its failure rate with an exact interval, the failing seeds "
        "and their logs, and whether the seed decides the failures. Exits with 1 on any failure.",
    .examples = "  lockstep flaky -n 300 -- pytest tests/test_sgd.py -q\n"
                "  lockstep flaky -n 50 --time-limit 30s -- ./check --seed {seed}\n",
    .operand =
        {"COMMAND", NULL, FLAG_LIST, SETTING(flaky.command), .required = true,
         .help = "COMMAND is any program. It finds its seed in LOCKSTEP_SEED, and in place of {seed} in its "
                 "arguments. No shell reads it."},
    .operand_rule = OPERAND_ENDS_FLAGS,
    .sections = sections,
    .run = flaky,
};
