/* preprocessor_config.json: how an image becomes what a model sees. */
#ifndef LS_FORMATS_IMAGE_PREPROCESSOR_H
#define LS_FORMATS_IMAGE_PREPROCESSOR_H

#include "formats/json.h"

#define LS_PREPROCESSOR_FILE "preprocessor_config.json"

enum {
    LS_IMAGE_CHANNELS = 3,
    LS_MAX_SEEN_SIDE = 4096
};

/* By Pillow's numbers. */
typedef enum ls_filter {
    LS_FILTER_BILINEAR = 2,
    LS_FILTER_BICUBIC = 3
} ls_filter;

/* An image is resized, its centre is cut out, and each byte is mapped to a float. It owns no memory. */
typedef struct ls_preprocessor {
    size_t height, width;                 /* of what the model sees */
    size_t shortest_edge;                 /* after resizing in proportion; or 0, and then */
    size_t resized_height, resized_width; /* are the same for every image */
    ls_filter filter;
    double crop_share; /* ConvNext's crop_pct; 0 for ViT's kind of processor */
    double scale, mean[LS_IMAGE_CHANNELS], deviation[LS_IMAGE_CHANNELS];
} ls_preprocessor;

/* `config` is the folder's config.json. Its model_type gives the kind of processor if the file names none,
 * and if there is no file the usual settings of that kind apply, at its image_size or else 224.
 * A `side` other than 0 replaces the size, up to LS_MAX_SEEN_SIDE. */
LS_NODISCARD ls_status ls_preprocessor_load(ls_preprocessor *out, const char *folder, const json_t *config,
                                            size_t side);

/* The contents of a file that means the same to transformers. NULL if memory runs out. */
json_t *ls_preprocessor_json(const ls_preprocessor *preprocessor);

#endif
