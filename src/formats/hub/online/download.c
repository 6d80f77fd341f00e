#include "formats/hub/online/download.h"

#include "formats/hub/online/digest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MAX_UNSIZED_BYTES = 1 << 30 /* the hub gives the size of every large file */
};

static const double report_interval = 0.1;

typedef struct download {
    ls_sink sink; /* first, so that its address is the download's */
    const char *file;
    const ls_remote_file *expected;
    const ls_hub_options *options;
    double next_report;
    ls_path blob, partial;
    int fd; /* of `partial` */
} download;

static bool is_sized(const download *job) {
    return job->expected->size != LS_SIZE_UNKNOWN;
}

static ls_status report(const download *job, uint64_t done, uint64_t total) {
    const ls_hub_options *options = job->options;
    if (options->progress && !options->progress(options->user, job->file, done, total))
        return ls_fail(LS_ERR_CANCELLED, "the download was cancelled");
    return LS_OK;
}

/* done == total is kept for the moment when the file is in the cache. */
static ls_status report_now_and_then(ls_sink *sink) {
    download *job = (download *)sink;
    uint64_t total = is_sized(job) ? job->expected->size : sink->received + 1;
    double now = ls_http_now();
    if (sink->received >= total || now < job->next_report)
        return LS_OK;
    job->next_report = now + report_interval;
    return report(job, sink->received, total);
}

static ls_status start_again(download *job) {
    job->sink.received = 0;
    return ftruncate(job->fd, 0) == 0 ? LS_OK : ls_fail_errno("write", job->partial.text);
}

static ls_status append(ls_sink *sink, uint64_t position, const char *data, size_t size) {
    download *job = (download *)sink;
    if (position != sink->received)
        LS_TRY(start_again(job));
    uint64_t limit = is_sized(job) ? job->expected->size : MAX_UNSIZED_BYTES;
    if (sink->received + size > limit)
        return ls_fail(LS_ERR_FORMAT, "the server sent more than the %" PRIu64 " bytes expected", limit);
    LS_TRY(ls_write_all(job->fd, data, size, job->partial.text));
    sink->received += size;
    return LS_OK;
}

static ls_status check_space(const download *job) {
    struct statvfs disk;
    if (!is_sized(job) || fstatvfs(job->fd, &disk) != 0 || disk.f_blocks == 0)
        return LS_OK;
    uint64_t needed = job->expected->size - job->sink.received;
    uint64_t available = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    if (needed <= available)
        return LS_OK;
    return ls_fail(LS_ERR_IO,
                   "no space for %s: it needs %.1f MB and the disk has %.1f MB; HF_HOME moves the cache",
                   job->blob.text, (double)needed / 1e6, (double)available / 1e6);
}

/* LS_ERR_FORMAT means that the bytes are wrong. */
static ls_status receive_and_check(download *job, ls_remote *remote) {
    const ls_remote_file *expected = job->expected;
    if (job->sink.received < expected->size) {
        LS_TRY(check_space(job));
        LS_TRY(ls_remote_read(remote, expected->commit.text, job->file, &job->sink));
    }
    if (is_sized(job) && job->sink.received != expected->size)
        return ls_fail(LS_ERR_FORMAT, "the server sent %" PRIu64 " of %" PRIu64 " bytes", job->sink.received,
                       expected->size);
    bool matches;
    LS_TRY(ls_etag_matches(expected->etag, job->fd, job->sink.received, job->partial.text, &matches));
    return matches ? LS_OK : ls_fail(LS_ERR_FORMAT, "its bytes do not have the hash %s", expected->etag);
}

static ls_status complete_partial(download *job, ls_remote *remote) {
    struct stat info;
    if (fstat(job->fd, &info) != 0)
        return ls_fail_errno("read", job->partial.text);
    job->sink.received = (uint64_t)info.st_size;
    ls_status status = receive_and_check(job, remote);
    if (status == LS_ERR_FORMAT && info.st_size > 0) { /* an earlier run may have left damaged bytes */
        LS_TRY(start_again(job));
        status = receive_and_check(job, remote);
    }
    LS_TRY(status);
    if (fsync(job->fd) != 0 || rename(job->partial.text, job->blob.text) != 0)
        return ls_fail_errno("write", job->blob.text);
    return LS_OK;
}

static ls_status make_blob(download *job, ls_remote *remote) {
    LS_TRY(ls_path_format(&job->partial, "%s.incomplete", job->blob.text));
    job->fd = open(job->partial.text, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (job->fd < 0)
        return ls_fail_errno("write", job->partial.text);
    ls_status status = complete_partial(job, remote);
    close(job->fd);
    /* What has arrived stays for the next run, unless it is wrong or fills the disk. */
    if (status == LS_ERR_FORMAT || status == LS_ERR_IO || (status != LS_OK && job->sink.received == 0))
        unlink(job->partial.text);
    return status == LS_ERR_FORMAT ? LS_ERR_NETWORK : status;
}

static ls_status place(download *job, ls_remote *remote, const ls_cache *cache) {
    struct stat info;
    if (stat(job->blob.text, &info) == 0 && (!is_sized(job) || (uint64_t)info.st_size == job->expected->size))
        job->sink.received = (uint64_t)info.st_size;
    else
        LS_TRY(make_blob(job, remote));
    return ls_cache_link(cache, job->file, job->expected->etag);
}

ls_status ls_download(ls_remote *remote, const ls_cache *cache, const char *file,
                      const ls_remote_file *expected, const ls_hub_options *options) {
    download job = {.sink = {.write = append, .tick = report_now_and_then},
                    .file = file,
                    .expected = expected,
                    .options = options};
    LS_TRY(ls_cache_blob(cache, expected->etag, &job.blob));
    int lock;
    LS_TRY(ls_cache_try_lock(cache, expected->etag, &lock));
    while (lock < 0) {
        LS_TRY(ls_sink_wait(&job.sink, report_interval));
        LS_TRY(ls_cache_try_lock(cache, expected->etag, &lock));
    }
    ls_status status = place(&job, remote, cache);
    close(lock);
    LS_TRY(status);
    return report(&job, job.sink.received, job.sink.received);
}
