#include "models/bert.h"

const ls_bert_defaults ls_bert_base = {
    .vocabulary = 30522,
    .width = 768,
    .layers = 12,
    .heads = 12,
    .intermediate = 3072,
    .activation = "gelu",
    .dropout = 0.1,
    .attention_dropout = 0.1,
};

static const ls_layer_names names = {
    .qkv = {"attention.self.query", "attention.self.key", "attention.self.value"},
    .attention_out = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .output_norm = "output.LayerNorm",
};

ls_bert_config ls_bert_read_config(ls_builder *b, const ls_bert_defaults *usual) {
    ls_config_require_text(b, "position_embedding_type", "absolute");
    ls_config_require_flag(b, "is_decoder", false);
    ls_config_require_flag(b, "add_cross_attention", false);
    ls_encoder e = {
        .width = ls_config_size(b, "hidden_size", usual->width, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", usual->vocabulary, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 512, LS_MAX_TABLE_ROWS),
        .segments = ls_config_size(b, "type_vocab_size", 2, LS_MAX_TABLE_ROWS),
        .dropout = ls_config_dropout(b, "hidden_dropout_prob", usual->dropout),
    };
    ls_layer_stack stack = {
        .names = &names,
        .layers = ls_config_size(b, "num_hidden_layers", usual->layers, LS_MAX_LAYERS),
        .intermediate = ls_config_size(b, "intermediate_size", usual->intermediate, LS_MAX_WIDTH),
        .activation = ls_config_activation(b, "hidden_act", usual->activation),
        .norm = {LS_LAYER_NORM, ls_config_number(b, "layer_norm_eps", 1e-12)},
        .attention.heads = ls_config_heads(b, "num_attention_heads", usual->heads, e.width),
        .attention.dropout_rate =
            ls_config_dropout(b, "attention_probs_dropout_prob", usual->attention_dropout),
        .attention_out_dropout = e.dropout,
        .output_dropout = e.dropout,
    };
    return (ls_bert_config){.encoder = e,
                            .stack = stack,
                            .padding_row = ls_config_padding_row(b, usual->padding_row),
                            .position_rows = e.positions};
}

void ls_bert_count_positions_from_padding(ls_builder *b, ls_bert_config *config) {
    size_t first = (size_t)(config->padding_row + 1);
    if (first == 0 || first >= config->position_rows)
        ls_config_refuse(
            b, LS_ERR_FORMAT,
            "positions count from pad_token_id + 1, which must be from 1 to below max_position_embeddings");
    else
        config->encoder.positions = config->position_rows - first;
    config->positions_follow_padding = true;
}

ls_value ls_bert_words(ls_builder *b, const char *scope, const ls_bert_config *config, size_t width) {
    return ls_block_embedding(b, LS_INPUT_TOKEN_IDS, scope, "word_embeddings", config->encoder.vocabulary,
                              width, config->padding_row);
}

static ls_value embed_positions(ls_builder *b, const char *scope, const ls_bert_config *config,
                                size_t width) {
    ls_value table = ls_block_table(b, scope, "position_embeddings", config->position_rows, width);
    if (!config->positions_follow_padding)
        return ls_lookup(b->graph, ls_batch_input(b->graph, LS_INPUT_POSITIONS), table, -1);
    ls_value ids = ls_batch_input(b->graph, LS_INPUT_TOKEN_IDS);
    return ls_lookup(b->graph, ls_position_ids(b->graph, ids, config->padding_row), table,
                     config->padding_row);
}

ls_value ls_bert_embeddings(ls_builder *b, ls_value words, const char *scope, const ls_bert_config *config,
                            size_t width) {
    const ls_encoder *e = &config->encoder;
    ls_value x = words;
    if (e->segments)
        x = ls_add(
            b->graph, x,
            ls_block_embedding(b, LS_INPUT_SEGMENTS, scope, "token_type_embeddings", e->segments, width, -1));
    x = ls_add(b->graph, x, embed_positions(b, scope, config, width));
    return ls_dropout(b->graph, ls_block_norm(b, x, scope, "LayerNorm", config->stack.norm), e->dropout);
}

static ls_encoder encode(ls_builder *b) {
    ls_bert_config c = ls_bert_read_config(b, &ls_bert_base);
    ls_value x = ls_bert_words(b, "bert.embeddings.", &c, c.encoder.width);
    x = ls_bert_embeddings(b, x, "bert.embeddings.", &c, c.encoder.width);
    c.encoder.hidden = ls_block_layers(b, x, "bert.encoder.layer.", &c.stack);
    return c.encoder;
}

float ls_bert_head_dropout(ls_builder *b, const ls_encoder *encoder) {
    return ls_config_dropout(b, "classifier_dropout", encoder->dropout);
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_block_pooler(b, encoder, "bert.pooler.dense");
    return ls_block_classifier(b, x, ls_bert_head_dropout(b, encoder), labels);
}

ls_value ls_bert_tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_classifier(b, encoder->hidden, ls_bert_head_dropout(b, encoder), labels);
}

const ls_architecture ls_bert = {
    .model_type = "bert",
    .prefix = "bert.",
    .class_stem = "Bert",
    .encode = encode,
    .classify = classify,
    .tag = ls_bert_tag,
};
