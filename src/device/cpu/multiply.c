#include "device/cpu/multiply.h"

#include "device/cpu/cpu.h"
#include "graph/precision.h"
#include "kernels/product.h"

size_t ls_cpu_multiply_scratch(const ls_stage *product) {
    return product->node->attr.weight_type == LS_FLOAT32 ? 0 : LS_COMPACT_PRODUCT_SCRATCH;
}

static void multiply_f32(const ls_host *host, const ls_stage *product, ls_result_block block) {
    size_t k = product->node->in_type[0].width, n = product->node->type.width;
    const float *a = ls_cpu_address(product->in[0]), *bias = ls_cpu_address(product->in[2]);
    ls_product_block terms = {
        .m = block.rows.end - block.rows.begin,
        .n = block.columns.end - block.columns.begin,
        .a = a + block.rows.begin * k,
        .a_row = k,
        .a_step = 1,
        .c = block.data,
        .c_row = block.row_stride,
        .bias = bias ? bias + block.columns.begin : NULL,
        .finish = block.finish,
    };
    ls_multiply(host->kernels, terms, (ls_packed){ls_cpu_address(product->in[1]), k, n, {0}},
                block.columns.begin);
}

static void multiply_compact(const ls_host *host, const ls_stage *product, ls_result_block block,
                             void *scratch) {
    const ls_node *node = product->node;
    const float *a = ls_cpu_address(product->in[0]), *bias = ls_cpu_address(product->in[2]);
    ls_compact weight = {ls_cpu_address(product->in[1]), ls_product_depth(node), node->type.width,
                         node->attr.weight_type};
    ls_compact_product terms = {
        .m = block.rows.end - block.rows.begin,
        .a = a + block.rows.begin * node->in_type[0].width,
        .a_row = node->in_type[0].width,
        .b = ls_compact_columns(weight, block.columns.begin, block.columns.end),
        .c = block.data,
        .c_row = block.row_stride,
        .bias = bias ? bias + block.columns.begin : NULL,
        .scratch = scratch,
    };
    ls_compact_multiply(host->kernels, &terms);
}

void ls_cpu_multiply(const ls_host *host, const ls_stage *product, ls_result_block block, void *scratch) {
    if (product->node->attr.weight_type == LS_FLOAT32)
        multiply_f32(host, product, block);
    else
        multiply_compact(host, product, block, scratch);
}
