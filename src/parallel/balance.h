/* Choosing how many of a plan's blocks each stage gets. */
#ifndef LS_PARALLEL_BALANCE_H
#define LS_PARALLEL_BALANCE_H

#include "parallel/timetable.h"
#include "runtime/frame.h"

enum {
    LS_BALANCE_TEXT_SIZE = LS_MAX_PIPELINE * 12
};

typedef enum ls_balance_kind {
    LS_BALANCE_TIME,
    LS_BALANCE_MEMORY,
    LS_BALANCE_HAND
} ls_balance_kind;

typedef struct ls_balance {
    ls_balance_kind kind;
    ls_cuts cuts;         /* as given by hand, or else as last chosen */
    ls_duty_costs *costs; /* of each block, in seconds or bytes */
    size_t blocks;
    char text[LS_BALANCE_TEXT_SIZE]; /* the cuts, as they would be given by hand */
} ls_balance;

/* `text` is "time" or NULL, "memory", or each stage's number of blocks, such as "11,2". */
LS_NODISCARD ls_status ls_balance_read(ls_balance *balance, const char *text, size_t stages);
void ls_balance_release(ls_balance *balance);

/* A typical chunk, and a frame with a device like a stage's to try it in. */
typedef struct ls_trial {
    ls_frame *frame;
    const ls_plan *plan;
    ls_batch chunk;
    size_t group_size;
} ls_trial;

/* Checks that the plan has the blocks for it, and finds their costs. It changes nothing in the weights. */
LS_NODISCARD ls_status ls_balance_weigh(ls_balance *balance, const ls_trial *trial);

/* Sets the cuts and the text, for the order, chunks and direction of `table`. */
LS_NODISCARD ls_status ls_balance_choose(ls_balance *balance, const ls_timetable *table);

/* costs.c. Both add to each block's costs. */
LS_NODISCARD ls_status ls_time_blocks(const ls_trial *trial, ls_duty_costs *costs);
void ls_size_blocks(const ls_trial *trial, ls_duty_costs *costs);

#endif
