#include "runtime/weights.h"

#include "graph/ops.h"
#include "graph/ops/pack.h"
#include "graph/precision.h"
#include "kernels/product.h"

ls_status ls_launch_on_weight(ls_device *device, const ls_pass *pass, const ls_op *op,
                              const ls_weight *weight, size_t height, ls_stage stage) {
    ls_node node = {.op = op,
                    .attr = {.precision = weight->precision,
                             .momentum = weight->momentum,
                             .sweep.window = {.height = weight->parameter->filter_height,
                                              .width = weight->parameter->filter_width}},
                    .type = {LS_ROWS_FIXED, LS_F32, height, weight->parameter->width}};
    stage.node = &node;
    return device->launch(device, &(ls_launch){.stages = &stage, .count = 1, .pass = pass});
}

/* Absent if the view is kept in fewer than 32 bits. */
static ls_operand wide_view(const ls_weight *weight, ls_view view) {
    bool compact = view < LS_COUNT(weight->types) && weight->types[view] != LS_FLOAT32;
    return compact ? (ls_operand){0} : weight->views[view];
}

static ls_status pack_compact_views(ls_device *device, const ls_weight *weight, ls_operand values) {
    static const ls_view inputs[] = {LS_VIEW_PACKED, LS_VIEW_PACKED_TRANSPOSED, LS_VIEW_VALUE};
    for (size_t i = 0; i < LS_COUNT(inputs); i++) {
        ls_node node = {.op = &ls_op_pack_compact,
                        .attr.weight_type = weight->types[inputs[i]],
                        .type = {LS_ROWS_FIXED, LS_F32, ls_parameter_height(weight->parameter),
                                 weight->parameter->width}};
        ls_stage stage = {.node = &node, .out = values};
        stage.in[i] = weight->views[inputs[i]];
        if (node.attr.weight_type != LS_FLOAT32)
            LS_TRY(device->launch(device, &(ls_launch){.stages = &stage, .count = 1}));
    }
    return LS_OK;
}

static ls_status pack_views(ls_device *device, const ls_weight *weight, ls_operand values, const ls_op *op,
                            ls_view plain, ls_view transposed) {
    ls_stage stage = {.in = {wide_view(weight, plain), wide_view(weight, transposed)}, .out = values};
    if (!stage.in[0].buffer && !stage.in[1].buffer)
        return LS_OK;
    return ls_launch_on_weight(device, NULL, op, weight, ls_parameter_height(weight->parameter), stage);
}

static ls_status pack_filters(ls_device *device, const ls_weight *weight, ls_operand values) {
    return pack_views(device, weight, values, &ls_op_pack_filters, LS_VIEW_FILTERS,
                      LS_VIEW_FILTERS_TRANSPOSED);
}

ls_status ls_weight_pack(ls_device *device, const ls_weight *weight, ls_operand values) {
    LS_TRY(pack_views(device, weight, values, &ls_op_pack, LS_VIEW_PACKED, LS_VIEW_PACKED_TRANSPOSED));
    LS_TRY(pack_compact_views(device, weight, values));
    return pack_filters(device, weight, values);
}

static size_t totals_bytes(const ls_parameter *parameter) {
    return (ls_parameter_size(parameter) + 1) * sizeof(ls_total);
}

static bool reads_token_ids(const ls_graph *graph, const ls_node *node) {
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        const ls_node *input = &graph->nodes[node->in[i]];
        if (input->op == &ls_op_input && input->attr.input == LS_INPUT_TOKEN_IDS)
            return true;
    }
    return false;
}

