/* Every op's CUDA kernels give the CPU's bits. The emulator draws a new order of threads for each block. */
#include "device/cuda/launch.h"
#include "graph/ops/add_to_columns.h"
#include "graph/ops/cached_attention.h"
#include "graph/ops/language.h"
#include "graph/ops/last_row.h"
#include "graph/ops/move_sums.h"
#include "graph/ops/patch_tokens.h"
#include "graph/ops/rms_norm.h"
#include "graph/ops/similarity.h"
#include "graph/precision.h"
#include "kernels/compact.h"
#include "support/cuda.h"
#include "support/numbers.h"
#include "support/op_cases.h"
#include "support/two_devices.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

/* Cases that are awkward for tiles and blocks, or whose ops the oracle does not know. */

static ls_value widened(ls_graph *g, ls_value x, size_t width) {
    return ls_linear(g, x, matrix(g, width, g->nodes[x].type.width), 0);
}

static ls_value whole_tiles_case(ls_graph *g, ls_value x) {
    return ls_attention(g, widened(g, x, 3 * 64), 1, 0.1F);
}

static ls_value deep_heads_case(ls_graph *g, ls_value x) {
    ls_attention_options options = {
        .heads = 2, .key_heads = 1, .dropout_rate = 0.1F, .bias = matrix(g, 32, 2), .max_distance = 128};
    return ls_attend(g, widened(g, x, 4 * 70), options);
}

static ls_value wide_norms_case(ls_graph *g, ls_value x) {
    const size_t width = 1100;
    x = widened(g, ls_first_row(g, x), width);
    x = ls_layer_norm(g, ls_add(g, x, ls_dropout(g, x, 0.1F)), vector(g, width), vector(g, width), 1e-5F);
    x = ls_rms_norm(g, ls_rms_norm(g, x, vector(g, 33), 7, 19, 1e-3F), vector(g, width), 0, 1, 1e-3F);
    return ls_times(g, ls_unit_length(g, ls_softmax(g, x)), 3);
}

static ls_value rows_too_wide_to_share_case(ls_graph *g, ls_value x) {
    x = widened(g, ls_first_row(g, x), 8200);
    return ls_softmax(g, ls_gate(g, ls_join(g, ls_activate(g, x, LS_SILU), x), LS_GELU_TANH));
}

static ls_value long_run_case(ls_graph *g, ls_value x) {
    for (int i = 0; i < 5; i++) /* more stages than one program has */
        x = ls_add(g, ls_times(g, ls_activate(g, x, LS_TANH), 0.5F), x);
    return ls_add_to_columns(g, ls_softmax(g, x), widened(g, x, 5), 3, 0.7F);
}

static ls_value extreme_values_case(ls_graph *g, ls_value x) {
    ls_value subnormal = ls_times(g, x, 0x1p-130F), large = ls_times(g, x, 200), sum = ls_softmax(g, large);
    for (ls_activation activation = 0; activation < LS_ACTIVATION_COUNT; activation++)
        sum = ls_add(g, ls_add(g, ls_activate(g, subnormal, activation), sum),
                     ls_activate(g, large, activation));
    return sum;
}

static ls_value patches_case(ls_graph *g, ls_value x) {
    ls_image patches = convolved(g, image_of(g, x, 4, 6, 3), 5, (ls_window){2, 2, 2, 0}, true);
    return ls_patch_tokens(g, patches, vector(g, 5), matrix(g, 7, 5));
}

static ls_value residual_block_case(ls_graph *g, ls_value x) {
    ls_image image = image_of(g, x, 5, 4, 30), y = convolved(g, image, 30, (ls_window){3, 3, 1, 1}, false);
    y.value = ls_activate(g, ls_add(g, batch_normalised(g, y.value, 30), image.value), LS_RELU);
    return ls_max_pool(g, y, (ls_window){3, 3, 2, 1}).value; /* its zeros tie */
}

static const op_case awkward_cases[] = {
    {"whole tiles", whole_tiles_case, 130},     {"deep heads", deep_heads_case, 70},
    {"wide norms", wide_norms_case, 3},         {"rows too wide to share", rows_too_wide_to_share_case, 3},
    {"a long run", long_run_case, 20},          {"extreme values", extreme_values_case, 20},
    {"residual block", residual_block_case, 3},
};

