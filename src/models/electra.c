/* ELECTRA: BERT, with embeddings that may be narrower than its layers. */
#include "models/bert.h"

static ls_encoder encode(ls_builder *b) {
    ls_bert_defaults usual = ls_bert_base;
    usual.width = 256;
    usual.heads = 4;
    usual.intermediate = 1024;
    ls_bert_config c = ls_bert_read_config(b, &usual);
    size_t narrow = ls_config_size(b, "embedding_size", 128, LS_MAX_WIDTH);
    ls_value x = ls_bert_words(b, "electra.embeddings.", &c, narrow);
    x = ls_bert_embeddings(b, x, "electra.embeddings.", &c, narrow);
    if (narrow != c.encoder.width)
        x = ls_block_linear(b, x, "electra.", "embeddings_project", c.encoder.width, true);
    c.encoder.hidden = ls_block_layers(b, x, "electra.encoder.layer.", &c.stack);
    return c.encoder;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_dense_classifier(b, encoder, LS_GELU, ls_bert_head_dropout(b, encoder), labels);
}

const ls_architecture ls_electra = {
    .model_type = "electra",
    .prefix = "electra.",
    .class_stem = "Electra",
    .encode = encode,
    .classify = classify,
    .tag = ls_bert_tag,
};
