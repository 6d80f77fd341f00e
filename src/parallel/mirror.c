#include "parallel/mirror.h"

#include "device/cuda/gpus.h"
#include "graph/ops.h"
#include "graph/ops/reduce.h"
#include "graph/ops/similarity.h"

static bool is_summed(ls_view view) {
    return view == LS_VIEW_SUMS || view == LS_VIEW_TOTALS;
}

static bool is_only_read(ls_view view) {
    return !is_summed(view) && view != LS_VIEW_GRADIENT && view != LS_VIEW_LARGEST;
}

static ls_operand at_home(const ls_mirror *mirror, size_t parameter, ls_view view) {
    return mirror->home->weights->list[parameter].views[view];
}

static bool is_mirrored(const ls_mirror *mirror, size_t parameter, ls_view view) {
    return mirror->weights->list[parameter].views[view].buffer != at_home(mirror, parameter, view).buffer;
}

static ls_status add_view(ls_mirror *mirror, size_t parameter, ls_view view) {
    ls_weights *weights = mirror->weights;
    ls_weight *weight = &weights->list[parameter];
    size_t bytes = ls_view_bytes(weight, view);
    if (!weight->views[view].buffer || is_mirrored(mirror, parameter, view))
        return LS_OK;
    if (view == LS_VIEW_LARGEST) {
        weight->views[view] = ls_operand_at(weights->largest, parameter * bytes);
        return LS_OK;
    }
    if (is_summed(view))
        mirror->inbox_bytes = LS_MAX(mirror->inbox_bytes, bytes);
    return ls_heap_take(&weights->heap, mirror->device, bytes, true, &weight->views[view]);
}

ls_status ls_mirror_add(ls_mirror *mirror, const ls_graph *graph) {
    ls_weights *weights = mirror->weights;
    if (!mirror->largest) {
        if (!(mirror->largest = ls_alloc(2 * weights->count, sizeof *mirror->largest)))
            return ls_fail_nomem();
        LS_TRY(ls_heap_take(&weights->heap, mirror->device, weights->count * sizeof(uint32_t), true,
                            &weights->largest));
    }
    for (size_t v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        if (node->op == &ls_op_gather_rows || node->op == &ls_op_own_rows)
            mirror->row_bytes = node->in_type[0].width * sizeof(float);
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            if (graph->nodes[node->in[i]].op == &ls_op_parameter)
                LS_TRY(add_view(mirror, graph->nodes[node->in[i]].attr.parameter, node->op->views[i]));
    }
    return LS_OK;
}

void ls_mirror_release(ls_mirror *mirror) {
    ls_heap_release(&mirror->home_heap);
    ls_buffer_free(mirror->gathered);
    ls_free(mirror->largest);
    *mirror = (ls_mirror){0};
}

static ls_status copy_rows(const ls_mirror *mirror, ls_device *device, ls_operand to, ls_operand from,
                           ls_range samples) {
    size_t first = samples.begin * mirror->row_bytes;
    return ls_cuda_fetch(device, ls_operand_at(to, first), ls_operand_at(from, first),
                         (samples.end - samples.begin) * mirror->row_bytes);
}

static ls_status fetch_gathered(ls_mirror *mirror, ls_mirror_job job) {
    size_t bytes = job.samples.end * mirror->row_bytes;
    if (2 * bytes > mirror->gathered_bytes) {
        ls_buffer_free(mirror->gathered);
        mirror->gathered_bytes = 0;
        LS_TRY(mirror->device->allocate(mirror->device, &mirror->gathered, 2 * bytes, true));
        mirror->gathered_bytes = 2 * bytes;
    }
    mirror->batch_rows = (ls_operand){mirror->gathered, 0};
    mirror->batch_gradient = (ls_operand){mirror->gathered, bytes};
    return job.backward ? copy_rows(mirror, mirror->device, mirror->batch_gradient,
                                    mirror->home->batch_gradient, job.samples)
                        : LS_OK;
}

