/* Decoding, preprocessing and augmentation. tools/check_images.py records the fixtures. */
#include "data/images.h"
#include "support/test.h"

#include <zlib.h>

#define IMAGES LS_FIXTURES "/images"

static ls_bytes read_image(const char *name) {
    ls_path path;
    char *bytes;
    size_t size;
    assert_ok(ls_path_format(&path, IMAGES "/kinds/%s", name));
    assert_ok(ls_read_file(path.text, SIZE_MAX, &bytes, &size));
    return (ls_bytes){bytes, size};
}

static ls_picture decode(const char *name) {
    ls_bytes image = read_image(name);
    ls_picture picture;
    assert_ok(ls_picture_decode(&picture, image));
    ls_free((void *)image.data);
    return picture;
}

static ls_preprocessor load(const char *folder) {
    ls_preprocessor preprocessor;
    assert_ok(ls_preprocessor_load(&preprocessor, folder, NULL, 0));
    return preprocessor;
}

static unsigned long checksum(const ls_preprocessor *p, const ls_picture *picture, ls_framing framing) {
    size_t count = p->height * p->width * LS_IMAGE_CHANNELS;
    float *values = ls_alloc(count, sizeof *values);
    assert_ok(ls_preprocess(values, p, picture, framing));
    unsigned long sum = crc32_z(0, (const void *)values, count * sizeof *values);
    ls_free(values);
    return sum;
}

/* The same through the file that a trained model would get. */
static ls_preprocessor save_and_load(const ls_preprocessor *preprocessor) {
    json_t *json = ls_preprocessor_json(preprocessor);
    char *text = ls_json_dump(json);
    scratch_file("saved/" LS_PREPROCESSOR_FILE, text, strlen(text));
    ls_free(text);
    json_decref(json);
    return load(scratch_path("saved").text);
}

static void every_kind_of_image_gives_the_bits_of_transformers(void **state) {
    (void)state;
    json_t *expected, *sums, *sum;
    const char *name, *settings;
    assert_ok(ls_json_load(&expected, IMAGES, "crc32.json", JSON_OBJECT, true));
    assert_true(json_object_size(expected) >= 30);
    json_object_foreach(expected, name, sums) {
        ls_picture picture = decode(name);
        json_object_foreach(sums, settings, sum) {
            ls_path folder;
            assert_ok(ls_path_format(&folder, IMAGES "/%s", settings));
            ls_preprocessor given = load(folder.text), both[] = {given, save_and_load(&given)};
            for (const ls_preprocessor *p = both; p < both + LS_COUNT(both); p++)
                if (checksum(p, &picture, ls_usual_framing(p, &picture)) !=
                    (unsigned long)json_integer_value(sum))
                    fail_msg("%s differs under %s", name, settings);
        }
        ls_free(picture.pixels);
    }
    json_decref(expected);
}

static void an_image_that_is_cut_short_is_refused(void **state) {
    (void)state;
    const char *const names[] = {"subsampling2.jpg", "progressive.jpg", "orientation6.jpg", "exif.png"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_bytes whole = read_image(names[i]);
        size_t trailer = strstr(names[i], ".png") ? 80 : 2;
        for (size_t size = 4; size < whole.size - trailer; size++) {
            char *part = ls_copy_string(whole.data, size);
            assert_fails(ls_check_image((ls_bytes){part, size}), LS_ERR_BAD_ROW, "is cut short");
            ls_free(part);
        }
        ls_free((void *)whole.data);
    }
}

static void a_jpeg_that_ends_properly_but_lacks_pixels_is_refused(void **state) {
    (void)state;
    ls_bytes image = read_image("subsampling2.jpg");
    image.size -= 10;
    memcpy((char *)image.data + image.size - 2, "\xFF\xD9", 2);
    assert_fails(ls_check_image(image), LS_ERR_BAD_ROW, "premature end of data segment");
    ls_free((void *)image.data);
}

