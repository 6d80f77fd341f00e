/* Shows a caller the values of a frame as they are made. It only downloads, so the launches stay as they are.
 */
#include "check/names.h"
#include "graph/ops.h"
#include "runtime/layout.h"
#include "tasks/context.h"
#include "train/trainer.h"

#include <lockstep/inspect.h>
#include <stdio.h>

typedef struct watch {
    ls_observer base;
    ls_watcher *watcher;
    void *user;
    bool counts_samples; /* passes outside training do not know their place */
    uint64_t first_sample, next_sample;
    ls_value_name *names;
    size_t name_capacity;
    float *values;
    size_t value_capacity;
} watch;

static ls_status download(watch *w, ls_device *device, ls_operand from, size_t words) {
    LS_TRY(LS_RESERVE(w->values, w->value_capacity, words));
    return device->download(device, w->values, from, words * sizeof *w->values);
}

/* Ids are below 2^24, so they are exact as floats. */
static ls_status show_ids(watch *w, const ls_frame *frame, ls_value v, const char *name) {
    size_t rows = ls_row_count(&frame->pass, frame->plan->graph.nodes[v].type);
    if (rows == 0)
        return LS_OK;
    LS_TRY(download(w, frame->device, ls_frame_place(frame, v), rows));
    for (size_t i = 0; i < rows; i++) {
        int32_t id;
        memcpy(&id, &w->values[i], sizeof id);
        w->values[i] = (float)id;
    }
    return w->watcher(w->user, &(ls_seen_value){name, "tokenizer", w->first_sample, rows, 1, 1, w->values});
}

static ls_status begin_chunk(watch *w, const ls_frame *frame) {
    const ls_plan *plan = frame->plan;
    w->first_sample = w->counts_samples ? w->next_sample : frame->pass.first_sample;
    w->next_sample += frame->pass.samples;
    LS_TRY(LS_RESERVE(w->names, w->name_capacity, plan->graph.node_count));
    ls_name_values(w->names, plan);
    for (ls_value v = 1; v < plan->graph.node_count; v++) {
        const ls_node *node = &plan->graph.nodes[v];
        if (node->op != &ls_op_input || !plan->placements[v].stored)
            continue;
        if (node->attr.input == LS_INPUT_TOKEN_IDS || node->attr.input == LS_INPUT_SOURCE_IDS)
            LS_TRY(
                show_ids(w, frame, v, node->attr.input == LS_INPUT_TOKEN_IDS ? "input_ids" : "source_ids"));
    }
    return LS_OK;
}

/* Q, K and V are one product here, and three modules elsewhere. */
static ls_status show_value(watch *w, const ls_frame *frame, ls_value v, const char *ops) {
    ls_type type = frame->plan->graph.nodes[v].type;
    size_t rows = ls_row_count(&frame->pass, type);
    ls_value named = ls_value_named(w->names, frame->plan, v);
    if (!frame->plan->placements[v].stored || !named || type.dtype != LS_F32 || type.rows == LS_ROWS_FIXED ||
        rows * type.width == 0)
        return LS_OK;
    LS_TRY(download(w, frame->device, ls_frame_place(frame, v), rows * type.width));
    const ls_parameter *anchor = ls_value_anchor(w->names, frame->plan, named);
    bool stacked =
        w->names[named].is_module && anchor->parts > 1 && ls_parameter_height(anchor) == type.width;
    for (size_t part = 0; part < (stacked ? anchor->parts : 1); part++) {
        char name[LS_VALUE_NAME_SIZE];
        ls_spell_value(name, w->names, frame->plan, named, part);
        size_t width = stacked ? ls_part_height(anchor, part) : type.width;
        const float *data = w->values + (stacked ? ls_part_start(anchor, part) : 0);
        LS_TRY(
            w->watcher(w->user, &(ls_seen_value){name, ops, w->first_sample, rows, width, type.width, data}));
    }
    return LS_OK;
}

static ls_status look(ls_observer *observer, const ls_frame *frame, size_t done) {
    watch *w = (watch *)observer;
    if (done == 0)
        return begin_chunk(w, frame);
    const ls_plan_launch *launch = &frame->plan->launches[done - 1];
    char ops[LS_MAX_STAGES * 32] = "";
    for (size_t s = 0; s < launch->count; s++) {
        size_t used = strlen(ops);
        snprintf(ops + used, sizeof ops - used, "%s%s", s ? ", " : "",
                 frame->plan->graph.nodes[launch->stages[s]].op->name);
        /* What no later launch reads may have been overwritten already. */
        if (s + 1 == launch->count || frame->plan->placements[launch->stages[s]].last_use >= done)
            LS_TRY(show_value(w, frame, launch->stages[s], ops));
    }
    return LS_OK;
}

