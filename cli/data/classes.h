/* A folder with a folder of images for each class, as a data set. */
#ifndef CLI_DATA_CLASSES_H
#define CLI_DATA_CLASSES_H

#include "data/datasets.h"

labelled_file class_folders_read(const char *path, const settings *given);

#endif
