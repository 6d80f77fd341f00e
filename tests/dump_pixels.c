/* For tools/check_images.py: dump_pixels FOLDER IMAGE... writes what the model in FOLDER would see of each
 * image, as [height, width, 3] floats. */
#include "core/files.h"
#include "core/memory.h"
#include "formats/image/resize.h"

#include <stdio.h>

static ls_status dump(const ls_preprocessor *preprocessor, const char *path, float *values, size_t count) {
    char *bytes;
    size_t size;
    LS_TRY(ls_read_file(path, LS_MAX_IMAGE_BYTES, &bytes, &size));
    ls_picture picture;
    ls_status status = ls_picture_decode(&picture, (ls_bytes){bytes, size});
    if (status == LS_OK)
        status = ls_preprocess(values, preprocessor, &picture, ls_usual_framing(preprocessor, &picture));
    ls_free(picture.pixels);
    ls_free(bytes);
    if (status != LS_OK)
        return ls_fail(status, "%s: %s", path, ls_last_error());
    return fwrite(values, sizeof *values, count, stdout) == count ? LS_OK
                                                                  : ls_fail_errno("write", "the output");
}

static ls_status dump_all(const char *folder, char **paths) {
    ls_preprocessor preprocessor;
    LS_TRY(ls_preprocessor_load(&preprocessor, folder, NULL, 0));
    size_t count = preprocessor.height * preprocessor.width * LS_IMAGE_CHANNELS;
    float *values = ls_alloc(count, sizeof *values);
    ls_status status = values ? LS_OK : ls_fail_nomem();
    for (; *paths && status == LS_OK; paths++)
        status = dump(&preprocessor, *paths, values, count);
    ls_free(values);
    return status;
}

int main(int argc, char **argv) {
    if (argc > 1 && dump_all(argv[1], argv + 2) == LS_OK)
        return 0;
    fprintf(stderr, "%s\n", argc > 1 ? ls_last_error() : "usage: dump_pixels FOLDER IMAGE...");
    return 1;
}
