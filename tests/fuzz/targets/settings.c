/* Flags and the little languages in their values, variables, and a cgroup's files. Nothing is run. */
#include "commands/commands.h"
#include "core/cores.h"
#include "formats/hub/environment.h"
#include "fuzz/fuzz.h"
#include "launcher.h"
#include "parallel/balance.h"
#include "parity/plan.h"
#include "shard.h"
#include "train/recipe.h"

enum {
    MOST_ARGUMENTS = 64
};

static void read_values(settings *given) {
    full_recipe full;
    recipe_assemble(&full, given);
    recipe_free(&full);
    row_range rows = shard_rows(shard_parse(given->shard), 1000);
    FUZZ_CHECK(rows.first + rows.count <= 1000);
    plan_comparison(&given->parity);
    ls_balance balance;
    if (fuzz_ok(ls_layout_resolve(&given->layout)) && given->layout.stages)
        fuzz_ok(ls_balance_read(&balance, given->layout.balance, (size_t)given->layout.stages));
}

/* An argument on each line, for the command that the input's name ends with. */
static void read_flags(const fuzz_input *fed) {
    static const command *const commands[] = {&train_command, &generate_command, &embed_command,
                                              &flaky_command, &parity_command,   &diff_command,
                                              &verify_command};
    char *text = ls_copy_string(fed->body.data, fed->body.size), *rest = text;
    char *arguments[MOST_ARGUMENTS + 1] = {0};
    for (size_t i = 0; i < MOST_ARGUMENTS && rest && *rest; i++)
        arguments[i] = strsep(&rest, "\n");
    settings given;
    settings_init(&given);
    for (size_t i = 0; i < LS_COUNT(commands); i++)
        if (fuzz_name_has(fed, commands[i]->name) && flags_parse(commands[i], arguments, &given))
            read_values(&given);
    free(given.parity.varied.items);
    settings_free(&given);
    ls_free(text);
}

/* Each gets the body as its value. */
static void read_variables(const fuzz_input *fed) {
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "HF_HUB_CACHE", "LOCKSTEP_ISA"};
    char *value = ls_copy_string(fed->body.data, fed->body.size);
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        char *before = getenv(names[i]);
        ls_path root;
        setenv(names[i], value, 1);
        launcher_find();
        fuzz_ok(ls_hub_cache_root(&root));
        fuzz_ok(ls_layout_resolve(&(ls_layout){sizeof(ls_layout), .threads = 1}));
        FUZZ_CHECK((before ? setenv(names[i], before, 1) : unsetenv(names[i])) == 0);
    }
    ls_free(value);
}

/* The file is both the list of groups and the quota at their root. */
static void read_cgroup(const fuzz_input *fed) {
    FUZZ_CHECK(ls_cgroup_cores(fed->file.text, fed->folder.text) >= 1);
}

bool fuzz_settings_accepted(const fuzz_input *fed) {
    return fuzz_survives(fuzz_name_has(fed, "flags")      ? read_flags
                         : fuzz_name_has(fed, "variable") ? read_variables
                                                          : read_cgroup,
                         fed);
}