static void orientation_is_found_after_a_million_empty_segments(void **state) {
    (void)state;
    const size_t padding = 4000000;
    ls_bytes plain = read_image("orientation6.jpg");
    char *bytes = ls_alloc(plain.size + padding, 1);
    memcpy(bytes, plain.data, 2);
    for (size_t at = 0; at < padding; at += 4)
        memcpy(bytes + 2 + at, (const uint8_t[]){0xFF, 0xE1, 0, 2}, 4);
    memcpy(bytes + 2 + padding, (const char *)plain.data + 2, plain.size - 2);
    ls_picture picture;
    assert_ok(ls_picture_decode(&picture, (ls_bytes){bytes, plain.size + padding}));
    assert_true(picture.orientation.transposed);
    ls_free(picture.pixels);
    ls_free(bytes);
    ls_free((void *)plain.data);
}

/* So that a mutation gets past the checksums. */
static void mend_png_checksums(uint8_t *bytes, size_t size) {
    for (size_t at = 8; at + 12 <= size;) {
        size_t length = 0;
        for (size_t i = 0; i < 4; i++)
            length = length << 8 | bytes[at + i];
        if (length > size - at - 12)
            return;
        unsigned long sum = crc32_z(0, bytes + at + 4, length + 4);
        at += length + 12;
        for (size_t i = 1; i <= 4; i++, sum >>= 8)
            bytes[at - i] = (uint8_t)sum;
    }
}

static void a_mutated_image_is_read_or_refused(void **state) {
    (void)state;
    enum {
        MUTANTS = 300
    };
    const char *const names[] = {"cmyk.jpg",
                                 "progressive.jpg",
                                 "orientation6.jpg",
                                 "xmp.jpg",
                                 "exif.png",
                                 "xmp.png",
                                 "colour0-depth16-interlaced.png",
                                 "colour3-depth2.png"};
    ls_preprocessor p = load(IMAGES "/convnext");
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        size_t refused = 0;
        for (size_t mutant = 0; mutant < MUTANTS; mutant++) {
            ls_random_key key = ls_random_key_for(i, LS_RANDOM_AUGMENT, mutant);
            ls_bytes image = read_image(names[i]);
            uint8_t *bytes = (uint8_t *)image.data;
            for (size_t change = 0; change <= mutant % 3; change++)
                bytes[ls_random_below(key, change, 0, image.size)] = (uint8_t)ls_random_bits(key, change, 1);
            if (strstr(names[i], ".png"))
                mend_png_checksums(bytes, image.size);
            ls_picture picture;
            ls_status status = ls_picture_decode(&picture, image);
            assert_true(status == LS_OK || status == LS_ERR_BAD_ROW);
            if (status == LS_OK)
                checksum(&p, &picture, ls_usual_framing(&p, &picture));
            refused += status != LS_OK;
            ls_free(picture.pixels);
            ls_free(bytes);
        }
        assert_in_range(refused, 1, MUTANTS - 1);
    }
}

static void a_sliver_of_one_colour_keeps_that_colour(void **state) {
    (void)state;
    const size_t shapes[][2] = {{1, 1}, {1, LS_MAX_IMAGE_SIDE}, {LS_MAX_IMAGE_SIDE, 1}};
    ls_preprocessor p = load(IMAGES "/convnext");
    unsigned long sums[LS_COUNT(shapes)];
    for (size_t i = 0; i < LS_COUNT(shapes); i++) {
        ls_picture picture = {0};
        assert_ok(ls_picture_allocate(&picture, shapes[i][0], shapes[i][1], 3));
        memset(picture.pixels, 200, 3 * picture.rows * picture.columns);
        sums[i] = checksum(&p, &picture, ls_usual_framing(&p, &picture));
        assert_int_equal(sums[i], sums[0]);
        ls_free(picture.pixels);
    }
}