/* Releases the graph. */
static void compare_training(ls_graph *graph, ls_value losses, const ls_samples *samples, size_t group_size,
                             ls_plan_options options) {
    ls_plan plan;
    options.outputs[0] = ls_sum_total(graph, losses);
    options.output_count = 1;
    options.losses = losses;
    assert_ok(ls_compile(&plan, graph, &options));
    assert_same_training(&plan, samples, group_size);
    ls_plan_release(&plan);
    ls_graph_release(graph);
}

static void compare_inference(const ls_graph *graph, ls_value output, const ls_samples *samples) {
    ls_plan plan;
    ls_batch batch = ls_samples_chunk(samples, 0, (ls_chunk_limits){.unit = samples->count});
    assert_ok(ls_compile(&plan, graph, &(ls_plan_options){{output}, 1, .fuse = true}));
    assert_same_inference(&plan, &batch, 1, 0);
    ls_plan_release(&plan);
}

static void compare_case(const op_case *c, const ls_samples *samples, ls_float_type precision, bool fuse) {
    ls_graph graph = {.precision = precision};
    ls_value losses = case_graph(&graph, c);
    compare_training(&graph, losses, samples, GROUP_SIZE, (ls_plan_options){.fuse = fuse});
}

/* Fusion changes nothing in the long cases that the short ones do not show. */
static void a_case_gives_the_cpus_bits(void **state) {
    const op_case *c = *state;
    ls_samples samples = case_samples(c->longest);
    compare_case(c, &samples, LS_FLOAT32, true);
    if (c->longest <= 20)
        compare_case(c, &samples, LS_FLOAT32, false);
    ls_samples_release(&samples);
}

static void narrow_precisions_give_the_cpus_bits(void **state) {
    (void)state;
    ls_samples samples = case_samples(3);
    for (int fuse = 0; fuse < 2; fuse++) {
        ls_float_type precision = fuse ? LS_FLOAT16 : LS_BFLOAT16;
        compare_case(&(op_case){.build = layer_case}, &samples, precision, fuse);
        compare_case(&(op_case){.build = residual_block_case}, &samples, precision, !fuse);
    }
    ls_samples_release(&samples);
}

/* Texts of these lengths. A token's tag is the next id, and every fifth has none. */
static ls_samples texts_of(const size_t *lengths, size_t count) {
    ls_samples samples = {0};
    size_t tokens = 0;
    for (size_t s = 0; s < count; s++)
        tokens += lengths[s];
    assert_ok(ls_samples_reserve(&samples, count, tokens));
    assert_ok(LS_RESERVE(samples.tags.ids, samples.tags.capacity, tokens));
    for (size_t t = 0; t < tokens; t++) {
        samples.tokens.ids[t] = (int32_t)(t * t % VOCABULARY);
        samples.tags.ids[t] = t % 5 == 4 ? LS_NO_TARGET : (int32_t)((t + 1) * (t + 1) % VOCABULARY);
    }
    samples.tokens.count = samples.tags.count = tokens;
    for (; samples.count < count; samples.count++) {
        samples.offsets[samples.count + 1] = samples.offsets[samples.count] + lengths[samples.count];
        samples.labels[samples.count] = (int32_t)(samples.count % CLASSES);
    }
    return samples;
}

static ls_value embedded(ls_graph *g, ls_input ids) {
    return ls_lookup(g, ls_batch_input(g, ids), matrix(g, VOCABULARY, WIDTH), 3);
}

static void images_give_the_cpus_bits_as_tokens_and_at_inference(void **state) {
    (void)state;
    ls_samples samples = texts_of((size_t[]){7, 7, 7}, 3);
    compare_case(&(op_case){.build = patches_case}, &samples, LS_FLOAT32, true);
    ls_graph graph = {0};
    compare_inference(&graph, case_graph(&graph, &(op_case){.build = residual_block_case}), &samples);
    ls_graph_release(&graph);
    ls_samples_release(&samples);
}

