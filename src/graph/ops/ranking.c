/* Every query against every document: sentence-transformers' MultipleNegativesRankingLoss, and searching.
 * Queries are taken one block of a product's depth at a time. So memory grows only with the documents, and
 * their gradient is still one product over all the queries. */
#include "core/split.h"
#include "graph/ops/similarity.h"
#include "kernels/product.h"
#include "kernels/scalar.h"

#include <math.h>

enum {
    TASK_ROWS = 48,
    TASK_COLUMNS = 768
};

typedef struct product_job {
    const ls_kernels *kernels;
    ls_product_block whole;
    ls_packed b;
    ls_blocks blocks;
} product_job;

static void product_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const product_job *job = argument;
    ls_range rows, columns;
    ls_product_block_at(&job->blocks, task, &rows, &columns);
    ls_product_block block = job->whole;
    block.m = rows.end - rows.begin;
    block.n = columns.end - columns.begin;
    block.a += rows.begin * block.a_row;
    block.c += rows.begin * block.c_row + columns.begin;
    ls_multiply(job->kernels, block, job->b, columns.begin);
}

static void multiply(const ls_host *host, ls_product_block whole, ls_packed b) {
    product_job job = {
        host->kernels, whole, b,
        ls_product_blocks(whole.m, b.n, b.k, TASK_ROWS, TASK_COLUMNS, ls_pool_threads(host->pool))};
    ls_pool_run(host->pool, job.blocks.count, product_task, &job);
}

/* The cosines of one block of queries with all the documents. */
typedef struct comparison {
    const ls_call *call;
    ls_packed documents; /* transposed: [width, documents] */
    float *cosines;      /* [count, documents] */
    size_t first, count; /* of the queries */
    float losses[LS_BLOCK];
} comparison;

/* Reserves the workspace, and gives the caller `extra` floats of it, aligned for packing. */
static ls_status begin(comparison *c, size_t queries, size_t documents, size_t extra, float **own) {
    ls_host *host = c->call->host;
    size_t width = c->call->node->type.width, packed = ls_packed_size(width, documents);
    size_t cosines = ls_packed_size(LS_MIN(queries, (size_t)LS_BLOCK), documents);
    LS_TRY(ls_host_reserve(host, (packed + cosines + extra) * sizeof(float), 0));
    c->documents = (ls_packed){(void *)host->workspace, width, documents, {0}};
    c->cosines = c->documents.data + packed;
    *own = c->cosines + cosines;
    return LS_OK;
}

/* Compares the block that starts at c->first, and runs `task` for each of its queries. */
static void compare(comparison *c, size_t queries, size_t stride, void (*task)(void *, size_t, size_t)) {
    c->count = LS_MIN(queries - c->first, (size_t)LS_BLOCK);
    multiply(c->call->host,
             (ls_product_block){.m = c->count,
                                .a = (const float *)c->call->in[0] + c->first * stride,
                                .a_row = stride,
                                .a_step = 1,
                                .c = c->cosines,
                                .c_row = c->documents.n},
             c->documents);
    ls_pool_run(c->call->host->pool, c->count, task, c);
}

/* Turns a row of cosines into logits, and returns the log of the sum of their exponentials. */
static double make_logits(const comparison *c, float *row) {
    const ls_kernels *kernels = c->call->host->kernels;
    float largest;
    kernels->scale(row, row, c->call->node->attr.limit, c->documents.n);
    double log_sum = ls_log(kernels->exp_sum(row, c->documents.n, &largest));
    return log_sum + largest;
}

/* Replaces a query's cosines with their gradient. */
static void loss_task(void *argument, size_t query, size_t thread) {
    (void)thread;
    comparison *c = argument;
    const ls_host *host = c->call->host;
    const ls_attributes *attr = &c->call->node->attr;
    size_t documents = c->documents.n, positive = (c->first + query) * (attr->columns - 1);
    float *row = c->cosines + query * documents;
    double log_sum = make_logits(c, row);
    c->losses[query] = (float)(log_sum - row[positive]);
    host->kernels->softmax(row, row, 1, documents, documents, 1);
    row[positive] -= 1;
    host->kernels->scale(row, row, attr->limit * host->pass->loss_scale, documents);
}

