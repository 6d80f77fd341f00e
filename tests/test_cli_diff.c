#include "support/json_result.h"

#include <math.h>
#include <stdio.h>

#define MODEL (LS_FIXTURES "/bert-embedder")
#define DATA (LS_SOURCE_DIR "/examples/tickets/test.csv")
#define diff(status, ...) result_of(run_lockstep("diff", "--json", __VA_ARGS__), status)

static void write_npy(const char *name, int version, const char *descr, const char *order, const char *shape,
                      const void *data, size_t size) {
    char bytes[512] = "\x93NUMPY";
    size_t start = version == 1 ? 10 : 12;
    size_t length = (size_t)snprintf(
        bytes + start, 200, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n", descr, order, shape);
    bytes[6] = (char)version;
    bytes[8] = (char)length;
    memcpy(bytes + start + length, data, size);
    scratch_file(name, bytes, start + length + size);
}

static void write_safetensors(const char *name, const char *header, const void *data, size_t size) {
    char bytes[1024] = "";
    uint64_t length = (uint64_t)snprintf(bytes + sizeof length, 800, "%s", header);
    for (char *quote = bytes + sizeof length; (quote = strchr(quote, '\''));)
        *quote = '"';
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length + length, data, size);
    scratch_file(name, bytes, sizeof length + length + size);
}

static json_t *tensor_at(const json_t *result, size_t index) {
    return item_at(result, "tensors", index);
}

static const float matrix[] = {1, 2, 3, 400, 500, 600};

static void arrays_are_the_same_however_numpy_stores_them(void **state) {
    (void)state;
    write_npy("c.npy", 1, "'<f4'", "False", "(2, 3)", matrix, sizeof matrix);
    uint32_t columns[6];
    for (size_t i = 0; i < 6; i++) {
        memcpy(&columns[i], &matrix[i % 2 * 3 + i / 2], sizeof *columns);
        columns[i] = __builtin_bswap32(columns[i]);
    }
    write_npy("f.npy", 3, "'>f4'", "True", "(2, 3)", columns, sizeof columns);
    diff(0, "c.npy", "f.npy");
    write_npy("half.npy", 2, "'<f2'", "False", "(2L, 3L)",
              (uint16_t[]){0x3C00, 0x4000, 0x4200, 0x5E40, 0x5FD0, 0x60B0}, 12);
    assert_string_equal(string_at(tensor_at(diff(1, "half.npy", "c.npy"), 0), "status"), "dtype");
    diff(0, "half.npy", "c.npy", "--atol", "0");
    write_npy("scalar.npy", 1, "'|b1'", "False", "()", "\1", 1);
    write_npy("empty.npy", 1, "'<f8'", "True", "(0, 3)", "", 0);
    diff(0, "scalar.npy", "scalar.npy", "--rtol", "0");
    diff(0, "empty.npy", "empty.npy", "--rtol", "0");
    assert_string_equal(string_at(tensor_at(diff(1, "empty.npy", "scalar.npy"), 0), "status"), "shape");
}

