#include "help.h"

#include "output.h"
#include "settings.h"

#include <inttypes.h>
#include <string.h>

enum {
    PAGE_WIDTH = 80,
    HELP_COLUMN = 24
};

/* Adds `words` and a line break. The current line already holds `indent` columns, and so will the others. */
static void add_wrapped(buffer *page, const char *words, size_t indent) {
    for (size_t column = indent; *words; words += strspn(words, " ")) {
        size_t length = strcspn(words, " ");
        if (column > indent && column + 1 + length > PAGE_WIDTH) {
            buffer_printf(page, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            buffer_add_string(page, " ");
            column++;
        }
        buffer_add(page, words, length);
        words += length;
        column += length;
    }
    buffer_add_string(page, "\n");
}

/* The values come from the library, so that the help cannot go stale. */
void help_add_meaning(buffer *text, const flag *which, const settings *defaults) {
    const void *field = (const char *)defaults + which->field;
    buffer_add_string(text, which->help);
    if (which->otherwise)
        buffer_printf(text, " (default: %s)", which->otherwise);
    else if (which->kind == FLAG_NAME && *(const char *const *)field)
        buffer_printf(text, " (default: %s)", *(const char *const *)field);
    else if (which->kind == FLAG_INT32 && *(const int32_t *)field)
        buffer_printf(text, " (default: %" PRId32 ")", *(const int32_t *)field);
    else if (which->kind == FLAG_UINT64)
        buffer_printf(text, " (default: %" PRIu64 ")", *(const uint64_t *)field);
    else if (which->kind == FLAG_DOUBLE)
        buffer_printf(text, " (default: %g)", *(const double *)field);
    else if (which->kind == FLAG_SECONDS && *(const double *)field > 0)
        buffer_printf(text, " (default: %gm)", *(const double *)field / 60);
}

static void add_flag(buffer *page, const flag *which, const settings *defaults) {
    buffer text = {0};
    help_add_meaning(&text, which, defaults);
    int room = HELP_COLUMN - 3 - (int)strlen(which->name);
    buffer_printf(page, "  %s %-*s", which->name, room > 0 ? room : 0,
                  which->placeholder ? which->placeholder : "");
    if ((int)strlen(which->placeholder ? which->placeholder : "") >= room)
        buffer_printf(page, "\n%*s", HELP_COLUMN, "");
    add_wrapped(page, text.data, HELP_COLUMN);
    buffer_free(&text);
}

void help_add_usage(buffer *text, const command *chosen) {
    buffer_printf(text, "lockstep %s %s%s", chosen->name, chosen->usage,
                  strstr(chosen->usage, "[FLAGS]") ? "" : " [FLAGS]");
}

void print_help(const command *chosen) {
    settings defaults;
    settings_init(&defaults);
    buffer page = {0};
    buffer_add_string(&page, "Usage: ");
    help_add_usage(&page, chosen);
    buffer_add_string(&page, "\n\n");
    add_wrapped(&page, chosen->description, 0);
    if (chosen->operand.help) {
        buffer_add_string(&page, "\n");
        add_wrapped(&page, chosen->operand.help, 0);
    }

    const flag_section *section = NULL;
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at)) {
        if (at.section != section)
            buffer_printf(&page, "\n%s:\n", at.section->heading);
        section = at.section;
        add_flag(&page, at.current, &defaults);
    }
    buffer_printf(&page, "\nExamples:\n%s", chosen->examples);
    print_and_free(&page);
}

void print_overview(const command *const *commands) {
    buffer page = {0};
    buffer_add_string(&page,
                      "lockstep fine-tunes and runs Hugging Face models, with the same bits however it\n"
                      "is run.\n\n"
                      "Usage: lockstep COMMAND [FLAGS]\n\n"
                      "Commands:\n");
    for (; *commands; commands++)
        buffer_printf(&page, "  %-10s%s\n", (*commands)->name, (*commands)->summary);
    buffer_add_string(&page,
                      "\nExample:\n"
                      "  lockstep train --model sentence-transformers/all-MiniLM-L6-v2 \\\n"
                      "      --train train.csv --eval test.csv --out model\n"
                      "  lockstep predict --model model new.csv\n\n"
                      "'lockstep help COMMAND' lists a command's flags; --version prints the version.\n"
                      "'lockstep help --completion SHELL' prints completion for bash, zsh or fish.\n");
    print_and_free(&page);
}
