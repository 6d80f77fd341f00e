#include "support/command.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_ARGUMENTS = 48,
    LARGEST_FILE = 1 << 28,
    PATIENCE_SECONDS = 300 /* so that a hang is a failure */
};

static outcome latest;

static int open_for_child(const char *path, int flags) {
    int fd = open(path, flags | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    return fd;
}

static _Noreturn void become_command(launch how, int error) {
    const char *argv[MOST_ARGUMENTS + 2] = {how.program ? how.program : LS_BINARY_DIR "/lockstep"};
    for (size_t i = 0; i < MOST_ARGUMENTS && how.arguments[i]; i++)
        argv[i + 1] = how.arguments[i];
    dup2(how.input, STDIN_FILENO);
    dup2(how.output, STDOUT_FILENO);
    dup2(error, STDERR_FILENO);
    setenv("HF_HUB_CACHE", scratch_path("cache").text, 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
    signal(SIGINT, SIG_DFL); /* A shell starts background jobs with it ignored. */
    alarm(PATIENCE_SECONDS);
    if (how.file_size_limit)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){how.file_size_limit, how.file_size_limit});
    if (chdir(scratch_path("").text) == 0)
        execv(argv[0], (char *const *)argv);
    _exit(127);
}

pid_t command_start(launch how) {
    write_scratch(".out", "");
    write_scratch(".err", "");
    how.input = how.input ? how.input : open_for_child("/dev/null", O_RDONLY);
    how.output = how.output ? how.output : open_for_child(scratch_path(".out").text, O_WRONLY);
    int error = open_for_child(scratch_path(".err").text, O_WRONLY);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        become_command(how, error);
    close(how.input);
    close(how.output);
    close(error);
    return child;
}

const outcome *command_wait(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    ls_free(latest.out);
    ls_free(latest.err);
    latest =
        (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                  read_scratch(".out", NULL), read_scratch(".err", NULL)};
    return &latest;
}

void command_await_message(const char *words) {
    for (int waited = 0; waited < PATIENCE_SECONDS * 100; waited++) {
        char *messages = read_scratch(".err", NULL);
        bool found = strstr(messages, words);
        if (!found && strstr(messages, "error:"))
            fail_msg("%s", messages);
        ls_free(messages);
        if (found)
            return;
        usleep(10000);
    }
    fail_msg("the command never said \"%s\"", words);
}

const outcome *assert_succeeds(const outcome *result) {
    if (result->status != 0)
        fail_msg("status %d, signal %d: %s", result->status, result->signal, result->err);
    return result;
}

const outcome *assert_refused(const outcome *result, int status, const char *words) {
    if (result->status != status || !strstr(result->err, words))
        fail_msg("wanted status %d and \"%s\", got %d and: %s", status, words, result->status, result->err);
    assert_string_equal(result->out, "");
    return result;
}

void write_scratch(const char *name, const char *text) {
    scratch_file(name, text, strlen(text));
}

char *read_scratch(const char *name, size_t *size) {
    char *data;
    size_t ignored;
    assert_ok(ls_read_file(scratch_path(name).text, LARGEST_FILE, &data, size ? size : &ignored));
    return data;
}

void assert_scratch_holds(const char *name, const char *text) {
    char *data = read_scratch(name, NULL);
    assert_string_equal(data, text);
    ls_free(data);
}

size_t count_scratch_entries(const char *folder) {
    struct dirent **entries;
    int count = scandir(scratch_path(folder).text, &entries, NULL, NULL);
    assert_true(count >= 2);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return (size_t)count - 2;
}

json_t *parse_lines(const char *text) {
    json_t *rows = json_array();
    while (*text) {
        size_t length = strcspn(text, "\n");
        json_error_t error;
        json_t *row = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
        if (!row || text[length] != '\n')
            fail_msg("not a line of JSON (%s): %.200s", error.text, text);
        json_array_append_new(rows, row);
        text += length + 1;
    }
    return rows;
}

json_t *load_recording(const char *name) {
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/%s", LS_FIXTURES, name));
    json_t *value = json_load_file(path.text, 0, NULL);
    assert_non_null(value);
    return value;
}

void write_records(const char *name, const json_t *texts, const json_t *labels) {
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_t *record =
            json_pack("{sOsO*}", "text", json_array_get(texts, i), "label", json_array_get(labels, i));
        assert_int_equal(json_dumpf(record, file, 0), 0);
        fputc('\n', file);
        json_decref(record);
    }
    assert_int_equal(fclose(file), 0);
}
