/* Pillow's resize of 8-bit pixels, bit for bit, and the preprocessing around it. */
#ifndef LS_FORMATS_IMAGE_RESIZE_H
#define LS_FORMATS_IMAGE_RESIZE_H

#include "formats/image/decode.h"
#include "formats/image/preprocessor.h"

/* Along one axis of the upright image: `length` pixels from `start` are cut out and resized to `resized`, of
 * which those in the middle are kept. */
typedef struct ls_extent {
    size_t start, length, resized;
} ls_extent;

/* Which part of an image a model sees. */
typedef struct ls_framing {
    ls_extent down, across;
    bool mirrored; /* last of all */
} ls_framing;

/* The preprocessor's own, for inference. */
ls_framing ls_usual_framing(const ls_preprocessor *preprocessor, const ls_picture *picture);

/* values: [preprocessor->height, preprocessor->width, 3] */
LS_NODISCARD ls_status ls_preprocess(float *values, const ls_preprocessor *preprocessor,
                                     const ls_picture *picture, ls_framing framing);

/* A bound on what that allocates for a picture with no side longer than this. */
size_t ls_preprocess_bytes(const ls_preprocessor *preprocessor, size_t longest_side);

#endif
