#include "models/builder.h"

static ls_encoder encode(ls_builder *b) {
    ls_encoder e = {
        .width = ls_config_size(b, "dim", 768, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 30522, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 512, LS_MAX_TABLE_ROWS),
    };
    ls_layer_stack stack = {
        .scope = "distilbert.transformer.layer.",
        .qkv = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
        .attention_out = "attention.out_lin",
        .attention_norm = "sa_layer_norm",
        .up = "ffn.lin1",
        .down = "ffn.lin2",
        .output_norm = "output_layer_norm",
        .layers = ls_config_size(b, "n_layers", 6, LS_MAX_LAYERS),
        .heads = ls_config_size(b, "n_heads", 12, LS_MAX_WIDTH),
        .intermediate = ls_config_size(b, "hidden_dim", 3072, LS_MAX_WIDTH),
        .activation = ls_config_activation(b, "activation"),
        .epsilon = 1e-12F,
        .scores_dropout = ls_config_dropout(b, "attention_dropout", 0.1),
        .attention_out_dropout = 0, /* unlike BERT */
        .output_dropout = ls_config_dropout(b, "dropout", 0.1),
    };

    ls_value x = ls_block_embedding(b, LS_INPUT_TOKEN_IDS, "distilbert.embeddings.word_embeddings",
                                    e.vocabulary, e.width, ls_config_padding_row(b));
    x = ls_add(b->graph, x,
               ls_block_embedding(b, LS_INPUT_POSITIONS, "distilbert.embeddings.position_embeddings",
                                  e.positions, e.width, -1));
    x = ls_block_norm(b, x, "distilbert.embeddings.", "LayerNorm", stack.epsilon);
    e.hidden = ls_block_layers(b, ls_dropout(b->graph, x, stack.output_dropout), &stack);
    return e;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_first_row(b->graph, encoder->hidden);
    x = ls_activate(b->graph, ls_block_linear(b, x, "", "pre_classifier", encoder->width, true), LS_RELU);
    x = ls_dropout(b->graph, x, ls_config_dropout(b, "seq_classif_dropout", 0.2));
    return ls_block_linear(b, x, "", "classifier", labels, true);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_dropout(b->graph, encoder->hidden, ls_config_dropout(b, "dropout", 0.1));
    return ls_block_linear(b, x, "", "classifier", labels, true);
}

const ls_architecture ls_distilbert = {
    "distilbert", "distilbert.", "DistilBert", "DistilBertForSequenceClassification", encode, classify, tag};
