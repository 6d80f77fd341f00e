/* ALBERT: narrow embeddings, and groups of layers that are each run several times. */
#include "models/bert.h"

static const ls_bert_defaults defaults = {
    .vocabulary = 30000,
    .width = 4096,
    .layers = 12,
    .heads = 64,
    .intermediate = 16384,
    .activation = "gelu_new",
};

static const ls_layer_names names = {
    .qkv = {"attention.query", "attention.key", "attention.value"},
    .attention_out = "attention.dense",
    .attention_norm = "attention.LayerNorm",
    .up = "ffn",
    .down = "ffn_output",
    .output_norm = "full_layer_layer_norm",
};

static ls_scope layer_scope(size_t group, size_t layer) {
    return ls_scope_format("albert.encoder.albert_layer_groups.%zu.albert_layers.%zu.", group, layer);
}

static ls_value run_groups(ls_builder *b, ls_value x, const ls_layer_stack *stack, size_t width) {
    size_t groups = ls_config_size(b, "num_hidden_groups", 1, stack->layers);
    size_t inner = ls_config_size(b, "inner_group_num", 1, LS_MAX_LAYERS / stack->layers);
    double runs =
        (double)stack->layers / (double)groups; /* divided as transformers does, roundings and all */
    b->sharing = true;
    for (size_t i = 0; i < stack->layers; i++)
        for (size_t layer = 0; layer < inner; layer++)
            x = ls_block_layer(b, x, layer_scope((size_t)((double)i / runs), layer).text, stack);
    b->sharing = false;
    ls_block_end_layers(b, layer_scope(groups, 0).text, names.output_norm, width);
    return x;
}

static ls_encoder encode(ls_builder *b) {
    ls_bert_config c = ls_bert_read_config(b, &defaults);
    c.stack.names = &names;
    c.stack.output_dropout = 0; /* unlike BERT */
    size_t narrow = ls_config_size(b, "embedding_size", 128, LS_MAX_WIDTH);
    ls_value x = ls_bert_words(b, "albert.embeddings.", &c, narrow);
    x = ls_bert_embeddings(b, x, "albert.embeddings.", &c, narrow);
    x = ls_block_linear(b, x, "albert.encoder.", "embedding_hidden_mapping_in", c.encoder.width, true);
    c.encoder.hidden = run_groups(b, x, &c.stack, c.encoder.width);
    return c.encoder;
}

static float head_dropout(ls_builder *b) {
    return ls_config_dropout(b, "classifier_dropout_prob", 0.1);
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_block_pooler(b, encoder, "albert.pooler");
    return ls_block_classifier(b, x, head_dropout(b), labels);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_classifier(b, encoder->hidden, head_dropout(b), labels);
}

const ls_architecture ls_albert = {
    .model_type = "albert",
    .prefix = "albert.",
    .class_stem = "Albert",
    .encode = encode,
    .classify = classify,
    .tag = tag,
};
