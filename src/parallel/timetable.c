#include "parallel/timetable.h"

#include <math.h>

void ls_timetable_start(ls_timetable *table) {
    for (ls_stage_tally *tally = table->tallies; tally < table->tallies + table->stages; tally++) {
        tally->forward = tally->backward = 0;
        for (size_t i = 0; i < tally->launches; i++)
            tally->deferred[i] = (ls_launch_tally){.movable = tally->deferred[i].movable};
    }
}

/* Sums have no order, so even in fill-drain the last stage has no reason to hold a chunk. With no chunk to
 * spare, 1F1B would stall whenever the stages' passes differ in length. A deferring stage runs further ahead,
 * since until its first backward pass it has nothing else to fill the gap with. */
size_t ls_timetable_in_flight(const ls_timetable *table, size_t stage) {
    size_t later = table->stages - 1 - stage;
    if (!table->backward || later == 0)
        return 1;
    if (table->order == LS_ORDER_FILL_DRAIN)
        return table->chunks;
    return LS_MIN(table->chunks, table->order == LS_ORDER_DEFERRED ? 2 * later + 1 : later + 2);
}

size_t ls_timetable_window(const ls_timetable *table) {
    return table->backward ? ls_timetable_in_flight(table, 0) : LS_MIN(table->chunks, 2 * table->stages);
}

static bool can_go_forward(const ls_timetable *table, size_t stage) {
    const ls_stage_tally *own = &table->tallies[stage];
    if (own->forward == (stage ? own[-1].forward : table->chunks))
        return false;
    if (table->backward)
        return own->forward < own->backward + ls_timetable_in_flight(table, stage);
    return own->forward < table->tallies[table->stages - 1].forward + ls_timetable_window(table);
}

static bool can_go_backward(const ls_timetable *table, size_t stage) {
    const ls_stage_tally *own = &table->tallies[stage];
    if (!table->backward)
        return false;
    if (stage + 1 == table->stages)
        return own->backward < own->forward;
    return own->backward < own[1].backward &&
           (table->order != LS_ORDER_FILL_DRAIN || own->forward == table->chunks);
}

static bool has_passed(const ls_timetable *table, size_t stage) {
    const ls_stage_tally *own = &table->tallies[stage];
    return (table->backward ? own->backward : own->forward) == table->chunks;
}

/* The owner's launch that is furthest behind, over all the chunks that await it. */
static ls_stint next_weights(const ls_timetable *table, size_t owner, size_t taker) {
    const ls_stage_tally *tally = &table->tallies[owner];
    bool passed = has_passed(table, owner);
    size_t ready = LS_MIN(tally->backward, table->deferring);
    ls_stint stint = {LS_DUTY_NONE, {ready, ready}, 0, owner};
    for (size_t i = 0; i < tally->launches && table->backward; i++) {
        ls_launch_tally launch = tally->deferred[i];
        if (owner != taker && !launch.movable)
            continue;
        if (!launch.taken && launch.summed < stint.chunks.begin && (passed || !table->weights_last))
            stint = (ls_stint){LS_DUTY_WEIGHTS, {launch.summed, ready}, i, owner};
        else if (!passed && stint.duty == LS_DUTY_NONE)
            stint.duty = LS_DUTY_WAIT;
    }
    return stint;
}

/* What another stage waits for comes first, and nothing waits for the first stage's backward pass. A stage
 * helps the others only when no chunk can need it again. */
static ls_stint next_stint(const ls_timetable *table, size_t stage) {
    const ls_stage_tally *own = &table->tallies[stage];
    bool forward = can_go_forward(table, stage);
    if (can_go_backward(table, stage) && !(forward && stage == 0))
        return (ls_stint){LS_DUTY_BACKWARD, {own->backward, own->backward + 1}, 0, stage};
    if (forward)
        return (ls_stint){LS_DUTY_FORWARD, {own->forward, own->forward + 1}, 0, stage};
    bool passed = has_passed(table, stage), waits = !passed;
    for (size_t i = 0; i < (passed ? table->stages : 1); i++) {
        ls_stint stint = next_weights(table, (stage + i) % table->stages, stage);
        if (stint.duty == LS_DUTY_WEIGHTS)
            return stint;
        waits |= stint.duty == LS_DUTY_WAIT;
    }
    return (ls_stint){.duty = waits ? LS_DUTY_WAIT : LS_DUTY_NONE};
}

ls_stint ls_timetable_take(ls_timetable *table, size_t stage) {
    ls_stint stint = next_stint(table, stage);
    if (stint.duty == LS_DUTY_WEIGHTS)
        table->tallies[stint.owner].deferred[stint.launch].taken = true;
    return stint;
}

void ls_timetable_finish(ls_timetable *table, ls_stint stint) {
    ls_stage_tally *own = &table->tallies[stint.owner];
    if (stint.duty == LS_DUTY_FORWARD) {
        own->forward = stint.chunks.end;
    } else if (stint.duty == LS_DUTY_BACKWARD) {
        own->backward = stint.chunks.end;
    } else if (stint.duty == LS_DUTY_WEIGHTS) {
        own->deferred[stint.launch].summed = stint.chunks.end;
        own->deferred[stint.launch].taken = false;
    }
}

static double duration(const ls_timetable *table, ls_stint stint, const ls_duty_costs *costs) {
    if (stint.duty >= LS_DUTY_WAIT)
        return INFINITY;
    double all = costs[stint.owner].of[stint.duty] * (double)(stint.chunks.end - stint.chunks.begin);
    return stint.duty == LS_DUTY_WEIGHTS ? all / (double)table->tallies[stint.owner].launches : all;
}

double ls_timetable_replay(ls_timetable *table, const ls_duty_costs *costs) {
    ls_stint stints[LS_MAX_PIPELINE];
    double ends[LS_MAX_PIPELINE], now = 0;
    ls_timetable_start(table);
    for (size_t stage = 0; stage < LS_MAX_PIPELINE; stage++)
        ends[stage] = INFINITY;
    for (;;) {
        size_t first = 0;
        for (size_t stage = 0; stage < table->stages; stage++) {
            if (isinf(ends[stage])) {
                stints[stage] = ls_timetable_take(table, stage);
                ends[stage] = now + duration(table, stints[stage], costs);
            }
            if (ends[stage] < ends[first])
                first = stage;
        }
        if (isinf(ends[first]))
            return now;
        now = ends[first];
        ends[first] = INFINITY;
        ls_timetable_finish(table, stints[first]);
    }
}