static void one_ulp_differs_unless_it_is_allowed_and_shows_in_the_histogram(void **state) {
    (void)state;
    float nudged[6];
    memcpy(nudged, matrix, sizeof matrix);
    nudged[4] = nextafterf(500, 600);
    write_npy("a.npy", 1, "'<f4'", "False", "(2, 3)", nudged, sizeof nudged);
    write_npy("b.npy", 1, "'<f4'", "False", "(2, 3)", matrix, sizeof matrix);
    const json_t *entry = tensor_at(diff(1, "a.npy", "b.npy"), 0), *cell = item_at(entry, "histogram", 2);
    assert_true(number_at(entry, "smallest_ulps") == 1 && number_at(entry, "largest_error") == 0x1p-15);
    assert_true(number_at(cell, "magnitude") == 100 && number_at(cell, "error") == 1e-5 &&
                number_at(cell, "count") == 1);
    const char *page = run_lockstep("diff", "a.npy", "b.npy")->out;
    assert_contains(page, "worst at [1, 1]");
    assert_contains(page, "1e2         2         1\n");
    diff(0, "a.npy", "b.npy", "--ulps", "1");
    diff(0, "a.npy", "b.npy", "--rtol", "1e-7");
    diff(1, "a.npy", "b.npy", "--atol", "1e-5");

    write_npy("a.npy", 1, "'<i8'", "False", "(1,)", &(int64_t){-INT64_MAX}, 8);
    write_npy("b.npy", 1, "'<i8'", "False", "(1,)", &(int64_t){-INT64_MAX + 1}, 8);
    diff(1, "a.npy", "b.npy");
    diff(1, "a.npy", "b.npy", "--atol", "0");
    write_npy("a.npy", 1, "'<i8'", "False", "(1,)", &(int64_t){INT64_MAX}, 8);
    write_npy("b.npy", 1, "'<u8'", "False", "(1,)", &(int64_t){INT64_MAX - 1}, 8);
    diff(1, "a.npy", "b.npy", "--atol", "0");
    write_npy("nan.npy", 1, "'<f4'", "False", "(1,)", &(float){NAN}, 4);
    diff(0, "nan.npy", "nan.npy");
    diff(1, "nan.npy", "nan.npy", "--atol", "1");
    diff(0, "nan.npy", "nan.npy", "--atol", "1", "--equal-nan");
}

static void eight_bit_floats_have_their_values(void **state) {
    (void)state;
    static const struct {
        const char *dtype, *bytes;
        float values[3];
    } cases[] = {{"F8_E4M3", "\x7E\x81\xFF", {448, -0x1p-9f, NAN}},
                 {"F8_E5M2", "\x7B\x01\xFC", {57344, 0x1p-16f, -INFINITY}},
                 {"F8_E4M3FNUZ", "\x7F\x01\x80", {240, 0x1p-10f, NAN}},
                 {"F8_E8M0", "\x7F\x81\xFF", {1, 4, NAN}}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        char header[100];
        snprintf(header, sizeof header, "{'x':{'dtype':'%s','shape':[3],'data_offsets':[0,3]}}",
                 cases[i].dtype);
        write_safetensors("narrow.safetensors", header, cases[i].bytes, 3);
        write_npy("wide.npy", 1, "'<f4'", "False", "(3,)", cases[i].values, sizeof cases[i].values);
        diff(0, "narrow.safetensors", "wide.npy", "--atol", "0", "--equal-nan");
    }
}

static void shards_are_joined_and_every_mismatch_is_listed(void **state) {
    (void)state;
    write_safetensors("one/model.safetensors",
                      "{'a':{'dtype':'BF16','shape':[2],'data_offsets':[0,4]},'b':{'dtype':'F32','shape':[1,"
                      "1],'data_offsets':[4,8]},"
                      "'c':{'dtype':'F32','shape':[1],'data_offsets':[8,12]}}",
                      matrix, 12);
    write_safetensors("two/1.safetensors", "{'a':{'dtype':'BF16','shape':[2],'data_offsets':[0,4]}}", matrix,
                      4);
    write_safetensors("two/2.safetensors", "{'b':{'dtype':'F32','shape':[1],'data_offsets':[0,4]}}",
                      matrix + 1, 4);
    write_safetensors("two/dense/model.safetensors", "{'w':{'dtype':'F32','shape':[1],'data_offsets':[0,4]}}",
                      matrix, 4);
    write_scratch("two/model.safetensors.index.json",
                  "{\"weight_map\": {\"a\": \"1.safetensors\", \"b\": \"2.safetensors\"}}");
    const json_t *result = diff(1, "one", "two/");
    static const char *const wanted[][2] = {
        {"a", "identical"}, {"b", "shape"}, {"c", "only_a"}, {"dense/model.safetensors:w", "only_b"}};
    assert_int_equal(json_array_size(json_object_get(result, "tensors")), LS_COUNT(wanted));
    for (size_t i = 0; i < LS_COUNT(wanted); i++) {
        assert_string_equal(string_at(tensor_at(result, i), "name"), wanted[i][0]);
        assert_string_equal(string_at(tensor_at(result, i), "status"), wanted[i][1]);
    }
    assert_contains(run_lockstep("diff", "one", "two")->out,
                    "b: F32 [1, 1] in A, but F32 [1] in B\nc: F32 [1], only in A\n");
}

