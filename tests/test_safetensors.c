#include "support/test.h"

#include "formats/safetensors.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#define TENSOR(name, dtype, shape, offsets)                                                                  \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

static const float numbers[] = {1, -2, 3.5f, 0, 5, 6, 7, 8};

/* The JSON in this file is written with single quotes. */
static void copy_json(char *destination, const char *json) {
    for (size_t i = 0; json[i]; i++)
        destination[i] = json[i] == '\'' ? '"' : json[i];
}

static ls_path write_weights(const char *name, const char *header, const void *data, size_t size) {
    uint64_t length = strlen(header);
    char *bytes = ls_alloc(8 + length + size, 1);
    memcpy(bytes, &length, 8);
    copy_json(bytes + 8, header);
    memcpy(bytes + 8 + length, data, size);
    ls_path path = scratch_file(name, bytes, 8 + length + size);
    ls_free(bytes);
    return path;
}

static void write_index(const char *weight_map) {
    char json[512], text[512];
    int length = snprintf(json, sizeof json, "{'metadata':{},'weight_map':%s}", weight_map);
    copy_json(text, json);
    scratch_file("sharded/model.safetensors.index.json", text, (size_t)length);
}

static ls_safetensors *open_folder(const char *name) {
    ls_safetensors *weights;
    assert_ok(ls_safetensors_open(&weights, scratch_path(name).text));
    return weights;
}

static void assert_refused(const char *folder, ls_status status, const char *words) {
    ls_safetensors *weights;
    assert_fails(ls_safetensors_open(&weights, scratch_path(folder).text), status, words);
    assert_null(weights);
    assert_non_null(strstr(ls_last_error(), folder));
}

static void f32_is_read_at_any_alignment_and_viewed_when_aligned(void **state) {
    (void)state;
    for (int padding = 0; padding < 4; padding++) {
        char header[256];
        int length =
            snprintf(header, sizeof header, "{%s,%s,%s}%*s", TENSOR("w", "F32", "2,3", "4,28"),
                     TENSOR("scalar", "F32", "", "0,4"), TENSOR("empty", "F32", "0,3", "4,4"), padding, "");
        write_weights("plain/model.safetensors", header, numbers, 28);
        ls_safetensors *weights = open_folder("plain");
        const ls_stored_tensor *w = ls_safetensors_find(weights, "w");
        assert_true(w->rank == 2 && w->shape[0] == 2 && w->shape[1] == 3 && w->elements == 6);
        float values[6];
        assert_ok(ls_safetensors_read(w, values));
        assert_memory_equal(values, numbers + 1, sizeof values);
        if (length % 4 == 0)
            assert_memory_equal(ls_safetensors_view(w), numbers + 1, sizeof values);
        else
            assert_null(ls_safetensors_view(w));
        assert_int_equal(ls_safetensors_find(weights, "scalar")->elements, 1);
        assert_int_equal(ls_safetensors_find(weights, "empty")->elements, 0);
        assert_null(ls_safetensors_find(weights, "absent"));
        ls_safetensors_close(weights);
    }
}

/* The value of a 16-bit float with `fraction_bits`, from the definition in IEEE 754. */
static uint32_t decode(unsigned half, int fraction_bits) {
    int top = (1 << (15 - fraction_bits)) - 1, exponent = (int)(half >> fraction_bits) & top;
    unsigned one = 1u << fraction_bits, fraction = half % one, sign = half >> 15 << 31;
    if (exponent == top)
        return sign | 0x7F800000 | fraction << (23 - fraction_bits);
    float value =
        (float)ldexp(exponent ? one + fraction : fraction, LS_MAX(exponent, 1) - top / 2 - fraction_bits);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return sign | bits;
}

static void every_f16_and_bf16_value_is_widened_exactly(void **state) {
    (void)state;
    enum {
        COUNT = 65539
    };
    static uint16_t halves[2 * COUNT];
    static float values[COUNT];
    for (size_t i = 0; i < LS_COUNT(halves); i++)
        halves[i] = (uint16_t)(i % COUNT);
    write_weights("half/model.safetensors",
                  "{" TENSOR("f16", "F16", "65539", "0,131078") "," TENSOR("bf16", "BF16", "65539",
                                                                           "131078,262156") "}",
                  halves, sizeof halves);
    ls_safetensors *weights = open_folder("half");
    for (int bfloat = 0; bfloat < 2; bfloat++) {
        const ls_stored_tensor *tensor = ls_safetensors_find(weights, bfloat ? "bf16" : "f16");
        assert_null(ls_safetensors_view(tensor));
        assert_ok(ls_safetensors_read(tensor, values));
        for (size_t i = 0; i < COUNT; i++) {
            uint32_t want = decode(halves[i], bfloat ? 7 : 10);
            assert_memory_equal(&values[i], &want, sizeof want);
        }
    }
    ls_safetensors_close(weights);
}

