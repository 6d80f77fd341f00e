/* A run's logs: metrics.csv, TensorBoard events and a chart. Each is a function of the history. */
#ifndef LS_TRAIN_LOGS_H
#define LS_TRAIN_LOGS_H

#include "formats/staging.h"
#include "train/history.h"

#define LS_LOG_TABLE "metrics.csv"
#define LS_LOG_CHART "metrics.svg"

/* Other programs end the name with a host's, which has no underscore. */
#define LS_LOG_EVENTS_PREFIX "events.out.tfevents."
#define LS_LOG_EVENTS_SUFFIX ".lockstep_run"
#define LS_LOG_EVENTS                                                                                        \
    (LS_LOG_EVENTS_PREFIX "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]" LS_LOG_EVENTS_SUFFIX)

/* Entries for an ls_file_set. */
#define LS_LOG_FILES LS_LOG_TABLE, LS_LOG_CHART, LS_LOG_EVENTS

/* Writes all three whole. If the folder has live logs, append to them first and close them afterwards: the
 * event file then keeps its name, and is the only one. */
LS_NODISCARD ls_status ls_logs_stage(ls_staging *staging, const ls_history *history);

/* Logs that grow with a run. All zeros is closed. */
typedef struct ls_logs {
    struct ls_open_logs *open;
} ls_logs;

/* Replaces any logs in `folder`, which is made if need be, with those of `history`. The event file that was
 * the newest stays, emptied, for a TensorBoard that is reading it. On failure `logs` is closed. */
LS_NODISCARD ls_status ls_logs_open(ls_logs *logs, const char *folder, const ls_history *history);

/* Adds what is new in `history`, at a cost in proportion, and allocates nothing. If the files cannot be
 * continued (they were replaced, or the last call failed) it writes them afresh. Closed logs ignore it. */
LS_NODISCARD ls_status ls_logs_append(ls_logs *logs, const ls_history *history, bool redraw_chart);

void ls_logs_close(ls_logs *logs);

#endif
