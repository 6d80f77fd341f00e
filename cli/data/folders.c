#include "data/folders.h"

#include "message.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 64
};

/* The later ones are not read, but they are pictures, and must not vanish from the results unremarked. */
static const char *const EXTENSIONS[] = {"jpg", "jpeg", "jpe",  "jfif", "png",  "gif", "webp", "bmp",
                                         "tif", "tiff", "heic", "heif", "avif", "jxl", "jp2",  NULL};
static const char *const CLUTTER[] = {"Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir", "Icon\r", NULL};

typedef struct walk {
    image_folder found;
    buffer path;
    struct stat above[MAX_DEPTH]; /* the folders that `path` goes through */
    size_t depth;
    size_t others;
    buffer first_other;
} walk;

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static void add_path(path_list *list, const char *path) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->items = must_have(reallocarray(list->items, list->capacity, sizeof *list->items));
    }
    list->items[list->count++] = must_have(strdup(path));
}

static int in_byte_order(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void visit(walk *w, const char *name);

static void enter(walk *w, const struct stat *info) {
    for (size_t i = 0; i < w->depth; i++)
        if (w->above[i].st_dev == info->st_dev && w->above[i].st_ino == info->st_ino) {
            warning("%s leads back to a folder that it is in, and is not followed", w->path.data);
            return;
        }
    if (w->depth == MAX_DEPTH)
        fail(EXIT_BAD_INPUT, "%s is nested deeper than the limit of %d folders", w->path.data, MAX_DEPTH);
    struct dirent **entries;
    int count = scandir(w->path.data, &entries, NULL, alphasort);
    if (count < 0)
        fail_with_errno("read", w->path.data);
    size_t images = w->found.images.count, size = w->path.size;
    w->above[w->depth++] = *info;
    for (int i = 0; i < count; i++) {
        visit(w, entries[i]->d_name);
        w->path.data[w->path.size = size] = '\0';
        free(entries[i]);
    }
    free(entries);
    if (--w->depth == 1 && w->found.images.count == images)
        add_path(&w->found.empty_folders, w->path.data);
}

static void visit(walk *w, const char *name) {
    if (name[0] == '.' || is_among(name, CLUTTER))
        return;
    buffer_printf(&w->path, "%s%s", w->depth > 1 ? "/" : "", name);
    const char *dot = strrchr(name, '.');
    struct stat info;
    if (stat(w->path.data, &info) == 0 && S_ISDIR(info.st_mode))
        enter(w, &info);
    else if (dot && is_among(dot + 1, EXTENSIONS))
        add_path(&w->found.images, w->path.data);
    else if (w->others++ == 0)
        buffer_add_string(&w->first_other, w->path.data);
}

bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

image_folder image_folder_list(const char *path) {
    walk w = {0};
    struct stat info = {0};
    if (strcmp(path, "-") != 0 && stat(path, &info) != 0)
        fail_with_errno("read", path);
    if (!S_ISDIR(info.st_mode)) {
        add_path(&w.found.images, path);
        return w.found;
    }
    buffer_printf(&w.path, "%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    w.found.prefix_size = w.path.size;
    enter(&w, &info);
    if (w.others)
        warning("%s: left out %zu file%s not named as images are (.jpg, .jpeg, .png), first %s", path,
                w.others, w.others == 1 ? " that is" : "s that are", w.first_other.data);
    if (!w.found.images.count)
        fail(EXIT_BAD_INPUT, "%s has no JPEG or PNG images", path);
    qsort(w.found.images.items, w.found.images.count, sizeof(char *), in_byte_order);
    buffer_free(&w.path);
    buffer_free(&w.first_other);
    return w.found;
}

static void free_paths(path_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

void image_folder_free(image_folder *folder) {
    free_paths(&folder->images);
    free_paths(&folder->empty_folders);
}

const char *image_file_read(buffer *bytes, const char *path) {
    static char too_large[64];
    snprintf(too_large, sizeof too_large, "the file is larger than the limit of %d MiB",
             LS_MAX_IMAGE_BYTES >> 20);
    bool is_piped = strcmp(path, "-") == 0;
    struct stat info;
    if (!is_piped && stat(path, &info) == 0 && (!S_ISREG(info.st_mode) || info.st_size > LS_MAX_IMAGE_BYTES))
        return S_ISREG(info.st_mode) ? too_large : "it is not a regular file";
    FILE *file = is_piped ? stdin : fopen(path, "rbe");
    if (!file)
        return strerror(errno);
    bytes->size = 0;
    char piece[1 << 16];
    for (size_t size = sizeof piece; size == sizeof piece && bytes->size <= LS_MAX_IMAGE_BYTES;) {
        size = fread(piece, 1, sizeof piece, file);
        buffer_add(bytes, piece, size);
    }
    const char *cause = ferror(file) ? strerror(errno) : bytes->size > LS_MAX_IMAGE_BYTES ? too_large : NULL;
    if (!is_piped)
        fclose(file);
    return cause;
}
