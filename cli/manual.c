#include "manual.h"

#include "help.h"
#include "output.h"
#include "process.h"
#include "settings.h"

/* Left alone, roff would give these typographic forms, which cannot be pasted into a shell. */
static const char *escape_of(char character) {
    static const char *const escapes[] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha"};
    return (unsigned char)character < COUNT(escapes) ? escapes[(unsigned char)character] : NULL;
}

static void add_text(buffer *page, const char *text) {
    for (; *text; text++) {
        if (*text == '.' && page->data[page->size - 1] == '\n') /* or the line would be a request */
            buffer_add_string(page, "\\&");
        if (escape_of(*text))
            buffer_add_string(page, escape_of(*text));
        else
            buffer_add(page, text, 1);
    }
}

static void add_between(buffer *page, const char *before, const char *text, const char *after) {
    buffer_add_string(page, before);
    add_text(page, text);
    buffer_add_string(page, after);
}

static void add_flag(buffer *page, const flag *which, const settings *defaults) {
    add_between(page, ".TP\n\\fB", which->name, "\\fR");
    if (which->placeholder)
        add_between(page, " \\fI", which->placeholder, "\\fR");
    buffer meaning = {0};
    help_add_meaning(&meaning, which, defaults);
    add_between(page, "\n", meaning.data, "\n");
    buffer_free(&meaning);
}

static void add_command(buffer *page, const command *chosen, const settings *defaults) {
    buffer usage = {0};
    help_add_usage(&usage, chosen);
    add_between(page, ".SH lockstep ", chosen->name, "\n");
    add_between(page, "\\fB", usage.data, "\\fR\n");
    buffer_free(&usage);
    add_between(page, ".PP\n", chosen->description, "\n");
    if (chosen->operand.help)
        add_between(page, ".PP\n", chosen->operand.help, "\n");

    const flag_section *section = NULL;
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at)) {
        if (at.section != section)
            add_between(page, ".SS ", at.section->heading, "\n");
        section = at.section;
        add_flag(page, at.current, defaults);
    }
    add_between(page, ".SS Examples\n.EX\n", chosen->examples, ".EE\n");
}

static void add_opening(buffer *page) {
    buffer_printf(page, ".TH LOCKSTEP 1 \"\" \"lockstep %s\"\n", ls_version());
    buffer_add_string(page,
                      ".nh\n.ad l\n"
                      ".SH NAME\n"
                      "lockstep \\- fine-tune and run Hugging Face models\n"
                      ".SH SYNOPSIS\n"
                      ".B lockstep\n.IR COMMAND \" [\" FLAGS ]\n.br\n"
                      ".B lockstep help\n"
                      "[\\fICOMMAND\\fR | \\fB\\-\\-man\\fR | \\fB\\-\\-completion\\fR bash|zsh|fish]\n.br\n"
                      ".B lockstep \\-\\-version\n"
                      ".SH DESCRIPTION\n"
                      "lockstep fine-tunes and runs Hugging Face models, with the same bits however it\n"
                      "is run. Results go to standard output, and messages to standard error.\n"
                      "Each command has a section below.\n");
}

static void add_closing(buffer *page) {
    buffer_add_string(page, ".SH ENVIRONMENT\n"
                            ".TP\n.BR HF_HOME \", \" HF_HUB_CACHE\n"
                            "where models are cached, as for Hugging Face's own libraries\n"
                            ".TP\n.B HF_HUB_OFFLINE\nif 1, never use the network\n"
                            ".TP\n.B HF_TOKEN\nfor private and gated models\n"
                            ".TP\n.B HF_ENDPOINT\nthe hub or a mirror\n"
                            ".TP\n.B LOCKSTEP_API_KEY\nthe key that \\fBserve\\fR asks of its clients\n"
                            ".TP\n.B LOCKSTEP_CACHE\nwhere \\fB\\-\\-tune\\fR keeps its findings\n"
                            ".TP\n.B LOCKSTEP_ISA\nthe kernels: portable, avx2, avx512 or neon\n");
    buffer_printf(page,
                  ".SH EXIT STATUS\n"
                  ".TP\n.B 0\nsuccess\n"
                  ".TP\n.B %d\na comparison or check failed\n"
                  ".TP\n.B %d\nbad usage or input\n"
                  ".TP\n.B %d\nanything else, such as a failed download, a full disk or a NaN\n"
                  ".TP\n.B %d\npaused; \\fB\\-\\-resume\\fR continues\n",
                  EXIT_CHECK_FAILED, EXIT_BAD_INPUT, EXIT_TROUBLE, EXIT_PAUSED);
    buffer_add_string(page, ".SH SEE ALSO\n"
                            "The full manual begins at \\fIshare/doc/lockstep/README.md\\fR, under the\n"
                            "prefix where lockstep is installed.\n");
}

void print_manual(const command *const *commands) {
    settings defaults;
    settings_init(&defaults);
    buffer page = {0};
    add_opening(&page);
    for (const command *const *each = commands; *each; each++) {
        add_between(&page, ".TP\n.B ", (*each)->name, "\n");
        add_between(&page, "", (*each)->summary, "\n");
    }
    for (const command *const *each = commands; *each; each++)
        add_command(&page, *each, &defaults);
    add_closing(&page);
    print_and_free(&page);
}
