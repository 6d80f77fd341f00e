/* Turns a launch's ops that work by row into a program, and keeps their local results out of memory. */
#include "device/cuda/ops/launchers.h"

#include "graph/ops/batch_norm.h"
#include "graph/ops/round.h"

enum {
    SHARED_FLOATS = 12 << 10, /* leave room for several blocks on a processor */
    WIDEST_SHARED_ROW = 8 << 10,
    MAX_PIECES = 1 << 15
};

static bool find_code(const ls_node *node, ls_row_code *code) {
    static const struct {
        const char *name;
        ls_row_code code;
    } codes[] = {
#define CODE(name, code) {name, code},
        LS_CUDA_ROW_OPS(CODE)
#undef CODE
    };
    for (size_t i = 0; i < LS_COUNT(codes); i++) {
        *code = codes[i].code;
        if (strcmp(codes[i].name, node->op->name) == 0)
            return true;
    }
    return false;
}

ls_dropout_mask ls_cuda_mask(const ls_cuda_call *call) {
    return ls_host_mask(&(ls_host){.pass = call->pass}, call->node, 0, 0);
}

static ls_row_operand in_memory(void *base, ls_type type) {
    size_t step = type.rows == LS_ROWS_FIXED ? 0 : type.width * ls_element_bytes(type);
    return (ls_row_operand){base, (uint32_t)step, base ? LS_HOME_MEMORY : LS_HOME_NONE};
}

/* Sets what the kernels need and the node's attributes do not say. */
static void derive_settings(ls_row_stage *stage, const ls_cuda_call *call) {
    const ls_node *node = call->node;
    switch (stage->code) {
    case LS_ROW_BATCH_NORM:
    case LS_ROW_BATCH_NORM_GRAD:
        stage->columns = ls_type_size(node->in_type[LS_BATCH_NORM_GAMMA]);
        stage->scale = ls_has_frozen_statistics(node) ? 0 : 1;
        break;
    case LS_ROW_DROPOUT:
        stage->mask = ls_cuda_mask(call);
        break;
    case LS_ROW_FILL:
        stage->in[0].home = LS_HOME_NONE; /* it gives only the shape */
        stage->scale = call->pass->loss_scale;
        break;
    case LS_ROW_COLUMNS:
        if (node->in[1]) /* a head's losses lie after the gradient of x */
            stage->first_column = node->in_type[1].width;
        break;
    case LS_ROW_LOOKUP:
        stage->precision = node->attr.weight_type;
        break;
    case LS_ROW_POSITIONS_AFTER:
        stage->first_column = node->attr.padding_row + 1;
        break;
    case LS_ROW_ROTATE:
        stage->heads += node->attr.key_heads;
        stage->scale = node->op->grad ? 1 : -1;
        break;
    default:
        break;
    }
}

static void add_stage(ls_row_program *program, const ls_cuda_call *call, ls_row_code code) {
    const ls_node *node = call->node;
    const ls_attributes *attr = &node->attr;
    ls_row_stage *stage = &program->stages[program->count++];
    *stage = (ls_row_stage){.code = code,
                            .out = in_memory(call->out, node->type),
                            .width = node->type.width,
                            .in_width = {node->in_type[0].width, node->in_type[1].width},
                            .first_column = attr->first_column,
                            .columns = attr->columns,
                            .heads = attr->heads,
                            .activation = attr->activation,
                            .precision = attr->precision,
                            .scale = attr->scale,
                            .epsilon = attr->epsilon,
                            .smoothing = attr->smoothing};
    for (size_t i = 0; i < LS_ROW_INPUTS; i++)
        stage->in[i] = in_memory(call->in[i], node->in_type[i]);
    derive_settings(stage, call);
    if (code == LS_ROW_DROPOUT)
        program->offsets = ls_cuda_offsets(call, node->type.rows);
}

/* Makes the stages from `first` on look for `result` in `home`. */
static void rehouse(ls_row_program *program, size_t first, const void *result, ls_row_operand home) {
    for (ls_row_stage *stage = program->stages + first; stage < program->stages + program->count; stage++)
        for (size_t i = 0; i < LS_ROW_INPUTS; i++)
            if (stage->in[i].base == result)
                stage->in[i] = home;
}

/* Takes stages while `takes` says so, of the `count` that there are. */
static void take_stages(ls_row_program *program, const ls_cuda_call *call, size_t count,
                        bool (*takes)(const ls_cuda_call *first, const ls_cuda_call *next,
                                      ls_row_code code)) {
    memset(program, 0, sizeof *program);
    program->samples = call->pass->samples;
    program->group_size = call->pass->group_size;
    ls_row_code code;
    for (size_t s = 0; s < LS_MIN(count, (size_t)LS_ROW_STAGES); s++) {
        if (!find_code(call[s].node, &code) || !takes(call, &call[s], code))
            return;
        add_stage(program, &call[s], code);
    }
}

static bool goes_by_element(const ls_cuda_call *first, const ls_cuda_call *next, ls_row_code code) {
    return code < LS_ROW_FIRST_GATHER && next->node->type.width == first->node->type.width;
}

