#include "completion.h"

#include "message.h"
#include "output.h"

#include <string.h>

typedef enum offer {
    OFFER_NOTHING,
    OFFER_FILES,
    OFFER_FOLDERS,
    OFFER_CHOICES
} offer;

/* Reads three or more words such as "f32, bf16 or f16", which must end their clause. */
static bool read_choices(const char *list, buffer *choices) {
    bool is_last = false;
    for (size_t count = 1;; count++) {
        size_t length = strspn(list, "abcdefghijklmnopqrstuvwxyz0123456789_-");
        const char *rest = list + length;
        bool is_pattern = rest[0] == ':' && rest[1] && rest[1] != ' '; /* as cuda:N is */
        if (length && !is_pattern)
            buffer_printf(choices, "%s%.*s", count > 1 ? " " : "", (int)length, list);
        if (!length || is_last)
            return length && count >= 3 && strchr(":,;", *rest);
        const char *word = rest + (*rest == ',');
        is_last = strncmp(word, " or ", 4) == 0;
        if (!is_last && strncmp(rest, ", ", 2) != 0)
            return false;
        list = is_last ? word + 4 : rest + 2;
    }
}

/* What may follow a flag. Its help names the choices, first or after a colon, so there is no second list. */
static offer offer_for(const flag *which, buffer *choices) {
    if (which->kind != FLAG_NAME && which->kind != FLAG_LIST)
        return OFFER_NOTHING;
    if (strcmp(which->placeholder, "DIR") == 0)
        return OFFER_FOLDERS;
    if (strcmp(which->placeholder, "FILE") == 0 || strcmp(which->placeholder, "M") == 0 ||
        strcmp(which->name, "--out") == 0)
        return OFFER_FILES;
    if (read_choices(which->help, choices))
        return OFFER_CHOICES;
    buffer_free(choices);
    const char *colon = strstr(which->help, ": ");
    return colon && read_choices(colon + 2, choices) ? OFFER_CHOICES : OFFER_NOTHING;
}

/* For the inside of single quotes. Each of `specials` gets a backslash. */
static void add_escaped(buffer *script, const char *text, const char *specials) {
    for (; *text; text++) {
        if (*text == '\'')
            buffer_add_string(script, "'\\''");
        else
            buffer_printf(script, "%s%c", strchr(specials, *text) ? "\\" : "", *text);
    }
}

/* Whether `outer` takes `inner` with its flags, as verify takes train. Its usage then has "train|". */
static bool wraps(const command *outer, const command *inner) {
    const char *name = strstr(outer->usage, inner->name);
    return outer->operand_rule == OPERANDS_TAKE_UNKNOWN && name && name[strlen(inner->name)] == '|';
}

/* Adds `before`, the commands that `outer` wraps or all if it is NULL, and `after`; or nothing, if none. */
static void add_names(buffer *script, const char *before, const command *const *commands,
                      const command *outer, const char *after) {
    size_t count = 0;
    for (; *commands; commands++)
        if (!outer || wraps(outer, *commands))
            buffer_printf(script, "%s%s", count++ ? " " : before, (*commands)->name);
    if (count)
        buffer_add_string(script, after);
}

static void add_bash_case(buffer *script, const command *const *commands, const command *chosen) {
    static const char *const values[] = {
        [OFFER_NOTHING] = "-", [OFFER_FILES] = "-default", [OFFER_FOLDERS] = "-dirnames"};
    buffer_printf(script, "    %s)\n", chosen->name);
    add_names(script, "        jobs='", commands, chosen, "'\n");
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at)) {
        buffer choices = {0};
        offer kind = offer_for(at.current, &choices);
        const char *value = kind == OFFER_CHOICES ? choices.data : values[kind];
        buffer_printf(script, "        flags[%s]='%s'\n", at.current->name,
                      at.current->kind == FLAG_SWITCH ? "" : value);
        buffer_free(&choices);
    }
    buffer_add_string(script, "        ;;\n");
}

