#include "verify/layouts.h"

#include "commands/commands.h"

#include <stdlib.h>
#include <string.h>

static void add_words(buffer *text, const words *list) {
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_string(text, text->size ? " " : "");
        add_shell_word(text, list->items[i]);
    }
}

/* What a check finds by tuning stays out of the user's cache, unless the layout names one. */
static void tune_apart(words *environment) {
    for (size_t i = 0; i < environment->count; i++)
        if (word_is_flag(environment->items[i], "LOCKSTEP_CACHE"))
            return;
    char *cache = workshop_path("cache");
    words_add(environment, "LOCKSTEP_CACHE=%s", cache);
    free(cache);
}

layout layout_read(const user_job *job, const char *text) {
    layout way = {0};
    words all = words_split(text), changes = {0};
    for (size_t i = 0; i < all.count; i++) {
        const char *word = all.items[i];
        bool is_flag = changes.count || flag_find(job->kind, word);
        if (strcmp(word, "--resume") == 0 && job->kind == &train_command)
            way.resumes = true;
        else if (!is_flag && !way.before.launcher.count && *word != '-' && strchr(word, '='))
            words_add(&way.before.environment, "%s", word);
        else if (!is_flag && (way.before.launcher.count || *word != '-'))
            words_add(&way.before.launcher, "%s", word);
        else
            words_add(&changes, "%s", word);
    }
    way.flags = user_job_layout(job, &changes);
    buffer line = {0};
    buffer_add_string(&line, "");
    add_words(&line, &way.before.environment);
    add_words(&line, &way.before.launcher);
    add_words(&line, &way.flags);
    if (way.resumes)
        buffer_add_string(&line, line.size ? " --resume" : "--resume");
    way.text = line.data;
    if (!job->tunes)
        tune_apart(&way.before.environment);
    words_free(&all);
    words_free(&changes);
    return way;
}

void layout_free(layout *way) {
    words_free(&way->before.environment);
    words_free(&way->before.launcher);
    words_free(&way->flags);
    free(way->text);
}

static void suggest_instruction_sets(words *texts, const user_job *job) {
    static const char *const sets[] = {"avx512", "avx2", "neon", "portable"};
    for (size_t i = 0; i < COUNT(sets); i++) {
        ls_layout trial;
        ls_layout_init(&trial, sizeof trial);
        trial.isa = sets[i];
        if (strcmp(sets[i], job->isa) != 0 && ls_layout_resolve(&trial) == LS_OK)
            words_add(texts, "LOCKSTEP_ISA=%s%s", sets[i], job->on_gpu ? " --device cpu" : "");
    }
}

static int recipe_number(const json_t *record, const char *key) {
    return (int)json_integer_value(json_object_get(json_object_get(record, "recipe"), key));
}

/* The smallest pieces, and then ones that leave a remainder. */
static void suggest_micro_batches(words *texts, const json_t *record) {
    int unit = record ? recipe_number(record, "group_size") : 1;
    words_add(texts, "--micro-batch %d", unit);
    if (!record)
        words_add(texts, "--micro-batch 13");
    else if (recipe_number(record, "batch_size") > 3 * unit)
        words_add(texts, "--micro-batch %d", 3 * unit);
}

words layouts_suggest(const user_job *job, const json_t *record) {
    words texts = {0};
    words_add(&texts, "%s", ""); /* the same again */
    words_add(&texts, "--threads %d", job->threads > 1 ? 1 : 2);
    if (job->threads > 3)
        words_add(&texts, "--threads %d", job->threads / 2);
    if (job->threads > 1) /* an uneven split */
        words_add(&texts, "--threads %d", job->threads > 4 ? job->threads - 1 : job->threads + 1);
    suggest_instruction_sets(&texts, job);
    suggest_micro_batches(&texts, record);
    words_add(&texts, "--no-fuse");
    if (record)
        words_add(&texts, "--recompute");
    words_add(&texts, "--tune");
    words_add(&texts, "--stages 2");
    words_add(&texts, "--stages 3 --chunks 2");
    if (record)
        words_add(&texts, "--resume");
    words_add(&texts, "--device %s", job->on_gpu ? "cpu" : "cuda");
    words_add(&texts, "mpirun --oversubscribe -n 2 --threads %d", job->threads > 1 ? job->threads / 2 : 1);
    return texts;
}

attempt layout_run(const user_job *job, const layout *way, const char *out, const char *more,
                   const char *dump, double time_limit) {
    words line = {0}, extra = words_split(more);
    words_add_all(&line, &job->recipe);
    words_add_all(&line, &way->flags);
    words_add_all(&line, &extra);
    words_add(&line, "--quiet");
    words_add(&line, "--out=%s", out);
    if (dump)
        words_add(&line, "--dump-hashes=%s", dump);
    attempt result = workshop_run(&way->before, &line, time_limit);
    words_free(&line);
    words_free(&extra);
    return result;
}
