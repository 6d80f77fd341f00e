/* JPEG, with libjpeg-turbo's defaults, which are Pillow's. */
#include "core/memory.h"
#include "formats/image/decode.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    MAX_SCANS = 500, /* each is a pass over the image; encoders write about ten */
    METADATA_MARKER = JPEG_APP0 + 1,
    LENGTH_BYTES = 2 /* start a segment, and count themselves */
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    ls_status status;
    ls_text exif, xmp; /* in the file's bytes */
} decoder;

static _Noreturn void give_up(j_common_ptr common, ls_status status) {
    decoder *d = (decoder *)common;
    d->status = status;
    longjmp(d->escape, 1);
}

static ls_status cut_short(void) {
    return ls_fail(LS_ERR_BAD_ROW, "the JPEG is cut short");
}

static void on_error(j_common_ptr common) {
    if (common->err->msg_code == JERR_OUT_OF_MEMORY)
        give_up(common, ls_fail_nomem());
    char cause[JMSG_LENGTH_MAX];
    common->err->format_message(common, cause);
    give_up(common, ls_fail(LS_ERR_BAD_ROW, "the JPEG cannot be decoded: %s", cause));
}

/* After these warnings the library would make pixels up. Its others, such as of stray bytes, do no harm. */
static void on_message(j_common_ptr common, int level) {
    int code = common->err->msg_code;
    if (level >= 0)
        return;
    if (code == JWRN_JPEG_EOF)
        give_up(common, cut_short());
    if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE)
        on_error(common);
}

static void on_progress(j_common_ptr common) {
    if (((decoder *)common)->jpeg.input_scan_number > MAX_SCANS)
        give_up(common, ls_fail(LS_ERR_BAD_ROW, "the JPEG has more scans than the limit of %d", MAX_SCANS));
}

/* Keeps what follows `heading` in the first segment that starts with it. */
static void keep_if_headed(ls_text *kept, ls_text segment, const char *heading, size_t size) {
    if (!kept->data && segment.size >= size && memcmp(segment.data, heading, size) == 0)
        *kept = (ls_text){segment.data + size, segment.size - size};
}

/* jpeg_save_markers() would take time that grows with the square of the number of segments. */
static boolean on_metadata(j_decompress_ptr jpeg) {
    static const char exif[] = "Exif\0", xmp[] = "http://ns.adobe.com/xap/1.0/"; /* with their NULs */
    decoder *d = (decoder *)jpeg;
    const uint8_t *bytes = jpeg->src->next_input_byte;
    size_t left = jpeg->src->bytes_in_buffer;
    size_t size = LS_MAX(left < LENGTH_BYTES ? 0 : bytes[0] << 8 | bytes[1], LENGTH_BYTES);
    if (size > left)
        give_up((j_common_ptr)jpeg, cut_short());
    ls_text segment = {(const char *)bytes + LENGTH_BYTES, size - LENGTH_BYTES};
    keep_if_headed(&d->exif, segment, exif, sizeof exif);
    keep_if_headed(&d->xmp, segment, xmp, sizeof xmp);
    jpeg->src->skip_input_data(jpeg, (long)size);
    return TRUE;
}

/* Adobe stores the inks inverted, so each value is the light that is left. */
static void inks_to_rgb(uint8_t *pixels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned unblackened = pixels[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)((pixels[4 * i + c] * unblackened + 127) / 255);
    }
}

static ls_status read_picture(decoder *d, ls_picture *out, ls_bytes image) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, image.data, image.size);
    jpeg_set_marker_processor(jpeg, METADATA_MARKER, on_metadata);
    jpeg_read_header(jpeg, TRUE);
    out->orientation = ls_orientation_of(d->exif, d->xmp);

    bool has_inks = jpeg->num_components == 4;
    size_t pixel_bytes = has_inks ? 4 : 3;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    LS_TRY(ls_picture_allocate(out, jpeg->image_height, jpeg->image_width, pixel_bytes));
    for (int c = 0; c < jpeg->num_components && jpeg_has_multiple_scans(jpeg); c++)
        out->peak_bytes +=
            sizeof(JBLOCK) * jpeg->comp_info[c].width_in_blocks * jpeg->comp_info[c].height_in_blocks;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg,
                            &(JSAMPROW){out->pixels + jpeg->output_scanline * out->columns * pixel_bytes}, 1);
    if (has_inks)
        inks_to_rgb(out->pixels, out->rows * out->columns);
    return LS_OK;
}

/* The decoder is the caller's variable, so that longjmp() leaves it defined. */
static ls_status read_or_escape(decoder *d, ls_picture *out, ls_bytes image) {
    if (setjmp(d->escape))
        return d->status;
    return read_picture(d, out, image);
}

ls_status ls_decode_jpeg(ls_picture *out, ls_bytes image) {
    decoder d = {.progress.progress_monitor = on_progress};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    ls_status status = read_or_escape(&d, out, image);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}