/* Finds which views of one parameter the graph's ops ask for, and how its gradient is kept. */
static void survey(const ls_graph *graph, size_t parameter, ls_weight *weight, bool wanted[LS_VIEW_COUNT]) {
    size_t token_lookups = 0;
    for (size_t v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            const ls_node *input = &graph->nodes[node->in[i]];
            if (input->op != &ls_op_parameter || input->attr.parameter != parameter)
                continue;
            ls_view view = node->op->views[i];
            wanted[view] = true;
            if (view < LS_COUNT(weight->types) &&
                (node->attr.weight_type != LS_FLOAT32 || (i == 1 && ls_takes_weight_type(node))))
                weight->types[view] = ls_view_type(graph, weight->parameter, view);
            weight->contributors += view == LS_VIEW_SUMS;
            if (view == LS_VIEW_TOTALS)
                weight->momentum = node->attr.momentum;
            token_lookups += view == LS_VIEW_SLOTS && reads_token_ids(graph, node);
        }
    }
    weight->direct = weight->contributors == 1 && wanted[LS_VIEW_GRADIENT];
    weight->sparse = wanted[LS_VIEW_SLOTS] = token_lookups > 0 && token_lookups == weight->contributors;
    if (weight->contributors)
        wanted[LS_VIEW_VALUE] = wanted[LS_VIEW_GRADIENT] = true;
}

static size_t packed_bytes(size_t k, size_t n, ls_float_type type) {
    return type == LS_FLOAT32 ? ls_packed_size(k, n) * sizeof(float)
                              : ls_compact_bytes((ls_compact){NULL, k, n, type});
}

size_t ls_view_bytes(const ls_weight *weight, ls_view view) {
    size_t height = ls_parameter_height(weight->parameter), width = weight->parameter->width;
    const ls_float_type *types = weight->types;
    const size_t bytes[LS_VIEW_COUNT] = {
        [LS_VIEW_VALUE] =
            height * width * (types[LS_VIEW_VALUE] == LS_FLOAT32 ? sizeof(float) : sizeof(uint16_t)),
        [LS_VIEW_PACKED] = packed_bytes(height, width, types[LS_VIEW_PACKED]),
        [LS_VIEW_PACKED_TRANSPOSED] = packed_bytes(width, height, types[LS_VIEW_PACKED_TRANSPOSED]),
        [LS_VIEW_SUMS] = height * width * sizeof(int64_t),
        [LS_VIEW_LARGEST] = sizeof(uint32_t),
        [LS_VIEW_GRADIENT] = height * width * sizeof(float),
        [LS_VIEW_SLOTS] = height * sizeof(int32_t),
        [LS_VIEW_FILTERS] = ls_packed_size(height, width) * sizeof(float),
        [LS_VIEW_FILTERS_TRANSPOSED] = ls_packed_size(width, height) * sizeof(float),
        [LS_VIEW_TOTALS] = totals_bytes(weight->parameter),
    };
    return bytes[view];
}

static ls_status allocate_views(ls_weights *weights, ls_device *device, ls_weight *weight,
                                const bool wanted[LS_VIEW_COUNT]) {
    for (ls_view view = 0; view < LS_VIEW_COUNT; view++) {
        bool dense = view == LS_VIEW_SUMS ? !weight->sparse && !weight->direct
                                          : view != LS_VIEW_GRADIENT || !weight->sparse;
        if (wanted[view] && !weight->views[view].buffer)
            LS_TRY(ls_heap_take(&weights->heap, device, ls_view_bytes(weight, view), dense,
                                &weight->views[view]));
    }
    return LS_OK;
}

typedef struct loader {
    ls_weights *weights;
    ls_device *device;
    ls_weight_source source;
    float *staging; /* room for the largest parameter, of which only what is used is ever touched */
} loader;

enum {
    KEPT_STAGING_BYTES = 64 << 20 /* more than any layer's matrix is likely to take */
};

/* Gives back the pages that a table of tokens touched, which would otherwise add to the peak. */
static ls_status renew_staging(loader *load, size_t bytes) {
    ls_free_pages(load->staging, bytes);
    load->staging = ls_alloc_pages(bytes, true);
    return load->staging ? LS_OK : ls_fail_nomem();
}

static ls_status fill(const loader *load, size_t index, bool has_values) {
    ls_device *device = load->device;
    const ls_weight *weight = &load->weights->list[index];
    size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
    LS_TRY(load->source.read(load->source.user, index, load->staging));
    if (!has_values && wide_view(weight, LS_VIEW_VALUE).buffer)
        LS_TRY(device->upload(device, weight->views[LS_VIEW_VALUE], load->staging, bytes));
    ls_buffer *staged;
    LS_TRY(device->adopt(device, &staged, load->staging, bytes));
    ls_status status = ls_weight_pack(device, weight, (ls_operand){staged, 0});
    ls_buffer_free(staged);
    return status;
}

