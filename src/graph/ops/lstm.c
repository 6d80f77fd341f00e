/* An LSTM. What the inputs give to the gates is one linear op over all tokens. The recurrence then takes
 * several samples through their steps together, so that each step is one product, and keeps its states for
 * the gradient. */
#include "core/split.h"
#include "graph/ops.h"
#include "kernels/product.h"

enum {
    TEAM = 24 /* samples in a task, at most */
};

/* A task's samples, and the product of their current step. */
typedef struct team {
    const ls_call *call;
    const int32_t *offsets; /* from the first sample's */
    size_t samples, longest, hidden;
    float *left, *product; /* a row for each sample that has this step */
    float *dcells;         /* a row for each sample */
} team;

enum {
    SCRATCH_VECTORS = LS_LSTM_GATES + 2 /* for each sample */
};

static size_t length_of(const team *t, size_t sample) {
    return (size_t)(t->offsets[sample + 1] - t->offsets[sample]);
}

static size_t team_count(const ls_host *host) {
    size_t samples = host->pass->samples;
    return LS_MIN(samples, ls_round_up(ls_ceil_div(samples, TEAM), ls_pool_threads(host->pool)));
}

/* in[1] is the hidden weight. `depth` is the width of the product's left side, in vectors. */
static team team_at(const ls_call *call, size_t task, size_t thread, size_t depth) {
    ls_range samples = ls_piece(call->host->pass->samples, 1, team_count(call->host), task);
    team t = {.call = call,
              .offsets = call->host->offsets + samples.begin,
              .samples = samples.end - samples.begin,
              .hidden = call->node->in_type[1].width,
              .dcells = ls_host_scratch(call->host, thread)};
    t.left = t.dcells + TEAM * t.hidden;
    t.product = t.left + TEAM * depth * t.hidden;
    for (size_t s = 0; s < t.samples; s++)
        t.longest = LS_MAX(t.longest, length_of(&t, s));
    return t;
}

static ls_status run_teams(const ls_call *call, ls_pool_task *task) {
    LS_TRY(ls_host_reserve(call->host, 0,
                           TEAM * SCRATCH_VECTORS * call->node->in_type[1].width * sizeof(float)));
    ls_pool_run(call->host->pool, team_count(call->host), task, (void *)call);
    return LS_OK;
}

/* Multiplies `weight` by a row for each sample that has this step: that of its token `source` in `rows`, or
 * zeros if it has no such token. */
static void multiply_step(const team *t, size_t step, size_t source, const float *rows, size_t stride,
                          ls_packed weight, const float *bias) {
    size_t m = 0;
    for (size_t s = 0; s < t->samples; s++) {
        if (step >= length_of(t, s))
            continue;
        float *left = t->left + m++ * weight.k;
        if (source < length_of(t, s))
            memcpy(left, rows + ((size_t)t->offsets[s] + source) * stride, weight.k * sizeof *left);
        else
            memset(left, 0, weight.k * sizeof *left);
    }
    ls_product_block block = {.m = m,
                              .n = weight.n,
                              .a = t->left,
                              .a_row = weight.k,
                              .a_step = 1,
                              .c = t->product,
                              .c_row = weight.n,
                              .bias = bias};
    ls_multiply(t->call->host->kernels, block, weight, 0);
}

static void forward_task(void *argument, size_t task, size_t thread) {
    const ls_call *call = argument;
    team t = team_at(call, task, thread, 1);
    size_t gates = LS_LSTM_GATES * t.hidden, width = LS_LSTM_VECTORS * t.hidden;
    float *states = call->out;
    for (size_t step = 0; step < t.longest; step++) {
        multiply_step(&t, step, step ? step - 1 : SIZE_MAX, states + LS_LSTM_HIDDEN * t.hidden, width,
                      (ls_packed){call->in[1], t.hidden, gates, {0}}, call->in[2]);
        for (size_t s = 0, row = 0; s < t.samples; s++) {
            if (step >= length_of(&t, s))
                continue;
            size_t token = (size_t)t.offsets[s] + step;
            float *state = states + token * width;
            call->host->kernels->lstm_cell(state, (const float *)call->in[0] + token * gates,
                                           t.product + row++ * gates, step ? state - width : NULL, t.hidden);
        }
    }
}

static ls_status states_run(const ls_call *call) {
    return run_teams(call, forward_task);
}

static bool states_infer(ls_node *node) {
    size_t hidden = node->in_type[1].width, gates = LS_LSTM_GATES * hidden;
    node->type.dtype = LS_OPAQUE;
    node->type.width = LS_LSTM_VECTORS * hidden;
    return node->type.rows == LS_ROWS_TOKEN && node->in_type[0].width == gates &&
           node->in_type[1].height == gates && (!node->in[2] || ls_type_size(node->in_type[2]) == gates);
}

