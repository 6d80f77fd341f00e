/* Training a tagger, scoring it, and the entities that it finds. */
#include "core/random.h"
#include "support/runs.h"
#include "support/tags.h"

#include <stdio.h>

enum {
    SENTENCES = 40
};

#define NO_TOKENS "\xE2\x80\x8B" /* a zero-width space, which BERT's normaliser drops */
#define LENGTH(tokens) (&(ls_inference_options){sizeof(ls_inference_options), .max_length = (tokens)})

/* The last phrase is left out unless it is asked for. */
static const char *const phrases[][2] = {{"old river", "B-PLACE I-PLACE"},
                                         {"bank", "B-PLACE"},
                                         {"cat", "B-ANIMAL"},
                                         {"dogs", "B-ANIMAL"},
                                         {"the", "O"},
                                         {"we like", "O O"},
                                         {"café", "O"},
                                         {"日本 ,", "O O"},
                                         {NO_TOKENS, "B-ANIMAL"}};

typedef struct sentence {
    word_list words, tags;
} sentence;

static void append(word_list *list, const char *spaced) {
    word_list more = words_of(spaced);
    for (size_t i = 0; i < more.count; i++)
        list->items[list->count++] = more.items[i];
}

static sentence toy_sentence(uint64_t seed, size_t most_phrases, bool tokenless) {
    ls_random_key key = ls_random_key_for(seed, 0, 0);
    sentence made = {0};
    for (size_t i = 0; i <= ls_random_below(key, 0, 1, most_phrases); i++) {
        size_t phrase = ls_random_below(key, i, 0, LS_COUNT(phrases) - !tokenless);
        append(&made.words, phrases[phrase][0]);
        append(&made.tags, phrases[phrase][1]);
    }
    return made;
}

static ls_dataset *toy_data(uint64_t first_seed, size_t most_phrases, bool tokenless) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "toy.conll"));
    for (uint64_t i = 0, line = 1; i < SENTENCES; i++) {
        sentence made = toy_sentence(first_seed + i, most_phrases, tokenless);
        add_sentence(data, &made.words, &made.tags, &line);
    }
    return data;
}

static int set_up(void **state) {
    plan_set_up(state);
    ls_dataset_free(plan.train);
    ls_dataset_free(plan.eval);
    plan.train = toy_data(0, 20, true);
    plan.eval = toy_data(100, 20, true);
    plan.recipe.task = "tag";
    return 0;
}

static ls_context *context_of(const ls_model *model, int32_t threads, int32_t micro_batch) {
    ls_context *context;
    ls_layout layout = {sizeof layout, .threads = threads, .micro_batch = micro_batch};
    assert_ok(ls_context_create(&context, model, &layout));
    return context;
}

/* Replaces the plan's model with what so many steps make of it, and returns a context for that. */
static ls_context *train_for(int64_t steps) {
    plan.recipe.max_steps = steps;
    hash_after_fit(new_trainer());
    ls_model_free(plan.model);
    plan.model = load_model(scratch_path("hashed").text);
    return context_of(plan.model, 1, 0);
}

static void assert_entity(const ls_entity *entity, const char *wanted) {
    char got[100];
    assert_non_null(entity);
    snprintf(got, sizeof got, "%s words %zu-%zu bytes %zu-%zu chars %zu-%zu", entity->type,
             entity->words.start, entity->words.end, entity->bytes.start, entity->bytes.end,
             entity->chars.start, entity->chars.end);
    assert_string_equal(got, wanted);
    assert_true(entity->score > 0.5 && entity->score <= 1);
}