static void a_text_with_more_scores_than_wait_in_shared_memory_gives_the_cpus_bits(void **state) {
    (void)state;
    ls_samples samples = texts_of((size_t[]){530}, 1);
    ls_graph g = {0};
    ls_value x = ls_attention(&g, embedded(&g, LS_INPUT_TOKEN_IDS), 1, 0.1F);
    ls_value losses = ls_cross_entropy(&g, ls_join(&g, x, x), ls_batch_input(&g, LS_INPUT_TAGS));
    compare_training(&g, losses, &samples, 1, (ls_plan_options){.fuse = true});
    ls_samples_release(&samples);
}

static void language_heads_give_the_cpus_bits(void **state) {
    (void)state;
    const size_t words = 1030, lengths[2][3] = {{9, 1, 20}, {6, 6, 6}};
    for (int even = 0; even < 2; even++) {
        ls_samples samples = texts_of(lengths[even], 3);
        ls_graph g = {.precision = even ? LS_BFLOAT16 : LS_FLOAT32};
        ls_value x = embedded(&g, LS_INPUT_TOKEN_IDS), table = matrix(&g, words, WIDTH);
        ls_value logits = ls_linear(&g, x, table, even ? 0 : vector(&g, words));
        ls_value tags = ls_batch_input(&g, LS_INPUT_TAGS);
        ls_value losses = ls_smoothed_language_loss(&g, logits, tags, even ? 0 : 0.1F);
        compare_inference(&g, losses, &samples);
        compare_inference(&g, ls_language_marks(&g, logits, tags), &samples);
        compare_inference(&g, ls_language_marks(&g, x, tags), &samples);
        compare_training(&g, losses, &samples, GROUP_SIZE, (ls_plan_options){.fuse = true});
        ls_samples_release(&samples);
    }
}

static void compact_tables_give_the_cpus_bits(void **state) {
    (void)state;
    const ls_float_type precisions[][2] = {
        {LS_FLOAT32, LS_BFLOAT16}, {LS_FLOAT16, LS_FLOAT16}, {LS_INT8, LS_BFLOAT16}};
    ls_samples samples = texts_of((size_t[]){9, 4}, 2);
    for (size_t i = 0; i < LS_COUNT(precisions); i++) {
        ls_graph g = {.precision = precisions[i][0]};
        ls_value x = ls_layer_norm(&g, embedded(&g, LS_INPUT_TOKEN_IDS), vector(&g, WIDTH), 0, 1e-5F);
        ls_value marks = ls_language_marks(&g, widened(&g, x, 37), ls_batch_input(&g, LS_INPUT_TAGS));
        for (size_t p = 0; p < g.parameter_count; p++)
            g.parameters[p].stored_type = precisions[i][1];
        ls_allow_narrow_copies(&g, g.parameters);
        compare_inference(&g, marks, &samples);
        ls_graph_release(&g);
    }
    ls_samples_release(&samples);
}

static void infinities_and_nans_go_where_they_go_on_the_cpu(void **state) {
    (void)state;
    ls_samples samples = texts_of((size_t[]){1, 2, 1, 4, 9}, 5);
    ls_graph g = {0};
    ls_value x = embedded(&g, LS_INPUT_TOKEN_IDS), large = ls_times(&g, ls_times(&g, x, 0x1p127F), 4.1F);
    ls_value mixed = ls_add(&g, large, ls_times(&g, large, -1)), all = x; /* NaN only where that overflowed */
    for (int nan = 0; nan < 2; nan++) {
        x = nan ? mixed : large;
        for (ls_activation activation = 0; activation < LS_ACTIVATION_COUNT; activation++)
            all = ls_join(&g, all, ls_activate(&g, x, activation));
        all = ls_join(&g, ls_join(&g, all, ls_softmax(&g, x)), ls_unit_length(&g, x));
    }
    ls_image image = {ls_pool_tokens(&g, all, 0, (ls_poolings){2, {LS_POOL_MAX, LS_POOL_LAST}}), 2, WIDTH};
    compare_inference(
        &g, ls_join(&g, ls_max_pool(&g, image, (ls_window){2, 2, 1, 0}).value, ls_first_row(&g, all)),
        &samples);
    ls_graph_release(&g);
    ls_samples_release(&samples);
}

