/* Each sampler's order, and the held-out samples. A statistical bound here fails a correct sampler at fewer
 * than one seed in a billion. */
#include "data/sampler.h"
#include "support/test.h"

#include <math.h>

enum {
    MOST = 4096, /* samples */
    SEEDS = 20
};

static ls_samples samples;
static ls_dataset *dataset;
static ls_sampler sampler;
static ls_warnings warnings;

static int clear(void **state) {
    (void)state;
    ls_sampler_release(&sampler);
    ls_samples_release(&samples);
    ls_warnings_release(&warnings);
    ls_dataset_free(dataset);
    dataset = NULL;
    return 0;
}

/* Samples with equal `text` and `length` have equal tokens. */
static void add(size_t text, size_t length, size_t label) {
    if (!dataset)
        assert_ok(ls_dataset_create(&dataset, "rows.csv"));
    assert_ok(ls_dataset_add(dataset, text_of("text"), text_of("label"), samples.count + 2));
    assert_ok(ls_samples_reserve(&samples, samples.count + 1, samples.tokens.count + length));
    for (size_t t = 0; t < length; t++)
        samples.tokens.ids[samples.tokens.count++] = (int32_t)text;
    samples.labels[samples.count] = (int32_t)label;
    samples.offsets[++samples.count] = samples.tokens.count;
}

static void add_class(size_t label, size_t count) {
    for (size_t i = 0; i < count; i++)
        add(samples.count, 1 + samples.count * 7 % 23, label);
}

static void add_copies(size_t label, size_t count) {
    for (size_t text = samples.count, i = 0; i < count; i++)
        add(text, 2, label);
}

static ls_status prepare(ls_sampler settings, ls_selection selection) {
    ls_sampler_release(&sampler);
    ls_warnings_release(&warnings);
    sampler = settings;
    sampler.samples = &samples;
    sampler.batch_size = settings.batch_size ? settings.batch_size : 8;
    selection.dataset = dataset;
    return ls_sampler_prepare(&sampler, &selection, &warnings);
}

static const ls_selection all;

/* How often each sample comes in `count` epochs from `first`. Valid until the next call. */
static const size_t *tally(int64_t first, int64_t count) {
    static size_t times[MOST];
    memset(times, 0, sizeof times);
    for (int64_t epoch = first; epoch < first + count; epoch++) {
        assert_ok(ls_sampler_draw(&sampler, epoch));
        for (size_t i = 0; i < sampler.epoch_size; i++)
            times[sampler.order[i]]++;
    }
    return times;
}

/* Bernstein's inequality, for a chance of 2 exp(-30) of failing. */
static void assert_binomial(size_t successes, size_t trials, double chance) {
    double mean = (double)trials * chance, bound = 10 + sqrt(100 + 60 * mean * (1 - chance));
    if (fabs((double)successes - mean) > bound)
        fail_msg("%zu of %zu, wanted %.1f within %.1f", successes, trials, mean, bound);
}

static void random_makes_every_order_equally_likely(void **state) {
    (void)state;
    add_class(0, 4);
    assert_ok(prepare((ls_sampler){0}, all));
    assert_string_equal(sampler.name, "random");
    size_t seen[256] = {0}, orders = 0, trials = 240000;
    for (size_t epoch = 0; epoch < trials; epoch++) {
        assert_ok(ls_sampler_draw(&sampler, (int64_t)epoch));
        unsigned code = 0, members = 0;
        for (size_t i = 0; i < 4; i++) {
            code = 4 * code + (unsigned)sampler.order[i];
            members |= 1U << sampler.order[i];
        }
        assert_int_equal(members, 15);
        orders += seen[code]++ == 0;
    }
    assert_int_equal(orders, 24);
    for (size_t code = 0; code < LS_COUNT(seen); code++)
        if (seen[code])
            assert_binomial(seen[code], trials, 1.0 / 24);
}

static void epochs_of_another_size_still_reach_every_sample_equally(void **state) {
    (void)state;
    add_class(0, 30);
    for (size_t size = 7; size < 100; size += 35)
        for (int random = 0; random < 2; random++) {
            assert_ok(
                prepare((ls_sampler){.name = random ? "random" : "sequential", .epoch_size = size}, all));
            const size_t *times = tally(0, 30);
            for (size_t i = 0; i < samples.count; i++)
                assert_int_equal(times[i], size);
        }
}