ls_status ls_mirror_fetch(ls_mirror *mirror, ls_mirror_job job) {
    for (size_t i = 0; i < mirror->weights->count; i++) {
        const ls_weight *weight = &mirror->weights->list[i];
        bool changes = weight->contributors || weight->views[LS_VIEW_TOTALS].buffer;
        for (ls_view view = 0; view < LS_VIEW_COUNT && (changes || !mirror->filled); view++)
            if (is_only_read(view) && is_mirrored(mirror, i, view))
                LS_TRY(ls_cuda_fetch(mirror->device, weight->views[view], at_home(mirror, i, view),
                                     ls_view_bytes(weight, view)));
    }
    mirror->filled = true;
    return mirror->row_bytes ? fetch_gathered(mirror, job) : LS_OK;
}

static ls_status add_to_home(ls_mirror *mirror, size_t parameter, ls_view view) {
    ls_device *home = mirror->home->device;
    const ls_weight *weight = &mirror->weights->list[parameter];
    size_t bytes = ls_view_bytes(weight, view);
    if (!mirror->inbox.buffer)
        LS_TRY(ls_heap_take(&mirror->home_heap, home, mirror->inbox_bytes, false, &mirror->inbox));
    LS_TRY(ls_cuda_fetch(home, mirror->inbox, weight->views[view], bytes));
    ls_node node = {.op = &ls_op_add_sums, .type = {LS_ROWS_FIXED, LS_OPAQUE, 1, bytes / sizeof(int64_t)}};
    ls_stage stage = {.node = &node, .in = {mirror->inbox}, .out = at_home(mirror, parameter, view)};
    return home->launch(home, &(ls_launch){.stages = &stage, .count = 1});
}

/* Its download also waits until the home has read all else. */
static ls_status raise_largest(const ls_mirror *mirror) {
    ls_device *home = mirror->home->device, *device = mirror->device;
    size_t count = mirror->weights->count, bytes = count * sizeof *mirror->largest;
    uint32_t *all = mirror->largest, *own = all + count;
    LS_TRY(home->download(home, all, mirror->home->weights->largest, bytes));
    LS_TRY(device->download(device, own, mirror->weights->largest, bytes));
    for (size_t i = 0; i < count; i++)
        all[i] = LS_MAX(all[i], own[i]);
    LS_TRY(home->upload(home, mirror->home->weights->largest, all, bytes));
    return device->clear(device, mirror->weights->largest, bytes);
}

static bool holds_sums(const ls_mirror *mirror, ls_mirror_job job, size_t parameter, ls_view view) {
    bool direct = job.whole_batch && mirror->weights->list[parameter].direct;
    return is_summed(view) && is_mirrored(mirror, parameter, view) && !(direct && view == LS_VIEW_SUMS);
}

ls_status ls_mirror_hand_over(ls_mirror *mirror, ls_mirror_job job) {
    ls_device *home = mirror->home->device;
    const ls_weights *weights = mirror->weights;
    if (!job.backward) {
        if (mirror->gathered)
            LS_TRY(copy_rows(mirror, home, mirror->home->batch_rows, mirror->batch_rows, job.samples));
        return ls_device_finish(home);
    }
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        if (job.whole_batch && weight->direct && is_mirrored(mirror, i, LS_VIEW_GRADIENT))
            LS_TRY(ls_cuda_fetch(home, at_home(mirror, i, LS_VIEW_GRADIENT), weight->views[LS_VIEW_GRADIENT],
                                 ls_view_bytes(weight, LS_VIEW_GRADIENT)));
        for (ls_view view = 0; view < LS_VIEW_COUNT; view++)
            if (holds_sums(mirror, job, i, view))
                LS_TRY(add_to_home(mirror, i, view));
    }
    LS_TRY(raise_largest(mirror));
    for (size_t i = 0; i < weights->count; i++)
        for (ls_view view = 0; view < LS_VIEW_COUNT; view++)
            if (holds_sums(mirror, job, i, view))
                LS_TRY(mirror->device->clear(mirror->device, weights->list[i].views[view],
                                             ls_view_bytes(&weights->list[i], view)));
    return LS_OK;
}