static void weighted_and_smoothed_classes_give_the_cpus_bits(void **state) {
    (void)state;
    static const float weights[WIDTH] = {0.3F, 2, 1, 0, 5, 0.7F, 1, 1, 3, 0.1F, 9, 1, 1, 1, 2, 2, 4, 0.5F};
    ls_samples samples = texts_of((size_t[]){9, 4}, 2);
    samples.class_weights = weights;
    for (int smoothed = 0; smoothed < 2; smoothed++) {
        ls_graph g = {0};
        ls_value x = embedded(&g, LS_INPUT_TOKEN_IDS), tags = ls_batch_input(&g, LS_INPUT_TAGS);
        ls_value by_class = ls_float_input(&g, LS_INPUT_CLASS_WEIGHTS, LS_ROWS_FIXED, WIDTH);
        compare_training(&g, ls_weighted_cross_entropy(&g, x, tags, by_class, smoothed ? 0.2F : 0), &samples,
                         1, (ls_plan_options){.fuse = true});
    }
    ls_samples_release(&samples);
}

static void cached_attention_gives_the_cpus_bits_across_pages(void **state) {
    (void)state;
    ls_graph g = {0};
    ls_attention_options own = {
        .heads = 2, .key_heads = 1, .causal = true, .bias = matrix(&g, 8, 2), .max_distance = 40};
    ls_value x = ls_attend(&g, widened(&g, embedded(&g, LS_INPUT_TOKEN_IDS), 4 * 6), own);
    x = ls_attend_to_source(&g, x, widened(&g, embedded(&g, LS_INPUT_SOURCE_IDS), 24),
                            (ls_attention_options){.heads = 2});
    ls_value y = ls_attend(&g, x, (ls_attention_options){.heads = 1, .causal = true, .window = 70});
    y = ls_join(&g, ls_last_row(&g, y), ls_last_row(&g, x));
    size_t page_size;
    assert_ok(ls_cache_attention(&(ls_program){&g, &y, 1, g.node_count}, &page_size));
    ls_plan plan;
    assert_ok(ls_compile(&plan, &g, &(ls_plan_options){{y}, 1, .fuse = true}));

    ls_samples samples = texts_of((size_t[]){300}, 1);
    const size_t offsets[][3] = {{0, 254, 257}, {0, 5, 45}, {0, 1, 2}},
                 sources[][3] = {{0, 2, 262}, {0}, {0}};
    ls_batch chunks[LS_COUNT(offsets)];
    for (size_t i = 0; i < LS_COUNT(chunks); i++)
        chunks[i] = (ls_batch){2, offsets[i], samples.tokens.ids + i, .source_offsets = sources[i],
                               .source_ids = samples.tokens.ids};
    assert_same_inference(&plan, chunks, LS_COUNT(chunks), page_size);
    ls_samples_release(&samples);
    ls_plan_release(&plan);
    ls_graph_release(&g);
}

static void losses_on_pairs_and_whole_batches_give_the_cpus_bits(void **state) {
    (void)state;
    ls_samples samples = texts_of((size_t[]){3, 1, 4, 1, 5, 9}, 6);
    samples.texts_each = 2;
    for (int ranking = 0; ranking < 2; ranking++) {
        ls_graph g = {0};
        ls_value x =
            ls_pool_tokens(&g, embedded(&g, LS_INPUT_TOKEN_IDS), 0, (ls_poolings){1, {LS_POOL_MEAN}});
        x = ls_unit_length(&g, x);
        ls_value losses = ranking ? ls_ranking_loss(&g, x, 20) : ls_cosine_loss(&g, x, widened(&g, x, 1));
        compare_training(&g, losses, &samples, GROUP_SIZE, (ls_plan_options){.fuse = true});
    }
    ls_samples_release(&samples);
}

static test_operand random_rows(ls_type type) {
    return (test_operand){random_floats(ls_type_size(type), 1, 0.4), ls_type_size(type) * sizeof(float)};
}

