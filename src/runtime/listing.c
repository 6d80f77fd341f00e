#include "runtime/listing.h"

#include "device/launch_name.h"
#include "graph/ops.h"
#include "runtime/frame.h"

enum {
    EXAMPLE_TOKENS = 128 /* in each sample */
};

static const char *const row_names[] = {[LS_ROWS_FIXED] = "pass",
                                        [LS_ROWS_SAMPLE] = "sample",
                                        [LS_ROWS_TOKEN] = "token",
                                        [LS_ROWS_SOURCE] = "source"};

static const char *const input_names[] = {[LS_INPUT_TOKEN_IDS] = "ids",
                                          [LS_INPUT_POSITIONS] = "positions",
                                          [LS_INPUT_SEGMENTS] = "segments",
                                          [LS_INPUT_SOURCE_IDS] = "source ids",
                                          [LS_INPUT_SOURCE_POSITIONS] = "source positions",
                                          [LS_INPUT_TAGS] = "tags",
                                          [LS_INPUT_LABELS] = "labels",
                                          [LS_INPUT_POOLING_START] = "pooling start",
                                          [LS_INPUT_FEATURES] = "features",
                                          [LS_INPUT_TARGETS] = "targets",
                                          [LS_INPUT_CLASS_WEIGHTS] = "class weights"};

typedef struct listing {
    const ls_plan *plan;
    ls_line_writer *write;
    void *user;
} listing;

/* A parameter that lies beside the one before it in the model, as a bias beside its weight, is abridged. */
static void add_parameter(ls_label *line, const ls_parameter *parameter, const ls_parameter *before) {
    const char *name = parameter->names[0], *dot = strrchr(name, '.');
    bool beside = dot && before && strncmp(name, before->names[0], (size_t)(dot + 1 - name)) == 0;
    ls_label_add(line, "%s", beside ? dot : name);
    if (parameter->parts > 1)
        ls_label_add(line, " +%zu", parameter->parts - 1);
}

static void add_operands(ls_label *line, const ls_graph *graph, const ls_node *node) {
    const ls_parameter *before = NULL;
    const char *separator = "";
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        const ls_node *input = &graph->nodes[node->in[i]];
        const ls_parameter *parameter =
            input->op == &ls_op_parameter ? &graph->parameters[input->attr.parameter] : NULL;
        if (!node->in[i] || (parameter && parameter == before)) /* another view of the same */
            continue;
        ls_label_add(line, "%s", separator);
        separator = ", ";
        if (parameter)
            add_parameter(line, parameter, before);
        else
            ls_label_add(line, "%%%u", node->in[i]);
        before = parameter;
    }
}

static void list_value(const listing *out, ls_value value, const char *launch) {
    const ls_node *node = &out->plan->graph.nodes[value];
    const ls_placement *placement = &out->plan->placements[value];
    bool has_result = node->type.width > 0;
    ls_label shape = {""}, place = {""}, line = {""};
    if (has_result)
        ls_label_add_type(&shape, node->type);
    if (has_result && placement->stored)
        ls_label_add(&place, "%s+%zu", row_names[node->type.rows], placement->offset * sizeof(float));
    else
        ls_label_add(&place, has_result ? "fused" : "sums");
    ls_label_add(&line, "%6s  %-17s %-15s ", launch, shape.text, place.text);
    if (has_result)
        ls_label_add(&line, "%%%u = ", value);
    ls_label_add(&line, "%s(", node->op->name);
    if (node->op == &ls_op_input)
        ls_label_add(&line, "%s", input_names[node->attr.input]);
    add_operands(&line, &out->plan->graph, node);
    ls_label_add(&line, ")%s", placement->last_use == SIZE_MAX ? ", an output" : "");
    out->write(out->user, line.text);
}

static void list_launches(const listing *out) {
    const ls_plan *plan = out->plan;
    out->write(out->user, "launch  shape             place           op");
    for (ls_value v = 1; v < plan->graph.node_count; v++)
        if (plan->graph.nodes[v].op == &ls_op_input)
            list_value(out, v, "");
    for (size_t i = 0; i < plan->launch_count; i++) {
        if (i == plan->forward_launches)
            out->write(out->user, "backward");
        ls_label number = {""};
        ls_label_add(&number, "%zu", i + 1);
        for (size_t s = 0; s < plan->launches[i].count; s++)
            list_value(out, plan->launches[i].stages[s], s ? "" : number.text);
    }
}

static double mebibytes(size_t bytes) {
    return (double)bytes / (1 << 20);
}

static void list_totals(const listing *out) {
    const ls_plan *plan = out->plan;
    size_t ops = 0, parameters = 0;
    for (size_t i = 0; i < plan->launch_count; i++)
        ops += plan->launches[i].count;
    for (const ls_node *node = plan->graph.nodes; node < plan->graph.nodes + plan->graph.node_count; node++)
        if (node->op == &ls_op_parameter)
            parameters += ls_type_size(node->type);
    ls_label lines[4] = {0};
    ls_label_add(&lines[0], "%-18s%zu, of %zu ops", "launches", plan->launch_count, ops);
    ls_label_add(&lines[1], "%-18s%zu, or %.1f MiB in f32", "parameters", parameters,
                 mebibytes(parameters * sizeof(float)));
    ls_label_add(&lines[2], "%-18s", "activations");
    const char *separator = "";
    for (size_t rows = LS_ROWS_KINDS; rows-- > 0;)
        if (plan->region_width[rows]) {
            ls_label_add(&lines[2], "%s%zu bytes a %s%s", separator, plan->region_width[rows] * sizeof(float),
                         row_names[rows], rows == LS_ROWS_SOURCE ? " token" : "");
            separator = ", ";
        }
    ls_label_add(&lines[3], "%-18s%.1f MiB for 32 samples", "",
                 mebibytes(ls_frame_bytes(plan, 32, (size_t)32 * EXAMPLE_TOKENS)));
    if (plan->region_width[LS_ROWS_TOKEN] && !ls_graph_sample_tokens(&plan->graph))
        ls_label_add(&lines[3], " of %d tokens", EXAMPLE_TOKENS);
    for (size_t i = 0; i < LS_COUNT(lines); i++)
        out->write(out->user, lines[i].text);
}

void ls_list_plan(const ls_plan *plan, const char *title, ls_line_writer *write, void *user) {
    listing out = {plan, write, user};
    write(user, title);
    list_launches(&out);
    write(user, "");
    list_totals(&out);
}
