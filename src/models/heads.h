/* What a task puts on top of an encoder: its outputs and its loss. */
#ifndef LS_MODELS_HEADS_H
#define LS_MODELS_HEADS_H

#include "models/builder.h"

typedef enum ls_head_kind {
    LS_HEAD_NONE,
    LS_HEAD_SINGLE_LABEL, /* softmax; cross-entropy on LS_INPUT_LABELS */
    LS_HEAD_MULTI_LABEL,  /* sigmoid; binary cross-entropy on sample rows of LS_INPUT_TARGETS */
    LS_HEAD_REGRESSION,   /* the logits themselves; squared error on sample rows of LS_INPUT_TARGETS */
    LS_HEAD_TOKEN,        /* softmax for each token; cross-entropy on LS_INPUT_TAGS */
    LS_HEAD_LANGUAGE, /* logits over the vocabulary, and no probabilities; LS_INPUT_TAGS are the next ids */
    LS_HEAD_OWN       /* the loss of a user's graph, if it has one; both outputs are its operand */
} ls_head_kind;

typedef struct ls_head {
    ls_head_kind kind;
    ls_value logits, probabilities; /* [samples, labels], or [tokens, labels] for a token head */
    ls_value losses, total_loss;    /* one for each of those rows, and their ls_total */
    ls_value marks;                 /* of a language head: as ls_language_marks() */
    size_t last_layer_parameters;   /* of a head with labels: a weight, and a bias if it has one */
} ls_head;

/* The last parameters that it declares are those of the layer that makes the logits.
 * LS_HEAD_NONE adds nothing to the graph, and a head that the architecture lacks fails it. */
ls_head ls_head_build(ls_builder *b, const ls_architecture *architecture, const ls_encoder *encoder,
                      ls_head_kind kind, size_t labels);

#endif
