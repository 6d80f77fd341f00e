/* A language model's head, a span of rows at a time: their logits, their losses and, in training, the logits'
 * gradient and both of its products. A row's logits are made once, and live only in the workspace.
 *
 * In training the table has no packed copies. Each product packs it a slab of words at a time. */
#include "graph/ops/language.h"

#include "graph/ops/head_inputs.h"
#include "graph/ops/weight_sum.h"
#include "graph/precision.h"
#include "kernels/product.h"

enum {
    SPAN_ROWS = 2 * LS_BLOCK, /* enough to repay packing the table and sweeping its sums */
    SCORED_ROWS = LS_BLOCK,
    SLAB_FLOATS = 1 << 20, /* stay in the last cache from their packing to their product */
    BLOCK_ROWS = 96,       /* of a task's part of a product */
    BLOCK_COLUMNS = 384,
    PACK_WORDS = 32
};

/* The workspace, in floats. */
typedef struct room {
    size_t span_rows;
    size_t logits_row;
    size_t slab_words;
    size_t carried; /* a long group's gradients so far: the table's, then the bias's */
} room;

typedef struct head_job {
    const ls_call *call;
    const ls_host *host;
    size_t words, width;
    room room;
    float *logits, *carried, *slab;

    ls_range rows;        /* the span */
    ls_range group;       /* the rows of the group that is being summed, which may reach past the span */
    ls_range slab_words;  /* that are being multiplied */
    const float *product; /* their packed form */
    ls_blocks blocks;
} head_job;

/* Carrying a group's gradient from span to span takes as much room as `width` rows of logits, so a group is
 * cut only if it is longer than a span by more than that. */
static room room_for(const ls_node *node, size_t tokens, size_t longest_group) {
    size_t words = node->in_type[TABLE].height, width = node->in_type[TABLE].width;
    size_t slab_words = LS_MAX(SLAB_FLOATS / width / LS_BLOCK, (size_t)1) * LS_BLOCK;
    bool cut = longest_group > SPAN_ROWS + width;
    room r = {.span_rows = LS_MIN(tokens, cut ? SPAN_ROWS : LS_MAX(longest_group, (size_t)SPAN_ROWS)),
              .logits_row = ls_round_up(words, LS_LANES) | LS_LANES, /* an odd number of cache lines */
              .slab_words = LS_MIN(slab_words, ls_round_up(words, LS_LANES))};
    if (cut)
        r.carried = ls_round_up(words * (width + 1), LS_LANES);
    return r;
}

static room scoring_room(const ls_node *node, size_t tokens) {
    return room_for(node, LS_MIN(tokens, (size_t)SCORED_ROWS), 0);
}

static size_t slab_floats(const ls_node *node, room r) {
    return ls_packed_size(r.slab_words, node->in_type[TABLE].width);
}

/* `other_bytes` share the slab's place. */
static ls_status begin_job(head_job *job, const ls_call *call, room r, size_t other_bytes,
                           size_t thread_bytes) {
    size_t logits = r.span_rows * r.logits_row;
    size_t last_bytes = LS_MAX(slab_floats(call->node, r) * sizeof(float), other_bytes);
    LS_TRY(ls_host_reserve(call->host, (logits + r.carried) * sizeof(float) + last_bytes, thread_bytes));
    float *start = (void *)call->host->workspace;
    *job = (head_job){.call = call,
                      .host = call->host,
                      .words = call->node->in_type[TABLE].height,
                      .width = call->node->in_type[TABLE].width,
                      .room = r,
                      .logits = start,
                      .carried = start + logits,
                      .slab = start + logits + r.carried};
    return LS_OK;
}

static size_t size_of(ls_range range) {
    return range.end - range.begin;
}

static float *logits_at(const head_job *job, size_t row, size_t word) {
    return job->logits + (row - job->rows.begin) * job->room.logits_row + word;
}

static const float *x_at(const head_job *job, size_t row) {
    return (const float *)job->call->in[X] + row * job->call->node->in_type[X].width;
}

/* In training, x's gradient and then the loss. */
static float *result_at(const head_job *job, size_t row) {
    return (float *)job->call->out + row * job->call->node->type.width;
}

