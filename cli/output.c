#include "output.h"

#include "message.h"
#include "progress.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FULL_SIZE = 1 << 16
};

static const char STANDARD_OUTPUT[] = "standard output";

output_format output_format_of(const char *path, unsigned offered) {
    /* Those without a format are names under which JSON Lines would only mislead. */
    static const struct {
        const char *extension;
        unsigned format;
    } known[] = {
        {".csv", FORMAT_CSV}, {".npy", FORMAT_NPY}, {".tsv", 0},  {".xls", 0},
        {".xlsx", 0},         {".npz", 0},          {".pt", 0},   {".gz", 0},
        {".parquet", 0},      {".safetensors", 0},  {".json", 0},
    };
    const char *extension = path ? strrchr(path, '.') : NULL;
    for (size_t i = 0; extension && i < COUNT(known); i++) {
        if (strcasecmp(extension, known[i].extension) != 0)
            continue;
        if (!(known[i].format & offered))
            fail(EXIT_BAD_INPUT, "this command cannot write a %s file; end --out with .jsonl%s%s", extension,
                 offered & FORMAT_CSV ? " or .csv" : "", offered & FORMAT_NPY ? " or .npy" : "");
        return (output_format)known[i].format;
    }
    return FORMAT_JSONL;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void refuse_to_write_input(const output *out, const struct stat *target, const char *input_path) {
    struct stat source;
    int failed = strcmp(input_path, "-") == 0 ? fstat(STDIN_FILENO, &source) : stat(input_path, &source);
    if (!failed && S_ISREG(target->st_mode) && is_same_file(&source, target))
        fail(EXIT_BAD_INPUT, "%s is the input file; write the results somewhere else", out->name);
}

/* Such a name stands for an open descriptor, even when a regular file is behind it. */
static bool names_a_descriptor(const char *path) {
    static const char *const prefixes[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static mode_t mode_of_new_file(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* `replaced` describes the file at `path`, if there is one. A link to it stays a link. */
static void set_destination(output *out, const char *path, const struct stat *replaced) {
    out->destination = replaced ? realpath(path, NULL) : strdup(path);
    if (!out->destination || (replaced && access(path, W_OK) != 0))
        fail_with_errno("write", path);
    out->mode = replaced ? replaced->st_mode & 0777 : mode_of_new_file();
}

/* Adds the destination's folder and a slash, unless it is the current one. Returns the rest of the path. */
static const char *add_folder(buffer *path, const output *out) {
    const char *slash = strrchr(out->destination, '/'), *name = slash ? slash + 1 : out->destination;
    buffer_add(path, out->destination, (size_t)(name - out->destination));
    return name;
}

/* Some file systems have no permissions, and that is no reason to fail. */
static void set_mode(const output *out) {
    (void)fchmod(out->fd, out->mode);
}

static void open_temporary(output *out) {
    buffer name = {0};
    add_folder(&name, out);
    buffer_add_string(&name, ".lockstep-XXXXXX");
    out->temporary = name.data;

    process_hold_signals(NULL, NULL);
    out->fd = mkostemp(out->temporary, O_CLOEXEC);
    if (out->fd < 0)
        fail_with_errno("write", out->name);
    process_set_unfinished_file(out->temporary);
    process_release_signals();
    set_mode(out);
}

void output_locate(output *out, const char *path, const char *input_path) {
    struct stat target;
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        *out = (output){.name = STANDARD_OUTPUT, .fd = STDOUT_FILENO};
        if (fstat(out->fd, &target) == 0)
            refuse_to_write_input(out, &target, input_path);
        return;
    }

    *out = (output){.name = path, .fd = -1};
    if (stat(path, &target) != 0) {
        if (errno != ENOENT)
            fail_with_errno("write", path);
        set_destination(out, path, NULL);
        return;
    }
    refuse_to_write_input(out, &target, input_path);
    if (S_ISREG(target.st_mode) && !names_a_descriptor(path)) {
        set_destination(out, path, &target);
        return;
    }
    out->fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    if (out->fd < 0)
        fail_with_errno("write", path);
}

void output_open(output *out, const char *path, const char *input_path) {
    output_locate(out, path, input_path);
    if (out->destination)
        open_temporary(out);
}

/* A name that leaves no room for the suffix is replaced by its hash. */
char *output_name_beside(const output *out, const char *suffix) {
    buffer path = {0};
    const char *name = add_folder(&path, out);
    digest_text hashed = digest_of(name, strlen(name));
    buffer_printf(&path, "%s%s", strlen(name) + strlen(suffix) > NAME_MAX ? hashed.text : name, suffix);
    return path.data;
}

void output_open_lasting(output *out, char *temporary, const char *input_path) {
    struct stat info;
    out->temporary = temporary;
    out->fd = open(temporary, O_RDWR | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0600);
    if (out->fd < 0 || fstat(out->fd, &info) != 0)
        fail_with_errno("write", temporary);
    if (!S_ISREG(info.st_mode))
        fail(EXIT_BAD_INPUT, "%s is not a regular file", temporary);
    refuse_to_write_input(&(output){.name = temporary}, &info, input_path);
    set_mode(out);
}

void output_continue(output *out, uint64_t size, digest *written) {
    output_flush(out);
    if (ftruncate(out->fd, (off_t)size) != 0 || lseek(out->fd, 0, SEEK_END) < 0)
        fail_with_errno("write", out->name);
    out->written = written;
}

uint64_t output_size(const output *out) {
    struct stat info;
    if (fstat(out->fd, &info) != 0)
        fail_with_errno("write", out->name);
    return (uint64_t)info.st_size;
}

/* Not every folder can be read or synced, and that is no reason to fail. */
static void sync_folder(const output *out) {
    buffer path = {0};
    add_folder(&path, out);
    buffer_add_string(&path, ".");
    int fd = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        (void)fsync(fd);
        close(fd);
    }
    buffer_free(&path);
}

void output_sync(output *out, bool with_name) {
    if (fdatasync(out->fd) != 0)
        fail_with_errno("write", out->name);
    if (with_name)
        sync_folder(out);
}

static void write_all(const output *out, const buffer *bytes) {
    if (bytes->size && !out->temporary && isatty(out->fd))
        progress_clear();
    for (size_t done = 0; done < bytes->size;) {
        ssize_t written = write(out->fd, bytes->data + done, bytes->size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EPIPE)
            process_end_by_signal(SIGPIPE);
        else if (errno == EAGAIN) /* Our parent chose a pipe that does not block. */
            poll(&(struct pollfd){.fd = out->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            fail_with_errno("write", out->name);
    }
}

void output_flush(output *out) {
    if (out->is_relayed)
        return;
    write_all(out, &out->pending);
    if (out->written)
        digest_add(out->written, out->pending.data, out->pending.size);
    out->pending.size = 0;
}

void output_flush_if_full(output *out) {
    if (out->pending.size >= FULL_SIZE)
        output_flush(out);
}

bool output_can_rewrite(const output *out) {
    return out->temporary != NULL;
}

void output_rewrite_start(output *out, const buffer *bytes) {
    output_flush(out);
    if (lseek(out->fd, 0, SEEK_SET) != 0)
        fail_with_errno("write", out->name);
    write_all(out, bytes);
}

void output_close(output *out) {
    output_flush(out);
    if (out->temporary && fsync(out->fd) != 0)
        fail_with_errno("write", out->name);
    if (!out->is_relayed && out->fd != STDOUT_FILENO && close(out->fd) != 0)
        fail_with_errno("write", out->name);
    if (out->temporary && rename(out->temporary, out->destination) != 0)
        fail_with_errno("write", out->name);
    process_set_unfinished_file(NULL);
    buffer_free(&out->pending);
    digest_free(out->written);
    free(out->temporary);
    free(out->destination);
}

void print_and_free(buffer *text) {
    write_all(&(output){.name = STANDARD_OUTPUT, .fd = STDOUT_FILENO}, text);
    buffer_free(text);
}
