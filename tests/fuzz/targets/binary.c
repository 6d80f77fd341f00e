/* Binary files: safetensors, .npy and dumps as `diff` reads them, and images with their EXIF and XMP. */
#include "diff/comparison.h"
#include "diff/pair.h"
#include "diff/side.h"
#include "formats/image/decode.h"
#include "formats/safetensors.h"
#include "fuzz/fuzz.h"
#include "report.h"

static ls_status read_tensor(void *weights, const ls_listed_tensor *listed) {
    const ls_stored_tensor *stored = ls_safetensors_find(weights, listed->name);
    FUZZ_CHECK(stored);
    /* An unknown dtype may claim any shape, and is not read. */
    float *values = ls_alloc(LS_MIN(stored->elements, listed->size), sizeof *values);
    assert_non_null(values);
    fuzz_ok(ls_safetensors_read(stored, values));
    ls_free(values);
    return LS_OK;
}

static bool read_weights(const fuzz_input *input) {
    ls_safetensors *weights;
    if (!fuzz_ok(ls_safetensors_open_file(&weights, input->folder.text, input->name)))
        return false;
    FUZZ_CHECK(ls_list_tensors(input->file.text, read_tensor, weights) == LS_OK);
    ls_safetensors_close(weights);
    return true;
}

static void compare(const fuzz_input *input) {
    ls_closeness_options options;
    ls_closeness_options_init(&options, sizeof options);
    options.mode = LS_CLOSE_TOLERANCE;
    side opened = side_open(input->file.text);
    for (size_t i = 0; i < LS_MIN(opened.count, (size_t)3); i++)
        json_decref(compare_pair(&opened.tensors[i], &opened.tensors[opened.count - 1 - i], &options));
    side_close(&opened);
    ls_path other = fixture_path("stored/values.safetensors");
    json_t *found = compare_paths(input->file.text, opened.is_dump ? other.text : input->file.text, NULL);
    print_diff(found, true);
    print_json(found);
}

static bool accepts(const fuzz_input *input) {
    if (fuzz_name_has(input, ".npy"))
        return fuzz_survives(compare, input);
    if (fuzz_name_has(input, ".safetensors"))
        return read_weights(input) && fuzz_survives(compare, input);
    if (fuzz_name_has(input, "exif.tiff")) {
        ls_orientation_of(input->body, input->body);
        return true; /* damaged metadata is ignored */
    }
    ls_status status = ls_check_image((ls_bytes){input->body.data, input->body.size});
    return fuzz_ok(status) || status == LS_ERR_UNSUPPORTED;
}

const fuzz_target fuzz_binary = {
    .name = "binary",
    .accepts = accepts,
    .seeds = (const fuzz_seeds[]){{"stored/adapter", "*.safetensors"},
                                  {"stored", "values.safetensors"},
                                  {"images/kinds", "{cmyk.jpg,xmp.png,colour3-depth2.png}"},
                                  {0}}};
