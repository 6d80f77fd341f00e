#include "optim/optimizer.h"

#include "core/float_env.h"
#include "core/options.h"
#include "graph/ops/reduce.h"
#include "runtime/layout.h"

#include <stdlib.h>

#define MAX_TENSORS ((size_t)1 << 24)
#define MAX_ELEMENTS ((size_t)1 << 40) /* in all: an ls_total holds a term for each of their rows */
#define MAX_GRADIENT 0x1p56            /* a row of such squares stays finite */

static const ls_optimizer_rates default_rates = {.learning_rate = 0.001, .rescale = 1};

void ls_optimizer_rates_init(ls_optimizer_rates *rates, size_t size) {
    ls_options_init(rates, size, &default_rates, sizeof default_rates);
}

static size_t element_size(ls_float_type type) {
    return type == LS_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
}

static ls_status check_array(const ls_float_array *array, const char *what, size_t index) {
    if (array->type != LS_FLOAT32 && array->type != LS_BFLOAT16 && array->type != LS_FLOAT16)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s[%zu] must be f32, bf16 or f16", what, index);
    if (!array->data && array->count)
        return ls_fail(LS_ERR_ARGUMENT, "%s[%zu] has no data", what, index);
    if ((uintptr_t)array->data & (element_size(array->type) - 1))
        return ls_fail(LS_ERR_ARGUMENT, "%s[%zu] is not aligned to its element size", what, index);
    return LS_OK;
}

static ls_extent extent_of(const ls_float_array *array, size_t tensor) {
    uintptr_t begin = (uintptr_t)array->data;
    return (ls_extent){begin, begin + array->count * element_size(array->type), tensor};
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = ((const ls_extent *)a)->begin, second = ((const ls_extent *)b)->begin;
    return (first > second) - (first < second);
}

static ls_status check_weights(ls_optimizer *optimizer, const ls_float_array *weights, size_t count) {
    ls_extent *extents = optimizer->extents;
    for (size_t i = 0, elements = 0; i < count; elements += weights[i++].count) {
        LS_TRY(check_array(&weights[i], "weights", i));
        if (weights[i].count > MAX_ELEMENTS - elements)
            return ls_fail(LS_ERR_ARGUMENT, "an optimizer takes at most 2^40 weights");
        if (weights[i].count)
            extents[optimizer->extent_count++] = extent_of(&weights[i], i);
    }
    qsort(extents, optimizer->extent_count, sizeof *extents, by_address);
    for (size_t i = 1; i < optimizer->extent_count; i++)
        if (extents[i].begin < extents[i - 1].end)
            return ls_fail(LS_ERR_ARGUMENT, "weights[%zu] overlaps weights[%zu]; list a tied tensor once",
                           extents[i].tensor, extents[i - 1].tensor);
    return LS_OK;
}

/* Threads would read such a gradient while others change it. */
static ls_status check_apart_from_weights(const ls_optimizer *optimizer, ls_extent gradient) {
    size_t low = 0, high = optimizer->extent_count;
    while (low < high && gradient.begin < gradient.end) {
        size_t middle = (low + high) / 2;
        const ls_extent *weights = &optimizer->extents[middle];
        if (weights->end <= gradient.begin)
            low = middle + 1;
        else if (weights->begin >= gradient.end)
            high = middle;
        else
            return ls_fail(LS_ERR_ARGUMENT, "gradients[%zu] overlaps weights[%zu]", gradient.tensor,
                           weights->tensor);
    }
    return LS_OK;
}

static ls_status keep(ls_optimizer *optimizer, size_t tensor, size_t which, size_t field) {
    ls_operand *operand = &optimizer->kept[tensor][which];
    LS_TRY(ls_heap_take(&optimizer->heap, optimizer->table.device,
                        optimizer->entries[tensor].size * sizeof(float), true, operand));
    return ls_tensor_table_bind(&optimizer->table, tensor, field, *operand);
}