static void other_dtypes_fail_only_when_read(void **state) {
    (void)state;
    write_weights("other/model.safetensors",
                  "{" TENSOR("ids", "I64", "1,2", "0,16") "," TENSOR("new", "F4", "8", "16,20") "}", numbers,
                  20);
    ls_safetensors *weights = open_folder("other");
    float values[8];
    assert_fails(ls_safetensors_read(ls_safetensors_find(weights, "ids"), values), LS_ERR_UNSUPPORTED,
                 "ids is I64");
    assert_fails(ls_safetensors_read(ls_safetensors_find(weights, "new"), values), LS_ERR_UNSUPPORTED,
                 "new is F4");
    ls_safetensors_close(weights);
}

static void an_inconsistent_header_is_refused_with_its_cause(void **state) {
    (void)state;
    static const struct {
        const char *header, *words;
    } cases[] = {
        {"", "malformed header"},
        {"{'a':", "malformed header"},
        {"[]", "not a JSON object"},
        {"{'a':3}", "a has no dtype"},
        {"{'a':{'dtype':'F32'}}", "a has no shape"},
        {"{" TENSOR("a", "F32", "-4", "0,16") "}", "not a count"},
        {"{" TENSOR("a", "F32", "4.0", "0,16") "}", "not a count"},
        {"{" TENSOR("a", "F32", "4294967296,4294967296", "0,0") "}", "more elements"},
        {"{" TENSOR("a", "F32", "4611686018427387908", "0,16") "}", "more elements"},
        {"{" TENSOR("a", "F32", "99999999999999999999", "0,16") "}", "too big integer"},
        {"{" TENSOR("a", "F32", "4", "16,0") "}", "invalid data_offsets"},
        {"{" TENSOR("a", "F32", "4", "-4,12") "}", "invalid data_offsets"},
        {"{" TENSOR("a", "F32", "4", "0,16,16") "}", "invalid data_offsets"},
        {"{" TENSOR("a", "F32", "5", "0,16") "}", "needs 20 bytes"},
        {"{" TENSOR("a", "I64", "4", "0,16") "}", "needs 32 bytes"},
        {"{" TENSOR("a", "F32", "3", "4,16") "}", "gap"},
        {"{" TENSOR("a", "F32", "3", "0,12") "}", "too long"},
        {"{" TENSOR("a", "F32", "5", "0,20") "}", "truncated"},
        {"{" TENSOR("a", "X", "5", "0,9223372036854775807") "}", "truncated"},
        {"{" TENSOR("a", "F32", "3", "0,12") "," TENSOR("b", "F32", "2", "8,16") "}", "a and b overlap"},
        {"{" TENSOR("a", "F32", "2", "0,8") "," TENSOR("a", "F32", "2", "8,16") "}", "duplicate"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        write_weights("bad/model.safetensors", cases[i].header, numbers, 16);
        assert_refused("bad", LS_ERR_FORMAT, cases[i].words);
    }
    write_weights("bad/model.safetensors", "{" TENSOR("a", "F32", "1,1,1,1,1,1,1,1,4", "0,16") "}", numbers,
                  16);
    assert_refused("bad", LS_ERR_UNSUPPORTED, "9 dimensions");
}

static void a_file_cut_at_any_byte_is_called_truncated(void **state) {
    (void)state;
    static const char header[] = "{" TENSOR("a", "F32", "4", "0,16") "}";
    ls_path path = write_weights("cut/model.safetensors", header, numbers, 16);
    ls_safetensors *opened_before = open_folder("cut");
    for (size_t size = 8 + strlen(header) + 16; size-- > 0;) {
        assert_int_equal(truncate(path.text, (off_t)size), 0);
        assert_refused("cut", LS_ERR_FORMAT, "truncated");
    }
    float values[4];
    assert_fails(ls_safetensors_read(ls_safetensors_find(opened_before, "a"), values), LS_ERR_FORMAT,
                 "truncated");
    ls_safetensors_close(opened_before);
}

static void what_stands_in_place_of_weights_is_named(void **state) {
    (void)state;
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    scratch_file("lfs/model.safetensors", pointer, strlen(pointer));
    assert_refused("lfs", LS_ERR_FORMAT, "git lfs pull");
    scratch_file("page/model.safetensors", "<!DOCTYPE html>", 15);
    assert_refused("page", LS_ERR_FORMAT, "not a safetensors file");
    scratch_file("pickle/pytorch_model.bin", "PK", 2);
    assert_refused("pickle", LS_ERR_UNSUPPORTED, "save_pretrained");
    scratch_file("none/config.json", "{}", 2);
    assert_refused("none", LS_ERR_NOT_FOUND, "has no weights");
}

static void write_shards(void) {
    write_weights("sharded/one", "{" TENSOR("c", "F32", "1", "0,4") "," TENSOR("a", "F32", "1", "4,8") "}",
                  numbers, 8);
    write_weights("sharded/two", "{" TENSOR("b", "F32", "1", "0,4") "}", numbers + 2, 4);
    write_weights("sharded/again", "{" TENSOR("a", "F32", "1", "0,4") "," TENSOR("b", "F32", "1", "4,8") "}",
                  numbers, 8);
}

static void shards_read_as_one_set_of_tensors(void **state) {
    (void)state;
    write_shards();
    write_index("{'a':'one','b':'two','c':'one'}");
    ls_safetensors *weights = open_folder("sharded");
    const char *names[] = {"c", "a", "b"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        float value;
        assert_ok(ls_safetensors_read(ls_safetensors_find(weights, names[i]), &value));
        assert_memory_equal(&value, &numbers[i], sizeof value);
    }
    ls_safetensors_close(weights);
}

static void an_index_must_agree_with_its_shards_and_stay_in_the_folder(void **state) {
    (void)state;
    static const struct {
        const char *weight_map, *words;
    } cases[] = {
        {"{}", "no weight_map"},
        {"[1]", "no weight_map"},
        {"{'b':7}", "inside the folder"},
        {"{'b':''}", "inside the folder"},
        {"{'b':'../sharded/two'}", "inside the folder"},
        {"{'b':'/two'}", "inside the folder"},
        {"{'b':'two\\u0000x'}", "inside the folder"},
        {"{'a':'one'}", "tensor c, but model.safetensors.index.json puts it in no shard"},
        {"{'a':'one','c':'one','b':'again'}", "tensor a, but model.safetensors.index.json puts it in one"},
        {"{'b':'two','d':'two'}", "tensor d in two, which lacks it"},
    };
    write_shards();
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        write_index(cases[i].weight_map);
        assert_refused("sharded", LS_ERR_FORMAT, cases[i].words);
    }
    write_index("{'b':'two','d':'three'}");
    assert_refused("sharded", LS_ERR_NOT_FOUND, "three, which is missing");
}

