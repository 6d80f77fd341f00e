#include "support/own_program.h"

#include "support/test.h"

#include <math.h>
#include <stdio.h>

#define EPSILON 0.125F
#define FACTOR (-0.75F)
#define BASE 100.0F

static const char *const activations[] = {"relu", "gelu", "gelu-tanh", "silu", "tanh", "sigmoid"};
static const char *const modes[] = {"mean", "max", "first", "last"};

/* Drawing */

static size_t add(own_program *p, own_step step) {
    assert_true(p->count < OWN_STEPS);
    snprintf(step.name, sizeof step.name, "p%zu", p->count);
    p->steps[p->count] = step;
    return p->count++;
}

/* Half of the time, one that is there already, if any fits. */
static size_t parameter(own_program *p, dice *d, own_op op, size_t height, size_t width) {
    bool tie = roll(d, 2);
    for (size_t i = 1; tie && i < p->count; i++)
        if (p->steps[i].op == op && p->steps[i].height == height && p->steps[i].width == width)
            return i;
    return add(p, (own_step){op, .height = height, .width = width});
}

/* A step on x, with its shape unless it says otherwise. */
static size_t apply(own_program *p, size_t x, own_step step) {
    step.in[0] = x;
    step.width = step.width ? step.width : p->steps[x].width;
    step.per_token = p->steps[x].per_token && step.op != OWN_POOL;
    return add(p, step);
}

static size_t project(own_program *p, dice *d, size_t x, size_t width) {
    size_t weight = parameter(p, d, OWN_MATRIX, width, p->steps[x].width);
    size_t bias = roll(d, 3) ? parameter(p, d, OWN_VECTOR, 1, width) : 0;
    return apply(p, x, (own_step){OWN_LINEAR, {0, weight, bias}, .width = width});
}

/* Any value with x's kind of rows, x included. */
static size_t any_like(const own_program *p, dice *d, size_t x) {
    size_t other = 1 + roll(d, x);
    while (p->steps[other].op <= OWN_VECTOR || p->steps[other].per_token != p->steps[x].per_token)
        other++;
    return other;
}

static size_t attend(own_program *p, dice *d, size_t x) {
    size_t heads = 1 + roll(d, 2), width = heads * 2 * (1 + roll(d, 2));
    if (p->steps[x].width != 3 * width)
        x = project(p, d, x, 3 * width);
    if (roll(d, 2))
        x = apply(p, x, (own_step){OWN_ROTARY, .choice = heads});
    return apply(p, x, (own_step){OWN_ATTENTION, .width = width, .causal = roll(d, 2), .choice = heads});
}

static size_t take_step(own_program *p, dice *d, size_t x) {
    own_op op = (own_op)(OWN_LINEAR + roll(d, OWN_POOL - OWN_LINEAR));
    size_t width = p->steps[x].width, other = any_like(p, d, x), choice = roll(d, LS_COUNT(activations));
    if (op == OWN_ADD && p->steps[other].width != width)
        x = project(p, d, x, p->steps[other].width);
    if (op == OWN_ADD)
        return apply(p, x, (own_step){op, {0, other}, .width = 0});
    if (op == OWN_JOIN && width + p->steps[other].width <= OWN_WIDEST)
        return apply(p, x, (own_step){op, {0, other}, .width = width + p->steps[other].width});
    if (op == OWN_GATE && width % 2 == 0)
        return apply(p, x, (own_step){op, .width = width / 2, .choice = choice});
    if (op == OWN_LAYER_NORM || op == OWN_RMS_NORM) {
        size_t weight = parameter(p, d, OWN_VECTOR, 1, width);
        size_t bias = op == OWN_LAYER_NORM && roll(d, 3) ? parameter(p, d, OWN_VECTOR, 1, width) : 0;
        return apply(p, x, (own_step){op, {0, weight, bias}, .width = 0});
    }
    if (op == OWN_UNIT_LENGTH) /* away from 0, where it has no slope */
        x = apply(p, x, (own_step){OWN_ACTIVATE, .choice = 5});
    if ((op == OWN_ATTENTION || op == OWN_ROTARY) && p->steps[x].per_token)
        return attend(p, d, x);
    if (op == OWN_LINEAR || op == OWN_JOIN || op == OWN_GATE || op >= OWN_ATTENTION)
        return project(p, d, x, 1 + roll(d, 8));
    return apply(p, x, (own_step){op, .choice = choice});
}

static size_t embed(own_program *p, dice *d, own_op op, size_t rows, size_t width) {
    return add(p,
               (own_step){op, {parameter(p, d, OWN_MATRIX, rows, width)}, .width = width, .per_token = true});
}