/* The two products with the table. */

static void pack_slab(const head_job *job, size_t task, bool transposed) {
    size_t words = size_of(job->slab_words), begin = task * PACK_WORDS;
    size_t end = LS_MIN(begin + PACK_WORDS, words);
    const float *table = (const float *)job->call->in[TABLE] + job->slab_words.begin * job->width;
    ls_packing how = {.precision = job->call->node->attr.precision};
    if (transposed)
        ls_pack_transposed(job->host->kernels, (ls_packed){job->slab, job->width, words, how}, table,
                           job->width, begin, end);
    else
        ls_pack(job->host->kernels, (ls_packed){job->slab, words, job->width, how}, table, job->width, begin,
                end);
}

static void pack_for_logits(void *job, size_t task, size_t thread) {
    (void)thread;
    pack_slab(job, task, true);
}

static void pack_for_gradient(void *job, size_t task, size_t thread) {
    (void)thread;
    pack_slab(job, task, false);
}

static void logits_task(void *argument, size_t task, size_t thread) {
    const head_job *job = argument;
    ls_range rows, columns;
    ls_product_block_at(&job->blocks, task, &rows, &columns);
    size_t row = job->rows.begin + rows.begin, word = job->slab_words.begin + columns.begin;
    const float *bias = job->call->in[BIAS];
    ls_product_block block = {.m = size_of(rows),
                              .n = size_of(columns),
                              .a = x_at(job, row),
                              .a_row = job->width,
                              .a_step = 1,
                              .c = logits_at(job, row, word),
                              .c_row = job->room.logits_row,
                              .bias = bias ? bias + word : NULL};
    const ls_node *node = job->call->node;
    if (node->attr.weight_type == LS_FLOAT32) {
        ls_packed table = {(float *)job->product, job->width, size_of(job->slab_words), {0}};
        ls_multiply(job->host->kernels, block, table, columns.begin);
        return;
    }
    ls_compact table = {(void *)job->product, job->width, job->words, node->attr.weight_type};
    ls_compact_multiply(job->host->kernels,
                        &(ls_compact_product){block.m, block.a, node->in_type[X].width,
                                              ls_compact_columns(table, columns.begin, columns.end), block.c,
                                              block.c_row, block.bias, ls_host_scratch(job->host, thread)});
}

/* Slabs start at multiples of a block, so the blocks are added as one product would add them. */
static void gradient_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const head_job *job = argument;
    ls_range rows, columns;
    ls_product_block_at(&job->blocks, task, &rows, &columns);
    size_t row = job->rows.begin + rows.begin;
    ls_product_block block = {.m = size_of(rows),
                              .n = size_of(columns),
                              .a = logits_at(job, row, job->slab_words.begin),
                              .a_row = job->room.logits_row,
                              .a_step = 1,
                              .c = result_at(job, row) + columns.begin,
                              .c_row = job->call->node->type.width,
                              .accumulate = job->slab_words.begin > 0};
    ls_packed table = {job->slab, size_of(job->slab_words), job->width, {0}};
    ls_multiply(job->host->kernels, block, table, columns.begin);
}

static void run_blocks(head_job *job, size_t m, size_t n, size_t k, ls_pool_task *task) {
    job->blocks = ls_product_blocks(m, n, k, BLOCK_ROWS, BLOCK_COLUMNS, ls_pool_threads(job->host->pool));
    ls_pool_run(job->host->pool, job->blocks.count, task, job);
}

static void load_slab(head_job *job, size_t first_word, ls_pool_task *pack) {
    job->slab_words = (ls_range){first_word, LS_MIN(first_word + job->room.slab_words, job->words)};
    job->product = job->slab;
    ls_pool_run(job->host->pool, ls_ceil_div(size_of(job->slab_words), PACK_WORDS), pack, job);
}

/* `packed` is the whole table, or NULL. */
static void make_logits(head_job *job, const float *packed) {
    job->slab_words = (ls_range){0, job->words};
    job->product = packed;
    for (size_t word = 0; word < job->words; word = job->slab_words.end) {
        if (!packed)
            load_slab(job, word, pack_for_logits);
        run_blocks(job, size_of(job->rows), size_of(job->slab_words), job->width, logits_task);
    }
}

