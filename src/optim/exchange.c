#include "optim/exchange.h"

#include "graph/ops.h"
#include "graph/ops/reduce.h"

enum {
    MIN_WINDOW = 16
};

static size_t peers(const ls_exchange *exchange) {
    return ls_ranks_count(exchange->ranks) - 1;
}

/* Each rank starts with the one after it, so that they do not all turn to the same one at once. */
static size_t peer(const ls_exchange *exchange, size_t turn) {
    return (ls_ranks_index(exchange->ranks) + 1 + turn % peers(exchange)) % ls_ranks_count(exchange->ranks);
}

static bool is_own(const ls_exchange *exchange, const ls_parcel *parcel) {
    return parcel->owner == ls_ranks_index(exchange->ranks);
}

/* Each own parcel has one for each peer. */
static size_t copies(const ls_exchange *exchange) {
    return exchange->own_count * peers(exchange);
}

static const ls_parcel *parcel_of_copy(const ls_exchange *exchange, size_t copy) {
    return &exchange->shards->parcels[exchange->own[copy / peers(exchange)]];
}

static ls_transfer *transfer_of_copy(const ls_exchange *exchange, size_t copy) {
    return &exchange->transfers[exchange->shards->parcel_count + copy];
}

static ls_status launch(const ls_exchange *exchange, const ls_op *op, size_t width, ls_stage stage) {
    ls_device *device = exchange->frame->device;
    ls_node node = {.op = op, .type = {LS_ROWS_FIXED, LS_OPAQUE, 1, width}};
    stage.node = &node;
    return device->launch(device, &(ls_launch){.stages = &stage, .count = 1});
}

/* Writes the device's address of an operand to the pointer at `address`. */
static ls_status locate(const ls_exchange *exchange, ls_operand operand, void *address) {
    ls_device *device = exchange->frame->device;
    LS_TRY(launch(exchange, &ls_op_address, 1, (ls_stage){.in = {operand}, .out = exchange->address}));
    return device->download(device, address, exchange->address, sizeof(void *));
}

/* Where the transport finds an array for good. */
static ls_status reach(ls_exchange *exchange, ls_operand operand, size_t bytes, void *address) {
    if (!exchange->shadows)
        return locate(exchange, operand, address);
    char *shadow = operand.buffer ? exchange->shadows + exchange->shadow_used : NULL;
    memcpy(address, &shadow, sizeof shadow);
    exchange->shadow_used += operand.buffer ? ls_round_up(bytes, sizeof(int64_t)) : 0;
    return LS_OK;
}

/* The same until the next call, and with its contents. */
static ls_status borrow(ls_exchange *exchange, ls_operand operand, size_t bytes, void *address) {
    ls_device *device = exchange->frame->device;
    if (!exchange->shadows)
        return locate(exchange, operand, address);
    LS_TRY(LS_RESERVE(exchange->spare, exchange->spare_capacity, bytes));
    memcpy(address, &exchange->spare, sizeof exchange->spare);
    return device->download(device, exchange->spare, operand, bytes);
}

/* These two keep a shadow up to date. No rank may be left waiting, so they go on after a failure, which a GPU
 * then reports at every later call. */
static void *to_shadow(const ls_exchange *exchange, void *shadow, ls_operand from, size_t bytes) {
    ls_device *device = exchange->frame->device;
    if (exchange->shadows)
        device->download(device, shadow, from, bytes);
    return shadow;
}

static void from_shadow(const ls_exchange *exchange, ls_operand to, const void *shadow, size_t bytes) {
    ls_device *device = exchange->frame->device;
    if (exchange->shadows)
        device->upload(device, to, shadow, bytes);
}

static ls_status make_shadows(ls_exchange *exchange, size_t inbox_bytes) {
    static const ls_view views[] = {LS_VIEW_SUMS, LS_VIEW_TOTALS, LS_VIEW_VALUE};
    const ls_weights *weights = exchange->frame->weights;
    exchange->shadow_bytes = inbox_bytes;
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++)
        for (size_t i = 0; i < LS_COUNT(views); i++)
            if (weight->views[views[i]].buffer)
                exchange->shadow_bytes += ls_round_up(ls_view_bytes(weight, views[i]), sizeof(int64_t));
    exchange->shadows = ls_alloc_pages(exchange->shadow_bytes, false);
    return exchange->shadows ? LS_OK : ls_fail_nomem();
}

