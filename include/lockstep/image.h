/* Images for ResNet and ViT models: JPEG and PNG files, as they are stored. */
#ifndef LOCKSTEP_IMAGE_H
#define LOCKSTEP_IMAGE_H

#include <lockstep/context.h>

LS_BEGIN_DECLS

/* An image beyond one of these is refused from its header. */
#define LS_MAX_IMAGE_BYTES (512 << 20)
#define LS_MAX_IMAGE_PIXELS 128000000
#define LS_MAX_IMAGE_SIDE 65500

/* A file's bytes. */
typedef struct ls_encoded_image {
    const void *data;
    size_t size;
} ls_encoded_image;

/* In every call here, an image that is damaged, too large or in another format is LS_ERR_BAD_ROW, and a build
 * without the decoders gives LS_ERR_UNSUPPORTED. */

/* Decodes an image, and keeps nothing. */
LS_API LS_NODISCARD ls_status ls_image_check(ls_encoded_image image);

/* Adds image files, each with its class, to a data set that has no texts. Each is decoded once now, on the
 * threads of `layout`, and read again whenever it is used, so it must stay where and as it is.
 * The first file that is bad or cannot be read is LS_ERR_BAD_ROW; ls_dataset_size() shows how many before it
 * were added. `layout` may be NULL. */
LS_API LS_NODISCARD ls_status ls_dataset_add_images(ls_dataset *dataset, const char *const *paths,
                                                    const char *const *labels, size_t count,
                                                    const ls_layout *layout);

/* As ls_predict() and ls_embed(). Of the options, only the precision applies. */
LS_API LS_NODISCARD ls_status ls_predict_images(ls_context *context, const ls_encoded_image *images,
                                                size_t count, const ls_text_options *options, float *outputs);
LS_API LS_NODISCARD ls_status ls_embed_images(ls_context *context, const ls_encoded_image *images,
                                              size_t count, const ls_text_options *options,
                                              float *embeddings);

LS_END_DECLS

#endif