static ls_status add_master(ls_optimizer *optimizer, size_t tensor, const ls_kernels *kernels) {
    const ls_table_entry *entry = &optimizer->entries[tensor];
    ls_device *device = optimizer->table.device;
    LS_TRY(keep(optimizer, tensor, LS_MASTER, offsetof(ls_table_entry, values)));
    float row[LS_FLAT_WIDTH];
    for (size_t at = 0; at < entry->size; at += LS_FLAT_WIDTH) {
        size_t n = LS_MIN(entry->size - at, (size_t)LS_FLAT_WIDTH);
        kernels->widen(row, entry->narrow + at, n, entry->narrow_type);
        LS_TRY(device->upload(device, ls_operand_at(optimizer->kept[tensor][LS_MASTER], at * sizeof *row),
                              row, n * sizeof *row));
    }
    return LS_OK;
}

static ls_status make_table(ls_optimizer *optimizer, const ls_float_array *weights,
                            const ls_kernels *kernels) {
    ls_tensor_table *table = &optimizer->table;
    ls_device *device = table->device;
    for (size_t i = 0, start = 0; i < table->count; start += weights[i++].count) {
        bool narrow = weights[i].type != LS_FLOAT32;
        optimizer->entries[i] = (ls_table_entry){.values = narrow ? NULL : weights[i].data,
                                                 .narrow = narrow ? weights[i].data : NULL,
                                                 .narrow_type = weights[i].type,
                                                 .size = weights[i].count,
                                                 .width = LS_FLAT_WIDTH,
                                                 .part_height = ls_ceil_div(weights[i].count, LS_FLAT_WIDTH),
                                                 .start = start,
                                                 .first_tensor = i};
    }
    size_t bytes = table->count * sizeof *optimizer->entries;
    LS_TRY(ls_heap_take(&optimizer->heap, device, bytes, false, &table->entries));
    LS_TRY(device->upload(device, table->entries, optimizer->entries, bytes));
    for (size_t i = 0; i < table->count; i++) {
        for (size_t s = 0; ls_update_rule_state_name(&optimizer->rule, s); s++)
            LS_TRY(keep(optimizer, i, s, offsetof(ls_table_entry, states) + s * sizeof(float *)));
        if (weights[i].type != LS_FLOAT32 && !optimizer->rule.options.no_master_weights)
            LS_TRY(add_master(optimizer, i, kernels));
    }
    return device->download(device, optimizer->entries, table->entries, bytes);
}

static ls_status set_up(ls_optimizer *optimizer, const ls_float_array *weights, size_t count,
                        const ls_layout *given) {
    optimizer->kept = ls_alloc(count, sizeof *optimizer->kept);
    optimizer->entries = ls_alloc(count, sizeof *optimizer->entries);
    optimizer->extents = ls_alloc(count, sizeof *optimizer->extents);
    optimizer->measured = ls_alloc(count, sizeof(ls_total));
    if (!optimizer->kept || !optimizer->entries || !optimizer->extents || !optimizer->measured)
        return ls_fail_nomem();
    LS_TRY(check_weights(optimizer, weights, count));

    ls_layout layout;
    ls_device *device;
    const ls_kernels *kernels;
    LS_TRY(ls_layout_open_device(&device, &layout, given));
    optimizer->table =
        (ls_tensor_table){.device = device, .count = count, .tensors = count, .no_fuse = layout.no_fuse};
    if (ls_device_is_gpu(device))
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "an optimizer works on the caller's own arrays, so it runs on the CPU alone");
    LS_TRY(ls_kernels_choose(&kernels, layout.isa));
    LS_TRY(make_table(optimizer, weights, kernels));
    LS_TRY(ls_heap_take(&optimizer->heap, device, sizeof(float), false, &optimizer->rescale));
    LS_TRY(ls_heap_take(&optimizer->heap, device, count * sizeof(ls_total), false, &optimizer->measures));
    return ls_descent_prepare(&optimizer->descent, &optimizer->table, &optimizer->heap, optimizer->rule.kind,
                              optimizer->rescale);
}