static const char *const names[] = {"sequential", "random", "subset", "balanced", "bucketed", "weighted"};

static void a_subset_restricts_every_sampler_and_epochs_come_in_any_order(void **state) {
    (void)state;
    add_class(0, 90);
    add_class(1, 30);
    size_t subset[60], orders[4][60];
    for (size_t i = 0; i < LS_COUNT(subset); i++)
        subset[i] = 119 - 2 * i;
    ls_selection selection = {.subset = subset, .subset_count = LS_COUNT(subset)};
    for (size_t n = 0; n < LS_COUNT(names); n++) {
        if (strcmp(names[n], "weighted") == 0)
            assert_ok(ls_dataset_set_weight(dataset, 0, 1000));
        ls_sampler settings = {.name = names[n], .classes = 2, .seed = 1};
        assert_ok(prepare(settings, selection));
        for (int64_t epoch = 0; epoch < 4; epoch++) {
            const size_t *times = tally(epoch, 1);
            for (size_t i = 0; i < samples.count; i += 2)
                assert_int_equal(times[i], 0);
            memcpy(orders[epoch], sampler.order, sizeof orders[0]);
        }
        assert_ok(prepare(settings, selection));
        for (int64_t i = 0; i < 8; i++) {
            assert_ok(ls_sampler_draw(&sampler, (3 + i * i + i / 2) % 4));
            assert_memory_equal(sampler.order, orders[(3 + i * i + i / 2) % 4], sizeof orders[0]);
        }
        settings.seed = 2;
        assert_ok(prepare(settings, selection));
        assert_ok(ls_sampler_draw(&sampler, 0));
        if (n == 0) {
            assert_memory_equal(sampler.order, subset, sizeof subset);
            assert_memory_equal(orders[1], subset, sizeof subset);
        } else {
            assert_memory_not_equal(sampler.order, orders[0], sizeof orders[0]);
            assert_memory_not_equal(orders[1], orders[0], sizeof orders[0]);
        }
    }
}

static void weighted_draws_in_proportion_at_any_scale_and_never_a_zero(void **state) {
    (void)state;
    const double weights[] = {0, 1, 0.25, 0, 7, 1.75, 0}, scales[] = {1, 2e307, 0x1p-1070};
    add_class(0, LS_COUNT(weights));
    for (size_t s = 0; s < LS_COUNT(scales); s++) {
        for (size_t i = 0; i < LS_COUNT(weights); i++)
            assert_ok(ls_dataset_set_weight(dataset, i, weights[i] * scales[s]));
        assert_ok(prepare((ls_sampler){.name = "weighted", .epoch_size = 50000, .seed = s}, all));
        const size_t *times = tally(0, 4);
        for (size_t i = 0; i < LS_COUNT(weights); i++) {
            assert_binomial(times[i], 200000, weights[i] / 10);
            assert_true(weights[i] > 0 || times[i] == 0);
        }
    }
}

static void balanced_is_even_over_classes_and_within_each(void **state) {
    (void)state;
    const size_t sizes[] = {100, 0, 7, 1, 12};
    for (size_t c = 0; c < LS_COUNT(sizes); c++)
        add_class(c, sizes[c]);
    for (size_t size = 1; size < 200; size += 13) {
        assert_ok(
            prepare((ls_sampler){.name = "balanced", .classes = 6, .epoch_size = size, .seed = size}, all));
        for (int64_t epoch = 0; epoch < 4; epoch++) {
            size_t drawn[LS_COUNT(sizes)] = {0};
            assert_ok(ls_sampler_draw(&sampler, epoch));
            for (size_t i = 0; i < size; i++)
                drawn[samples.labels[sampler.order[i]]]++;
            for (size_t c = 0; c < LS_COUNT(sizes); c++)
                if (sizes[c])
                    assert_in_range(drawn[c], size / 4, ls_ceil_div(size, 4));
        }
        const size_t *times = tally(0, 4); /* each class has now had `size` turns */
        for (size_t i = 0; i < samples.count; i++)
            assert_in_range(times[i], size / sizes[samples.labels[i]],
                            ls_ceil_div(size, sizes[samples.labels[i]]));
    }
}

static size_t length_at(size_t place) {
    return samples.offsets[sampler.order[place] + 1] - samples.offsets[sampler.order[place]];
}

