#include "device/cpu/arithmetic.h"

#include "device/cpu/cpu.h"
#include "graph/ops/attention_head.h"
#include "graph/ops/cached_attention.h"
#include "graph/ops/sweep.h"
#include "graph/precision.h"

/* The multiply-adds of one of an op's products. */
typedef double counter(const ls_host *host, const ls_stage *stage);

static double input_rows(const ls_host *host, const ls_stage *stage) {
    return (double)ls_row_count(host->pass, stage->node->in_type[0]);
}

static double product(const ls_host *host, const ls_stage *stage) {
    return input_rows(host, stage) * (double)(ls_product_depth(stage->node) * stage->node->type.width);
}

static double weight_sum(const ls_host *host, const ls_stage *stage) {
    return input_rows(host, stage) * (double)(stage->node->in_type[0].width * stage->node->in_type[1].width);
}

/* The rows meet the first matrix among the op's operands. */
static double by_matrix(const ls_host *host, const ls_stage *stage) {
    for (const ls_type *type = stage->node->in_type; type < stage->node->in_type + LS_MAX_INPUTS; type++)
        if (type->rows == LS_ROWS_FIXED && ls_type_size(*type))
            return input_rows(host, stage) * (double)ls_type_size(*type);
    return 0;
}

static double convolution(const ls_host *host, const ls_stage *stage) {
    return by_matrix(host, stage) * (double)ls_sweep_pixels(&stage->node->attr.sweep);
}

static size_t length_of(const ls_host *host, ls_type type, size_t sample) {
    const int32_t *offsets = ls_host_offsets(host, type.rows);
    return (size_t)(offsets[sample + 1] - offsets[sample]);
}

static size_t keys_seen(const ls_attributes *attr, size_t query, size_t keys) {
    size_t end = attr->causal ? query + 1 : keys;
    if (!attr->window)
        return end;
    return LS_MIN(end, query + attr->window) - (query < attr->window ? 0 : query + 1 - attr->window);
}

static const ls_cache_entry *cache_index(const ls_stage *stage) {
    if (strcmp(stage->node->op->name, "cached_attention") != 0)
        return NULL;
    size_t last = LS_MAX_INPUTS - 1;
    while (!stage->node->in[last])
        last--;
    return ls_cpu_address(stage->in[last]);
}

static double attention(const ls_host *host, const ls_stage *stage) {
    const ls_node *node = stage->node;
    const ls_cache_entry *cached = cache_index(stage);
    bool crosses = node->in[LS_ATTENTION_KV];
    size_t pairs = 0;
    for (size_t s = 0; s < host->pass->samples; s++) {
        ls_range queries = {0, length_of(host, node->in_type[LS_ATTENTION_Q], s)};
        size_t keys = cached    ? (size_t)(crosses ? cached[s].source : cached[s].tokens).length
                      : crosses ? length_of(host, node->in_type[LS_ATTENTION_KV], s)
                                : queries.end;
        if (!crosses)
            queries = (ls_range){keys - queries.end, keys};
        if (node->attr.first_row_only)
            queries.end = LS_MIN(queries.end, queries.begin + 1);
        if (node->attr.last_row_only)
            queries.begin = queries.end - 1;
        for (size_t query = queries.begin; query < queries.end; query++)
            pairs += keys_seen(&node->attr, query, keys);
    }
    return (double)pairs * (double)(node->attr.heads * ls_attention_depth(node));
}

/* The logits, the input's gradient and, unless it is frozen, the table's. */
static double trained_head(const ls_host *host, const ls_stage *stage) {
    size_t products = 2;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        products += stage->node->op->views[i] == LS_VIEW_SUMS && stage->node->in_type[i].height > 1;
    return by_matrix(host, stage) * (double)products;
}

static double multiply_adds(const ls_host *host, const ls_stage *stage) {
    static const struct {
        const char *op;
        counter *count;
        double products;
    } rules[] = {
        {"weight_sum", weight_sum, 1},
        {"attention", attention, 2},
        {"attention_grad", attention, 4},
        {"cached_attention", attention, 2},
        {"cross_attention", attention, 2},
        {"cross_attention_query_grad", attention, 2},
        {"cross_attention_source_grad", attention, 2},
        {"convolution", convolution, 1},
        {"convolution_grad", convolution, 1},
        {"filter_sum", convolution, 1},
        {"score_head", by_matrix, 1},
        {"train_head", trained_head, 1},
        {"lstm_states", by_matrix, 1},
        {"lstm_grad", by_matrix, 1},
    };
    const ls_op *op = stage->node->op;
    for (size_t i = 0; i < LS_COUNT(rules); i++)
        if (strcmp(op->name, rules[i].op) == 0)
            return rules[i].products * rules[i].count(host, stage);
    return op->kind == LS_OP_PRODUCT ? product(host, stage) : 0;
}

double ls_launch_arithmetic(const ls_host *host, const ls_launch *launch) {
    double total = 0;
    for (size_t s = 0; s < launch->count; s++)
        total += multiply_adds(host, &launch->stages[s]);
    return 2 * total;
}
