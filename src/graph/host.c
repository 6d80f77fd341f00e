#include "graph/host.h"

#include <stdatomic.h>

enum {
    SCRATCH_ALIGNMENT = 128
};

ls_status ls_host_enlarge(ls_host *host, size_t bytes) {
    if (host->workspace && bytes <= host->workspace_size)
        return LS_OK;
    char *larger = ls_alloc_pages(bytes, true); /* first, so that a failure leaves room to clean up */
    if (!larger)
        return ls_fail_nomem();
    ls_host_release(host);
    host->workspace = larger;
    host->workspace_size = bytes;
    return LS_OK;
}

ls_status ls_host_reserve(ls_host *host, size_t shared_size, size_t thread_size) {
    host->shared_size = ls_round_up(shared_size, SCRATCH_ALIGNMENT);
    host->thread_size = ls_round_up(thread_size, SCRATCH_ALIGNMENT);
    size_t needed = host->shared_size + host->thread_size * ls_pool_threads(host->pool);
    return ls_host_enlarge(host, needed <= host->workspace_size ? needed : 2 * needed);
}

void ls_host_release(ls_host *host) {
    ls_free_pages(host->workspace, host->workspace_size);
    host->workspace = NULL;
    host->workspace_size = 0;
}

size_t ls_host_group_start(const ls_host *host, ls_rows rows, size_t group) {
    size_t sample = LS_MIN(group * host->pass->group_size, host->pass->samples);
    const int32_t *offsets = ls_host_offsets(host, rows);
    return offsets ? (size_t)offsets[sample] : sample;
}

ls_dropout_mask ls_host_mask(const ls_host *host, const ls_node *node, size_t sample, size_t stream) {
    float rate = node->attr.dropout_rate;
    return (ls_dropout_mask){
        .key = host->pass->dropout_key,
        .site = node->attr.dropout_site,
        .sample = (uint32_t)(host->pass->first_sample + sample),
        .stream = (uint32_t)stream,
        .threshold = ((uint32_t)(rate * 0x1p17F) + 1) / 2, /* the nearest 65,536th */
        .scale = 1 / (1 - rate),
    };
}

void ls_host_note_largest(void *largest, uint32_t bits) {
    _Atomic uint32_t *slot = largest;
    uint32_t seen = atomic_load(slot);
    while (seen < bits && !atomic_compare_exchange_weak(slot, &seen, bits)) {
    }
}
