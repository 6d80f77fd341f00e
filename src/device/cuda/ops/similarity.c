#include "device/cuda/ops/launchers.h"
#include "device/cuda/ops/losses.h"
#include "device/cuda/product.h"
#include "kernels/product.h"

/* in: x, targets and, for the gradient, dy */
ls_status ls_cuda_cosine_loss(ls_cuda_call *call) {
    ls_cuda_pairs pairs = {call->in[0], call->in[1], call->in[2], call->out, call->node->in_type[0].width};
    return LS_CUDA_RUN(call, "compare_pairs", ls_cuda_block_each(call->pass->samples / 2, pairs.width),
                       pairs);
}

static float *place_in_batch(const ls_cuda_call *call) {
    return (float *)call->in[1] + call->pass->first_sample * call->node->in_type[0].width;
}

static size_t chunk_bytes(const ls_cuda_call *call) {
    return call->pass->samples * call->node->in_type[0].width * sizeof(float);
}

ls_status ls_cuda_gather_rows(ls_cuda_call *call) {
    LS_TRY(ls_cuda_copy(call->device, place_in_batch(call), call->in[0], chunk_bytes(call)));
    return ls_cuda_clear(call->device, call->out, call->pass->samples * sizeof(float));
}

ls_status ls_cuda_own_rows(ls_cuda_call *call) {
    return ls_cuda_copy(call->device, call->out, place_in_batch(call), chunk_bytes(call));
}

static ls_status take_floats(const ls_cuda_call *call, float **floats, size_t count) {
    return ls_cuda_scratch(call->device, floats, count * sizeof(float));
}

/* Packs b, which is [k, n] or [n, k], as the product's right side. */
static ls_status pack_into(const ls_cuda_call *call, ls_cuda_product *product, const float *b, size_t b_row,
                           bool transposed) {
    float *packed;
    LS_TRY(take_floats(call, &packed, ls_packed_size(product->k, product->n)));
    product->b = packed;
    return ls_cuda_pack(call->device, packed, b, b_row, product->k, product->n, transposed, LS_FLOAT32);
}

static ls_status multiply(const ls_cuda_call *call, ls_cuda_product product, const float *b, size_t b_row,
                          bool transposed) {
    LS_TRY(pack_into(call, &product, b, b_row, transposed));
    return ls_cuda_multiply(call->device, &product);
}

ls_status ls_cuda_ranking_loss(ls_cuda_call *call) {
    size_t width = call->node->type.width, each = call->node->attr.columns, stride = each * width;
    size_t queries = call->node->type.height / each, documents = queries * (each - 1), own = stride - width;
    const float *x = call->in[0];
    float *dx = call->out, *rows; /* the documents, and then their gradient */
    ls_cuda_cosines c = {.documents = documents,
                         .scale = call->node->attr.limit,
                         .documents_each = each - 1,
                         .loss_scale = call->pass->loss_scale};
    LS_TRY(take_floats(call, &rows, documents * width));
    LS_TRY(take_floats(call, &c.cosines, queries * documents));
    LS_TRY(take_floats(call, &c.turned, queries * documents));
    LS_TRY(take_floats(call, &c.losses, queries));
    ls_cuda_product cosines = {queries, documents, width, x, stride, .c = c.cosines, .c_row = documents};
    ls_cuda_product of_queries = {queries, width, documents, c.cosines, documents, .c = dx, .c_row = stride};
    ls_cuda_product of_documents = {documents, width, queries, c.turned, queries, .c = rows, .c_row = width};

    LS_TRY(ls_cuda_copy_rows(call, (ls_row_copy){rows, x + width, own, stride, queries, .width = own}));
    LS_TRY(multiply(call, cosines, rows, width, true));
    LS_TRY(LS_CUDA_RUN(call, "rank_documents", ls_cuda_block_each(queries, documents), c));
    LS_TRY(multiply(call, of_queries, rows, width, false));
    LS_TRY(multiply(call, of_documents, x, stride, false));
    LS_TRY(ls_cuda_copy_rows(call, (ls_row_copy){dx + width, rows, stride, own, queries, .width = own}));
    return ls_cuda_make_total(call, call->in[1], c.losses, queries);
}

ls_status ls_cuda_search(ls_cuda_call *call) {
    size_t width = call->node->type.width, queries = call->node->attr.columns;
    size_t documents = call->node->type.height - queries;
    size_t span = ls_cuda_span(call, queries, documents, 1);
    const float *x = call->in[0];
    ls_cuda_cosines c = {.documents = documents, .scale = call->node->attr.limit, .relevant = call->in[2]};
    LS_TRY(take_floats(call, &c.cosines, span * documents));
    ls_cuda_product product = {
        .n = documents, .k = width, .a_row = width, .c = c.cosines, .c_row = documents};
    LS_TRY(pack_into(call, &product, x + queries * width, width, true));
    for (size_t first = 0; first < queries; first += span) {
        product.m = LS_MIN(queries - first, span);
        product.a = x + first * width;
        c.starts = (const uint32_t *)call->in[1] + first;
        c.results = (ls_search_result *)call->out + first;
        LS_TRY(ls_cuda_multiply(call->device, &product));
        LS_TRY(LS_CUDA_RUN(call, "search_documents", ls_cuda_block_each(product.m, documents), c));
    }
    return LS_OK;
}
