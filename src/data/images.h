/* Images as samples. None is kept decoded: each chunk's are read, decoded and resized as it runs. */
#ifndef LS_DATA_IMAGES_H
#define LS_DATA_IMAGES_H

#include "data/samples.h"
#include "formats/image/resize.h"

typedef struct ls_image_file {
    char *path;
    char hash[LS_HASH_TEXT_SIZE]; /* of its contents when it was checked */
} ls_image_file;

/* Set the fields above the gap, and zero the rest. Samples point at it, so it must not move. */
typedef struct ls_image_source {
    ls_preprocessor preprocessor;
    bool crops, flips; /* at random, in training */

    ls_feature_maker maker;
    const ls_bytes *in_memory; /* the items, if they are not files */
    ls_image_file *files;
    size_t count, capacity;
    size_t thread_bytes; /* the most that a thread holds to decode and resize one of the files */
} ls_image_source;

void ls_image_source_release(ls_image_source *source);

/* Appends a sample for each of the data set's files, and leaves the labels to the caller. Files with equal
 * contents are one item, which is how samplers know them for copies. */
LS_NODISCARD ls_status ls_samples_add_image_files(ls_samples *samples, ls_image_source *source,
                                                  const ls_dataset *dataset);

/* Appends a sample for each image. They are borrowed. */
LS_NODISCARD ls_status ls_samples_add_images(ls_samples *samples, ls_image_source *source,
                                             const ls_bytes *images, size_t count);

/* What training shows of the sample at `position` in the global batch of the step that has this key. */
ls_framing ls_random_framing(const ls_image_source *source, const ls_picture *picture, ls_random_key step,
                             size_t position);

#endif
