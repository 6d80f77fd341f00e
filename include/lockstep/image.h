/* Images for ResNet and ViT models: JPEG and PNG files, as they are stored. */
#ifndef LOCKSTEP_IMAGE_H
#define LOCKSTEP_IMAGE_H

#include <lockstep/context.h>

LS_BEGIN_DECLS

/* A larger file is refused. docs/images.md has the limits on pixels. */
#define LS_MAX_IMAGE_BYTES (512 << 20)

/* In every call here, an image that is damaged, too large or in another format is LS_ERR_BAD_ROW, and a build
 * without the decoders gives LS_ERR_UNSUPPORTED. */

/* Decodes an image, and keeps nothing. */
LS_API LS_NODISCARD ls_status ls_check_image(ls_bytes image);

/* Adds image files, each with its class, to a data set that has no texts. Each is decoded once now, on the
 * threads of `layout`, and read again whenever it is used, so it must stay where and as it is.
 * The first file that is bad or cannot be read is LS_ERR_BAD_ROW; ls_dataset_size() shows how many before it
 * were added. `layout` may be NULL. */
LS_API LS_NODISCARD ls_status ls_dataset_add_images(ls_dataset *dataset, const char *const *paths,
                                                    const char *const *labels, size_t count,
                                                    const ls_layout *layout);

/* As ls_predict() and ls_embed(). Of the options, only the precision applies. */
LS_API LS_NODISCARD ls_status ls_predict_images(ls_context *context, const ls_bytes *images, size_t count,
                                                const ls_inference_options *options, float *outputs);
LS_API LS_NODISCARD ls_status ls_embed_images(ls_context *context, const ls_bytes *images, size_t count,
                                              const ls_inference_options *options, float *embeddings);

LS_END_DECLS

#endif
