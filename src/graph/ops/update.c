#include "graph/ops/update.h"

#include "graph/ops/pack.h"

static ls_update_step step_of(const ls_call *call, size_t tensor, double trust_ratio) {
    const ls_tensor_rates *rates = call->in[LS_UPDATE_RATES];
    const float *rescale = call->in[LS_UPDATE_RESCALE];
    return ls_update_step_of(call->in[LS_UPDATE_SETTINGS], rates[tensor], *rescale, trust_ratio);
}

/* Where a row of a 16-bit type is worked on. */
typedef struct staging {
    _Alignas(64) float weights[LS_FLAT_WIDTH], gradient[LS_FLAT_WIDTH];
} staging;

/* One row, or many if the entry is plain. */
static ls_update_span span_of(const ls_kernels *kernels, const ls_table_entry *entry, ls_range rows,
                              staging *room) {
    size_t at = rows.begin * entry->width;
    ls_update_span span = {.weights = entry->values ? entry->values + at : room->weights,
                           .gradient = ls_entry_gradient(kernels, entry, rows, room->gradient),
                           .n = ls_entry_elements(entry, rows)};
    if (!entry->values)
        kernels->widen(span.weights, entry->narrow + at, span.n, entry->narrow_type);
    for (size_t i = 0; i < LS_MAX_STATES; i++)
        span.states[i] = entry->states[i] ? entry->states[i] + at : NULL;
    return span;
}

/* Such a row's states are all +0, and cost no memory while nothing touches them. */
static bool is_unused(const ls_table_entry *entry, size_t row) {
    return entry->slots && entry->slots[row] == LS_SLOT_UNUSED;
}

static void measure_tensor(const ls_call *call, const ls_table_entry *entry, size_t tensor, ls_range rows) {
    const ls_kernels *kernels = call->host->kernels;
    const ls_update_settings *settings = call->in[LS_UPDATE_SETTINGS];
    const ls_update_step step = step_of(call, tensor, 1);
    ls_trust_totals totals = {0}, *shared = (ls_trust_totals *)call->out + tensor;
    staging room;
    for (size_t row = rows.begin; row < rows.end; row++) {
        ls_update_span span = span_of(kernels, entry, (ls_range){row, row + 1}, &room);
        if (is_unused(entry, row))
            span.states[0] = span.states[1] = NULL;
        ls_trust_squares squares = settings->kind == LS_UPDATE_LARS
                                       ? kernels->update.lars_measure(&span, &step)
                                       : kernels->update.lamb_measure(&span, &step);
        ls_total_add(&totals.weights, squares.weights);
        ls_total_add(&totals.direction, squares.direction);
    }
    ls_total_merge_shared(&shared->weights, &totals.weights);
    ls_total_merge_shared(&shared->direction, &totals.direction);
}

static void measure_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    ls_visit_parts(call, entry, rows, measure_tensor);
}

static ls_status trust_totals_run(const ls_call *call) {
    ls_visit_table(call, measure_rows, false);
    return LS_OK;
}

const ls_op ls_op_trust_totals = {.name = "trust_totals", .kind = LS_OP_STATE, .run = trust_totals_run};

static ls_status trust_ratios_run(const ls_call *call) {
    const ls_update_settings *settings = call->in[LS_UPDATE_SETTINGS];
    const ls_tensor_rates *rates = call->in[LS_UPDATE_RATES];
    const ls_trust_totals *totals = call->in[LS_UPDATE_TOTALS];
    double *ratios = call->out;
    for (size_t i = 0; i < call->node->type.height; i++)
        ratios[i] = ls_trust_ratio(settings, rates[i], &totals[i]);
    return LS_OK;
}

const ls_op ls_op_trust_ratios = {.name = "trust_ratios", .kind = LS_OP_STATE, .run = trust_ratios_run};

static void apply(const ls_kernels *kernels, ls_update_kind kind, const ls_update_span *span,
                  const ls_update_step *step) {
    if (kind == LS_UPDATE_ADAM || kind == LS_UPDATE_ADAMW)
        kernels->update.adam(span, step);
    else if (kind == LS_UPDATE_LAMB)
        kernels->update.lamb_apply(span, step);
    else
        kernels->update.sgd(span, step);
}

/* Gives the bits that apply() would, and touches as little as it can. */
static void apply_to_unused(const ls_kernels *kernels, ls_update_kind kind, ls_update_span span,
                            const ls_update_step *step) {
    if (step->weight_decay > 0) {
        if (!ls_update_couples_decay(kind))
            span.states[0] = span.states[1] = NULL;
        apply(kernels, kind, &span, step);
    } else if (step->shrink != 1) {
        kernels->scale(span.weights, span.weights, step->shrink, span.n);
    }
}

static void update_tensor(const ls_call *call, const ls_table_entry *entry, size_t tensor, ls_range rows) {
    const ls_kernels *kernels = call->host->kernels;
    const ls_update_settings *settings = call->in[LS_UPDATE_SETTINGS];
    const double *ratios = call->in[LS_UPDATE_RATIOS];
    const ls_update_step step = step_of(call, tensor, ratios ? ratios[tensor] : 1);
    size_t stride = ls_entry_is_plain(entry) ? rows.end - rows.begin : 1;
    staging room;
    for (size_t row = rows.begin; row < rows.end; row += stride) {
        ls_update_span span = span_of(kernels, entry, (ls_range){row, row + stride}, &room);
        if (is_unused(entry, row) || (!span.gradient && !span.states[0]))
            apply_to_unused(kernels, settings->kind, span, &step);
        else
            apply(kernels, settings->kind, &span, &step);
        if (entry->narrow)
            kernels->narrow(entry->narrow + row * entry->width, span.weights, span.n, entry->narrow_type);
    }
}

static void update_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    const ls_update_settings *settings = call->in[LS_UPDATE_SETTINGS];
    if (!settings->repack || (!entry->packed && !entry->transposed)) {
        ls_visit_parts(call, entry, rows, update_tensor);
        return;
    }
    /* One panel's worth of rows at a time, which stay in the cache from the update to the packing. */
    ls_packed_copies copies = {entry->values, entry->size / entry->width, entry->width,
                               entry->packed, entry->transposed,          entry->packed_type};
    for (size_t row = rows.begin; row < rows.end; row += LS_LANES) {
        ls_range band = {row, LS_MIN(row + LS_LANES, rows.end)};
        ls_visit_parts(call, entry, band, update_tensor);
        ls_pack_parameter_rows(call->host->kernels, &copies, band);
    }
}

static ls_status update_run(const ls_call *call) {
    /* This also ends with the first layers, which the next step reads first. */
    ls_visit_table(call, update_rows, true);
    return LS_OK;
}

const ls_op ls_op_update = {.name = "update", .kind = LS_OP_STATE, .run = update_run};