/* in: the inputs' part of the gates, hidden weight, hidden bias */
static const ls_op lstm_states = {.name = "lstm_states",
                                  .kind = LS_OP_SAMPLEWISE,
                                  .views = {[1] = LS_VIEW_PACKED_TRANSPOSED},
                                  .infer = states_infer,
                                  .run = states_run};

static void backward_task(void *argument, size_t task, size_t thread) {
    const ls_call *call = argument;
    team t = team_at(call, task, thread, LS_LSTM_GATES);
    size_t gates = LS_LSTM_GATES * t.hidden, width = LS_LSTM_VECTORS * t.hidden;
    float *dgates = call->out;
    memset(t.dcells, 0, t.samples * t.hidden * sizeof *t.dcells);
    for (size_t step = t.longest; step-- > 0;) {
        multiply_step(&t, step, step + 1, dgates, gates, (ls_packed){call->in[1], gates, t.hidden, {0}},
                      NULL);
        for (size_t s = 0, row = 0; s < t.samples; s++) {
            if (step >= length_of(&t, s))
                continue;
            size_t token = (size_t)t.offsets[s] + step;
            const float *dy = (const float *)call->in[0] + token * t.hidden;
            const float *state = (const float *)call->in[2] + token * width;
            call->host->kernels->lstm_cell_grad(dgates + token * gates, t.dcells + s * t.hidden, dy,
                                                t.product + row++ * t.hidden, state,
                                                step ? state - width : NULL, t.hidden);
        }
    }
}

static ls_status backward_run(const ls_call *call) {
    return run_teams(call, backward_task);
}

static bool backward_infer(ls_node *node) {
    node->type.width *= LS_LSTM_GATES;
    return true;
}

/* in: dy, hidden weight, states */
static const ls_op backward = {.name = "lstm_grad",
                               .kind = LS_OP_SAMPLEWISE,
                               .views = {[1] = LS_VIEW_PACKED},
                               .infer = backward_infer,
                               .run = backward_run};

/* Gives each of a sample's tokens the hidden vector of the step `delay` before its own, or zeros. */
static void copy_hidden(const ls_call *call, size_t sample, size_t delay) {
    size_t hidden = call->node->type.width, first = (size_t)call->host->offsets[sample];
    float *y = call->out;
    const float *states = call->in[0];
    memset(y + first * hidden, 0, delay * hidden * sizeof *y);
    for (size_t token = first; token + delay < (size_t)call->host->offsets[sample + 1]; token++)
        memcpy(y + (token + delay) * hidden, states + (token * LS_LSTM_VECTORS + LS_LSTM_HIDDEN) * hidden,
               hidden * sizeof *y);
}

static void hidden_task(void *call, size_t sample, size_t thread) {
    (void)thread;
    copy_hidden(call, sample, 0);
}

static void previous_task(void *call, size_t sample, size_t thread) {
    (void)thread;
    copy_hidden(call, sample, 1);
}

static ls_status hidden_run(const ls_call *call) {
    ls_pool_run(call->host->pool, call->host->pass->samples, hidden_task, (void *)call);
    return LS_OK;
}

static ls_status previous_run(const ls_call *call) {
    ls_pool_run(call->host->pool, call->host->pass->samples, previous_task, (void *)call);
    return LS_OK;
}

static bool hidden_infer(ls_node *node) {
    node->type.dtype = LS_F32;
    node->type.width /= LS_LSTM_VECTORS;
    return true;
}

/* in: states */
static const ls_op previous_hidden = {
    .name = "lstm_previous", .kind = LS_OP_SAMPLEWISE, .infer = hidden_infer, .run = previous_run};

enum {
    STATES,
    FROM_INPUT,
    WEIGHT,
    BIAS
};

static void lstm_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    ls_value states = node->in[STATES], weight = node->in[WEIGHT];
    ls_value dgates = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, weight, states}});
    if (node->in[BIAS])
        ls_sum_columns(graph, dgates, 0, node->in[BIAS]);
    ls_sum_products(graph, dgates, ls_graph_append(graph, (ls_node){.op = &previous_hidden, .in = {states}}),
                    weight);
    din[FROM_INPUT] = dgates;
}

/* It reads only the states. Its other inputs are theirs, so that its gradient can stand for both ops'. */
const ls_op ls_op_lstm = {.name = "lstm",
                          .kind = LS_OP_SAMPLEWISE,
                          .views = {[WEIGHT] = LS_VIEW_PACKED_TRANSPOSED},
                          .infer = hidden_infer,
                          .grad = lstm_grad,
                          .run = hidden_run};

ls_value ls_lstm(ls_graph *graph, ls_value x, ls_lstm_parameters parameters) {
    ls_value from_input = ls_linear(graph, x, parameters.input_weight, parameters.input_bias);
    ls_value weight = parameters.hidden_weight, bias = parameters.hidden_bias;
    ls_value states = ls_graph_append(graph, (ls_node){.op = &lstm_states, .in = {from_input, weight, bias}});
    return ls_graph_append(graph, (ls_node){.op = &ls_op_lstm, .in = {states, from_input, weight, bias}});
}
