/* What a model that a user defined has beyond any other. Its encoder's `hidden` is its output. */
#ifndef LS_MODELS_OWN_H
#define LS_MODELS_OWN_H

#include "graph/draft.h"
#include "models/model.h"

/* The model_type in the config.json that is saved with such a model's weights. */
#define LS_OWN_MODEL_TYPE "lockstep-graph"

struct ls_own_model {
    ls_draft_inputs inputs;
    float starts[]; /* each parameter's, as in ls_draft_tensor */
};

/* Gives `to`, which is empty, the nodes and the parameters of `from`. */
LS_NODISCARD ls_status ls_graph_copy(ls_graph *to, const ls_graph *from);

#endif
