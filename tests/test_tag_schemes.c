/* Which entities tags spell, and which sequences of them are refused. */
#include "core/random.h"
#include "support/tags.h"
#include "tasks/tag_scheme.h"

/* The values are seqeval 1.2.2's, in its default mode. */
static void the_oracle_agrees_with_seqeval(void **state) {
    (void)state;
    const struct {
        const char *truth, *guess;
        double f1, precision, recall;
    } cases[] = {{"B-a I-a O B-b B-b I-b O B-a", "B-a I-a O B-b I-b I-b O I-a", 0.57142857, 0.66666667, 0.5},
                 {"I-a I-a B-a O I-b I-a", "B-a I-a I-a I-b I-b I-a", 0.28571429, 0.33333333, 0.25},
                 {"S-a B-b I-b E-b O B-a E-a S-b", "E-a B-b E-b E-b O I-a I-a S-b", 0.66666667, 0.6, 0.75},
                 {"B-a O B-b I-b", "O I-b I-b I-a", 0, 0, 0}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        word_list truth = words_of(cases[i].truth), guess = words_of(cases[i].guess);
        entity_counts counts = {0};
        count_entities(&counts, &truth, &guess);
        assert_close(f1_of(counts), cases[i].f1, 1e-8, "f1");
        assert_close(counts.correct / counts.found, cases[i].precision, 1e-8, "precision");
        assert_close(counts.correct / counts.real, cases[i].recall, 1e-8, "recall");
    }
}

static void any_sequence_is_decoded_as_the_oracle_does(void **state) {
    (void)state;
    const char *const names[] = {"O", "B-a", "I-a", "B-b", "I-b", "E-a", "S-a", "E-b", "S-b"};
    const char *const bilou[] = {"O", "B-a", "I-a", "B-b", "I-b", "L-a", "U-a", "L-b", "U-b"};
    for (uint64_t trial = 0; trial < 4000; trial++) {
        ls_random_key key = ls_random_key_for(trial, 0, 0);
        ls_tag_scheme scheme;
        assert_ok(ls_tag_scheme_init(&scheme, trial % 4 == 1 ? bilou : names, LS_COUNT(names)));
        word_list tags = {.count = ls_random_below(key, 0, 1, 13)};
        int32_t ids[MAX_WORDS];
        for (size_t i = 0; i < tags.count; i++) {
            ids[i] = (int32_t)ls_random_below(key, i, 0, trial % 2 ? 9 : 5);
            tags.items[i] = text_of(names[ids[i]]);
        }
        ls_tag_span span = {0};
        for (size_t start = 0; start < tags.count; start++)
            for (size_t end = start + 1; end <= tags.count; end++)
                if (is_entity(&tags, start, end)) {
                    assert_true(ls_next_entity(&scheme, ids, tags.count, &span));
                    assert_true(span.start == start && span.end == end);
                    assert_string_equal(scheme.types.names[span.type], names[ids[start]] + 2);
                }
        assert_false(ls_next_entity(&scheme, ids, tags.count, &span));
        ls_tag_scheme_release(&scheme);
    }
}

/* Starts to train on two sentences with these tags. *warned says whether a warning has `words`. */
static ls_status try_tags(const ls_model *model, const char *first, const char *second, const char *words,
                          bool *warned) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "a.conll"));
    uint64_t line = 1;
    for (size_t i = 0; i < 2; i++) {
        word_list tags = words_of(i ? second : first);
        add_sentence(data, &tags, &tags, &line);
    }
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = "tag";
    ls_trainer *trainer;
    ls_status status = ls_trainer_create(&trainer, model, data, NULL, &recipe,
                                         &(ls_layout){sizeof(ls_layout), .threads = 1});
    *warned = false;
    for (size_t i = 0; status == LS_OK && ls_trainer_warning(trainer, i); i++)
        *warned |= strstr(ls_trainer_warning(trainer, i), words) != NULL;
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    return status;
}

static void every_scheme_is_accepted_and_iob1_is_pointed_out(void **state) {
    const char *const cases[][2] = {{"I-a I-a B-a O", "I-b I-a"},      {"B-a I-a B-a O", "B-b B-a"},
                                    {"B-a I-a E-a O", "S-b S-b"},      {"B-a I-a L-a O", "U-b"},
                                    {"DT NN -LRB- NP-TL", "VB O , B"}, {"B I O", "B B"}};
    bool warned;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        assert_ok(try_tags(*state, cases[i][0], cases[i][1], "is read as IOB1", &warned));
        assert_int_equal(warned, i == 0);
    }
    assert_ok(try_tags(*state, "0 3 4", "0", "are numbers", &warned));
    assert_true(warned);
}

static void a_malformed_sequence_is_refused_with_its_line_and_cause(void **state) {
    const char *const cases[][3] = {
        {"O I-a", "B-a",
         "a.conll, line 2: the tag \"I-a\" of word 2 continues no entity: it follows \"O\", and the file is "
         "IOB2, as \"B-a\" on line 4 shows"},
        {"O", "B-a I-b", "line 4: the tag \"I-b\" of word 2 continues no entity: it follows \"B-a\""},
        {"B-a", "I-a", "line 3: the tag \"I-a\" of word 1 continues no entity: it starts the sentence"},
        {"S-a", "B-a I-a O", "line 4: the tag \"I-a\" of word 2 leaves its entity unclosed"},
        {"U-a", "O B-a", "line 4: the tag \"B-a\" of word 2 leaves its entity unclosed"},
        {"S-a E-a", "O", "line 2: the tag \"E-a\" of word 2 continues no entity"},
        {"B O", "O I", "line 5: the tag \"I\" of word 2 continues no entity"},
        {"B-a O", "B-", "line 4: the tag \"B-\" is malformed"},
        {"B-a O", "B_a", "line 4: the tag \"B_a\" is malformed"},
        {"B-a O", "b-a", "line 4: the tag \"b-a\" is malformed"},
        {"B-a 0", "O", "line 2: the tag \"0\" is malformed"},
        {"O B_a I_a", "O", "line 2: the tag \"B_a\" is malformed"}};
    bool warned;
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_fails(try_tags(*state, cases[i][0], cases[i][1], "", &warned), LS_ERR_FORMAT, cases[i][2]);
}

static int set_up(void **state) {
    *state = load_fixture("bert-classifier");
    return 0;
}

static int tear_down(void **state) {
    ls_model_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oracle_agrees_with_seqeval),
        cmocka_unit_test(any_sequence_is_decoded_as_the_oracle_does),
        cmocka_unit_test(every_scheme_is_accepted_and_iob1_is_pointed_out),
        cmocka_unit_test(a_malformed_sequence_is_refused_with_its_line_and_cause),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
