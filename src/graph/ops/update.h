/* The optimizers, as ops over a table of tensors. */
#ifndef LS_GRAPH_OPS_UPDATE_H
#define LS_GRAPH_OPS_UPDATE_H

#include "graph/ops/tensors.h"

typedef enum ls_update_kind {
    LS_UPDATE_SGD,
    LS_UPDATE_ADAM,
    LS_UPDATE_ADAMW,
    LS_UPDATE_LARS,
    LS_UPDATE_LAMB
} ls_update_kind;

static inline bool ls_update_has_trust_ratio(ls_update_kind kind) {
    return kind == LS_UPDATE_LARS || kind == LS_UPDATE_LAMB;
}

/* Whether weight decay joins the gradient, and so reaches the state of a row that has none. */
static inline bool ls_update_couples_decay(ls_update_kind kind) {
    return kind != LS_UPDATE_ADAMW && kind != LS_UPDATE_LAMB;
}

/* What all tensors share in one step. */
typedef struct ls_update_settings {
    ls_update_kind kind;
    ls_update_step step; /* but for what depends on the rates or the rescaling */
    double schedule;     /* multiplies every learning rate */
    double mean_correction, trust_coefficient;
    bool repack; /* refresh the packed copies in the same pass */
} ls_update_settings;

typedef struct ls_tensor_rates {
    double learning_rate, weight_decay;
} ls_tensor_rates;

typedef struct ls_trust_totals {
    ls_total weights, direction; /* of squares */
} ls_trust_totals;

static inline ls_update_step ls_update_step_of(const ls_update_settings *settings, ls_tensor_rates rates,
                                               float rescale, double trust_ratio) {
    double rate =
        fabs(rates.learning_rate * settings->schedule) * trust_ratio; /* -0 would move a zero's sign */
    bool adamw = settings->kind == LS_UPDATE_ADAMW, adam = adamw || settings->kind == LS_UPDATE_ADAM;
    ls_update_step step = settings->step;
    step.rescale = rescale;
    step.step_size = (float)(adam ? rate / settings->mean_correction : rate);
    step.weight_decay = adamw ? 0 : (float)rates.weight_decay;
    step.shrink = adamw ? (float)(1 - rate * rates.weight_decay) : 1;
    return step;
}

static inline double ls_trust_ratio(const ls_update_settings *settings, ls_tensor_rates rates,
                                    const ls_trust_totals *totals) {
    double weights = sqrt(ls_total_value(&totals->weights)),
           direction = sqrt(ls_total_value(&totals->direction));
    if (!(weights > 0 && direction > 0))
        return 1;
    if (settings->kind == LS_UPDATE_LAMB)
        return weights / direction;
    return settings->trust_coefficient * weights /
           (direction + rates.weight_decay * weights + settings->step.epsilon);
}

/* The inputs of all three ops. */
enum {
    LS_UPDATE_TABLE,
    LS_UPDATE_SETTINGS,
    LS_UPDATE_RESCALE, /* one float, which multiplies every gradient */
    LS_UPDATE_RATES,   /* for each tensor; so are the next two, which only LARS and LAMB have */
    LS_UPDATE_TOTALS,
    LS_UPDATE_RATIOS /* doubles */
};

/* out: the totals, cleared before. For LAMB it also advances the moments. */
extern const ls_op ls_op_trust_totals;

/* out: the ratios. The node's height is the number of tensors. */
extern const ls_op ls_op_trust_ratios;

/* Changes the weights and states. It has no other result. */
extern const ls_op ls_op_update;

#endif