static void add_bash(buffer *script, const command *const *commands) {
    buffer_add_string(script,
                      "# What follows each flag: its choices, -OPTION of compopt, or - for anything.\n"
                      "_lockstep_flags() {\n"
                      "    case $1 in\n");
    for (const command *const *each = commands; *each; each++)
        add_bash_case(script, commands, *each);
    add_names(script, "    esac\n}\n\n_lockstep() {\n    local commands='", commands, NULL, "'\n");
    buffer_add_string(script, "    local word=$2 previous=$3 jobs='' offered=''\n"
                              "    local -A flags=([--help]='')\n"
                              "    # bash breaks --flag=value into three words.\n"
                              "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                              "    [[ $word != = ]] || word=''\n"
                              "    _lockstep_flags \"${COMP_WORDS[1]}\"\n"
                              "    [[ -z $jobs ]] || _lockstep_flags \"${COMP_WORDS[2]}\"\n"
                              "    local value=${flags[${previous:-none}]-}\n"
                              "    if ((COMP_CWORD == 1)); then\n"
                              "        offered=\"$commands help --version\"\n"
                              "    elif [[ ${COMP_WORDS[1]} == help ]]; then\n"
                              "        offered=\"$commands --man --completion\"\n"
                              "        [[ $previous != --completion ]] || offered='bash zsh fish'\n"
                              "    elif [[ $value == -?* ]]; then\n"
                              "        compopt -o \"${value#-}\"\n"
                              "    elif [[ $value ]]; then\n"
                              "        offered=${value#-}\n"
                              "    elif [[ $word == -* ]]; then\n"
                              "        offered=${!flags[*]}\n"
                              "    else\n"
                              "        ((COMP_CWORD > 2)) || offered=$jobs\n"
                              "        compopt -o default\n"
                              "    fi\n"
                              "    mapfile -t COMPREPLY < <(compgen -W \"$offered\" -- \"$word\")\n"
                              "}\n\n"
                              "complete -F _lockstep lockstep\n");
}

static void add_zsh_flag(buffer *script, const flag *which) {
    static const char *const actions[] = {
        [OFFER_NOTHING] = " ", [OFFER_FILES] = "_files", [OFFER_FOLDERS] = "_files -/"};
    buffer_printf(script, "            '%s%s%s[", which->kind == FLAG_LIST ? "*" : "", which->name,
                  which->kind == FLAG_SWITCH ? "" : "=");
    add_escaped(script, which->help, "\\[]:");
    buffer_add_string(script, "]");
    if (which->kind != FLAG_SWITCH) {
        buffer choices = {0};
        offer kind = offer_for(which, &choices);
        buffer_add_string(script, ":");
        add_escaped(script, which->placeholder, "\\:");
        if (kind == OFFER_CHOICES)
            buffer_printf(script, ":(%s)", choices.data);
        else
            buffer_printf(script, ":%s", actions[kind]);
        buffer_free(&choices);
    }
    buffer_add_string(script, "'\n");
}

static void add_zsh(buffer *script, const command *const *commands) {
    buffer_add_string(script, "#compdef lockstep\n\n_lockstep_flags() {\n    case $1 in\n");
    for (const command *const *each = commands; *each; each++) {
        buffer_printf(script, "    %s)\n", (*each)->name);
        add_names(script, "        jobs=(", commands, *each, ")\n");
        buffer_add_string(script, "        flags+=(\n");
        for (flag_cursor at = flag_first(*each); at.current; flag_advance(&at))
            add_zsh_flag(script, at.current);
        buffer_add_string(script, "        ) ;;\n");
    }
    buffer_add_string(script, "    esac\n}\n\n_lockstep() {\n    local -a jobs flags names=(\n");
    for (const command *const *each = commands; *each; each++) {
        buffer_printf(script, "        '%s:", (*each)->name);
        add_escaped(script, (*each)->summary, "\\");
        buffer_add_string(script, "'\n");
    }
    buffer_add_string(script,
                      "    )\n"
                      "    if ((CURRENT == 2)); then\n"
                      "        names+=('help:describe a command')\n"
                      "        _describe command names\n"
                      "        return\n"
                      "    fi\n"
                      "    shift words\n"
                      "    ((CURRENT--))\n"
                      "    if [[ $words[1] == help ]]; then\n"
                      "        _arguments --man '--completion=:shell:(bash zsh fish)' \\\n"
                      "            '1: : _describe command names'\n"
                      "        return\n"
                      "    fi\n"
                      "    _lockstep_flags $words[1]\n"
                      "    if (($#jobs)); then\n"
                      "        flags+=(\"1: : _alternative 'jobs:job:($jobs)' files:run:_files\")\n"
                      "        _lockstep_flags $words[2]\n"
                      "    fi\n"
                      "    _arguments -S : --help $flags '*:file:_files'\n"
                      "}\n\n"
                      "# It works both from a folder of $fpath and sourced.\n"
                      "if [[ $funcstack[1] == _lockstep && $zsh_eval_context[-1] == loadautofunc ]]; then\n"
                      "    _lockstep \"$@\"\n"
                      "else\n"
                      "    compdef _lockstep lockstep\n"
                      "fi\n");
}

