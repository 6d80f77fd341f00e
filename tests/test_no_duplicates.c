/* Sampling and holding out samples of several texts. */
#include "data/sampler.h"
#include "support/test.h"

enum {
    MOST_TEXTS = 1 << 15,
    SEEDS = 3
};

static ls_samples samples;
static ls_sampler sampler;
static ls_warnings warnings;

static int clear(void **state) {
    (void)state;
    ls_sampler_release(&sampler);
    ls_samples_release(&samples);
    ls_warnings_release(&warnings);
    return 0;
}

/* A text is one token. */
static void add(size_t text) {
    assert_ok(ls_samples_reserve(&samples, samples.count + 1, samples.count + 1));
    samples.tokens.ids[samples.tokens.count++] = (int32_t)text;
    samples.offsets[++samples.count] = samples.tokens.count;
}

static void add_queries(size_t positive, size_t count) {
    samples.texts_each = 2;
    for (size_t i = 0; i < count; i++) {
        add(1000 + samples.count);
        add(positive);
    }
}

static void prepare(size_t batch_size, uint64_t seed, double held_out) {
    ls_sampler_release(&sampler);
    ls_warnings_release(&warnings);
    sampler =
        (ls_sampler){.name = "no-duplicates", .seed = seed, .batch_size = batch_size, .samples = &samples};
    assert_ok(ls_sampler_prepare(&sampler, &(ls_selection){.held_out_fraction = held_out}, &warnings));
}

/* Checks that the epoch has every sample once, and returns the most copies of a text in any batch. */
static size_t most_copies(int64_t epoch) {
    static size_t seen[MOST_TEXTS], copies[MOST_TEXTS], batch_of[MOST_TEXTS];
    memset(seen, 0, sizeof seen);
    memset(batch_of, 0, sizeof batch_of);
    assert_ok(ls_sampler_draw(&sampler, epoch));
    assert_int_equal(sampler.epoch_size, ls_samples_size(&samples));
    size_t most = 0;
    for (size_t place = 0; place < sampler.epoch_size; place++) {
        assert_int_equal(seen[sampler.order[place]]++, 0);
        for (size_t i = 0, batch = 1 + place / sampler.batch_size; i < samples.texts_each; i++) {
            int32_t text = samples.tokens.ids[sampler.order[place] * samples.texts_each + i];
            copies[text] = batch_of[text] == batch ? copies[text] + 1 : 1;
            batch_of[text] = batch;
            most = LS_MAX(most, copies[text]);
        }
    }
    return most;
}

static void few_positives_among_many_rows_are_kept_apart(void **state) {
    (void)state;
    for (size_t positive = 0; positive < 77; positive++)
        add_queries(positive, 107 + positive * 31 % 47);
    const size_t batch_sizes[] = {16, 64};
    for (size_t i = 0; i < LS_COUNT(batch_sizes); i++) {
        prepare(batch_sizes[i], i, 0);
        assert_int_equal(most_copies(3), 1);
        assert_int_equal(warnings.count, 0);
    }
}

static void a_text_may_be_in_every_batch_and_the_short_one(void **state) {
    (void)state;
    for (size_t positive = 0; positive < 8; positive++)
        add_queries(positive, positive < 5 ? 20 : 21);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        prepare(8, seed, 0);
        assert_int_equal(most_copies(1), 1);
    }
}

static void texts_shared_in_any_role_are_kept_apart(void **state) {
    (void)state;
    samples.texts_each = 3;
    for (size_t i = 0; i < 1000; i++) {
        size_t text = ls_random_below(ls_random_key_for(0, LS_RANDOM_SAMPLE, 0), i, 0, 300);
        add(text);
        add((text + 1 + i % 97) % 300);
        add((text + 100 + i % 89) % 300);
    }
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        prepare(32, seed, 0);
        assert_int_equal(most_copies(1), 1);
    }
}

static void too_many_copies_are_spread_evenly_with_a_warning(void **state) {
    (void)state;
    for (size_t positive = 0; positive < 4; positive++)
        add_queries(positive, 50);
    prepare(8, 0, 0);
    assert_int_equal(most_copies(2), 2);
    assert_non_null(strstr(ls_warning_at(&warnings, 0), "25 batches, and a text of line 1 is in 50 samples"));
}

static void an_epoch_is_the_same_whenever_it_is_drawn(void **state) {
    (void)state;
    size_t first[100];
    for (size_t positive = 0; positive < 20; positive++)
        add_queries(positive, 5);
    prepare(8, 0, 0);
    most_copies(4);
    memcpy(first, sampler.order, sizeof first);
    most_copies(5);
    assert_memory_not_equal(first, sampler.order, sizeof first);
    most_copies(4);
    assert_memory_equal(first, sampler.order, sizeof first);
}

static void a_query_is_held_out_with_all_its_positives(void **state) {
    (void)state;
    samples.texts_each = 2;
    for (size_t i = 0; i < 120; i++) {
        add(i % 40);
        add(100 + i);
    }
    prepare(8, 0, 0.25);
    assert_int_equal(sampler.held_out_count, 30);
    for (size_t held = 0; held < sampler.held_out_count; held++)
        for (size_t kept = 0; kept < sampler.training_count; kept++)
            assert_int_not_equal(sampler.held_out[held] % 40, sampler.training[kept] % 40);
}

#define TEST(name) cmocka_unit_test_teardown(name, clear)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(few_positives_among_many_rows_are_kept_apart),
        TEST(a_text_may_be_in_every_batch_and_the_short_one),
        TEST(texts_shared_in_any_role_are_kept_apart),
        TEST(too_many_copies_are_spread_evenly_with_a_warning),
        TEST(an_epoch_is_the_same_whenever_it_is_drawn),
        TEST(a_query_is_held_out_with_all_its_positives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