static void make_gradient_of_x(head_job *job) {
    for (size_t word = 0; word < job->words; word = job->slab_words.end) {
        load_slab(job, word, pack_for_gradient);
        run_blocks(job, size_of(job->rows), job->width, size_of(job->slab_words), gradient_task);
    }
}

/* The losses. */

static void score_row(const head_job *job, size_t row, float *logits, int32_t target) {
    *result_at(job, row) =
        ls_token_loss(job->host->kernels, logits, job->words, target, job->call->node->attr.smoothing);
}

static void mark_row(const head_job *job, size_t row, float *logits, int32_t target) {
    ls_token_marks(job->host->kernels, result_at(job, row), logits, job->words, target);
}

static void train_row(const head_job *job, size_t row, float *logits, int32_t target) {
    const ls_host *host = job->host;
    float smoothing = job->call->node->attr.smoothing;
    result_at(job, row)[job->width] = ls_token_loss(host->kernels, logits, job->words, target, smoothing);
    ls_token_loss_gradient(host->kernels, logits, job->words, target, host->pass->loss_scale, smoothing);
}

typedef struct rows_job {
    const head_job *head;
    void (*visit)(const head_job *job, size_t row, float *logits, int32_t target);
    size_t tasks;
} rows_job;

static void rows_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const rows_job *job = argument;
    const head_job *head = job->head;
    const int32_t *targets = head->call->in[TARGETS];
    ls_range share = ls_piece(size_of(head->rows), 1, job->tasks, task);
    for (size_t row = head->rows.begin + share.begin; row < head->rows.begin + share.end; row++)
        job->visit(head, row, logits_at(head, row, 0), targets[row]);
}

static void visit_rows(rows_job job) {
    ls_pool *pool = job.head->host->pool;
    size_t rows = size_of(job.head->rows);
    job.tasks = ls_task_count(rows, rows * job.head->words, ls_pool_threads(pool));
    ls_pool_run(pool, job.tasks, rows_task, &job);
}

/* The result's width tells marks from losses. */
static ls_status score_run(const ls_call *call) {
    size_t tokens = ls_row_count(call->host->pass, call->node->type);
    head_job job;
    LS_TRY(begin_job(&job, call, scoring_room(call->node, tokens), 0, LS_COMPACT_PRODUCT_SCRATCH));
    for (size_t row = 0; row < tokens; row = job.rows.end) {
        job.rows = (ls_range){row, LS_MIN(row + job.room.span_rows, tokens)};
        make_logits(&job, call->in[PACKED_TABLE]);
        visit_rows((rows_job){&job, .visit = call->node->type.width == 1 ? score_row : mark_row});
    }
    return LS_OK;
}

/* The parameters' sums. */

/* The next of the group's blocks in the span, after `row`. Spans cut a group only between its blocks. */
static ls_range block_from(const head_job *job, size_t row) {
    return (ls_range){row, LS_MIN(row + LS_BLOCK, LS_MIN(job->group.end, job->rows.end))};
}

static ls_range task_words(const head_job *job, size_t task) {
    return (ls_range){task * BLOCK_ROWS, LS_MIN((task + 1) * BLOCK_ROWS, job->words)};
}

static void add_to_sums(const head_job *job, size_t sums, size_t largest, size_t at, const float *values,
                        size_t count) {
    const ls_host *host = job->host;
    uint32_t bits =
        host->kernels->exact_add((int64_t *)job->call->in[sums] + at, values, count, host->pass->grid);
    ls_host_note_largest(job->call->in[largest], bits);
}

static bool span_cuts_group(const head_job *job) {
    return job->group.begin < job->rows.begin || job->group.end > job->rows.end;
}