void own_program_draw(own_program *p, dice *d) {
    p->count = 1;
    size_t x = p->input =
        roll(d, 2) ? embed(p, d, OWN_EMBED_IDS, OWN_IDS, 2 + roll(d, 6))
                   : add(p, (own_step){OWN_READ_FEATURES, .width = OWN_FEATURES, .per_token = roll(d, 2)});
    if (p->steps[x].per_token && roll(d, 2)) {
        bool again = p->steps[x].op == OWN_EMBED_IDS && roll(d, 3) == 0;
        size_t more = embed(p, d, again ? OWN_EMBED_IDS : OWN_EMBED_POSITIONS, OWN_IDS, p->steps[x].width);
        x = apply(p, x, (own_step){OWN_ADD, {0, more}, .width = 0});
    }
    for (size_t steps = roll(d, 8); steps > 0; steps--)
        x = take_step(p, d, x);
    if (p->steps[x].per_token && roll(d, 2))
        x = apply(p, x, (own_step){OWN_POOL, .choice = roll(d, LS_COUNT(modes))});
    p->output = x;
    if (p->steps[p->input].op != OWN_EMBED_IDS || roll(d, 4)) /* the output must depend on a parameter */
        x = p->output = project(p, d, x, roll(d, 2) ? OWN_IDS : 1 + roll(d, 8));
    for (size_t steps = roll(d, 4); steps > 0; steps--)
        x = take_step(p, d, x);
    apply(p, x, (own_step){(own_op)(OWN_CROSS_ENTROPY + roll(d, 3)), .width = 0});
}

/* Building */

static ls_tensor build(ls_graph *g, const own_step *s, ls_tensor x, ls_tensor a, ls_tensor b) {
    switch (s->op) {
    case OWN_MATRIX:
        return ls_graph_matrix(g, s->name, s->height, s->width, 1 / sqrtf((float)s->width));
    case OWN_VECTOR:
        return ls_graph_vector(g, s->name, s->width, 0.5F);
    case OWN_EMBED_IDS:
        return ls_graph_embed_ids(g, x);
    case OWN_EMBED_POSITIONS:
        return ls_graph_embed_positions(g, x);
    case OWN_READ_FEATURES:
        return ls_graph_features(g, s->width, s->per_token);
    case OWN_LINEAR:
        return ls_graph_linear(g, x, a, b);
    case OWN_ADD:
        return ls_graph_add(g, x, a);
    case OWN_JOIN:
        return ls_graph_join(g, x, a);
    case OWN_SCALE:
        return ls_graph_scale(g, x, FACTOR);
    case OWN_ACTIVATE:
        return ls_graph_activate(g, x, activations[s->choice]);
    case OWN_GATE:
        return ls_graph_gate(g, x, activations[s->choice]);
    case OWN_LAYER_NORM:
        return ls_graph_layer_norm(g, x, a, b, EPSILON);
    case OWN_RMS_NORM:
        return ls_graph_rms_norm(g, x, a, EPSILON);
    case OWN_SOFTMAX:
        return ls_graph_softmax(g, x);
    case OWN_UNIT_LENGTH:
        return ls_graph_unit_length(g, x);
    case OWN_DROPOUT:
        return ls_graph_dropout(g, x, 0.25F);
    case OWN_ATTENTION:
        return ls_graph_attention(g, x, s->choice, s->causal, 0.25F);
    case OWN_ROTARY:
        return ls_graph_rotary(g, x, s->choice, BASE);
    case OWN_POOL:
        return ls_graph_pool(g, x, modes[s->choice]);
    case OWN_CROSS_ENTROPY:
        return ls_graph_cross_entropy(g, x);
    case OWN_BINARY_CROSS_ENTROPY:
        return ls_graph_binary_cross_entropy(g, x);
    default:
        return ls_graph_squared_error(g, x);
    }
}

ls_model *own_program_model(const own_program *p, const char *folder) {
    ls_graph *g;
    assert_ok(ls_graph_create(&g));
    ls_tensor tensors[OWN_STEPS] = {0};
    for (size_t i = 1; i < p->count; i++) {
        const size_t *in = p->steps[i].in;
        tensors[i] = build(g, &p->steps[i], tensors[in[0]], tensors[in[1]], tensors[in[2]]);
    }
    ls_model *model;
    assert_ok(ls_model_create(&model, g, tensors[p->output], tensors[p->count - 1], folder));
    ls_graph_free(g);
    return model;
}

/* Evaluating */

typedef struct operands {
    const own_step *step, *x, *a, *b;
    const ls_sample *sample;
    size_t tokens;
} operands;

static double at(const own_step *step, size_t row, size_t column) {
    return step->values[row * step->width + column];
}

static double activate(size_t choice, double x) {
    const double results[] = {x > 0 ? x : 0,
                              x * (1 + erf(x / sqrt(2))) / 2,
                              x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2,
                              x / (1 + exp(-x)),
                              tanh(x),
                              1 / (1 + exp(-x))};
    return results[choice];
}

static double squares_about(const own_step *x, size_t row, double centre) {
    double sum = 0;
    for (size_t c = 0; c < x->width; c++)
        sum += (at(x, row, c) - centre) * (at(x, row, c) - centre);
    return sum;
}

static double log_sum_exp(const own_step *x, size_t row) {
    double sum = 0;
    for (size_t c = 0; c < x->width; c++)
        sum += exp(at(x, row, c));
    return log(sum);
}