static void add_fish_flag(buffer *script, const char *start, const flag *which) {
    static const char *const values[] = {[OFFER_NOTHING] = " -x",
                                         [OFFER_FILES] = " -r -F",
                                         [OFFER_FOLDERS] = " -x -a '(__fish_complete_directories)'"};
    buffer choices = {0};
    offer kind = offer_for(which, &choices);
    bool is_long = which->name[1] == '-';
    buffer_printf(script, "%s -%c %s", start, is_long ? 'l' : 's', which->name + 1 + is_long);
    if (kind == OFFER_CHOICES)
        buffer_printf(script, " -x -a '%s'", choices.data);
    else if (which->kind != FLAG_SWITCH)
        buffer_add_string(script, values[kind]);
    buffer_add_string(script, " -d '");
    add_escaped(script, which->help, "\\");
    buffer_add_string(script, "'\n");
    buffer_free(&choices);
}

static void add_fish(buffer *script, const command *const *commands) {
    buffer_add_string(script,
                      "# Whether the words after lockstep begin with these.\n"
                      "function __lockstep_runs\n"
                      "    set -l words (commandline -opc) '' ''\n"
                      "    set -l last (math (count $argv) + 1)\n"
                      "    test \"$words[2..$last]\" = \"$argv\"\n"
                      "end\n\n"
                      "complete -c lockstep -n '__lockstep_runs \"\"' -f -a help -d 'describe a command'\n"
                      "complete -c lockstep -n '__lockstep_runs \"\"' -l version\n"
                      "complete -c lockstep -n '__lockstep_runs help' -f -l man\n"
                      "complete -c lockstep -n '__lockstep_runs help' -l completion -x -a 'bash zsh fish'\n"
                      "complete -c lockstep -l help\n");
    for (const command *const *each = commands; *each; each++) {
        const char *name = (*each)->name;
        buffer_printf(script,
                      "\ncomplete -c lockstep -n '__lockstep_runs \"\"; or __lockstep_runs help \"\"'"
                      " -f -a %s -d '",
                      name);
        add_escaped(script, (*each)->summary, "\\");
        buffer_add_string(script, "'\n");

        buffer start = {0};
        buffer_printf(&start, "complete -c lockstep -n '__lockstep_runs %s", name);
        for (const command *const *outer = commands; *outer; outer++) {
            if (!wraps(*outer, *each))
                continue;
            buffer_printf(script, "complete -c lockstep -n '__lockstep_runs %s \"\"' -a %s\n", (*outer)->name,
                          name);
            buffer_printf(&start, "; or __lockstep_runs %s %s", (*outer)->name, name);
        }
        buffer_add_string(&start, "'");
        for (flag_cursor at = flag_first(*each); at.current; flag_advance(&at))
            add_fish_flag(script, start.data, at.current);
        buffer_free(&start);
    }
}

void print_completion(const command *const *commands, const char *shell) {
    buffer script = {0};
    if (!shell)
        fail(EXIT_BAD_INPUT, "--completion needs a value: bash, zsh or fish");
    else if (strcmp(shell, "bash") == 0)
        add_bash(&script, commands);
    else if (strcmp(shell, "zsh") == 0)
        add_zsh(&script, commands);
    else if (strcmp(shell, "fish") == 0)
        add_fish(&script, commands);
    else
        fail(EXIT_BAD_INPUT, "--completion takes bash, zsh or fish, not '%s'", shell);
    print_and_free(&script);
}