/* Query q has q + 1 relevant documents. */
static void compare_search(size_t documents) {
    enum {
        QUERIES = 14
    };
    uint32_t starts[QUERIES + 1] = {0}, relevant[QUERIES * QUERIES];
    for (uint32_t query = 0; query < QUERIES; query++)
        starts[query + 1] = starts[query] + query + 1;
    for (uint32_t i = 0; i < LS_COUNT(relevant); i++)
        relevant[i] = 3 * i;
    ls_node node = {&ls_op_search, .attr = {.columns = QUERIES, .limit = 20},
                    .type = {LS_ROWS_FIXED, LS_F32, QUERIES + documents, 3}};
    test_operand operands[] = {{NULL, QUERIES * sizeof(ls_search_result)},
                               random_rows(node.type),
                               {starts, sizeof starts},
                               {relevant, sizeof relevant}};
    assert_same_launch(&node, (ls_pass){0}, operands, LS_COUNT(operands));
}

static void ranking_and_searching_give_the_cpus_bits_over_several_blocks(void **state) {
    (void)state;
    ls_node node = {&ls_op_ranking_loss, .attr = {.columns = 3, .limit = 20},
                    .type = {LS_ROWS_FIXED, LS_F32, 3 * 258, 5}};
    test_operand rows = random_rows(node.type);
    assert_same_launch(&node, (ls_pass){.loss_scale = 0.3F},
                       (test_operand[]){{NULL, rows.bytes}, rows, {NULL, sizeof(ls_total)}}, 3);
    compare_search(601);
}

static ls_value many_taps_case(ls_graph *g, ls_value x) {
    return convolved(g, image_of(g, x, 14, 14, 19), 2, (ls_window){7, 7, 1, 3}, false).value;
}

/* With one processor a span is 2^19 floats, and each of these has a little more. */
static void work_that_is_cut_into_spans_gives_the_cpus_bits(void **state) {
    (void)state;
    plan_for_processors(1);
    ls_samples samples = texts_of((size_t[]){45, 45, 45}, 3);
    compare_case(&(op_case){.build = many_taps_case}, &samples, LS_FLOAT32, true);
    ls_graph g = {0};
    ls_value x = widened(&g, embedded(&g, LS_INPUT_TOKEN_IDS), 3), table = matrix(&g, 4000, 3);
    x = ls_linear(&g, x, table, vector(&g, 4000));
    ls_value losses = ls_language_loss(&g, x, ls_batch_input(&g, LS_INPUT_TAGS));
    compare_inference(&g, losses, &samples);
    compare_training(&g, losses, &samples, GROUP_SIZE, (ls_plan_options){.fuse = true});
    ls_samples_release(&samples);
    compare_search(38000);
    plan_for_processors(0);
}

static void sums_move_as_on_the_cpu(void **state) {
    (void)state;
    ls_node node = {&ls_op_move_sums, .type = {LS_ROWS_FIXED, LS_F32, 9, 31}};
    size_t count = ls_type_size(node.type);
    test_operand operands[] = {{random_floats(2 * count, 1, 1), count * sizeof(int64_t)},
                               {random_floats(2 * count, 2, 1), count * sizeof(int64_t)}};
    assert_same_launch(&node, (ls_pass){0}, operands, LS_COUNT(operands));
}

static void assert_attention_refused(size_t depth, size_t buckets, size_t distance, const char *words) {
    ls_graph g = {0};
    ls_attention_options options = {
        .heads = 1, .causal = true, .bias = matrix(&g, buckets, 1), .max_distance = distance};
    ls_value y = ls_attend(&g, widened(&g, embedded(&g, LS_INPUT_TOKEN_IDS), 3 * depth), options);
    assert_ok(g.status);
    ls_device *device;
    ls_operand place = {0}; /* no kernel gets as far as reading it */
    assert_ok(ls_cuda_device_create(&device, 0, 1));
    assert_ok(device->allocate(device, &place.buffer, 3 * depth * sizeof(float), true));
    ls_stage stage = {.node = &g.nodes[y], .out = place};
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        stage.in[i] = stage.node->in[i] ? place : (ls_operand){0};
    ls_pass pass = {.samples = 1, .tokens = distance, .longest = distance, .group_size = 1};
    assert_fails(device->launch(device, &(ls_launch){&stage, 1, .pass = &pass, .offsets = place}),
                 LS_ERR_UNSUPPORTED, words);
    assert_ok(ls_device_finish(device));
    ls_buffer_free(place.buffer);
    ls_device_free(device);
    ls_graph_release(&g);
}

