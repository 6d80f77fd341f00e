/* A language model's head, a span of rows at a time. Their logits live only in scratch. */
#include "device/cuda/ops/launchers.h"
#include "device/cuda/ops/losses.h"
#include "device/cuda/product.h"
#include "graph/ops/head_inputs.h"
#include "kernels/product.h"

typedef struct head {
    const ls_cuda_call *call;
    size_t words, width, rows, span_rows;
    ls_cuda_product to_logits;
} head;

static ls_status pack_table(const head *h, ls_cuda_product *product, bool transposed) {
    void *packed;
    LS_TRY(ls_cuda_scratch(h->call->device, &packed, ls_packed_size(product->k, product->n) * sizeof(float)));
    product->b = packed;
    return ls_cuda_pack(h->call->device, packed, h->call->in[TABLE], h->width, product->k, product->n,
                        transposed, h->call->node->attr.precision);
}

/* A span is a multiple of `unit` rows, or all of them. `packed` is the table, or NULL. */
static ls_status begin(head *h, const ls_cuda_call *call, size_t unit, const void *packed) {
    const ls_node *node = call->node;
    *h = (head){call, node->in_type[TABLE].height, node->in_type[TABLE].width,
                .rows = ls_row_count(call->pass, node->type)};
    size_t logits_row = ls_round_up(h->words, LS_LANES);
    h->span_rows = ls_cuda_span(call, h->rows, logits_row, unit);
    h->to_logits = (ls_cuda_product){.n = h->words,
                                     .k = h->width,
                                     .a_row = node->in_type[X].width,
                                     .b = packed,
                                     .bias = call->in[BIAS],
                                     .c_row = logits_row,
                                     .b_type = node->attr.weight_type};
    LS_TRY(ls_cuda_scratch(call->device, &h->to_logits.c, h->span_rows * logits_row * sizeof(float)));
    return packed ? LS_OK : pack_table(h, &h->to_logits, true);
}

/* Makes the span that starts at `row`, and writes each row's verdict from `column` of the result on. */
static ls_status judge_span(head *h, size_t row, ls_verdict verdict, size_t column) {
    const ls_cuda_call *call = h->call;
    h->to_logits.m = LS_MIN(h->rows - row, h->span_rows);
    h->to_logits.a = (const float *)call->in[X] + row * h->to_logits.a_row;
    ls_cuda_logits logits = {.verdict = verdict,
                             .logits = h->to_logits.c,
                             .results = (float *)call->out + row * call->node->type.width + column,
                             .targets = (const int32_t *)call->in[TARGETS] + row,
                             .logits_row = h->to_logits.c_row,
                             .results_row = call->node->type.width,
                             .words = h->words,
                             .smoothing = call->node->attr.smoothing,
                             .loss_scale = call->pass->loss_scale};
    LS_TRY(ls_cuda_multiply(call->device, &h->to_logits));
    return LS_CUDA_RUN(call, "judge_logits", ls_cuda_block_each(h->to_logits.m, h->words), logits);
}

ls_status ls_cuda_score_head(ls_cuda_call *call) {
    head h;
    LS_TRY(begin(&h, call, 1, call->in[PACKED_TABLE]));
    for (size_t row = 0; row < h.rows; row += h.span_rows)
        LS_TRY(judge_span(&h, row, call->node->type.width == 1 ? LS_VERDICT_LOSS : LS_VERDICT_MARKS, 0));
    return LS_OK;
}

/* The bias's gradient is a product too, with a column of ones, which `ones` is. */
static ls_status sum_parameters(const head *h, size_t first_group, size_t end_group, const float *ones) {
    const ls_cuda_call *call = h->call;
    ls_cuda_weight_sum sum = {.first_group = first_group,
                              .end_group = end_group,
                              .rows = call->node->type.rows,
                              .m = h->words,
                              .n = h->width,
                              .dy = h->to_logits.c,
                              .x = h->to_logits.a,
                              .dy_row = h->to_logits.c_row,
                              .x_row = h->width,
                              .sums = call->in[TABLE_SUMS],
                              .largest = call->in[TABLE_LARGEST]};
    if (sum.sums)
        LS_TRY(ls_cuda_sum_products(call, &sum));
    sum.n = sum.x_row = 1;
    sum.x = ones;
    sum.sums = call->in[BIAS_SUMS];
    sum.largest = call->in[BIAS_LARGEST];
    return sum.sums ? ls_cuda_sum_products(call, &sum) : LS_OK;
}

static ls_status make_ones(const ls_cuda_call *call, float **ones, size_t count) {
    LS_TRY(ls_cuda_scratch(call->device, ones, count * sizeof(float)));
    return ls_cuda_fill(call, *ones, 1, count);
}

/* Spans hold whole groups. The host knows where those start only if all texts are equally long, as packed
 * ones are; otherwise the chunk is one span. */
ls_status ls_cuda_train_head(ls_cuda_call *call) {
    const ls_pass *pass = call->pass;
    size_t groups = ls_ceil_div(pass->samples, pass->group_size), rows = ls_row_count(pass, call->node->type);
    bool even = rows == pass->samples * pass->longest;
    size_t unit = even ? pass->group_size * pass->longest : rows;
    head h;
    float *ones = NULL;
    LS_TRY(begin(&h, call, unit, NULL));
    if (call->in[BIAS_SUMS])
        LS_TRY(make_ones(call, &ones, h.span_rows));
    ls_cuda_product to_dx = {.n = h.width,
                             .k = h.words,
                             .a = h.to_logits.c,
                             .a_row = h.to_logits.c_row,
                             .c_row = call->node->type.width};
    LS_TRY(pack_table(&h, &to_dx, false));
    for (size_t row = 0; row < rows; row += h.span_rows) {
        LS_TRY(judge_span(&h, row, LS_VERDICT_GRADIENT, h.width));
        size_t end = row + h.span_rows;
        LS_TRY(sum_parameters(&h, row / unit, end < rows ? end / unit : groups, ones));
        to_dx.m = h.to_logits.m;
        to_dx.c = (float *)call->out + row * to_dx.c_row;
        LS_TRY(ls_cuda_multiply(call->device, &to_dx));
    }
    return LS_OK;
}
