#include "diff/side.h"

#include "diff/npy_header.h"
#include "dump.h"
#include "message.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONVERT "unzip an .npz file into a folder and give that, or save PyTorch's tensors with safetensors"

typedef struct lister {
    buffer tensors;
    const char *prefix; /* of the names that are being added */
    json_t *listed;     /* the files that have been, as keys */
    bool is_model;
} lister;

char *join_path(const char *folder, const char *name) {
    buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, name);
    return path.data;
}

static bool holds(const char *folder, const char *name) {
    char *path = join_path(folder, name);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static void read_note(tensor *stored, const char *note) {
    size_t length = strlen(DUMP_NOTE_PREFIX);
    if (!note || strncmp(note, DUMP_NOTE_PREFIX, length) != 0)
        return;
    char *end;
    stored->order = strtoul(note + length, &end, 10);
    if (*end == ':')
        stored->ops = must_have(strdup(end + 1 + strspn(end + 1, " ")));
}

static ls_status add_listed(void *user, const ls_listed_tensor *listed) {
    lister *list = user;
    buffer name = {0};
    buffer_printf(&name, "%s%s%s", list->prefix, *list->prefix ? ":" : "", listed->name);
    const element_type *type = element_type_named(listed->dtype);
    tensor stored = {.name = name.data,
                     .dtype = must_have(strdup(listed->dtype)),
                     .path = must_have(strdup(listed->path)),
                     .type = type ? type : element_type_named("U8"),
                     .is_opaque = !type,
                     .rank = listed->rank,
                     .shape = allocate(listed->rank, sizeof *listed->shape),
                     .offset = listed->offset};
    memcpy(stored.shape, listed->shape, listed->rank * sizeof *listed->shape);
    stored.count = listed->size / stored.type->size;
    read_note(&stored, listed->note);
    buffer_add(&list->tensors, &stored, sizeof stored);
    json_object_set_new_nocheck(list->listed, listed->path, json_null());
    return LS_OK;
}

static bool starts_with(const char *bytes, const char *magic) {
    return strncmp(bytes, magic, strlen(magic)) == 0;
}

/* The content decides what a file is. Returns whether it is a .npy file. */
static bool add_file(lister *list, const char *path, const char *name) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        fail_with_errno("read", path);
    if (!S_ISREG(info.st_mode))
        fail(EXIT_BAD_INPUT, "%s is not a regular file; save it as one first", path);
    char start[16] = "";
    read_exactly(fd, path, 0, start, info.st_size < 15 ? (size_t)info.st_size : 15);
    bool is_array = starts_with(start, NPY_MAGIC), may_be_safetensors = start[sizeof(uint64_t)] == '{';
    if (!may_be_safetensors && (starts_with(start, "PK\3\4") || starts_with(start, "PK\5\6")))
        fail(EXIT_BAD_INPUT, "%s is a zip archive: " CONVERT, path);
    if (!is_array && !may_be_safetensors && !starts_with(start, "version ") &&
        fnmatch("*.safetensors", path, 0) != 0)
        fail(EXIT_BAD_INPUT, "%s is neither a .npy nor a safetensors file", path);
    list->prefix = name;
    if (is_array) {
        tensor array = npy_describe(fd, path, (uint64_t)info.st_size);
        array.name = must_have(strdup(*name ? name : "array"));
        buffer_add(&list->tensors, &array, sizeof array);
    } else {
        check(ls_list_tensors(path, add_listed, list));
    }
    close(fd);
    return is_array;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Passing over these would let two folders be the same on the strength of their other files. */
static bool is_unreadable_tensors(const lister *list, const char *folder, const char *name) {
    return (fnmatch("*.npz", name, 0) == 0 && !list->is_model) ||
           (fnmatch("pytorch_model*.bin", name, 0) == 0 && !has_weights(folder));
}

/* `inner` is NULL for the top. The subfolders of training's checkpoints are no part of a model. */
static void add_files(lister *list, const char *folder, const char *inner) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, NULL);
    if (count < 0)
        fail_with_errno("read", folder);
    for (int i = 0; i < count; i++) {
        const char *own = entries[i]->d_name;
        char *path = join_path(folder, own), *name = inner ? join_path(inner, own) : must_have(strdup(own));
        if (is_folder(path)) {
            if (!inner && !starts_with(own, "checkpoint"))
                add_files(list, path, name);
        } else if ((fnmatch("*.safetensors", own, 0) == 0 || fnmatch("*.npy", own, 0) == 0) &&
                   !json_object_get(list->listed, path)) {
            add_file(list, path, name);
        } else if (is_unreadable_tensors(list, folder, own)) {
            fail(EXIT_BAD_INPUT, "%s cannot be compared: " CONVERT ", or name the files to compare", path);
        }
        free(path);
        free(name);
        free(entries[i]);
    }
    free(entries);
}

bool has_weights(const char *folder) {
    return holds(folder, "model.safetensors") || holds(folder, "model.safetensors.index.json");
}

static void add_folder(lister *list, const char *folder) {
    list->prefix = "";
    list->is_model = has_weights(folder);
    if (list->is_model)
        check(ls_list_tensors(folder, add_listed, list));
    add_files(list, folder, NULL);
    if (list->tensors.size == 0) /* for the library's advice */
        check(ls_list_tensors(folder, add_listed, list));
}

static int is_checkpoint(const struct dirent *entry) {
    return starts_with(entry->d_name, "step-") &&
           entry->d_name[strlen("step-") + strspn(entry->d_name + strlen("step-"), "0123456789")] == '\0';
}

/* NULL if there is none. */
static char *newest_checkpoint(const char *run) {
    char *shelf = join_path(run, "checkpoints"), *newest = NULL;
    struct dirent **entries = NULL;
    int count = scandir(shelf, &entries, is_checkpoint, versionsort);
    if (count > 0)
        newest = join_path(shelf, entries[count - 1]->d_name);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    free(shelf);
    return newest;
}

json_t *load_run_record(const char *path) {
    json_t *record = json_load_file(path, 0, NULL);
    if (json_object_get(json_object_get(record, "versions"), "lockstep"))
        return record;
    json_decref(record);
    return NULL;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const tensor *)left)->name, ((const tensor *)right)->name);
}

side side_open(const char *path) {
    side opened = {0};
    lister list = {.listed = must_have(json_object())};
    buffer_add(&list.tensors, "", 0);
    if (is_folder(path)) {
        char *record_path = join_path(path, "run.json");
        opened.record = load_run_record(record_path);
        char *checkpoint = opened.record && !has_weights(path) ? newest_checkpoint(path) : NULL;
        add_folder(&list, checkpoint ? checkpoint : path);
        free(checkpoint);
        free(record_path);
    } else {
        opened.is_array = add_file(&list, path, "");
    }
    json_decref(list.listed);
    opened.tensors = (tensor *)(void *)list.tensors.data;
    opened.count = list.tensors.size / sizeof(tensor);
    qsort(opened.tensors, opened.count, sizeof(tensor), by_name);
    opened.is_dump = opened.count > 0;
    for (size_t i = 0; i < opened.count; i++)
        opened.is_dump &= opened.tensors[i].ops != NULL;
    return opened;
}

void side_close(side *opened) {
    for (size_t i = 0; i < opened->count; i++)
        tensor_free(&opened->tensors[i]);
    free(opened->tensors);
    json_decref(opened->record);
}
