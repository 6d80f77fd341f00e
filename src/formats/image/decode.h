/* From a JPEG or PNG file's bytes to the pixels of Pillow's convert("RGB"). */
#ifndef LS_FORMATS_IMAGE_DECODE_H
#define LS_FORMATS_IMAGE_DECODE_H

#include "core/status.h"

#include <lockstep/image.h>

/* An image beyond one of these is refused from its header. */
#define LS_MAX_IMAGE_PIXELS 128000000
#define LS_MAX_IMAGE_SIDE 65500

/* How stored pixels are turned upright: the axes are swapped first, and then the upright ones reversed. */
typedef struct ls_orientation {
    bool transposed, right_to_left, bottom_to_top;
} ls_orientation;

typedef struct ls_picture {
    uint8_t *pixels;      /* [rows, columns, 3] */
    size_t rows, columns; /* as stored */
    ls_orientation orientation;
    size_t peak_bytes; /* held while it was decoded, with the file's */
    bool clipped;      /* 16-bit grey values above 255 became white */
} ls_picture;

static inline size_t ls_picture_height(const ls_picture *picture) {
    return picture->orientation.transposed ? picture->columns : picture->rows;
}

static inline size_t ls_picture_width(const ls_picture *picture) {
    return picture->orientation.transposed ? picture->rows : picture->columns;
}

/* A bad image is LS_ERR_BAD_ROW, with a message that does not name it. On success, release out->pixels with
 * ls_free(). */
LS_NODISCARD ls_status ls_picture_decode(ls_picture *out, ls_bytes image);

/* For the decoders. Their `out` starts zeroed, and is the caller's to release even if they fail. */

LS_NODISCARD ls_status ls_decode_jpeg(ls_picture *out, ls_bytes image);
LS_NODISCARD ls_status ls_decode_png(ls_picture *out, ls_bytes image);

/* Checks the size against the limits, and allocates. */
LS_NODISCARD ls_status ls_picture_allocate(ls_picture *picture, size_t rows, size_t columns,
                                           size_t pixel_bytes);

/* EXIF's orientation or, if it gives none, XMP's. Either may be empty or damaged. */
ls_orientation ls_orientation_of(ls_text exif, ls_text xmp);

#endif