static double normed(const operands *o, size_t row, size_t column) {
    double mean = 0, width = (double)o->x->width;
    for (size_t c = 0; o->step->op == OWN_LAYER_NORM && c < o->x->width; c++)
        mean += at(o->x, row, c) / width;
    double standard = (at(o->x, row, column) - mean) / sqrt(squares_about(o->x, row, mean) / width + EPSILON);
    return standard * at(o->a, 0, column) + (o->b ? at(o->b, 0, column) : 0);
}

static double product(const operands *o, size_t row, size_t column) {
    double sum = o->b ? at(o->b, 0, column) : 0;
    for (size_t k = 0; k < o->x->width; k++)
        sum += at(o->x, row, k) * at(o->a, column, k);
    return sum;
}

static double attended(const operands *o, size_t row, size_t column) {
    size_t width = o->step->width, depth = width / o->step->choice, head = column / depth * depth;
    double sum = 0, total = 0;
    for (size_t key = 0; key < (o->step->causal ? row + 1 : o->tokens); key++) {
        double score = 0;
        for (size_t k = head; k < head + depth; k++)
            score += at(o->x, row, k) * at(o->x, key, width + k) / sqrt((double)depth);
        total += exp(score);
        sum += exp(score) * at(o->x, key, 2 * width + column);
    }
    return sum / total;
}

static double rotated(const operands *o, size_t row, size_t column) {
    size_t width = o->x->width / 3, depth = width / o->step->choice, half = depth / 2;
    if (column >= 2 * width)
        return at(o->x, row, column);
    double angle = (double)row * pow(BASE, -(double)(column % half) / (double)half);
    double other = column % depth < half ? -at(o->x, row, column + half) : at(o->x, row, column - half);
    return at(o->x, row, column) * cos(angle) + other * sin(angle);
}

static double pooled(const operands *o, size_t column) {
    double mean = 0, max = -INFINITY;
    for (size_t t = 0; t < o->tokens; t++) {
        mean += at(o->x, t, column) / (double)o->tokens;
        max = fmax(max, at(o->x, t, column));
    }
    return (double[]){mean, max, at(o->x, 0, column), at(o->x, o->tokens - 1, column)}[o->step->choice];
}

static double element(const operands *o, size_t row, size_t column) {
    const own_step *s = o->step, *x = o->x;
    switch (s->op) {
    case OWN_EMBED_IDS:
        return at(x, (size_t)o->sample->ids[row], column);
    case OWN_READ_FEATURES:
        return o->sample->features[row * s->width + column];
    case OWN_LINEAR:
        return product(o, row, column);
    case OWN_ADD:
        return at(x, row, column) + at(o->a, row, column);
    case OWN_JOIN:
        return column < x->width ? at(x, row, column) : at(o->a, row, column - x->width);
    case OWN_SCALE:
        return FACTOR * at(x, row, column);
    case OWN_ACTIVATE:
        return activate(s->choice, at(x, row, column));
    case OWN_GATE:
        return activate(s->choice, at(x, row, column)) * at(x, row, s->width + column);
    case OWN_LAYER_NORM:
    case OWN_RMS_NORM:
        return normed(o, row, column);
    case OWN_SOFTMAX:
        return exp(at(x, row, column) - log_sum_exp(x, row));
    case OWN_UNIT_LENGTH:
        return at(x, row, column) / sqrt(squares_about(x, row, 0));
    case OWN_ATTENTION:
        return attended(o, row, column);
    case OWN_ROTARY:
        return rotated(o, row, column);
    case OWN_POOL:
        return pooled(o, column);
    default: /* dropout, and positions in their table */
        return at(x, row, column);
    }
}

static double row_loss(own_op op, const own_step *x, const ls_sample *sample, size_t row) {
    if (op == OWN_CROSS_ENTROPY)
        return log_sum_exp(x, row) - at(x, row, (size_t)sample->labels[row]);
    double sum = 0;
    for (size_t c = 0; c < x->width; c++) {
        double value = at(x, row, c), target = sample->targets[row * x->width + c];
        sum += op == OWN_SQUARED_ERROR ? (value - target) * (value - target)
                                       : log1p(exp(value)) - target * value;
    }
    return sum / (double)x->width;
}

double own_program_evaluate(own_program *p, const ls_sample *sample, size_t *scored) {
    size_t tokens = sample->id_count + sample->feature_count / OWN_FEATURES;
    own_step *steps = p->steps, *loss = &steps[p->count - 1];
    for (own_step *s = steps + 1; s < loss; s++) {
        operands o = {s,     &steps[s->in[0]], &steps[s->in[1]], s->in[2] ? &steps[s->in[2]] : NULL, sample,
                      tokens};
        for (size_t i = 0; s->op > OWN_VECTOR && i < (s->per_token ? tokens : 1) * s->width; i++)
            s->values[i] = element(&o, i / s->width, i % s->width);
    }
    double sum = 0;
    for (size_t row = 0; row < (loss->per_token ? tokens : 1); row++)
        if (loss->op != OWN_CROSS_ENTROPY || sample->labels[row] >= 0) {
            sum += row_loss(loss->op, &steps[loss->in[0]], sample, row);
            ++*scored;
        }
    return sum;
}