static ls_status load_weight(const loader *load, const ls_graph *graph, size_t index) {
    ls_weights *weights = load->weights;
    ls_weight *weight = &weights->list[index];
    weight->parameter = &graph->parameters[index];
    weight->precision = graph->precision == LS_INT8 ? LS_FLOAT32 : graph->precision;
    weight->views[LS_VIEW_LARGEST] = ls_operand_at(weights->largest, index * sizeof(uint32_t));
    bool wanted[LS_VIEW_COUNT] = {false};
    survey(graph, index, weight, wanted);

    /* A table that is only read stays in its file, so that start-up pays for no row that is not used. */
    bool only_read =
        wanted[LS_VIEW_VALUE] && !weight->contributors && weight->parameter->role == LS_ROLE_MATRIX;
    const float *mapped = only_read && load->source.view ? load->source.view(load->source.user, index) : NULL;
    if (mapped)
        LS_TRY(ls_heap_adopt(&weights->heap, load->device, mapped,
                             ls_parameter_size(weight->parameter) * sizeof(float),
                             &weight->views[LS_VIEW_VALUE]));
    LS_TRY(allocate_views(weights, load->device, weight, wanted));
    /* Packing from the file would leave all of its pages resident, beside a copy that is meant to be small.
     */
    bool compact =
        weight->types[LS_VIEW_PACKED] != LS_FLOAT32 || weight->types[LS_VIEW_PACKED_TRANSPOSED] != LS_FLOAT32;
    return mapped && !compact ? ls_weight_pack(load->device, weight, weight->views[LS_VIEW_VALUE])
                              : fill(load, index, mapped != NULL);
}

ls_status ls_weights_load(ls_weights *weights, ls_device *device, const ls_graph *graph,
                          ls_weight_source source) {
    size_t count = graph->parameter_count, staging_bytes = 0;
    *weights = (ls_weights){.list = ls_alloc(count, sizeof *weights->list), .count = count};
    if (!weights->list)
        return ls_fail_nomem();
    LS_TRY(ls_heap_take(&weights->heap, device, count * sizeof(uint32_t), true, &weights->largest));
    for (size_t i = 0; i < count; i++)
        staging_bytes = LS_MAX(staging_bytes, ls_parameter_size(&graph->parameters[i]) * sizeof(float));
    loader load = {weights, device, source, ls_alloc_pages(staging_bytes, true)};
    ls_status status = load.staging ? LS_OK : ls_fail_nomem();
    for (size_t i = 0; i < count && status == LS_OK; i++) {
        status = load_weight(&load, graph, i);
        if (status == LS_OK && ls_parameter_size(&graph->parameters[i]) * sizeof(float) > KEPT_STAGING_BYTES)
            status = renew_staging(&load, staging_bytes);
    }
    ls_free_pages(load.staging, staging_bytes);
    return status;
}

ls_status ls_weights_begin_attempt(const ls_weights *weights, ls_device *device) {
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++)
        if (weight->views[LS_VIEW_TOTALS].buffer)
            LS_TRY(device->clear(device, weight->views[LS_VIEW_TOTALS], totals_bytes(weight->parameter)));
    return device->clear(device, weights->largest, weights->count * sizeof(uint32_t));
}

ls_status ls_weights_finish_update(const ls_weights *weights, ls_device *device) {
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++) {
        ls_operand values = weight->views[LS_VIEW_VALUE], totals = weight->views[LS_VIEW_TOTALS];
        if (weight->contributors)
            LS_TRY(pack_filters(device, weight, values));
        if (totals.buffer && !weight->parameter->frozen[0])
            LS_TRY(ls_launch_on_weight(device, NULL, &ls_op_update_statistic, weight,
                                       ls_parameter_height(weight->parameter),
                                       (ls_stage){.in = {totals}, .out = values}));
    }
    return LS_OK;
}

void ls_weights_release(ls_weights *weights) {
    ls_heap_release(&weights->heap);
    ls_free(weights->list);
    *weights = (ls_weights){0};
}