static ls_status finish_call(ls_optimizer *optimizer, const fenv_t *callers, ls_status status) {
    if (optimizer->table.device)
        optimizer->table.device->rest(optimizer->table.device);
    return ls_float_env_leave(callers, status);
}

ls_status ls_optimizer_create(ls_optimizer **out, const char *name, const ls_float_array *weights,
                              size_t count, const ls_optimizer_options *options, const ls_layout *layout) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(name && weights);
    if (count == 0 || count > MAX_TENSORS)
        return ls_fail(LS_ERR_ARGUMENT, "an optimizer takes from 1 to %zu tensors, not %zu", MAX_TENSORS,
                       count);
    ls_optimizer *optimizer = ls_alloc(1, sizeof *optimizer);
    if (!optimizer)
        return ls_fail_nomem();
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_update_rule_choose(&optimizer->rule, name, options);
    if (status == LS_OK)
        status = set_up(optimizer, weights, count, layout);
    if (finish_call(optimizer, &callers, status) == LS_OK)
        *out = optimizer;
    else
        ls_optimizer_free(optimizer);
    return status;
}

void ls_optimizer_free(ls_optimizer *optimizer) {
    if (!optimizer)
        return;
    ls_descent_release(&optimizer->descent);
    ls_heap_release(&optimizer->heap);
    ls_device_free(optimizer->table.device);
    ls_free(optimizer->kept);
    ls_free(optimizer->entries);
    ls_free(optimizer->extents);
    ls_free(optimizer->measured);
    ls_free(optimizer);
}

/* Makes `arrays` the table's gradients. */
static ls_status take_arrays(ls_optimizer *optimizer, const ls_float_array *arrays, size_t count,
                             const char *what) {
    const ls_tensor_table *table = &optimizer->table;
    if (count != table->count)
        return ls_fail(LS_ERR_ARGUMENT, "there are %zu %s for %zu tensors", count, what, table->count);
    for (size_t i = 0; i < count; i++) {
        ls_table_entry *entry = &optimizer->entries[i];
        LS_TRY(check_array(&arrays[i], what, i));
        if (arrays[i].count != entry->size)
            return ls_fail(LS_ERR_ARGUMENT, "%s[%zu] has %zu elements, but weights[%zu] has %zu", what, i,
                           arrays[i].count, i, entry->size);
        if (entry->gradient == arrays[i].data && entry->gradient_type == arrays[i].type)
            continue;
        entry->gradient = arrays[i].data;
        entry->gradient_type = arrays[i].type;
        LS_TRY(table->device->upload(table->device, ls_operand_at(table->entries, i * sizeof *entry), entry,
                                     sizeof *entry));
    }
    return LS_OK;
}

/* Leaves what `op` finds for each of the table's gradients in `measured`. */
static ls_status measure(ls_optimizer *optimizer, const ls_op *op, size_t item_size) {
    ls_device *device = optimizer->table.device;
    size_t bytes = optimizer->table.count * item_size;
    LS_TRY(device->clear(device, optimizer->measures, bytes));
    LS_TRY(ls_tensor_table_launch(&optimizer->table, op, NULL, (ls_stage){.out = optimizer->measures}));
    return device->download(device, optimizer->measured, optimizer->measures, bytes);
}

static ls_status take_rates(ls_optimizer *optimizer, const ls_optimizer_rates *rates) {
    if (!(rates->rescale >= 0 && rates->rescale <= 1e30))
        return ls_fail(LS_ERR_ARGUMENT, "the rescaling is %.10g; it must be from 0 to 1e+30", rates->rescale);
    for (size_t i = 0; i < optimizer->table.count; i++) {
        optimizer->descent.rates[i] =
            (ls_tensor_rates){rates->learning_rates ? rates->learning_rates[i] : rates->learning_rate,
                              rates->weight_decays ? rates->weight_decays[i] : rates->weight_decay};
        if (ls_tensor_rates_check(optimizer->descent.rates[i]) != LS_OK)
            return ls_fail(LS_ERR_ARGUMENT, "weights[%zu]: %s", i, ls_last_error());
    }
    float rescale = (float)rates->rescale;
    return optimizer->table.device->upload(optimizer->table.device, optimizer->rescale, &rescale,
                                           sizeof rescale);
}

