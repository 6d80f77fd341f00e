/* The logs' files, and replacing them under a running TensorBoard.
 *
 * Its readers never go back in a file or return to a name, and take files in the order of their names. So a
 * rewritten event file gets a later name. Its Python reader also opens the current file by name at every
 * poll, and never moves on once that is gone. So the file that is superseded stays, empty, until the next
 * time. */
#include "train/logs/logs.h"

#include "core/float_env.h"
#include "core/memory.h"
#include "train/logs/chart.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A file is written under this name and then renamed. The next one removes what a killed run left. */
#define PARTIAL ".log.partial"
#define LAST_STAMP 9999999999LL

typedef struct live_file {
    int fd; /* negative while the file cannot be continued */
    ls_path path;
} live_file;

typedef struct ls_open_logs {
    ls_path folder;
    locale_t plain; /* the application's might write decimal commas */
    live_file table, events;
    ls_curves curves; /* whose cursor is also that of the two files */
    ls_sink sink;
} log_writer;

typedef enum content {
    NOTHING,
    TABLE,
    EVENTS,
    CHART
} content;

typedef struct events_name {
    char text[64];
} events_name;

static ls_status write_content(log_writer *w, content what, const ls_history *history,
                               const ls_log_cursor *from, int fd, const char *path) {
    locale_t applications = uselocale(w->plain);
    ls_log_cursor start = from ? *from : (ls_log_cursor){0};
    ls_sink_start(&w->sink, fd, path);
    if (what == TABLE && !from)
        ls_write_table_header(&w->sink, history);
    if (what == TABLE)
        ls_write_table_rows(&w->sink, history, start);
    else if (what == EVENTS)
        ls_write_events(&w->sink, history, start);
    else if (what == CHART)
        ls_write_chart(&w->sink, history, &w->curves);
    uselocale(applications);
    return ls_sink_flush(&w->sink);
}

static void close_file(live_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static void free_writer(log_writer *w) {
    if (!w)
        return;
    close_file(&w->table);
    close_file(&w->events);
    if (w->plain)
        freelocale(w->plain);
    ls_free(w);
}

/* Call free_writer() afterwards, whatever happens. */
static ls_status new_writer(log_writer **out, const char *folder) {
    log_writer *w = *out = ls_alloc(1, sizeof *w);
    if (!w)
        return ls_fail_nomem();
    w->table.fd = w->events.fd = -1;
    w->plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return w->plain ? ls_path_format(&w->folder, "%s", folder) : ls_fail_nomem();
}

/* The names of event files */

static events_name name_events(long long stamp) {
    events_name name;
    snprintf(name.text, sizeof name.text, LS_LOG_EVENTS_PREFIX "%010lld" LS_LOG_EVENTS_SUFFIX, stamp);
    return name;
}

/* The number in the name of the folder's next event file; negative at the end. */
static long long next_stamp(DIR *folder) {
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fnmatch(LS_LOG_EVENTS, entry->d_name, 0) == 0)
            return strtoll(entry->d_name + strlen(LS_LOG_EVENTS_PREFIX), NULL, 10);
    return -1;
}

/* Finds the newest event file's number, negative if there is none, and one for its successor. */
static ls_status find_stamps(const log_writer *w, long long *newest, long long *successor) {
    *newest = *successor = -1;
    DIR *folder = opendir(w->folder.text);
    if (!folder)
        return ls_fail_errno("read", w->folder.text);
    for (long long stamp; (stamp = next_stamp(folder)) >= 0;)
        *newest = LS_MAX(*newest, stamp);
    closedir(folder);
    long long now = time(NULL);
    *successor = LS_MAX(now, *newest + 1);
    if (*successor > LAST_STAMP)
        return ls_fail(LS_ERR_EXISTS, "no event file's name can follow %s/%s; remove it", w->folder.text,
                       name_events(*newest).text);
    return LS_OK;
}

static ls_status remove_events_before(const log_writer *w, long long kept) {
    DIR *folder = opendir(w->folder.text);
    if (!folder)
        return ls_fail_errno("read", w->folder.text);
    ls_status status = LS_OK;
    for (long long stamp; status == LS_OK && (stamp = next_stamp(folder)) >= 0;) {
        ls_path path;
        status = ls_path_format(&path, "%s/%s", w->folder.text, name_events(stamp).text);
        if (status == LS_OK && stamp < kept && unlink(path.text) != 0 && errno != ENOENT)
            status = ls_fail_errno("remove", path.text);
    }
    closedir(folder);
    return status;
}

/* Live logs */

/* Replaces a file atomically. Unless `live` is NULL, it is left open there. */
static ls_status replace_file(log_writer *w, const char *name, content what, const ls_history *history,
                              live_file *live) {
    ls_path partial;
    live_file file;
    LS_TRY(ls_path_format(&partial, "%s/" PARTIAL, w->folder.text));
    LS_TRY(ls_path_format(&file.path, "%s/%s", w->folder.text, name));
    unlink(partial.text);
    file.fd = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (file.fd < 0)
        return ls_fail_errno("write", file.path.text);
    ls_status status = write_content(w, what, history, NULL, file.fd, file.path.text);
    if (status == LS_OK && rename(partial.text, file.path.text) != 0)
        status = ls_fail_errno("replace", file.path.text);
    if (status != LS_OK)
        unlink(partial.text);
    if (status == LS_OK && live)
        *live = file;
    else
        close(file.fd);
    return status;
}