static void a_tiny_model_learns_to_tag_and_places_entities_in_multibyte_text(void **state) {
    (void)state;
    ls_context *context = train_for(120);
    ls_dataset *unseen = toy_data(200, 60, false);
    ls_metrics *metrics;
    assert_ok(ls_evaluate(&metrics, context, unseen, LENGTH(12)));
    assert_true(ls_metrics_value(metrics, "f1") > 0.99);
    assert_string_equal(ls_metrics_class(metrics, 1)->label, "PLACE");
    assert_null(ls_metrics_class(metrics, 2));
    ls_metrics_free(metrics);
    ls_dataset_free(unseen);

    ls_entities *found;
    const ls_text texts[] = {text_of(""), text_of("日本, café  Óld\nriver, dogs ")};
    assert_ok(ls_tag_texts(&found, context, texts, 2, NULL));
    assert_null(ls_entities_get(found, 0, 0));
    assert_entity(ls_entities_get(found, 1, 0), "PLACE words 4-6 bytes 15-25 chars 10-19");
    assert_entity(ls_entities_get(found, 1, 1), "ANIMAL words 7-8 bytes 27-31 chars 21-25");
    assert_true(!ls_entities_get(found, 1, 2) && !ls_entities_get(found, 2, 0));
    ls_entities_free(found);

    word_list words = words_of("cat café " NO_TOKENS "  old river");
    assert_ok(ls_tag_words(&found, context, words.items, (size_t[]){1, 0, 5}, 3, NULL));
    assert_entity(ls_entities_get(found, 0, 0), "ANIMAL words 0-1 bytes 0-3 chars 0-3");
    assert_entity(ls_entities_get(found, 2, 0), "PLACE words 3-5 bytes 11-20 chars 8-17");
    assert_string_equal(ls_entities_word_tag(found, 2, 1), "O");
    assert_string_equal(ls_entities_word_tag(found, 2, 4), "I-PLACE");
    assert_true(!ls_entities_word_tag(found, 2, 5) && !ls_entities_word_tag(found, 1, 0));
    ls_entities_free(found);
    ls_context_free(context);
}

static void the_score_counts_every_word_as_tagging_decides_it(void **state) {
    (void)state;
    plan.recipe.balance_classes = true; /* so that it guesses entities while it still makes mistakes */
    ls_context *context = train_for(10);
    const int32_t lengths[] = {3, 4, 9, 16, 45};
    for (size_t l = 0; l < LS_COUNT(lengths); l++) {
        entity_counts counts = {0};
        double words = 0, right = 0;
        for (uint64_t i = 0; i < SENTENCES; i++) {
            sentence real = toy_sentence(100 + i, 20, true);
            word_list guess = {.count = real.words.count};
            ls_entities *found;
            assert_ok(ls_tag_words(&found, context, real.words.items, &guess.count, 1, LENGTH(lengths[l])));
            for (size_t word = 0; word < guess.count; word++) {
                ls_text tag = guess.items[word] = text_of(ls_entities_word_tag(found, 0, word));
                right += strncmp(tag.data, real.tags.items[word].data, tag.size) == 0;
            }
            words += (double)guess.count;
            count_entities(&counts, &real.tags, &guess);
            ls_entities_free(found);
        }
        assert_true(counts.correct > 0 && counts.correct < LS_MIN(counts.found, counts.real));
        ls_metrics *metrics;
        assert_ok(ls_evaluate(&metrics, context, plan.eval, LENGTH(lengths[l])));
        const char *const names[] = {"f1", "precision", "recall", "accuracy"};
        double wanted[] = {f1_of(counts), counts.correct / counts.found, counts.correct / counts.real,
                           right / words};
        for (size_t i = 0; i < LS_COUNT(names); i++) {
            assert_string_equal(ls_metrics_name(metrics, i + 1), names[i]);
            assert_close(ls_metrics_value(metrics, names[i]), wanted[i], 1e-12, names[i]);
        }
        ls_metrics_free(metrics);
    }
    ls_context_free(context);
}

/* Sentence i is i words outside, and then `length` animals. */
static ls_dataset *data_with_tails(size_t length) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "tails.conll"));
    for (uint64_t i = 0, line = 1; i < SENTENCES; i++) {
        sentence made = {0};
        for (size_t word = 0; word < i + length; word++) {
            append(&made.words, word >= i ? "cat" : i >> word % 8 & 1 ? "we" : "the");
            append(&made.tags, word >= i ? "B-ANIMAL" : "O");
        }
        add_sentence(data, &made.words, &made.tags, &line);
    }
    return data;
}

