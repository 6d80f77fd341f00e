/* Evaluating data that comes in parts, for every task that reads texts. */
#include "support/models.h"
#include "tasks/scoring.h"

#include <stdio.h>

enum {
    SAMPLES = 23,
    MOST_WORDS = 19,
    MAX_LENGTH = 10 /* which cuts some texts, and splits some sentences into windows */
};

typedef struct source {
    const char *task;
    size_t part_size, next;
    size_t fails_at;     /* 0: never */
    size_t empty_before; /* so many of the first samples have no text */
    size_t most_held;    /* in a part that it was given to add to */
    bool ended;
} source;

static bool is_task(const source *from, const char *task) {
    return strcmp(from->task, task) == 0;
}

static void add_sample(const source *from, ls_dataset *data, size_t i) {
    static const char *const vocabulary[] = {"the", "card", "was", "lost", "in", "a", "river"};
    static const char *const tag_names[] = {"O", "B-THING", "B-PLACE"};
    ls_text words[MOST_WORDS], tags[MOST_WORDS];
    uint64_t lines[MOST_WORDS];
    char text[8 * MOST_WORDS] = "";
    size_t count = i < from->empty_before ? 0 : 1 + i * 7 % MOST_WORDS, size = 0;
    for (size_t w = 0; w < count; w++) {
        words[w] = text_of(vocabulary[(i + w * w) % LS_COUNT(vocabulary)]);
        tags[w] = text_of(tag_names[(i + w) % LS_COUNT(tag_names)]);
        lines[w] = i + 1;
        size += (size_t)snprintf(text + size, sizeof text - size, " %s", words[w].data);
    }
    const ls_text texts[] = {text_of(text), text_of(vocabulary[i % LS_COUNT(vocabulary)])};
    if (is_task(from, "tag"))
        assert_ok(ls_dataset_add_words(data, words, tags, lines, count));
    else if (is_task(from, "regress") || is_task(from, "embed"))
        assert_ok(ls_dataset_add_scored(data, texts, 2, (double)(i * i % 11) / 3, i + 1));
    else if (is_task(from, "classify") || is_task(from, "multi-label"))
        assert_ok(ls_dataset_add_texts(data, texts, 1, tags,
                                       is_task(from, "classify") ? 1 : LS_MIN(count, i % 3), i + 1));
    else
        assert_ok(ls_dataset_add_texts(data, texts, is_task(from, "lm") ? 1 : 2, NULL, 0, i + 1));
}

static ls_status read_part(void *user, ls_dataset *part) {
    source *from = user;
    assert_false(from->ended);
    from->ended = from->next == SAMPLES;
    from->most_held = LS_MAX(from->most_held, ls_dataset_size(part));
    for (size_t n = 0; n < from->part_size && from->next < SAMPLES; n++) {
        if (from->fails_at && from->next == from->fails_at)
            return LS_ERR_IO;
        add_sample(from, part, from->next++);
    }
    return LS_OK;
}

static struct {
    ls_model *model;
    ls_context *context;
    ls_dataset *whole;
    ls_inference_options options;
    source from;
} job;

/* A step of training gives the model the task's head. */
static int set_up(void **state) {
    const char *task = *state;
    job.from = (source){task, .part_size = SAMPLES, .empty_before = strcmp(task, "lm") == 0 ? 3 : 0};
    assert_ok(ls_dataset_create(&job.whole, "data"));
    source all = job.from;
    assert_ok(read_part(&all, job.whole));
    ls_model *base = load_fixture(is_task(&all, "lm")        ? "architectures/gpt2"
                                  : is_task(&all, "seq2seq") ? "seq2seq/t5"
                                                             : "bert-embedder");
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = task;
    recipe.max_length = MAX_LENGTH;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, base, job.whole, NULL, &recipe, NULL));
    assert_ok(ls_trainer_step(trainer));
    assert_ok(ls_trainer_save(trainer, scratch_path(task).text, true));
    ls_trainer_free(trainer);
    ls_model_free(base);
    job.model = load_model(scratch_path(task).text);
    assert_ok(ls_context_create(&job.context, job.model, NULL));
    ls_inference_options_init(&job.options, sizeof job.options);
    job.options.max_length = MAX_LENGTH;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    ls_context_free(job.context);
    ls_model_free(job.model);
    ls_dataset_free(job.whole);
    return 0;
}

static ls_status evaluate(ls_metrics **out, source *from) {
    return ls_evaluate_parts(out, job.context, "data", read_part, from, &job.options);
}

static void assert_same_metrics(const ls_metrics *got, const ls_metrics *wanted) {
    assert_int_equal(got->samples, wanted->samples);
    assert_memory_equal(got->values, wanted->values, sizeof got->values);
    assert_int_equal(got->class_count, wanted->class_count);
    for (size_t id = 0; id < got->class_count; id++) {
        const ls_class_metrics *a = ls_metrics_class(got, id), *b = ls_metrics_class(wanted, id);
        assert_true(a->support == b->support && a->predicted == b->predicted && a->f1 == b->f1);
    }
}

static void parts_of_any_size_give_the_bits_of_the_whole(void **state) {
    (void)state;
    ls_metrics *wanted, *got;
    assert_ok(ls_evaluate(&wanted, job.context, job.whole, &job.options));
    assert_true(ls_metrics_value(wanted, "loss") > 0);
    uint64_t cut = ls_context_truncated_count(job.context), calls = 1;
    static const size_t sizes[] = {1, 2, 5, SAMPLES - 1, SAMPLES};
    for (size_t i = 0; i < LS_COUNT(sizes); i++) {
        source from = job.from;
        from.part_size = sizes[i];
        assert_ok(evaluate(&got, &from));
        assert_same_metrics(got, wanted);
        assert_int_equal(ls_context_truncated_count(job.context), cut * ++calls);
        assert_int_equal(from.most_held, is_task(&from, "embed") ? SAMPLES : 0);
        ls_metrics_free(got);
    }
    ls_metrics_free(wanted);
}

static void a_reader_that_fails_or_has_nothing_gives_no_metrics(void **state) {
    (void)state;
    ls_metrics *metrics;
    source from = job.from;
    from.part_size = 4;
    from.fails_at = 13;
    assert_int_equal(evaluate(&metrics, &from), LS_ERR_IO);
    assert_null(metrics);
    from.next = SAMPLES;
    assert_fails(evaluate(&metrics, &from), LS_ERR_FORMAT, "data has no samples");
    assert_null(metrics);
}

static void documents_that_are_all_empty_are_refused(void **state) {
    (void)state;
    ls_metrics *metrics;
    source from = {"lm", .part_size = 4, .empty_before = SAMPLES};
    assert_fails(evaluate(&metrics, &from), LS_ERR_FORMAT, "data has no text");
}

#define FOR_TASK(test, task)                                                                                 \
    { #test ": " task, test, set_up, tear_down, task }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "classify"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "multi-label"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "regress"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "tag"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "embed"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "lm"),
        FOR_TASK(parts_of_any_size_give_the_bits_of_the_whole, "seq2seq"),
        FOR_TASK(a_reader_that_fails_or_has_nothing_gives_no_metrics, "regress"),
        FOR_TASK(a_reader_that_fails_or_has_nothing_gives_no_metrics, "embed"),
        FOR_TASK(documents_that_are_all_empty_are_refused, "lm"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
