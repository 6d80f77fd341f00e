/* The plans that a model would run, compiled only to be read. */
#include "core/float_env.h"
#include "core/options.h"
#include "graph/ops.h"
#include "models/model.h"
#include "runtime/listing.h"

enum {
    NEW_HEAD_LABELS = 2
};

typedef struct request {
    const ls_model *model;
    ls_layout layout;
    ls_float_type precision;
    ls_line_writer *write;
    void *user;
} request;

static ls_status compile_and_list(const request *asked, const ls_graph *graph, ls_plan_options options,
                                  const char *title) {
    options.output_count = 1;
    options.fuse = !asked->layout.no_fuse;
    ls_plan plan;
    ls_status status = ls_compile(&plan, graph, &options);
    if (status == LS_OK)
        ls_list_plan(&plan, title, asked->write, asked->user);
    ls_plan_release(&plan);
    return status;
}

static ls_status list_inference(const request *asked) {
    const ls_model *model = asked->model;
    ls_graph graph = ls_model_graph(model, asked->precision);
    ls_value output = model->sentence.embedding ? model->sentence.embedding : model->encoder.hidden;
    const char *title = "Inference, as in embed";
    if (model->head.kind == LS_HEAD_LANGUAGE) {
        output = model->head.losses;
        title = "Inference, as in eval";
    } else if (model->head.kind != LS_HEAD_NONE) {
        output = model->head.probabilities;
        title = "Inference, as in predict";
    }
    return compile_and_list(asked, &graph, (ls_plan_options){.outputs = {output}}, title);
}

/* The model's own graph has no dropout, so it is built again. */
static ls_status list_training(const request *asked, ls_graph *graph) {
    const ls_model *model = asked->model;
    ls_builder b = {.graph = graph,
                    .config = model->config,
                    .folder = model->folder,
                    .file = model->config_name,
                    .dropout = -1,
                    .image = {model->preprocessor.height, model->preprocessor.width},
                    .tensors = model->tensors};
    ls_head_kind kind = model->head.kind;
    if (kind == LS_HEAD_NONE)
        kind = model->architecture->classify ? LS_HEAD_SINGLE_LABEL : LS_HEAD_LANGUAGE;
    ls_encoder encoder = model->architecture->encode(&b);
    ls_head head = ls_head_build(&b, model->architecture, &encoder, kind,
                                 model->label_count ? model->label_count : NEW_HEAD_LABELS);
    LS_TRY(graph->status);
    ls_plan_options options = {
        .outputs = {head.total_loss}, .losses = head.losses, .recompute = asked->layout.recompute};
    asked->write(asked->user, "");
    return compile_and_list(asked, graph, options,
                            kind == model->head.kind ? "Training" : "Training, with a new head");
}

static ls_status list_own_plans(const request *asked) {
    const ls_model *model = asked->model;
    ls_graph graph = ls_model_graph(model, asked->precision);
    LS_TRY(
        compile_and_list(asked, &graph, (ls_plan_options){.outputs = {model->encoder.hidden}}, "Inference"));
    if (!model->head.losses || asked->precision == LS_INT8)
        return LS_OK;
    graph.parameters = model->graph.parameters;
    ls_plan_options options = {.outputs = {model->head.total_loss},
                               .losses = model->head.losses,
                               .recompute = asked->layout.recompute};
    asked->write(asked->user, "");
    return compile_and_list(asked, &graph, options, "Training");
}

static ls_status list_plans(const request *asked) {
    if (asked->model->own)
        return list_own_plans(asked);
    LS_TRY(list_inference(asked));
    if (asked->precision == LS_INT8) /* which cannot train */
        return LS_OK;
    ls_graph graph = {.precision = asked->precision};
    ls_status status = list_training(asked, &graph);
    ls_graph_release(&graph);
    return status;
}

ls_status ls_model_list_plans(const ls_model *model, const ls_layout *layout, const char *precision,
                              ls_line_writer *write, void *user) {
    LS_REQUIRE(model && write);
    request asked = {.model = model, .write = write, .user = user};
    LS_TRY(ls_options_read(&asked.layout, sizeof asked.layout, layout, "ls_layout"));
    LS_TRY(ls_precision_find(&asked.precision, &precision));
    fenv_t callers = ls_float_env_enter();
    return ls_float_env_leave(&callers, list_plans(&asked));
}
