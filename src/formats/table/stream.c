#include "formats/table/stream.h"

#include "core/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK = 64 << 10,
    GZIP_WINDOW = 16 + MAX_WBITS
};

struct ls_stream {
    const char *name;
    int fd;
    bool owns_fd, is_file;
    int64_t deadline; /* in now()'s milliseconds; negative: none */

    bool gzipped, inside_member;
    z_stream zlib; /* next_in and avail_in mark the unread part of `raw`, gzipped or not */
    unsigned char raw[CHUNK];

    char *encoding; /* NULL: nothing to convert */
    iconv_t converter;
    size_t encoded_size;
    char encoded[CHUNK];
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

void ls_stream_set_deadline(ls_stream *stream, int milliseconds) {
    stream->deadline = milliseconds < 0 ? -1 : now() + milliseconds;
}

bool ls_stream_is_file(const ls_stream *stream) {
    return stream->is_file;
}

static ls_status read_descriptor(ls_stream *stream, void *buffer, size_t capacity, size_t *size) {
    for (;;) {
        struct pollfd wanted = {.fd = stream->fd, .events = POLLIN};
        int64_t time_left = stream->deadline - now();
        int ready = poll(&wanted, 1, stream->deadline < 0 ? -1 : (int)LS_MAX(time_left, 0));
        if (ready == 0)
            return ls_fail(LS_ERR_CANCELLED, "%s has nothing more to read yet", stream->name);
        ssize_t count = ready < 0 ? -1 : read(stream->fd, buffer, capacity);
        if (count >= 0) {
            *size = (size_t)count;
            return LS_OK;
        }
        if (errno != EINTR && errno != EAGAIN)
            return ls_fail_errno("read", stream->name);
    }
}

static ls_status read_gzip(ls_stream *stream, char *buffer, size_t capacity, size_t *size) {
    z_stream *zlib = &stream->zlib;
    zlib->next_out = (unsigned char *)buffer;
    zlib->avail_out = (unsigned)capacity;
    for (;;) {
        if (stream->inside_member || zlib->avail_in) {
            int result = inflate(zlib, Z_SYNC_FLUSH);
            if (result == Z_MEM_ERROR)
                return ls_fail_nomem();
            if (result != Z_OK && result != Z_BUF_ERROR && result != Z_STREAM_END)
                return ls_fail(LS_ERR_FORMAT, "%s: the gzip data is damaged: %s", stream->name,
                               zlib->msg ? zlib->msg : zError(result));
            stream->inside_member = result != Z_STREAM_END;
            if (result == Z_STREAM_END) /* `cat a.gz b.gz` is a gzip file too. */
                inflateReset(zlib);
        }
        *size = capacity - zlib->avail_out;
        if (*size)
            return LS_OK;
        if (zlib->avail_in)
            continue;
        size_t count = 0;
        LS_TRY(read_descriptor(stream, stream->raw, sizeof stream->raw, &count));
        if (!count && stream->inside_member)
            return ls_fail(LS_ERR_FORMAT, "%s: the gzip data is truncated", stream->name);
        if (!count)
            return LS_OK;
        zlib->next_in = stream->raw;
        zlib->avail_in = (unsigned)count;
    }
}

static ls_status read_unzipped(ls_stream *stream, char *buffer, size_t capacity, size_t *size) {
    z_stream *zlib = &stream->zlib;
    if (stream->gzipped)
        return read_gzip(stream, buffer, capacity, size);
    if (!zlib->avail_in)
        return read_descriptor(stream, buffer, capacity, size);
    *size = LS_MIN(capacity, zlib->avail_in);
    memcpy(buffer, zlib->next_in, *size);
    zlib->next_in += *size;
    zlib->avail_in -= (unsigned)*size;
    return LS_OK;
}

ls_status ls_stream_read(ls_stream *stream, char *buffer, size_t capacity, size_t *size, uint64_t line) {
    capacity = LS_MIN(capacity, (size_t)CHUNK);
    if (!stream->encoding)
        return read_unzipped(stream, buffer, capacity, size);
    for (;;) {
        char *in = stream->encoded;
        size_t room = capacity;
        bool invalid = iconv(stream->converter, &in, &stream->encoded_size, &buffer, &room) == SIZE_MAX &&
                       errno == EILSEQ;
        memmove(stream->encoded, in, stream->encoded_size);
        *size = capacity - room;
        if (*size) /* What comes before a fault is delivered first, so that the fault's line is known. */
            return LS_OK;
        size_t count = 0;
        if (!invalid)
            LS_TRY(read_unzipped(stream, stream->encoded + stream->encoded_size, CHUNK - stream->encoded_size,
                                 &count));
        if (!count && stream->encoded_size)
            return ls_fail(LS_ERR_FORMAT, "%s, line %" PRIu64 ": not valid %s; check --encoding",
                           stream->name, line, stream->encoding);
        if (!count) { /* Some converters hold a letter back, in case an accent follows. */
            iconv(stream->converter, NULL, NULL, &buffer, &room);
            *size = capacity - room;
            return LS_OK;
        }
        stream->encoded_size += count;
    }
}

static ls_status start_converter(ls_stream *stream, const char *encoding) {
    if (!encoding || strcasecmp(encoding, "utf-8") == 0 || strcasecmp(encoding, "utf8") == 0)
        return LS_OK;
    stream->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)stream->converter == -1)
        return ls_fail(LS_ERR_ARGUMENT,
                       "unknown --encoding \"%s\"; `iconv -l` lists the names, such as windows-1252, latin1 "
                       "and utf-16",
                       encoding);
    stream->encoding = ls_copy_string(encoding, strlen(encoding));
    if (stream->encoding)
        return LS_OK;
    iconv_close(stream->converter);
    return ls_fail_nomem();
}