static void long_sentences_count_in_full_when_held_out_or_tested_again(void **state) {
    (void)state;
    ls_dataset_free(plan.train);
    ls_dataset_free(plan.eval);
    plan.train = data_with_tails(2);
    plan.eval = NULL;
    plan.recipe.eval_fraction = 0.5;
    plan.recipe.max_length = 10;
    ls_trainer *trainer = new_trainer();
    for (size_t round = 0; round < 4; round++) {
        ls_dataset *test = data_with_tails(2 + round % 2);
        ls_metrics *metrics;
        assert_ok(ls_trainer_evaluate(&metrics, trainer, test));
        assert_int_equal(ls_metrics_class(metrics, 0)->support, (2 + round % 2) * SENTENCES);
        ls_metrics_free(metrics);
        ls_dataset_free(test);
    }
    assert_ok(ls_trainer_validate(trainer));
    assert_int_equal(ls_metrics_class(ls_trainer_metrics(trainer), 0)->support,
                     2 * ls_trainer_progress(trainer)->eval_size);
    ls_trainer_free(trainer);
}

static void a_long_text_has_the_same_entities_alone_and_in_any_batch(void **state) {
    (void)state;
    ls_context *alone = train_for(60), *together = context_of(plan.model, 3, 5);
    char buffers[SENTENCES][1000] = {0};
    ls_text texts[SENTENCES];
    for (size_t i = 0; i < SENTENCES; i++) {
        word_list words = toy_sentence(i, 60, true).words;
        for (size_t w = 0, at = 0; w < words.count; w++)
            at += (size_t)sprintf(buffers[i] + at, "%.*s ", (int)words.items[w].size, words.items[w].data);
        texts[i] = text_of(buffers[i]);
    }
    ls_entities *all, *one;
    size_t furthest = 0;
    assert_ok(ls_tag_texts(&all, together, texts, SENTENCES, LENGTH(14)));
    for (size_t i = 0; i < SENTENCES; i++) {
        assert_ok(ls_tag_texts(&one, alone, &texts[i], 1, LENGTH(14)));
        size_t e = 0;
        for (const ls_entity *wanted; (wanted = ls_entities_get(one, 0, e)); e++) {
            const ls_entity *got = ls_entities_get(all, i, e);
            assert_non_null(got);
            assert_string_equal(got->type, wanted->type);
            assert_memory_equal(&got->chars, &wanted->chars, sizeof got->chars);
            assert_same_bits(&got->score, &wanted->score, 1, "text %zu", i);
            furthest = LS_MAX(furthest, got->words.end);
        }
        assert_null(ls_entities_get(all, i, e));
        ls_entities_free(one);
    }
    assert_true(furthest > 50 && ls_context_truncated_count(together) == 0);
    ls_entities_free(all);
    ls_context_free(alone);
    ls_context_free(together);
}

static void training_gives_the_same_bits_under_any_layout_and_across_a_resume(void **state) {
    (void)state;
    plan.recipe.max_steps = 50;
    plan.recipe.max_length = 20;
    plan.recipe.balance_classes = true;
    hash_text wanted = hash_after_fit(new_trainer());
    plan.layout.threads = 3;
    plan.layout.micro_batch = 2;
    assert_string_equal(hash_after_fit(new_trainer()).text, wanted.text);
    for (int64_t pause = 23; pause >= 0; pause -= 23, plan.layout.threads = 2, plan.layout.micro_batch = 0) {
        ls_trainer *trainer = new_trainer();
        ls_folder_options options;
        ls_folder_options_init(&options, sizeof options);
        options.resume = true;
        assert_ok(ls_trainer_open(trainer, scratch_path("run").text, &options));
        assert_int_equal(ls_trainer_progress(trainer)->step, 23 - pause);
        assert_ok(
            ls_trainer_fit(trainer, &(ls_fit_options){sizeof(ls_fit_options), pause, .checkpoint_every = 0}));
        ls_trainer_free(trainer);
    }
    assert_true(same_scratch_files("run/model.safetensors", "hashed/model.safetensors"));
    assert_true(same_scratch_files("run/metrics.csv", "hashed/metrics.csv"));
}

