/* The two logs that have a record for every step. */
#ifndef LS_TRAIN_LOGS_RECORDS_H
#define LS_TRAIN_LOGS_RECORDS_H

#include "train/history.h"
#include "train/logs/sink.h"

/* How much of a history has been dealt with. */
typedef struct ls_log_cursor {
    size_t steps, validations;
} ls_log_cursor;

/* Moves past one step, and returns the validation that followed it, or NULL. */
static inline const ls_validation_record *ls_log_advance(ls_log_cursor *cursor, const ls_history *history) {
    cursor->steps++;
    bool validated = cursor->validations < history->validation_count &&
                     history->validations[cursor->validations].step == (int64_t)cursor->steps;
    return validated ? &history->validations[cursor->validations++] : NULL;
}

static inline size_t ls_log_metric_count(const ls_history *history) {
    size_t count = 0;
    while (history->metric_names && count < LS_MAX_METRICS && history->metric_names[count])
        count++;
    return count;
}

/* These two need the C locale. */
void ls_write_table_header(ls_sink *sink, const ls_history *history);
void ls_write_table_rows(ls_sink *sink, const ls_history *history, ls_log_cursor from);

void ls_write_events(ls_sink *sink, const ls_history *history, ls_log_cursor from);

#endif
