#include "children.h"

#include "child_log.h"
#include "message.h"
#include "progress.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2,             /* from SIGTERM to SIGKILL */
    GLANCE_NANOSECONDS = 20000000, /* between looks at the clocks */
    NOT_STARTED = 127
};

typedef struct child {
    pid_t id; /* also its session's and its process group's */
    size_t tag;
    progress clock;
    double time_limit, overdue_at; /* the second is 0 until it has been told to stop */
    char *log;
    double log_seen_at;
} child;

static struct {
    buffer running;   /* of child */
    buffer inherited; /* of pid_t: children from before exec, such as a shell's process substitution */
    void (*clean_up)(void);
    sigset_t mask_before, child_ended;
} family;

static volatile sig_atomic_t cancelled;

static child *running(void) {
    return (child *)(void *)family.running.data;
}

size_t children_running(void) {
    return family.running.size / sizeof(child);
}

static pid_t parent_of(const char *id) {
    char path[sizeof "/proc//stat" + NAME_MAX], line[256] = "";
    snprintf(path, sizeof path, "/proc/%s/stat", id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = fd >= 0 && read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    if (fd >= 0)
        close(fd);
    return name_end && strlen(name_end) > strlen(") S ") ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10)
                                                         : 0;
}

/* Of pid_t. */
static buffer list_children(void) {
    buffer ids = {0};
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0 && parent_of(entry->d_name) == getpid())
            buffer_add(&ids, &id, sizeof id);
    }
    if (processes)
        closedir(processes);
    return ids;
}

static bool is_among(const buffer *ids, pid_t id) {
    for (size_t at = 0; at < ids->size; at += sizeof id)
        if (memcmp(ids->data + at, &id, sizeof id) == 0)
            return true;
    return false;
}

/* Whatever left its run's process group becomes our child once its parent is gone. */
static void kill_strays(void) {
    for (bool found = true; found;) {
        buffer ids = list_children();
        found = false;
        for (size_t at = 0; at < ids.size; at += sizeof(pid_t)) {
            pid_t id;
            memcpy(&id, ids.data + at, sizeof id);
            if (!is_among(&family.inherited, id) && getsid(id) != getsid(0) && kill(id, SIGKILL) == 0)
                found |= waitpid(id, NULL, 0) == id;
        }
        buffer_free(&ids);
    }
}

static void tell_to_stop(child *run) {
    if (!run->overdue_at)
        run->overdue_at = fmax(progress_seconds(&run->clock), 1e-9);
    kill(-run->id, SIGTERM);
}

/* It is reaped only after its group is killed, so that its id cannot have passed to another process. */
static ending reap(child *run) {
    ending end = {run->tag, .seconds = run->overdue_at ? run->time_limit : progress_seconds(&run->clock)};
    int status = 0;
    struct rusage usage = {0};
    kill(-run->id, SIGKILL);
    wait4(run->id, &status, 0, &usage);
    end.kind = run->overdue_at ? ENDING_TIMED_OUT : WIFSIGNALED(status) ? ENDING_KILLED : ENDING_EXITED;
    end.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    end.peak_bytes = 1024 * (double)usage.ru_maxrss;
    child_log_close_up(run->log);
    free(run->log);
    family.running.size -= sizeof *run;
    *run = running()[children_running()];
    return end;
}

/* Orphans are reaped on the way. NULL if no run has ended. */
static child *find_ended(void) {
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0)
            return NULL;
        for (size_t i = 0; i < children_running(); i++)
            if (running()[i].id == info.si_pid)
                return &running()[i];
        waitpid(info.si_pid, NULL, 0);
    }
}

static bool has_ended(const child *run) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)run->id, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

/* Also when a run has ended, since with quick ones there always is one. */
static child *watch_briefly(void) {
    child *ended = find_ended();
    for (size_t i = 0; i < children_running(); i++) {
        child *run = &running()[i];
        double seconds = progress_seconds(&run->clock);
        if (seconds > run->log_seen_at + GLANCE_NANOSECONDS * 1e-9) {
            child_log_hollow(run->log);
            run->log_seen_at = seconds;
        }
        if (!run->overdue_at && run->time_limit > 0 && seconds > run->time_limit && !has_ended(run))
            tell_to_stop(run);
        else if (run->overdue_at && seconds > run->overdue_at + GRACE_SECONDS)
            kill(-run->id, SIGKILL);
    }
    if (!ended)
        sigtimedwait(&family.child_ended, NULL, &(struct timespec){0, GLANCE_NANOSECONDS});
    return ended;
}

