#include "train/errands.h"

typedef enum errand {
    DISMISSED, /* what any plain agreement says */
    FETCH_STATE,
    STORE_STATE,
    DRAW_EPOCH
} errand;

/* The others vote zeros, so the first rank's ballot carries. */
static ls_status summon(const ls_trainer *trainer, errand kind, size_t subject, ls_range range) {
    return ls_ranks_vote(trainer->layout.ranks, LS_OK,
                         &(ls_ballot){{kind, (int64_t)subject, (int64_t)range.begin, (int64_t)range.end}});
}

static ls_status summon_for_state(const ls_trainer *trainer, errand kind, ls_state_span span) {
    return summon(trainer, kind, span.parameter * LS_MAX_STATES + span.state, span.elements);
}

static size_t bytes_of(ls_range elements) {
    return (elements.end - elements.begin) * sizeof(float);
}

static ls_operand state_at(const ls_trainer *trainer, ls_state_span span, size_t element) {
    return ls_operand_at(trainer->updater.states[span.parameter][span.state], element * sizeof(float));
}

static ls_status gather_state(const ls_trainer *trainer, ls_state_span span, float *values) {
    return ls_exchange_gather(trainer->gradients.exchange, span.parameter, state_at(trainer, span, 0),
                              span.elements, values);
}

ls_status ls_fetch_state(const ls_trainer *trainer, ls_state_span span, float *values) {
    ls_device *device = trainer->frame.device;
    LS_TRY(device->download(device, values, state_at(trainer, span, span.elements.begin),
                            bytes_of(span.elements)));
    if (!ls_is_sharded(trainer->layout.ranks, &trainer->weights.list[span.parameter]))
        return LS_OK;
    LS_TRY(summon_for_state(trainer, FETCH_STATE, span));
    return gather_state(trainer, span, values);
}

static bool has_set_bit(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ls_float_bits(values[i]))
            return true;
    return false;
}

/* Rows that are another rank's, or never had a gradient, stay untouched, and so cost neither memory nor time.
 */
static ls_status keep_own_rows(ls_trainer *trainer, ls_state_span span, const float *values) {
    const ls_weight *weight = &trainer->weights.list[span.parameter];
    ls_device *device = trainer->frame.device;
    ls_range own = trainer->gradients.shards.rows[span.parameter];
    size_t width = weight->parameter->width, first = span.elements.begin / width;
    size_t end = LS_MIN(own.end, span.elements.end / width);
    for (size_t row = LS_MAX(own.begin, first), rows; row < end; row += rows) {
        const float *from = values + (row - first) * width;
        rows = weight->sparse ? 1 : end - row;
        if (weight->sparse && !has_set_bit(from, width))
            continue;
        LS_TRY(
            device->upload(device, state_at(trainer, span, row * width), from, rows * width * sizeof *from));
        if (weight->sparse)
            trainer->gradients.slots[row] = LS_SLOT_IDLE;
    }
    return LS_OK;
}

static ls_status spread_state(ls_trainer *trainer, ls_state_span span, float *values) {
    LS_TRY(ls_ranks_agree(trainer->layout.ranks, values ? LS_OK : ls_fail_nomem()));
    ls_ranks_broadcast(trainer->layout.ranks, values, bytes_of(span.elements), 0);
    return keep_own_rows(trainer, span, values);
}

ls_status ls_store_state(ls_trainer *trainer, ls_state_span span, float *values) {
    LS_TRY(summon_for_state(trainer, STORE_STATE, span));
    return spread_state(trainer, span, values);
}

ls_status ls_draw_epoch_on_all_ranks(ls_trainer *trainer, int64_t epoch) {
    LS_TRY(summon(trainer, DRAW_EPOCH, (size_t)epoch, (ls_range){0}));
    return ls_draw_epoch(trainer, epoch);
}

static ls_status run_errand(ls_trainer *trainer, const int64_t *words) {
    size_t subject = (size_t)words[1];
    ls_state_span span = {
        subject / LS_MAX_STATES, subject % LS_MAX_STATES, {(size_t)words[2], (size_t)words[3]}};
    if (words[0] == DRAW_EPOCH)
        return ls_draw_epoch(trainer, words[1]);
    if (words[0] == FETCH_STATE)
        return gather_state(trainer, span, NULL);
    float *values = ls_alloc_pages(bytes_of(span.elements), true);
    ls_status status = spread_state(trainer, span, values);
    ls_free_pages(values, bytes_of(span.elements));
    return status;
}

ls_status ls_on_first_rank(ls_trainer *trainer, ls_status (*work)(ls_trainer *trainer, const void *argument),
                           const void *argument) {
    ls_ranks *ranks = trainer->layout.ranks;
    LS_TRY(ls_ranks_agree(ranks, LS_OK));
    if (ls_is_first_rank(ranks))
        return ls_ranks_agree(ranks, work(trainer, argument));
    trainer->frame.device->rest(trainer->frame.device);
    for (;;) {
        ls_ballot asked = {0};
        LS_TRY(ls_ranks_vote(ranks, LS_OK, &asked));
        if (asked.words[0] == DISMISSED)
            return LS_OK;
        LS_TRY(run_errand(trainer, asked.words));
    }
}
