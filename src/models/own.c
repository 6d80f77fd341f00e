#include "models/own.h"

#include "core/files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

/* The task adds the whole graph. */
static ls_encoder encode_nothing(ls_builder *b) {
    (void)b;
    return (ls_encoder){0};
}

static const ls_architecture architecture = {
    .family = LS_OWN, .model_type = LS_OWN_MODEL_TYPE, .prefix = "", .encode = encode_nothing};

ls_status ls_graph_copy(ls_graph *to, const ls_graph *from) {
    LS_TRY(LS_RESERVE(to->nodes, to->node_capacity, from->node_count));
    LS_TRY(LS_RESERVE(to->parameters, to->parameter_capacity, from->parameter_count));
    memcpy(to->nodes, from->nodes, from->node_count * sizeof *to->nodes);
    memcpy(to->parameters, from->parameters, from->parameter_count * sizeof *to->parameters);
    to->node_count = from->node_count;
    to->parameter_count = from->parameter_count;
    to->dropout_sites = from->dropout_sites;
    return LS_OK;
}

static ls_status find_end(ls_value *out, const ls_draft *draft, ls_tensor tensor, unsigned kinds,
                          const char *what) {
    ls_draft_tensor found;
    LS_TRY(ls_draft_find(&found, draft, tensor, kinds, what));
    *out = found.value;
    return found.learns ? LS_OK : ls_fail(LS_ERR_ARGUMENT, "%s depends on no parameter", what);
}

static ls_status take_graph(ls_model *model, const ls_draft *draft, ls_tensor output, ls_tensor loss) {
    if (draft->graph.status != LS_OK)
        return ls_fail(draft->graph.status, "%s", draft->message);
    ls_head *head = &model->head;
    LS_TRY(find_end(&model->encoder.hidden, draft, output, LS_TENSOR_ROWS, "the output"));
    if (loss)
        LS_TRY(find_end(&head->losses, draft, loss, LS_TENSOR_LOSS, "the loss"));
    if (!draft->inputs.vocabulary && !draft->inputs.feature_width)
        return ls_fail(LS_ERR_ARGUMENT, "the graph reads neither ids nor features");
    LS_TRY(ls_graph_copy(&model->graph, &draft->graph));
    head->kind = LS_HEAD_OWN;
    if (loss) {
        head->logits = head->probabilities = model->graph.nodes[head->losses].in[0];
        head->total_loss = ls_sum_total(&model->graph, head->losses);
    }
    return model->graph.status;
}

static ls_status describe(ls_model *model, const ls_draft *draft, ls_tensor output, ls_tensor loss) {
    uint64_t ends[] = {ls_tensor_index(output), ls_tensor_index(loss)};
    json_t *hash =
        json_sprintf("%016" PRIx64, (uint64_t)XXH3_64bits_withSeed(ends, sizeof ends, draft->hash));
    model->config = json_pack("{s:s, s:o}", "model_type", LS_OWN_MODEL_TYPE, "graph_hash", hash);
    model->why_no_head = "is a graph, which takes samples of numbers; see ls_predict_samples()";
    model->why_no_embedding = ls_format("the model in %s %s", model->folder, model->why_no_head);
    model->own = ls_alloc(1, sizeof *model->own + model->graph.parameter_count * sizeof(float));
    if (!model->config || !model->why_no_embedding || !model->own)
        return ls_fail_nomem();
    model->architecture = &architecture;
    model->max_length = draft->inputs.longest;
    model->own->inputs = draft->inputs;
    float *start = model->own->starts;
    for (size_t i = 1; i <= draft->tensor_count; i++)
        if (draft->tensors[i].kind & (LS_TENSOR_MATRIX | LS_TENSOR_VECTOR))
            *start++ = draft->tensors[i].start;
    return LS_OK;
}

static ls_status create(ls_model *model, const ls_draft *draft, ls_tensor output, ls_tensor loss,
                        const char *folder) {
    LS_TRY(take_graph(model, draft, output, loss));
    if (folder && !ls_is_folder(folder))
        return ls_fail(LS_ERR_NOT_FOUND, "%s is not a folder", folder);
    LS_TRY(ls_model_place(model, folder, "the graph"));
    LS_TRY(describe(model, draft, output, loss));
    if (folder)
        LS_TRY(ls_safetensors_open(&model->tensors, folder));
    return ls_model_bind_parameters(model);
}

ls_status ls_model_create(ls_model **out, const ls_graph *graph, ls_tensor output, ls_tensor loss,
                          const char *folder) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(graph);
    ls_model *model = ls_alloc(1, sizeof *model);
    ls_status status = model ? create(model, (const ls_draft *)graph, output, loss, folder) : ls_fail_nomem();
    if (status == LS_OK)
        *out = model;
    else
        ls_model_free(model);
    return status;
}