static void bucketed_batches_have_similar_lengths_and_a_random_order(void **state) {
    (void)state;
    add_class(0, 23 * 11); /* 11 of each length, so a batch of 8 spans two lengths at most */
    assert_ok(prepare((ls_sampler){.name = "bucketed"}, all));
    size_t rising = 0, unequal = 0;
    for (int64_t epoch = 0; epoch < 1000; epoch++) {
        const size_t *times = tally(epoch, 1);
        for (size_t i = 0; i < samples.count; i++) {
            assert_int_equal(times[i], 1);
            assert_in_range(length_at(i), length_at(i - i % 8), length_at(i - i % 8) + 1);
        }
        rising += length_at(0) < length_at(8);
        unequal += length_at(0) != length_at(8);
    }
    assert_true(unequal > 500);
    assert_binomial(rising, unequal, 0.5);

    assert_ok(prepare((ls_sampler){.name = "bucketed", .batch_size = 1000}, all));
    const size_t *times = tally(0, 1);
    for (size_t i = 0; i < samples.count; i++)
        assert_int_equal(times[i], 1);
}

/* Fails in epoch 1, stops short in epoch 2, and otherwise alternates the epoch and *user. */
static ls_status alternate(void *user, int64_t epoch, size_t *order, size_t count) {
    for (size_t i = 0; i < count - (epoch == 2); i++)
        order[i] = i % 2 ? *(size_t *)user : (size_t)epoch;
    return epoch == 1 ? LS_ERR_IO : LS_OK;
}

static void the_callers_order_is_checked_and_kept(void **state) {
    (void)state;
    add_class(0, 10);
    size_t nine = 9;
    assert_ok(prepare((ls_sampler){.custom = alternate, .user = &nine, .epoch_size = 5}, all));
    assert_string_equal(sampler.name, "custom");
    assert_ok(ls_sampler_draw(&sampler, 3));
    assert_memory_equal(sampler.order, ((size_t[]){3, 9, 3, 9, 3}), 5 * sizeof(size_t));
    assert_fails(ls_sampler_draw(&sampler, 1), LS_ERR_IO, "failed for epoch 1");
    assert_fails(ls_sampler_draw(&sampler, 2), LS_ERR_ARGUMENT, "no index for position 4");
    assert_fails(ls_sampler_draw(&sampler, 10), LS_ERR_ARGUMENT, "index 10 for position 0 of epoch 10");
}