/* A pass of its own, since an update cannot be undone. */
static ls_status check_gradients(ls_optimizer *optimizer, double rescale) {
    LS_TRY(measure(optimizer, &ls_op_largest, sizeof(uint32_t)));
    const uint32_t *largest = optimizer->measured;
    for (size_t i = 0; i < optimizer->table.count; i++) {
        if (largest[i] >= LS_INFINITY_BITS)
            return ls_fail(LS_ERR_NUMERIC, "gradients[%zu] is not finite", i);
        double rescaled = ls_float_from_bits(largest[i]) * rescale;
        if (rescaled >= MAX_GRADIENT)
            return ls_fail(LS_ERR_NUMERIC, "gradients[%zu] reaches %.3g once rescaled; the limit is 2^56", i,
                           rescaled);
    }
    return LS_OK;
}

static ls_status step(ls_optimizer *optimizer, const ls_float_array *gradients, size_t count,
                      const ls_optimizer_rates *given) {
    ls_optimizer_rates rates = default_rates;
    LS_TRY(ls_options_read(&rates, sizeof rates, given, "ls_optimizer_rates"));
    LS_TRY(take_rates(optimizer, &rates));
    LS_TRY(take_arrays(optimizer, gradients, count, "gradients"));
    for (size_t i = 0; i < count; i++)
        LS_TRY(check_apart_from_weights(optimizer, extent_of(&gradients[i], i)));
    LS_TRY(check_gradients(optimizer, rates.rescale));
    ls_update_settings settings = ls_update_rule_settings(&optimizer->rule, ++optimizer->updates, 1);
    return ls_descent_step(&optimizer->descent, &settings);
}

ls_status ls_optimizer_step(ls_optimizer *optimizer, const ls_float_array *gradients, size_t count,
                            const ls_optimizer_rates *rates) {
    LS_REQUIRE(optimizer && gradients && rates);
    fenv_t callers = ls_float_env_enter();
    return finish_call(optimizer, &callers, step(optimizer, gradients, count, rates));
}

static ls_status sum_squares(ls_optimizer *optimizer, const ls_float_array *arrays, size_t count,
                             double *each, double *total) {
    LS_TRY(take_arrays(optimizer, arrays, count, "arrays"));
    LS_TRY(measure(optimizer, &ls_op_sum_squares, sizeof(ls_total)));
    const ls_total *squares = optimizer->measured;
    ls_total all = {0};
    for (size_t i = 0; i < count; i++) {
        ls_total_merge(&all, &squares[i]);
        if (each)
            each[i] = ls_total_value(&squares[i]);
    }
    if (total)
        *total = ls_total_value(&all);
    return LS_OK;
}

ls_status ls_optimizer_sum_squares(ls_optimizer *optimizer, const ls_float_array *arrays, size_t count,
                                   double *each, double *total) {
    LS_REQUIRE(optimizer && arrays);
    fenv_t callers = ls_float_env_enter();
    return finish_call(optimizer, &callers, sum_squares(optimizer, arrays, count, each, total));
}

static ls_status all_finite(ls_optimizer *optimizer, const ls_float_array *arrays, size_t count,
                            bool *finite) {
    LS_TRY(take_arrays(optimizer, arrays, count, "arrays"));
    LS_TRY(measure(optimizer, &ls_op_largest, sizeof(uint32_t)));
    const uint32_t *largest = optimizer->measured;
    *finite = true;
    for (size_t i = 0; i < count; i++)
        *finite &= largest[i] < LS_INFINITY_BITS;
    return LS_OK;
}

ls_status ls_optimizer_all_finite(ls_optimizer *optimizer, const ls_float_array *arrays, size_t count,
                                  bool *finite) {
    LS_REQUIRE(optimizer && arrays && finite);
    fenv_t callers = ls_float_env_enter();
    return finish_call(optimizer, &callers, all_finite(optimizer, arrays, count, finite));
}
