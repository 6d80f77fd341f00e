/* The image files in a folder and all the folders below it. */
#ifndef CLI_DATA_FOLDERS_H
#define CLI_DATA_FOLDERS_H

#include "buffer.h"

#include <lockstep/image.h>

typedef struct path_list {
    char **items;
    size_t count, capacity;
} path_list;

typedef struct image_folder {
    path_list images;        /* in byte order; each starts with the folder as it was given */
    path_list empty_folders; /* directly inside, and with no image at any depth */
    size_t prefix_size;      /* of that start, with its slash */
} image_folder;

/* Also follows symbolic links. What is not a folder is a list of one. Warns of the files that it leaves out,
 * unless they are hidden or a file manager's. */
image_folder image_folder_list(const char *path);
void image_folder_free(image_folder *folder);

bool is_folder(const char *path);

/* Replaces `bytes` with a file's, or with standard input's for "-". Returns NULL, or why it cannot. */
const char *image_file_read(buffer *bytes, const char *path);

#endif
