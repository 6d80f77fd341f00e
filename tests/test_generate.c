/* Generation through the public API: transformers' tokens, and the same logits however it is run. */
#include "core/hash.h"
#include "core/utf8.h"
#include "models/model.h"
#include "support/models.h"

enum {
    MOST_PROMPTS = 8,
    MOST_TOKENS = 260
};

static const char *const architectures[] = {"gpt2", "llama", "qwen3"};

typedef struct result {
    int32_t ids[MOST_TOKENS];
    size_t id_count, prompt_tokens;
    char text[16 * MOST_TOKENS];
    size_t text_size;
    uint64_t logits_hash; /* of every step's */
    ls_ending ending;
} result;

typedef struct results {
    result of[MOST_PROMPTS];
    size_t order[MOST_PROMPTS * MOST_TOKENS], calls; /* the prompt that each call was about */
} results;

static ls_status note(void *user, const ls_continuation *heard) {
    results *all = user;
    result *own = &all->of[heard->index];
    all->order[all->calls++] = heard->index;
    assert_int_equal(own->ending, LS_ENDING_NONE);
    assert_int_equal(heard->id_count, own->id_count + 1);
    assert_memory_equal(heard->ids, own->ids, own->id_count * sizeof *own->ids);
    own->ids[own->id_count] = heard->ids[own->id_count];
    own->id_count++;
    assert_int_equal(ls_utf8_valid_size(heard->piece), heard->piece.size);
    memcpy(own->text + own->text_size, heard->piece.data, heard->piece.size);
    own->text_size += heard->piece.size;
    assert_int_equal(heard->text.size, own->text_size);
    assert_memory_equal(heard->text.data, own->text, own->text_size);
    own->logits_hash =
        XXH3_64bits_withSeed(heard->logits, heard->logit_count * sizeof(float), own->logits_hash);
    own->prompt_tokens = heard->prompt_tokens;
    own->ending = heard->ending;
    return LS_OK;
}

static ls_generate_options options_for(int32_t tokens) {
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = tokens;
    return options;
}

static ls_context *context_for(const ls_model *model, ls_layout layout) {
    layout.size = sizeof layout;
    layout.threads = layout.threads ? layout.threads : 1;
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &layout));
    return context;
}

static results run(const ls_model *model, ls_layout layout, const ls_text *prompts, size_t count,
                   ls_generate_options options) {
    results all = {0};
    ls_context *context = context_for(model, layout);
    assert_ok(ls_generate(context, prompts, count, &options, note, &all));
    ls_context_free(context);
    for (size_t i = 0; i < count; i++)
        assert_int_not_equal(all.of[i].ending, LS_ENDING_NONE);
    return all;
}

static result run_one(const ls_model *model, const char *prompt, ls_generate_options options) {
    return run(model, (ls_layout){0}, (ls_text[]){text_of(prompt)}, 1, options).of[0];
}

static void assert_same_result(const result *got, const result *wanted) {
    assert_int_equal(got->id_count, wanted->id_count);
    assert_memory_equal(got->ids, wanted->ids, sizeof got->ids);
    assert_memory_equal(got->text, wanted->text, sizeof got->text);
    assert_int_equal(got->logits_hash, wanted->logits_hash);
    assert_int_equal(got->ending, wanted->ending);
}

static ls_path architecture(const char *name) {
    char path[64];
    (void)snprintf(path, sizeof path, "architectures/%s", name);
    return fixture_path(path);
}

/* A copy of an architecture's fixture, with changes to one of its JSON files. */
static ls_model *load_changed(const char *name, const char *file, const char *changes) {
    static int copies;
    char fixture[64], copy[64];
    (void)snprintf(fixture, sizeof fixture, "architectures/%s", name);
    (void)snprintf(copy, sizeof copy, "copy-%d", copies++);
    ls_path folder = copy_fixture(fixture, copy);
    change_json(folder.text, file, changes);
    return load_model(folder.text);
}

/* The fixtures' tokenizers give each of these characters a token. */
static ls_text digits(size_t count, size_t first) {
    static char text[2048];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)('0' + (i * i / 7 + i / 3) % 10);
    return (ls_text){text + first, count};
}

static void greedy_tokens_are_those_of_transformers(void **state) {
    (void)state;
    for (size_t a = 0; a < LS_COUNT(architectures); a++) {
        ls_path folder = architecture(architectures[a]);
        ls_model *model = load_model(folder.text);
        json_t *recorded = load_json(folder.text, "recorded.json"),
               *ids = json_object_get(recorded, "greedy");
        ls_generate_options options = options_for(40);
        options.ignore_end_of_text = true;
        result got = run_one(model, json_string_value(json_object_get(recorded, "prompt")), options);
        assert_int_equal(got.id_count, 40);
        assert_int_equal(got.ending, LS_ENDING_LENGTH);
        assert_int_equal(got.prompt_tokens, json_array_size(json_object_get(recorded, "prompt_ids")));
        for (size_t i = 0; i < got.id_count; i++)
            assert_int_equal(got.ids[i], json_integer_value(json_array_get(ids, i)));
        json_decref(recorded);
        ls_model_free(model);
    }
}

