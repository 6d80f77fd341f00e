#include "commands/commands.h"
#include "diff/comparison.h"
#include "message.h"
#include "report.h"

static ls_closeness_options read_options(const diff_settings *given) {
    ls_closeness_options options;
    ls_closeness_options_init(&options, sizeof options);
    bool has_tolerance = given->atol || given->rtol;
    if (has_tolerance && given->ulps)
        fail(EXIT_BAD_INPUT, "give --ulps, or --atol and --rtol, not both");
    options.mode = has_tolerance ? LS_CLOSE_TOLERANCE : given->ulps ? LS_CLOSE_ULPS : LS_CLOSE_BITWISE;
    if (given->equal_nan && options.mode == LS_CLOSE_BITWISE)
        fail(EXIT_BAD_INPUT, "--equal-nan needs a tolerance, such as --atol 0; without one only bits count");
    options.atol = given->atol ? flag_parse_number("--atol", given->atol) : 0;
    options.rtol = given->rtol ? flag_parse_number("--rtol", given->rtol) : 0;
    options.ulps = (uint64_t)given->ulps;
    options.equal_nan = given->equal_nan;
    return options;
}

static void diff(const settings *given) {
    const string_list *paths = &given->diff.paths;
    if (paths->count != 2)
        fail(EXIT_BAD_INPUT, "diff needs two files or folders, not %zu; usage: lockstep diff A B",
             paths->count);
    ls_closeness_options options = read_options(&given->diff);
    json_t *comparison = compare_paths(paths->items[0], paths->items[1], &options);
    bool same = is_same(comparison);
    if (given->json)
        print_json(json_incref(comparison));
    else
        print_diff(comparison, given->diff.all);
    json_decref(comparison);
    if (!same)
        process_exit(EXIT_CHECK_FAILED);
}

static const flag tolerance_flags[] = {
    {"--atol", "X", FLAG_NAME, SETTING(diff.atol), .help = "an element passes if |a - b| <= atol + rtol |b|",
     .otherwise = "0"},
    {"--rtol", "X", FLAG_NAME, SETTING(diff.rtol), .help = "the other part of that", .otherwise = "0"},
    {"--ulps", "N", FLAG_INT64, SETTING(diff.ulps), .least = 1,
     .help = "instead, if a and b are at most N values of their type apart"},
    {"--equal-nan", NULL, FLAG_SWITCH, SETTING(diff.equal_nan), .help = "let two NaNs pass"},
    {0},
};

static const flag output_flags[] = {
    {"--all", NULL, FLAG_SWITCH, SETTING(diff.all),
     .help = "list the tensors that pass too, and draw every histogram"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json),
     .help = "print one JSON object, with every tensor's figures"},
    {0},
};

static const flag_section sections[] = {
    {"Tolerance (without one, the bits must be equal)", {tolerance_flags}},
    {"Output", {output_flags, message_flags}},
    {0},
};

const command diff_command = {
    .name = "diff",
    .summary = "compare two arrays, models, runs or dumps",
    .usage = "A B",
    .description =
        "Compares each tensor of A with that of the reference, B, and says by how much they differ and "
        "what tolerance would pass. For two runs it names the settings that differ and the step at "
        "which they part; for two dumps (--dump), the first op that diverges. Exits with 1 on any "
        "difference.",
    .examples = "  lockstep diff ours.npy theirs.npy --rtol 1e-5 --atol 1e-6\n"
                "  lockstep diff run-monday run-tuesday\n",
    .operand = {"A and B", NULL, FLAG_LIST, SETTING(diff.paths), .required = true,
                .help = "A and B are .npy or safetensors files, or folders: a model's, a run's, or any that "
                        "holds such files."},
    .sections = sections,
    .run = diff,
};
