/* TensorBoard's event files: Event protocol buffers, each in a TFRecord frame. */
#include "train/logs/records.h"

#include <string.h>

/* A key is a field's number, from TensorBoard's event.proto and summary.proto, and its wire type. */
enum {
    VARINT = 0,
    FIXED64 = 1,
    SIZED = 2,
    FIXED32 = 5,

    EVENT_WALL_TIME = 1 << 3 | FIXED64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | SIZED,
    EVENT_SUMMARY = 5 << 3 | SIZED,
    EVENT_SESSION_LOG = 7 << 3 | SIZED,
    SESSION_LOG_STATUS = 1 << 3 | VARINT,
    SUMMARY_VALUE = 1 << 3 | SIZED,
    VALUE_TAG = 1 << 3 | SIZED,
    VALUE_SIMPLE = 2 << 3 | FIXED32
};

enum {
    STATUS_START = 1,
    MAX_NAME = 64 /* of a metric */
};

typedef struct message {
    size_t size;
    uint8_t bytes[LS_SINK_PIECE];
} message;

_Static_assert(64 + LS_MAX_METRICS * (MAX_NAME + 32) <= LS_SINK_PIECE, "the largest event fits a message");

/* CRC-32C, four bits at a time. */
#define CRC_BIT(crc) ((crc) >> 1 ^ ((crc) % 2 ? 0x82f63b78u : 0))
#define CRC_NIBBLE(n) CRC_BIT(CRC_BIT(CRC_BIT(CRC_BIT((uint32_t)(n)))))
#define CRC_FOUR(n) CRC_NIBBLE(n), CRC_NIBBLE((n) + 1), CRC_NIBBLE((n) + 2), CRC_NIBBLE((n) + 3)

static uint32_t masked_crc(const message *m) {
    static const uint32_t table[16] = {CRC_FOUR(0), CRC_FOUR(4), CRC_FOUR(8), CRC_FOUR(12)};
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < m->size; i++) {
        crc ^= m->bytes[i];
        crc = crc >> 4 ^ table[crc % 16];
        crc = crc >> 4 ^ table[crc % 16];
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

static void put_bytes(message *m, const void *bytes, size_t size) {
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static void put_fixed(message *m, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        m->bytes[m->size++] = (uint8_t)(value >> 8 * i);
}

static void put_varint(message *m, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        m->bytes[m->size++] = (uint8_t)(value | 0x80);
    m->bytes[m->size++] = (uint8_t)value;
}

static void put_sized(message *m, int key, const void *bytes, size_t size) {
    put_varint(m, (uint64_t)key);
    put_varint(m, size);
    put_bytes(m, bytes, size);
}

static void put_scalar(message *summary, const char *group, const char *name, float number) {
    size_t group_size = strlen(group), name_size = strnlen(name, MAX_NAME);
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    message value;
    value.size = 0;
    put_varint(&value, VALUE_TAG);
    put_varint(&value, group_size + name_size);
    put_bytes(&value, group, group_size);
    put_bytes(&value, name, name_size);
    put_varint(&value, VALUE_SIMPLE);
    put_fixed(&value, bits, sizeof bits);
    put_sized(summary, SUMMARY_VALUE, value.bytes, value.size);
}

static void write_with_crc(ls_sink *sink, message *m) {
    put_fixed(m, masked_crc(m), sizeof(uint32_t));
    ls_sink_put(sink, m->bytes, m->size);
}

static void write_event(ls_sink *sink, double time, size_t step, int key, const void *content, size_t size) {
    uint64_t time_bits;
    memcpy(&time_bits, &time, sizeof time_bits);
    message event, length;
    event.size = length.size = 0;
    put_varint(&event, EVENT_WALL_TIME);
    put_fixed(&event, time_bits, sizeof time_bits);
    put_varint(&event, EVENT_STEP);
    put_varint(&event, step);
    put_sized(&event, key, content, size);
    put_fixed(&length, event.size, sizeof(uint64_t));
    write_with_crc(sink, &length);
    write_with_crc(sink, &event);
}

/* A file holds the run from its start. In version 2, a START at step 0 makes a reader drop what it has from
 * earlier files. TensorBoard dates the run by these events, so they wait for the first step's time. */
static void write_opening(ls_sink *sink, double time) {
    const char version[] = "brain.Event:2";
    const uint8_t start[] = {SESSION_LOG_STATUS, STATUS_START};
    write_event(sink, time, 0, EVENT_FILE_VERSION, version, strlen(version));
    write_event(sink, time, 0, EVENT_SESSION_LOG, start, sizeof start);
}

static void write_step(ls_sink *sink, const ls_history *history, size_t step) {
    const ls_step_record *record = &history->steps[step - 1];
    message summary;
    summary.size = 0;
    put_scalar(&summary, "train/", "loss", record->loss);
    put_scalar(&summary, "train/", "learning_rate", record->learning_rate);
    put_scalar(&summary, "train/", "grad_norm", record->grad_norm);
    put_scalar(&summary, "train/", "epoch", (float)((double)step / (double)history->steps_per_epoch));
    if (history->scales_loss)
        put_scalar(&summary, "train/", "loss_scale", record->loss_scale);
    write_event(sink, record->time, step, EVENT_SUMMARY, summary.bytes, summary.size);
}

static void write_validation(ls_sink *sink, const ls_history *history, const ls_validation_record *record) {
    message summary;
    summary.size = 0;
    for (size_t i = 0; i < ls_log_metric_count(history); i++)
        put_scalar(&summary, "eval/", history->metric_names[i], (float)record->values[i]);
    write_event(sink, record->time, (size_t)record->step, EVENT_SUMMARY, summary.bytes, summary.size);
}

void ls_write_events(ls_sink *sink, const ls_history *history, ls_log_cursor from) {
    for (ls_log_cursor at = from; at.steps < history->step_count && sink->status == LS_OK;) {
        if (at.steps == 0)
            write_opening(sink, history->steps[0].time);
        const ls_validation_record *validation = ls_log_advance(&at, history);
        write_step(sink, history, at.steps);
        if (validation)
            write_validation(sink, history, validation);
    }
}
