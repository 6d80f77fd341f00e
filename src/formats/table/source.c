#include "formats/table/source.h"

#include "core/memory.h"
#include "core/utf8.h"

#include <inttypes.h>
#include <string.h>

enum {
    READ_SIZE = 64 << 10,
    MAX_WINDOW_MIB = 4 * LS_MAX_RECORD_MIB
};

ls_status ls_source_open(ls_source *source, const char *path, const char *encoding) {
    source->at.line = 1;
    source->name = ls_format("%s", strcmp(path, "-") == 0 ? "standard input" : path);
    if (!source->name)
        return ls_fail_nomem();
    LS_TRY(LS_RESERVE(source->window, source->capacity, READ_SIZE));
    return ls_stream_open(&source->stream, path, source->name, encoding);
}

void ls_source_close(ls_source *source) {
    ls_stream_close(source->stream);
    ls_free(source->window);
    ls_free(source->name);
}

static ls_text unread(const ls_source *source) {
    size_t taken = (size_t)(source->at.offset - source->origin);
    return (ls_text){source->window + taken, source->size - taken};
}

static ls_status fill(ls_source *source) {
    size_t dropped = (size_t)(source->kept - source->origin);
    if (source->size - dropped > (size_t)MAX_WINDOW_MIB << 20)
        return ls_fail_at(LS_ERR_UNSUPPORTED, source, source->at.line, "no record in the last %d MiB",
                          MAX_WINDOW_MIB);
    if (dropped >= source->size - dropped) { /* Moving no more than is dropped keeps the cost linear. */
        source->size -= dropped;
        source->origin += dropped;
        memmove(source->window, source->window + dropped, source->size);
    }
    LS_TRY(LS_RESERVE(source->window, source->capacity, source->size + READ_SIZE));
    size_t count = 0;
    LS_TRY(ls_stream_read(source->stream, source->window + source->size, READ_SIZE, &count, source->at.line));
    source->size += count;
    source->ended = count == 0;
    return LS_OK;
}

ls_status ls_source_peek(ls_source *source, size_t wanted, ls_text *bytes) {
    while (unread(source).size < wanted && !source->ended)
        LS_TRY(fill(source));
    *bytes = unread(source);
    return LS_OK;
}

ls_status ls_source_peek_line(ls_source *source, size_t limit, ls_text *line) {
    size_t size = 0;
    do {
        LS_TRY(ls_source_peek(source, size + 1, line));
        size_t end = LS_MIN(line->size, limit);
        while (size < end && line->data[size] != '\n' && line->data[size] != '\r')
            size++;
    } while (size == line->size && size < limit && !source->ended);
    line->size = size;
    return LS_OK;
}

ls_status ls_source_read_line(ls_source *source, ls_text *line) {
    LS_TRY(ls_source_peek_line(source, LS_MAX_RECORD_BYTES + 1, line));
    size_t size = line->size;
    if (size > LS_MAX_RECORD_BYTES)
        return ls_fail_at(LS_ERR_UNSUPPORTED, source, source->at.line,
                          "the line is longer than the limit of %d MiB", LS_MAX_RECORD_MIB);
    ls_text rest = unread(source);
    size_t taken = LS_MIN(size + 1, rest.size);
    if (size < rest.size && rest.data[size] == '\r') {
        LS_TRY(ls_source_peek(source, size + 2, &rest));
        taken += taken < rest.size && rest.data[taken] == '\n';
    }
    source->at.offset += taken;
    source->at.line += taken > size;
    /* Files that were joined with cat have a mark at the start of each part. */
    size_t mark = size >= 3 && memcmp(rest.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    *line = (ls_text){taken ? rest.data + mark : NULL, size - mark};
    return LS_OK;
}

void ls_source_skip(ls_source *source, size_t size) {
    const char *bytes = unread(source).data;
    for (size_t i = 0; i < size; i++) {
        source->at.line += bytes[i] == '\r' || (bytes[i] == '\n' && !source->after_return);
        source->after_return = bytes[i] == '\r';
    }
    source->at.offset += size;
}

ls_status ls_source_skip_space(ls_source *source, int *next) {
    for (;;) {
        ls_text rest;
        LS_TRY(ls_source_peek(source, 1, &rest));
        *next = rest.size ? (unsigned char)rest.data[0] : -1;
        if (*next != ' ' && *next != '\t' && *next != '\n' && *next != '\r') {
            source->after_return = false;
            return LS_OK;
        }
        ls_source_skip(source, 1);
        ls_source_release(source);
    }
}

void ls_source_release(ls_source *source) {
    if (!source->holds)
        source->kept = source->at.offset;
}

void ls_source_seek(ls_source *source, ls_position position) {
    source->at = position;
    source->after_return = false;
}

ls_position ls_source_hold(ls_source *source) {
    source->holds++;
    return source->at;
}

void ls_source_rewind(ls_source *source, ls_position held) {
    source->holds--;
    ls_source_seek(source, held);
}

void ls_source_place_error(const ls_source *source, uint64_t line) {
    ls_set_error("%s, line %" PRIu64 ": %s", source->name, line, ls_last_error());
}

ls_status ls_source_check_utf8(const ls_source *source, ls_text text, uint64_t line) {
    size_t valid = ls_utf8_valid_size(text);
    if (valid == text.size)
        return LS_OK;
    return ls_fail_at(LS_ERR_BAD_ROW, source, line,
                      "not valid UTF-8 (byte 0x%02X); if the file has another encoding, name it, "
                      "as in --encoding windows-1252",
                      (unsigned char)text.data[valid]);
}
