#include "parallel/balance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DIGITS = 6,
    REPLAYED_CHUNKS = 64, /* more would only repeat the steady state */
    REPLAYED_LAUNCHES = 4 /* of each stage's deferred work */
};

static void write_cuts(char text[LS_BALANCE_TEXT_SIZE], const ls_cuts *cuts) {
    for (size_t stage = 0, at = 0; stage < cuts->stages; stage++)
        at += (size_t)snprintf(text + at, LS_BALANCE_TEXT_SIZE - at, "%s%u", stage ? "," : "",
                               (unsigned)(cuts->first[stage + 1] - cuts->first[stage]));
}

static bool read_cuts(ls_cuts *cuts, const char *text) {
    for (size_t stage = 0; stage < cuts->stages; stage++) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > MAX_DIGITS || text[digits] != (stage + 1 < cuts->stages ? ',' : '\0'))
            return false;
        cuts->first[stage + 1] = cuts->first[stage] + strtoul(text, NULL, 10);
        text += digits + 1;
    }
    return true;
}

ls_status ls_balance_read(ls_balance *balance, const char *text, size_t stages) {
    *balance = (ls_balance){.cuts.stages = stages};
    if (!text || strcmp(text, "time") == 0)
        return LS_OK;
    balance->kind = strcmp(text, "memory") == 0 ? LS_BALANCE_MEMORY : LS_BALANCE_HAND;
    if (balance->kind == LS_BALANCE_HAND && !read_cuts(&balance->cuts, text))
        return ls_fail(
            LS_ERR_ARGUMENT,
            "the balance is \"%.60s\"; it must be time, memory, or %zu numbers of blocks with commas "
            "between them, one for each stage",
            text, stages);
    return LS_OK;
}

void ls_balance_release(ls_balance *balance) {
    ls_free(balance->costs);
    balance->costs = NULL;
}

static ls_status check_by_hand(ls_balance *balance) {
    const ls_cuts *cuts = &balance->cuts;
    ls_cuts even = {cuts->stages, {0}};
    bool fits = cuts->first[cuts->stages] == balance->blocks;
    for (size_t stage = 1; stage <= cuts->stages; stage++) {
        fits &= cuts->first[stage] > cuts->first[stage - 1];
        even.first[stage] = ls_ceil_div(stage * balance->blocks, cuts->stages);
    }
    char example[LS_BALANCE_TEXT_SIZE];
    write_cuts(balance->text, cuts);
    write_cuts(example, &even);
    if (!fits)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "the balance is %s, but the model has %zu blocks to share out and each stage needs one; "
            "try %s, or balance by time",
            balance->text, balance->blocks, example);
    return LS_OK;
}

ls_status ls_balance_weigh(ls_balance *balance, const ls_trial *trial) {
    size_t blocks = balance->blocks = trial->plan->blocks;
    if (balance->cuts.stages > blocks)
        return ls_fail(LS_ERR_ARGUMENT,
                       "%zu stages are too many, since each needs one of the model's blocks; use at most %zu",
                       balance->cuts.stages, blocks);
    if (balance->kind == LS_BALANCE_HAND)
        return check_by_hand(balance);
    ls_balance_release(balance);
    if (!(balance->costs = ls_alloc(blocks, sizeof *balance->costs)))
        return ls_fail_nomem();
    if (balance->kind == LS_BALANCE_MEMORY)
        ls_size_blocks(trial, balance->costs);
    else if (balance->cuts.stages > 1 && balance->cuts.stages < blocks)
        return ls_time_blocks(trial, balance->costs);
    return LS_OK;
}

static double whole_cost(const ls_duty_costs *costs) {
    return costs->of[LS_DUTY_FORWARD] + costs->of[LS_DUTY_BACKWARD] + costs->of[LS_DUTY_WEIGHTS];
}

/* The best way to give the first blocks to the first stages. */
typedef struct prefix {
    double heaviest;
    size_t last_begins;
} prefix;

/* Makes the heaviest stage as light as it can be. */
static ls_status level(ls_balance *balance) {
    size_t stages = balance->cuts.stages, row = balance->blocks + 1;
    prefix *best = ls_alloc((stages + 1) * row, sizeof *best); /* [stages used, blocks given] */
    if (!best)
        return ls_fail_nomem();
    for (size_t i = 1; i < (stages + 1) * row; i++)
        best[i].heaviest = INFINITY;
    for (size_t used = 1; used <= stages; used++)
        for (size_t end = 1; end < row; end++) {
            double own = 0;
            for (size_t begin = end; begin-- > 0;) {
                own += whole_cost(&balance->costs[begin]);
                double heaviest = LS_MAX(own, best[(used - 1) * row + begin].heaviest);
                if (heaviest < best[used * row + end].heaviest)
                    best[used * row + end] = (prefix){heaviest, begin};
            }
        }
    size_t *first = balance->cuts.first;
    first[stages] = balance->blocks;
    for (size_t stage = stages; stage > 0; stage--)
        first[stage - 1] = best[stage * row + first[stage]].last_begins;
    ls_free(best);
    return LS_OK;
}

static double replay(const ls_balance *balance, const ls_cuts *cuts, ls_timetable table) {
    ls_duty_costs costs[LS_MAX_PIPELINE] = {0};
    ls_launch_tally launches[LS_MAX_PIPELINE][REPLAYED_LAUNCHES] = {0};
    bool defers = table.order == LS_ORDER_DEFERRED;
    table.deferring = table.chunks = LS_MIN(table.chunks, (size_t)REPLAYED_CHUNKS);
    table.weights_last = false;
    for (size_t stage = 0; stage < cuts->stages; stage++)
        table.tallies[stage] =
            (ls_stage_tally){.launches = defers ? REPLAYED_LAUNCHES : 0, .deferred = launches[stage]};
    for (size_t block = 0; block < balance->blocks; block++) {
        double *own = costs[ls_stage_of_block(cuts, block)].of;
        own[LS_DUTY_FORWARD] += balance->costs[block].of[LS_DUTY_FORWARD];
        own[LS_DUTY_BACKWARD] += balance->costs[block].of[LS_DUTY_BACKWARD];
        own[defers ? LS_DUTY_WEIGHTS : LS_DUTY_BACKWARD] += balance->costs[block].of[LS_DUTY_WEIGHTS];
    }
    return ls_timetable_replay(&table, costs);
}

/* Level stages are not always the quickest, since filling and draining do not cost them alike. So cuts move,
 * a block at a time, for as long as a replay of the step says that it pays. */
static void refine(ls_balance *balance, const ls_timetable *table) {
    double least = replay(balance, &balance->cuts, *table);
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t move = 2; move < 2 * balance->cuts.stages; move++) {
            ls_cuts cuts = balance->cuts;
            size_t *cut = &cuts.first[move / 2];
            *cut = move % 2 ? *cut + 1 : *cut - 1;
            double seconds = *cut == cut[-1] || *cut == cut[1] ? INFINITY : replay(balance, &cuts, *table);
            if (seconds < 0.999 * least) {
                least = seconds;
                balance->cuts = cuts;
                moved = true;
            }
        }
    }
}

ls_status ls_balance_choose(ls_balance *balance, const ls_timetable *table) {
    if (balance->kind != LS_BALANCE_HAND)
        LS_TRY(level(balance));
    if (balance->kind == LS_BALANCE_TIME)
        refine(balance, table);
    write_cuts(balance->text, &balance->cuts);
    return LS_OK;
}
