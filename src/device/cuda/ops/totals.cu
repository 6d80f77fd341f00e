/* Exact sums are integers, so atomic additions may arrive in any order. */
#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/totals.h"

/* Each block first makes a total of its own, in shared memory. */
LS_KERNEL(add_terms_to_total, ls_total_sum, 256) {
    const unsigned words = sizeof(ls_total) / sizeof(int64_t);
    int64_t *own = (int64_t *)ls_shared();
    if (ls_thread() < words)
        own[ls_thread()] = 0;
    ls_barrier();
    if (ls_grid_thread() < a->count)
        add_to_total((ls_total *)own, a->terms[ls_grid_thread()]);
    ls_barrier();
    if (ls_thread() < words)
        ls_atomic_add_64((int64_t *)a->total + ls_thread(), own[ls_thread()]);
}

LS_KERNEL(move_sums, ls_sums_move, 256) {
    size_t i = ls_grid_thread();
    if (i < a->count && a->from[i]) {
        a->to[i] += a->from[i];
        a->from[i] = 0;
    }
}

LS_DEVICE int32_t start_of_group(const ls_lookup_sum *a, size_t group) {
    size_t sample = LS_MIN(group * a->group_size, a->samples);
    return a->offsets ? a->offsets[sample] : (int32_t)sample;
}

/* A thread for each row. */
LS_KERNEL(link_equal_indices, ls_lookup_sum, 256) {
    if (ls_grid_thread() >= a->rows)
        return;
    int32_t row = (int32_t)ls_grid_thread(), index = a->indices[row], before = row - 1, after = row + 1;
    size_t group =
        (a->offsets ? sample_of_token(a->offsets, (unsigned)a->samples, row) : (size_t)row) / a->group_size;
    int32_t begin = start_of_group(a, group), end = start_of_group(a, group + 1);
    while (before >= begin && a->indices[before] != index)
        before--;
    while (after < end && a->indices[after] != index)
        after++;
    ls_index_link link = {after < end ? after : -1, before < begin ? begin : -1};
    a->links[row] = link;
}

/* A thread for each element of dy. The first row of a group to have an index makes what the product of the
 * group's one-hot indices and dy holds for it, blocks included. */
LS_KERNEL(sum_equal_rows, ls_lookup_sum, 256) {
    size_t row = ls_grid_thread() / a->width, column = ls_grid_thread() % a->width;
    if (row >= a->rows || a->links[row].group_start < 0 || a->indices[row] == a->padding_row)
        return;
    int32_t start = a->links[row].group_start;
    float sum = 0;
    for (int32_t at = (int32_t)row; at >= 0;) {
        float chain = 0;
        for (int32_t block = (at - start) / LS_BLOCK; at >= 0 && (at - start) / LS_BLOCK == block;
             at = a->links[at].next)
            chain += a->dy[at * a->width + column];
        sum += chain;
    }
    size_t slot = (size_t)(a->slots ? a->slots[a->indices[row]] : a->indices[row]);
    contribute(a->sums + slot * a->width + column, a->largest, sum, a->grid);
}