/* Each prompt alone and with no cache, against all of them together under several layouts. */
static void check_layouts(const ls_model *model, const ls_text *prompts, size_t count,
                          ls_generate_options options) {
    result wanted[MOST_PROMPTS];
    options.no_cache = true;
    for (size_t i = 0; i < count; i++)
        wanted[i] = run(model, (ls_layout){0}, &prompts[i], 1, options).of[0];
    const ls_layout layouts[] = {{.threads = 2},
                                 {.micro_batch = 1},
                                 {.threads = 3, .micro_batch = 3, .no_fuse = true},
                                 {.isa = "portable", .micro_batch = 2}};
    for (size_t l = 0; l <= LS_COUNT(layouts); l++) {
        options.no_cache = l == LS_COUNT(layouts);
        results got = run(model, layouts[l % LS_COUNT(layouts)], prompts, count, options);
        for (size_t i = 0; i < count; i++)
            assert_same_result(&got.of[i], &wanted[i]);
    }
}

static ls_generate_options sampling(int32_t tokens, const char *precision) {
    ls_generate_options options = options_for(tokens);
    options.temperature = 2;
    options.top_p = 0.95;
    options.seed = 7;
    options.precision = precision;
    return options;
}

static void no_layout_changes_a_logit(void **state) {
    (void)state;
    const char *const precisions[] = {"f32", "bf16", "f16"};
    const ls_text prompts[] = {text_of("the cat sat on"), digits(1, 0), digits(47, 5), text_of(""),
                               digits(15, 9)};
    ls_text stop = text_of("e"); /* so that the texts end at different steps */
    for (size_t a = 0; a < LS_COUNT(architectures); a++) {
        ls_model *model = load_model(architecture(architectures[a]).text);
        for (size_t p = 0; p < LS_COUNT(precisions); p++) {
            ls_generate_options options = sampling(20, precisions[p]);
            options.stops = &stop;
            options.stop_count = 1;
            check_layouts(model, prompts, LS_COUNT(prompts), options);
        }
        ls_model_free(model);
    }
}

/* Texts cross a page's edge while they decode and within a prompt, and the longest prompt takes two passes.
 */
static void no_layout_changes_a_logit_past_256_positions(void **state) {
    (void)state;
    ls_model *model = load_changed("llama", "config.json", "{\"max_position_embeddings\": 2048}");
    const ls_text prompts[] = {digits(254, 0), digits(3, 1), digits(1030, 2), digits(510, 3)};
    check_layouts(model, prompts, LS_COUNT(prompts), sampling(4, "f32"));
    check_layouts(model, prompts, 2, sampling(4, "bf16"));
    ls_model_free(model);
}

static void no_layout_changes_a_logit_of_an_encoder_decoder(void **state) {
    (void)state;
    const char *const names[] = {"seq2seq/bart", "seq2seq/t5", "seq2seq/flan-t5"};
    const char *const precisions[] = {"f32", "bf16", "f16"};
    const ls_text prompts[] = {text_of("say: the cat sat"), text_of(""), text_of("say: it is raining again"),
                               text_of("no"), text_of("on a mat")};
    ls_text stop = text_of("t"); /* so that new sources join texts that are under way */
    for (size_t a = 0; a < LS_COUNT(names); a++) {
        ls_model *model = load_fixture(names[a]);
        for (size_t p = 0; p < LS_COUNT(precisions); p++) {
            ls_generate_options options = sampling(20, precisions[p]);
            options.stops = &stop;
            options.stop_count = 1;
            check_layouts(model, prompts, LS_COUNT(prompts), options);
        }
        ls_model_free(model);
    }
}

static void a_source_and_its_answer_may_each_pass_a_page(void **state) {
    (void)state;
    ls_model *model = load_fixture("seq2seq/t5");
    char source[300];
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)('a' + i * i % 23);
    const ls_text prompts[] = {text_of("no"), text_of("on a mat"), {source, sizeof source}};
    ls_generate_options options = sampling(4, "f32");
    options.ignore_end_of_text = true;
    assert_true(run(model, (ls_layout){0}, &prompts[2], 1, options).of[0].prompt_tokens > 256);
    check_layouts(model, prompts, LS_COUNT(prompts), options);

    /* When the first text needs a third page, the second gives up its own and its source's. */
    const size_t page_bytes = sizeof(float) * 2 * 3 * 256 * (4 + 16);
    options.max_new_tokens = MOST_TOKENS;
    results got = run(model, (ls_layout){.max_memory = 4 * page_bytes}, prompts, 2, options);
    assert_int_equal(got.order[511], 1);
    assert_int_equal(got.order[513], 0);
    options.no_cache = true;
    result wanted = run_one(model, prompts[1].data, options);
    assert_same_result(&got.of[1], &wanted);
    ls_model_free(model);
}