static ls_status loss_run(const ls_call *call) {
    const ls_host *host = call->host;
    size_t width = call->node->type.width, each = call->node->attr.columns, stride = each * width;
    size_t queries = call->node->type.height / each, documents = queries * (each - 1), own = stride - width;
    size_t for_documents = ls_packed_size(documents, width), for_queries = ls_packed_size(LS_BLOCK, width);
    const float *x = call->in[0];
    float *dx = call->out, *space;
    comparison c = {.call = call};
    LS_TRY(begin(&c, queries, documents, 2 * for_documents + for_queries, &space));
    ls_packed packed = {space, documents, width, {0}};
    float *rows = space + for_documents + for_queries; /* the documents, and then their gradient */
    for (size_t query = 0; query < queries; query++)
        memcpy(rows + query * own, x + query * stride + width, own * sizeof *rows);
    ls_pack_transposed(host->kernels, c.documents, rows, width, 0, documents);
    ls_pack(host->kernels, packed, rows, width, 0, documents);

    ls_total total = {0};
    for (; c.first < queries; c.first += c.count) {
        compare(&c, queries, stride, loss_task);
        for (size_t i = 0; i < c.count; i++)
            ls_total_add(&total, c.losses[i]);
        multiply(host,
                 (ls_product_block){.m = c.count,
                                    .a = c.cosines,
                                    .a_row = documents,
                                    .a_step = 1,
                                    .c = dx + c.first * stride,
                                    .c_row = stride},
                 packed);
        ls_packed block = {space + for_documents, c.count, width, {0}};
        ls_pack(host->kernels, block, x + c.first * stride, stride, 0, c.count);
        multiply(host,
                 (ls_product_block){.m = documents,
                                    .a = c.cosines,
                                    .a_row = 1,
                                    .a_step = documents,
                                    .c = rows,
                                    .c_row = width,
                                    .accumulate = c.first > 0},
                 block);
    }
    for (size_t query = 0; query < queries; query++)
        memcpy(dx + query * stride + width, rows + query * own, own * sizeof *rows);
    memcpy(call->in[1], &total, sizeof total);
    return LS_OK;
}

const ls_op ls_op_ranking_loss = {.name = "ranking_loss", .kind = LS_OP_STATE, .run = loss_run};

/* Keeps the highest values, in falling order. */
static void keep_best(float best[LS_SEARCH_DEPTH], float value) {
    for (size_t i = 0; i < LS_SEARCH_DEPTH; i++)
        if (value > best[i]) {
            float displaced = best[i];
            best[i] = value;
            value = displaced;
        }
}

static void search_task(void *argument, size_t query, size_t thread) {
    (void)thread;
    const comparison *c = argument;
    const uint32_t *starts = (const uint32_t *)c->call->in[1] + c->first + query;
    const uint32_t *relevant = (const uint32_t *)c->call->in[2] + starts[0];
    size_t count = starts[1] - starts[0], depth = LS_MIN(count, (size_t)LS_SEARCH_DEPTH);
    float *row = c->cosines + query * c->documents.n, best[LS_SEARCH_DEPTH];
    double log_sum = make_logits(c, row), share = 0;
    for (size_t i = 0; i < LS_SEARCH_DEPTH; i++)
        best[i] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        keep_best(best, row[relevant[i]]);
    for (size_t i = 0; i < count; i++) {
        share += ls_exp(LS_MAX((double)row[relevant[i]] - best[0], -700));
        row[relevant[i]] = -INFINITY;
    }
    double loss = log_sum - best[0] - ls_log(share);
    ls_search_result result = {.loss = (float)LS_MAX(loss, 0)};
    for (size_t i = 0; i < depth; i++) {
        uint32_t ahead = (uint32_t)i;
        for (size_t document = 0; document < c->documents.n; document++)
            ahead += row[document] >= best[i];
        result.ranks[i] = ahead + 1;
    }
    ((ls_search_result *)c->call->out)[c->first + query] = result;
}

static ls_status search_run(const ls_call *call) {
    size_t width = call->node->type.width, queries = call->node->attr.columns;
    size_t documents = call->node->type.height - queries;
    comparison c = {.call = call};
    float *unused;
    LS_TRY(begin(&c, queries, documents, 0, &unused));
    ls_pack_transposed(call->host->kernels, c.documents, (const float *)call->in[0] + queries * width, width,
                       0, documents);
    for (; c.first < queries; c.first += c.count)
        compare(&c, queries, width, search_task);
    return LS_OK;
}

const ls_op ls_op_search = {.name = "search", .kind = LS_OP_STATE, .run = search_run};