static void what_cannot_be_read_is_refused_with_its_cause(void **state) {
    (void)state;
    static const char *const cases[][3] = {{"'|O'", "(1,)", "Python objects"},
                                           {"[('x', '<f4')]", "(1,)", "named fields"},
                                           {"'<c8'", "(1,)", ".real"},
                                           {"'<f4'", "(3,)", "truncated"},
                                           {"'<f4'", "(1,)", "after its array"},
                                           {"'<f4'", "(-1,)", "shape"},
                                           {"'<f4'", "(4294967296, 4294967296)", "shape"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        write_npy("bad.npy", 1, cases[i][0], "False", cases[i][1], matrix, 8);
        assert_refused(run_lockstep("diff", "bad.npy", "bad.npy"), 2, cases[i][2]);
    }
    write_scratch("both.npz", "PK\3\4 and so on");
    assert_refused(run_lockstep("diff", "both.npz", "both.npz"), 2, "unzip");
    assert_refused(run_lockstep("diff", DATA, DATA), 2, "neither a .npy nor");
    assert_refused(run_lockstep("diff", DATA), 2, "two files");
}

static void what_was_not_compared_is_not_called_the_same(void **state) {
    (void)state;
    for (const char *name = "ab"; *name; name++) {
        char header[300], file[] = {*name, '\0'};
        snprintf(header, sizeof header,
                 "{'__metadata__':{'input_ids':'op 1: tokenizer','%s':'op 2: linear'},"
                 "'input_ids':{'dtype':'F32','shape':[1],'data_offsets':[0,4]},"
                 "'%s':{'dtype':'F32','shape':[1],'data_offsets':[4,8]}}",
                 file, file);
        write_safetensors(file, header, matrix, 8);
    }
    assert_true(json_is_true(json_object_get(diff(1, "a", "b"), "dumps")));
    write_npy("old/head.npy", 1, "'<f4'", "False", "(2, 3)", matrix, sizeof matrix);
    write_scratch("old/pytorch_model.bin", "PK\3\4 and so on");
    assert_refused(run_lockstep("diff", "old", "old"), 2, "pytorch_model.bin cannot be compared");
}

#define train(out, ...)                                                                                      \
    assert_succeeds(run_lockstep("train", "--model", MODEL, "--train", DATA, "--max-steps", "4",             \
                                 "--batch-size", "12", "--warmup-steps", "0", "--overwrite", "--out", out,   \
                                 __VA_ARGS__))

static void runs_are_told_apart_by_their_recipe_and_first_step(void **state) {
    (void)state;
    train("linear", "--threads", "1");
    train("stepped", "--threads", "2", "--weight-decay", "0.5", "--stop-after", "3");
    const char *page = run_lockstep("diff", "linear", "stepped")->out;
    assert_contains(page, "recipe.weight_decay: 0.0 in A, 0.5 in B\n");
    assert_contains(page, "layout.threads: 1 in A, 2 in B (changes no result)");
    assert_contains(page, "part at step 2: loss");
    write_scratch("linear/metrics.csv", "Step;Loss\r\n1;1,5\r\n2;1,25\r\n");
    assert_refused(run_lockstep("diff", "linear", "stepped"), 2, "metrics.csv, line 2");
}

static void dumps_agree_across_layouts_and_change_no_result(void **state) {
    (void)state;
    static const char *const precisions[] = {"f32", "bf16"};
    for (size_t i = 0; i < LS_COUNT(precisions); i++) {
        train("plain", "--threads", "1", "--precision", precisions[i], "--no-fuse", "--dump", "plain.dump");
        train("cut", "--threads", "1", "--precision", precisions[i], "--no-fuse", "--recompute",
              "--micro-batch", "8", "--dump", "cut.dump");
        const json_t *result = diff(0, "plain.dump", "cut.dump");
        assert_int_equal(number_at(json_object_get(result, "counts"), "identical"),
                         json_array_size(json_object_get(result, "tensors")));
        train("cut", "--precision", precisions[i], "--dump", "cut.dump");
        assert_true(number_at(json_object_get(diff(0, "plain.dump", "cut.dump"), "counts"), "identical") >
                    50);
    }
    train("cut", "--threads", "1", "--precision", "bf16");
    diff(0, "plain", "cut");
    train("cut", "--threads", "1", "--precision", "bf16", "--no-fuse", "--dropout", "0.3", "--dump",
          "cut.dump");
    assert_contains(run_lockstep("diff", "plain.dump", "cut.dump")->out,
                    "diverge is bert.embeddings.LayerNorm/dropout, from dropout.");
}

static void a_dump_of_embed_ends_with_the_embeddings(void **state) {
    (void)state;
    assert_succeeds(run_lockstep("embed", "--model", MODEL, DATA, "--max-rows", "5", "--micro-batch", "2",
                                 "--out", "five.npy", "--dump", "five.dump"));
    size_t dump_size, matrix_size, header_size = 128;
    char *dump = read_scratch("five.dump", &dump_size), *rows = read_scratch("five.npy", &matrix_size);
    assert_contains(rows + 10, "(5, ");
    assert_memory_equal(dump + dump_size - (matrix_size - header_size), rows + header_size,
                        matrix_size - header_size);
    ls_free(dump);
    ls_free(rows);
    assert_refused(run_lockstep("embed", "--model", MODEL, DATA, "--stages", "2", "--dump", "x"), 2,
                   "pipeline");
}

static void a_dump_of_no_texts_is_a_file_of_no_values(void **state) {
    (void)state;
    write_scratch("none.txt", "");
    const outcome *run = run_lockstep("embed", "--model", MODEL, "none.txt", "--dump", "none.dump");
    assert_int_equal(run->status, 0);
    assert_contains(run->err, "Wrote 0 intermediate values");
    char *dump = read_scratch("none.dump", NULL);
    assert_contains(dump + sizeof(uint64_t), "{\"__metadata__\": {}}");
    ls_free(dump);
}

static void a_dump_replaces_no_other_kind_of_file(void **state) {
    (void)state;
    write_safetensors("mine.safetensors", "{'w':{'dtype':'F32','shape':[1],'data_offsets':[0,4]}}", matrix,
                      4);
    assert_refused(run_lockstep("embed", "--model", MODEL, DATA, "--dump", "mine.safetensors"), 2,
                   "not a dump");
    assert_refused(run_lockstep("embed", "--model", MODEL, DATA, "--out", "x.npy", "--resume", "--dump", "x"),
                   2, "--resume skips");
    const outcome *twice = run_lockstep("embed", "--model", MODEL, DATA, "--max-rows", "1", "--out",
                                        "one.npy", "--dump", "./one.npy");
    assert_int_equal(twice->status, 2);
    char *rows = read_scratch("one.npy", NULL);
    assert_memory_equal(rows, "\x93NUMPY", 6);
    ls_free(rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_are_the_same_however_numpy_stores_them),
        cmocka_unit_test(one_ulp_differs_unless_it_is_allowed_and_shows_in_the_histogram),
        cmocka_unit_test(eight_bit_floats_have_their_values),
        cmocka_unit_test(shards_are_joined_and_every_mismatch_is_listed),
        cmocka_unit_test(what_cannot_be_read_is_refused_with_its_cause),
        cmocka_unit_test(what_was_not_compared_is_not_called_the_same),
        cmocka_unit_test(runs_are_told_apart_by_their_recipe_and_first_step),
        cmocka_unit_test(dumps_agree_across_layouts_and_change_no_result),
        cmocka_unit_test(a_dump_of_embed_ends_with_the_embeddings),
        cmocka_unit_test(a_dump_of_no_texts_is_a_file_of_no_values),
        cmocka_unit_test(a_dump_replaces_no_other_kind_of_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