static ls_status open_descriptor(ls_stream *stream, const char *path) {
    bool standard = strcmp(path, "-") == 0;
    stream->fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    stream->owns_fd = !standard && stream->fd >= 0;
    struct stat info;
    if (stream->fd < 0 || fstat(stream->fd, &info) != 0)
        return ls_fail_errno("open", stream->name);
    if (S_ISDIR(info.st_mode))
        return ls_fail(LS_ERR_ARGUMENT, "%s is a folder; name a file in it", stream->name);
    stream->is_file = S_ISREG(info.st_mode);
    return LS_OK;
}

/* gzip is known by its first two bytes, whatever the file is called. */
static ls_status start_gzip(ls_stream *stream) {
    size_t size = 0, more = 0;
    LS_TRY(read_descriptor(stream, stream->raw, sizeof stream->raw, &size));
    if (size == 1 && stream->raw[0] == 0x1F)
        LS_TRY(read_descriptor(stream, stream->raw + 1, sizeof stream->raw - 1, &more));
    stream->zlib.next_in = stream->raw;
    stream->zlib.avail_in = (unsigned)(size + more);
    if (size + more < 2 || stream->raw[0] != 0x1F || stream->raw[1] != 0x8B)
        return LS_OK;
    stream->gzipped = inflateInit2(&stream->zlib, GZIP_WINDOW) == Z_OK;
    return stream->gzipped ? LS_OK : ls_fail_nomem();
}

ls_status ls_stream_open(ls_stream **out, const char *path, const char *name, const char *encoding) {
    *out = NULL;
    ls_stream *stream = ls_alloc(1, sizeof *stream);
    if (!stream)
        return ls_fail_nomem();
    stream->name = name;
    stream->deadline = -1;
    ls_status status = start_converter(stream, encoding);
    if (status == LS_OK)
        status = open_descriptor(stream, path);
    if (status == LS_OK)
        status = start_gzip(stream);
    if (status == LS_OK)
        *out = stream;
    else
        ls_stream_close(stream);
    return status;
}

void ls_stream_close(ls_stream *stream) {
    if (!stream)
        return;
    if (stream->gzipped)
        inflateEnd(&stream->zlib);
    if (stream->encoding)
        iconv_close(stream->converter);
    if (stream->owns_fd)
        close(stream->fd);
    ls_free(stream->encoding);
    ls_free(stream);
}
