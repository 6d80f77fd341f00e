/* What training on images and running them share. */
#ifndef LS_TASKS_IMAGE_H
#define LS_TASKS_IMAGE_H

#include "data/images.h"
#include "tasks/task.h"

/* An image is one token to a chunk, but the work of many. This turns limits for texts into those for images.
 */
ls_chunk_limits ls_image_limits(ls_chunk_limits limits, const ls_preprocessor *preprocessor);

#endif