/* Three texts start on a page each, and each then needs a second. */
static void a_small_cache_costs_only_time(void **state) {
    (void)state;
    ls_model *model = load_changed("qwen3", "config.json", "{\"max_position_embeddings\": 2048}");
    const ls_text prompts[] = {digits(250, 0), digits(253, 1), digits(247, 2), digits(900, 3), digits(2, 4)};
    ls_generate_options options = sampling(12, "f32");
    options.ignore_end_of_text = true;
    results wanted = run(model, (ls_layout){0}, prompts, LS_COUNT(prompts), options);
    const size_t page_bytes = sizeof(float) * 2 * 256 * (6 + 16); /* layers; keys, and values in a panel */
    const size_t pages[] = {1, 3, 4};
    for (size_t p = 0; p < LS_COUNT(pages); p++) {
        results got = run(model, (ls_layout){.max_memory = pages[p] * page_bytes}, prompts, 5, options);
        for (size_t i = 0; i < LS_COUNT(prompts); i++)
            assert_same_result(&got.of[i], &wanted.of[i]);
        assert_int_equal(got.order[1], pages[p] > 1);
        assert_int_equal(got.order[got.calls - 1], 4);
    }
    ls_model_free(model);
}

static void a_finished_prompt_makes_room_for_the_next(void **state) {
    (void)state;
    ls_model *model = load_model(architecture("gpt2").text);
    const ls_text prompts[] = {digits(5, 0), digits(127, 1), digits(5, 2)};
    ls_generate_options options = options_for(4);
    options.ignore_end_of_text = true;
    results got = run(model, (ls_layout){.micro_batch = 2}, prompts, 3, options);
    const size_t order[] = {0, 1, 0, 1, 0, 2, 0, 2, 2, 2};
    assert_int_equal(got.calls, LS_COUNT(order));
    assert_memory_equal(got.order, order, sizeof order);
    assert_int_equal(got.of[1].ending, LS_ENDING_MODEL_LIMIT);
    ls_model_free(model);
}

static void the_text_is_the_decoded_ids_and_a_seed_repeats_it(void **state) {
    (void)state;
    ls_model *model = load_model(architecture("gpt2").text);
    ls_generate_options options = sampling(100, NULL);
    options.temperature = 50;
    options.ignore_end_of_text = true;
    result got = run_one(model, "the", options), again = run_one(model, "the", options);
    assert_same_result(&again, &got);
    char text[sizeof got.text];
    size_t size;
    assert_ok(ls_tokenizer_decode(model->tokenizer, got.ids, got.id_count, true, text, sizeof text, &size));
    assert_int_equal(size, got.text_size);
    assert_memory_equal(text, got.text, size);

    /* At this temperature a token depends on little but its random bits. */
    result other_prompt = run_one(model, "1", options), third_prompt = run_one(model, "2", options);
    options.seed++;
    result other_seed = run_one(model, "the", options);
    size_t matches = 0;
    for (size_t i = 0; i < got.id_count; i++)
        matches += (got.ids[i] == other_seed.ids[i]) + (other_prompt.ids[i] == third_prompt.ids[i]);
    assert_in_range(matches, 0, 8);
    ls_model_free(model);
}

static void the_folder_says_how_texts_start_and_end(void **state) {
    (void)state;
    ls_model *plain = load_model(architecture("gpt2").text);
    result whole = run_one(plain, "the cat sat on", options_for(10));
    char changes[128];
    (void)snprintf(changes, sizeof changes,
                   "{\"eos_token_id\": [268, %d], \"bos_token_id\": 16, \"forced_bos_token_id\": 17}",
                   whole.ids[1]);
    ls_model *model = load_changed("gpt2", "generation_config.json", changes);
    result got = run_one(model, "the cat sat on", options_for(10)),
           first = run_one(plain, "the cat sat on", options_for(1));
    assert_int_equal(got.ending, LS_ENDING_END_OF_TEXT);
    assert_int_equal(got.id_count, 2);
    assert_string_equal(got.text, first.text);

    /* Ids 16 and 17 are "1" and "2". */
    result empty = run_one(model, "", options_for(2)), spelt = run_one(plain, "12", options_for(1));
    assert_int_equal(empty.prompt_tokens, 1);
    assert_int_equal(empty.ids[0], 17);
    assert_int_equal(empty.ids[1], spelt.ids[0]);
    ls_model_free(model);
    ls_model_free(plain);
}

