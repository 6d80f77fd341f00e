/* The blocks that image models share. */
#ifndef LS_MODELS_VISION_H
#define LS_MODELS_VISION_H

#include "models/builder.h"

/* The batch's RGB images, of the builder's size; if that is 0, of the size `usual`. */
ls_image ls_block_images(ls_builder *b, ls_image_size usual);

ls_image ls_block_convolution(ls_builder *b, ls_image x, const char *scope, const char *name, size_t filters,
                              ls_window window, bool has_bias);

/* With PyTorch's default epsilon and momentum. */
ls_image ls_block_batch_norm(ls_builder *b, ls_image x, const char *scope, const char *name);

static inline size_t ls_image_channels(const ls_builder *b, ls_image x) {
    return x.value ? b->graph->nodes[x.value].type.width / (x.height * x.width) : 0;
}

#endif
