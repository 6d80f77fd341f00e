#include "data/classes.h"

#include "message.h"
#include "progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    FILES_AT_ONCE = 256
};

/* The first folder of each path. An image that is in none is a bad row, and is dropped from the list. */
static char **take_labels(input *in) {
    path_list *images = &in->folder.images;
    char **labels = allocate(images->count, sizeof *labels);
    size_t kept = 0;
    for (size_t i = 0; i < images->count; i++) {
        const char *inner = images->items[i] + in->folder.prefix_size, *slash = strchr(inner, '/');
        if (slash) {
            labels[kept] = must_have(strndup(inner, (size_t)(slash - inner)));
            images->items[kept++] = images->items[i];
            continue;
        }
        in->next_image = i + 1;
        input_refuse_row(in, "the image is not in a class's folder");
        free(images->items[i]);
        images->items[i] = NULL;
    }
    images->count = kept;
    return labels;
}

static void require_classes(const input *in) {
    const image_folder *folder = &in->folder;
    for (size_t i = 0; folder->prefix_size && i < folder->images.count; i++)
        if (strchr(folder->images.items[i] + folder->prefix_size, '/'))
            return;
    fail(EXIT_BAD_INPUT,
         "%s %s; the task image needs a folder with a folder for each class, as in pets/cat/1.jpg and "
         "pets/dog/2.jpg",
         in->name, folder->prefix_size ? "has images, but none in a folder of its own" : "is not a folder");
}

static bool names_a_split(const char *label) {
    static const char *const names[] = {"train", "training",   "test", "testing", "val",
                                        "valid", "validation", "eval", "dev"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(label, names[i]) == 0)
            return true;
    return false;
}

/* "train" may well be a class, but not alone, nor beside "test". */
static void refuse_splits(const input *in, char *const *labels) {
    size_t classes = 0, splits = 0, last_split = 0;
    for (size_t i = 0; i < in->folder.images.count; i++) {
        if (i && strcmp(labels[i], labels[i - 1]) == 0)
            continue;
        classes++;
        if (names_a_split(labels[i]) &&
            strchr(in->folder.images.items[i] + in->folder.prefix_size + strlen(labels[i]) + 1, '/')) {
            splits++;
            last_split = i;
        }
    }
    if (splits > 1 || splits == classes)
        fail(EXIT_BAD_INPUT,
             "%s holds the splits of a data set, not its classes; name one of them, such as %.*s%s", in->name,
             (int)in->folder.prefix_size, in->folder.images.items[last_split], labels[last_split]);
}

static void add_images(ls_dataset *dataset, input *in, char *const *labels, const ls_layout *layout) {
    const path_list *images = &in->folder.images;
    progress meter = progress_start();
    for (size_t done = 0; done < images->count;) {
        size_t before = ls_dataset_size(dataset), left = images->count - done;
        ls_status status = ls_dataset_add_images(dataset, (const char *const *)images->items + done,
                                                 (const char *const *)labels + done,
                                                 left < FILES_AT_ONCE ? left : FILES_AT_ONCE, layout);
        done += ls_dataset_size(dataset) - before + !input_row_is_good(in, status);
        if (progress_is_due(&meter)) {
            char detail[80];
            snprintf(detail, sizeof detail, "%zu of %zu images", done, images->count);
            progress_show(&meter, "Checked", (double)done / (double)images->count, detail);
        }
    }
    progress_clear();
}

labelled_file class_folders_read(const char *path, const settings *given) {
    input in;
    input_open(&in, path, given, &(input_request){.kind = TASK_IMAGE});
    require_classes(&in);
    char **labels = take_labels(&in);
    refuse_splits(&in, labels);
    for (size_t i = 0; i < in.folder.empty_folders.count; i++)
        warning("%s has no images, so it is not a class", in.folder.empty_folders.items[i]);

    labelled_file file = {.name = in.name, .kind = TASK_IMAGE, .has_integers = true};
    check(ls_dataset_create(&file.dataset, in.name));
    add_images(file.dataset, &in, labels, &given->layout);
    input_report_left_out(&in);
    file.skipped = in.skipped;
    for (size_t i = 0; i < in.folder.images.count; i++) {
        file.has_integers &= !labels[i][strspn(labels[i], "0123456789")];
        free(labels[i]);
    }
    free(labels);
    input_close(&in);
    return file;
}
