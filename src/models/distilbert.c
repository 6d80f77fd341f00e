#include "models/builder.h"

static const ls_layer_names names = {
    .qkv = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
    .attention_out = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .up = "ffn.lin1",
    .down = "ffn.lin2",
    .output_norm = "output_layer_norm",
};

static ls_encoder encode(ls_builder *b) {
    ls_encoder e = {
        .width = ls_config_size(b, "dim", 768, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 30522, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 512, LS_MAX_TABLE_ROWS),
        .dropout = ls_config_dropout(b, "dropout", 0.1),
    };
    ls_layer_stack stack = {
        .names = &names,
        .layers = ls_config_size(b, "n_layers", 6, LS_MAX_LAYERS),
        .intermediate = ls_config_size(b, "hidden_dim", 3072, LS_MAX_WIDTH),
        .activation = ls_config_activation(b, "activation", "gelu"),
        .norm = {LS_LAYER_NORM, 1e-12F},
        .attention.heads = ls_config_heads(b, "n_heads", 12, e.width),
        .attention.dropout_rate = ls_config_dropout(b, "attention_dropout", 0.1),
        .attention_out_dropout = 0, /* unlike BERT */
        .output_dropout = e.dropout,
    };

    const char *scope = "distilbert.embeddings.";
    ls_value x = ls_block_embedding(b, LS_INPUT_TOKEN_IDS, scope, "word_embeddings", e.vocabulary, e.width,
                                    ls_config_padding_row(b, 0));
    x = ls_add(
        b->graph, x,
        ls_block_embedding(b, LS_INPUT_POSITIONS, scope, "position_embeddings", e.positions, e.width, -1));
    x = ls_dropout(b->graph, ls_block_norm(b, x, scope, "LayerNorm", stack.norm), e.dropout);
    e.hidden = ls_block_layers(b, x, "distilbert.transformer.layer.", &stack);
    return e;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_first_row(b->graph, encoder->hidden);
    x = ls_activate(b->graph, ls_block_linear(b, x, "", "pre_classifier", encoder->width, true), LS_RELU);
    return ls_block_classifier(b, x, ls_config_dropout(b, "seq_classif_dropout", 0.2), labels);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_classifier(b, encoder->hidden, encoder->dropout, labels);
}

const ls_architecture ls_distilbert = {
    .model_type = "distilbert",
    .prefix = "distilbert.",
    .class_stem = "DistilBert",
    .encode = encode,
    .classify = classify,
    .tag = tag,
};
