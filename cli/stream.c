#include "stream.h"

#include "message.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void stream_open(stream *flow, const settings *given, json_t *earlier) {
    *flow = (stream){0};
    output_open(&flow->out, given->out, given->file);
    stream_open_input(flow, given, (input_request){.earlier = earlier});
}

static ls_status check_image(void *user, ls_text bytes) {
    (void)user;
    return ls_check_image((ls_bytes){bytes.data, bytes.size});
}

void stream_open_input(stream *flow, const settings *given, input_request request) {
    flow->given = given;
    flow->request = request;
    flow->block_bytes = flow->most_bytes = request.kind == TASK_IMAGE ? IMAGE_BLOCK_BYTES : BLOCK_BYTES;
    if (request.kind == TASK_IMAGE && given->skip_bad_rows) /* or else once, by the model, is enough */
        flow->check_text = check_image;
    flow->limit = UINT64_MAX;
    input_open(&flow->in, given->file, given, &request);
}

static _Noreturn void fail_changed(const stream *flow) {
    fail(EXIT_BAD_INPUT, "%s changed while it was being read", flow->in.name);
}

static void hash_fields(digest *sum, const ls_text *fields, const column_list *columns) {
    for (size_t i = 0; i < columns->count; i++) {
        ls_text field = fields[columns->items[i]];
        digest_add(sum, &(uint64_t){field.size}, sizeof(uint64_t));
        digest_add(sum, field.data, field.size);
    }
}

static bool passes_check(stream *flow, const ls_text *fields) {
    if (!flow->check_text)
        return true;
    flow->checked.size = 0;
    input_add_text(&flow->in, ROLE_TEXT, fields, &flow->checked);
    ls_status status = flow->check_text(flow->check_user, (ls_text){flow->checked.data, flow->checked.size});
    if (status != LS_ERR_BAD_ROW)
        check(status);
    else if (!flow->rereading || !flow->in.skip_bad_rows)
        input_refuse_row(&flow->in, "%s", ls_last_error());
    return status == LS_OK;
}

/* An empty text gets a result like any other, which would hide a wrong column or a missing key. */
static void notice_empty_text(stream *flow, const ls_text *fields) {
    if (!fields) {
        if (flow->empty_texts)
            warning("%s: %" PRIu64 " empty text%s, first at line %" PRIu64, flow->in.name, flow->empty_texts,
                    plural(flow->empty_texts), flow->first_empty_line);
        return;
    }
    const column_list *columns = &flow->in.columns[ROLE_TEXT];
    for (size_t i = 0; i < columns->count; i++)
        if (!is_blank(fields[columns->items[i]]))
            return;
    if (!flow->empty_texts++)
        flow->first_empty_line = ls_table_line(flow->in.table);
}

/* NULL at the end. */
static const ls_text *next_record(stream *flow) {
    const ls_text *fields = NULL;
    uint64_t done = flow->rows + flow->count, most = (uint64_t)flow->given->max_rows;
    if (done < flow->limit && (!most || done < most)) {
        do
            fields = flow->rereading ? input_reread(&flow->in) : input_next(&flow->in);
        while (fields && !passes_check(flow, fields));
        if (!fields && flow->limit != UINT64_MAX)
            fail_changed(flow);
        if (flow->in.table && !flow->rereading)
            notice_empty_text(flow, fields);
    }
    flow->ended = !fields;
    if (fields && flow->read) {
        hash_fields(flow->read, fields, &flow->in.columns[ROLE_TEXT]);
        hash_fields(flow->read, fields, &flow->in.columns[ROLE_PAIR]);
        hash_fields(flow->read, fields, &flow->kept.columns);
    }
    return fields;
}

void stream_skip_to(stream *flow, uint64_t rows) {
    while (flow->rows < rows && next_record(flow))
        flow->rows++;
}

bool stream_can_rewind(const settings *given) {
    return can_be_read_twice(given->file);
}

static void count_from_here(stream *flow, uint64_t limit) {
    flow->rows = 0;
    flow->limit = limit;
    flow->ended = false;
    if (flow->read)
        digest_reset(flow->read);
}

void stream_rewind(stream *flow) {
    if (!input_reopen(&flow->in, flow->given->file, flow->given, &flow->request))
        fail_changed(flow);
    flow->rereading = true;
    count_from_here(flow, UINT64_MAX);
}

void stream_narrow(stream *flow, uint64_t first, uint64_t count) {
    flow->limit = first;
    stream_skip_to(flow, first);
    count_from_here(flow, count);
}