ls_status ls_exchange_prepare(ls_exchange *exchange) {
    const ls_shards *shards = exchange->shards;
    const ls_weights *weights = exchange->frame->weights;
    ls_device *device = exchange->frame->device;
    exchange->weights = ls_alloc(weights->count, sizeof *exchange->weights);
    exchange->own = ls_alloc(shards->parcel_count, sizeof *exchange->own);
    if (!exchange->weights || !exchange->own)
        return ls_fail_nomem();
    for (size_t i = 0; i < shards->parcel_count; i++)
        if (is_own(exchange, &shards->parcels[i]))
            exchange->own[exchange->own_count++] = i;
    if (!(exchange->transfers =
              ls_alloc(shards->parcel_count + copies(exchange), sizeof *exchange->transfers)))
        return ls_fail_nomem();

    exchange->window = LS_MAX(peers(exchange), (size_t)MIN_WINDOW);
    LS_TRY(ls_heap_take(&exchange->heap, device, sizeof(void *), false, &exchange->address));
    size_t inbox_bytes = exchange->window * shards->parcel_size * sizeof(int64_t);
    LS_TRY(ls_heap_take(&exchange->heap, device, inbox_bytes, true, &exchange->inbox));
    if (ls_device_is_gpu(device))
        LS_TRY(make_shadows(exchange, inbox_bytes));
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        ls_exchanged_weight *found = &exchange->weights[i];
        LS_TRY(
            reach(exchange, weight->views[LS_VIEW_SUMS], ls_view_bytes(weight, LS_VIEW_SUMS), &found->sums));
        LS_TRY(reach(exchange, weight->views[LS_VIEW_TOTALS], ls_view_bytes(weight, LS_VIEW_TOTALS),
                     &found->totals));
        LS_TRY(reach(exchange, weight->views[LS_VIEW_VALUE], ls_view_bytes(weight, LS_VIEW_VALUE),
                     &found->values));
    }
    return reach(exchange, exchange->inbox, inbox_bytes, &exchange->inbox_address);
}

void ls_exchange_release(ls_exchange *exchange) {
    ls_heap_release(&exchange->heap);
    ls_free_pages(exchange->shadows, exchange->shadow_bytes);
    ls_free(exchange->spare);
    ls_free(exchange->weights);
    ls_free(exchange->own);
    ls_free(exchange->transfers);
    *exchange = (ls_exchange){0};
}

static ls_operand sums_of(const ls_exchange *exchange, const ls_parcel *parcel) {
    return ls_operand_at(exchange->frame->weights->list[parcel->parameter].views[LS_VIEW_SUMS],
                         parcel->first * sizeof(int64_t));
}

static ls_operand values_of(const ls_exchange *exchange, const ls_parcel *parcel) {
    return ls_operand_at(exchange->frame->weights->list[parcel->parameter].views[LS_VIEW_VALUE],
                         parcel->first * sizeof(float));
}

static size_t room_of_arrival(const ls_exchange *exchange, size_t arrival) {
    return arrival % exchange->window * exchange->shards->parcel_size;
}

static void send_sums(ls_exchange *exchange, size_t launches_done) {
    for (; exchange->sent < exchange->shards->parcel_count; exchange->sent++) {
        const ls_parcel *parcel = &exchange->shards->parcels[exchange->sent];
        const ls_exchanged_weight *weight = &exchange->weights[parcel->parameter];
        if (weight->ready > launches_done)
            return;
        size_t bytes = parcel->count * sizeof(int64_t);
        if (!is_own(exchange, parcel))
            ls_ranks_send(exchange->ranks, &exchange->transfers[exchange->sent],
                          to_shadow(exchange, weight->sums + parcel->first, sums_of(exchange, parcel), bytes),
                          bytes, parcel->owner);
    }
}

static bool is_over(const ls_exchange *exchange, ls_transfer *transfer, bool wait) {
    if (wait)
        ls_ranks_wait(exchange->ranks, transfer);
    return wait || ls_ranks_test(exchange->ranks, transfer);
}

/* Integer sums have no order, so an arrival may be added before this rank's own contributions are. */
static ls_status add_arrivals(ls_exchange *exchange, bool wait) {
    ls_status status = LS_OK;
    for (; exchange->arrived < copies(exchange); exchange->arrived++) {
        size_t next = exchange->arrived, limit = LS_MIN(next + exchange->window, copies(exchange));
        for (size_t at; (at = exchange->awaited) < limit; exchange->awaited++)
            ls_ranks_receive(exchange->ranks, transfer_of_copy(exchange, at),
                             exchange->inbox_address + room_of_arrival(exchange, at),
                             parcel_of_copy(exchange, at)->count * sizeof(int64_t), peer(exchange, at));
        if (!is_over(exchange, transfer_of_copy(exchange, next), wait))
            break;
        const ls_parcel *parcel = parcel_of_copy(exchange, next);
        ls_stage stage = {
            .in = {ls_operand_at(exchange->inbox, room_of_arrival(exchange, next) * sizeof(int64_t))},
            .out = sums_of(exchange, parcel)};
        from_shadow(exchange, stage.in[0], exchange->inbox_address + room_of_arrival(exchange, next),
                    parcel->count * sizeof(int64_t));
        if (status == LS_OK)
            status = launch(exchange, &ls_op_add_sums, parcel->count, stage);
    }
    return status;
}

