#include "models/heads.h"

#include "graph/ops/language.h"

static ls_value targets(ls_graph *g, size_t labels) {
    return ls_float_input(g, LS_INPUT_TARGETS, LS_ROWS_SAMPLE, labels);
}

/* What the architecture would need for a head of this kind; NULL if it has it. */
static const char *lacking(const ls_architecture *architecture, ls_head_kind kind) {
    if (kind == LS_HEAD_LANGUAGE)
        return architecture->next_token ? NULL : "predicting the next token";
    if (kind == LS_HEAD_TOKEN)
        return architecture->tag ? NULL : "tagging words";
    return architecture->classify ? NULL : "classifying or scoring whole texts";
}

ls_head ls_head_build(ls_builder *b, const ls_architecture *architecture, const ls_encoder *encoder,
                      ls_head_kind kind, size_t labels) {
    ls_graph *g = b->graph;
    ls_head head = {.kind = kind};
    if (kind != LS_HEAD_NONE && lacking(architecture, kind))
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "lockstep has no head for %s with the architecture \"%s\"",
                         lacking(architecture, kind), architecture->model_type);
    if (kind == LS_HEAD_NONE || g->status != LS_OK)
        return head;
    if (kind == LS_HEAD_LANGUAGE) {
        head.logits = architecture->next_token(b, encoder);
        ls_value next = ls_batch_input(g, LS_INPUT_TAGS);
        head.marks = ls_language_marks(g, head.logits, next);
        head.losses = ls_language_loss(g, head.logits, next);
        head.total_loss = ls_sum_total(g, head.losses);
        return head;
    }
    head.logits = (kind == LS_HEAD_TOKEN ? architecture->tag : architecture->classify)(b, encoder, labels);
    head.last_layer_parameters = g->nodes[head.logits].in[2] ? 2 : 1;
    if (kind == LS_HEAD_REGRESSION) {
        head.probabilities = head.logits;
        head.losses = ls_squared_error(g, head.logits, targets(g, labels));
    } else if (kind == LS_HEAD_MULTI_LABEL) {
        head.probabilities = ls_sigmoid(g, head.logits);
        head.losses = ls_binary_cross_entropy(g, head.logits, targets(g, labels));
    } else {
        head.probabilities = ls_softmax(g, head.logits);
        ls_value truth = ls_batch_input(g, kind == LS_HEAD_TOKEN ? LS_INPUT_TAGS : LS_INPUT_LABELS);
        head.losses = ls_cross_entropy(g, head.logits, truth);
    }
    head.total_loss = ls_sum_total(g, head.losses);
    return head;
}
