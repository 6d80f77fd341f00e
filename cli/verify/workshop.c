#include "verify/workshop.h"

#include "input.h"
#include "message.h"
#include "record.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPEN_FOLDERS = 16,
    GLANCE_MILLISECONDS = 100
};

static struct {
    char *folder, *program;
    bool is_kept;
    size_t runs, inputs;
} shop;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void workshop_discard(const char *path) {
    if (!shop.is_kept)
        nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void) {
    workshop_discard(shop.folder);
}

void workshop_open(const char *kept_folder) {
    if (!(shop.program = realpath("/proc/self/exe", NULL)))
        fail_with_errno("find", "this program's own file");
    if (kept_folder && access(kept_folder, F_OK) == 0)
        fail(EXIT_BAD_INPUT, "--keep makes a new folder, and %s exists", kept_folder);
    shop.is_kept = kept_folder != NULL;
    shop.folder = make_work_folder(kept_folder, "lockstep-verify");
    children_begin(remove_folder);
}

void workshop_close(void) {
    children_end();
    free(shop.folder);
    free(shop.program);
}

char *workshop_path(const char *format, ...) {
    buffer path = {0};
    buffer_printf(&path, "%s/", shop.folder);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    return path.data;
}

/* Reading would not notice a signal while it waits. */
static void copy_all(int from, const char *from_name, FILE *to, const char *to_name) {
    char block[1 << 16];
    for (;;) {
        children_heed_signals();
        if (poll(&(struct pollfd){.fd = from, .events = POLLIN}, 1, GLANCE_MILLISECONDS) <= 0)
            continue;
        ssize_t got = read(from, block, sizeof block);
        if (got == 0)
            return;
        if (got < 0 && errno != EAGAIN)
            fail_with_errno("read", from_name);
        if (got > 0 && fwrite(block, (size_t)got, 1, to) != 1)
            fail_with_errno("write", to_name);
    }
}

/* The copy keeps the ending of the name, which may say what format it has. */
char *workshop_lasting_input(const char *path) {
    if (strcmp(path, "/dev/stdin") == 0) /* which would be the runs' own */
        path = "-";
    if (can_be_read_twice(path))
        return must_have(strdup(path));
    bool is_standard = strcmp(path, "-") == 0;
    const char *slash = strrchr(path, '/'), *name = is_standard ? "standard-input" : slash ? slash + 1 : path;
    char *copy = workshop_path("%zu-%s", ++shop.inputs, name);
    int from = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        fail_with_errno("read", path);
    FILE *to = fopen(copy, "we");
    if (!to)
        fail_with_errno("write", copy);
    copy_all(from, is_standard ? "standard input" : path, to, copy);
    if (fclose(to) != 0)
        fail_with_errno("write", copy);
    if (!is_standard)
        close(from);
    return copy;
}

/* Its error, or else how it ended and the first words that it has. */
static char *explain(const char *log, ending end) {
    FILE *file = fopen(log, "re");
    char line[4096];
    buffer why = {0}, said = {0};
    while (file && !why.size && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        if (end.kind == ENDING_EXITED && strncmp(line, ERROR_PREFIX, strlen(ERROR_PREFIX)) == 0)
            buffer_add_string(&why, line + strlen(ERROR_PREFIX));
        else if (!said.size && line[strspn(line, "- ")] && !strstr(line, "lockstep: warning: "))
            buffer_add_string(&said, line);
    }
    if (!why.size) {
        buffer_add_string(&why, "it ");
        add_ending(&why, end);
        if (said.size && end.kind == ENDING_EXITED)
            buffer_printf(&why, ": %s", said.data);
    }
    if (file)
        fclose(file);
    buffer_free(&said);
    return why.data;
}

attempt workshop_run(const prelude *before, const words *arguments, double time_limit) {
    words line = {0}, environment = {0};
    words_add(&environment, RECORD_VARIABLE);
    if (before) {
        words_add_all(&line, &before->launcher);
        words_add_all(&environment, &before->environment);
    }
    words_add(&line, "%s", shop.program);
    words_add_all(&line, arguments);
    char *log = workshop_path("%03zu.log", ++shop.runs);
    int cause =
        child_start(&(child_request){(const char *const *)line.items, (const char *const *)environment.items,
                                     log, .time_limit = time_limit});
    attempt result = {.refused = true};
    if (cause) {
        buffer why = {0};
        buffer_printf(&why, "cannot start %s: %s", line.items[0], strerror(cause));
        result.why = why.data;
    } else {
        result.end = child_await();
        result.succeeded = ending_is_success(result.end);
        result.refused = result.end.kind == ENDING_EXITED && result.end.code == EXIT_BAD_INPUT;
        result.why = result.succeeded ? NULL : explain(log, result.end);
    }
    free(log);
    words_free(&line);
    words_free(&environment);
    return result;
}

void workshop_give_up(const char *lead, attempt failed) {
    fail(failed.refused ? EXIT_BAD_INPUT : EXIT_TROUBLE, "%s: %s", lead, failed.why);
}