/* Lets stage `reader` take the result of `call`, which is just before it, from the register. */
static void hand_over(ls_row_program *program, size_t reader, const ls_cuda_call *call) {
    for (size_t i = 0; i < LS_ROW_INPUTS; i++)
        if (program->stages[reader].in[i].base == call->out && call->node->type.dtype == LS_F32)
            program->stages[reader].in[i].home = LS_HOME_REGISTER;
}

static void keep_in_registers(ls_row_program *program, const ls_cuda_call *call) {
    for (size_t s = 0; s + 1 < program->count; s++) {
        hand_over(program, s + 1, &call[s]);
        if (call[s].last_reader <= 1 && call[s].node->type.dtype == LS_F32)
            program->stages[s].out.home = LS_HOME_REGISTER;
    }
}

bool ls_cuda_plan_elements(ls_row_program *program, ls_cuda_call *call) {
    bool same_width = call->following && call[1].node->type.width == call->node->type.width;
    take_stages(program, same_width ? call + 1 : call, same_width ? call->following : 0, goes_by_element);
    call->absorbed = program->count;
    if (program->count == 0)
        return true;
    hand_over(program, 0, call);
    keep_in_registers(program, call + 1);
    return call->last_reader > 1;
}

/* A block to each row would leave processors idle if rows are few and long, as images are. */
static bool goes_by_row(const ls_cuda_call *first, const ls_cuda_call *next, ls_row_code code) {
    return next->node->type.width <= WIDEST_SHARED_ROW || (next == first && code >= LS_ROW_FIRST_REDUCTION);
}

/* Returns how many floats of shared memory that takes. */
static size_t keep_in_shared_memory(ls_row_program *program, const ls_cuda_call *call) {
    size_t floats = LS_ROW_STAGING;
    for (size_t s = 0; s < program->count; s++) {
        ls_row_stage *stage = &program->stages[s];
        if (call[s].last_reader >= program->count - s || floats + stage->width > SHARED_FLOATS)
            continue;
        stage->out = (ls_row_operand){NULL, (uint32_t)(floats * sizeof(float)), LS_HOME_SHARED};
        rehouse(program, s + 1, call[s].out, stage->out);
        floats += stage->width;
    }
    return floats;
}

ls_cuda_shape ls_cuda_block_each(size_t rows, size_t width) {
    size_t threads = ls_round_up(ls_ceil_div(LS_MAX(width, 1), LS_ROW_PIECE / LS_ROW_THREADS), 32);
    return (ls_cuda_shape){.x = rows,
                           .threads = LS_MIN(threads, (size_t)LS_ROW_THREADS),
                           .shared_bytes = LS_ROW_STAGING * sizeof(float)};
}

static ls_cuda_shape in_pieces(size_t rows, size_t width) {
    return (ls_cuda_shape){.x = rows,
                           .y = LS_MIN(ls_ceil_div(width, LS_ROW_PIECE), (size_t)MAX_PIECES),
                           .threads = ls_cuda_block_each(rows, width).threads};
}

static ls_status run_by_row(ls_cuda_call *call, ls_row_program *program, size_t rows) {
    size_t widest = program->stages[0].in_width[0];
    for (size_t s = 0; s < program->count; s++)
        widest = LS_MAX(widest, program->stages[s].width);
    ls_cuda_shape shape = ls_cuda_block_each(rows, widest);
    shape.shared_bytes = keep_in_shared_memory(program, call) * sizeof(float);
    call->absorbed = program->count - 1;
    return LS_CUDA_RUN(call, "run_rows", shape, *program);
}

ls_status ls_cuda_run_rows(ls_cuda_call *call) {
    size_t rows = ls_row_count(call->pass, call->node->type), width = call->node->type.width;
    ls_row_program by_element, by_row;
    take_stages(&by_element, call, call->following + 1, goes_by_element);
    take_stages(&by_row, call, call->following + 1, goes_by_row);
    if (by_element.count && by_element.count >= by_row.count) {
        keep_in_registers(&by_element, call);
        call->absorbed = by_element.count - 1;
        return LS_CUDA_RUN(call, "run_elements", in_pieces(rows, width), by_element);
    }
    if (by_row.count > 1 || (by_row.count && by_row.stages[0].code >= LS_ROW_FIRST_REDUCTION))
        return run_by_row(call, &by_row, rows);
    ls_row_code code;
    if (!by_row.count && find_code(call->node, &code))
        add_stage(&by_row, call, code);
    return LS_CUDA_RUN(call, "gather_elements", in_pieces(rows, width), by_row.stages[0]);
}

ls_status ls_cuda_fill(const ls_cuda_call *call, float *floats, float value, size_t count) {
    ls_row_program program = {.count = 1,
                              .stages = {{LS_ROW_FILL, .out = {(char *)floats, 0, LS_HOME_MEMORY},
                                          .width = count, .scale = value}}};
    return LS_CUDA_RUN(call, "run_elements", in_pieces(1, count), program);
}
