#include "output.h"

#include "message.h"
#include "progress.h"

#include <errno.h>
#include <fcntl.h>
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
static void open_temporary(output *out, const char *path, const struct stat *replaced) {
    out->destination = replaced ? realpath(path, NULL) : strdup(path);
    if (!out->destination || (replaced && access(path, W_OK) != 0))
        fail_with_errno("write", path);

    const char *slash = strrchr(out->destination, '/');
    buffer name = {0};
    buffer_add(&name, out->destination, slash ? (size_t)(slash + 1 - out->destination) : 0);
    buffer_add_string(&name, ".lockstep-XXXXXX");
    out->temporary = name.data;

    process_hold_signals(NULL, NULL);
    out->fd = mkostemp(out->temporary, O_CLOEXEC);
    if (out->fd < 0)
        fail_with_errno("write", path);
    process_set_unfinished_file(out->temporary);
    process_release_signals();

    /* Some file systems have no permissions, and that is no reason to fail. */
    (void)fchmod(out->fd, replaced ? replaced->st_mode & 0777 : mode_of_new_file());
}

void output_open(output *out, const char *path, const char *input_path) {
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
        open_temporary(out, path, NULL);
        return;
    }
    refuse_to_write_input(out, &target, input_path);
    if (S_ISREG(target.st_mode) && !names_a_descriptor(path)) {
        open_temporary(out, path, &target);
        return;
    }
    out->fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    if (out->fd < 0)
        fail_with_errno("write", path);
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
    write_all(out, &out->pending);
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
    if (out->fd != STDOUT_FILENO && close(out->fd) != 0)
        fail_with_errno("write", out->name);
    if (out->temporary && rename(out->temporary, out->destination) != 0)
        fail_with_errno("write", out->name);
    process_set_unfinished_file(NULL);
    buffer_free(&out->pending);
    free(out->temporary);
    free(out->destination);
}

void print_and_free(buffer *text) {
    write_all(&(output){.name = STANDARD_OUTPUT, .fd = STDOUT_FILENO}, text);
    buffer_free(text);
}
