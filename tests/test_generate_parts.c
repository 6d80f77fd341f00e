/* Choosing a token, against a sort in double precision; and letting out text up to a stop string. */
#include "support/models.h"
#include "tasks/generate_choice.h"
#include "tasks/generate_text.h"

#include <math.h>
#include <stdlib.h>

enum {
    VOCABULARY = 300,
    DRAWS = 2048
};

typedef struct entry {
    double value;
    size_t id;
} entry;

static int least_first(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value)
                                : (a->id < b->id) - (a->id > b->id);
}

static void normalise(const entry *sorted, size_t first, double *probabilities) {
    double total = 0, largest = sorted[VOCABULARY - 1].value;
    for (size_t i = 0; i < VOCABULARY; i++)
        total += probabilities[sorted[i].id] = i < first ? 0 : exp(sorted[i].value - largest);
    for (size_t id = 0; id < VOCABULARY; id++)
        probabilities[id] /= total;
}

/* As transformers does it: top-k drops what is below the k-th, and top-p a tail that sums to at most 1 - p.
 */
static void distribution(const float *logits, ls_choice_rule rule, double *probabilities) {
    entry sorted[VOCABULARY];
    for (size_t id = 0; id < VOCABULARY; id++)
        sorted[id] = (entry){logits[id] / rule.temperature, id};
    qsort(sorted, VOCABULARY, sizeof *sorted, least_first);
    size_t first = 0;
    while (rule.top_k && rule.top_k < VOCABULARY &&
           sorted[first].value < sorted[VOCABULARY - rule.top_k].value)
        first++;
    normalise(sorted, first, probabilities);
    for (double tail = 0; first + 1 < VOCABULARY; first++)
        if ((tail += probabilities[sorted[first].id]) > 1 - rule.top_p)
            break;
    normalise(sorted, first, probabilities);
}

/* The draws are evenly spaced, so each token's count is within one of its share. */
static void check_distribution(const float *logits, ls_choice_rule rule) {
    double wanted[VOCABULARY];
    distribution(logits, rule, wanted);
    size_t counts[VOCABULARY] = {0};
    void *scratch = guarded(ls_choice_scratch(&rule, VOCABULARY));
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        uint64_t bits = draw + 1 < DRAWS ? UINT64_MAX / (DRAWS - 1) * draw : UINT64_MAX;
        int32_t id = ls_choose_token(ls_kernels_available(0), &rule, logits, VOCABULARY, bits, scratch);
        assert_in_range(id, 0, VOCABULARY - 1);
        counts[id]++;
    }
    for (size_t id = 0; id < VOCABULARY; id++)
        if (wanted[id] == 0 ? counts[id] > 0 : fabs((double)counts[id] - wanted[id] * (DRAWS - 1)) > 1.01)
            fail_msg("T %g, k %zu, p %g: token %zu came %zu times, not %g", rule.temperature, rule.top_k,
                     rule.top_p, id, counts[id], wanted[id] * DRAWS);
}

static void sampling_has_the_distribution_of_transformers(void **state) {
    (void)state;
    const ls_choice_rule rules[] = {{1, 0, 1},    {0.5, 0, 1}, {3, 40, 1},  {1, 1, 1},      {1, 999, 0.9},
                                    {2, 20, 0.6}, {1, 0, 0},   {9, 0, 0.3}, {1e-300, 0, 1}, {1e9, 7, 1}};
    float *smooth = random_floats(VOCABULARY, 1, 2), *tied = random_floats(VOCABULARY, 2, 1.5);
    for (size_t id = 0; id < VOCABULARY; id++)
        tied[id] = rintf(tied[id]); /* with both zeros */
    for (size_t r = 0; r < LS_COUNT(rules); r++) {
        check_distribution(smooth, rules[r]);
        check_distribution(tied, rules[r]);
    }
}

