/* The tuner and the profile. No test depends on how long anything takes: searches are given made-up times. */
#include "device/cpu/arithmetic.h"
#include "device/cpu/cpu.h"
#include "device/cpu/findings.h"
#include "device/cpu/instruments.h"
#include "support/blockings.h"
#include "support/runs.h"
#include "tasks/context.h"
#include "train/trainer.h"

#include <glob.h>
#include <lockstep/profile.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct machine {
    uint32_t seed;
    size_t runs, most_runs;
    double gain; /* of blocks of 48 rows, and again of 128 columns */
} machine;

/* Every run is up to 4% slow, one in five up to three times, and the whole machine slows down as it goes. */
static double noisy_time(void *user, ls_blocking blocking) {
    machine *m = user;
    if (m->runs++ == m->most_runs)
        return -1;
    uint64_t bits = ls_random_bits((ls_random_key){{m->seed, 0}}, m->runs, 0);
    double noise = (double)(bits & 0xfff) / 0xfff * ((bits >> 12) % 5 ? 0.04 : 2);
    double cost =
        (blocking.block_rows == 48 ? 1 - m->gain : 1) * (blocking.block_columns == 128 ? 1 - m->gain : 1);
    return 4e-4 * cost * (1 + noise) * (1 + (double)m->runs * 1e-4);
}

static bool search_on(machine m, ls_finding *found) {
    ls_search search = {noisy_time, &m, {[LS_KNOB_BLOCK_ROWS] = 768, [LS_KNOB_BLOCK_COLUMNS] = 768}};
    return ls_search_blocking(&search, found);
}

static bool are_defaults(ls_blocking blocking) {
    return memcmp(&blocking, &(ls_blocking){0}, sizeof blocking) == 0;
}

static void noise_is_rarely_taken_for_a_gain_and_rarely_hides_one(void **state) {
    (void)state;
    size_t imagined = 0, discovered = 0;
    for (uint32_t seed = 0; seed < 1000; seed++) {
        ls_finding found;
        assert_true(search_on((machine){seed, .most_runs = SIZE_MAX}, &found));
        imagined += !are_defaults(found.blocking);
        assert_true(search_on((machine){seed, .most_runs = SIZE_MAX, .gain = 0.08}, &found));
        discovered +=
            found.blocking.block_rows == 48 && found.blocking.block_columns == 128 && found.speedup > 1.1;
    }
    assert_in_range(imagined, 0, 10);
    assert_in_range(discovered, 950, 1000);
}

static void a_search_that_is_cut_short_keeps_the_defaults(void **state) {
    (void)state;
    ls_finding found;
    size_t runs = 0;
    for (; !search_on((machine){.most_runs = runs, .gain = 0.2}, &found); runs++)
        assert_true(are_defaults(found.blocking));
    assert_true(runs > 50 && !are_defaults(found.blocking));
}

static void use_cache(const char *folder) {
    assert_int_equal(setenv("LOCKSTEP_CACHE", scratch_path(folder).text, 1), 0);
}

/* Release it with globfree(). */
static glob_t cache_files(void) {
    ls_path pattern;
    glob_t files = {0};
    assert_ok(ls_path_format(&pattern, "%s/tuning/*", getenv("LOCKSTEP_CACHE")));
    glob(pattern.text, 0, NULL, &files);
    return files;
}

static void damage(const char *path, const char *changes) {
    ls_path folder = {""};
    const char *slash = strrchr(path, '/');
    memcpy(folder.text, path, (size_t)(slash - path));
    change_json(folder.text, slash + 1, changes);
}

#define BLOCKING(rows)                                                                                       \
    "{\"blocking\": {\"sharers\": 0, \"block_columns\": 64, \"span_rows\": 0, \"block_rows\": " rows "}}"

static void only_sound_findings_for_this_machine_are_read(void **state) {
    (void)state;
    static const char *const changes[] = {"{\"format\": 2}",
                                          "{\"machine\": \"other\"}",
                                          "{\"subject\": \"other\"}",
                                          "{\"blocking\": []}",
                                          BLOCKING("25"),
                                          BLOCKING("-24"),
                                          BLOCKING("6000000000"),
                                          BLOCKING("24.0"),
                                          BLOCKING("\"24\"")};
    use_cache("findings");
    ls_findings findings, others;
    ls_findings_open(&findings, ls_kernels_available(0));
    ls_findings_open(&others, &(ls_kernels){.name = "other"});
    ls_finding found = {blocking_at(blocking_count() - 1), 1.5};
    ls_blocking blocking = {0};
    ls_findings_write(&findings, "a launch", found);
    assert_false(ls_findings_read(&findings, "another", &blocking) ||
                 ls_findings_read(&others, "a launch", &blocking));
    assert_true(ls_findings_read(&findings, "a launch", &blocking));
    assert_memory_equal(&blocking, &found.blocking, sizeof blocking);

    glob_t files = cache_files();
    assert_int_equal(files.gl_pathc, 1);
    const char *path = files.gl_pathv[0];
    for (size_t i = 0; i < LS_COUNT(changes); i++) {
        ls_findings_write(&findings, "a launch", found);
        damage(path, changes[i]);
        assert_false(ls_findings_read(&findings, "a launch", &blocking));
    }
    const off_t sizes[] = {0, 100, (off_t)1 << 32};
    for (size_t i = 0; i < LS_COUNT(sizes); i++) {
        ls_findings_write(&findings, "a launch", found);
        assert_int_equal(truncate(path, sizes[i]), 0);
        assert_false(ls_findings_read(&findings, "a launch", &blocking));
    }
    assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
    assert_false(ls_findings_read(&findings, "a launch", &blocking));
    assert_memory_equal(&blocking, &found.blocking, sizeof blocking);
    globfree(&files);
}