static void a_model_keeps_its_tags_and_refuses_what_it_cannot_do(void **state) {
    (void)state;
    ls_entities *found;
    ls_context *context = context_of(plan.model, 1, 0);
    assert_fails(ls_tag_texts(&found, context, NULL, 0, NULL), LS_ERR_UNSUPPORTED, "no head that tags words");
    ls_context_free(context);
    context = train_for(1);
    assert_fails(ls_tag_texts(&found, context, (ls_text[]){{"a", 1}, {"\xFF", 1}}, 2, NULL), LS_ERR_FORMAT,
                 "texts[1]: the text is not valid UTF-8");
    ls_dataset_free(plan.train);
    assert_ok(ls_dataset_create(&plan.train, "new.conll"));
    word_list words = words_of("the sun"), tags = words_of("O B-A");
    add_sentence(plan.train, &words, &tags, &(uint64_t){7});
    ls_metrics *metrics;
    assert_fails(ls_evaluate(&metrics, context, plan.train, NULL), LS_ERR_FORMAT,
                 "new.conll, line 8: the label \"B-A\" is not in the model");
    ls_trainer *trainer = new_trainer();
    assert_string_equal(ls_trainer_label(trainer, 0), "B-ANIMAL");
    assert_string_equal(ls_trainer_label(trainer, 4), "B-A");
    ls_trainer_free(trainer);
    ls_context_free(context);
}

static void a_saved_byte_level_tagger_reads_a_text_as_it_read_its_words(void **state) {
    (void)state;

    ls_model_free(plan.model);
    plan.model = load_fixture("architectures/roberta");
    plan.recipe.balance_classes = true;
    ls_context *context = train_for(20);
    json_t *config = load_json(scratch_path("hashed").text, "tokenizer_config.json");
    assert_true(json_is_true(json_object_get(config, "add_prefix_space")));
    json_decref(config);
    const char *text = "café we like the old river bank 日本 cat dogs";
    word_list words = words_of(text);
    ls_entities *split, *whole;
    assert_ok(ls_tag_words(&split, context, words.items, &words.count, 1, NULL));
    assert_ok(ls_tag_texts(&whole, context, (ls_text[]){text_of(text)}, 1, NULL));
    size_t e = 0;
    for (const ls_entity *wanted; (wanted = ls_entities_get(split, 0, e)); e++) {
        const ls_entity *got = ls_entities_get(whole, 0, e);
        assert_non_null(got);
        assert_memory_equal(&got->bytes, &wanted->bytes, sizeof got->bytes);
        assert_same_bits(&got->score, &wanted->score, 1, "entity %zu", e);
    }
    assert_true(e > 0);
    ls_entities_free(split);
    ls_entities_free(whole);
    ls_context_free(context);
}

#define TAG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, plan_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TAG_TEST(a_tiny_model_learns_to_tag_and_places_entities_in_multibyte_text),
        TAG_TEST(the_score_counts_every_word_as_tagging_decides_it),
        TAG_TEST(long_sentences_count_in_full_when_held_out_or_tested_again),
        TAG_TEST(a_long_text_has_the_same_entities_alone_and_in_any_batch),
        TAG_TEST(training_gives_the_same_bits_under_any_layout_and_across_a_resume),
        TAG_TEST(a_model_keeps_its_tags_and_refuses_what_it_cannot_do),
        TAG_TEST(a_saved_byte_level_tagger_reads_a_text_as_it_read_its_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