static void other_formats_are_named(void **state) {
    (void)state;
    const char *const cases[][2] = {{"GIF89a", "is GIF"},           {"RIFF1234WEBPVP8 ", "is WebP"},
                                    {"1234ftypheic", "is HEIC"},    {"<html>404", "is HTML"},
                                    {"hello", "not a JPEG or PNG"}, {"", "is empty"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_fails(ls_check_image((ls_bytes){cases[i][0], strlen(cases[i][0])}), LS_ERR_BAD_ROW,
                     cases[i][1]);
}

static void a_huge_image_is_refused_from_its_header(void **state) {
    (void)state;
    ls_bytes jpeg = read_image("grey.jpg");
    uint8_t *frame = memmem(jpeg.data, jpeg.size, "\xFF\xC0", 2);
    memset(frame + 5, 0x40, 4);
    assert_fails(ls_check_image(jpeg), LS_ERR_BAD_ROW, "16448 x 16448 pixels, and the limit is 128 million");
    ls_free((void *)jpeg.data);

    ls_bytes png = read_image("exif.png");
    uint8_t *header = (uint8_t *)png.data + 12;
    memset(header + 4, 0x7F, 8);
    unsigned long sum = crc32(0, header, 17);
    for (size_t i = 0; i < 4; i++)
        header[17 + i] = (uint8_t)(sum >> (24 - 8 * i));
    assert_fails(ls_check_image(png), LS_ERR_BAD_ROW, "the limit is 128 million");
    ls_free((void *)png.data);
}

static void settings_that_would_give_other_pixels_are_refused(void **state) {
    (void)state;
    const char *const cases[][2] = {{"{\"resample\": 1}", "resample must be"},
                                    {"{\"do_resize\": false}", "do_resize is false"},
                                    {"{\"size\": 100000}", "from 1 to 4096"},
                                    {"{\"image_mean\": [0.5]}", "image_mean"},
                                    {"{\"image_processor_type\": \"CLIPImageProcessor\"}", "CLIP"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_preprocessor preprocessor;
        scratch_file("bad/" LS_PREPROCESSOR_FILE, cases[i][0], strlen(cases[i][0]));
        assert_fails(ls_preprocessor_load(&preprocessor, scratch_path("bad").text, NULL, 0),
                     LS_ERR_UNSUPPORTED, cases[i][1]);
    }
}

/* Cuts out, and turns upright, one pixel at a time. */
static ls_picture copy_of_part(const ls_picture *whole, ls_framing part) {
    ls_picture copy = {0};
    ls_orientation turn = whole->orientation;
    assert_ok(ls_picture_allocate(&copy, part.down.length, part.across.length, 3));
    for (size_t i = 0; i < copy.rows * copy.columns; i++) {
        size_t y = part.down.start + i / copy.columns, x = part.across.start + i % copy.columns;
        y = turn.bottom_to_top ? ls_picture_height(whole) - 1 - y : y;
        x = turn.right_to_left ? ls_picture_width(whole) - 1 - x : x;
        memcpy(copy.pixels + 3 * i,
               whole->pixels + 3 * (turn.transposed ? x * whole->columns + y : y * whole->columns + x), 3);
    }
    return copy;
}

static void a_random_crop_is_that_part_of_the_image_resized(void **state) {
    (void)state;
    enum {
        DRAWS = 200
    };
    ls_image_source source = {load(IMAGES "/vit-oblong"), .crops = true, .flips = true};
    const ls_preprocessor *p = &source.preprocessor;
    ls_picture picture = decode("orientation7.jpg");
    size_t mirrored = 0, smaller = 0;
    for (size_t position = 0; position < DRAWS; position++) {
        ls_framing framing = ls_random_framing(&source, &picture, (ls_random_key){{1, 2}}, position);
        assert_true(framing.down.start + framing.down.length <= ls_picture_height(&picture));
        assert_true(framing.across.start + framing.across.length <= ls_picture_width(&picture));
        ls_picture part = copy_of_part(&picture, framing);
        ls_framing all = ls_usual_framing(p, &part);
        assert_int_equal(checksum(p, &picture, framing) == checksum(p, &part, all), !framing.mirrored);
        mirrored += framing.mirrored;
        smaller += part.rows * part.columns < picture.rows * picture.columns;
        ls_free(part.pixels);
    }
    assert_in_range(mirrored, 70, 130);
    assert_true(smaller > DRAWS / 2);
    ls_free(picture.pixels);
}

static void fingerprint(char hash[LS_HASH_TEXT_SIZE], const char *path) {
    ls_dataset *dataset;
    assert_ok(ls_dataset_create(&dataset, NULL));
    assert_ok(ls_dataset_add_images(dataset, &path, (const char *[]){"cat"}, 1, NULL));
    assert_fails(ls_dataset_add(dataset, text_of("a"), text_of("b"), 1), LS_ERR_ARGUMENT,
                 "both texts and images");
    ls_dataset_fingerprint(dataset, hash);
    ls_dataset_free(dataset);
}

static void the_fingerprint_follows_contents_and_not_paths(void **state) {
    (void)state;
    char original[LS_HASH_TEXT_SIZE], moved[LS_HASH_TEXT_SIZE], other[LS_HASH_TEXT_SIZE];
    ls_bytes image = read_image("grey.jpg");
    fingerprint(original, IMAGES "/kinds/grey.jpg");
    fingerprint(moved, scratch_file("moved.jpg", image.data, image.size).text);
    fingerprint(other, IMAGES "/kinds/cmyk.jpg");
    assert_string_equal(original, moved);
    assert_string_not_equal(original, other);
    ls_free((void *)image.data);
}

static void copies_are_one_item_and_a_changed_file_is_noticed(void **state) {
    (void)state;
    ls_bytes grey = read_image("grey.jpg"), cmyk = read_image("cmyk.jpg");
    ls_path file = scratch_file("changing.jpg", grey.data, grey.size);
    const char *paths[] = {file.text, IMAGES "/kinds/rgb.jpg", IMAGES "/kinds/grey.jpg"};
    ls_dataset *dataset;
    assert_ok(ls_dataset_create(&dataset, NULL));
    assert_ok(ls_dataset_add_images(dataset, paths, (const char *[]){"a", "b", "a"}, 3, NULL));
    ls_image_source source = {.preprocessor = load(IMAGES "/vit")};
    ls_samples samples = {0};
    assert_ok(ls_samples_add_image_files(&samples, &source, dataset));
    assert_memory_equal(samples.tokens.ids, ((int32_t[]){0, 1, 0}), 3 * sizeof(int32_t));

    ls_picture largest = decode("rgb.jpg");
    assert_true(source.thread_bytes > 3 * largest.rows * largest.columns + grey.size);
    ls_free(largest.pixels);

    scratch_file("changing.jpg", cmyk.data, cmyk.size / 2);
    float rows[3 * 16 * 16 * LS_IMAGE_CHANNELS];
    ls_pool *pool;
    assert_ok(ls_pool_create(&pool, 2));
    assert_fails(source.maker.make(&source, samples.tokens.ids, &(ls_pass){.samples = 3}, false, pool, rows),
                 LS_ERR_FORMAT, "changing.jpg has changed");
    ls_pool_free(pool);
    ls_samples_release(&samples);
    ls_image_source_release(&source);
    ls_dataset_free(dataset);
    ls_free((void *)grey.data);
    ls_free((void *)cmyk.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_image_gives_the_bits_of_transformers),
        cmocka_unit_test(an_image_that_is_cut_short_is_refused),
        cmocka_unit_test(a_jpeg_that_ends_properly_but_lacks_pixels_is_refused),
        cmocka_unit_test(orientation_is_found_after_a_million_empty_segments),
        cmocka_unit_test(a_mutated_image_is_read_or_refused),
        cmocka_unit_test(a_sliver_of_one_colour_keeps_that_colour),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(a_huge_image_is_refused_from_its_header),
        cmocka_unit_test(settings_that_would_give_other_pixels_are_refused),
        cmocka_unit_test(a_random_crop_is_that_part_of_the_image_resized),
        cmocka_unit_test(the_fingerprint_follows_contents_and_not_paths),
        cmocka_unit_test(copies_are_one_item_and_a_changed_file_is_noticed),
    };
    return LS_IMAGES ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
}
