/* metrics.csv. It holds no times, so a recipe has one table however it is run. */
#include "train/logs/records.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The sign of a NaN differs between processors, so none is written. */
static void put_float(ls_sink *sink, float value) {
    ls_sink_print(sink, ",%.*g", FLT_DECIMAL_DIG, isnan(value) ? NAN : value);
}

/* With no more digits than it takes to read back: 0.85, not 0.84999999999999998. */
static void put_double(ls_sink *sink, double value) {
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, isnan(value) ? NAN : value);
        if (strtod(text, NULL) == value)
            break;
    }
    ls_sink_print(sink, ",%s", text);
}

void ls_write_table_header(ls_sink *sink, const ls_history *history) {
    ls_sink_print(sink, "step,loss,lr,grad_norm,epoch%s", history->scales_loss ? ",loss_scale" : "");
    for (size_t i = 0; i < ls_log_metric_count(history); i++)
        ls_sink_print(sink, ",eval_%s", history->metric_names[i]);
    ls_sink_put(sink, "\n", 1);
}

void ls_write_table_rows(ls_sink *sink, const ls_history *history, ls_log_cursor from) {
    size_t metrics = ls_log_metric_count(history);
    for (ls_log_cursor at = from; at.steps < history->step_count && sink->status == LS_OK;) {
        const ls_step_record *record = &history->steps[at.steps];
        const ls_validation_record *validation = ls_log_advance(&at, history);
        ls_sink_print(sink, "%zu", at.steps);
        put_float(sink, record->loss);
        put_float(sink, record->learning_rate);
        put_float(sink, record->grad_norm);
        ls_sink_print(sink, ",%zu", (at.steps - 1) / (size_t)history->steps_per_epoch + 1);
        if (history->scales_loss)
            put_float(sink, record->loss_scale);
        for (size_t i = 0; i < metrics; i++) {
            if (validation)
                put_double(sink, validation->values[i]);
            else
                ls_sink_put(sink, ",", 1);
        }
        ls_sink_put(sink, "\n", 1);
    }
}
