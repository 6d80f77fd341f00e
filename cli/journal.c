#include "journal.h"

#include "message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Raise it if the lines change their meaning, or if a command writes other bytes for the same numbers. */
    JOURNAL_VERSION = 1
};

#define MARK_FORM "{sIsIsIssss}"

/* The kernel drops the lock when its process ends, in whatever way. */
static void lock(const journal *log, int fd) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return;
    if (errno == EWOULDBLOCK)
        fail(EXIT_BAD_INPUT, "another job is writing %s; wait for it, or choose another --out", log->name);
    warning("cannot lock %s (%s); make sure that no other job writes %s", log->path, strerror(errno),
            log->name);
}

/* Returns -1 if the job that held the file removed it just before we got the lock. */
static int open_locked(journal *log) {
    int fd = open(log->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0666);
    struct stat held, named;
    if (fd < 0 || fstat(fd, &held) != 0)
        fail_with_errno("write", access(log->path, F_OK) == 0 ? log->path : log->name);
    if (!S_ISREG(held.st_mode))
        fail(EXIT_BAD_INPUT, "%s is not a regular file", log->path);
    lock(log, fd);
    if (lstat(log->path, &named) != 0) {
        if (errno != ENOENT)
            fail_with_errno("write", log->path);
    } else if (named.st_dev == held.st_dev && named.st_ino == held.st_ino) {
        log->size = (uint64_t)named.st_size;
        return fd;
    }
    close(fd);
    return -1;
}

void journal_open(journal *log, char *path, const char *name) {
    *log = (journal){.path = path, .name = name};
    int fd;
    do
        fd = open_locked(log);
    while (fd < 0);
    log->file = must_have(fdopen(fd, "r")); /* Writes go straight to the descriptor. */
}

static json_t *parse_line(const char *line, size_t size) {
    if (size < DIGEST_DIGITS + 2 || line[size - 1] != '\n')
        return NULL;
    ls_text content = {line + DIGEST_DIGITS + 1, size - DIGEST_DIGITS - 2};
    if (memcmp(digest_of(content.data, content.size).text, line, DIGEST_DIGITS) != 0)
        return NULL;
    return json_loadb(content.data, content.size, JSON_ALLOW_NUL, NULL);
}

/* NULL if it is damaged, or at the end. A line that a crash tore is the end too. */
static json_t *read_line(journal *log) {
    char *line = NULL;
    size_t capacity = 0;
    ssize_t size = getline(&line, &capacity, log->file);
    if (size < 0 && !feof(log->file))
        fail_with_errno("read", log->path);
    json_t *content = size > 0 ? parse_line(line, (size_t)size) : NULL;
    free(line);
    return content;
}

json_t *journal_heading(journal *log) {
    if (fseeko(log->file, 0, SEEK_SET) != 0)
        fail_with_errno("read", log->path);
    json_t *heading = read_line(log);
    if (!heading && !feof(log->file))
        warning("%s is damaged, so the job starts afresh", log->path);
    if (heading && json_integer_value(json_object_get(heading, "version")) != JOURNAL_VERSION)
        fail(
            EXIT_BAD_INPUT,
            "another version of lockstep left unfinished work on %s; resume it with that version, or discard "
            "it with --overwrite",
            log->name);
    return heading;
}

bool journal_next(journal *log, mark *next) {
    json_t *content = NULL;
    while (!content && !feof(log->file))
        content = read_line(log);
    json_int_t rows, bytes, cut;
    const char *input, *output;
    bool found = content && json_unpack(content, MARK_FORM, "rows", &rows, "bytes", &bytes, "cut", &cut,
                                        "input", &input, "output", &output) == 0;
    if (found) {
        *next = (mark){(uint64_t)rows, (uint64_t)bytes, (uint64_t)cut,
                       .journal_size = (uint64_t)ftello(log->file)};
        snprintf(next->input.text, sizeof next->input.text, "%s", input);
        snprintf(next->output.text, sizeof next->output.text, "%s", output);
    }
    json_decref(content);
    return found;
}

void journal_cut(journal *log, uint64_t size) {
    if (ftruncate(fileno(log->file), (off_t)size) != 0)
        fail_with_errno("write", log->path);
    log->size = size;
}

static void add_line(journal *log, json_t *content) {
    buffer json = {0}, line = {0};
    buffer_add_json(&json, content);
    buffer_printf(&line, "%s %s\n", digest_of(json.data, json.size).text, json.data);
    for (size_t done = 0; done < line.size;) {
        ssize_t written =
            pwrite(fileno(log->file), line.data + done, line.size - done, (off_t)(log->size + done));
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            fail_with_errno("write", log->path);
    }
    log->size += line.size;
    buffer_free(&json);
    buffer_free(&line);
}

void journal_add_heading(journal *log, json_t *heading) {
    json_put(heading, "version", json_integer(JOURNAL_VERSION));
    add_line(log, heading);
}

void journal_add_mark(journal *log, const mark *latest) {
    add_line(log,
             json_pack(MARK_FORM, "rows", (json_int_t)latest->rows, "bytes", (json_int_t)latest->bytes, "cut",
                       (json_int_t)latest->cut, "input", latest->input.text, "output", latest->output.text));
}

void journal_sync(journal *log) {
    if (fdatasync(fileno(log->file)) != 0)
        fail_with_errno("write", log->path);
}

void journal_remove(journal *log) {
    unlink(log->path);
    fclose(log->file);
    free(log->path);
}
