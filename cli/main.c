/* The lockstep command: finds the subcommand, reads its flags and runs it. */
#include "commands/commands.h"
#include "completion.h"
#include "dump.h"
#include "help.h"
#include "manual.h"
#include "message.h"
#include "output.h"
#include "profile.h"
#include "record.h"
#include "spelling.h"
#include "team.h"

#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {
    &train_command,    &eval_command,   &predict_command,  &embed_command, &rerank_command,
    &tokenize_command, &verify_command, &diff_command,     &flaky_command, &parity_command,
    &download_command, &info_command,   &generate_command, &serve_command, NULL,
};

static const command *find_command(const char *name) {
    spelling guess = {.typed = name};
    for (const command *const *each = commands; *each; each++) {
        if (strcmp((*each)->name, name) == 0)
            return *each;
        spelling_consider(&guess, (*each)->name);
    }
    spelling_consider(&guess, "--help");
    spelling_consider(&guess, "--version");
    if (guess.nearest)
        fail(EXIT_BAD_INPUT, "there is no command '%s'; did you mean %s?", name, guess.nearest);
    if (name[0] == '-')
        fail(EXIT_BAD_INPUT, "the command comes before %s; see 'lockstep help'", name);
    fail(EXIT_BAD_INPUT, "there is no command '%s'; see 'lockstep help'", name);
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "help") == 0 || strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static void print_version(void) {
    buffer line = {0};
    buffer_printf(&line, "lockstep %s\n", ls_version());
    print_and_free(&line);
}

/* `topic` ends with NULL. */
static void help(char **topic) {
    if (!*topic || asks_for_help(*topic))
        print_overview(commands);
    else if (strcmp(*topic, "--man") == 0)
        print_manual(commands);
    else if (strcmp(*topic, "--completion") == 0)
        print_completion(commands, topic[1]);
    else if (strncmp(*topic, "--completion=", strlen("--completion=")) == 0)
        print_completion(commands, strchr(*topic, '=') + 1);
    else
        print_help(find_command(*topic));
}

/* What only looks at a host, or fills its cache, may run on each. */
static void join_ranks(const command *chosen) {
    if (chosen == &info_command || chosen == &download_command)
        return;
    team_join();
    if (!team_ranks())
        return;
    team_compare(must_have(json_pack("{ss}", "the command", chosen->name)));
    if (chosen == &rerank_command || chosen == &tokenize_command || chosen == &parity_command ||
        chosen == &verify_command || chosen == &diff_command || chosen == &flaky_command ||
        chosen == &serve_command)
        fail(EXIT_BAD_INPUT, "%s cannot share its work among ranks; run it as one process", chosen->name);
}

static void run(const command *chosen, char **arguments) {
    join_ranks(chosen);
    settings given;
    settings_init(&given);
    given.layout.ranks = team_ranks();
    bool runs = flags_parse(chosen, arguments, &given);
    if (team_ranks()) /* or one rank's --help would end them all with success */
        team_compare(must_have(json_pack("{sb}", "--help", !runs)));
    if (runs) {
        if (given.quiet)
            be_quiet();
        profile_start(&given);
        chosen->run(&given);
        dump_finish();
        profile_finish(&given);
        if (team_is_first())
            write_record(chosen, &given);
    } else if (team_is_first()) {
        print_help(chosen);
    }
    free(given.parity.varied.items);
    settings_free(&given);
}

/* jansson's parser can crash when an allocation fails, so none may return to it. */
static void *allocate_for_json(size_t size) {
    return must_have(malloc(size));
}

int main(int argc, char **argv) {
    process_start();
    json_set_alloc_funcs(allocate_for_json, free);
    if (argc < 2) {
        print_overview(commands);
        return EXIT_BAD_INPUT;
    }
    if (strcmp(argv[1], "--version") == 0)
        print_version();
    else if (asks_for_help(argv[1]))
        help(argv + 2);
    else
        run(find_command(argv[1]), argv + 2);
    return team_leave(0, NULL);
}
