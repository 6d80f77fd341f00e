/* Kernels over a table of tensors: rounding the sums, norms, the optimizers, and packing. */
#include "device/cuda/ops/maths.h"

#include "device/cuda/core/tables.h"
#include "kernels/simd/update_rules.h"

/* Packing. A tile passes through shared memory, so that both copies are written in whole lines. */

LS_DEVICE size_t packed_index(size_t k, size_t n, size_t term, size_t column) {
    size_t start = term / LS_BLOCK * LS_BLOCK, depth = LS_MIN(k - start, (size_t)LS_BLOCK);
    return start * ls_round_up(n, LS_LANES) + column / LS_LANES * LS_LANES * depth +
           (term - start) * LS_LANES + column % LS_LANES;
}

LS_DEVICE void pack_tile(const ls_pack_arguments *p, size_t top, size_t left, size_t end_row) {
    float(*tile)[LS_PACK_TILE + 1] = (float(*)[LS_PACK_TILE + 1]) ls_shared();
    const unsigned lane = ls_lane(), warps = 256 / LS_WARP;
    LS_UNROLLED
    for (unsigned j = 0; j < LS_PACK_TILE; j += warps) {
        unsigned i = j + ls_thread() / LS_WARP;
        bool inside = top + i < end_row && left + lane < p->width;
        tile[i][lane] =
            inside ? round_to(p->values[(top + i) * p->values_row + left + lane], p->precision) : 0;
    }
    ls_barrier();
    for (unsigned i = ls_thread() / LS_WARP; i < LS_PACK_TILE; i += warps) {
        if (p->packed && top + i < end_row && left + lane < ls_round_up(p->width, LS_LANES))
            p->packed[packed_index(p->height, p->width, top + i, left + lane)] = tile[i][lane];
        if (p->transposed && left + i < p->width && top + lane < ls_round_up(end_row, LS_LANES))
            p->transposed[packed_index(p->width, p->height, left + i, top + lane)] = tile[lane][i];
    }
    ls_barrier();
}

LS_KERNEL(pack_matrix, ls_pack_arguments, 256) {
    const unsigned across = (unsigned)ls_ceil_div(a->width, LS_PACK_TILE);
    pack_tile(a, (size_t)(ls_block_x() / across) * LS_PACK_TILE,
              (size_t)(ls_block_x() % across) * LS_PACK_TILE, a->height);
}

/* A block's share of the table: those rows that start within a range of the visited elements. */

typedef struct share {
    const ls_table_entry *entry, *end;
    size_t first, stop;
} share;

LS_DEVICE share share_of(const ls_table_arguments *t) {
    const ls_table_entry *last = t->entries + t->count - 1;
    size_t each = ls_ceil_div(last->start + ls_entry_visited(last) - t->entries->start, ls_blocks_x());
    size_t first = t->entries->start + each * ls_block_x(), low = 0, high = t->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (t->entries[middle].start <= first)
            low = middle;
        else
            high = middle;
    }
    share own = {t->entries + low, last + 1, first, first + each};
    return own;
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument
#define EACH_ENTRY(own, table)                                                                               \
    for (share own = share_of(table); (own).entry < (own).end && (own).entry->start < (own).stop;            \
         (own).entry++)
// NOLINTEND(bugprone-macro-parentheses)

/* Rows are counted in bands of `band`. */
LS_DEVICE size_t row_at(const ls_table_entry *entry, size_t element, size_t band) {
    size_t visited = ls_entry_visited(entry);
    if (element <= entry->start || visited == 0)
        return entry->skipped_rows;
    size_t row = ls_round_up(ls_ceil_div(element - entry->start, entry->width), band);
    return entry->skipped_rows + LS_MIN(row, ls_ceil_div(visited, entry->width));
}

LS_DEVICE ls_range rows_of(share own, size_t band) {
    ls_range rows = {row_at(own.entry, own.first, band), row_at(own.entry, own.stop, band)};
    return rows;
}

/* Empty if the part is frozen. */
LS_DEVICE ls_range part_of(const ls_table_entry *entry, ls_range rows, unsigned part) {
    size_t start = part ? part * entry->part_height + entry->extra_rows : 0;
    size_t end = entry->frozen[part] ? 0 : (part + 1) * entry->part_height + entry->extra_rows;
    ls_range own = {LS_MAX(rows.begin, start), LS_MIN(rows.end, end)};
    return own;
}

LS_DEVICE int64_t slot_of(const ls_table_entry *entry, size_t row) {
    return entry->slots ? entry->slots[row] : (int64_t)row;
}

LS_DEVICE unsigned row_length(const ls_table_entry *entry, size_t row) {
    return (unsigned)LS_MIN(entry->width, entry->size - row * entry->width);
}

