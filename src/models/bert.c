#include "models/builder.h"

static float hidden_dropout(ls_builder *b) {
    return ls_config_dropout(b, "hidden_dropout_prob", 0.1);
}

static ls_encoder encode(ls_builder *b) {
    const char *positions = json_string_value(json_object_get(b->config, "position_embedding_type"));
    if (positions && strcmp(positions, "absolute") != 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "position_embedding_type \"%s\" is not supported", positions);
    if (json_is_true(json_object_get(b->config, "is_decoder")))
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "BERT as a decoder (is_decoder) is not supported");

    ls_encoder e = {
        .width = ls_config_size(b, "hidden_size", 768, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 30522, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 512, LS_MAX_TABLE_ROWS),
        .segments = ls_config_size(b, "type_vocab_size", 2, LS_MAX_TABLE_ROWS),
    };
    ls_layer_stack stack = {
        .scope = "bert.encoder.layer.",
        .qkv = {"attention.self.query", "attention.self.key", "attention.self.value"},
        .attention_out = "attention.output.dense",
        .attention_norm = "attention.output.LayerNorm",
        .up = "intermediate.dense",
        .down = "output.dense",
        .output_norm = "output.LayerNorm",
        .layers = ls_config_size(b, "num_hidden_layers", 12, LS_MAX_LAYERS),
        .heads = ls_config_size(b, "num_attention_heads", 12, LS_MAX_WIDTH),
        .intermediate = ls_config_size(b, "intermediate_size", 3072, LS_MAX_WIDTH),
        .activation = ls_config_activation(b, "hidden_act"),
        .epsilon = ls_config_number(b, "layer_norm_eps", 1e-12),
        .scores_dropout = ls_config_dropout(b, "attention_probs_dropout_prob", 0.1),
        .attention_out_dropout = hidden_dropout(b),
        .output_dropout = hidden_dropout(b),
    };

    ls_value x = ls_block_embedding(b, LS_INPUT_TOKEN_IDS, "bert.embeddings.word_embeddings", e.vocabulary,
                                    e.width, ls_config_padding_row(b));
    x = ls_add(b->graph, x,
               ls_block_embedding(b, LS_INPUT_SEGMENTS, "bert.embeddings.token_type_embeddings", e.segments,
                                  e.width, -1));
    x = ls_add(b->graph, x,
               ls_block_embedding(b, LS_INPUT_POSITIONS, "bert.embeddings.position_embeddings", e.positions,
                                  e.width, -1));
    x = ls_block_norm(b, x, "bert.embeddings.", "LayerNorm", stack.epsilon);
    e.hidden = ls_block_layers(b, ls_dropout(b->graph, x, hidden_dropout(b)), &stack);
    return e;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_first_row(b->graph, encoder->hidden);
    x = ls_activate(b->graph, ls_block_linear(b, x, "bert.", "pooler.dense", encoder->width, true), LS_TANH);
    x = ls_dropout(b->graph, x, ls_config_dropout(b, "classifier_dropout", hidden_dropout(b)));
    return ls_block_linear(b, x, "", "classifier", labels, true);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x =
        ls_dropout(b->graph, encoder->hidden, ls_config_dropout(b, "classifier_dropout", hidden_dropout(b)));
    return ls_block_linear(b, x, "", "classifier", labels, true);
}

const ls_architecture ls_bert = {"bert", "bert.",  "Bert", "BertForSequenceClassification",
                                 encode, classify, tag};