static ls_status clear_delivered(ls_exchange *exchange, bool wait) {
    ls_device *device = exchange->frame->device;
    ls_status status = LS_OK;
    for (; exchange->delivered < exchange->sent; exchange->delivered++) {
        const ls_parcel *parcel = &exchange->shards->parcels[exchange->delivered];
        if (is_own(exchange, parcel))
            continue;
        if (!is_over(exchange, &exchange->transfers[exchange->delivered], wait))
            break;
        if (status == LS_OK)
            status = device->clear(device, sums_of(exchange, parcel), parcel->count * sizeof(int64_t));
    }
    return status;
}

static void find_last_contributors(ls_exchange *exchange, const ls_plan *plan) {
    const ls_node *nodes = plan->graph.nodes;
    for (size_t i = plan->forward_launches; i < plan->launch_count; i++)
        for (size_t stage = 0; stage < plan->launches[i].count; stage++) {
            const ls_node *node = &nodes[plan->launches[i].stages[stage]];
            for (size_t in = 0; in < LS_MAX_INPUTS; in++)
                if (node->op->views[in] == LS_VIEW_SUMS && nodes[node->in[in]].op == &ls_op_parameter)
                    exchange->weights[nodes[node->in[in]].attr.parameter].ready = i + 1;
        }
}

ls_status ls_exchange_backward(ls_exchange *exchange) {
    const ls_plan *plan = exchange->frame->plan;
    find_last_contributors(exchange, plan);
    for (size_t i = plan->forward_launches; i < plan->launch_count; i++) {
        LS_TRY(ls_frame_run(exchange->frame, i, i + 1, false));
        send_sums(exchange, i + 1);
        LS_TRY(add_arrivals(exchange, false));
        LS_TRY(clear_delivered(exchange, false));
    }
    return LS_OK;
}

static void sum_words(const ls_exchange *exchange, ls_operand array, int64_t *words, size_t bytes) {
    ls_ranks_combine(exchange->ranks, to_shadow(exchange, words, array, bytes), bytes / sizeof *words,
                     LS_COMBINE_SUM);
    from_shadow(exchange, array, words, bytes);
}

static void sum_replicated(const ls_exchange *exchange, size_t sparse_rows) {
    const ls_weights *weights = exchange->frame->weights;
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        size_t rows = LS_MIN(sparse_rows, ls_parameter_height(weight->parameter));
        if (weight->sparse)
            sum_words(exchange, weight->views[LS_VIEW_SUMS], exchange->weights[i].sums,
                      rows * weight->parameter->width * sizeof(int64_t));
        if (exchange->weights[i].totals)
            sum_words(exchange, weight->views[LS_VIEW_TOTALS], exchange->weights[i].totals,
                      ls_view_bytes(weight, LS_VIEW_TOTALS));
    }
}

ls_status ls_exchange_finish(ls_exchange *exchange, size_t sparse_rows) {
    send_sums(exchange, SIZE_MAX);
    ls_status added = add_arrivals(exchange, true), cleared = clear_delivered(exchange, true);
    exchange->sent = exchange->delivered = exchange->awaited = exchange->arrived = 0;
    sum_replicated(exchange, sparse_rows);
    return added == LS_OK ? cleared : added;
}

ls_status ls_exchange_rows(ls_exchange *exchange, ls_operand rows, size_t bytes_each, const size_t *cuts) {
    char *first = NULL;
    size_t bytes = cuts[ls_ranks_count(exchange->ranks)] * bytes_each;
    LS_TRY(ls_ranks_agree(exchange->ranks, borrow(exchange, rows, bytes, &first)));
    for (size_t rank = 0; rank < ls_ranks_count(exchange->ranks); rank++)
        ls_ranks_broadcast(exchange->ranks, first + cuts[rank] * bytes_each,
                           (cuts[rank + 1] - cuts[rank]) * bytes_each, rank);
    from_shadow(exchange, rows, first, bytes);
    return LS_OK;
}

/* All ranks have the same totals for a parameter that is not sharded, and only the first's may count. */
static ls_status drop_repeated_totals(const ls_exchange *exchange, ls_operand totals, size_t bytes_each) {
    const ls_weights *weights = exchange->frame->weights;
    ls_device *device = exchange->frame->device;
    size_t bytes = LS_MAX_PARTS * bytes_each;
    for (size_t i = 0; i < weights->count && !ls_is_first_rank(exchange->ranks); i++)
        if (!ls_is_sharded(exchange->ranks, &weights->list[i]))
            LS_TRY(device->clear(device, ls_operand_at(totals, i * bytes), bytes));
    return LS_OK;
}