LS_DEVICE float widened(uint16_t narrow, ls_float_type type) {
    return type == LS_BFLOAT16 ? ls_from_bf16(narrow) : ls_from_f16(narrow);
}

LS_DEVICE float gradient_at(const ls_table_entry *entry, size_t at) {
    return entry->gradient_type == LS_FLOAT32
               ? ((const float *)entry->gradient)[at]
               : widened(((const uint16_t *)entry->gradient)[at], entry->gradient_type);
}

/* Each warp, or each half of one, takes rows in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument
#define EACH_ROW(row, rows, lanes)                                                                           \
    for (size_t row = (rows).begin + ls_thread() / (lanes); (row) < (rows).end;                              \
         (row) += ls_threads() / (lanes))
// NOLINTEND(bugprone-macro-parentheses)

LS_KERNEL(finish_sums, ls_table_arguments, 256) {
    EACH_ENTRY(own, a) {
        const ls_table_entry *entry = own.entry;
        if (a->skips_direct && entry->direct)
            continue;
        const ls_range rows = rows_of(own, 1);
        EACH_ROW(row, rows, LS_WARP) {
            const int64_t slot = slot_of(entry, row);
            for (size_t i = ls_lane(); slot >= 0 && i < entry->width; i += LS_WARP) {
                size_t at = (size_t)slot * entry->width + i;
                ((float *)entry->gradient)[at] = (float)entry->sums[at] * a->unit;
                entry->sums[at] = 0;
            }
        }
    }
}

LS_KERNEL(sum_squares, ls_table_arguments, 256) {
    EACH_ENTRY(own, a) {
        const ls_table_entry *entry = own.entry;
        const ls_range all = rows_of(own, 1);
        for (unsigned part = 0; part < LS_MAX_PARTS; part++) {
            const ls_range rows = part_of(entry, all, part);
            EACH_ROW(row, rows, LS_LANES) {
                const int64_t slot = slot_of(entry, row);
                if (slot < 0)
                    continue;
                const unsigned length = row_length(entry, row);
                float lane = 0;
                if (entry->gradient_type == LS_FLOAT32) {
                    const float *x = (const float *)entry->gradient + (size_t)slot * entry->width;
                    LS_EACH_IN_LANE(i, length) {
                        lane = fmaf(x[i], x[i], lane);
                    }
                } else {
                    LS_EACH_IN_LANE(i, length) {
                        float x = gradient_at(entry, (size_t)slot * entry->width + i);
                        lane = fmaf(x, x, lane);
                    }
                }
                lane = lanes_sum(lane);
                if (ls_thread() % LS_LANES == 0)
                    add_to_total((ls_total *)a->out + entry->first_tensor + part, lane);
            }
        }
    }
}

LS_KERNEL(find_largest, ls_table_arguments, 256) {
    EACH_ENTRY(own, a) {
        const ls_table_entry *entry = own.entry;
        const ls_range all = rows_of(own, 1);
        for (unsigned part = 0; part < LS_MAX_PARTS; part++) {
            const ls_range rows = part_of(entry, all, part);
            uint32_t peak = 0;
            EACH_ROW(row, rows, LS_WARP) {
                const int64_t slot = slot_of(entry, row);
                for (unsigned i = ls_lane(); slot >= 0 && i < row_length(entry, row); i += LS_WARP)
                    peak = LS_MAX(peak, ls_float_bits(gradient_at(entry, (size_t)slot * entry->width + i)) &
                                            INT32_MAX);
            }
            uint32_t *largest = (uint32_t *)a->out + entry->first_tensor + part;
            if (peak && peak > *largest)
                ls_atomic_max(largest, peak);
        }
    }
}

/* A thread for each word of a total, in each of several sets of tensors. */
LS_KERNEL(clip_factor, ls_clip_arguments, 256) {
    const unsigned words = sizeof(ls_total) / sizeof(int64_t), word = ls_thread() % LS_LANES;
    int64_t *total = (int64_t *)ls_shared(), sum = 0;
    if (ls_thread() < words)
        total[word] = 0;
    ls_barrier();
    for (size_t i = ls_thread() / LS_LANES; word < words && i < a->count; i += ls_threads() / LS_LANES)
        sum += ((const int64_t *)(a->squares + i))[word];
    if (sum)
        ls_atomic_add_64(&total[word], sum);
    ls_barrier();
    if (ls_thread() == 0)
        ls_clip_factor(a->out, (const ls_total *)total, a->limit);
}

/* The optimizers. An element is brought into registers, where the CPU's own rules work on it. */

typedef struct element {
    float weight, gradient, states[LS_MAX_STATES];
} element;

