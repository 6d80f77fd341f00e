/* MPNet: RoBERTa's positions, no segments, and one table of relative biases for all the layers. */
#include "models/bert.h"

/* transformers fixes these, whatever the configuration says. */
enum {
    PADDING_ROW = 1,
    BUCKETS = 32,
    MAX_DISTANCE = 128
};

static const ls_layer_names names = {
    .qkv = {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
    .attention_out = "attention.attn.o",
    .attention_norm = "attention.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .output_norm = "output.LayerNorm",
};

static ls_encoder encode(ls_builder *b) {
    ls_bert_defaults usual = ls_bert_base;
    usual.vocabulary = 30527;
    ls_bert_config c = ls_bert_read_config(b, &usual);
    if (ls_config_size(b, "relative_attention_num_buckets", BUCKETS, LS_MAX_TABLE_ROWS) != BUCKETS)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "relative_attention_num_buckets must be %d", BUCKETS);
    c.encoder.segments = 0;
    c.padding_row = PADDING_ROW;
    c.stack.names = &names;
    ls_bert_count_positions_from_padding(b, &c);

    ls_value x = ls_bert_words(b, "mpnet.embeddings.", &c, c.encoder.width);
    x = ls_bert_embeddings(b, x, "mpnet.embeddings.", &c, c.encoder.width);
    ls_attention_options *attention = &c.stack.attention;
    attention->bias =
        ls_block_table(b, "mpnet.encoder.", "relative_attention_bias", BUCKETS, attention->heads);
    attention->max_distance = MAX_DISTANCE;
    c.encoder.hidden = ls_block_layers(b, x, "mpnet.encoder.layer.", &c.stack);
    return c.encoder;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_dense_classifier(b, encoder, LS_TANH, encoder->dropout, labels);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_classifier(b, encoder->hidden, encoder->dropout, labels);
}

const ls_architecture ls_mpnet = {
    .model_type = "mpnet",
    .prefix = "mpnet.",
    .class_stem = "MPNet",
    .encode = encode,
    .classify = classify,
    .tag = tag,
};
