#include "device/cuda/ops/texts.h"

#include "device/cuda/ops/launchers.h"
#include "graph/ops/rotary.h"

ls_status ls_cuda_copy_rows(const ls_cuda_call *call, ls_row_copy copy) {
    return LS_CUDA_RUN(call, "copy_rows", ls_cuda_thread_each(copy.rows * copy.width), copy);
}

static ls_cuda_texts texts_of(const ls_cuda_call *call) {
    const ls_node *node = call->node;
    return (ls_cuda_texts){
        .in = {call->in[0], call->in[1], call->in[2]},
        .out = call->out,
        .rows = ls_row_count(call->pass, node->type),
        .width = node->type.width,
        .in_width = node->in_type[0].width,
        .offsets = ls_cuda_offsets(call, node->type.rows == LS_ROWS_SOURCE ? LS_ROWS_SOURCE : LS_ROWS_TOKEN),
        .samples = (unsigned)call->pass->samples,
        .padding_row = (int32_t)node->attr.padding_row,
        .poolings = node->attr.poolings};
}

static ls_status for_each_element(const ls_cuda_call *call, const char *kernel) {
    ls_cuda_texts texts = texts_of(call);
    return LS_CUDA_RUN(call, kernel, ls_cuda_thread_each(texts.rows * texts.width), texts);
}

static ls_status pick_rows(const ls_cuda_call *call, const int32_t *picks, int shift) {
    size_t width = call->node->type.width;
    return ls_cuda_copy_rows(
        call, (ls_row_copy){call->out, call->in[0], width, width, call->pass->samples, width, picks, shift});
}

ls_status ls_cuda_first_row(ls_cuda_call *call) {
    return pick_rows(call, call->offsets, 0);
}

ls_status ls_cuda_last_row(ls_cuda_call *call) {
    return pick_rows(call, call->offsets + 1, -1);
}

ls_status ls_cuda_first_row_grad(ls_cuda_call *call) {
    return for_each_element(call, "spread_first_rows");
}

ls_status ls_cuda_trigrams(ls_cuda_call *call) {
    return for_each_element(call, "make_trigrams");
}

ls_status ls_cuda_trigrams_grad(ls_cuda_call *call) {
    return for_each_element(call, "merge_trigrams");
}

ls_status ls_cuda_lstm_previous(ls_cuda_call *call) {
    return for_each_element(call, "previous_hidden");
}

ls_status ls_cuda_patch_tokens(ls_cuda_call *call) {
    return for_each_element(call, "make_patch_tokens");
}

ls_status ls_cuda_patch_tokens_grad(ls_cuda_call *call) {
    return ls_cuda_copy(call->device, call->out, call->in[0],
                        call->pass->samples * call->node->type.width * sizeof(float));
}

ls_status ls_cuda_position_ids(ls_cuda_call *call) {
    ls_cuda_texts texts = texts_of(call);
    ls_cuda_shape warp_each = {.x = texts.samples, .threads = 32};
    return LS_CUDA_RUN(call, "count_positions", warp_each, texts);
}

ls_status ls_cuda_rotary_table(ls_cuda_call *call) {
    size_t depth = call->node->type.width;
    ls_rotary_table table = {.positions = call->in[0], .rows = call->pass->tokens, .half = depth / 2};
    for (size_t first = 0; first < table.half; first += LS_ROTARY_PAIRS) {
        table.table = (float *)call->out + first;
        table.pairs = LS_MIN(table.half - first, (size_t)LS_ROTARY_PAIRS);
        for (size_t i = 0; i < table.pairs; i++)
            table.frequencies[i] = ls_rotary_frequency(&call->node->attr, first + i, depth);
        LS_TRY(LS_CUDA_RUN(call, "make_rotary_table", ls_cuda_thread_each(table.rows * table.pairs), table));
    }
    return LS_OK;
}

ls_status ls_cuda_pool(ls_cuda_call *call) {
    return for_each_element(call, "pool_tokens");
}

ls_status ls_cuda_pool_grad(ls_cuda_call *call) {
    ls_cuda_texts texts = texts_of(call);
    LS_TRY(ls_cuda_clear(call->device, call->out, texts.rows * texts.width * sizeof(float)));
    return LS_CUDA_RUN(call, "unpool_tokens", ls_cuda_thread_each(texts.samples * texts.width), texts);
}