/* How one row is updated. */
typedef struct row_rule {
    ls_update_kind kind;
    ls_update_step step;
    bool has_states, only_shrinks;
    int64_t slot;
} row_rule;

/* As on the CPU, a row that has never had a gradient touches no state that must stay +0. */
LS_DEVICE row_rule rule_of(const ls_table_entry *entry, size_t row, ls_update_kind kind,
                           ls_update_step step) {
    row_rule rule = {kind, step, entry->states[0] != NULL, false, slot_of(entry, row)};
    if (rule.slot < 0)
        rule.step.rescale = 0;
    if (rule.slot == LS_SLOT_UNUSED || (rule.slot < 0 && !rule.has_states)) {
        rule.only_shrinks = !(step.weight_decay > 0);
        rule.has_states = rule.has_states && !rule.only_shrinks && ls_update_couples_decay(kind);
    }
    return rule;
}

LS_DEVICE element read_element(const ls_table_entry *entry, const row_rule *rule, size_t row, unsigned i) {
    const size_t at = row * entry->width + i;
    element e = {entry->values ? entry->values[at] : widened(entry->narrow[at], entry->narrow_type),
                 rule->slot < 0 ? 0 : gradient_at(entry, (size_t)rule->slot * entry->width + i),
                 {rule->has_states ? entry->states[0][at] : 0,
                  rule->has_states && entry->states[1] ? entry->states[1][at] : 0}};
    return e;
}

LS_DEVICE ls_update_span span_of(element *e, bool has_states) {
    ls_update_span span = {&e->weight, {has_states ? &e->states[0] : NULL, &e->states[1]}, &e->gradient, 1};
    return span;
}

LS_DEVICE element updated(element e, const row_rule *rule) {
    const ls_update_span with_states = span_of(&e, true), without = span_of(&e, false);
    if (rule->only_shrinks)
        e.weight *= rule->step.shrink;
    else if (rule->kind == LS_UPDATE_ADAM || rule->kind == LS_UPDATE_ADAMW)
        adam_vector(&with_states, &rule->step, 0, LS_LANES);
    else if (rule->kind == LS_UPDATE_LAMB && rule->has_states)
        lamb_vector(&with_states, &rule->step, 0, LS_LANES);
    else if (rule->kind == LS_UPDATE_LAMB)
        lamb_vector(&without, &rule->step, 0, LS_LANES);
    else if (rule->has_states)
        sgd_vector(&with_states, &rule->step, 0, LS_LANES);
    else
        sgd_vector(&without, &rule->step, 0, LS_LANES);
    return e;
}

LS_DEVICE void write_states(const ls_table_entry *entry, const row_rule *rule, size_t at, element e) {
    if (rule->has_states)
        entry->states[0][at] = e.states[0];
    if (rule->has_states && entry->states[1])
        entry->states[1][at] = e.states[1];
}

LS_DEVICE void update_row(const ls_table_entry *entry, const row_rule *rule, size_t row) {
    for (unsigned i = ls_lane(); i < row_length(entry, row); i += LS_WARP) {
        const size_t at = row * entry->width + i;
        const element e = updated(read_element(entry, rule, row, i), rule);
        write_states(entry, rule, at, e);
        if (entry->values)
            entry->values[at] = e.weight;
        if (entry->narrow)
            entry->narrow[at] =
                entry->narrow_type == LS_BFLOAT16 ? ls_to_bf16(e.weight) : ls_to_f16(e.weight);
    }
}

/* The usual row, four elements at a time, which keeps enough reads in flight to use the memory's bandwidth.
 */
LS_DEVICE bool update_row_by_adam(const ls_table_entry *entry, const row_rule *rule, size_t row) {
    if ((rule->kind != LS_UPDATE_ADAM && rule->kind != LS_UPDATE_ADAMW) || rule->slot < 0 || entry->narrow ||
        entry->gradient_type != LS_FLOAT32)
        return false;
    const size_t at = row * entry->width, length = row_length(entry, row);
    const float *gradient = (const float *)entry->gradient + (size_t)rule->slot * entry->width;
    float *weights = entry->values + at, *means = entry->states[0] + at, *variances = entry->states[1] + at;
    if (((uintptr_t)gradient | (uintptr_t)weights | (uintptr_t)means | (uintptr_t)variances |
         length * sizeof(float)) %
        sizeof(ls_float4))
        return false;
    for (unsigned i = 4 * ls_lane(); i < length; i += 4 * LS_WARP) {
        ls_float4 w = ls_load4(weights + i), g = ls_load4(gradient + i), m = ls_load4(means + i),
                  v = ls_load4(variances + i);
        const ls_update_span spans[] = {{&w.x, {&m.x, &v.x}, &g.x, 1},
                                        {&w.y, {&m.y, &v.y}, &g.y, 1},
                                        {&w.z, {&m.z, &v.z}, &g.z, 1},
                                        {&w.w, {&m.w, &v.w}, &g.w, 1}};
        adam_vector(&spans[0], &rule->step, 0, LS_LANES);
        adam_vector(&spans[1], &rule->step, 0, LS_LANES);
        adam_vector(&spans[2], &rule->step, 0, LS_LANES);
        adam_vector(&spans[3], &rule->step, 0, LS_LANES);
        ls_store4(weights + i, w);
        ls_store4(means + i, m);
        ls_store4(variances + i, v);
    }
    return true;
}

