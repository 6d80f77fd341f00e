/* Values arrive a chunk at a time, and the file wants each whole. So they wait in a spool file. */
#include "dump.h"

#include "message.h"
#include "output.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

typedef struct piece {
    uint64_t first_sample, offset, rows;
} piece;

typedef struct value {
    char *name, *ops;
    size_t width;
    buffer pieces; /* in the order of their samples */
} value;

static struct {
    FILE *spool;
    output out;
    const char *input; /* which it must not replace */
    bool hashes;
    buffer values;   /* in the order of computing */
    json_t *by_name; /* each value's index */
} dump;

/* The name goes at once, so nothing can leave the file behind. */
static FILE *open_spool(const output *out) {
    char *path = output_name_beside(out, ".XXXXXX");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        fail_with_errno("write beside", out->name);
    unlink(path);
    free(path);
    return must_have(fdopen(fd, "w+"));
}

static ls_status require_note(void *user, const ls_listed_tensor *listed) {
    (void)user;
    bool noted = listed->note && strncmp(listed->note, DUMP_NOTE_PREFIX, strlen(DUMP_NOTE_PREFIX)) == 0;
    return noted ? LS_OK : LS_ERR_FORMAT;
}

/* A dump has the ending of a model's weights, and the flag is easily given the wrong one. */
static void refuse_to_replace_other_file(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0 && info.st_size > 0 && ls_list_tensors(path, require_note, NULL) != LS_OK)
        fail(EXIT_BAD_INPUT, "%s exists and is not a dump; give the dump a file of its own", path);
}

bool dump_start(const settings *given) {
    const char *path = given->dump ? given->dump : given->dump_hashes;
    if (!path)
        return false;
    if (given->dump && given->dump_hashes)
        fail(EXIT_BAD_INPUT, "give --dump or --dump-hashes, not both");
    if (given->out && strcmp(path, given->out) == 0)
        fail(EXIT_BAD_INPUT, "a dump needs a file of its own, not %s", path);
    dump.input = given->file;
    output_locate(&dump.out, path, dump.input);
    if (!dump.out.destination)
        fail(EXIT_BAD_INPUT, "a dump must be a regular file, and %s is not", dump.out.name);
    refuse_to_replace_other_file(path);
    dump.spool = open_spool(&dump.out);
    free(dump.out.destination);
    dump.out = (output){.name = path};
    dump.hashes = !given->dump;
    dump.by_name = must_have(json_object());
    return true;
}

void dump_context(ls_context *context, const settings *given) {
    if (dump_start(given))
        check(ls_context_watch(context, dump_value, NULL));
}

static value *values(void) {
    return (value *)(void *)dump.values.data;
}

static size_t value_count(void) {
    return dump.values.size / sizeof(value);
}

static piece *pieces(const value *of) {
    return (piece *)(void *)of->pieces.data;
}

static size_t piece_count(const value *of) {
    return of->pieces.size / sizeof(piece);
}

static value *find_value(const ls_seen_value *seen) {
    const json_t *known = json_object_get(dump.by_name, seen->name);
    if (known)
        return values() + json_integer_value(known);
    json_put(dump.by_name, seen->name, json_integer((json_int_t)value_count()));
    value fresh = {must_have(strdup(seen->name)), must_have(strdup(seen->ops)), .width = seen->width};
    buffer_add(&dump.values, &fresh, sizeof fresh);
    return values() + value_count() - 1;
}

static void add_piece(value *to, piece fresh) {
    size_t at = piece_count(to);
    while (at > 0 && pieces(to)[at - 1].first_sample > fresh.first_sample)
        at--;
    if (at > 0 && pieces(to)[at - 1].first_sample == fresh.first_sample) {
        pieces(to)[at - 1] = fresh;
        return;
    }
    buffer_add(&to->pieces, &fresh, sizeof fresh);
    memmove(pieces(to) + at + 1, pieces(to) + at, (piece_count(to) - 1 - at) * sizeof fresh);
    pieces(to)[at] = fresh;
}

static size_t row_bytes(const value *of) {
    return dump.hashes ? sizeof(uint64_t) : of->width * sizeof(float);
}

ls_status dump_value(void *user, const ls_seen_value *seen) {
    (void)user;
    value *to = find_value(seen);
    if (to->width != seen->width)
        fail(EXIT_TROUBLE, "cannot dump %s, whose width changes", seen->name);
    add_piece(to, (piece){seen->first_sample, (uint64_t)ftello(dump.spool), seen->rows});
    for (size_t row = 0; row < seen->rows; row++) {
        const float *data = seen->data + row * seen->stride;
        uint64_t hash = dump.hashes ? XXH3_64bits(data, seen->width * sizeof *data) : 0;
        if (fwrite(dump.hashes ? (const void *)&hash : data, row_bytes(to), 1, dump.spool) != 1)
            fail_with_errno("write", dump.out.name);
    }
    return LS_OK;
}

static void add_header(buffer *out) {
    json_t *header = json_object(), *notes = json_object();
    json_put(header, "__metadata__", notes);
    json_int_t offset = 0;
    for (size_t i = 0; i < value_count(); i++) {
        const value *each = &values()[i];
        json_int_t rows = 0, width = dump.hashes ? 1 : (json_int_t)each->width;
        for (size_t p = 0; p < piece_count(each); p++)
            rows += (json_int_t)pieces(each)[p].rows;
        json_int_t end = offset + rows * (json_int_t)row_bytes(each);
        json_put(header, each->name,
                 json_pack("{ss s[II] s[II]}", "dtype", dump.hashes ? "U64" : "F32", "shape", rows, width,
                           "data_offsets", offset, end));
        json_put(notes, each->name, json_sprintf(DUMP_NOTE_PREFIX "%zu: %s", i + 1, each->ops));
        offset = end;
    }
    buffer text = {0};
    buffer_add_json(&text, header);
    while (text.size % sizeof(uint64_t))
        buffer_add_string(&text, " ");
    buffer_add(out, &(uint64_t){text.size}, sizeof(uint64_t));
    buffer_add(out, text.data, text.size);
    buffer_free(&text);
}

static void copy_piece(const value *of, piece from) {
    char block[1 << 16];
    if (fseeko(dump.spool, (off_t)from.offset, SEEK_SET) != 0)
        fail_with_errno("write", dump.out.name);
    for (uint64_t left = from.rows * row_bytes(of), size; left > 0; left -= size) {
        size = left < sizeof block ? left : sizeof block;
        if (fread(block, size, 1, dump.spool) != 1)
            fail_with_errno("write", dump.out.name);
        buffer_add(&dump.out.pending, block, size);
        output_flush_if_full(&dump.out);
    }
}

void dump_finish(void) {
    if (!dump.spool)
        return;
    const char *path = dump.out.name;
    refuse_to_replace_other_file(path); /* such as --out, under another name */
    output_open(&dump.out, path, dump.input);
    add_header(&dump.out.pending);
    for (size_t i = 0; i < value_count(); i++)
        for (size_t p = 0; p < piece_count(&values()[i]); p++)
            copy_piece(&values()[i], pieces(&values()[i])[p]);
    output_close(&dump.out);
    note("Wrote %zu intermediate value%s to %s", value_count(), plural(value_count()), path);
    dump_abandon();
}

void dump_abandon(void) {
    if (!dump.spool)
        return;
    for (size_t i = 0; i < value_count(); i++) {
        free(values()[i].name);
        free(values()[i].ops);
        buffer_free(&values()[i].pieces);
    }
    buffer_free(&dump.values);
    json_decref(dump.by_name);
    fclose(dump.spool);
    dump.spool = NULL;
}
