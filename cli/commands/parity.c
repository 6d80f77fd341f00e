#include "commands/commands.h"
#include "parity/summary.h"
#include "process.h"
#include "report.h"

static void parity(const settings *given) {
    comparison work = compare_commands(&given->parity);
    verdict result = comparison_verdict(&work);
    if (given->json)
        print_json(comparison_to_json(&work));
    else
        print_comparison(&work);
    if (result == VERDICT_INCONCLUSIVE)
        explain_inconclusive(&work);
    comparison_free(&work);
    if (result == VERDICT_SLOWER)
        process_exit(EXIT_CHECK_FAILED);
}

static const flag command_flags[] = {
    {"--a", "COMMAND", FLAG_NAME, SETTING(parity.a), .required = true,
     .help = "the baseline, run by /bin/sh"},
    {"--b", "COMMAND", FLAG_NAME, SETTING(parity.b), .required = true, .help = "what is compared with it"},
    {"--prepare", "COMMAND", FLAG_NAME, SETTING(parity.prepare),
     .help = "run this, untimed, before each run"},
    {0},
};

static const flag verdict_flags[] = {
    {"--margin", "X", FLAG_NAME, SETTING(parity.margin),
     .help = "the difference in time that still counts as the same, such as 2% or 0.02"},
    {"--memory-margin", "X", FLAG_NAME, SETTING(parity.memory_margin),
     .help = "B also counts as slower if its peak memory is larger by more than this",
     .otherwise = "memory is only reported"},
    {"--confidence", "X", FLAG_NAME, SETTING(parity.confidence), .help = "of each interval"},
    {0},
};

static const flag budget_flags[] = {
    {"--warmup", "N", FLAG_INT32, SETTING(parity.warmup), .help = "pairs to run first and not count"},
    {"--max-time", "TIME", FLAG_SECONDS, SETTING(parity.max_seconds), .least = 1,
     .help = "give up after this long, such as 90s, 20m or 2h", .otherwise = "5m; none with --pairs"},
    {"--max-pairs", "N", FLAG_INT32, SETTING(parity.max_pairs), .least = 1,
     .help = "give up after this many pairs"},
    {"--pairs", "N", FLAG_INT32, SETTING(parity.pairs), .least = 1,
     .help = "run this many pairs, decided or not"},
    {0},
};

static const flag record_flags[] = {
    {"--vary", "SETTING", FLAG_LIST, SETTING(parity.varied),
     .help = "a setting that is meant to differ, such as threads or layout; may be repeated"},
    {"--recorded-time", NULL, FLAG_SWITCH, SETTING(parity.recorded_time),
     .help = "compare the records' result.seconds, to leave start-up out"},
    {"--recorded-memory", NULL, FLAG_SWITCH, SETTING(parity.recorded_memory),
     .help = "compare the records' result.peak_bytes"},
    {0},
};

static const flag output_flags[] = {
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print one JSON object, with every run's figures"},
    {0},
};

static const flag_section sections[] = {
    {"Commands", {command_flags}},
    {"Verdict", {verdict_flags}},
    {"Budget", {budget_flags}},
    {"Run records (JSON that a command writes to $LOCKSTEP_RECORD, as lockstep does)", {record_flags}},
    {"Output", {output_flags, message_flags}},
    {0},
};

const command parity_command = {
    .name = "parity",
    .summary = "compare two commands' time and peak memory",
    .usage = "--a COMMAND --b COMMAND",
    .description = "Runs A and B in pairs, each in random order, until the confidence interval of B/A lies "
                   "within the margin (same), above it (slower) or below it (faster), or else the budget "
                   "ends (inconclusive). Exits with 1 only on slower.",
    .examples = "  lockstep parity --a './old input.txt' --b './new input.txt' --margin 2%\n"
                "  lockstep parity --vary threads \\\n"
                "      --a 'lockstep embed --model model texts.txt --threads 1' \\\n"
                "      --b 'lockstep embed --model model texts.txt --threads 2'\n",
    .sections = sections,
    .run = parity,
};