/* A wide table's fields take memory even when they are empty, so it gets fewer rows. */
static size_t most_rows(const stream *flow) {
    size_t rows = BLOCK_BYTES / ((flow->kept.columns.count + 1) * sizeof(ls_text)) + 1;
    return rows < BLOCK_ROWS ? rows : BLOCK_ROWS;
}

static void copy_text(stream *flow, const ls_text *fields, size_t row) {
    const column_list *columns = &flow->in.columns[ROLE_TEXT];
    bool may_be_list = flow->request.kind == TASK_TAG || input_has_format(&flow->in, "conll");
    flow->word_counts[row] = 0;
    if (!may_be_list || columns->count > 1 ||
        list_read(&flow->field, &flow->in, fields, columns->items[0], false) != LIST_READ) {
        input_add_text(&flow->in, ROLE_TEXT, fields, &flow->bytes);
        return;
    }
    flow->word_counts[row] = flow->field.count;
    buffer_add(&flow->bytes, "", 0);
    for (size_t i = 0; i < flow->field.count; i++) {
        ls_text word = flow->field.items[i];
        buffer_add_string(&flow->bytes, i ? " " : "");
        buffer_add(&flow->bytes, word.data, word.size);
        list_add(&flow->words, word);
    }
}

/* `bytes` may move as it grows, so only sizes are recorded here. */
static void copy_record(stream *flow, const ls_text *fields) {
    size_t start = flow->bytes.size, row = flow->count++, width = flow->kept.columns.count;
    copy_text(flow, fields, row);
    flow->texts[row].size = flow->bytes.size - start;
    input_add_text(&flow->in, ROLE_PAIR, fields, &flow->bytes);
    flow->pairs[row].size = flow->bytes.size - start - flow->texts[row].size;
    for (size_t i = 0; i < width; i++) {
        ls_text field = fields[flow->kept.columns.items[i]];
        buffer_add(&flow->bytes, field.data, field.size);
        flow->kept_fields[row * width + i].size = field.size;
    }
}

void stream_point_at_bytes(stream *flow) {
    const char *next = flow->bytes.data;
    ls_text *field = flow->kept_fields, *word = flow->words.items;
    for (size_t row = 0; row < flow->count; row++) {
        flow->texts[row].data = next;
        for (size_t i = 0, at = 0; i < flow->word_counts[row]; i++, word++) {
            word->data = next + at;
            at += word->size + 1;
        }
        next += flow->texts[row].size;
        flow->pairs[row].data = next;
        next += flow->pairs[row].size;
        for (size_t i = 0; i < flow->kept.columns.count; i++, field++) {
            field->data = next;
            next += field->size;
        }
    }
}

/* Negative unless the number of rows is known. */
static double fraction_done(const stream *flow) {
    return flow->limit && flow->limit != UINT64_MAX ? (double)flow->rows / (double)flow->limit : -1;
}

static void show_progress(stream *flow) {
    char detail[80];
    snprintf(detail, sizeof detail, "%" PRIu64 " rows, %.0f rows/s", flow->rows,
             (double)(flow->rows - flow->skipped) / progress_seconds(&flow->meter));
    progress_show(&flow->meter, "Done", fraction_done(flow), detail);
}

void stream_clear_block(stream *flow) {
    if (!flow->kept_fields)
        flow->kept_fields = allocate(most_rows(flow) * flow->kept.columns.count, sizeof(ls_text));
    flow->count = flow->bytes.size = flow->words.count = 0;
}

bool stream_next(stream *flow) {
    if (!flow->kept_fields) {
        flow->meter = progress_start();
        flow->meter.head_start = fraction_done(flow);
        flow->skipped = flow->rows;
    }
    output_flush(&flow->out);
    flow->rows += flow->count;
    if (!flow->ended && progress_is_due(&flow->meter))
        show_progress(flow);

    stream_clear_block(flow);
    while (!flow->ended && flow->count < most_rows(flow) &&
           (flow->bytes.size < flow->block_bytes || flow->count < flow->least_rows)) {
        const ls_text *fields = next_record(flow);
        if (fields)
            copy_record(flow, fields);
    }
    stream_point_at_bytes(flow);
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
    json_decref(flow->request.earlier);
    digest_free(flow->read);
    list_free(&flow->words);
    list_free(&flow->field);
    free(flow->kept_fields);
    buffer_free(&flow->bytes);
    buffer_free(&flow->checked);
}
