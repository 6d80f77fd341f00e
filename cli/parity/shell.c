#include "parity/shell.h"

#include "message.h"
#include "progress.h"
#include "record.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2, /* from SIGTERM to SIGKILL */
    READ_SIZE = 1 << 16,
    CANNOT_EXECUTE = 126, /* the shell's exit statuses */
    NOT_FOUND = 127
};

typedef struct child {
    pid_t id; /* also its session's and its process group's */
    struct pollfd output;
    sigset_t mask_while_waiting;
} child;

static volatile sig_atomic_t cancelled;

void shell_cancel(void *unused) {
    (void)unused;
    cancelled = true;
}

/* Its only purpose is to interrupt ppoll(). */
static void on_child_ended(int number) {
    (void)number;
}

static _Noreturn void become_shell(const char *script, const char *record_path, int output,
                                   const sigset_t *mask) {
    /* With no terminal, a command that asks a question fails and does not hang. */
    bool ready = setsid() >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
                 close(STDIN_FILENO) == 0 && open("/dev/null", O_RDONLY) == STDIN_FILENO &&
                 (record_path ? setenv(RECORD_VARIABLE, record_path, 1) : unsetenv(RECORD_VARIABLE)) == 0;
    static const int restored[] = {SIGPIPE, SIGXFSZ, SIGTERM};
    for (size_t i = 0; i < COUNT(restored); i++)
        signal(restored[i], SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (ready)
        execl("/bin/sh", "sh", "-c", script, (char *)NULL);
    perror("/bin/sh");
    _exit(NOT_FOUND);
}

/* Reads once, without waiting, and keeps the end. */
static void read_output(child *shell, shell_run *run) {
    char bytes[READ_SIZE];
    ssize_t got = read(shell->output.fd, bytes, sizeof bytes);
    if (got == 0) {
        close(shell->output.fd);
        shell->output.fd = -1;
    }
    if (got <= 0)
        return;
    size_t room = sizeof run->tail - 1, added = (size_t)got < room ? (size_t)got : room;
    size_t kept = run->tail_size < room - added ? run->tail_size : room - added;
    memmove(run->tail, run->tail + run->tail_size - kept, kept);
    memcpy(run->tail + kept, bytes + (size_t)got - added, added);
    run->tail_size = kept + added;
}

/* Leaves it unreaped, so that its id cannot pass to another process. */
static bool has_ended(const child *shell) {
    siginfo_t ending = {0};
    return waitid(P_PID, (id_t)shell->id, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0;
}

/* Returns whether the shell ended in time. Signals arrive only inside ppoll(), so none is missed. */
static bool await_end(child *shell, shell_run *run, double limit_seconds, bool cancellable) {
    progress clock = progress_start();
    while (!has_ended(shell)) {
        double left = limit_seconds - progress_seconds(&clock);
        if (left <= 0 || (cancellable && cancelled))
            return false;
        struct timespec patience = {left < 1 ? 0 : 1, left < 1 ? lround(left * 999e6) : 0};
        if (ppoll(&shell->output, 1, &patience, &shell->mask_while_waiting) > 0) {
            read_output(shell, run);
            /* While output is ready, ppoll() leaves signals pending. */
            ppoll(NULL, 0, &(struct timespec){0}, &shell->mask_while_waiting);
        }
    }
    return true;
}

static void signal_all(const child *shell, int number) {
    if (kill(-shell->id, number) != 0) /* It has yet to make its group. */
        kill(shell->id, number);
}

static void see_through(child *shell, shell_run *run, const progress *clock, double limit_seconds) {
    run->stopped = !await_end(shell, run, limit_seconds, true);
    run->seconds = progress_seconds(clock);
    if (run->stopped) {
        signal_all(shell, SIGTERM);
        await_end(shell, run, GRACE_SECONDS, false);
    }
    signal_all(shell, SIGKILL); /* Whatever it left behind would disturb the next run. */
    struct rusage usage = {0};
    wait4(shell->id, &run->status, 0, &usage);
    run->peak_bytes = 1024 * fmax((double)usage.ru_maxrss, 1);
    read_output(shell, run);
}

bool shell_measure(shell_run *run, const char *script, const char *record_path, double limit_seconds) {
    *run = (shell_run){0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child_ended, .sa_flags = SA_RESTART}, NULL);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);

    /* A process's peak counts what it held before exec. After posix_spawn() that is this whole process at its
     * largest; after fork(), only the few pages that it has written to. */
    progress clock = progress_start();
    child shell = {fork(), {.fd = ends[0], .events = POLLIN}, before};
    if (shell.id == 0)
        become_shell(script, record_path, ends[1], &before);
    int cause = errno;
    close(ends[1]);
    sigdelset(&shell.mask_while_waiting, SIGCHLD);
    if (shell.id > 0)
        see_through(&shell, run, &clock, limit_seconds);

    if (shell.output.fd >= 0)
        close(shell.output.fd);
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return shell.id > 0;
}

static void show_tail(const shell_run *run) {
    progress_clear();
    for (size_t at = 0, length; at < run->tail_size; at += length + 1) {
        length = strcspn(run->tail + at, "\r\n");
        char *raw = must_have(strndup(run->tail + at, length));
        buffer line = {0};
        buffer_add_printable(&line, raw);
        if (length)
            fprintf(stderr, "| %s\n", line.data);
        buffer_free(&line);
        free(raw);
    }
}

void shell_check(const shell_run *run, const char *name, const char *script) {
    if (run->stopped || run->status == 0)
        return;
    show_tail(run);
    if (WIFSIGNALED(run->status))
        fail(EXIT_TROUBLE, "%s was ended by signal %d (%s): %s", name, WTERMSIG(run->status),
             strsignal(WTERMSIG(run->status)), script);
    int status = WEXITSTATUS(run->status);
    fail(status == CANNOT_EXECUTE || status == NOT_FOUND ? EXIT_BAD_INPUT : EXIT_TROUBLE,
         "%s exited with status %d: %s", name, status, script);
}
