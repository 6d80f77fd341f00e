/* What each stage of a pipeline does next. Tasks are chosen as stages come free, not fixed beforehand, so a
 * slow chunk or core delays only what depends on it. */
#ifndef LS_PARALLEL_TIMETABLE_H
#define LS_PARALLEL_TIMETABLE_H

#include "compile/partition.h"
#include "core/split.h"

typedef enum ls_order {
    LS_ORDER_FILL_DRAIN,
    LS_ORDER_1F1B,
    LS_ORDER_DEFERRED, /* 1F1B, with the matrices' gradients left for the gaps */
    LS_ORDERS
} ls_order;

typedef enum ls_duty {
    LS_DUTY_FORWARD,
    LS_DUTY_BACKWARD,
    LS_DUTY_WEIGHTS, /* one deferred launch */
    LS_DUTY_WAIT,
    LS_DUTY_NONE /* the stage has finished */
} ls_duty;

typedef struct ls_stint {
    ls_duty duty;
    ls_range chunks; /* one, but for weights */
    size_t launch;   /* for weights */
    size_t owner;    /* the stage whose work it is */
} ls_stint;

typedef struct ls_launch_tally {
    size_t summed; /* chunks done */
    bool taken;    /* some stage is running it */
    bool movable;  /* any stage may */
} ls_launch_tally;

typedef struct ls_stage_tally {
    size_t forward, backward; /* chunks done */
    size_t launches;          /* that are deferred */
    ls_launch_tally *deferred;
} ls_stage_tally;

/* Set the fields above the gap and each stage's launches, and call ls_timetable_start(). */
typedef struct ls_timetable {
    ls_order order;
    size_t stages, chunks;
    bool backward;
    size_t deferring;  /* so many of the chunks, from the first, have deferred launches */
    bool weights_last; /* leave all of those to the end */

    ls_stage_tally tallies[LS_MAX_PIPELINE];
} ls_timetable;

void ls_timetable_start(ls_timetable *table);

/* A stint that is work must be finished before that stage takes another. */
ls_stint ls_timetable_take(ls_timetable *table, size_t stage);
void ls_timetable_finish(ls_timetable *table, ls_stint stint);

/* The most chunks that are ever between their forward and backward passes in a stage. */
size_t ls_timetable_in_flight(const ls_timetable *table, size_t stage);

/* The most chunks that are ever in the whole pipeline, which bounds its queues. */
size_t ls_timetable_window(const ls_timetable *table);

/* What one chunk costs a stage, for each duty that is work. That for weights is of all their launches. */
typedef struct ls_duty_costs {
    double of[LS_DUTY_WAIT];
} ls_duty_costs;

/* Plays the timetable through, and returns how long it takes. */
double ls_timetable_replay(ls_timetable *table, const ls_duty_costs *costs);

#endif
