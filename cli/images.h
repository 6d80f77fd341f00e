/* Running a model on a block of image files. */
#ifndef CLI_IMAGES_H
#define CLI_IMAGES_H

#include "stream.h"

typedef ls_status image_function(ls_context *context, const ls_bytes *images, size_t count,
                                 const ls_inference_options *options, float *results);

/* `function` is ls_predict_images() or ls_embed_images(). A bad image ends the command, and is named. */
void run_images(image_function *function, ls_context *context, const stream *flow, float *results);

#endif