static void settings_that_make_no_sense_are_refused(void **state) {
    (void)state;
    add_class(0, 2);
    const size_t indices[] = {1, 2};
    const struct {
        ls_sampler settings;
        ls_selection selection;
        const char *words;
    } cases[] = {
        {{.name = "subset"}, {0}, "needs a list of indices"},
        {{.name = "custom"}, {0}, "needs a sampler function"},
        {{.name = "weighted"}, {0}, "rows.csv has none"},
        {{.name = "balanced"}, {0}, "needs classes"},
        {{.name = "bucketed", .epoch_size = 3}, {0}, "cannot have 3"},
        {{.name = "random", .custom = alternate}, {0}, "choose one"},
        {{.custom = alternate}, {.subset = indices, .subset_count = 1}, "cannot have a subset"},
        {{.custom = alternate}, {.held_out_fraction = 0.5}, "cannot have an evaluation fraction"},
        {{0}, {.subset = indices, .subset_count = 2}, "index 2 at position 1"},
        {{0}, {.subset = indices}, "is empty"},
        {{0}, {.subset_count = 1}, "no indices"},
        {{0}, {.held_out_fraction = 1}, "below 1"},
        {{0}, {.held_out_fraction = -0.1}, "at least 0"},
        {{0}, {.held_out_fraction = NAN}, "at least 0"},
        {{0}, {.held_out_fraction = 0.2}, "none of its 2 samples"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_fails(prepare(cases[i].settings, cases[i].selection), LS_ERR_ARGUMENT, cases[i].words);
    assert_fails(prepare((ls_sampler){.name = "shuffle"}, all), LS_ERR_UNSUPPORTED, "\"shuffle\"");
    assert_fails(prepare((ls_sampler){.epoch_size = SIZE_MAX}, all), LS_ERR_UNSUPPORTED, "at most");

    assert_ok(ls_dataset_set_weight(dataset, 1, 0));
    assert_fails(prepare((ls_sampler){0}, all), LS_ERR_ARGUMENT, "the random sampler would ignore");
    assert_fails(
        prepare((ls_sampler){.name = "weighted"}, (ls_selection){.subset = indices, .subset_count = 1}),
        LS_ERR_ARGUMENT, "every sample that trains is 0");
}

static void weights_are_checked_and_recorded_only_when_there_are_any(void **state) {
    (void)state;
    add_class(0, 2);
    char plain[LS_HASH_TEXT_SIZE], first[LS_HASH_TEXT_SIZE], second[LS_HASH_TEXT_SIZE];
    ls_dataset_fingerprint(dataset, plain);
    assert_fails(ls_dataset_set_weight(dataset, 1, -1), LS_ERR_BAD_ROW, "rows.csv, line 3: the weight is -1");
    assert_fails(ls_dataset_set_weight(dataset, 0, NAN), LS_ERR_BAD_ROW, "line 2");
    assert_fails(ls_dataset_set_weight(dataset, 0, INFINITY), LS_ERR_BAD_ROW, "line 2");
    assert_fails(ls_dataset_set_weight(dataset, 2, 1), LS_ERR_ARGUMENT, "index");
    ls_dataset_fingerprint(dataset, first);
    assert_string_equal(first, plain);
    assert_ok(ls_dataset_set_weight(dataset, 0, 2));
    ls_dataset_fingerprint(dataset, first);
    assert_ok(ls_dataset_set_weight(dataset, 0, 1));
    assert_ok(ls_dataset_set_weight(dataset, 1, 2));
    ls_dataset_fingerprint(dataset, second);
    assert_string_not_equal(first, plain);
    assert_string_not_equal(first, second);

    assert_null(json_object_get(dataset->columns, "weight"));
    assert_ok(ls_dataset_note_column(dataset, "weight", "w"));
    assert_int_equal(json_array_size(json_object_get(dataset->columns, "weight")), 1);
    assert_fails(ls_dataset_note_column(dataset, "weight", "\xFF"), LS_ERR_ARGUMENT, "UTF-8");
}

/* Checks what every division promises, and returns how many of each class are held out. */
static const size_t *hold_out(double fraction, size_t classes, uint64_t seed) {
    static size_t held[16];
    size_t kept[LS_COUNT(held)] = {0}, next_held = 0, next_kept = 0;
    int side_of_text[MOST] = {0};
    memset(held, 0, sizeof held);
    assert_ok(prepare((ls_sampler){.classes = classes, .seed = seed},
                      (ls_selection){.held_out_fraction = fraction}));
    assert_int_equal(sampler.training_count + sampler.held_out_count, samples.count);
    assert_int_equal(sampler.epoch_size, sampler.training_count);
    for (size_t i = 0; i < samples.count; i++) {
        bool is_held = next_held < sampler.held_out_count && sampler.held_out[next_held] == i;
        if (is_held)
            next_held++;
        else
            assert_int_equal(sampler.training[next_kept++], i);
        (is_held ? held : kept)[samples.labels[i]]++;
        int *side = &side_of_text[samples.tokens.ids[samples.offsets[i]]];
        assert_int_not_equal(*side, is_held ? -1 : 1);
        *side = is_held ? 1 : -1;
    }
    for (size_t c = 0; c < classes; c++)
        assert_true(kept[c] > 0 || held[c] == 0);
    return held;
}

static void without_duplicates_the_total_is_exact_and_each_class_has_its_share(void **state) {
    (void)state;
    const size_t sizes[] = {503, 101, 37, 0, 20, 15, 15};
    for (size_t c = 0; c < LS_COUNT(sizes); c++)
        add_class(c, sizes[c]);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        double fraction = 0.1 + 0.04 * (double)seed, total = round(fraction * (double)samples.count);
        const size_t *held = hold_out(fraction, LS_COUNT(sizes), seed);
        assert_int_equal(sampler.held_out_count, (size_t)total);
        assert_int_equal(warnings.count, 0);
        for (size_t c = 0; c < LS_COUNT(sizes); c++)
            assert_true(fabs((double)held[c] - total * (double)sizes[c] / (double)samples.count) < 1);
    }
}

static void every_sample_is_as_likely_to_be_held_out_whatever_the_sampler(void **state) {
    (void)state;
    add_class(0, 5);
    add_class(1, 5);
    size_t times[10] = {0}, held[3];
    for (uint64_t seed = 0; seed < 5000; seed++) {
        hold_out(0.3, 2, seed);
        memcpy(held, sampler.held_out, sizeof held);
        for (size_t i = 0; i < LS_COUNT(held); i++)
            times[held[i]]++;
        assert_ok(prepare((ls_sampler){.name = "balanced", .classes = 2, .seed = seed, .epoch_size = 20},
                          (ls_selection){.held_out_fraction = 0.3}));
        assert_memory_equal(sampler.held_out, held, sizeof held);
        assert_int_equal(tally(0, 1)[held[seed % 3]], 0);
    }
    for (size_t i = 0; i < LS_COUNT(times); i++)
        assert_binomial(times[i], 5000, 0.3);
}

static void copies_stay_together_even_with_different_labels(void **state) {
    (void)state;
    for (size_t i = 0; i < 2000; i++) {
        size_t text = ls_random_below((ls_random_key){{1, 2}}, i, 0, 1500);
        add(text, 1 + text % 5, (text + (i % 10 == 0)) % 4);
    }
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const size_t *held = hold_out(0.2, 4, seed);
        assert_int_equal(sampler.held_out_count, 400);
        for (size_t c = 0; c < 4; c++) {
            size_t size = 0;
            for (size_t i = 0; i < samples.count; i++)
                size += samples.labels[i] == (int32_t)c;
            assert_true(fabs((double)held[c] - 0.2 * (double)size) < 2);
        }
    }
}

