/* How launches are spelt in profiles, listings of plans and the tuner's cache. */
#ifndef LS_DEVICE_LAUNCH_NAME_H
#define LS_DEVICE_LAUNCH_NAME_H

#include "device/device.h"

/* Text that is cut short if it outgrows its room. */
typedef struct ls_label {
    char text[240];
} ls_label;

LS_PRINTF(2) void ls_label_add(ls_label *label, const char *format, ...);

/* Adds a shape, such as "tokens x 768". */
void ls_label_add_type(ls_label *label, ls_type type);

/* The ops and then the first one's shape, such as "linear+activation [tokens x 768 x 3072]": a product's
 * rows, depth and columns. */
ls_label ls_launch_name(const ls_launch *launch);

#endif
