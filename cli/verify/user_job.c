#include "verify/user_job.h"

#include "commands/commands.h"
#include "message.h"
#include "verify/workshop.h"

#include <stdlib.h>
#include <string.h>

/* What says where results go, or when to stop. */
static const char *const dropped[] = {"--out",
                                      "--overwrite",
                                      "--resume",
                                      "--stop-after",
                                      "--checkpoint-every",
                                      "--checkpoint-interval",
                                      "--max-time",
                                      "--keep-checkpoints",
                                      "--keep-columns",
                                      "--trace",
                                      "--profile",
                                      "--max-rows",
                                      "--shard",
                                      "--dump",
                                      "--dump-hashes"};

/* What says how a batch is cut. --batch-size does in embed, where it is a layout flag. */
static const char *const cutting[] = {
    "--micro-batch", "--batch-size",           "--chunks", "--stages", "--balance",
    "--pipeline",    "--recompute-except-last"};

static const char *const inputs[] = {"--train", "--eval", "--subset"};

static bool is_one_of(const char *word, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (word_is_flag(word, names[i]))
            return true;
    return false;
}

static bool is_layout(const command *kind, const flag *which) {
    for (flag_cursor at = flag_first(kind); at.current; flag_advance(&at))
        if (at.current == which)
            return strcmp(at.section->heading, LAYOUT_HEADING) == 0;
    return false;
}

/* The parser's complaints come before any run, and in its own words. */
static void check_arguments(user_job *job, const char *const *arguments, size_t count) {
    const char **line = allocate(count + 2, sizeof *line);
    line[0] = "--out=unused";
    memcpy(line + 1, arguments, count * sizeof *line);
    settings parsed;
    settings_init(&parsed);
    flags_parse(job->kind, (char **)line, &parsed);
    if (parsed.eval_file && strcmp(parsed.file, "-") == 0 && strcmp(parsed.eval_file, "-") == 0)
        fail(EXIT_BAD_INPUT, "--train and --eval cannot both be standard input");
    check(ls_layout_resolve(&parsed.layout));
    job->threads = parsed.layout.threads;
    job->isa = parsed.layout.isa;
    job->on_gpu = strcmp(parsed.layout.device, "cpu") != 0;
    job->tunes = parsed.layout.tune || parsed.layout.tune_seconds > 0;
    settings_free(&parsed);
    free(line);
}

static void add_input(words *to, const char *path) {
    char *lasting = workshop_lasting_input(path);
    words_add(to, "%s%s", *lasting == '-' ? "./" : "", lasting);
    free(lasting);
}

static void add_flag(user_job *job, const flag *which, const char *value) {
    if (is_one_of(which->name, dropped, COUNT(dropped)))
        return;
    if (is_layout(job->kind, which)) {
        words_add(&job->layout, "%s", which->name);
        if (value)
            words_add(&job->layout, "%s", value);
    } else if (value && is_one_of(which->name, inputs, COUNT(inputs))) {
        words_add(&job->recipe, "%s", which->name);
        add_input(&job->recipe, value);
    } else {
        words_add(&job->recipe, "%s%s%s", which->name, value ? "=" : "", value ? value : "");
    }
}

user_job user_job_read(const command *kind, const char *const *arguments, size_t count) {
    user_job job = {.kind = kind};
    check_arguments(&job, arguments, count);
    words_add(&job.recipe, "%s", kind->name);
    bool flags_ended = false;
    for (size_t i = 0; i < count; i++) {
        const flag *which = flags_ended ? NULL : flag_find(kind, arguments[i]);
        const char *equals = strchr(arguments[i], '=');
        if (which)
            add_flag(&job, which, equals ? equals + 1 : which->kind == FLAG_SWITCH ? NULL : arguments[++i]);
        else if (!flags_ended && strcmp(arguments[i], "--") == 0)
            flags_ended = true;
        else
            add_input(&job.recipe, arguments[i]);
    }
    return job;
}

static bool gives_way(const char *name, const words *changes) {
    for (size_t i = 0; i < changes->count; i++)
        if (word_is_flag(changes->items[i], name) || (is_one_of(name, cutting, COUNT(cutting)) &&
                                                      is_one_of(changes->items[i], cutting, COUNT(cutting))))
            return true;
    return false;
}

words user_job_layout(const user_job *job, const words *changes) {
    words flags = {0};
    bool keeps = true; /* a value follows its flag */
    for (size_t i = 0; i < job->layout.count; i++) {
        const char *word = job->layout.items[i];
        if (flag_find(job->kind, word))
            keeps = !gives_way(word, changes);
        if (keeps)
            words_add(&flags, "%s", word);
    }
    words_add_all(&flags, changes);
    return flags;
}

void user_job_free(user_job *job) {
    words_free(&job->recipe);
    words_free(&job->layout);
}