/* The new event file is whole before the old one is emptied, and a reader that finds both takes the new. */
static ls_status write_afresh(log_writer *w, const ls_history *history) {
    close_file(&w->table);
    close_file(&w->events);
    memset(&w->curves, 0, sizeof w->curves);
    ls_curves_update(&w->curves, history);
    long long newest, successor;
    LS_TRY(ls_make_folders(w->folder.text));
    LS_TRY(find_stamps(w, &newest, &successor));
    LS_TRY(replace_file(w, LS_LOG_TABLE, TABLE, history, &w->table));
    LS_TRY(replace_file(w, name_events(successor).text, EVENTS, history, &w->events));
    if (newest >= 0)
        LS_TRY(replace_file(w, name_events(newest).text, NOTHING, history, NULL));
    LS_TRY(remove_events_before(w, newest));
    return replace_file(w, LS_LOG_CHART, CHART, history, NULL);
}

static bool is_in_place(const live_file *file) {
    struct stat held, named;
    return file->fd >= 0 && fstat(file->fd, &held) == 0 && stat(file->path.text, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static bool can_continue(const log_writer *w, const ls_history *history) {
    ls_log_cursor at = w->curves.cursor;
    bool rewound = at.steps > history->step_count || at.validations > history->validation_count;
    bool late_validation = at.validations < history->validation_count &&
                           history->validations[at.validations].step <= (int64_t)at.steps;
    return !rewound && !late_validation && is_in_place(&w->table) && is_in_place(&w->events);
}

/* A failure leaves no torn record behind. */
static ls_status extend_file(log_writer *w, live_file *file, content what, const ls_history *history) {
    off_t size = lseek(file->fd, 0, SEEK_END);
    ls_status status = write_content(w, what, history, &w->curves.cursor, file->fd, file->path.text);
    if (status == LS_OK)
        return LS_OK;
    if (ftruncate(file->fd, size) != 0)
        status = ls_fail(status, "%s; its last record may be cut short", ls_last_error());
    close_file(&w->table);
    close_file(&w->events);
    return status;
}

static ls_status append(log_writer *w, const ls_history *history, bool redraw_chart) {
    if (!can_continue(w, history))
        return write_afresh(w, history);
    LS_TRY(extend_file(w, &w->table, TABLE, history));
    LS_TRY(extend_file(w, &w->events, EVENTS, history));
    ls_curves_update(&w->curves, history);
    return redraw_chart ? replace_file(w, LS_LOG_CHART, CHART, history, NULL) : LS_OK;
}

ls_status ls_logs_append(ls_logs *logs, const ls_history *history, bool redraw_chart) {
    if (!logs->open)
        return LS_OK;
    fenv_t callers = ls_float_env_enter();
    return ls_float_env_leave(&callers, append(logs->open, history, redraw_chart));
}

ls_status ls_logs_open(ls_logs *logs, const char *folder, const ls_history *history) {
    ls_logs_close(logs);
    ls_status status = new_writer(&logs->open, folder);
    if (status == LS_OK)
        status = ls_logs_append(logs, history, true);
    if (status != LS_OK)
        ls_logs_close(logs);
    return status;
}

void ls_logs_close(ls_logs *logs) {
    free_writer(logs->open);
    logs->open = NULL;
}

/* The logs of a saved model */

/* Whether an event file already holds this history. The last step's records, with their times, identify it.
 */
static bool holds_history(log_writer *w, long long stamp, const ls_history *history) {
    ls_log_cursor last = w->curves.cursor;
    if (last.validations && history->validations[last.validations - 1].step == (int64_t)last.steps)
        last.validations--;
    last.steps -= last.steps > 0;
    ls_sink_start(&w->sink, -1, ""); /* one step does not fill its buffer */
    ls_write_events(&w->sink, history, last);

    ls_path path;
    char tail[2 * LS_SINK_PIECE];
    if (ls_path_format(&path, "%s/%s", w->folder.text, name_events(stamp).text) != LS_OK ||
        !ls_is_file(path.text))
        return false;
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    off_t start = history->step_count ? lseek(fd, 0, SEEK_END) - (off_t)w->sink.size : 0;
    bool same = pread(fd, tail, sizeof tail, start) == (ssize_t)w->sink.size &&
                memcmp(tail, w->sink.bytes, w->sink.size) == 0;
    close(fd);
    return same;
}

static ls_status stage_file(log_writer *w, ls_staging *staging, const char *name, content what,
                            const ls_history *history) {
    LS_TRY(ls_staging_add(staging, name));
    return write_content(w, what, history, NULL, staging->fd, staging->path.text);
}

/* A copy of the live event file takes its name: a reader finds the same bytes whichever one it has open. */
static ls_status stage(log_writer *w, ls_staging *staging, const ls_history *history) {
    ls_curves_update(&w->curves, history);
    long long newest, stamp;
    LS_TRY(find_stamps(w, &newest, &stamp));
    if (newest >= 0 && holds_history(w, newest, history))
        stamp = newest;
    else if (newest >= 0)
        LS_TRY(stage_file(w, staging, name_events(newest).text, NOTHING, history));
    LS_TRY(stage_file(w, staging, name_events(stamp).text, EVENTS, history));
    LS_TRY(stage_file(w, staging, LS_LOG_TABLE, TABLE, history));
    return stage_file(w, staging, LS_LOG_CHART, CHART, history);
}

ls_status ls_logs_stage(ls_staging *staging, const ls_history *history) {
    log_writer *w;
    fenv_t callers = ls_float_env_enter();
    ls_status status = new_writer(&w, staging->folder);
    if (status == LS_OK)
        status = stage(w, staging, history);
    free_writer(w);
    return ls_float_env_leave(&callers, status);
}
