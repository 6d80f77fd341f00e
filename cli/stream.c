#include "stream.h"

#include "message.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void stream_open(stream *flow, const settings *given, json_t *earlier) {
    *flow = (stream){0};
    output_open(&flow->out, given->out, given->file);
    input_open(&flow->in, given, earlier);
}

/* A wide table's fields take memory even when they are empty, so it gets fewer rows. */
static size_t most_rows(const stream *flow) {
    size_t rows = BLOCK_BYTES / ((flow->kept.columns.count + 1) * sizeof(ls_text)) + 1;
    return rows < BLOCK_ROWS ? rows : BLOCK_ROWS;
}

/* `bytes` may move as it grows, so only sizes are recorded here. */
static void copy_record(stream *flow, const ls_text *fields) {
    size_t start = flow->bytes.size, row = flow->count++, width = flow->kept.columns.count;
    input_add_text(&flow->in, fields, &flow->bytes);
    flow->texts[row].size = flow->bytes.size - start;
    for (size_t i = 0; i < width; i++) {
        ls_text field = fields[flow->kept.columns.items[i]];
        buffer_add(&flow->bytes, field.data, field.size);
        flow->kept_fields[row * width + i].size = field.size;
    }
}

static void point_at_bytes(stream *flow) {
    const char *next = flow->bytes.data;
    ls_text *field = flow->kept_fields;
    for (size_t row = 0; row < flow->count; row++) {
        flow->texts[row].data = next;
        next += flow->texts[row].size;
        for (size_t i = 0; i < flow->kept.columns.count; i++, field++) {
            field->data = next;
            next += field->size;
        }
    }
}

static void show_progress(stream *flow) {
    char detail[80];
    snprintf(detail, sizeof detail, "%" PRIu64 " rows, %.0f rows/s", flow->rows,
             (double)flow->rows / progress_seconds(&flow->meter));
    progress_show(&flow->meter, "Done", -1, detail);
}

bool stream_next(stream *flow) {
    if (!flow->kept_fields) {
        flow->kept_fields = allocate(most_rows(flow) * flow->kept.columns.count, sizeof(ls_text));
        flow->meter = progress_start();
    }
    output_flush(&flow->out);
    flow->rows += flow->count;
    if (!flow->ended && progress_is_due(&flow->meter))
        show_progress(flow);

    flow->count = flow->bytes.size = 0;
    while (!flow->ended && flow->count < most_rows(flow) && flow->bytes.size < BLOCK_BYTES) {
        const ls_text *fields = input_next(&flow->in);
        if (fields)
            copy_record(flow, fields);
        else
            flow->ended = true;
    }
    point_at_bytes(flow);
    return flow->count > 0;
}

const ls_text *stream_kept_fields(const stream *flow, size_t row) {
    return flow->kept_fields + row * flow->kept.columns.count;
}

void stream_close(stream *flow) {
    bool is_file = output_can_rewrite(&flow->out);
    output_close(&flow->out);
    progress_clear();
    if (is_file)
        note("Wrote %" PRIu64 " row%s to %s", flow->rows, plural(flow->rows), flow->out.name);
    input_close(&flow->in);
    kept_columns_free(&flow->kept);
    free(flow->kept_fields);
    buffer_free(&flow->bytes);
}