static void stop_all(void) {
    for (size_t i = 0; i < children_running(); i++)
        tell_to_stop(&running()[i]);
    while (children_running()) {
        child *ended = watch_briefly();
        if (ended)
            reap(ended);
    }
    kill_strays();
    family.clean_up();
}

static void cancel(void *unused) {
    (void)unused;
    cancelled = true;
}

void children_begin(void (*clean_up)(void)) {
    process_hold_signals(cancel, NULL);
    family.clean_up = clean_up;
    family.inherited = list_children();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no statuses to collect */
    sigemptyset(&family.child_ended);
    sigaddset(&family.child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &family.child_ended, &family.mask_before);
    process_set_clean_up(stop_all);
}

void children_end(void) {
    process_set_clean_up(NULL);
    stop_all();
    buffer_free(&family.running);
    buffer_free(&family.inherited);
    sigprocmask(SIG_SETMASK, &family.mask_before, NULL);
    process_release_signals();
}

void children_heed_signals(void) {
    if (cancelled)
        process_release_signals();
}

/* With no terminal, a program that asks a question fails and does not hang. */
static _Noreturn void become(const child_request *request, int log, int failure) {
    bool ready = setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && dup2(log, STDOUT_FILENO) >= 0 &&
                 dup2(log, STDERR_FILENO) >= 0 && close(STDIN_FILENO) == 0 &&
                 open("/dev/null", O_RDONLY) == STDIN_FILENO;
    for (const char *const *setting = request->environment; ready && *setting; setting++)
        ready = (strchr(*setting, '=') ? putenv((char *)*setting) : unsetenv(*setting)) == 0;
    static const int restored[] = {SIGPIPE, SIGXFSZ, SIGTERM};
    for (size_t i = 0; i < COUNT(restored); i++)
        signal(restored[i], SIG_DFL);
    sigprocmask(SIG_SETMASK, &family.mask_before, NULL);
    if (ready)
        execvp(request->arguments[0], (char *const *)request->arguments);
    int cause = errno;
    (void)!write(failure, &cause, sizeof cause);
    _exit(NOT_STARTED);
}

/* After posix_spawn(), a child's peak memory would count this whole process at its largest. */
int child_start(const child_request *request) {
    children_heed_signals();
    int log = open(request->log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666), failure[2];
    if (log < 0)
        fail_with_errno("write", request->log);
    if (pipe2(failure, O_CLOEXEC) != 0)
        fail_with_errno("start", request->arguments[0]);
    child run = {.tag = request->tag, .clock = progress_start(), .time_limit = request->time_limit};
    if ((run.id = fork()) == 0)
        become(request, log, failure[1]);
    int cause = run.id < 0 ? errno : 0;
    close(log);
    close(failure[1]);
    if (read(failure[0], &cause, sizeof cause) > 0)
        waitpid(run.id, NULL, 0);
    close(failure[0]);
    if (cause)
        return cause;
    run.log = must_have(strdup(request->log));
    buffer_add(&family.running, &run, sizeof run);
    return 0;
}

ending child_await(void) {
    for (;;) {
        children_heed_signals();
        child *ended = watch_briefly();
        if (ended)
            return reap(ended);
    }
}

void add_ending(buffer *out, ending end) {
    if (end.kind == ENDING_EXITED)
        buffer_printf(out, "exited with status %d", end.code);
    else if (end.kind == ENDING_KILLED)
        buffer_printf(out, "was killed by signal %d (%s)", end.code, strsignal(end.code));
    else
        buffer_printf(out, "was still running after %g s, and was stopped", end.seconds);
}

char *make_work_folder(const char *chosen, const char *stem) {
    const char *temporary = getenv("TMPDIR");
    buffer path = {0};
    if (chosen)
        buffer_add_string(&path, chosen);
    else
        buffer_printf(&path, "%s/%s-XXXXXX", temporary && *temporary ? temporary : "/tmp", stem);
    if (chosen ? mkdir(chosen, 0777) != 0 && errno != EEXIST : !mkdtemp(path.data))
        fail_with_errno("make the folder", path.data);
    char *absolute = realpath(path.data, NULL);
    if (!absolute)
        fail_with_errno("find", path.data);
    buffer_free(&path);
    return absolute;
}

void add_shell_word(buffer *out, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    if (*word && !word[strspn(word, plain)]) {
        buffer_add_string(out, word);
        return;
    }
    buffer_add_string(out, "'");
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_add_string(out, "'");
}
