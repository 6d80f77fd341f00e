/* PNG, with libspng. As in Pillow, transparency, gamma and colour profiles are ignored. */
#include "core/memory.h"
#include "formats/image/decode.h"

#include <spng.h>
#include <string.h>

enum {
    MAX_METADATA_BYTES = 64 << 20
};

static ls_status check(int error) {
    if (error == SPNG_OK)
        return LS_OK;
    if (error == SPNG_EMEM)
        return ls_fail_nomem();
    if (error == SPNG_EOVERFLOW)
        return ls_fail(LS_ERR_BAD_ROW, "the image has too many pixels to count, and the limit is %d million",
                       LS_MAX_IMAGE_PIXELS / 1000000);
    if (error == SPNG_IO_EOF)
        return ls_fail(LS_ERR_BAD_ROW, "the PNG is cut short");
    return ls_fail(LS_ERR_BAD_ROW, "the PNG cannot be decoded: %s", spng_strerror(error));
}

/* Pillow clips 16-bit grey at 255, though it keeps the high byte of every other kind. True if any is lost. */
static bool clip_deep_grey(uint8_t *pixels, size_t count) {
    bool clipped = false;
    while (count--) {
        uint16_t grey;
        memcpy(&grey, pixels + count * sizeof grey, sizeof grey);
        memset(pixels + 3 * count, LS_MIN(grey, UINT8_MAX), 3);
        clipped |= grey > UINT8_MAX;
    }
    return clipped;
}

/* Metadata may follow the pixels. Damage there does not spoil them. */
static ls_status read_orientation(spng_ctx *png, ls_orientation *out) {
    if (spng_decode_chunks(png) != SPNG_OK)
        return LS_OK;
    struct spng_exif exif = {0};
    spng_get_exif(png, &exif);
    uint32_t count = 0;
    spng_get_text(png, NULL, &count);
    struct spng_text *texts = ls_alloc(count + 1, sizeof *texts);
    if (!texts)
        return ls_fail_nomem();
    spng_get_text(png, texts, &count);
    ls_text xmp = {0};
    for (size_t i = 0; i < count; i++)
        if (texts[i].text && strcmp(texts[i].keyword, "XML:com.adobe.xmp") == 0)
            xmp = (ls_text){texts[i].text, strlen(texts[i].text)};
    *out = ls_orientation_of((ls_text){exif.data, exif.length}, xmp);
    ls_free(texts);
    return LS_OK;
}

static ls_status read_picture(spng_ctx *png, ls_picture *out, ls_bytes image) {
    struct spng_ihdr header;
    LS_TRY(check(spng_set_chunk_limits(png, MAX_METADATA_BYTES, MAX_METADATA_BYTES)));
    LS_TRY(check(spng_set_png_buffer(png, image.data, image.size)));
    LS_TRY(check(spng_get_ihdr(png, &header)));
    LS_TRY(ls_picture_allocate(out, header.height, header.width, 3));
    size_t count = out->rows * out->columns;
    bool is_deep_grey = header.color_type == SPNG_COLOR_TYPE_GRAYSCALE && header.bit_depth == 16;
    LS_TRY(check(
        spng_decode_image(png, out->pixels, 3 * count, is_deep_grey ? SPNG_FMT_PNG : SPNG_FMT_RGB8, 0)));
    out->clipped = is_deep_grey && clip_deep_grey(out->pixels, count);
    return read_orientation(png, &out->orientation);
}

ls_status ls_decode_png(ls_picture *out, ls_bytes image) {
    spng_ctx *png = spng_ctx_new(0);
    if (!png)
        return ls_fail_nomem();
    ls_status status = read_picture(png, out, image);
    spng_ctx_free(png);
    return status;
}