static ls_value deepest_head_case(ls_graph *g, ls_value x) {
    ls_attention_options options = {
        .heads = 1, .causal = true, .bias = matrix(g, 512, 1), .max_distance = 1024};
    return ls_attend(g, widened(g, x, 3 * 256), options);
}

static void attention_runs_up_to_its_limits_and_is_refused_beyond_them(void **state) {
    (void)state;
    ls_samples samples = case_samples(3);
    compare_case(&(op_case){.build = deepest_head_case}, &samples, LS_FLOAT32, true);
    ls_samples_release(&samples);
    assert_attention_refused(257, 8, 40, "heads are 257 wide, and the CUDA device takes at most 256");
    assert_attention_refused(4, 513, 1024, "513 buckets a side, and the CUDA device takes at most 512");
    assert_attention_refused(4, 8, (1 << 20) + 1, "spans 1048577 tokens");
}

static bool is_listed(const ls_cuda_op *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->name != NULL;
}

/* Most ops are private to their files, so their names are read from the source. */
static void every_op_has_a_launcher(void **state) {
    (void)state;
    if (access(LS_SOURCE_DIR "/src", F_OK) != 0) /* a bundle from tools/check-gpu.sh has none */
        skip();
    glob_t files;
    size_t found = 0;
    assert_int_equal(glob(LS_SOURCE_DIR "/src/graph/ops/*.c", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        assert_non_null(file);
        for (char line[256], name[64]; fgets(line, sizeof line, file);) {
            const char *field = strstr(line, ".name = ");
            if (!field || strstr(line, "LS_OP_SOURCE") || sscanf(field, ".name = \"%63[^\"]", name) != 1)
                continue;
            found++;
            if (!is_listed(ls_cuda_ops, name) && !is_listed(ls_cuda_core_ops, name))
                fail_msg("%s has no CUDA launcher", name);
        }
        fclose(file);
    }
    globfree(&files);
    assert_true(found > op_case_count);
}

static void every_launcher_was_compared(void **state) {
    (void)state;
    for (const ls_cuda_op *op = ls_cuda_ops; op->name; op++)
        if (!was_compared(op->name))
            fail_msg("no case runs %s", op->name);
}

int main(void) {
    use_cuda();
    struct CMUnitTest tests[100] = {
        cmocka_unit_test(every_op_has_a_launcher),
        cmocka_unit_test(narrow_precisions_give_the_cpus_bits),
        cmocka_unit_test(images_give_the_cpus_bits_as_tokens_and_at_inference),
        cmocka_unit_test(a_text_with_more_scores_than_wait_in_shared_memory_gives_the_cpus_bits),
        cmocka_unit_test(language_heads_give_the_cpus_bits),
        cmocka_unit_test(compact_tables_give_the_cpus_bits),
        cmocka_unit_test(infinities_and_nans_go_where_they_go_on_the_cpu),
        cmocka_unit_test(weighted_and_smoothed_classes_give_the_cpus_bits),
        cmocka_unit_test(cached_attention_gives_the_cpus_bits_across_pages),
        cmocka_unit_test(attention_runs_up_to_its_limits_and_is_refused_beyond_them),
        cmocka_unit_test(losses_on_pairs_and_whole_batches_give_the_cpus_bits),
        cmocka_unit_test_teardown(ranking_and_searching_give_the_cpus_bits_over_several_blocks,
                                  release_guarded),
        cmocka_unit_test_teardown(work_that_is_cut_into_spans_gives_the_cpus_bits, release_guarded),
        cmocka_unit_test_teardown(sums_move_as_on_the_cpu, release_guarded),
    };
    size_t count = 0;
    while (tests[count].name)
        count++;
    assert_true(count + op_case_count + LS_COUNT(awkward_cases) < LS_COUNT(tests));
    for (size_t i = 0; i < op_case_count + LS_COUNT(awkward_cases); i++) {
        const op_case *c = i < op_case_count ? &op_cases[i] : &awkward_cases[i - op_case_count];
        tests[count++] = (struct CMUnitTest){c->name, a_case_gives_the_cpus_bits, .initial_state = (void *)c};
    }
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(every_launcher_was_compared);
    return _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
}
