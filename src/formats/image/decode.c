#include "formats/image/decode.h"

#include "core/memory.h"

#include <string.h>

static bool has_bytes(ls_bytes image, size_t offset, const char *bytes) {
    size_t size = strlen(bytes);
    return image.size >= offset + size && memcmp((const char *)image.data + offset, bytes, size) == 0;
}

static ls_status refuse_format(ls_bytes image) {
    static const struct {
        size_t offset;
        const char *mark, *name;
    } others[] = {
        {0, "GIF8", "GIF"},       {8, "WEBP", "WebP"},    {0, "BM", "BMP"},         {0, "II*", "TIFF"},
        {0, "MM", "TIFF"},        {4, "ftypavi", "AVIF"}, {4, "ftyphe", "HEIC"},    {4, "ftypmif1", "HEIC"},
        {4, "jP  ", "JPEG 2000"}, {4, "JXL ", "JPEG XL"}, {0, "\xFF\n", "JPEG XL"}, {0, "%PDF", "PDF"},
        {0, "<svg", "SVG"},       {0, "<?xml", "XML"},    {0, "<!DOCTYPE", "HTML"}, {0, "<html", "HTML"}};
    if (image.size == 0)
        return ls_fail(LS_ERR_BAD_ROW, "the file is empty");
    for (size_t i = 0; i < LS_COUNT(others); i++)
        if (has_bytes(image, others[i].offset, others[i].mark))
            return ls_fail(LS_ERR_BAD_ROW, "the file is %s, and only JPEG and PNG are read", others[i].name);
    return ls_fail(LS_ERR_BAD_ROW, "the file is not a JPEG or PNG image");
}

ls_status ls_picture_allocate(ls_picture *picture, size_t rows, size_t columns, size_t pixel_bytes) {
    if (LS_MAX(rows, columns) > LS_MAX_IMAGE_SIDE || rows * columns > LS_MAX_IMAGE_PIXELS)
        return ls_fail(LS_ERR_BAD_ROW,
                       "the image is %zu x %zu pixels, and the limit is %d million in all and %d a side",
                       columns, rows, LS_MAX_IMAGE_PIXELS / 1000000, LS_MAX_IMAGE_SIDE);
    picture->rows = rows;
    picture->columns = columns;
    picture->peak_bytes += rows * columns * pixel_bytes;
    picture->pixels = ls_alloc(rows * columns, pixel_bytes);
    return picture->pixels ? LS_OK : ls_fail_nomem();
}

ls_status ls_picture_decode(ls_picture *out, ls_bytes image) {
    *out = (ls_picture){.peak_bytes = image.size};
    bool is_jpeg = has_bytes(image, 0, "\xFF\xD8\xFF");
    if (!is_jpeg && !has_bytes(image, 0, "\x89PNG"))
        return refuse_format(image);
    if (image.size > LS_MAX_IMAGE_BYTES)
        return ls_fail(LS_ERR_BAD_ROW, "the file is larger than the limit of %d MiB",
                       LS_MAX_IMAGE_BYTES >> 20);
#if LS_IMAGES
    ls_status status = is_jpeg ? ls_decode_jpeg(out, image) : ls_decode_png(out, image);
    if (status != LS_OK) {
        ls_free(out->pixels);
        out->pixels = NULL;
    }
    return status;
#else
    return ls_fail(LS_ERR_UNSUPPORTED, "this build of lockstep cannot decode images; build it with "
                                       "-DLOCKSTEP_IMAGES=ON, which needs libjpeg-turbo and libspng");
#endif
}

ls_status ls_check_image(ls_bytes image) {
    LS_REQUIRE(image.data || !image.size);
    ls_picture picture;
    LS_TRY(ls_picture_decode(&picture, image));
    ls_free(picture.pixels);
    return LS_OK;
}