static void what_cannot_be_done_is_refused(void **state) {
    (void)state;
    ls_model *model = load_changed("gpt2", "generation_config.json", "{\"bos_token_id\": null}");
    ls_context *context = context_for(model, (ls_layout){0});
    results all = {0};
    const ls_text prompts[] = {digits(128, 0), digits(129, 0)};
    assert_fails(ls_generate(context, prompts, 2, NULL, note, &all), LS_ERR_BAD_ROW,
                 "prompts[1]: the prompt is longer than the model's limit of 128 tokens");
    assert_ok(ls_check_prompt(context, prompts[0], NULL));
    assert_fails(ls_check_prompt(context, prompts[1], NULL), LS_ERR_BAD_ROW, "128 tokens");
    assert_fails(ls_check_prompt(context, text_of(""), NULL), LS_ERR_BAD_ROW, "empty");
    assert_fails(ls_check_prompt(context, text_of("\xff"), NULL), LS_ERR_FORMAT, "UTF-8");

    ls_generate_options options = options_for(1);
    options.max_length = 128;
    all = (results){0};
    assert_ok(ls_generate(context, prompts, 2, &options, note, &all));
    assert_same_result(&all.of[1], &all.of[0]);
    assert_int_equal(ls_context_truncated_count(context), 1);

    const size_t size = sizeof options;
    const struct {
        ls_generate_options options;
        const char *words;
    } cases[] = {
        {{size, .max_new_tokens = -1}, "max_new_tokens"},
        {{size, .temperature = -1}, "temperature"},
        {{size, .top_k = -1}, "top-k"},
        {{size, .top_p = 1.5}, "top-p"},
        {{size, .max_length = 129}, "128"},
        {{size, .stops = &(ls_text){"", 0}, .stop_count = 1}, "stop string 1 has 0 bytes"},
        {{size, .stops = &(ls_text){"\xc3", 1}, .stop_count = 1}, "not valid UTF-8"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_fails(ls_generate(context, NULL, 0, &cases[i].options, NULL, NULL), LS_ERR_ARGUMENT,
                     cases[i].words);
    ls_context_free(context);
    ls_model_free(model);

    model = load_fixture("bert-classifier");
    context = context_for(model, (ls_layout){0});
    assert_fails(ls_generate(context, NULL, 0, NULL, NULL, NULL), LS_ERR_UNSUPPORTED,
                 "needs a language model");
    ls_context_free(context);
    ls_model_free(model);
}

static ls_status cancel_at_the_third(void *context, const ls_continuation *heard) {
    assert_in_range(heard->id_count, 1, 3);
    if (heard->id_count == 3)
        ls_context_cancel(context);
    return LS_OK;
}

static ls_status refuse(void *user, const ls_continuation *heard) {
    (void)user, (void)heard;
    return LS_ERR_IO;
}

static void a_call_that_is_cut_short_leaves_the_context_usable(void **state) {
    (void)state;
    ls_model *model = load_model(architecture("llama").text);
    ls_context *context = context_for(model, (ls_layout){0});
    const ls_text prompts[] = {digits(9, 0), digits(4, 1)};
    ls_generate_options options = options_for(10);
    options.ignore_end_of_text = true;
    assert_fails(ls_generate(context, prompts, 2, &options, cancel_at_the_third, context), LS_ERR_CANCELLED,
                 "");
    assert_fails(ls_generate(context, prompts, 2, &options, refuse, NULL), LS_ERR_IO, "callback");
    results got = {0}, wanted = run(model, (ls_layout){0}, prompts, 2, options);
    assert_ok(ls_generate(context, prompts, 2, &options, note, &got));
    assert_same_result(&got.of[0], &wanted.of[0]);
    assert_same_result(&got.of[1], &wanted.of[1]);
    ls_context_free(context);
    ls_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(greedy_tokens_are_those_of_transformers),
        cmocka_unit_test(no_layout_changes_a_logit),
        cmocka_unit_test(no_layout_changes_a_logit_past_256_positions),
        cmocka_unit_test(no_layout_changes_a_logit_of_an_encoder_decoder),
        cmocka_unit_test(a_source_and_its_answer_may_each_pass_a_page),
        cmocka_unit_test(a_small_cache_costs_only_time),
        cmocka_unit_test(a_finished_prompt_makes_room_for_the_next),
        cmocka_unit_test(the_text_is_the_decoded_ids_and_a_seed_repeats_it),
        cmocka_unit_test(the_folder_says_how_texts_start_and_end),
        cmocka_unit_test(what_cannot_be_done_is_refused),
        cmocka_unit_test(a_call_that_is_cut_short_leaves_the_context_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