static const ls_stored_tensor saved[] = {{.name = "weight", .rank = 2, .shape = {2, 3}},
                                         {.name = "bias", .rank = 1, .shape = {2}}};

static ls_status saved_values(void *user, size_t index, const float **values) {
    (void)user;
    *values = index == 0 ? numbers + 2 : numbers;
    return LS_OK;
}

static void the_writer_gives_the_bytes_that_the_reference_library_does(void **state) {
    (void)state;
    /* Recorded from safetensors 0.8.0: save({"weight": ..., "bias": ...}, metadata={"format": "pt"}). */
    static const char header[] = "{'__metadata__':{'format':'pt'},"
                                 "'bias':{'dtype':'F32','shape':[2],'data_offsets':[0,8]},"
                                 "'weight':{'dtype':'F32','shape':[2,3],'data_offsets':[8,32]}}   ";
    ls_path reference = write_weights("reference", header, numbers, sizeof numbers);
    ls_path path = scratch_file("written", "", 0);
    int fd = open(path.text, O_WRONLY | O_CLOEXEC);
    char hash[LS_HASH_TEXT_SIZE];
    assert_ok(ls_safetensors_write(fd, path.text, saved, 2, saved_values, NULL, hash));
    close(fd);

    char *got, *want;
    size_t got_size, want_size;
    assert_ok(ls_read_file(path.text, 4096, &got, &got_size));
    assert_ok(ls_read_file(reference.text, 4096, &want, &want_size));
    assert_int_equal(got_size, want_size);
    assert_memory_equal(got, want, want_size);
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(want, want_size));
    for (size_t i = 0; i < sizeof digest.digest; i++) {
        char pair[3];
        assert_int_equal(snprintf(pair, sizeof pair, "%02x", digest.digest[i]), 2);
        assert_memory_equal(hash + 2 * i, pair, 2);
    }
    ls_free(got);
    ls_free(want);
}

static void the_writer_reports_a_full_disk_and_a_repeated_name(void **state) {
    (void)state;
    int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    char hash[LS_HASH_TEXT_SIZE];
    assert_fails(ls_safetensors_write(fd, "out", saved, 2, saved_values, NULL, hash), LS_ERR_IO,
                 "cannot write out: No space left");
    const ls_stored_tensor twice[] = {saved[1], saved[1]};
    assert_fails(ls_safetensors_write(fd, "out", twice, 2, saved_values, NULL, hash), LS_ERR_ARGUMENT,
                 "bias is used twice");
    close(fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(f32_is_read_at_any_alignment_and_viewed_when_aligned),
        cmocka_unit_test(every_f16_and_bf16_value_is_widened_exactly),
        cmocka_unit_test(other_dtypes_fail_only_when_read),
        cmocka_unit_test(an_inconsistent_header_is_refused_with_its_cause),
        cmocka_unit_test(a_file_cut_at_any_byte_is_called_truncated),
        cmocka_unit_test(what_stands_in_place_of_weights_is_named),
        cmocka_unit_test(shards_read_as_one_set_of_tensors),
        cmocka_unit_test(an_index_must_agree_with_its_shards_and_stay_in_the_folder),
        cmocka_unit_test(the_writer_gives_the_bytes_that_the_reference_library_does),
        cmocka_unit_test(the_writer_reports_a_full_disk_and_a_repeated_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
