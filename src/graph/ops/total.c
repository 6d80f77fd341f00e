#include "graph/ops.h"

static bool total_infer(ls_node *node) {
    node->type = (ls_type){LS_ROWS_FIXED, LS_OPAQUE, 1, sizeof(ls_total) / sizeof(float)};
    return true;
}

static ls_status total_run(const ls_call *call) {
    const float *x = call->in[0];
    ls_type type = call->node->in_type[0];
    ls_total sum = {0};
    for (size_t i = 0; i < ls_row_count(call->host->pass, type) * type.width; i++)
        ls_total_add(&sum, x[i]);
    memcpy(call->out, &sum, sizeof sum);
    return LS_OK;
}

static const ls_op total = {.name = "total", .kind = LS_OP_EXACT_SUM, .infer = total_infer, .run = total_run};

ls_value ls_sum_total(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &total, .in = {x}});
}