static void bias_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const head_job *job = argument;
    const ls_kernels *kernels = job->host->kernels;
    ls_range words = task_words(job, task);
    float chain[BLOCK_ROWS], own[BLOCK_ROWS];
    float *sum = span_cuts_group(job) ? job->carried + job->words * job->width + words.begin : own;
    for (ls_range block = block_from(job, LS_MAX(job->group.begin, job->rows.begin)); size_of(block);
         block = block_from(job, block.end)) {
        bool first = block.begin == job->group.begin;
        kernels->column_sum(first ? sum : chain, logits_at(job, block.begin, words.begin), NULL,
                            size_of(block), job->room.logits_row, size_of(words));
        if (!first)
            kernels->add(sum, sum, chain, size_of(words));
    }
    if (job->group.end <= job->rows.end)
        add_to_sums(job, BIAS_SUMS, BIAS_LARGEST, words.begin, sum, size_of(words));
}

static void pack_x_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const head_job *job = argument;
    size_t rows = size_of(job->rows), begin = task * PACK_WORDS;
    ls_pack(job->host->kernels, (ls_packed){job->slab, rows, job->width, {0}}, x_at(job, job->rows.begin),
            job->width, begin, LS_MIN(begin + PACK_WORDS, rows));
}

/* Goes on with the product of a group that is longer than the span. */
static void carry_task(void *argument, size_t task, size_t thread) {
    const head_job *job = argument;
    ls_range words = task_words(job, task);
    size_t rows = size_of(job->rows), at = words.begin * job->width;
    float *turned = ls_host_scratch(job->host, thread);
    job->host->kernels->transpose(turned, rows, logits_at(job, job->rows.begin, words.begin),
                                  job->room.logits_row, rows, size_of(words));
    ls_product_block block = {.m = size_of(words),
                              .n = job->width,
                              .a = turned,
                              .a_row = rows,
                              .a_step = 1,
                              .c = job->carried + at,
                              .c_row = job->width,
                              .accumulate = job->rows.begin > job->group.begin};
    ls_multiply(job->host->kernels, block, (ls_packed){job->slab, rows, job->width, {0}}, 0);
    if (job->rows.end == job->group.end)
        add_to_sums(job, TABLE_SUMS, TABLE_LARGEST, at, block.c, size_of(words) * job->width);
}

static ls_range rows_of(const ls_host *host, const ls_node *node, ls_range groups) {
    return (ls_range){ls_host_group_start(host, node->type.rows, groups.begin),
                      ls_host_group_start(host, node->type.rows, groups.end)};
}

/* The span is either all of `groups`, or part of the one. */
static void sum_parameters(head_job *job, ls_range groups) {
    const ls_call *call = job->call;
    size_t word_tasks = ls_ceil_div(job->words, BLOCK_ROWS);
    for (size_t group = groups.begin; group < groups.end; group++) {
        job->group = rows_of(job->host, call->node, (ls_range){group, group + 1});
        if (call->in[BIAS_SUMS])
            ls_pool_run(job->host->pool, word_tasks, bias_task, job);
    }
    if (!call->in[TABLE_SUMS])
        return;
    if (span_cuts_group(job)) {
        ls_pool_run(job->host->pool, ls_ceil_div(size_of(job->rows), PACK_WORDS), pack_x_task, job);
        ls_pool_run(job->host->pool, word_tasks, carry_task, job);
        return;
    }
    ls_weight_sum sum = {.groups = groups,
                         .rows = call->node->type.rows,
                         .m = job->words,
                         .n = job->width,
                         .dy = job->logits,
                         .dy_row = job->room.logits_row,
                         .x = x_at(job, job->rows.begin),
                         .sums = call->in[TABLE_SUMS],
                         .largest = call->in[TABLE_LARGEST]};
    ls_weight_sum_run(job->host, &sum, job->slab);
}

/* As many whole groups as a span holds, and at least one. */
static ls_range groups_from(const head_job *job, size_t first) {
    ls_range groups = {first, first + 1};
    while (groups.end < ls_host_groups(job->host) &&
           size_of(rows_of(job->host, job->call->node, (ls_range){first, groups.end + 1})) <= SPAN_ROWS)
        groups.end++;
    return groups;
}