ls_status ls_exchange_totals(ls_exchange *exchange, ls_operand totals, size_t bytes_each) {
    int64_t *words = NULL;
    LS_TRY(drop_repeated_totals(exchange, totals, bytes_each));
    size_t bytes = exchange->frame->weights->count * LS_MAX_PARTS * bytes_each;
    LS_TRY(ls_ranks_agree(exchange->ranks, borrow(exchange, totals, bytes, &words)));
    ls_ranks_combine(exchange->ranks, words, bytes / sizeof *words, LS_COMBINE_SUM);
    from_shadow(exchange, totals, words, bytes);
    return LS_OK;
}

ls_status ls_exchange_weights(ls_exchange *exchange) {
    const ls_parcel *parcels = exchange->shards->parcels;
    size_t count = exchange->shards->parcel_count;
    LS_TRY(ls_ranks_agree(exchange->ranks, LS_OK));
    for (size_t i = 0; i < count; i++)
        if (!is_own(exchange, &parcels[i]))
            ls_ranks_receive(exchange->ranks, &exchange->transfers[i],
                             exchange->weights[parcels[i].parameter].values + parcels[i].first,
                             parcels[i].count * sizeof(float), parcels[i].owner);
    for (size_t copy = 0; copy < copies(exchange); copy++) {
        const ls_parcel *parcel = parcel_of_copy(exchange, copy);
        float *values = exchange->weights[parcel->parameter].values + parcel->first;
        if (copy % peers(exchange) == 0)
            to_shadow(exchange, values, values_of(exchange, parcel), parcel->count * sizeof(float));
        ls_ranks_send(exchange->ranks, transfer_of_copy(exchange, copy), values,
                      parcel->count * sizeof(float), peer(exchange, copy));
    }

    /* Each parameter is packed while the next ones travel. */
    ls_status status = LS_OK;
    for (size_t i = 0; i < count; i++) {
        const ls_weight *weight = &exchange->frame->weights->list[parcels[i].parameter];
        if (!is_own(exchange, &parcels[i])) {
            ls_ranks_wait(exchange->ranks, &exchange->transfers[i]);
            from_shadow(exchange, values_of(exchange, &parcels[i]),
                        exchange->weights[parcels[i].parameter].values + parcels[i].first,
                        parcels[i].count * sizeof(float));
        }
        if (status == LS_OK && (i + 1 == count || parcels[i + 1].parameter != parcels[i].parameter))
            status = ls_weight_pack(exchange->frame->device, weight, weight->views[LS_VIEW_VALUE]);
    }
    for (size_t copy = 0; copy < copies(exchange); copy++)
        ls_ranks_wait(exchange->ranks, transfer_of_copy(exchange, copy));
    return status;
}

void ls_exchange_from_first(const ls_exchange *exchange, size_t parameter, size_t floats) {
    ls_operand array = exchange->frame->weights->list[parameter].views[LS_VIEW_VALUE];
    float *values = exchange->weights[parameter].values;
    size_t bytes = floats * sizeof *values;
    ls_ranks_broadcast(exchange->ranks, to_shadow(exchange, values, array, bytes), bytes, 0);
    from_shadow(exchange, array, values, bytes);
}

ls_status ls_exchange_gather(ls_exchange *exchange, size_t parameter, ls_operand array, ls_range elements,
                             float *to) {
    const ls_shards *shards = exchange->shards;
    bool receives = ls_is_first_rank(exchange->ranks);
    const float *from = NULL;
    LS_TRY(
        ls_ranks_agree(exchange->ranks, borrow(exchange, ls_operand_at(array, elements.begin * sizeof *from),
                                               (elements.end - elements.begin) * sizeof *from, &from)));
    for (const ls_parcel *parcel = shards->parcels; parcel < shards->parcels + shards->parcel_count;
         parcel++) {
        size_t begin = LS_MAX(parcel->first, elements.begin),
               end = LS_MIN(parcel->first + parcel->count, elements.end);
        if (parcel->parameter != parameter || begin >= end || is_own(exchange, parcel) == receives)
            continue;
        if (receives)
            ls_ranks_receive(exchange->ranks, exchange->transfers, to + (begin - elements.begin),
                             (end - begin) * sizeof *to, parcel->owner);
        else
            ls_ranks_send(exchange->ranks, exchange->transfers, from + (begin - elements.begin),
                          (end - begin) * sizeof *from, 0);
        ls_ranks_wait(exchange->ranks, exchange->transfers);
    }
    return LS_OK;
}