static void samples_with_equal_features_are_copies_too(void **state) {
    (void)state;
    add_class(0, 20);
    samples.features = (ls_float_rows){.width = 2, .values = ls_alloc(40, sizeof(float)), .capacity = 40};
    for (size_t i = 0; i < samples.count; i++)
        samples.features.values[2 * i + 1] = (float)(i % 10);
    hold_out(0.5, 1, 0);
    assert_int_equal(sampler.held_out_count, 10);
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(sampler.held_out[i] + 10, sampler.held_out[i + 5]);
}

static void the_total_is_met_when_only_some_texts_add_up_to_it(void **state) {
    (void)state;
    const size_t copies[] = {3, 4, 9, 4};
    for (size_t i = 0; i < LS_COUNT(copies); i++)
        add_copies(0, copies[i]);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        hold_out(0.4, 1, seed);
        assert_int_equal(sampler.held_out_count, 8);
    }
}

static void small_data_keeps_every_class_and_says_what_it_could_not_do(void **state) {
    (void)state;
    add_class(0, 1);
    add_copies(1, 3);
    assert_fails(prepare((ls_sampler){.classes = 3}, (ls_selection){.held_out_fraction = 0.5}),
                 LS_ERR_ARGUMENT, "rows.csv is too small");
    add_class(2, 4);
    assert_int_equal(hold_out(0.9, 3, 0)[2], 3);
    assert_int_equal(warnings.count, 2);
    assert_non_null(strstr(warnings.messages[0], "held out 3 of 8 samples for evaluation instead of 7"));
    assert_non_null(strstr(warnings.messages[1], "2 of the 3 classes"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(random_makes_every_order_equally_likely, clear),
        cmocka_unit_test_teardown(epochs_of_another_size_still_reach_every_sample_equally, clear),
        cmocka_unit_test_teardown(a_subset_restricts_every_sampler_and_epochs_come_in_any_order, clear),
        cmocka_unit_test_teardown(weighted_draws_in_proportion_at_any_scale_and_never_a_zero, clear),
        cmocka_unit_test_teardown(balanced_is_even_over_classes_and_within_each, clear),
        cmocka_unit_test_teardown(bucketed_batches_have_similar_lengths_and_a_random_order, clear),
        cmocka_unit_test_teardown(the_callers_order_is_checked_and_kept, clear),
        cmocka_unit_test_teardown(settings_that_make_no_sense_are_refused, clear),
        cmocka_unit_test_teardown(weights_are_checked_and_recorded_only_when_there_are_any, clear),
        cmocka_unit_test_teardown(without_duplicates_the_total_is_exact_and_each_class_has_its_share, clear),
        cmocka_unit_test_teardown(every_sample_is_as_likely_to_be_held_out_whatever_the_sampler, clear),
        cmocka_unit_test_teardown(copies_stay_together_even_with_different_labels, clear),
        cmocka_unit_test_teardown(samples_with_equal_features_are_copies_too, clear),
        cmocka_unit_test_teardown(the_total_is_met_when_only_some_texts_add_up_to_it, clear),
        cmocka_unit_test_teardown(small_data_keeps_every_class_and_says_what_it_could_not_do, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
