#include "data/shares.h"

static size_t tokens_before(const ls_samples *batch, size_t sample) {
    return batch->offsets[sample] + (batch->sources.count ? batch->source_offsets[sample] : 0);
}

/* Gives each rank in turn as many groups as fit in `most` tokens. Returns whether none are left over. */
static bool fill(const ls_samples *batch, size_t unit, size_t ranks, size_t most, size_t *cuts) {
    for (size_t rank = 0; rank < ranks; rank++) {
        size_t end = cuts[rank], limit = tokens_before(batch, end) + most;
        while (end < batch->count) {
            size_t next = end + ls_samples_chunk(batch, end, (ls_chunk_limits){.unit = unit}).samples;
            if (tokens_before(batch, next) > limit)
                break;
            end = next;
        }
        cuts[rank + 1] = end;
    }
    return cuts[ranks] == batch->count;
}

void ls_samples_divide(const ls_samples *batch, size_t unit, size_t ranks, size_t *cuts) {
    cuts[0] = 0;
    cuts[ranks] = batch->count;
    if (ranks == 1)
        return;
    size_t enough = tokens_before(batch, batch->count), least = enough / ranks;
    while (least < enough) {
        size_t middle = (least + enough) / 2;
        if (fill(batch, unit, ranks, middle, cuts))
            enough = middle;
        else
            least = middle + 1;
    }
    fill(batch, unit, ranks, enough, cuts);
}