static void release(ls_observer *observer) {
    watch *w = (watch *)observer;
    ls_free(w->names);
    ls_free(w->values);
    ls_free(w);
}

static void stop_watching(ls_frame *frame) {
    if (frame->observer)
        frame->observer->release(frame->observer);
    frame->observer = NULL;
}

static ls_status start_watching(ls_frame *frame, const ls_layout *layout, watch wanted) {
    if (layout->ranks || ls_layout_is_piped(layout))
        return ls_fail(LS_ERR_UNSUPPORTED, "intermediate values cannot be read %s; they are the same without",
                       layout->ranks ? "among ranks" : "in a pipeline");
    watch *w = ls_alloc(1, sizeof *w);
    if (!w)
        return ls_fail_nomem();
    *w = wanted;
    w->base = (ls_observer){look, release};
    frame->observer = &w->base;
    return LS_OK;
}

ls_status ls_context_watch(ls_context *context, ls_watcher *watcher, void *user) {
    LS_REQUIRE(context);
    stop_watching(&context->frame);
    watch wanted = {.watcher = watcher, .user = user, .counts_samples = true};
    return watcher ? start_watching(&context->frame, &context->layout, wanted) : LS_OK;
}

/* A sparse table's gradient holds only the batch's rows. */
static ls_status download_gradient(watch *w, const ls_trainer *trainer, const ls_weight *weight) {
    ls_device *device = trainer->frame.device;
    size_t size = ls_parameter_size(weight->parameter), row_bytes = weight->parameter->width * sizeof(float);
    if (!weight->sparse)
        return download(w, device, weight->views[LS_VIEW_GRADIENT], size);
    LS_TRY(LS_RESERVE(w->values, w->value_capacity, size));
    memset(w->values, 0, size * sizeof *w->values);
    for (size_t row = 0; row < ls_parameter_height(weight->parameter); row++) {
        int32_t slot = trainer->gradients.slots[row];
        if (slot >= 0)
            LS_TRY(device->download(device, w->values + row * weight->parameter->width,
                                    ls_operand_at(weight->views[LS_VIEW_GRADIENT], (size_t)slot * row_bytes),
                                    row_bytes));
    }
    return LS_OK;
}

/* The op that adds to a parameter's sums; NULL if none does. */
static const char *summing_op(const ls_graph *graph, size_t parameter) {
    for (const ls_node *node = graph->nodes + 1; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            const ls_node *input = &graph->nodes[node->in[i]];
            if (node->op->views[i] == LS_VIEW_SUMS && input->op == &ls_op_parameter &&
                input->attr.parameter == parameter)
                return node->op->name;
        }
    return NULL;
}

static ls_status show_gradients(watch *w, const ls_trainer *trainer) {
    for (size_t i = trainer->weights.count; i-- > 0;) {
        const ls_weight *weight = &trainer->weights.list[i];
        const ls_parameter *p = weight->parameter;
        const char *op = summing_op(&trainer->plan.graph, i);
        if (!op || !weight->views[LS_VIEW_GRADIENT].buffer)
            continue;
        LS_TRY(download_gradient(w, trainer, weight));
        for (size_t part = 0; part < p->parts; part++) {
            char name[LS_VALUE_NAME_SIZE];
            snprintf(name, sizeof name, "%s.grad", p->names[part]);
            ls_seen_value value = {name,
                                   op,
                                   0,
                                   ls_part_height(p, part),
                                   p->width,
                                   p->width,
                                   w->values + ls_part_start(p, part) * p->width};
            if (!p->frozen[part])
                LS_TRY(w->watcher(w->user, &value));
        }
    }
    return LS_OK;
}

ls_status ls_trainer_watch_backward(ls_trainer *trainer, ls_watcher *watcher, void *user) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    LS_REQUIRE(watcher);
    LS_TRY(start_watching(&trainer->frame, &trainer->layout, (watch){.watcher = watcher, .user = user}));
    ls_status status = ls_trainer_backward(trainer);
    if (status == LS_OK)
        status = show_gradients((watch *)trainer->frame.observer, trainer);
    stop_watching(&trainer->frame);
    return status;
}