static void greedy_takes_the_first_of_the_largest_and_nothing_that_is_not_finite(void **state) {
    (void)state;
    const ls_kernels *kernels = ls_kernels_available(0);
    const ls_choice_rule greedy = {0, 0, 1}, sampled = {1, 0, 1};
    void *scratch = guarded(ls_choice_scratch(&sampled, 5));
    const float faults[] = {NAN, INFINITY, -INFINITY};
    float logits[] = {-3, -0.0F, -1, 0, -2};
    assert_int_equal(ls_choose_token(kernels, &greedy, logits, 5, UINT64_MAX, NULL), 1);
    for (size_t i = 0; i < LS_COUNT(faults); i++) {
        logits[4] = faults[i];
        assert_int_equal(ls_choose_token(kernels, &greedy, logits, 5, 0, NULL), LS_NO_CHOICE);
        assert_int_equal(ls_choose_token(kernels, &sampled, logits, 5, 0, scratch), LS_NO_CHOICE);
    }
}

/* The fixture's tokenizer gives `text` a token for each byte, but for a few words such as "the". */
static void check_pieces(const ls_tokenizer *tokenizer, const char *text, size_t dropped, const char *stop,
                         const char *other_stop, const char *wanted) {
    int32_t ids[64];
    size_t count;
    assert_ok(ls_tokenizer_encode(tokenizer, text_of(text), ids, LS_COUNT(ids), &count));
    const ls_text list[] = {text_of(stop), text_of(other_stop)};
    ls_stops stops = {list, 2};
    ls_growing_text grown = {0};
    char pieces[256] = "";
    for (size_t i = 0, told = 0; i <= count - dropped && !grown.stopped; i++, told = grown.settled) {
        assert_ok(i < count - dropped ? ls_growing_text_add(&grown, tokenizer, ids[i], stops)
                                      : ls_growing_text_finish(&grown, stops));
        size_t used = strlen(pieces);
        (void)snprintf(pieces + used, sizeof pieces - used, "%.*s%c", (int)(grown.settled - told),
                       grown.settled ? grown.text.data + told : "", grown.stopped ? '!' : '|');
    }
    assert_string_equal(pieces, wanted);
    ls_growing_text_release(&grown);
}

static void text_comes_out_in_whole_characters_and_never_starts_a_stop_string(void **state) {
    (void)state;
    ls_path folder = copy_fixture("architectures/gpt2", "special");
    change_json(
        folder.text, "tokenizer.json",
        "{\"added_tokens\": [{\"id\": 268, \"content\": \"<|end|>\", \"special\": true, \"normalized\": "
        "false, \"single_word\": false, \"lstrip\": false, \"rstrip\": false}]}");
    ls_tokenizer *tokenizer;
    assert_ok(ls_tokenizer_load(&tokenizer, folder.text));
    check_pieces(tokenizer, "1é\U0001F600", 0, "x", "y", "1||é||||\U0001F600||");
    check_pieces(tokenizer, "1\U0001F600", 1, "x", "y", "1||||\uFFFD|");
    check_pieces(tokenizer, "1234567", 0, "345", "y", "1|2|||!");
    check_pieces(tokenizer, "1112", 0, "112", "y", "||1|!");
    check_pieces(tokenizer, "12412", 0, "123", "y", "||124|||12|");
    check_pieces(tokenizer, "1234", 0, "1234", "23", "||1!");
    check_pieces(tokenizer, "1èé2", 0, "é", "y", "1||è||!");
    check_pieces(tokenizer, "1he2", 0, "e", "y", "1|h!");
    check_pieces(tokenizer, "1<|end|>2", 0, "12", "y", "||!");
    check_pieces(tokenizer, "1<|end|>2", 0, "12", "<|end|>", "|1!");
    ls_tokenizer_free(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(sampling_has_the_distribution_of_transformers, release_guarded),
        cmocka_unit_test_teardown(greedy_takes_the_first_of_the_largest_and_nothing_that_is_not_finite,
                                  release_guarded),
        cmocka_unit_test(text_comes_out_in_whole_characters_and_never_starts_a_stop_string),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