LS_RESIDENT_KERNEL(update_tensors, ls_table_arguments, 256, 3) {
    EACH_ENTRY(own, a) {
        const ls_range all = rows_of(own, 1);
        for (unsigned part = 0; part < LS_MAX_PARTS; part++) {
            const ls_range rows = part_of(own.entry, all, part);
            const size_t tensor = own.entry->first_tensor + part;
            if (rows.begin >= rows.end)
                continue;
            const ls_update_step step = ls_update_step_of(a->settings, a->rates[tensor], *a->rescale,
                                                          a->ratios ? a->ratios[tensor] : 1);
            EACH_ROW(row, rows, LS_WARP) {
                const row_rule rule = rule_of(own.entry, row, a->settings->kind, step);
                if (!update_row_by_adam(own.entry, &rule, row))
                    update_row(own.entry, &rule, row);
            }
        }
    }
}

LS_KERNEL(repack_tensors, ls_table_arguments, 256) {
    if (!a->settings->repack)
        return;
    EACH_ENTRY(own, a) {
        const ls_table_entry *entry = own.entry;
        if (!entry->packed && !entry->transposed)
            continue;
        const ls_pack_arguments copies = {entry->values,     entry->width,  entry->size / entry->width,
                                          entry->width,      entry->packed, entry->transposed,
                                          entry->packed_type};
        const ls_range rows = rows_of(own, LS_PACK_TILE);
        for (size_t top = rows.begin; top < rows.end; top += LS_PACK_TILE)
            for (size_t left = 0; left < entry->width; left += LS_PACK_TILE)
                pack_tile(&copies, top, left, rows.end);
    }
}

LS_DEVICE void measure_row(const ls_table_entry *entry, row_rule rule, size_t row, ls_trust_totals *totals) {
    rule.has_states = rule.kind == LS_UPDATE_LAMB && rule.slot != LS_SLOT_UNUSED && entry->states[0];
    float weights = 0, directions = 0;
    LS_EACH_IN_LANE(i, row_length(entry, row)) {
        element e = read_element(entry, &rule, row, i);
        const ls_update_span span = span_of(&e, true);
        float direction = rescaled_gradient(&span, &rule.step, 0, LS_LANES), normalised = 0;
        if (rule.has_states)
            normalised = advance_moments(&span, &rule.step, clipped_gradient(&span, &rule.step, 0, LS_LANES),
                                         0, LS_LANES);
        if (rule.kind == LS_UPDATE_LAMB)
            direction = lamb_direction(normalised, e.weight, &rule.step);
        write_states(entry, &rule, row * entry->width + i, e);
        weights = fmaf(e.weight, e.weight, weights);
        directions = fmaf(direction, direction, directions);
    }
    weights = lanes_sum(weights);
    directions = lanes_sum(directions);
    if (ls_thread() % LS_LANES == 0) {
        add_to_total(&totals->weights, weights);
        add_to_total(&totals->direction, directions);
    }
}

LS_KERNEL(trust_totals, ls_table_arguments, 256) {
    EACH_ENTRY(own, a) {
        const ls_range all = rows_of(own, 1);
        for (unsigned part = 0; part < LS_MAX_PARTS; part++) {
            const ls_range rows = part_of(own.entry, all, part);
            const size_t tensor = own.entry->first_tensor + part;
            if (rows.begin >= rows.end)
                continue;
            const ls_update_step step = ls_update_step_of(a->settings, a->rates[tensor], *a->rescale, 1);
            EACH_ROW(row, rows, LS_LANES) {
                measure_row(own.entry, rule_of(own.entry, row, a->settings->kind, step), row,
                            (ls_trust_totals *)a->out + tensor);
            }
        }
    }
}

LS_KERNEL(trust_ratios, ls_table_arguments, 256) {
    size_t i = ls_grid_thread();
    if (i < a->count)
        ((double *)a->out)[i] = ls_trust_ratio(a->settings, a->rates[i], &a->totals[i]);
}