/* Batches of all the samples, so that there are few kinds of launch to tune. */
static hash_text untuned_hash(void) {
    plan.recipe.batch_size = 22;
    plan.recipe.max_steps = 3;
    plan.layout.threads = 1;
    return hash_after_fit(new_trainer());
}

static void assert_trains_to(hash_text wanted) {
    assert_string_equal(hash_after_fit(new_trainer()).text, wanted.text);
}

static void tuning_changes_no_bit_and_is_done_once(void **state) {
    (void)state;
    use_cache("training");
    hash_text wanted = untuned_hash();
    assert_false(ls_is_folder(getenv("LOCKSTEP_CACHE")));
    plan.layout.tune = true;
    assert_trains_to(wanted);

    glob_t files = cache_files();
    assert_true(files.gl_pathc >= 4);
    for (size_t i = 0; i < files.gl_pathc; i++)
        damage(files.gl_pathv[i], BLOCKING("24"));
    struct stat before, after;
    assert_int_equal(stat(files.gl_pathv[0], &before), 0);
    assert_trains_to(wanted);
    assert_int_equal(stat(files.gl_pathv[0], &after), 0);
    assert_int_equal(before.st_ino, after.st_ino);
    globfree(&files);
}

static void tuning_works_in_stages_and_chunks_and_with_no_cache(void **state) {
    (void)state;
    assert_int_equal(setenv("LOCKSTEP_CACHE", scratch_file("a file", "", 0).text, 1), 0);
    hash_text wanted = untuned_hash();
    plan.layout.tune_seconds = 0.3;
    plan.layout.threads = plan.layout.stages = plan.layout.chunks = 2;
    assert_trains_to(wanted);
}

static void a_spent_budget_leaves_the_search_for_the_next_run(void **state) {
    (void)state;
    use_cache("hurried");
    hash_text wanted = untuned_hash();
    plan.layout.tune_seconds = 1e-9;
    assert_trains_to(wanted);
    assert_false(ls_is_folder(getenv("LOCKSTEP_CACHE")));
    plan.layout.tune_seconds = -1;
    ls_trainer *trainer;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "the time for tuning is -1 seconds");
}

static void every_setting_gives_the_same_bits(void **state) {
    (void)state;
    hash_text wanted = untuned_hash();
    plan.layout.threads = 2;
    for (size_t i = 0; i < LS_MAX_SETTINGS; i++) {
        ls_blocking blocking;
        for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
            *ls_knob_in(&blocking, knob) = ls_knob_setting(knob, i);
        ls_trainer *trainer = new_trainer();
        ls_cpu_force_blocking(trainer->frame.device, blocking);
        assert_string_equal(hash_after_fit(trainer).text, wanted.text);
    }
}

static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);
static double arithmetic;

static ls_status counted_launch(ls_device *device, const ls_launch *launch) {
    ls_host host = {.pass = launch->pass, .offsets = ls_cpu_address(launch->offsets)};
    arithmetic += ls_launch_arithmetic(&host, launch);
    return real_launch(device, launch);
}

/* By the textbook, for a model whose every token reaches the result. */
static void arithmetic_is_counted_on_real_tokens_alone(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-embedder");
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    real_launch = context->frame.device->launch;
    context->frame.device->launch = counted_launch;
    const ls_text texts[] = {text_of("a"), text_of("a a a a a a a")};
    float embeddings[2][256];
    assert_ok(ls_embed(context, texts, 2, NULL, *embeddings));

    double hidden = json_number_value(json_object_get(model->config, "hidden_size")),
           inner = json_number_value(json_object_get(model->config, "intermediate_size")),
           layers = json_number_value(json_object_get(model->config, "num_hidden_layers"));
    double tokens = 3 + 9, pairs = 3 * 3 + 9 * 9;
    assert_true(arithmetic == 2 * layers * (tokens * (4 * hidden + 2 * inner) * hidden + 2 * pairs * hidden));
    ls_context_free(context);
    ls_model_free(model);
}

static void read_total(void *user, const char *line) {
    if (strstr(line, "  in all"))
        *(size_t *)user = strtoul(line, NULL, 10);
}

static size_t launches_reported(ls_profile *profile) {
    size_t launches = 0;
    assert_ok(ls_profile_report(profile, read_total, &launches));
    return launches;
}

static void a_profile_holds_the_launches_since_its_last_report(void **state) {
    (void)state;
    hash_text wanted = untuned_hash();
    assert_ok(ls_profile_create(&plan.layout.profile));
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_step(trainer));
    assert_ok(ls_profile_report(plan.layout.profile, NULL, NULL));
    assert_int_equal(launches_reported(plan.layout.profile), 0);
    assert_ok(ls_trainer_step(trainer));
    assert_true(launches_reported(plan.layout.profile) > trainer->plan.launch_count);
    assert_string_equal(hash_after_fit(trainer).text, wanted.text);
    ls_profile_free(plan.layout.profile);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_rarely_taken_for_a_gain_and_rarely_hides_one),
        cmocka_unit_test(a_search_that_is_cut_short_keeps_the_defaults),
        cmocka_unit_test(only_sound_findings_for_this_machine_are_read),
        PLANNED_TEST(tuning_changes_no_bit_and_is_done_once),
        PLANNED_TEST(tuning_works_in_stages_and_chunks_and_with_no_cache),
        PLANNED_TEST(a_spent_budget_leaves_the_search_for_the_next_run),
        PLANNED_TEST(every_setting_gives_the_same_bits),
        cmocka_unit_test(arithmetic_is_counted_on_real_tokens_alone),
        PLANNED_TEST(a_profile_holds_the_launches_since_its_last_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