static ls_status train_run(const ls_call *call) {
    const ls_host *host = call->host;
    const ls_node *node = call->node;
    size_t longest = 0;
    for (size_t group = 0; group < ls_host_groups(host); group++)
        longest = LS_MAX(longest, size_of(rows_of(host, node, (ls_range){group, group + 1})));
    room r = room_for(node, ls_row_count(host->pass, node->type), longest);
    head_job job;
    LS_TRY(begin_job(
        &job, call, r, ls_weight_sum_shared_bytes(host, r.span_rows, node->in_type[X].width),
        LS_MAX(ls_weight_sum_thread_bytes(host, r.span_rows), BLOCK_ROWS * r.span_rows * sizeof(float))));
    for (ls_range groups = {0, 0}; groups.end < ls_host_groups(host);) {
        groups = groups_from(&job, groups.end);
        ls_range rows = rows_of(host, node, groups);
        for (size_t row = rows.begin; row < rows.end; row = job.rows.end) {
            job.rows = (ls_range){row, LS_MIN(row + r.span_rows, rows.end)};
            make_logits(&job, NULL);
            visit_rows((rows_job){&job, .visit = train_row});
            sum_parameters(&job, groups);
            make_gradient_of_x(&job);
        }
    }
    return LS_OK;
}

/* The ops. */

static bool score_infer(ls_node *node) {
    node->type.dtype = LS_F32;
    node->type.width = LS_MAX(node->attr.columns, (size_t)1);
    return true;
}

static const ls_op score_op = {.name = "score_head",
                               .kind = LS_OP_SAMPLEWISE,
                               .views = {[PACKED_TABLE] = LS_VIEW_PACKED_TRANSPOSED},
                               .infer = score_infer,
                               .run = score_run};

ls_value ls_score_head(ls_graph *graph, ls_language_head head) {
    return ls_graph_append(graph, (ls_node){.op = &score_op,
                                            .in = {head.x, head.targets, head.table, head.bias, head.table},
                                            .attr = {.columns = head.marks ? 2 : 1,
                                                     .smoothing = head.smoothing,
                                                     .precision = graph->precision,
                                                     .weight_type = head.table_type}});
}

static bool train_infer(ls_node *node) {
    node->type.width++;
    return true;
}

/* result: x's gradient and the loss, side by side */
static const ls_op train_op = {.name = "train_head",
                               .kind = LS_OP_EXACT_SUM,
                               .views = {[TABLE_SUMS] = LS_VIEW_SUMS,
                                         [TABLE_LARGEST] = LS_VIEW_LARGEST,
                                         [BIAS_SUMS] = LS_VIEW_SUMS,
                                         [BIAS_LARGEST] = LS_VIEW_LARGEST},
                               .infer = train_infer,
                               .run = train_run};

static void losses_row(const ls_row *row) {
    row->out[0] = ((const float *)row->in[0])[row->node->in_type[1].width];
}

static void losses_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result, (void)dy;
    din[1] = ls_columns(graph, node->in[0], 0, node->in_type[1].width);
}

/* in: train_head's result; x, which is only where the gradient goes */
static const ls_op losses_op = {.name = "head_losses",
                                .kind = LS_OP_ROWWISE,
                                .infer = score_infer,
                                .grad = losses_grad,
                                .row = losses_row};

ls_value ls_train_head(ls_graph *graph, ls_language_head head) {
    ls_value table = head.trains_table ? head.table : 0, bias = head.trains_bias ? head.bias : 0;
    ls_node both = {.op = &train_op,
                    .in = {head.x, head.targets, head.table, head.bias, table, table, bias, bias},
                    .attr = {.smoothing = head.smoothing, .precision = graph->precision}};
    return ls_graph_append(graph, (ls_node){.op = &losses_op, .in = {ls_graph_append(graph, both), head.x}});
}

size_t ls_language_scratch_bytes(const ls_graph *graph, size_t tokens, size_t group_tokens) {
    size_t floats = 0;
    for (size_t v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        if (node->op != &train_op && node->op != &score_op)
            continue;
        room r = node->op == &train_op ? room_for(node, tokens, LS_MIN(tokens, group_tokens))
                                       : scoring_room(node, tokens);
        floats = LS_MAX(floats, r.span_rows * r.logits_row + r.carried + slab_floats(node, r));
    }
    return floats * sizeof(float);
}
